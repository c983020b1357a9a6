"""Draws the manual's pictures in docs/pictures, from the current code."""

import argparse
import importlib
import sys
from pathlib import Path

PICTURES = "alignment", "operators", "parts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PICTURES, default=PICTURES)
    root = Path(__file__).resolve().parents[2]
    sys.path[:0] = [str(root / "scripts"), str(root / "bench/trainers")]
    for name in parser.parse_args().only:
        figure = importlib.import_module(f"pictures.{name}").draw()
        print(importlib.import_module("pictures.style").save(figure, name).relative_to(root))


if __name__ == "__main__":
    main()
