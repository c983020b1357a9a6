"""The search from a mask to a dense path, in either trainer's layout."""

import torch
from torch import Tensor

from fasttts import _failures, _native
from fasttts._alignment.search import search as align
from fasttts._binding import Cost, Launch, operator
from fasttts._calling import call
from fasttts._checks import ANY_REAL, REAL, Check


def search(trainer: str, name: str, scores: Tensor, mask: Tensor, axes: str) -> Tensor:
    check = Check(f"compat.{trainer}.maximum_path")
    check.tensor(name, scores, axes, ANY_REAL)
    check.tensor("mask", mask, axes, None)
    frames_last = axes == "BTF"
    # Glow-TTS multiplies by the mask first, which can widen the type.
    dtype = torch.promote_types(scores.dtype, mask.dtype) if frames_last else scores.dtype
    return _maximum_path(*_arguments(scores, mask, frames_last, dtype)).to(dtype)


def path_and_durations(
    scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """With `frames_last`, the scores are multiplied by the mask, as they are in Glow-TTS."""
    path, durations = _path_and_durations(*_arguments(scores, mask, frames_last, dtype))
    return path.to(dtype), durations


def _arguments(
    scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor, bool, torch.dtype]:
    scores = scores.detach() if scores.dtype in REAL else scores.detach().float()
    return scores, mask.detach(), frames_last, dtype if dtype in REAL else torch.float32


def _cost(frames_last: bool) -> Cost:
    """It counts twice, searches, writes the path and copies the status. Glow-TTS multiplies too."""
    return Cost(5 + frames_last)


# Each is all one operator, so that torch.compile cannot drop the report of failures as dead code.
@operator("maximum_path", _cost)
def _maximum_path(
    launch: Launch, scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> Tensor:
    return _search(launch, scores, mask, frames_last, dtype)[0]


@operator("maximum_path_and_durations", _cost)
def _path_and_durations(
    launch: Launch, scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    return _search(launch, scores, mask, frames_last, dtype)


def _search(
    launch: Launch, scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    path = scores.new_empty(scores.shape, dtype=dtype)
    if frames_last:
        scores, mask = scores.mT, mask.mT
    # The mask is counted and not summed, since bfloat16 cannot hold a sum such as 257.
    frame_lengths = mask[:, :, :1].count_nonzero((1, 2))
    token_lengths = mask[:, :1].count_nonzero((1, 2))
    if frames_last and not (launch is call and _is_ones_within(mask, frame_lengths, token_lengths)):
        scores = scores * mask.to(scores.dtype)
    durations, frame_tokens, status = align(scores, frame_lengths, token_lengths, False)
    launch(_native.dense_path, path.device, frame_tokens, path.mT if frames_last else path)
    if launch is call:
        _failures.report("maximum_path", status, quiet=())
    return path, durations


def _is_ones_within(mask: Tensor, frame_lengths: Tensor, token_lengths: Tensor) -> bool:
    """Whether Glow-TTS's product with the mask is known to change no score that matters."""
    if not mask.is_cpu:
        return False
    sizes = zip(mask, frame_lengths.tolist(), token_lengths.tolist(), strict=True)
    return all(item[:f, :t].sum(dtype=torch.float32).item() == f * t for item, f, t in sizes)
