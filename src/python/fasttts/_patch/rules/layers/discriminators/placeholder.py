"""What a weight has as its `.grad` between the generator's backward pass and `zero_grad`."""

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_aten = torch.ops.aten
_ALIASES = _aten.detach.default, _aten.detach_.default, _aten.alias.default
_CLEARS = _aten.zero_.default, _aten._foreach_zero_.default
_READS_MEMORY = frozenset(
    {"numpy", "tolist", "data_ptr", "storage", "untyped_storage", "record_stream"}
    | {"_typed_storage", "is_shared"}
    | {"__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__", "__deepcopy__"}
)
"""These methods never reach PyTorch's dispatcher."""
_SKIPPED = (
    "fasttts.patch did not compute this gradient of a discriminator's weight. Its rule"
    ' "discriminator_gradients" saw the first steps throw away what the generator\'s turn adds'
    ' to it. Turn the rule off with patch(skip="discriminator_gradients"), or on the command line'
    " with --skip discriminator_gradients."
)


class Uses:
    was_used = False


class Placeholder(Tensor):
    """It may be cleared, added to or moved. Any other use gets the true gradient, or an error."""

    true: Tensor | None
    uses: Uses
    parameter: weakref.ref[Tensor] | None
    """It is None in a copy."""

    @staticmethod
    def of(parameter: Tensor, true: Tensor | None, uses: Uses, **moved: Any) -> "Placeholder":
        options: Any = {"dtype": parameter.dtype, "device": parameter.device} | moved
        made: Placeholder = Tensor._make_wrapper_subclass(Placeholder, parameter.shape, **options)
        made.true, made.uses = true, uses
        made.parameter = None if moved else weakref.ref(parameter)
        return made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _READS_MEMORY:
            return func(*tree_map_only(cls, cls._used, args), **(kwargs or {}))
        if func is Tensor.share_memory_:  # `Module.share_memory` calls it for the gradients too.
            return args[0] if args[0].true is None else func(args[0]._used())
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        first, kwargs = args[0], kwargs or {}
        if func in _CLEARS:
            for each in tree_leaves(first):
                (each._cleared() if isinstance(each, cls) else each).zero_()
            return first if isinstance(first, Tensor) else None
        if isinstance(first, cls):
            if func in _ALIASES:
                alias = cls.of(first, first.true, first.uses)
                alias.parameter = first.parameter
                return first if func is _aten.detach_.default else alias
            # This is how autograd accumulates.
            if func is _aten.add_.Tensor and not isinstance(args[1], cls):
                if first.true is not None:
                    func(first.true, *args[1:], **kwargs)
                return first
            # `Module.to` moves the gradients too.
            if func is _aten._to_copy.default and first.true is None:
                moved = {
                    name: kwargs.get(name) or getattr(first, name) for name in ("dtype", "device")
                }
                return cls.of(first, None, first.uses, **moved)
        args, kwargs = tree_map_only(cls, cls._used, (args, kwargs))
        return func(*args, **kwargs)

    def _used(self) -> Tensor:
        self.uses.was_used = True
        if self.true is None:
            raise RuntimeError(_SKIPPED)
        self._give_back(self.true)
        return self.true

    def _cleared(self) -> Tensor:
        if self.true is None:
            self.true = torch.empty(self.shape, dtype=self.dtype, device=self.device)
        self.uses = Uses()  # What is done with zeros says nothing of the generator's turn.
        self._give_back(self.true)
        return self.true

    def _give_back(self, gradient: Tensor) -> None:
        parameter = self.parameter() if self.parameter else None
        if parameter is None or not isinstance(parameter.grad, Placeholder):
            return
        # `Module.to` moves a parameter before its gradient.
        if (parameter.dtype, parameter.device) == (gradient.dtype, gradient.device):
            parameter.grad = gradient
