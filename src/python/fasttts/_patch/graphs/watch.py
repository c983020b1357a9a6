"""Watches the operators of a pass for what a graph cannot hold."""

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fasttts._patch import libraries
from fasttts._sync_debug import reporting_waits

_aten = torch.ops.aten
_COPIES = _aten._to_copy.default, _aten.copy_.default
_UNDECLARED_WRITES = "running_mean", "running_var"


class Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators = 0
        self.obstacle = ""
        """The first thing that a graph cannot hold, as a clause for the report."""
        self.written: dict[int, Tensor] = {}
        """The tensors from outside the pass that it has changed, by `key_of`."""
        self.has_backward = False
        self._made: set[int] = set()
        self._held: dict[int, torch.UntypedStorage] = {}
        """A graph reads outside tensors by their addresses, so those must not be freed."""

    @contextlib.contextmanager
    def with_waits(self) -> Iterator[None]:
        with reporting_waits(lambda: self._note("waits for the GPU")), self:
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given, made = _tensors_in((args, kwargs)), _tensors_in(result)
        for tensor in given:
            if tensor.is_cuda and (key := key_of(tensor)) not in self._made:
                self._held[key] = tensor.untyped_storage()
        self._made.update(key for key in map(key_of, made) if key not in self._held)
        self.has_backward = self.has_backward or torch._C._current_graph_task_id() >= 0
        if not func.is_view:
            self.operators += 1
            self._inspect(func, named(func, args, kwargs), given + made)
        return result

    def _inspect(self, func: Any, arguments: dict[str, Any], tensors: list[Tensor]) -> None:
        devices = {each.device for each in tensors if each.is_cuda or func in _COPIES}
        if "c10d" in func.namespace:
            self._note("exchanges tensors with other ranks")
        elif len(devices) > 1:
            self._note("copies a tensor between devices")
        elif arguments.get("generator") is not None:
            self._note("draws from a generator of its own")
        elif not devices and torch.Tag.nondeterministic_seeded in func.tags:
            self._note("draws random numbers on the host")
        if func.overloadpacket is _aten.set_:  # cuDNN's recurrent layers view their weights so.
            return
        for formal in func._schema.arguments:
            is_written = formal.alias_info is not None and formal.alias_info.is_write
            if is_written or formal.name in _UNDECLARED_WRITES:
                for tensor in _tensors_in(arguments.get(formal.name)):
                    if (key := key_of(tensor)) in self._held:
                        self.written[key] = _whole(tensor)

    def _note(self, action: str) -> None:
        if self.obstacle:
            return
        frame: types.FrameType | None = sys._getframe(1)
        while frame and libraries.is_library(frame.f_globals):
            frame = frame.f_back
        place = f" at line {frame.f_lineno} of {frame.f_globals['__name__']}" if frame else ""
        self.obstacle = f"it {action}{place}"


def named(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    names = (formal.name for formal in func._schema.arguments)
    return dict(zip(names, args, strict=False)) | (kwargs or {})


def key_of(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata  # type: ignore[no-any-return]


def _tensors_in(value: Any) -> list[Tensor]:
    found = (each for each in tree_leaves(value) if type(each) in (Tensor, torch.nn.Parameter))
    return [each for each in found if each.layout is torch.strided]


def _whole(tensor: Tensor) -> Tensor:
    """All of a tensor's storage, with a version counter of its own."""
    size = tensor.untyped_storage().nbytes() // tensor.itemsize
    return tensor.data.as_strided((size,), (1,), 0)
