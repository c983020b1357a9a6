"""Times stock, patched and graphed steps side by side, on batches of varying lengths."""

import argparse
import contextlib
import dataclasses
import functools
import statistics
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

import catalog
import replays
import side
import steps
from compare import EMULATED

SIDES = {"stock": (False, None), "patched": (True, None), "graphed": (True, replays.turn_on)}
DEFAULT = "vits", "espnet", "glow_tts", "hifigan", "wavernn", "tacotron2"
ONLY_FLOAT32 = "glow_tts", "hifigan", "wavernn", "tacotron2"
"""Stock Glow-TTS needs Apex for mixed precision, and the other three steps have none."""
CHECKED_STEPS = 12
"""By then every network has been replayed, at more than one size."""


def require_same_training(trainer: str, job: steps.Job) -> None:
    """compare.py holds the patched step to the stock one, and this holds the graphed step to it."""
    exact = dataclasses.replace(job, mixed=False)
    with contextlib.ExitStack() as stack:
        firsts = (functools.partial(replays.use_sgd, job.rate, flag) for flag in (False, True))
        calls = [stack.enter_context(side.started(trainer, exact, True, each)) for each in firsts]
        pending = [call(replays.train, CHECKED_STEPS) for call in calls]
        expected, found = (torch.tensor(each.result().losses) for each in pending)
    error = float(torch.where(found == expected, 0, found / expected - 1).abs().max())
    print(f"  with graphs, the losses of {CHECKED_STEPS} steps are within {error:.0e}", flush=True)
    if not error <= 1e-3:
        raise AssertionError("graphs change the step")


def compare(trainer: str, job: steps.Job) -> None:
    print(f"{trainer}, in {'float16' if job.mixed else 'float32'}", flush=True)
    require_same_training(trainer, job)
    with contextlib.ExitStack() as stack:
        calls = {
            name: stack.enter_context(side.started(trainer, job, *options))
            for name, options in SIDES.items()
        }
        # The sides take turns, and each has met every batch before the pass that counts.
        first, _, last = ({name: _one_pass(calls[name], job) for name in SIDES} for _ in range(3))
        for name, call in calls.items():
            operators, launches = call(replays.issued).result()
            counts = f"{operators} operators and {launches} launches of graphs"
            times = (
                f"{last[name].seconds:.3f} s, {last['stock'].seconds / last[name].seconds:.2f}x;"
                f" {last[name].on_host:.3f} s on the host; {first[name].seconds:.3f} s at first;"
                f" peak memory {last[name].peak / 1e9:.2f} GB, and"
                f" {first[name].peak / 1e9:.2f} GB at first"
            )
            print(f"  {name}: {'rehearsed' if EMULATED else times}; {counts}", flush=True)
        for place in calls["graphed"](side.places).result():
            if place.rule == "graphs":
                reason = f", since {place.reason}" if place.own_calls else ""
                print(f"  {place.name}: {place.calls} replayed, {place.own_calls} not{reason}")


@dataclasses.dataclass
class _Pass:
    """The means of a step over all the batches, and the most bytes that PyTorch reserved."""

    seconds: float
    on_host: float
    peak: int


def _one_pass(call: Callable[..., Any], job: steps.Job) -> _Pass:
    times = [call(side.seconds).result() for _ in range(job.batches)]
    whole, on_host = map(statistics.mean, zip(*times, strict=True))
    return _Pass(whole, on_host, call(replays.peak_memory).result())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=catalog.TRAINERS, default=DEFAULT)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--float16", action="store_true", help="use autocast, if the trainer can")
    given = parser.parse_args()
    batch, tokens, frames = (2, 21, 40) if EMULATED else (given.batch, 257, 800)
    device, failed = torch.device("cuda", 0), False
    for trainer in given.only:
        try:
            folder = catalog.folder_of(trainer)
        except LookupError as lack:
            print(f"not run: {lack}")
            continue
        is_mixed = given.float16 and trainer not in ONLY_FLOAT32
        job = steps.Job(folder, device, batch, tokens, frames, EMULATED, is_mixed, varies=True)
        job.batches = 3 if EMULATED else 10
        try:
            compare(trainer, job)
        except Exception:  # Time on a GPU is scarce, so the other trainers still run.
            traceback.print_exc()
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
