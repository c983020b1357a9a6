"""What edited code calls to make a mask without reading the longest length."""

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.check.isolation import RandomState, checking, isolated, running_originals
from fasttts._patch.compiling import is_compiling
from fasttts._patch.sites import Site
from fasttts._plain import needs_plain

_PROBES = [3, 1, 7, 7], [2], [1201, 37]
_CONFIRMATIONS = 2
"""On one batch, the longest length could equal the number of channels by chance."""
_MAX_TRIES = 16


@dataclasses.dataclass(frozen=True)
class _Form:
    """How one function lays out its mask."""

    marks_padding: bool
    has_channel: bool
    dtype: torch.dtype
    fills_empty: bool
    """ESPnet takes an item of no length to have the full length."""

    def __call__(self, lengths: Tensor, size: int) -> Tensor:
        if self.fills_empty:
            lengths = lengths.masked_fill(lengths == 0, size)
        positions, ends = torch.arange(size, device=lengths.device), lengths.unsqueeze(1)
        mask = positions >= ends if self.marks_padding else positions < ends
        return (mask.unsqueeze(1) if self.has_channel else mask).to(self.dtype)


class Mask(Site):
    """Serves a mask that the trainer goes on to broadcast against a tensor.

    The trainer's own mask would make that fail unless it had the tensor's size, and so would this
    one. Where both work they are therefore the same, and no assertion is needed.
    """

    effect = "takes its mask's size from a shape"

    def __init__(self, is_operand: bool, axis: int | None = None) -> None:
        """`is_operand` says that the mask meets this very tensor, and not one computed from it."""
        super().__init__()
        self._is_operand, self._axis = is_operand, axis
        self._forms: dict[tuple[Any, ...], _Form | None] = {}
        self._axes: set[int] | None = None
        self._confirmed = self._tries = 0

    def mask(self, make: Any, lengths: Any, partner: Any, *rest: None) -> Any:
        if not is_compiling() and checking.runs_originals:
            return make(lengths, *rest)
        form = None if self.is_stopped or needs_plain() else self._form_of(make, lengths, rest)
        if form and isinstance(partner, Tensor) and partner.shape[:1] == lengths.shape:
            size = self._size_of(lengths, partner)
            if size > 1 and self.is_on():
                return form(lengths, size)
        self.decline(self.place.reason or "the call was traced, or no shape gave its mask's size")
        return make(lengths, *rest)

    def _form_of(self, make: Any, lengths: Any, rest: tuple[None, ...]) -> _Form | None:
        if type(lengths) is not Tensor or lengths.dim() != 1 or lengths.is_floating_point():
            return None
        if type(make) is not types.FunctionType or not (lengths.is_cpu or lengths.is_cuda):
            return None
        kind = make.__code__, lengths.dtype, lengths.device
        if is_compiling():
            return None
        if kind not in self._forms and _can_read(lengths):
            self._forms[kind] = _learned(lambda probe: make(probe, *rest), lengths)
            if self._forms[kind] is None:
                self.stop(f"{make.__name__} does not make a plain mask from lengths")
            else:
                self.place.check = f"it agreed with {make.__name__} on {lengths.device}"
        return self._forms.get(kind)

    def _size_of(self, lengths: Tensor, partner: Tensor) -> int:
        """Returns 0 if it is not known."""
        shape = partner.shape
        if self._axis is not None:
            return shape[self._axis] if self._axis < len(shape) else 0
        # An axis of one element could be broadcast against a mask of any size.
        if len(shape) < 2 or 1 in shape[1:] or not _can_read(lengths):
            return 0
        longest = int(lengths.max())
        axes = {axis for axis in range(1, len(shape)) if shape[axis] == longest}
        if not axes and self._is_operand and 1 < longest < shape[-1]:
            return shape[-1]  # The batch has extra padding, with which the original would fail.
        self._axes = axes if self._axes is None else self._axes & axes
        self._tries += 1
        if not self._axes or self._tries > _MAX_TRIES:
            self.stop("its longest length is not the size of one axis of the tensor that it masks")
            return 0
        if self._tries >= _CONFIRMATIONS and len(self._axes) == 1:
            (self._axis,) = self._axes
        return longest


def _can_read(tensor: Tensor) -> bool:
    return tensor.numel() > 0 and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _learned(make: Callable[[Tensor], Any], like: Tensor) -> _Form | None:
    """Finds the form that gives what the trainer's function does on every probe."""
    with isolated(like.device), running_originals(), cuda_types_on(like.device):
        state = RandomState(like.device)
        try:
            probes = [like.new_tensor(each) for each in _PROBES]
            masks = [make(probe.clone()) for probe in probes]
            layout = not masks[0].flatten()[0], masks[0].dim() == 3, masks[0].dtype
            with contextlib.suppress(Exception):  # It need not take an empty item.
                masks.append(make((empty := like.new_tensor([4, 0, 2])).clone()))
                probes.append(empty)
            for form in (_Form(*layout, False), _Form(*layout, True)):
                ours = [form(probe, int(probe.max())) for probe in probes]
                if all(map(torch.equal, ours, masks)) and not state.has_changed():
                    return form
        except Exception:  # The trainer's own call will meet the same fault, if it matters.
            return None
    return None


@contextlib.contextmanager
def cuda_types_on(device: torch.device) -> Iterator[None]:
    """Tacotron 2 counts into a `torch.cuda.LongTensor`, and so cannot mask on the CPU by itself."""
    cuda: Any = torch.cuda
    was = cuda.LongTensor
    try:
        if device.type == "cpu":
            cuda.LongTensor = torch.LongTensor
        yield
    finally:
        cuda.LongTensor = was


class Unread(Site):
    effect = "does not read the longest length, which the model ignores"

    def longest(self, lengths: Any) -> Any:
        is_plain = type(lengths) is Tensor and not is_compiling()
        if is_plain and not lengths.is_floating_point() and self.is_on():
            return _Longest(lengths)
        return lengths.max().item()


class _Longest:
    """Acts as an integer, which is read only if something uses it."""

    def __init__(self, lengths: Tensor) -> None:
        self._lengths = lengths

    def __index__(self) -> int:
        return int(self._lengths.max())

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def _as_for_int(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(int(self), name)(*others)


for _name in ("add", "sub", "mul", "floordiv", "truediv", "mod"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(_Longest, _method, _as_for_int(_method))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool", "repr", "format"):
    setattr(_Longest, f"__{_name}__", _as_for_int(f"__{_name}__"))
