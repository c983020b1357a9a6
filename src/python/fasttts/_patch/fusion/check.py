"""Compares a program with the trainer's own function, on copies of its modules and inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from fasttts._patch.check.isolation import Draw, RandomState
from fasttts._patch.check.proof import device_of
from fasttts._patch.check.runs import Arguments, Unsupported, tensors_in
from fasttts._patch.fusion.graph import leaves_of, mapped
from fasttts._patch.fusion.program import MISMATCH

ITEMS = 2
"""A trace and a check use this many items of the batch."""

# These are fractions of a tensor's norm. A ReLU whose input is rounded to the other side of zero
# moves a gradient far more than rounding itself does.
_VALUES, _GRADIENTS, _ROUNDED = 1e-3, 3e-2, 0.1


def first_items(arguments: Arguments) -> Arguments:
    """The arguments, detached and with a short batch."""
    batches = [len(each) for each in tensors_in(arguments) if each.dim() > 1]

    def cut(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return (
            value.detach()[:ITEMS] if value.shape[:1] == (*batches[:1],) != () else value.detach()
        )

    return tuple(mapped(cut, arguments))


class Differs(Unsupported):
    """The strict comparison has failed. That is a fault of ours, and so deserves a warning."""


class Probe:
    """A call's own inputs, with copies of its modules whose weights have some noise added.

    The noise brings out what lies before a layer that starts at zero.
    """

    def __init__(self, given: Arguments, widens: bool) -> None:
        self.variables: list[Tensor] = []
        self._draw = Draw(device_of(given), widens)
        self._copies: dict[int, Any] = {}
        self._buffers: list[tuple[Tensor, Tensor]] = []
        wanted = (getattr(each, "requires_grad", False) for each in leaves_of(given))
        self.arguments = mapped(lambda x: self._argument(x, next(wanted)), first_items(given))

    def call(self, function: Callable[..., Any]) -> Any:
        """Each call starts from the same random state, and the same vectors of spectral norm."""
        state = RandomState(self._draw.device)
        for copy, original in self._buffers:
            copy.data.copy_(original)
        try:
            with _WithoutDropout():
                result = function(*self.arguments)
        finally:
            state.restore()
        if result is MISMATCH:
            raise Unsupported("what it does depends on the size of the batch")
        return result

    def _argument(self, value: Any, has_gradient: bool) -> Any:
        if isinstance(value, nn.Module):
            return self._module(value)
        if not isinstance(value, Tensor):
            return value
        # A step that overflows in float16 must not decide the check.
        copy = self._draw.like(value, value.nan_to_num(0, 0, 0), has_gradient)
        self.variables += [copy] * copy.requires_grad
        return copy

    def _module(self, module: Any) -> Any:
        if module is None or id(module) in self._copies:
            return self._copies.get(id(module))
        self._copies[id(module)] = copy = object.__new__(type(module))
        vars(copy).update(
            vars(module),
            _parameters={name: self._weight(each) for name, each in module._parameters.items()},
            _buffers={name: self._buffer(each) for name, each in module._buffers.items()},
            _modules={name: self._module(each) for name, each in module._modules.items()},
        )
        return copy

    def _weight(self, weight: Tensor | None) -> Tensor | None:
        if weight is None or not weight.is_floating_point():
            return weight
        if id(weight) not in self._copies:
            noise = self._draw.like(weight, self._draw.normal(*weight.shape))
            size = 0.1 / max(weight[0].numel() if weight.dim() > 1 else 0, 100) ** 0.5
            self._copies[id(weight)] = nn.Parameter(noise.mul_(size).add_(weight.detach()))
            self.variables.append(self._copies[id(weight)])
        return self._copies[id(weight)]  # type: ignore[no-any-return]

    def _buffer(self, buffer: Tensor | None) -> Tensor | None:
        if buffer is None:
            return None
        self._buffers.append((self._draw.like(buffer, buffer), buffer))
        return self._buffers[-1][0]


class _WithoutDropout(TorchFunctionMode):
    """The kernels drop other elements than PyTorch does."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is _DROPOUT else func(*args, **(kwargs or {}))


_DROPOUT = functional.dropout


def require_same_gradients(original: Any, program: Any, probe: Probe) -> None:
    """Compares values, and the gradients of a random mix of them, in float32."""
    outcomes = []
    for function in (original, program):
        result, draw = probe.call(function), Draw(device_of(probe.arguments), widens=False)
        roots = [each for each in tensors_in(result) if each.requires_grad]
        weights = [draw.like(root, draw.normal(*root.shape)) for root in roots]
        gradients: Any = []
        if roots and probe.variables:
            gradients = torch.autograd.grad(roots, probe.variables, weights, allow_unused=True)
        outcomes.append((result, list(gradients)))
    (expected, expected_gradients), (found, gradients) = outcomes
    _require_same("values", found, expected, _VALUES)
    _require_same("gradients", gradients, expected_gradients, _GRADIENTS)


def require_same_types(original: Any, program: Any, probe: Probe) -> None:
    """The original rounds at every step in 16 bits, so its values are compared only roughly."""
    with torch.no_grad():
        _require_same("values in 16 bits", probe.call(program), probe.call(original), _ROUNDED)


def _require_same(what: str, found: Any, expected: Any, tolerance: float) -> None:
    def form(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.shape, value.dtype, value.device
        return float if isinstance(value, float) else value

    if mapped(form, found) != mapped(form, expected):
        raise Unsupported(f"its {what} have other shapes or types than the replacement's")
    errors, sizes = [], []
    for ours, theirs in zip(leaves_of(found), leaves_of(expected), strict=True):
        if isinstance(theirs, Tensor | float):
            a, b = (torch.as_tensor(each).detach().float() for each in (ours, theirs))
            errors.append((a - b).where(b.isfinite(), 0).norm().item())
            sizes.append(b.nan_to_num(0, 0, 0).norm().item())
    # Some are zero but for rounding, such as the gradient of a bias before a normalization.
    floor = 1e-3 * max(sizes, default=0)
    for error, size in zip(errors, sizes, strict=True):
        if not error <= tolerance * (size + floor):
            relative = f", by {error / (size + floor):.1e} of their size" if floor else ""
            kind = Unsupported if tolerance == _ROUNDED else Differs
            raise kind(f"its {what} differ from the replacement's{relative}")
