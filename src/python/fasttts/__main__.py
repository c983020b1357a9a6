"""`python -m fasttts`: prints what a bug report needs, and checks each kernel on this machine.

`python -m fasttts run train.py ARGS` runs a trainer with `fasttts.patch` in force.
"""

import argparse
import sys

import torch

import fasttts
from fasttts import _about, _native
from fasttts._self_check import CHECKS


def main() -> int:
    given = sys.argv[1:]
    start = sum(each.startswith("--local-rank=") for each in given[:1])
    if given[start : start + 1] == ["run"]:
        from fasttts._patch import launch

        launch.main(given[:start] + given[start + 1 :])
        return 0
    parser = argparse.ArgumentParser("python -m fasttts", description=__doc__)
    parser.add_argument("command", nargs="?", choices=["run"], help="see run --help")
    parser.parse_args()
    return _check()


def _check() -> int:
    print(f"FastTTS {fasttts.__version__}, PyTorch {torch.__version__}")
    for name, fact in _about.facts().items():
        print(f"{name + ':':20}{fact}")

    problem = _native.cuda_driver_problem()
    failures = int(bool(problem))
    width = max(map(len, CHECKS)) + 2
    for device in ["cpu", "cuda"] if torch.cuda.is_available() and not problem else ["cpu"]:
        for name, check in CHECKS.items():
            torch.manual_seed(0)
            try:
                check(torch.device(device))
                outcome = "ok"
            except Exception as error:  # One failure must not cut the report short.
                failures += 1
                outcome = f"FAILED: {error}"
            print(f"{device:5}{name:{width}}{outcome}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
