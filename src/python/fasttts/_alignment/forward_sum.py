"""The forward-sum loss."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fasttts import _native
from fasttts._binding import Cost, Launch, distinct, empty_status, needs_gradient, operator
from fasttts._checks import REAL, Check


def forward_sum_loss(
    scores: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    blank_score: float | None = -1.0,
    return_status: bool = False,
) -> Any:
    """Minus the log of the total probability of all monotonic paths: [B] of float32.

    With a blank score it is the loss of RAD-TTS, NeMo and JETS: a blank column is put first, each
    frame takes a log-softmax over the blank and the item's tokens, and the CTC loss against
    1, 2, ..., T is divided by T. With None it is the recurrence of `align` with log-sum-exp for
    max, negated, on the scores as given.

    An item with no path gets a loss and gradient of zero, and a non-zero status. NaN in a score
    that matters gives NaN for that item, so that a loss scaler sees it.

    Args:
        scores: [B,F,T] of float32, float16 or bfloat16. Minus infinity forbids a cell.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: The same, for tokens.
        blank_score: See above.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("forward_sum_loss")
    check.tensor("scores", scores, "BFT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    if needs_gradient(scores):
        loss, status = _ForwardSum.apply(
            scores, *distinct(frame_lengths, token_lengths), blank_score
        )
    else:
        loss, _, status = _forward_sum(scores, frame_lengths, token_lengths, blank_score, False)
    return (loss, status) if return_status else loss


class _ForwardSum(torch.autograd.Function):
    """The gradient comes with the loss, so backward only scales it."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, frames: Tensor | None, tokens: Tensor | None, blank: float | None
    ) -> Any:
        loss, gradient, status = _forward_sum(scores, frames, tokens, blank, True)
        ctx.save_for_backward(gradient)
        return loss, status

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor, _: Tensor) -> Any:
        return ctx.saved_tensors[0] * weights[:, None, None], None, None, None


@operator(
    "forward_sum(Tensor scores, Tensor? frames, Tensor? tokens, float? blank, bool with_gradient)"
    " -> (Tensor, Tensor, Tensor)",
    lambda *_: Cost(2),
)
def _forward_sum(
    launch: Launch,
    scores: Tensor,
    frames: Tensor | None,
    tokens: Tensor | None,
    blank: float | None,
    with_gradient: bool,
) -> tuple[Tensor, ...]:
    loss = scores.new_empty(scores.shape[0], dtype=torch.float32)
    # In float32, since half precision would underflow before a loss scale is applied.
    gradient = loss.new_empty(scores.shape if with_gradient else (0,))
    status = empty_status(scores)
    outputs = loss, gradient if with_gradient else None, status
    launch(_native.forward_sum, scores.device, scores, frames, tokens, blank, *outputs)
    return loss, gradient, status
