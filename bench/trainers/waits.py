"""How long a trainer's loop waits for its own DataLoader. It runs in the process of one side."""

import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, NamedTuple

import catalog
import side
import steps
from loaders.corpus import NotRunError

EPOCHS = 3


class Waits(NamedTuple):
    """`batches` has the seconds for each batch of each epoch. A first one includes the start."""

    batches: list[list[float]]
    steps: list[list[float]]
    workers: int
    workers_started: int

    def summary(self) -> str:
        """The first epoch is given apart, since many datasets then write their spectrograms."""
        later = self.batches[1:]
        start = statistics.mean(epoch[0] for epoch in later)
        others = statistics.mean(wait for epoch in later for wait in epoch[1:])
        waited, worked = sum(map(sum, later)), sum(map(sum, self.steps[1:]))
        return (
            f"{self.batches[0][0]:.3f} s for the first batch, then {start:.3f} s at the start of an"
            f" epoch and {others:.3f} s for each other batch, or {waited / (waited + worked):.0%}"
            f" of a step, in epochs of {len(later[0])} batches"
        )


class _Worker(SpawnProcess):
    """Prepares itself before it unpickles the dataset, as it would by importing the script."""

    prepare: Callable[[], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _prepared_worker, (self.prepare,), vars(self)


def _prepared_worker(prepare: Callable[[], None]) -> _Worker:
    prepare()
    return _Worker.__new__(_Worker)


class _Spawn(SpawnContext):
    Process = _Worker


def measure(name: str, job: steps.Job, patched: bool) -> Waits:
    """Takes the side's step after each batch. A narrow job takes none, and has one worker.

    Raises `NotRunError` if the loader cannot be run here.
    """
    spawns = name in catalog.SPAWNED
    # This process was spawned. Only some trainers' are, and the workers inherit the method.
    multiprocessing.set_start_method("spawn" if spawns else "fork", force=True)
    try:
        loader = catalog.loader_of(name, job)
        if job.narrow:
            loader.num_workers = min(loader.num_workers, 1)
        if spawns and loader.num_workers:
            _Worker.prepare = functools.partial(side.prepare, name, job, patched)
            loader.multiprocessing_context = _Spawn()
        return _run_epochs(loader, (lambda: 0.0) if job.narrow else lambda: side.seconds()[0])
    except ModuleNotFoundError as lack:
        raise NotRunError(str(lack).strip().splitlines()[-1]) from lack


def _run_epochs(loader: Any, step: Callable[[], float]) -> Waits:
    waits: list[list[float]] = [[] for _ in range(EPOCHS)]
    work: list[list[float]] = [[] for _ in range(EPOCHS)]
    workers = set()
    began = time.perf_counter()
    for epoch in range(EPOCHS):
        for sampler in (loader.sampler, loader.batch_sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        for _ in loader:
            # So the time to end one epoch's workers counts towards the start of the next.
            waits[epoch].append(time.perf_counter() - began)
            workers |= {child.pid for child in multiprocessing.active_children()}
            work[epoch].append(step())
            began = time.perf_counter()
    return Waits(waits, work, loader.num_workers, len(workers))
