"""Finds out whether anything depends on the padded rows of an encoder's attention.

The kernel writes zeros there, and the trainers' layers write a mix of the values. So a copy of the
encoder runs twice, with its own code, on a long item and a short one. The first run must send no
gradient into those rows. The second has noise in them, and must give the same results.
"""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from fasttts._patch.check.isolation import Draw, RandomState, isolated, running_originals
from fasttts._patch.check.runs import Arguments, Unsupported, tensors_in
from fasttts._patch.rules.attention import masks
from fasttts._patch.rules.attention.copies import replica

_LENGTHS = 31, 6
"""The first is a prime number, so that no other axis is likely to have it."""
_LEAKS = "its results depend on the padded rows of its attention, which the kernel sets to zero"


@dataclasses.dataclass
class Rows:
    """What one run adds to the padded rows of each layer's output."""

    draw: Draw
    noise: float
    site: object
    random: RandomState
    form: masks.Form | None = None
    added: list[Tensor] = dataclasses.field(default_factory=list)
    layers: int = 0

    def tag(self, mask: Any) -> None:
        self.form = masks.form_of(mask) if masks.is_square(mask) else None
        if self.form is None:
            raise Unsupported("its mask is neither a padding mask nor a causal one")
        if not self.form.hides_keys and self.random.has_changed():
            raise Unsupported("its mask may be random")
        masks.attach(mask, Trial(self.form, rows=self))


@dataclasses.dataclass
class Trial(masks.Tag):
    """The tag of a mask in such a run."""

    rows: Any = None

    def visit(self, original: Callable[..., Any], arguments: Arguments) -> Any:
        """Runs a layer's own code, and adds to its padded rows."""
        rows, mask = self.rows, arguments[4]
        rows.layers += 1
        if self.form is None or not self.form.hides_keys:
            return NotImplemented
        result = original(*arguments[:4], mask.clone(), *arguments[5:])
        output = result[0] if isinstance(result, tuple) else result
        shape = [len(mask), *[size if size == _LENGTHS[0] else 1 for size in output.shape[1:]]]
        is_padded = (self.form.tokens(mask) == 0).view(shape)
        added = rows.draw.like(output, rows.noise * rows.draw.normal(*output.shape), True)
        rows.added.append(added)
        output = output + added * is_padded
        return (output, *result[1:]) if isinstance(result, tuple) else output


class _Running(threading.local):
    rows: Rows | None = None


running = _Running()


def checked_form(
    site: object, original: Callable[..., Any], given: Arguments, mask: Tensor
) -> masks.Form:
    """Returns the form of the function's mask, or raises `Unsupported`."""
    errors = []
    with isolated(mask.device), torch.autocast(mask.device.type, enabled=False):
        for time_axis in (-1, 1):
            try:
                return _compare(site, original, given, mask, time_axis)
            except Unsupported:
                raise
            except Exception as error:
                errors.append(f"{type(error).__name__}: {error}".partition("\n")[0])
    raise Unsupported(f"on two short items, its own code raised {errors[0]}")


def _compare(
    site: object, original: Callable[..., Any], given: Arguments, mask: Tensor, time_axis: int
) -> masks.Form:
    outcomes, random = [], RandomState(mask.device)
    for noise in (0.0, 3.0):
        random.restore()
        draw = Draw(mask.device, widens=True)
        arguments = _shortened(given, draw, mask.shape[-1], time_axis)
        running.rows = rows = Rows(draw, noise, site, random)
        try:
            with torch.set_grad_enabled(not noise):
                results = tensors_in(original(*arguments))
        finally:
            running.rows = None
        if rows.form is None or not rows.layers:
            raise Unsupported("its mask did not reach a layer that the rule knows unchanged")
        if not rows.form.hides_keys:
            return rows.form
        if any(map(masks.tag_of, results)):
            raise Unsupported("it returns its mask, which could reach layers that were not checked")
        if not results:
            raise Unsupported("it returns no tensor that the check could compare")
        if roots := [each for each in results if each.requires_grad]:
            mix = [draw.like(root, draw.normal(*root.shape)) for root in roots]
            # Activation checkpointing runs the trainer's code again, which must be on this thread.
            with torch.autograd.set_multithreading_enabled(False), running_originals():
                gradients = torch.autograd.grad(roots, rows.added, mix, allow_unused=True)
            if any(each is not None and each.any() for each in gradients):
                raise Unsupported(_LEAKS)
        modules = [each for each in arguments if isinstance(each, nn.Module)]
        outcomes.append(
            [*results, *tensors_in(arguments), *(b for m in modules for b in m.buffers())]
        )
    for a, b in zip(*outcomes, strict=True):
        if a.shape != b.shape or not torch.allclose(a, b, 1e-4, 1e-4, equal_nan=True):
            raise Unsupported(_LEAKS)
    assert rows.form is not None
    return rows.form


def _shortened(given: Arguments, draw: Draw, length: int, time_axis: int) -> Arguments:
    """The real arguments as two items, with a ragged mask or ragged lengths."""
    tensors = [each for each in tensors_in(given) if each.dim()]
    batch = len(tensors[0])
    has_mask = any(_is_mask(each, batch, length) for each in tensors)
    valid = torch.arange(_LENGTHS[0], device="cpu") < torch.tensor(_LENGTHS, device="cpu")[:, None]

    def shortened(tensor: Tensor) -> Tensor:
        if tensor.dim() == 0 or len(tensor) != batch:
            return draw.like(tensor, tensor)
        if _is_mask(tensor, batch, length):
            axis = time_axis if tensor.shape[time_axis] == length else tensor.shape.index(length, 1)
            shape = [2, *[1] * (tensor.dim() - 1)]
            shape[axis] = _LENGTHS[0]
            is_inverted = not (tensor.is_floating_point() or tensor.flatten()[0])
            return draw.like(tensor, (~valid if is_inverted else valid).view(shape))
        is_integer = tensor.dim() == 1 and not tensor.is_floating_point()
        if is_integer and not has_mask and tensor.max() == length:
            return draw.like(tensor, _LENGTHS)
        tensor = tensor[[0, -1]]
        if tensor.dim() > 1 and tensor.shape[time_axis] == length:
            positions = torch.arange(_LENGTHS[0], device=tensor.device) % length
            tensor = tensor.index_select(time_axis, positions)
        return draw.like(tensor, tensor)

    def awake(parameter: Tensor) -> Tensor:
        """A layer that starts at zero would hide what it passes on later."""
        if parameter.is_floating_point() and not parameter.any():
            return draw.like(parameter, 0.1 * draw.normal(*parameter.shape))
        return parameter.detach().to(draw.dtype(parameter))

    def without_dropout(module: nn.Module) -> nn.Module:
        copy: nn.Module = replica(module, awake)
        for each in copy.modules():
            if isinstance(each, nn.Dropout):
                each.p = 0.0
        return copy

    copies = tree_map_only(nn.Module, without_dropout, given)
    return tree_map_only(Tensor, shortened, copies)  # type: ignore[no-any-return]


def _is_mask(tensor: Tensor, batch: int, length: int) -> bool:
    has_shape = tensor.dim() > 1 and tensor.numel() == batch * length and length in tensor.shape[1:]
    return has_shape and bool(((tensor == 0) | (tensor == 1)).all())
