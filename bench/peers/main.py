"""Runs each PyTorch benchmark beside its peer, and prints how many times faster FastTTS is."""

import argparse

import torch

import attention
import block
import decoder
import gradients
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
    "loader": loader.run,
    "gradients": gradients.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=AREAS)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    bench = Bench(torch.device(arguments.device))
    processor = torch.cuda.get_device_name() if bench.on_gpu else "one CPU thread"
    print(f"PyTorch {torch.__version__} on {processor}")
    for name, run in AREAS.items():
        if arguments.only in (None, name):
            torch.manual_seed(0)
            run(bench)


if __name__ == "__main__":
    main()
