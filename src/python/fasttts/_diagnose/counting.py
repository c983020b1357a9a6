"""Counts a step's operators, and the times that its host waits for a GPU.

On a GPU, PyTorch itself reports each wait. With none, every tensor is taken to be on one, except
those that would be on the host: made with no `device`, drawn from a `DataLoader`, returned by
`cpu`, an optimizer's step counters, and whatever is computed from those alone.
"""

import collections
import contextlib
import dataclasses
import functools
import sys
import warnings
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fasttts._data.loader import Batch
from fasttts._diagnose import places, waits

Counts = collections.Counter[tuple[places.Place, str]]


class Counter:
    def __init__(self) -> None:
        self.operators: collections.Counter[places.Place] = collections.Counter()
        self.optimizers: set[places.Place] = set()
        self.on_gpu = False
        self._real = Counts()
        self._supposed = Counts()
        self._on_host: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._is_paused = False
        self._makes_for_host: bool | None = None
        """What the Python call in progress says of its result. None outside any."""

    @property
    def reads(self) -> Counts:
        """By place and kind."""
        return self._real if self.on_gpu else self._supposed

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        hook = register_optimizer_step_pre_hook(self._before_optimizer)
        with hook, _eagerly(), self._hearing_gpu(), _Functions(self), _Operators(self):
            yield

    @contextlib.contextmanager
    def loading(self, loaded: list[object]) -> Iterator[None]:
        """A dataset's own work is the host's, and so is what it gives."""
        with self._paused():
            yield
            self._put_on_host(loaded)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was

    @contextlib.contextmanager
    def _hearing_gpu(self) -> Iterator[None]:
        if not torch.cuda.is_initialized():
            yield
            return

        def hear(others: Any, message: object, *rest: Any, **options: Any) -> None:
            if waits.WARNING in str(message):
                self._real[places.current(), "wait"] += 1
            else:
                others(message, *rest, **options)

        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings():
            warnings.filterwarnings("always", f".*{waits.WARNING}")
            warnings.showwarning = functools.partial(hear, warnings.showwarning)
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield
            finally:
                torch.cuda.set_sync_debug_mode(mode)

    def is_on_host(self, tensor: Tensor) -> bool:
        return _storage_of(tensor) in self._on_host

    def _put_on_host(self, value: object) -> None:
        for tensor in _tensors_in(value):
            if (storage := _storage_of(tensor)) is not None:
                self._on_host.add(storage)

    def _before_optimizer(self, optimizer: Any, *_: object) -> None:
        self.optimizers.add(places.current())
        for group in optimizer.param_groups:
            if not (group.get("capturable") or group.get("fused")):
                self._put_on_host([optimizer.state.get(p, {}).get("step") for p in group["params"]])

    def _suppose(self, kind: str, count: int = 1) -> None:
        if count > 0:
            self._supposed[places.current(), kind] += count

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        """Sees what does nothing on a CPU, and so never becomes an operator."""
        name = getattr(function, "__name__", "")
        if self._is_paused or name in ("__get__", "size", "dim"):
            return function(*arguments, **options)
        tensors = _tensors_in((arguments, options))
        if kind := waits.download(name, arguments, options, self.is_on_host):
            self._suppose(kind, not options.get("non_blocking"))
            with self._paused():
                result = function(*arguments, **options)
                if isinstance(result, Tensor):
                    self._put_on_host(result := result.clone())
            return result

        moved = waits.moves(name, arguments, options, self.is_on_host)
        self._suppose("upload", waits.uploads(name, arguments, options, self.is_on_host))
        was = self._makes_for_host
        self._makes_for_host = not (
            moved or waits.names_device(options) or not all(map(self.is_on_host, tensors))
        )
        try:
            with self._paused() if name in waits.ONLY_ON_CPU else contextlib.nullcontext():
                result = function(*arguments, **options)
            return result.clone() if moved and result is tensors[0] else result
        finally:
            self._makes_for_host = was

    def operate(self, operator: Any, arguments: Any, options: dict[str, Any]) -> Any:
        result = operator(*arguments, **options)
        if self._is_paused:
            return result
        inputs = _tensors_in((arguments, options))
        self.on_gpu = self.on_gpu or any(tensor.is_cuda for tensor in inputs)
        if operator is torch.ops.aten.lift_fresh.default or not inputs:
            # Outside any call, only the likes of `torch.IntTensor` and `from_numpy` make tensors.
            on_host = bool(inputs) if self._makes_for_host is None else self._makes_for_host
        else:
            on_host = all(map(self.is_on_host, inputs))
        if operator is torch.ops.aten._pack_padded_sequence.default:
            self._put_on_host(result[1])
        if not on_host:
            self._suppose(*waits.of_operator(operator, arguments, options, self.is_on_host))
            if waits.launches(operator):
                self.operators[places.current()] += 1
        elif self._makes_for_host is not False:
            self._put_on_host(result)
        return result


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(type(value)) and not isinstance(value, Batch):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if not isinstance(value, tuple | list):
        return []
    return [tensor for each in value for tensor in _tensors_in(each)]


def _storage_of(tensor: Tensor) -> torch.UntypedStorage | None:
    """Sparse tensors and those of `torch.func` have none."""
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    """A compiled function that met our modes would never run compiled again."""
    if "torch._dynamo" not in sys.modules:
        yield
    elif hasattr(torch.compiler, "set_stance"):
        with torch.compiler.set_stance("force_eager"):
            yield
    else:
        try:
            yield
        finally:
            torch.compiler.reset()


class _Functions(TorchFunctionMode):
    def __init__(self, counter: Counter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._counter.call(func, args, kwargs or {})


class _Operators(TorchDispatchMode):
    def __init__(self, counter: Counter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._counter.operate(func, args, kwargs or {})
