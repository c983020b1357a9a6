"""The search from a mask to a dense path, in either trainer's layout."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment.search import search as align
from fasttts._binding import Cost, Launch, call, operator
from fasttts._checks import REAL, Check
from fasttts.compat import _failures


def search(trainer: str, name: str, scores: Tensor, mask: Tensor, axes: str) -> Tensor:
    check = Check(f"compat.{trainer}.maximum_path")
    check.tensor(name, scores, axes, (*REAL, torch.float64))
    check.tensor("mask", mask, axes, None)
    frames_last = axes == "BTF"
    # Glow-TTS multiplies by the mask first, which can widen the type.
    dtype = torch.promote_types(scores.dtype, mask.dtype) if frames_last else scores.dtype
    scores = scores.detach() if scores.dtype in REAL else scores.detach().float()
    path: Tensor = _maximum_path(
        scores, mask.detach(), frames_last, dtype if dtype in REAL else torch.float32
    )
    return path.to(dtype)


# One operator, so that torch.compile cannot drop the report as dead code.
@operator(
    "maximum_path(Tensor scores, Tensor mask, bool frames_last, ScalarType dtype) -> Tensor",
    lambda *_: Cost(5),  # Two counts, the search, the path, and the copy of the status
)
def _maximum_path(
    launch: Launch, scores: Tensor, mask: Tensor, frames_last: bool, dtype: torch.dtype
) -> Tensor:
    path = scores.new_empty(scores.shape, dtype=dtype)
    if frames_last:
        scores, mask = scores.mT, mask.mT
    # Counted and not summed, since a bfloat16 sum cannot be 257.
    frame_lengths = mask[:, :, :1].count_nonzero((1, 2))
    token_lengths = mask[:, :1].count_nonzero((1, 2))
    _, frame_tokens, status = align(scores, frame_lengths, token_lengths, False)
    launch(_native.dense_path, path.device, frame_tokens, path.mT if frames_last else path)
    if launch is call:
        _failures.report(status)
    return path
