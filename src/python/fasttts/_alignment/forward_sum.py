"""The forward-sum loss."""

from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import example_scores
from fasttts._binding import Cost, Launch, empty_status, operator
from fasttts._checks import REAL, Check
from fasttts._examples import example
from fasttts._failures import optional_status
from fasttts._plain import (
    gradients_by,
    is_recording,
    is_transforming,
    needs_gradient,
    needs_plain_backward,
)


@optional_status
def forward_sum_loss(
    scores: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    blank_score: float | None = -1.0,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Minus the log of the total probability of all monotonic paths: [B] of float32.

    With a blank score it is the loss of RAD-TTS, NeMo and JETS: a blank column is put first, each
    frame takes a log-softmax over the blank and the item's tokens, and the CTC loss against
    1, 2, ..., T is divided by T. With None it is the recurrence of `align` with log-sum-exp for
    max, negated, on the scores as given.

    An item with no path gets a loss and gradient of zero, and a non-zero status. That gives a
    warning unless `return_status` is set. If a score that affects the loss is NaN, the item's loss
    is NaN, so that a loss scaler notices.

    Args:
        scores: [B,F,T] of float32, float16 or bfloat16. Minus infinity forbids a cell.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: [B] of int32 or int64. None means T for every item.
        blank_score: The score of the blank column, or None for a loss with no blank.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("forward_sum_loss")
    check.tensor("scores", scores, "BFT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    arguments = scores, frame_lengths, token_lengths, blank_score
    warns_as = check.warns_as(return_status, scores)
    if is_transforming():
        loss, status = plain.forward_sum(*arguments, warns_as)
    else:
        # A recording keeps the operator, since the plain loop would fix the number of frames.
        with_gradient = needs_gradient(scores) or is_recording()
        differentiable = torch.ops.fasttts.forward_sum.default  # Its derivative is registered.
        loss, _, status = differentiable(*arguments, with_gradient, warns_as)
    return (loss, status) if return_status else loss


@operator("forward_sum", lambda: Cost(2))
def _forward_sum(
    launch: Launch,
    scores: Tensor,
    frames: Tensor | None,
    tokens: Tensor | None,
    blank: float | None,
    with_gradient: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor]:
    loss = scores.new_empty(scores.shape[0], dtype=torch.float32)
    # The gradient is float32, since half precision would underflow before a loss scale is applied.
    gradient = loss.new_empty(scores.shape if with_gradient else (0,))
    status = empty_status(scores)
    outputs = loss, gradient if with_gradient else None, status
    launch(_native.forward_sum, scores.device, scores, frames, tokens, blank, *outputs)
    return loss, gradient, status


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    # Only double backward needs the scores, so a caller may still change them in place.
    ctx.arguments, ctx.version = inputs[:4], inputs[0]._version
    ctx.save_for_backward(output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, weights: Tensor | None, *_: object) -> Any:
    """The gradient came with the loss, so this only scales it."""
    if weights is None:
        gradient = None
    elif not needs_plain_backward(weights):
        gradient = ctx.saved_tensors[0] * weights[:, None, None]
    elif ctx.arguments[0]._version == ctx.version:
        gradient = gradients_by(plain.forward_sum, ctx.arguments, [True], [weights])[0]
    else:
        complaint = "scores has been changed in place, and double backward needs it"
        raise Check("forward_sum_loss").error(complaint, RuntimeError)
    return gradient, None, None, None, None, None


# A trace or an export holds the operator, and would lose a gradient that `operation` added around
# it. So this operator has a gradient of its own.
torch.library.register_autograd("fasttts::forward_sum", _backward, setup_context=_save)


@example(
    lambda *given: forward_sum_loss(*given, blank_score=None),
    lambda scores, frames, tokens: plain.forward_sum(scores, frames, tokens, None)[0],
    "forward_sum_loss/no_blank",
    keeps_operator=True,
)
@example(
    forward_sum_loss,
    lambda scores, frames, tokens: plain.forward_sum(scores, frames, tokens, -1.0)[0],
    magnitude=0.01,  # The loss is divided by T, and so is its gradient.
    keeps_operator=True,
)
def _example(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    scores, *lengths = example_scores(batch, length)
    return scores.requires_grad_(), *lengths
