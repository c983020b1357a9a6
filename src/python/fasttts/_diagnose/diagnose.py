"""Why a training step leaves the GPU idle."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator

from fasttts._checks import Check
from fasttts._diagnose.counting import Counter
from fasttts._diagnose.report import Report
from fasttts._diagnose.timing import Timer


def diagnose(
    step: Callable[..., object],
    batches: Iterable[object] | None = None,
    *,
    steps: int = 3,
    trace: str | os.PathLike[str] | None = None,
) -> Report:
    """Runs a training step, and reports what the host waits for. Print the report.

    It takes `1 + 2 * steps` real steps: one to warm up, some to time, and some to count. If a
    loader has workers it takes more, to use up their first batches and to time one batch from each
    worker. With no GPU, it counts the waits that a GPU would cause. Under `torch.distributed`, call
    it on every rank.

    Args:
        step: A function that takes one training step. It may draw its own batch, from a
            `DataLoader` or a `fasttts.Loader`.
        batches: If given, `step` is called with each batch. They start again if they run out.
        steps: How many steps are timed. As many again are counted.
        trace: A file for the timed steps, to open in Perfetto or chrome://tracing.
    """
    check = Check("diagnose")
    if not callable(step):
        raise check.error(f"step is {type(step).__name__}, not a function", TypeError)
    check.count("steps", steps)
    if steps == 0:
        raise check.error("steps is 0, but must be at least 1")
    if trace is not None:
        open(trace, "a").close()

    counter = Counter()
    timer = Timer(counter.loading)
    source: Iterator[object] = iter(())

    def take_step() -> None:
        nonlocal source
        if batches is None:
            step()
            return
        with timer.loading() as loaded:
            loaded += itertools.islice(source, 1)
            if not loaded:
                source = iter(batches)
                loaded += itertools.islice(source, 1)
        if not loaded:
            raise check.error(f"batches ran out, and at least {1 + 2 * steps} are needed")
        step(loaded[0])

    with timer.watching():
        take_step()
        # Batches that were made in advance would hide a slow loader, and its workers may all
        # deliver at once.
        for _ in range(timer.prefetched):
            take_step()
        turn = max(timer.producers, 1)
        seconds = timer.time(take_step, math.ceil(steps / turn) * turn, trace)
        with counter.counting():
            for _ in range(steps):
                take_step()
    return Report.of(counter, steps, *seconds)
