"""The Gaussian scores of Glow-TTS and VITS."""

from typing import Literal

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import Alignment, empty_alignment, example_scores
from fasttts._binding import Cost, Launch, empty_status, operator
from fasttts._calling import State
from fasttts._checks import REAL, Check
from fasttts._examples import example, variable
from fasttts._failures import optional_status
from fasttts._operation import operation
from fasttts._plain import gradients_by, needs_plain, needs_plain_backward
from fasttts._precision import allows_tf32


@optional_status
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
) -> Tensor | tuple[Tensor, Tensor]:
    """The log-likelihood of each frame under each token's diagonal Gaussian: [B,F,T] of float32.

    Padding is zero. The product is in float32 whatever autocast is set to, and on a GPU it uses
    TF32 if PyTorch's own matrix products may. It has gradients for the frames, the Gaussians and
    the prior.

    Args:
        frames: [B,C,F]. The tensors may be any mix of float32, float16 and bfloat16.
        mean: [B,C,T].
        log_std: [B,C,T]. None means a variance of 1, at half the cost.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: [B] of int32 or int64. None means T for every item.
        prior: [B,F,T] of log-probabilities to add.
        noise_scale: The standard deviation of normal noise to add, as VITS2 does: a number, or a
            tensor of no axes on the device. The noise follows `torch.manual_seed`.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    inputs = frames, mean, log_std, frame_lengths, token_lengths, prior
    check = Check("gaussian_scores")
    scale = _checked_scale(check, *inputs, noise_scale)
    seed = None if scale is None or needs_plain() else _seed_for(scale)
    warns_as = check.warns_as(return_status, frame_lengths, token_lengths)
    outputs = _scores(*inputs, scale, seed, warns_as)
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
    """Aligns frames with the tokens' Gaussians, as Glow-TTS and VITS do. It has no gradient.

    The result is that of `gaussian_scores` followed by `align`, apart from rounding. On the CPU it
    scores a few frames at a time, and never stores the [B,F,T] matrix.

    Args:
        frames: [B,C,F]. The tensors may be any mix of float32, float16 and bfloat16.
        mean: [B,C,T].
        log_std: [B,C,T]. None means a variance of 1.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: [B] of int32 or int64. None means T for every item.
        prior: [B,F,T] of log-probabilities to add to the scores.
        noise_scale: The standard deviation of normal noise to add, as in `gaussian_scores`.
        ties: How to choose between paths with equal totals, as in `align`.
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
    """The seed is drawn on the device, so that it changes between replays of a captured graph."""
    return None if scale is None else torch.randint(2**62, (1,), device=scale.device)


_handles = State("gaussian_scores", _native.blas)


def _blas() -> tuple[State, bool]:
    """Like PyTorch's own products, each pass reads the setting as it runs."""
    return _handles, allows_tf32()


def _flops(frames: Tensor, mean: Tensor, log_std: Tensor | None) -> int:
    return 2 * frames.numel() * mean.shape[2] * (1 if log_std is None else 2)


def _backward_cost(
    frames: Tensor, mean: Tensor, log_std: Tensor | None, wanted: list[bool]
) -> Cost:
    products = wanted[0] + any(wanted[1:])
    return Cost(1 + products + any(wanted), products * _flops(frames, mean, log_std))


@operator("gaussian_scores_backward", _backward_cost)
def _gradients(
    launch: Launch,
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    gradient: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    inputs = frames, mean, log_std, frame_lengths, token_lengths
    grad_frames = frames.new_empty(frames.shape) if wanted[0] else None
    grad_mean = mean.new_empty(mean.shape) if wanted[1] else None
    grad_log_std = log_std.new_empty(log_std.shape) if wanted[2] and log_std is not None else None
    found, blas = (grad_frames, grad_mean, grad_log_std), _blas()
    launch(_native.gaussian_scores_backward, gradient.device, *blas, inputs, gradient, *found)
    return found


def _backward(
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    gradient: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, ...]:
    """The prior's gradient does not depend on the prior, which is therefore not saved."""
    inputs = frames, mean, log_std, frame_lengths, token_lengths
    if needs_plain_backward(gradient):
        found = gradients_by(plain.gaussian_scores, inputs, wanted[:3], [gradient])[:3]
    else:
        found = list(_gradients(*inputs, gradient, wanted[:3]))
    return *found, _masked(gradient, frame_lengths, token_lengths) if wanted[3] else None


def _masked(cells: Tensor, frame_lengths: Tensor | None, token_lengths: Tensor | None) -> Tensor:
    for axis, lengths in ((1, frame_lengths), (2, token_lengths)):
        if lengths is not None:
            size = cells.shape[axis]
            ends = lengths.where(lengths <= size, 0)[:, None]
            cells = cells.where(
                (torch.arange(size, device=ends.device) < ends).unsqueeze(3 - axis), 0
            )
    return cells


@operation(
    plain.gaussian_scores,
    _backward,
    differentiable=("frames", "mean", "log_std", "prior"),
    plain_backward=_backward,
)
@operator("gaussian_scores", lambda frames, mean, log_std: Cost(2, _flops(frames, mean, log_std)))
def _scores(
    launch: Launch,
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    prior: Tensor | None,
    noise_scale: Tensor | None,
    noise_seed: Tensor | None,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    scores = frames.new_empty(frames.shape[0], frames.shape[2], mean.shape[2], dtype=torch.float32)
    inputs = frames, mean, log_std, frame_lengths, token_lengths
    terms, outputs = (prior, noise_scale, noise_seed), (scores, empty_status(frames))
    launch(_native.gaussian_scores, frames.device, *_blas(), inputs, terms, *outputs)
    return outputs


@operator("gaussian_align", lambda frames, mean, log_std: Cost(3, _flops(frames, mean, log_std)))
def _align(
    launch: Launch,
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    prior: Tensor | None,
    noise_scale: Tensor | None,
    noise_seed: Tensor | None,
    move_on_ties: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    outputs = empty_alignment(frames, frames.shape[2], mean.shape[2])
    inputs = frames, mean, log_std, frame_lengths, token_lengths
    terms = prior, noise_scale, noise_seed
    launch(_native.gaussian_align, frames.device, *_blas(), inputs, terms, move_on_ties, *outputs)
    return outputs


@example(
    lambda *given: gaussian_scores(*given[:5], prior=given[5]),
    lambda *given: plain.gaussian_scores(*given)[0],
    "gaussian_scores",
)
def _scores_example(batch: int, length: int, channels: int = 20) -> tuple[Tensor, ...]:
    prior, *lengths = example_scores(batch, length)
    frames, mean = variable(batch, channels, 3 * length), variable(batch, channels, length)
    return (
        frames,
        mean,
        torch.rand(mean.shape, requires_grad=True),
        *lengths,
        prior.requires_grad_(),
    )


@example(
    gaussian_align,
    lambda *given: plain.align(plain.gaussian_scores(*given)[0], *given[3:]),
    keeps_operator=True,
)
def _align_example(batch: int, length: int, channels: int = 20) -> tuple[Tensor, ...]:
    """Each frame lies near one token's mean, so that rounding cannot change the best path."""
    _, frames, tokens = example_scores(batch, length)
    mean = torch.randn(batch, channels, length)
    owners = (torch.arange(3 * length) * tokens[:, None] // frames[:, None]).clamp(max=length - 1)
    near = mean.gather(2, owners[:, None].expand(-1, channels, -1))
    return near + torch.randn_like(near) / 8, mean, torch.rand_like(mean) / 4, frames, tokens
