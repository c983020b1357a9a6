"""Remembers the durations behind each path that the search returns, for as long as it lives."""

import weakref
from typing import NamedTuple

from torch import Tensor, UntypedStorage


class Found(NamedTuple):
    durations: Tensor
    version: int
    frames: tuple[int, int]
    """The size and the stride of the path's axis of frames."""
    tokens: tuple[int, int]


_paths: "weakref.WeakKeyDictionary[UntypedStorage, Found]" = weakref.WeakKeyDictionary()


def remember(path: Tensor, durations: Tensor, frames_last: bool) -> None:
    if not path.is_inference():  # A change to such a tensor would go unnoticed.
        first, second = zip(path.shape[1:], path.stride()[1:], strict=True)
        axes = (second, first) if frames_last else (first, second)
        _paths[path.untyped_storage()] = Found(durations, path._version, *axes)


def durations_of(view: Tensor) -> tuple[Tensor, bool] | None:
    """The durations, and whether frames are last, if this is the whole of an unchanged path."""
    found = _paths.get(view.untyped_storage()) if view.dim() in (3, 4) else None
    if found is None or view.requires_grad or view.is_inference() or view.storage_offset():
        return None
    batch, cells = len(found.durations), found.frames[0] * found.tokens[0]
    if view._version != found.version or view.shape[:-2] not in ((batch,), (batch, 1)):
        return None
    axes = tuple(zip(view.shape[-2:], view.stride()[-2:], strict=True))
    if batch > 1 and view.stride(0) != cells:
        return None
    if axes not in ((found.frames, found.tokens), (found.tokens, found.frames)):
        return None
    return found.durations, axes[0] != found.frames
