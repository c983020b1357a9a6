"""The beta-binomial prior."""

from typing import Literal

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import example_scores
from fasttts._binding import Launch, empty_status, operator
from fasttts._checks import INTEGER, Check
from fasttts._examples import example
from fasttts._failures import optional_status
from fasttts._operation import operation


@optional_status
def beta_binomial_prior(
    frame_lengths: Tensor,
    token_lengths: Tensor,
    frames: int,
    tokens: int,
    *,
    scale: float = 1.0,
    convention: Literal["nemo", "coqui", "jets"] = "nemo",
    log: bool = False,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The diagonal prior of RAD-TTS: [B,F,T] of float32, with zeros on padding.

    For an item of F frames, `prior[f,t]` is the probability of t under a beta-binomial with
    `alpha = scale * (f + 1)` and `beta = scale * (F - f)`.

    Args:
        frame_lengths: [B] of int32 or int64. The result is on its device.
        token_lengths: [B] of int32 or int64.
        frames: The number of frames in the result. It is an argument because reading it from the
            lengths would wait for the GPU.
        tokens: The number of tokens in the result.
        scale: From 1e-6 to 1e6. A smaller one gives a wider prior.
        convention: For an item of T tokens, "nemo" has T - 1 trials, and "coqui" and "jets" T.
        log: Gives log-probabilities, which stay finite far from the diagonal.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("beta_binomial_prior")
    check.tensor("frame_lengths", frame_lengths, "B", INTEGER)
    check.tensor("token_lengths", token_lengths, "B", INTEGER)
    check.count("frames", frames)
    check.count("tokens", tokens)
    check.choice("convention", convention, ("nemo", "coqui", "jets"))
    options = scale, convention != "nemo", log, check.warns_as(return_status, frame_lengths)
    outputs = _prior(frame_lengths, token_lengths, frames, tokens, *options)
    return outputs if return_status else outputs[0]


@operation(plain.prior)
@operator("beta_binomial_prior")
def _prior(
    launch: Launch,
    frames: Tensor,
    tokens: Tensor,
    most_frames: int,
    most_tokens: int,
    scale: float,
    all_trials: bool,
    log: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    outputs = (
        frames.new_empty(frames.shape[0], most_frames, most_tokens, dtype=torch.float32),
        empty_status(frames),
    )
    launch(
        _native.beta_binomial_prior, frames.device, frames, tokens, scale, all_trials, log, *outputs
    )
    return outputs


@example(
    lambda like, f, t: beta_binomial_prior(f, t, like.shape[1], like.shape[2]),
    lambda like, f, t: plain.prior(f, t, like.shape[1], like.shape[2], 1.0, False, False, "")[0],
    "beta_binomial_prior",
    dtypes=(torch.float32,),
    magnitude=1e-4,
)
def _example(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    """The scores only give the sizes."""
    return example_scores(batch, length)
