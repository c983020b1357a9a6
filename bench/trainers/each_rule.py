"""Times a patched step with each of the rules that fuse or remove work turned off, or on."""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch

import agreement
import catalog
import fasttts
import side
import steps
from compare import EMULATED
from fasttts._patch.rules import OFF_BY_DEFAULT, layers

RULES = [rule.name for rule in layers.RULES] + ["optimizer", "ddp"]
WARM_UP = 3
"""The discriminators' gradients are skipped from the third step, and cuDNN has chosen by then."""


def _warmed_up(call: Callable[..., Any]) -> Any:
    """Returns the losses and gradients of a step in which every rule is in force."""
    for _ in range(WARM_UP):
        call(side.step).result()
    return call(side.numbers).result()


def compare(trainer: str, job: steps.Job, rules: list[str], rounds: int) -> None:
    print(f"{trainer}, in {'float16' if job.mixed else 'float32'}", flush=True)
    with side.started(trainer, job, True) as usual:
        expected = _warmed_up(usual)
        served = {place.rule for place in usual(side.places).result() if place.calls}
        for rule in (each for each in rules if each in served | OFF_BY_DEFAULT):
            is_added = rule in OFF_BY_DEFAULT
            choice: Any = {"add" if is_added else "skip": rule}
            choose = functools.partial(fasttts.patch, **choice)
            with side.started(trainer, job, True, choose) as other:
                errors = agreement.errors_of(_warmed_up(other), expected)
                # In float16 two orders of rounding differ by about as much as this allows.
                if not errors.loss <= (2e-2 if job.mixed else 1e-4):
                    raise AssertionError(f"the rule {rule} changes the step: {errors}")
                sides = (usual, other) if is_added else (other, usual)
                times = [[call(side.seconds).result()[0] for call in sides] for _ in range(rounds)]
            off, on = map(statistics.median, zip(*times, strict=True))
            figures = (
                "rehearsed" if EMULATED else f"off {off:.3f} s, on {on:.3f} s, {off / on:.2f}x"
            )
            print(f"  {rule}: {figures}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", nargs="+", choices=catalog.TRAINERS, default=["vits"])
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--float16", action="store_true", help="use autocast, on a GPU")
    given = parser.parse_args()
    batch, tokens, frames = (2, 21, 40) if EMULATED else (given.batch, 225, 620)
    for trainer in given.only:
        try:
            folder = catalog.folder_of(trainer)
        except LookupError as lack:
            print(f"not run: {lack}")
            continue
        job = steps.Job(
            folder, torch.device(given.device), batch, tokens, frames, EMULATED, given.float16
        )
        compare(trainer, job, given.rules, 1 if EMULATED else given.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
