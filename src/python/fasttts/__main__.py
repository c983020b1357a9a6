"""`python -m fasttts`: says what is built in, and checks each kernel on this machine."""

import argparse
import sys

import torch

import fasttts
from fasttts import _native
from fasttts._self_check import CHECKS


def main() -> int:
    argparse.ArgumentParser("python -m fasttts", description=__doc__).parse_args()
    built = [f"sm_{a}".removesuffix("-real") for a in _native.cuda_architectures.split()]
    has_gpu = torch.cuda.is_available()
    print(f"FastTTS {fasttts.__version__}, PyTorch {torch.__version__}")
    print(f"SIMD target:        {_native.simd_target()}")
    print(f"CUDA architectures: {' '.join(built) or 'none: built without nvcc'}")
    problem = _native.cuda_driver_problem()
    gpu = problem or (torch.cuda.get_device_name() if has_gpu else "none found")
    print(f"GPU:                {gpu}")

    failures = int(bool(problem))
    width = max(map(len, CHECKS)) + 2
    for device in ["cpu", "cuda"] if has_gpu and not problem else ["cpu"]:
        for name, check in CHECKS.items():
            torch.manual_seed(0)
            try:
                check(torch.device(device))
                outcome = "ok"
            except (AssertionError, RuntimeError) as error:
                failures += 1
                outcome = f"FAILED: {error}"
            print(f"{device:5}{name:{width}}{outcome}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
