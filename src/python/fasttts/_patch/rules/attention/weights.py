"""A layer also returns its weights, which the kernel never stores and few trainers read."""

import contextlib
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from fasttts._patch.check.isolation import RandomState
from fasttts._patch.check.runs import Arguments
from fasttts._patch.rules.attention.copies import FixedDropout, parameters_of
from fasttts._patch.rules.attention.masks import Tag

_MODULE_STATE = frozenset(vars(nn.Module()))
_METADATA = [Tensor.size, Tensor.dim, Tensor.__len__] + [
    getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda")
]

# The keys are the ids of the layers' dictionaries of hooks, which `DataParallel`'s copies share.
_read: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_left: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def were_read(layer: nn.Module) -> bool:
    """Whether the trainer uses this layer's weights, so that its own code should serve it."""
    key = id(layer._forward_hooks)
    # Activation checkpointing repeats a call in the backward pass, and needs the same code.
    if key in _read and torch._C._current_graph_task_id() == -1:
        _left[key] = layer._forward_hooks
    return key in _left


class Call:
    """Enough of one call to repeat it with the trainer's own code.

    It has no reference to the layer, which stores the weights and would then be slow to free.
    """

    def __init__(self, arguments: Arguments, tag: Tag | None, attributes: Iterable[str]) -> None:
        layer, self.q, self.k, _, mask, *self.rest = arguments
        state = vars(layer)
        self.kind = type(layer)
        self.state = {name: state[name] for name in (*_MODULE_STATE, *attributes) if name in state}
        self.parameters = parameters_of(layer)
        self.tag, self.mask = tag, None if tag is None else (mask.shape, mask.dtype)
        device = self.q.device.type
        self.autocast = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        self.has_gradient = torch.is_grad_enabled()
        self.tables: dict[str, Tensor] = {}

    def keep(self, table: str) -> None:
        """Copies a table, since a plot is usually made after the optimizer has changed it."""
        self.tables[table] = self.parameters[table].detach().clone()

    def repeat(self, original: Callable[..., Any], dropout: float) -> Any:
        layer = object.__new__(self.kind)
        live = self.parameters
        changed = {name: old for name, old in self.tables.items() if not is_same(old, live[name])}
        vars(layer).update(self.state, **{**live, **changed})
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(self.q.is_inference()))
            stack.enter_context(torch.set_grad_enabled(self.has_gradient))
            stack.enter_context(torch.autocast(*self.autocast))
            stack.enter_context(FixedDropout(dropout))
            stack.callback(RandomState(self.q.device).restore)
            mask = None
            if self.tag and self.tag.form and self.mask:
                shape, dtype = self.mask
                mask = self.tag.form.dense(self.tag.lengths, shape, self.q.device).to(dtype)
            # The weights do not depend on the values, so those were not kept.
            return original(layer, self.q, self.k, self.k, mask, *self.rest)


def is_same(a: Tensor, b: Tensor) -> bool:
    return (a.device, a.dtype) == (b.device, b.dtype) and torch.equal(a, b)


class Weights(Tensor):
    """A tensor that is computed when it is first used. A copy or a pickle is an ordinary one."""

    _compute: Callable[[], Tensor] | None
    _value: Tensor
    _hooks: Any

    @staticmethod
    def of(
        layer: nn.Module,
        compute: Callable[[], Tensor],
        shape: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
    ) -> "Weights":
        new: Any = Tensor._make_wrapper_subclass(Weights, shape, dtype=dtype, device=device)
        new._compute, new._hooks = compute, layer._forward_hooks
        return new  # type: ignore[no-any-return]

    def _computed(self) -> Tensor:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        return self._value

    def _used(self) -> Tensor:
        _read[id(self._hooks)] = self._hooks
        return self._computed()

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._computed().detach().clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._computed().detach().__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **(kwargs or {}))
        return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(Weights, Weights._used, (args, kwargs or {}))
        return function(*args, **kwargs)
