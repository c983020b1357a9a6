"""Gives a trainer's loop and its replacement the same masks during a check.

The loop draws each mask in every step, and the replacement draws it once for all steps. So the
loop's masks are recorded, and the replacement is given them again, stacked. It gets a mask only if
it asks in the same order, by the same function and at the same rate.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.runs import Unsupported


class _Mask(NamedTuple):
    request: tuple[str, float]
    flags: Tensor


class Draws:
    def __init__(self) -> None:
        self._draw = Draw(torch.device("cpu"), widens=False)
        self._recorded: dict[int, list[_Mask]] = {}
        self._probe, self._steps = 0, 1
        self._masks: list[_Mask] | None = None
        """Those that the current call has drawn, or has yet to be given."""

    def start(self, probe: int, steps: int) -> None:
        """The next call is of this probe."""
        self._probe, self._steps, self._masks = probe, steps, None

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """Takes the place of PyTorch's two functions, or of whatever the program has put there."""
        dropout = _in_this_thread(self._dropout, functional.dropout)
        bernoulli = _in_this_thread(self._bernoulli, Tensor.bernoulli_)
        with (
            mock.patch.object(functional, "dropout", dropout),
            mock.patch.object(Tensor, "bernoulli_", bernoulli),
        ):
            yield

    def _dropout(
        self, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if not training or p == 0:
            return input
        factors = 1.5 * self._flags(("dropout", p), input)
        return input.mul_(factors) if inplace else input * factors

    def _bernoulli(self, tensor: Tensor, p: float = 0.5) -> Tensor:
        return tensor.copy_(self._flags(("bernoulli_", p), tensor))

    def _flags(self, request: tuple[str, float], like: Tensor) -> Tensor:
        """Two thirds are true, whatever the rate, so that a misplaced mask always shows."""
        with torch._C.DisableTorchFunction():  # The audit must see only the trainer's operations.
            if not checking.runs_originals:
                return self._replayed(request, like.shape).to(like)
            if self._masks is None:
                self._masks = self._recorded[self._probe] = []
            self._masks.append(_Mask(request, self._draw.normal(*like.shape) < 0.43))
            return self._masks[-1].flags.to(like)

    def _replayed(self, request: tuple[str, float], shape: torch.Size) -> Tensor:
        if self._masks is None:
            self._masks = list(self._recorded.get(self._probe, ()))
        if self._masks and self._masks[0].flags.dim() == 2:
            self._masks = _by_place(self._masks, self._steps)
        # Masks [S,count,B,H] stand for several places that follow each other in a step.
        count = shape[1] if len(shape) == 4 else 1
        taken, self._masks = self._masks[:count], self._masks[count:]
        wanted = request, (shape[0], *shape[-2:])
        if [(each.request, each.flags.shape) for each in taken] != [wanted] * count:
            raise Unsupported(_OTHER_MASKS)
        return torch.stack([each.flags for each in taken], 1).view(shape)


_OTHER_MASKS = "its dropout or zoneout has other places or rates than the replacement's"


def _by_place(masks: list[_Mask], steps: int) -> list[_Mask]:
    """From the masks [B,H] of every step in turn, to [S,B,H] for each place in a step."""
    places = len(masks) // steps
    kinds = [(each.request, each.flags.shape) for each in masks]
    if kinds != kinds[:places] * steps:
        raise Unsupported(_OTHER_MASKS)
    return [
        _Mask(masks[place].request, torch.stack([each.flags for each in masks[place::places]]))
        for place in range(places)
    ]


def _in_this_thread(ours: Callable[..., Tensor], theirs: Callable[..., Tensor]) -> Any:
    thread = threading.get_ident()
    return lambda *given, **named: (ours if threading.get_ident() == thread else theirs)(
        *given, **named
    )
