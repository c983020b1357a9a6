"""The members of `torch._C` that only a CUDA build has."""

import functools
import importlib
import itertools
import os
import types
import warnings
from typing import Any

import torch

_C: Any = importlib.import_module("torch._C")
_back_end: Any = importlib.import_module("emulated_torch._back_end")
_CUDA = 1  # c10::DeviceType::CUDA
_pools = itertools.count(1)
_state = types.SimpleNamespace(first_process=None, has_warned=False)


class Stream(_C.Stream):  # type: ignore[misc]
    """PyTorch's generic stream does its work through the back end's device guard."""

    def __new__(cls, priority: int = 0, **identity: int) -> Any:
        if identity:
            return super().__new__(cls, **identity)
        torch.cuda._lazy_init()
        return super().__new__(cls, torch.device("cuda", _back_end.current_device()))

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)


class Event:
    """It holds a generic event, since PyTorch 2.13 times no subclass of one."""

    _event: Any

    def __new__(cls, enable_timing: bool, **_: bool) -> Any:
        self = super().__new__(cls)
        self._event = _C.Event(torch.device("cuda"), enable_timing=enable_timing)
        return self

    def record(self, stream: Stream) -> None:
        self._event.record(stream)

    def wait(self, stream: Stream) -> None:
        self._event.wait(stream)

    def query(self) -> bool:
        return bool(self._event.query())

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed_time(self, end: "Event") -> float:
        return float(self._event.elapsed_time(end._event))

    @property
    def device(self) -> Any:
        return self._event.device

    @property
    def cuda_event(self) -> int:
        return int(self._event.event_id)


class Graph:
    def __new__(cls, keep_graph: bool = False) -> Any:
        return super().__new__(cls)

    def __init__(self, keep_graph: bool = False) -> None:
        self._graph = _back_end.Graph()

    def capture_begin(self, pool: tuple[int, int] | None, capture_error_mode: str) -> None:
        self._pool = pool or _new_pool()
        self._graph.begin(self._pool[1], _back_end.CaptureMode[capture_error_mode])

    def capture_end(self) -> None:
        self._graph.end()

    def replay(self) -> None:
        self._graph.replay()

    def reset(self) -> None:
        self._graph.reset()

    def pool(self) -> tuple[int, int]:
        return self._pool


def _new_pool() -> tuple[int, int]:
    return 0, next(_pools)


def _initialize() -> None:
    _state.first_process = os.getpid()
    if architecture := os.environ.get("FASTTTS_TEST_SM"):
        _back_end.pose_as(int(architecture))
    with _C._DisableTorchDispatch(), _C.DisableTorchFunction():
        generators = tuple(map(torch.ops.emulator.default_generator, range(_back_end.device_count)))
    vars(torch.cuda).update(default_generators=generators, _get_device_properties=_properties)


def _properties(device: int) -> Any:
    architecture, multiprocessors = _back_end.model()
    return types.SimpleNamespace(
        name=f"emulated sm_{architecture}",
        major=architecture // 10,
        minor=architecture % 10,
        multi_processor_count=multiprocessors,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    )


def _current_device() -> int:
    torch.cuda._lazy_init()
    return int(_back_end.current_device())


def _exchange_device(device: int) -> int:
    if device < 0:
        return -1
    earlier = _current_device()
    _set_device(device)
    return earlier


def _set_device(device: int) -> None:
    torch.cuda._lazy_init()
    _back_end.set_device(device)


def _set_stream(stream_id: int, device_index: int, device_type: int) -> None:
    _back_end.set_device(device_index)
    _back_end.set_current_stream(device_index, stream_id)


def _set_sync_debug_mode(mode: int) -> None:
    if not _state.has_warned:
        _state.has_warned = True
        warnings.warn("Synchronization debug mode is a prototype feature", stacklevel=2)
    _back_end.set_sync_debug_mode(mode)


def _memory_statistics(device: int) -> dict[str, object]:
    current, peak = _back_end.memory_use(device)
    figures = {"all": {"current": current, "peak": peak}}
    return {"allocated_bytes": figures, "reserved_bytes": figures}


def _nothing(*_: object) -> None:
    pass


def supply() -> None:
    vars(_C).update(
        _has_cuda=True,
        _cudart=types.SimpleNamespace(),
        _CudaStreamBase=Stream,
        _CudaEventBase=Event,
        _CUDAGraph=Graph,
        _graph_pool_handle=_new_pool,
        _cuda_init=_initialize,
        _cuda_isInBadFork=lambda: _state.first_process not in (None, os.getpid()),
        _cuda_getDeviceCount=lambda: _back_end.device_count,
        _cuda_getArchFlags=lambda: None,
        _cuda_getDevice=_current_device,
        _cuda_setDevice=_set_device,
        _cuda_exchangeDevice=_exchange_device,
        _cuda_maybeExchangeDevice=functools.partial(_exchange_device),  # Dynamo needs two objects.
        _cuda_hasPrimaryContext=_back_end.has_context,
        _cuda_synchronize=_back_end.synchronize,
        _cuda_getCurrentRawStream=_back_end.current_stream,
        _cuda_getCurrentStream=lambda device: (_back_end.current_stream(device), device, _CUDA),
        _cuda_getDefaultStream=lambda device: (0, device, _CUDA),
        _cuda_setStream=_set_stream,
        _cuda_isCurrentStreamCapturing=_back_end.is_capturing,
        _cuda_get_sync_debug_mode=_back_end.sync_debug_mode,
        _cuda_set_sync_debug_mode=_set_sync_debug_mode,
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_memoryStats=_memory_statistics,
        _cuda_resetPeakMemoryStats=_back_end.reset_peak,
        # Nothing is cached, and every stream is already as late as it can be.
        _cuda_emptyCache=_nothing,
        _host_emptyCache=_nothing,
        _cuda_sleep=_nothing,
        # `torch.compiler.reset` imports these.
        _cuda_CUDAAllocator_AllocatorState=object,
        _set_cached_tensors_enabled=_nothing,
    )
