"""Records CUDA graphs into a pool of memory that they share."""

import contextlib
import functools
import gc
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.utils.deterministic
from torch import Tensor

R = TypeVar("R")

_pools: weakref.WeakSet["Pool"] = weakref.WeakSet()


class Pool:
    """Each graph overwrites what the others have left, so a pool serves one call at a time."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.bytes = 0
        self.user: Callable[[], object] = _nobody
        """A weak reference to the call whose activations are here, until its backward pass."""
        self.unfinished: Callable[[], Any] = _nobody
        """A weak reference to the capture that holds memory here for want of a backward graph."""
        self._handle = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.current_stream(device)
        self._first: torch.cuda.CUDAGraph | None = None
        """PyTorch cannot use a pool again once all its graphs are gone."""
        _pools.add(self)

    def record(self, work: Callable[[], R]) -> tuple[torch.cuda.CUDAGraph, R]:
        graph = torch.cuda.CUDAGraph()
        try:
            with _own_workspace(self.device), _capturing(graph, self._handle, self.device):
                before = torch.cuda.memory_reserved()
                result = work()
                self.bytes += max(0, torch.cuda.memory_reserved() - before)
        except Exception:
            self._recover()
            raise
        self._first = self._first or graph
        return graph, result

    def _recover(self) -> None:
        """If CUDA has ended a capture, PyTorch's allocator and generator think that it goes on."""
        for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):
            with contextlib.suppress(AttributeError, RuntimeError):
                getattr(torch._C, name)(self.device.index, self._handle)
        with contextlib.suppress(RuntimeError):  # Only a whole capture resets the generator.
            _capture_and_destroy(self.device)

    def take(self, user: object | None) -> None:
        """Gives the pool to a call. The current stream waits for the one that used it last."""
        self.user = _nobody if user is None else weakref.ref(user)
        stream = torch.cuda.current_stream(self.device)
        if stream != self._stream:
            stream.wait_stream(self._stream)
            self._stream = stream


def _nobody() -> None:
    pass


def bytes_in_pools(device: torch.device) -> int:
    return sum(pool.bytes for pool in _pools if pool.device == device)


def borrowed(tensor: Tensor) -> Tensor:
    """A tensor on the same memory that does not own it, so that the next capture can reuse it.

    The memory stays valid for as long as its pool does, but only with PyTorch's own allocator.
    """
    storage = tensor.untyped_storage()
    if tensor.numel() == 0 or torch.cuda.get_allocator_backend() != "native":
        return tensor.data
    memory = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), tensor.device, storage.nbytes()
    )
    place: Any = memory, tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(*place)


@functools.cache
def _stream_of(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def rehearsing(device: torch.device) -> Iterator[None]:
    """Runs eager work on the stream that captures use, with nothing else running.

    Libraries set themselves up for each stream, and what they keep must not land in a pool.
    """
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.device(device), torch.cuda.stream(_stream_of(device)):
            yield
    finally:
        torch.cuda.synchronize(device)


@contextlib.contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, pool: Any, device: torch.device) -> Iterator[None]:
    stream = _stream_of(device)
    with (
        _without_collection(),
        torch.cuda.device(device),
        torch.cuda.stream(stream),
        # Other threads, such as a loader's, may go on calling CUDA.
        torch.cuda.graph(graph, pool, stream, "thread_local"),
    ):
        yield


def _capture_and_destroy(device: torch.device) -> None:
    graph = torch.cuda.CUDAGraph()
    with _capturing(graph, None, device):
        torch.zeros(1, device=device)
    graph.reset()


@contextlib.contextmanager
def _own_workspace(device: torch.device) -> Iterator[None]:
    """From PyTorch 2.11, destroying any graph frees cuBLAS's workspace for the capture's stream.

    So there each graph must have one in its own pool, and none is left for the next to share.
    """
    is_needed = torch.__version__ >= "2.11"
    if is_needed:
        _capture_and_destroy(device)
    yield
    if is_needed:
        _capture_and_destroy(device)


def uninitialized(layout: Tensor, device: torch.device) -> Tensor:
    """With deterministic algorithms PyTorch fills a new tensor, and each replay would do so too."""
    settings: Any = torch.utils.deterministic
    fills, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, False
    try:
        return torch.empty_like(layout, device=device)
    finally:
        settings.fill_uninitialized_memory = fills


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector might destroy an old graph, which spoils a capture in progress."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
