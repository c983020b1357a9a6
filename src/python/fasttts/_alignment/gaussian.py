"""The Gaussian scores of Glow-TTS and VITS."""

from typing import Any, Literal

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import Alignment, empty_alignment
from fasttts._binding import Cost, Launch, State, distinct, empty_status, operator
from fasttts._checks import REAL, Check
from fasttts._plain import gradients_by, needs_plain_backward, route


def gaussian_scores(
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None = None,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    prior: Tensor | None = None,
    noise_scale: Tensor | float | None = None,
    return_status: bool = False,
) -> Any:
    """The log-likelihood of each frame under each token's diagonal Gaussian: [B,F,T] of float32.

    Padding is zero. The product is in full float32, whatever autocast and TF32 are set to. It has
    gradients for the frames, the Gaussians and the prior.

    Args:
        frames: [B,C,F]. The tensors may be any mix of float32, float16 and bfloat16.
        mean: [B,C,T].
        log_std: [B,C,T]. None means a variance of 1, at half the cost.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: The same, for tokens.
        prior: [B,F,T] of log-probabilities to add.
        noise_scale: The standard deviation of normal noise to add, as VITS2 does: a number, or a
            tensor of no axes on the device. The noise follows `torch.manual_seed`.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    inputs = frames, mean, log_std, frame_lengths, token_lengths, prior
    check = Check("gaussian_scores")
    scale = _checked_scale(check, *inputs, noise_scale)
    function = route(plain.gaussian_scores, _Scores.apply, _scores, frames, mean, log_std, prior)
    seed = None if function is plain.gaussian_scores else _seed_for(scale)
    warns_as = check.warns_as(return_status, frame_lengths, token_lengths)
    outputs = function(*distinct(*inputs), scale, seed, warns_as)
    return outputs if return_status else outputs[0]


def gaussian_align(
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None = None,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    prior: Tensor | None = None,
    noise_scale: Tensor | float | None = None,
    ties: Literal["stay", "move"] = "stay",
) -> Alignment:
    """`gaussian_scores` and then `align`, with their arguments and, up to rounding, result.

    On the CPU it scores a few frames at a time, and never holds the [B,F,T] matrix.
    """
    inputs = frames, mean, log_std, frame_lengths, token_lengths, prior
    check = Check("gaussian_align")
    scale = _checked_scale(check, *inputs, noise_scale)
    check.choice("ties", ties, ("stay", "move"))
    return Alignment(*_align(*inputs, scale, _seed_for(scale), ties == "move"))


def _checked_scale(
    check: Check,
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    prior: Tensor | None,
    scale: Tensor | float | None,
) -> Tensor | None:
    """Checks every argument, and returns the noise's scale as [1]."""
    check.tensor("frames", frames, "BCF", REAL)
    check.tensor("mean", mean, "BCT", REAL)
    if log_std is not None:
        check.tensor("log_std", log_std, "BCT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    if prior is not None:
        check.tensor("prior", prior, "BFT", REAL)
    if scale is None:
        return None
    if isinstance(scale, (int, float)):
        scale = torch.full((), scale, dtype=torch.float32, device=frames.device)
    check.tensor("noise_scale", scale, "", REAL)
    return scale.detach()[None]


def _seed_for(scale: Tensor | None) -> Tensor | None:
    """It is drawn on the device, so that it changes between replays of a captured graph."""
    return None if scale is None else torch.randint(2**62, (1,), device=scale.device)


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        frames: Tensor,
        mean: Tensor,
        log_std: Tensor | None,
        frame_lengths: Tensor | None,
        token_lengths: Tensor | None,
        prior: Tensor | None,
        scale: Tensor | None,
        seed: Tensor | None,
        warns_as: str,
    ) -> Any:
        inputs = frames, mean, log_std, frame_lengths, token_lengths
        ctx.save_for_backward(*inputs)
        return _scores(*inputs, prior, scale, seed, warns_as)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> Any:
        wanted = list(ctx.needs_input_grad[:3])
        saved = ctx.saved_tensors  # Under checkpointing they can be read only once.
        if needs_plain_backward(gradient):
            found = gradients_by(plain.gaussian_scores, saved, wanted, [gradient])[:3]
        else:
            found = _scores_backward(*saved, gradient, wanted)
        of_inputs = [g if needed else None for g, needed in zip(found, wanted, strict=True)]
        of_prior = _masked(gradient, *saved[3:]) if ctx.needs_input_grad[5] else None
        return *of_inputs, None, None, of_prior, None, None, None


def _masked(cells: Tensor, frame_lengths: Tensor | None, token_lengths: Tensor | None) -> Tensor:
    for axis, lengths in ((1, frame_lengths), (2, token_lengths)):
        if lengths is not None:
            size = cells.shape[axis]
            ends = lengths.where(lengths <= size, 0)[:, None]
            cells = cells.where(
                (torch.arange(size, device=ends.device) < ends).unsqueeze(3 - axis), 0
            )
    return cells


_blas = State("gaussian_scores", _native.blas)
_INPUTS = (
    "Tensor frames, Tensor mean, Tensor? log_std, Tensor? frame_lengths, Tensor? token_lengths"
)
_TERMS = "Tensor? prior, Tensor? noise_scale, Tensor? noise_seed"


def _flops(frames: Tensor, mean: Tensor, log_std: Tensor | None) -> int:
    return 2 * frames.numel() * mean.shape[2] * (1 if log_std is None else 2)


def _backward_cost(*arguments: Any) -> Cost:
    wanted = arguments[6]
    products = wanted[0] + any(wanted[1:])
    return Cost(1 + products + any(wanted), products * _flops(*arguments[:3]))


@operator(
    f"gaussian_scores({_INPUTS}, {_TERMS}, str warns_as) -> (Tensor, Tensor)",
    lambda *arguments: Cost(2, _flops(*arguments[:3])),
)
def _scores(launch: Launch, *tensors: Any) -> tuple[Tensor, ...]:
    frames, mean = tensors[:2]
    scores = frames.new_empty(frames.shape[0], frames.shape[2], mean.shape[2], dtype=torch.float32)
    outputs = scores, empty_status(frames)
    launch(_native.gaussian_scores, frames.device, _blas, tensors[:5], tensors[5:], *outputs)
    return outputs


@operator(
    f"gaussian_align({_INPUTS}, {_TERMS}, bool move_on_ties) -> (Tensor, Tensor, Tensor)",
    lambda *arguments: Cost(3, _flops(*arguments[:3])),
)
def _align(launch: Launch, *arguments: Any) -> tuple[Tensor, ...]:
    frames, mean = arguments[:2]
    outputs = empty_alignment(frames.shape[0], frames.shape[2], mean.shape[2], frames.device)
    inputs, terms, move = arguments[:5], arguments[5:8], arguments[8]
    launch(_native.gaussian_align, frames.device, _blas, inputs, terms, move, *outputs)
    return outputs


@operator(
    f"gaussian_scores_backward({_INPUTS}, Tensor gradient, bool[] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    _backward_cost,
)
def _scores_backward(launch: Launch, *arguments: Any) -> tuple[Tensor, ...]:
    inputs, gradient, wanted = arguments[:5], arguments[5], arguments[6]
    found = [t.new_empty(t.shape) if w else None for t, w in zip(inputs, wanted, strict=False)]
    launch(_native.gaussian_scores_backward, gradient.device, _blas, inputs, gradient, *found)
    return tuple(gradient.new_empty(0) if g is None else g for g in found)
