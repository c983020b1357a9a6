"""Runs each PyTorch benchmark beside its peer, and prints how many times faster FastTTS is."""

import argparse
import sys
import traceback

import torch

import attention
import block
import calls
import decoder
import gradients
import layers
import loader
import search
import spectrogram
from timing import Bench

AREAS = {
    "search": search.run,
    "block": block.run,
    "spectrogram": spectrogram.run,
    "attention": attention.run,
    "decoder": decoder.run,
    "layers": layers.run,
    "calls": calls.run,
    "loader": loader.run,
    "gradients": gradients.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=AREAS)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    bench = Bench(torch.device(arguments.device))
    processor = torch.cuda.get_device_name() if bench.on_gpu else "one CPU thread"
    print(f"PyTorch {torch.__version__} on {processor}")
    failed = False
    for name, run in AREAS.items():
        if arguments.only in (None, name):
            torch.manual_seed(0)
            try:
                run(bench)
            except Exception:  # Time on a GPU is scarce, so the other areas still run.
                traceback.print_exc()
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
