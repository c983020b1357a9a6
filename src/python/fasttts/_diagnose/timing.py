"""Splits a step's time between data, computing and the all-reduce, by wrapping those calls."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import dataloader

from fasttts import _native
from fasttts._data.loader import Loader
from fasttts._gradients.messages import Message
from fasttts._gradients.reducer import Reducer
from fasttts._ranks import has_group

Loading = Callable[[list[object]], contextlib.AbstractContextManager[None]]


class Timer:
    """`observer` is entered around each wait for data, with a list that receives the batch."""

    def __init__(self, observer: Loading) -> None:
        self._observer = observer
        self._native: Any = _native.StepTimer()
        self._phases: Any = _native.Phase
        self._thread = threading.current_thread()
        self._is_timing = self._is_loading = self._is_in_backward = False
        self._undo = contextlib.ExitStack()
        self.producers = self.prefetched = 0
        """These are the largest numbers of workers and of prefetched batches of any loader seen."""
        self._wrappers: set[torch.nn.Module] = set()

    def time(
        self, step: Callable[[], None], steps: int, trace: str | os.PathLike[str] | None
    ) -> list[float]:
        """Returns the mean seconds of data, computing and the all-reduce."""
        self._is_timing = True
        self._lap("other", whole_devices=True)
        self._native.restart()
        for _ in range(steps):
            step()
            self._lap("compute", whole_devices=True)
            self._native.end_step(0)
        self._is_timing = False
        if trace is not None:
            rank = dist.get_rank() if has_group() else 0
            self._native.write_chrome_trace(os.fspath(trace), rank)
        return [seconds / steps for seconds in self._native.totals()]

    def _lap(self, phase: str, whole_devices: bool = False) -> None:
        """Within a step it waits only for current streams, so uploads and collectives go on."""
        if not self._is_timing:
            return
        for device in _devices_in_use():
            if whole_devices:
                torch.cuda.synchronize(device)
            else:
                torch.cuda.current_stream(device).synchronize()
        self._native.lap(self._phases[phase])

    @contextlib.contextmanager
    def loading(self) -> Iterator[list[object]]:
        loaded: list[object] = []
        if self._is_loading or threading.current_thread() is not self._thread:
            yield loaded
            return
        self._lap("compute")
        self._is_loading = True
        try:
            with self._observer(loaded):
                yield loaded
        finally:
            self._is_loading = False
            self._lap("data")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._undo:
            self._wrap(dataloader.DataLoader, "__iter__", self._load)
            self._wrap(dataloader._BaseDataLoaderIter, "__next__", self._load)
            self._wrap(Loader, "_next", self._load)
            self._wrap(Reducer, "_finish", self._reduce)
            self._wrap(Message, "sums", self._reduce)
            self._wrap(DistributedDataParallel, "forward", self._enter_wrapper)
            yield

    def _wrap(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        method = functools.partialmethod(_through, wrapper, getattr(owner, name))
        self._undo.enter_context(mock.patch.object(owner, name, method))

    def _load(self, source: Any, call: Callable[[], object]) -> object:
        if isinstance(source, Loader):
            producers, each = source._settings["threads"], 1
        else:
            producers = getattr(source, "_num_workers", 0)
            each = getattr(source, "_prefetch_factor", 0)
        self.producers = max(self.producers, producers)
        self.prefetched = max(self.prefetched, producers * each)
        with self.loading() as loaded:
            loaded.append(call())
        return loaded[0]

    def _reduce(self, _: object, call: Callable[[], object]) -> object:
        self._lap("compute")
        result = call()
        self._lap("all_reduce")
        return result

    def _enter_wrapper(self, module: torch.nn.Module, call: Callable[[], object]) -> object:
        if module not in self._wrappers:
            self._wrappers.add(module)
            for parameter in filter(lambda each: each.requires_grad, module.parameters()):
                self._undo.callback(parameter.register_hook(self._on_gradient).remove)
        return call()

    def _on_gradient(self, _: object) -> None:
        """`DistributedDataParallel` waits in a callback after the backward pass. Callbacks run in
        order, so one queued now runs before that wait, and one that it queues runs after it."""
        queue = torch.autograd.Variable._execution_engine.queue_callback

        def before() -> None:
            self._is_in_backward = False
            self._lap("compute")
            queue(lambda: self._lap("all_reduce"))

        if not self._is_in_backward:
            self._is_in_backward = True
            queue(before)


def _devices_in_use() -> list[int]:
    """The step's GPU may not be the current one, but waiting for an unused GPU allocates on it."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    core: Any = torch._C
    return [device for device in range(count) if core._cuda_hasPrimaryContext(device)]


def _through(
    instance: object, wrapper: Any, original: Any, /, *arguments: object, **options: object
) -> Any:
    return wrapper(instance, lambda: original(instance, *arguments, **options))
