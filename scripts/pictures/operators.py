"""The operators in one training step of Piper, stock and patched, for each part of the model.

The step and the count are those of bench/trainers/census.py, so the totals are the ones in
docs/performance.md. Counting takes about two minutes and 9 GB of memory.
"""

import collections
import functools
import os
from typing import Any, NamedTuple
from unittest import mock

import torch
from matplotlib.figure import Figure

import census
import side
import steps
from fasttts._diagnose.origins import Origins

from .style import BLUE, DARK, GRAY, ROOT, new_figure

PARTS = {
    "TextEncoder": "Text encoder",
    "PosteriorEncoder": "Posterior encoder",
    "ResidualCouplingBlock": "Flow",
    "StochasticDurationPredictor": "Duration predictor",
    "SynthesizerTrn": "Alignment and slicing",
    "Generator": "Vocoder",
    "MultiPeriodDiscriminator": "Discriminators",
    "AdamW": "Optimizers",
}
"""The name in the picture for each class."""

REST = "Losses and the rest"
"""All that runs outside those classes, including the mel spectrograms."""


class Counts(NamedTuple):
    operators: dict[str, float]
    host_reads: float


def _prepare() -> None:
    """`diagnose` credits the innermost module that it has seen, so show it only the parts."""
    census._as_on_a_gpu()
    enter = Origins._enter

    @functools.wraps(enter)  # `patch` fuses no layers under a hook from outside the package.
    def enter_part(origins: Origins, owner: object, *_: object) -> None:
        if type(owner).__name__ in PARTS:
            enter(origins, owner)

    mock.patch.object(Origins, "_enter", enter_part).start()


def _diagnose() -> Any:
    with census._CudasAutocast(), census._EmptyConvolutions():
        return side.diagnosis()


def count(is_patched: bool) -> Counts:
    job = steps.Job(ROOT / "build/trainers/piper", torch.device("cpu"), *census.SIZES["piper"])
    with (
        mock.patch.dict(os.environ, PYTORCH_JIT="0"),
        side.started("piper", job, is_patched, _prepare) as call,
    ):
        report = call(_diagnose).result()
    operators: dict[str, float] = collections.defaultdict(float)
    for module in report.modules:
        operators[PARTS.get(module.name, REST)] += module.operators
    return Counts(operators, report.host_reads)


def draw() -> Figure:
    stock, patched = count(False), count(True)
    parts = sorted(stock.operators, key=lambda part: -stock.operators[part])
    before, after = (sum(each.operators.values()) for each in (stock, patched))

    figure = new_figure(9, 5.6)
    title = f"One training step of Piper: {before:,.0f} operators become {after:,.0f}"
    figure.suptitle(title, weight="bold", size=15)
    axes = figure.add_subplot()
    batch, tokens, frames = census.SIZES["piper"]
    sizes = f"Batch of {batch}, with {tokens} tokens and {frames} frames."
    axes.set_title(f"These are counts, not timings. {sizes}", size=11, color=DARK)
    sides = ("Stock", stock, GRAY, -0.2), ("With FastTTS", patched, BLUE, 0.2)
    for name, counts, color, shift in sides:
        total = sum(counts.operators.values())
        label = f"{name}: {total:,.0f} operators, {counts.host_reads:g} waits for the GPU"
        rows = [row + shift for row in range(len(parts))]
        bars = axes.barh(rows, [counts.operators[p] for p in parts], 0.4, color=color, label=label)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, size=10, color=DARK)
    axes.set_yticks(range(len(parts)), parts)
    axes.set(ylim=(len(parts) - 0.4, -0.6), xticks=[])
    axes.set_xlabel("Operators that the host would launch on a GPU, forward and backward")
    axes.tick_params(length=0, pad=8)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    return figure
