"""Each trainer's step, stock and patched: host reads, operators and time."""

import argparse
import statistics

import torch

import side
import steps


def compare(trainer: str, job: steps.Job, rounds: int, verbose: bool) -> None:
    with side.started(trainer, job, False) as stock, side.started(trainer, job, True) as patched:
        both = stock, patched
        expected, found = (each.result() for each in [call(side.numbers) for call in both])
        error = side.require_same(found, expected)
        before, after = (each.result() for each in [call(side.diagnosis) for call in both])
        times = [[call(side.seconds).result() for call in both] for _ in range(rounds)]
    old, new = (statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"{trainer:10} reads {before.host_reads:5g} -> {after.host_reads:<3g}"
        f" operators {before.operators:6.0f} -> {after.operators:<6.0f}"
        f" {old:.3f} -> {new:.3f} s; gradients within {error:.0e}",
        flush=True,
    )
    if verbose:
        print(before, after, sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=side.FOLDERS)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--verbose", action="store_true", help="print both diagnoses")
    given = parser.parse_args()
    for trainer in [given.only] if given.only else side.FOLDERS:
        try:
            folder = side.folder_of(trainer)
        except LookupError as lack:
            print(f"not run: {lack}")
            continue
        frames = 100 if trainer == "tacotron2" else 400  # Its decoder is slow on a CPU.
        job = steps.Job(folder, torch.device(given.device), given.batch, 129, frames)
        compare(trainer, job, given.rounds, given.verbose)


if __name__ == "__main__":
    main()
