"""Decides at the start of each epoch whether a loader's workers can serve it."""

import atexit
import multiprocessing.util
import os
import time
import weakref
from collections.abc import Callable
from typing import Any

import torch

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.rules.workers import processes
from fasttts._patch.rules.workers.state import State
from fasttts._patch.sites import Site

_SETTINGS = "num_workers", "prefetch_factor", "pin_memory", "pin_memory_device", "in_order"
_SHORT_SECONDS = 0.5
"""A comparison that takes less processor time than this is never given up."""


class Epoch:
    """The iterator that the trainer gets. Once it is dropped, the workers are free."""

    def __init__(self, loader: Any, keeper: "Keeper") -> None:
        self._loader, self._keeper = loader, keeper  # The workers end when the loader does.
        self.workers, self._began = keeper.workers, keeper.began

    def __iter__(self) -> "Epoch":
        return self

    def __next__(self) -> Any:
        if self.workers is None:
            raise StopIteration
        try:
            batch = next(self.workers)
        except StopIteration:
            self.workers = None
            raise
        if self._began:
            self._keeper.start_seconds, self._began = time.perf_counter() - self._began, 0.0
        return batch

    def __len__(self) -> int:
        return len(self._loader._index_sampler)

    def __getattr__(self, name: str) -> Any:
        if "_keeper" not in vars(self):
            raise AttributeError(name)
        return getattr(self._keeper.workers if self.workers is None else self.workers, name)


class Keeper:
    """Holds one loader's workers between its epochs."""

    def __init__(self, loader: Any, site: Site) -> None:
        self.site, self.epochs = site, 0
        self.workers: processes.Workers | None = None
        self.began, self.start_seconds = 0.0, 0.0
        """When new workers were started for this epoch, and how long their first batch took."""
        self._state: State | None = None
        self._epoch: Callable[[], Epoch | None] = lambda: None
        self._objection = ""
        """Why this loader's workers are no longer kept."""
        # The priority puts it before the closing of the queues, at the end of a rank.
        self.finalizer = multiprocessing.util.Finalize(loader, self.release, exitpriority=20)

    def is_busy(self) -> bool:
        epoch = self._epoch()
        return epoch is not None and epoch.workers is not None and not epoch.workers.have_finished()

    def release(self) -> None:
        """Ends the workers. An epoch in progress keeps them until it is over."""
        is_busy, workers, self.workers, self._state = self.is_busy(), self.workers, None, None
        if workers is not None and is_busy:
            workers._persistent_workers = False
        elif workers is not None:
            workers._shutdown_workers()

    def iterator(self, loader: Any, stock: Callable[[Any], Any]) -> Any:
        self.epochs += 1
        if self._objection or self.is_busy():
            self.site.decline(self._objection or "another iterator of the loader was still in use")
            return stock(loader)
        if (earlier := self._epoch()) is not None:
            earlier.workers = None
        epoch = processes.begin_epoch(loader)  # The sampler may change the dataset, so it is first.
        try:
            reason = self._why_restart(loader, epoch)
        except Unsupported as error:
            self._objection = str(error)
            self.release()
            self.site.decline(self._objection)
            return processes.Workers(loader, epoch, is_kept=False)
        except BaseException:  # Answers may be under way, which the next epoch must not get.
            self.release()
            raise
        self.began = 0.0
        if self.workers is not None and not reason:
            self.workers.begin(loader)
            self.site.count()
        else:
            if self.epochs > 1:
                self.site.decline(reason)
            if self.workers is not None:
                self.workers._shutdown_workers()
            self.began = time.perf_counter()
            self.workers = processes.Workers(loader, epoch, is_kept=True)
            # This must run before PyTorch's own handler, after which workers can only be killed.
            atexit.unregister(release_all)
            atexit.register(release_all)
        self._epoch = weakref.ref(result := Epoch(loader, self))
        return result

    def _why_restart(self, loader: Any, epoch: Any) -> str:
        """Brings the state up to date. With no reason, any workers are ready for the epoch."""
        workers = self.workers if self.workers is not None and self.workers.are_alive() else None
        if workers is not None:
            workers.ask_for_changes()  # They compare their copies while this process does its own.
        began = time.thread_time()
        earlier, self._state = self._state, State(processes.roots_of(loader) | _setup_of(loader))
        seconds = time.thread_time() - began
        if workers is None or earlier is None:
            return "its workers had ended"
        if seconds > max(_SHORT_SECONDS, self.start_seconds):
            raise Unsupported("comparing its dataset takes longer than starting its workers")
        if name := self._state.change_since(earlier):
            return f"{name} changed between epochs"
        return workers.answer() or workers.renew(epoch)


def _setup_of(loader: Any) -> dict[str, Any]:
    """What a new worker would take from the loader and from this process."""
    modes = torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return {
        **{name: getattr(loader, name, None) for name in _SETTINGS},
        "multiprocessing_context": id(loader.multiprocessing_context),
        "the environment": dict(os.environ),
        "the working directory": os.getcwd(),
        "the default dtype or the gradient mode": modes,
    }


keepers: dict[int, Keeper] = {}
"""The key is a loader's id, so that the loader itself can still be copied and pickled."""


def release_all() -> None:
    for keeper in keepers.values():
        keeper.finalizer()
    keepers.clear()
