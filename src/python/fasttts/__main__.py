"""`python -m fasttts`: says what is built in, and checks each kernel on this machine."""

import argparse
import math
import sys

import torch

import fasttts
from fasttts import _native, _plain


def align(device: torch.device) -> None:
    frames, tokens = [301, 150], [131, 40]
    scores = torch.randn(2, 301, 131).half()
    expected = [
        _plain.align(item[:f, :t]) + [0] * (131 - t)
        for item, f, t in zip(scores, frames, tokens, strict=True)
    ]
    for layout in (scores, scores.mT.contiguous().mT):
        found = fasttts.align(layout.to(device), *torch.tensor([frames, tokens], device=device))
        torch.testing.assert_close(found.durations.tolist(), expected)


def dense_path(device: torch.device) -> None:
    tokens = torch.randint(-1, 70, (2, 301), dtype=torch.int32)
    expected = (tokens[..., None] == torch.arange(70)).float()
    torch.testing.assert_close(fasttts.dense_path(tokens.to(device), 70).cpu(), expected)


def mel(device: torch.device) -> None:
    audio, lengths = torch.rand(2, 9001) - 0.5, torch.tensor([9001, 4000])
    audio[1, 4000:] = math.nan
    module = fasttts.Mel.recipe("vits")
    found, _ = module(audio.to(device), lengths.to(device))
    expected = _plain.log_mel(audio.double(), lengths, module.extra_repr())
    torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=2e-3)


# Each raises AssertionError if its kernel differs from the reference.
CHECKS = (align, dense_path, mel)


def main() -> int:
    argparse.ArgumentParser("python -m fasttts", description=__doc__).parse_args()
    built = [f"sm_{a}".removesuffix("-real") for a in _native.cuda_architectures.split()]
    has_gpu = torch.cuda.is_available()
    print(f"FastTTS {fasttts.__version__}, PyTorch {torch.__version__}")
    print(f"SIMD target:        {_native.simd_target()}")
    print(f"CUDA architectures: {' '.join(built) or 'none: built without nvcc'}")
    print(f"GPU:                {torch.cuda.get_device_name() if has_gpu else 'none found'}")

    failures = 0
    torch.manual_seed(0)
    for device in ["cpu", "cuda"] if has_gpu else ["cpu"]:
        for check in CHECKS:
            try:
                check(torch.device(device))
                outcome = "ok"
            except (AssertionError, RuntimeError) as error:
                failures += 1
                outcome = f"FAILED: {error}"
            print(f"{device:5}{check.__name__:20}{outcome}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
