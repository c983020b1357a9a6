"""The layers are given a dense mask, and the kernel takes lengths.

The mask stays the tensor that it is, since a fork may do anything with it. What is known about it
is kept with its storage, where the detached copy that activation checkpointing makes finds it too.
"""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from fasttts._plain import contents_of

NO_PREFIX = "the mask does not show each item's first tokens, and only those"
_ATTRIBUTE = "_fasttts_attention"


class Form(NamedTuple):
    """What a mask [...,T,T] hides."""

    hides_keys: bool
    """Whether it has an item on its first axis, and hides the padded keys."""
    hides_queries: bool
    is_causal: bool
    is_inverted: bool
    """Whether it is true where it hides."""

    def dense(self, lengths: Tensor | None, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """Makes a Boolean mask of this form."""
        positions = torch.arange(shape[-1], device=device)
        shown = torch.ones(shape, dtype=torch.bool, device=device)
        if lengths is not None and self.hides_keys:
            keys = positions < lengths.view(-1, *[1] * (len(shape) - 1))
            shown = shown & keys & (keys.mT if self.hides_queries else True)
        shown = shown.tril() if self.is_causal else shown
        return ~shown if self.is_inverted else shown

    def tokens(self, mask: Tensor) -> Tensor:
        """Returns [B,T], which is zero for padding. Every token is shown to itself."""
        diagonal = mask.diagonal(0, -2, -1)
        while diagonal.dim() > 2:
            diagonal = diagonal[:, 0]
        return diagonal.logical_not() if self.is_inverted else diagonal

    def lengths(self, mask: Tensor) -> Tensor | None:
        return self.tokens(mask).count_nonzero(1) if self.hides_keys else None

    def describes(self, mask: Tensor) -> bool:
        """Compares every element, and waits for the device."""
        expected = self.dense(self.lengths(mask), mask.shape, mask.device)
        return _is_true((mask == expected).all())

    def shows_a_prefix(self, mask: Tensor) -> bool:
        """On a GPU the answer cannot be waited for, so a mask that does not stops the program."""
        tokens = self.tokens(mask)
        is_prefix = (tokens[:, 1:] <= tokens[:, :-1]).all()
        if mask.is_cpu and not _is_true(is_prefix):
            return False
        torch._assert_async(is_prefix, f"fasttts.patch: {NO_PREFIX}")
        return True


def _is_true(flag: Tensor) -> bool:
    return contents_of(flag if flag.is_cpu else flag.cpu()) == b"\x01"


def is_square(mask: object) -> bool:
    return type(mask) is Tensor and mask.dim() >= 2 and mask.shape[-2] == mask.shape[-1] > 0


def form_of(mask: Tensor) -> Form | None:
    """Recognizes a mask that is causal, or whose items have different lengths."""
    for is_inverted in (False, True):
        forms = [Form(False, False, True, is_inverted)] * (mask.numel() == mask.shape[-1] ** 2)
        padded = Form(True, False, False, is_inverted)
        if mask.dim() > 2 and len(padded.tokens(mask).count_nonzero(1).unique()) > 1:
            flags = False, True
            forms += [Form(True, a, b, is_inverted) for a in flags for b in flags]
        if form := next((each for each in forms if each.describes(mask)), None):
            return form
    return None


@dataclasses.dataclass
class Tag:
    """What is known about a mask. With no form, `reason` says why it cannot be used."""

    form: Form | None
    lengths: Tensor | None = None
    reason: str = ""
    identity: Hashable = None


def _identity_of(mask: Tensor) -> Hashable:
    version = 0 if mask.is_inference() else mask._version
    return version, mask.shape, mask.stride(), mask.storage_offset(), mask.dtype


def attach(mask: Tensor, tag: Tag) -> None:
    tag.identity = _identity_of(mask)
    setattr(mask.untyped_storage(), _ATTRIBUTE, tag)


def tag_of(mask: object) -> Tag | None:
    """Returns None for a mask that has no tag, or that was written to after it was given one."""
    if type(mask) is not Tensor or mask.layout != torch.strided:
        return None
    tag: Tag | None = getattr(mask.untyped_storage(), _ATTRIBUTE, None)
    return tag if tag is not None and tag.identity == _identity_of(mask) else None
