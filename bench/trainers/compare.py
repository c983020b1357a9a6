"""Each trainer's step, stock and patched: host reads, operators and time."""

import argparse
import statistics
import sys
import traceback

import torch

import catalog
import side
import steps

EMULATED = "emulated_torch" in sys.modules
"""On the emulator the run is only a rehearsal: the models are narrow, and no time is printed."""


def compare(trainer: str, job: steps.Job, rounds: int, verbose: bool) -> None:
    with side.started(trainer, job, False) as stock, side.started(trainer, job, True) as patched:
        both = stock, patched
        expected, found = (each.result() for each in [call(side.numbers) for call in both])
        _, error = side.require_same(found, expected)
        before, after = (each.result() for each in [call(side.diagnosis) for call in both])
        print(
            f"{trainer:10} reads {before.host_reads:g} -> {after.host_reads:g};"
            f" operators {before.operators:.0f} -> {after.operators:.0f};"
            f" GFLOP {before.flops / 1e9:.1f} -> {after.flops / 1e9:.1f};"
            f" GB {before.bytes_moved / 1e9:.2f} -> {after.bytes_moved / 1e9:.2f};"
            f" gradients within {error:.0e}",
            flush=True,
        )
        times = [[call(side.seconds).result() for call in both] for _ in range(rounds)]
        whole, host = (
            [statistics.median(each[which][kind] for each in times) for which in (0, 1)]
            for kind in (0, 1)
        )
        _print_times("whole step", *whole)
        if job.device.type == "cuda":
            _print_times("on the host", *host)
            _print_times("on the device", *(call(side.device_seconds).result() for call in both))
    if verbose and not EMULATED:
        print(before, after, sep="\n\n")


def _print_times(name: str, old: float, new: float) -> None:
    if EMULATED:
        print(f"{'':10} {name}: rehearsed", flush=True)
    elif new == 0:
        print(f"not run: the time {name}, since the profiler saw no kernels", flush=True)
    else:
        print(f"{'':10} {name}: {old:.3f} -> {new:.3f} s, {old / new:.2f}x", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=catalog.TRAINERS)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--verbose", action="store_true", help="print both diagnoses")
    given = parser.parse_args()
    device, speech, failed = torch.device(given.device), catalog.speech(), False
    print(f"PyTorch {torch.__version__}, on {'LJ Speech' if speech else 'noise'}")
    for trainer in [given.only] if given.only else catalog.TRAINERS:
        try:
            folder = catalog.folder_of(trainer)
        except LookupError as lack:
            print(f"not run: {lack}")
            continue
        # Tacotron 2's decoder is slow on a CPU.
        frames = 100 if trainer == "tacotron2" and device.type == "cpu" else 400
        batch, tokens, frames = (2, 21, 40) if EMULATED else (given.batch, 129, frames)
        job = steps.Job(folder, device, batch, tokens, frames, narrow=EMULATED, speech=speech)
        try:
            compare(trainer, job, 1 if EMULATED else given.rounds, given.verbose)
        except Exception:  # Time on a GPU is scarce, so the other trainers still run.
            traceback.print_exc()
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
