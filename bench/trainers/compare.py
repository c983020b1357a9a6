"""Each trainer's step, stock and patched: what is replaced, host reads, operators and time."""

import argparse
import statistics
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

import agreement
import catalog
import side
import steps
import waits
from loaders.corpus import NotRunError

EMULATED = "emulated_torch" in sys.modules
"""On the emulator the run is only a rehearsal: the models are narrow, and no time is printed."""

Sides = Sequence[Callable[..., Any]]


def compare(trainer: str, job: steps.Job, given: argparse.Namespace) -> None:
    print(trainer, flush=True)
    if left_out := catalog.TRAINERS[trainer].left_out:
        print(f"not run: in {trainer}, {left_out}")
    with side.started(trainer, job, False) as stock, side.started(trainer, job, True) as patched:
        both = stock, patched
        expected, found = (each.result() for each in [call(side.numbers) for call in both])
        before, after = (each.result() for each in [call(side.diagnosis) for call in both])
        for line in by_rule(patched(side.places).result()):
            _print(line)
        _print(
            f"reads {before.host_reads:g} -> {after.host_reads:g};"
            f" operators {before.operators:.0f} -> {after.operators:.0f};"
            f" GFLOP {before.flops / 1e9:.1f} -> {after.flops / 1e9:.1f};"
            f" GB {before.bytes_moved / 1e9:.2f} -> {after.bytes_moved / 1e9:.2f}"
        )
        if after.reads:
            _print(
                "reads left: " + ", ".join(f"{r.per_step:g} in {r.function}" for r in after.reads)
            )
        _require_agreement(trainer, job, found, expected)
        if given.rounds:
            _time_steps(both, job, 1 if EMULATED else given.rounds)
        if given.data:
            _time_loaders(both, trainer, job)
    if given.verbose and not EMULATED:
        print(before, after, sep="\n\n")


def _require_agreement(trainer: str, job: steps.Job, found: Any, expected: Any) -> None:
    """At full size, rounding can flip a ReLU, which moves a gradient by more than the tolerance."""
    errors, rounding = agreement.errors_of(found, expected), 0.0
    _print(
        f"losses within {errors.loss:.0e}; gradients within {errors.network:.1e} for a network,"
        f" and {errors.parameter:.1e} for a parameter"
    )
    if errors.parameter > agreement.TOLERANCE:
        with side.started(trainer, job, False) as control:
            control(side.change_last_bits).result()
            rounding = agreement.errors_of(control(side.numbers).result(), expected).parameter
        _print(f"the weights' last bits move a stock parameter's gradient by {rounding:.1e}")
    errors.require_small(rounding)


def by_rule(places: list[side.Place]) -> list[str]:
    """A line for each rule, and one for each place where the trainer's own code ran or was left."""
    lines = []
    for rule in sorted({place.rule for place in places}):
        mine = [place for place in places if place.rule == rule]
        replaced, called = sum(p.replaced for p in mine), sum(p.calls > 0 for p in mine)
        lines.append(f"{rule}: {replaced} replaced, {called} called, {len(mine) - replaced} left")
        for place in mine:
            if not place.replaced:
                lines.append(f"  {place.name} is left: {place.reason}")
            elif place.own_calls:
                own = f"{place.own_calls} of {place.calls + place.own_calls} calls"
                lines.append(f"  {place.name} ran its own code for {own}: {place.reason}")
    return lines


def _time_steps(both: Sides, job: steps.Job, rounds: int) -> None:
    times = [[call(side.seconds).result() for call in both] for _ in range(rounds)]
    whole, host = (
        [statistics.median(each[which][kind] for each in times) for which in (0, 1)]
        for kind in (0, 1)
    )
    _print_times("whole step", *whole)
    if job.device.type == "cuda":
        _print_times("on the host", *host)
        _print_times("on the device", *(call(side.device_seconds).result() for call in both))


def _time_loaders(both: Sides, trainer: str, job: steps.Job) -> None:
    for call, kind in zip(both, ("stock", "patched"), strict=True):
        try:
            found = call(waits.measure, trainer, job, kind == "patched").result()
        except NotRunError as reason:
            print(f"not run: {trainer}'s wait for data, since {reason}", flush=True)
            return
        _print(
            f"wait for data, {kind}: {'rehearsed' if job.narrow else found.summary()};"
            f" workers {found.workers}, started in {waits.EPOCHS} epochs {found.workers_started}"
        )


def _print(line: str) -> None:
    print(f"  {line}", flush=True)


def _print_times(name: str, old: float, new: float) -> None:
    if EMULATED:
        _print(f"{name}: rehearsed")
    elif new == 0:
        print(f"not run: the time {name}, since the profiler saw no kernels", flush=True)
    else:
        _print(f"{name}: {old:.3f} -> {new:.3f} s, {old / new:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", nargs="+", choices=catalog.TRAINERS)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="steps to time, which may be 0")
    parser.add_argument("--narrow", action="store_true", help="use the tests' small models")
    parser.add_argument("--data", action="store_true", help="time each trainer's own loader too")
    parser.add_argument("--verbose", action="store_true", help="print both diagnoses")
    given = parser.parse_args()
    device, speech, failed = torch.device(given.device), catalog.speech(), False
    narrow = EMULATED or given.narrow
    print(f"PyTorch {torch.__version__}, on {'LJ Speech' if speech else 'noise'}")
    for trainer in given.only or catalog.TRAINERS:
        try:
            folder = catalog.folder_of(trainer)
        except LookupError as lack:
            print(f"not run: {lack}")
            continue
        # Tacotron 2's decoder is slow on a CPU.
        frames = 100 if trainer == "tacotron2" and device.type == "cpu" else 400
        batch, tokens, frames = (2, 21, 40) if narrow else (given.batch, 129, frames)
        job = steps.Job(folder, device, batch, tokens, frames, narrow, speech=speech)
        try:
            compare(trainer, job, given)
        except Exception:  # Time on a GPU is scarce, so the other trainers still run.
            traceback.print_exc()
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
