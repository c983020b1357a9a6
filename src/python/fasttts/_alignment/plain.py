"""The alignment operations in plain PyTorch. Each takes the arguments of its operator."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from fasttts._plain import (
    checked_lengths,
    gradients_by,
    status_of,
    widened,
    within,
    without_autocast,
)
from fasttts._status import Status

_IMPOSSIBLE = -1e30
"""This stands for minus infinity, whose log-sum-exp has NaN for a derivative."""


def _sizes(
    like: Tensor, frames: Any, tokens: Any, *lengths: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The frame and token lengths, both zero if either is bad, and a mask of those items."""
    frame_lengths, bad_frames = checked_lengths(lengths[0], like, frames)
    token_lengths, bad_tokens = checked_lengths(lengths[1], like, tokens)
    is_bad = bad_frames | bad_tokens
    return frame_lengths.masked_fill(is_bad, 0), token_lengths.masked_fill(is_bad, 0), is_bad


def align(scores: Tensor, frame_lengths: Tensor, token_lengths: Tensor) -> tuple[Tensor, ...]:
    """The self-check's search, on the CPU. It stays on ties, and every item must have a path."""
    batch, frames, tokens = scores.shape
    totals = pad(scores[:, 0, :1].float(), (0, tokens - 1), value=-math.inf)
    moves = [torch.zeros(batch, tokens, dtype=torch.bool)]
    for row in scores[:, 1:].float().unbind(1):
        moved = pad(totals[:, :-1], (1, 0), value=-math.inf)
        moves.append(moved > totals)
        totals = row + torch.maximum(moved, totals)
    path, token = torch.empty(batch, frames, dtype=torch.int32), token_lengths - 1
    for frame in reversed(range(frames)):
        is_valid = frame < frame_lengths
        path[:, frame] = token.where(is_valid, -1)
        token = token - (moves[frame][torch.arange(batch), token] & is_valid).long()
    return dense_path(path, tokens, torch.int32).sum(1), path, torch.zeros(batch, dtype=torch.int32)


def frame_tokens(
    durations: Tensor,
    frames: Any,
    token_lengths: Tensor | None,
    warns_as: str,
    frame_lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    tokens = durations.shape[1]
    room, valid, bad_length = _sizes(durations, frames, tokens, frame_lengths, token_lengths)
    counts = durations.long().masked_fill(~within(valid, tokens), 0)
    bad_duration = ((counts < 0) | (counts > room[:, None])).any(1) | (counts.sum(1) > room)
    ends = counts.masked_fill(bad_duration[:, None], 0).cumsum(1)
    ended = (ends[:, None] <= torch.arange(frames, device=ends.device)[:, None]).sum(2)
    failures = (bad_length, Status.BAD_LENGTH), (bad_duration, Status.BAD_DURATION)
    return ended.masked_fill(ended == tokens, -1).int(), status_of(ends, warns_as, *failures)


def dense_path(frame_tokens: Tensor, tokens: Any, dtype: torch.dtype) -> Tensor:
    return (frame_tokens[..., None] == torch.arange(tokens, device=frame_tokens.device)).to(dtype)


def durations(
    path: Tensor, frame_lengths: Tensor | None, token_lengths: Tensor | None, warns_as: str = ""
) -> tuple[Tensor, Tensor]:
    _, frames, tokens = path.shape
    *lengths, is_bad = _sizes(path, frames, tokens, frame_lengths, token_lengths)
    cells = (
        (path != 0) & within(lengths[0], frames)[..., None] & within(lengths[1], tokens)[:, None]
    )
    return cells.sum(1).int(), status_of(path, warns_as, (is_bad, Status.BAD_LENGTH))


def _gathered(values: Tensor, places: Tensor) -> Tensor:
    """`values[b, :, places[b, i]]`, with zeros for a place of -1."""
    index = (places.long() + 1)[:, None].expand(-1, values.shape[1], -1)
    return pad(values, (1, 0)).gather(2, index)


def expand(
    values: Tensor, durations: Tensor, frames: Any, lengths: Tensor | None, warns_as: str
) -> tuple[Tensor, Tensor]:
    places, status = frame_tokens(durations, frames, lengths, warns_as)
    return _gathered(values, places), status


def expand_backward(gradient: Tensor, durations: Tensor, lengths: Tensor | None) -> Tensor:
    places = frame_tokens(durations, gradient.shape[2], lengths, "")[0]
    return _sum_by_token(gradient, places, durations.shape[1])


@without_autocast
def _sum_by_token(values: Tensor, places: Tensor, tokens: Any) -> Tensor:
    valid = widened(values).masked_fill(places[:, None] < 0, 0)
    return valid @ dense_path(places, tokens, valid.dtype)


def average(
    values: Tensor,
    durations: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    skip_zeros: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    places, status = frame_tokens(
        durations, values.shape[2], token_lengths, warns_as, frame_lengths
    )
    counted = values != 0 if skip_zeros else torch.ones_like(values)
    sums, counts = (_sum_by_token(each, places, durations.shape[1]) for each in (values, counted))
    return _divided(sums, counts).to(values.dtype), status


def average_backward(
    gradient: Tensor,
    values_shape: torch.Size,
    counts: Tensor,
    durations: Tensor,
    tokens: Tensor | None,
) -> Tensor:
    return expand(_divided(gradient, counts), durations, values_shape[2], tokens, "")[0]


def _divided(sums: Tensor, counts: Tensor) -> Tensor:
    return (sums / counts.clamp(min=1)).masked_fill(counts == 0, 0)


def slice_segments(
    values: Tensor, size: Any, offsets: Tensor, lengths: Tensor | None, warns_as: str
) -> tuple[Tensor, Tensor]:
    lengths, bad_length = checked_lengths(lengths, values, values.shape[2])
    bad_offset = (offsets < 0) | (offsets > (lengths - size).clamp(min=0))
    places = offsets[:, None] + torch.arange(size, device=values.device)
    places = places.masked_fill(bad_offset[:, None] | (places >= lengths[:, None]), -1)
    failures = (bad_length, Status.BAD_LENGTH), (bad_offset, Status.BAD_OFFSET)
    return _gathered(values, places), status_of(values, warns_as, *failures)


def slice_segments_backward(
    gradient: Tensor, values_shape: torch.Size, offsets: Tensor, lengths: Tensor | None
) -> Tensor | None:
    """The operation is linear, so zeros can stand for the values, which are not saved."""
    values = torch.zeros(values_shape, device=gradient.device, requires_grad=True)
    arguments = values, gradient.shape[2], offsets, lengths, ""
    return gradients_by(slice_segments, arguments, [True], [gradient])[0]


def prior(
    frame_lengths: Tensor,
    token_lengths: Tensor,
    most_frames: Any,
    most_tokens: Any,
    scale: float,
    all_trials: bool,
    log: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    frames, tokens, is_bad = _sizes(
        frame_lengths, most_frames, most_tokens, frame_lengths, token_lengths
    )
    f = torch.arange(most_frames, device=frames.device).double()[:, None]
    k = torch.arange(most_tokens, device=frames.device).double()
    n = (tokens if all_trials else tokens - 1).double()[:, None, None]
    alpha, beta = scale * (f + 1), scale * (frames[:, None, None] - f)

    def log_beta(a: Tensor, b: Tensor) -> Tensor:
        return a.lgamma() + b.lgamma() - (a + b).lgamma()

    ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
    cells = ways + log_beta(k + alpha, n - k + beta) - log_beta(alpha, beta)
    valid = within(frames, most_frames)[..., None] & within(tokens, most_tokens)[:, None]
    found = (cells if log else cells.exp()).float().masked_fill(~valid, 0)
    return found, status_of(frames, warns_as, (is_bad, Status.BAD_LENGTH))


@without_autocast
def gaussian_scores(
    frames: Tensor,
    mean: Tensor,
    log_std: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    prior: Tensor | None = None,
    noise_scale: Tensor | None = None,
    _seed: Tensor | None = None,
    warns_as: str = "",
) -> tuple[Tensor, Tensor]:
    sizes = frames.shape[2], mean.shape[2]
    *lengths, is_bad = _sizes(frames, *sizes, frame_lengths, token_lengths)
    in_frames, in_tokens = (within(*pair)[:, None] for pair in zip(lengths, sizes, strict=True))
    x = widened(frames).masked_fill(~in_frames, 0).transpose(1, 2)
    mean = widened(mean).masked_fill(~in_tokens, 0)
    log_std = (
        torch.zeros_like(mean) if log_std is None else widened(log_std).masked_fill(~in_tokens, 0)
    )
    precision = (-2 * log_std).exp()
    constant = (math.log(2 * math.pi) / 2 + log_std + mean * mean * precision / 2).sum(1, True)
    scores = x @ (mean * precision) - (x * x) @ precision / 2 - constant
    if prior is not None:
        scores = scores + prior
    if noise_scale is not None:
        scores = scores + noise_scale * torch.randn_like(scores)
    scores = scores.masked_fill(~(in_frames.transpose(1, 2) & in_tokens), 0)
    return scores, status_of(frames, warns_as, (is_bad, Status.BAD_LENGTH))


@without_autocast
def forward_sum(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    blank: float | None,
    warns_as: str = "",
) -> tuple[Tensor, Tensor]:
    """It sums in float64, since a long item's total leaves float32 no digits for the shares."""
    batch, most_frames, most_tokens = scores.shape
    frames, tokens, bad_length = _sizes(
        scores, most_frames, most_tokens, frame_lengths, token_lengths
    )
    in_frames, in_tokens = within(frames, most_frames), within(tokens, most_tokens)
    cells = scores.double().masked_fill(~in_frames[..., None], 0)
    cells = cells.masked_fill(~in_tokens[:, None], _IMPOSSIBLE).clamp(min=_IMPOSSIBLE)
    if blank is not None:
        shares = pad(cells, (1, 0), value=blank).log_softmax(2)
        blanks, cells = shares[..., :1], shares[..., 1:]

    # Entry t of `on` has the paths that are on token t, counted from 1, and entry t of `after`
    # those on the blank that follows it. Before the first frame a path is on token 0.
    on = pad(cells.new_zeros(batch, 1), (0, most_tokens), value=_IMPOSSIBLE)
    after = torch.full_like(on, _IMPOSSIBLE)
    for frame in range(most_frames):
        reached = on if blank is None else _log_sum(on, after)
        is_valid = in_frames[:, frame, None]
        moved = _log_sum(on[:, 1:], reached[:, :-1]) + cells[:, frame]
        on = torch.where(is_valid, pad(moved, (1, 0), value=_IMPOSSIBLE), on)
        if blank is not None:
            after = torch.where(is_valid, reached + blanks[:, frame], after)
    total = _log_sum(on, after).gather(1, tokens[:, None])[:, 0]

    status = status_of(
        scores,
        warns_as,
        (bad_length, Status.BAD_LENGTH),
        ((frames == 0) | (tokens == 0), Status.EMPTY),
        (tokens > frames, Status.TOO_FEW_FRAMES),
        (total.isnan(), Status.BAD_SCORE),
        (total < _IMPOSSIBLE / 2, Status.NO_PATH),
    )
    loss = -total if blank is None else -total / tokens.clamp(min=1)
    is_zero = (status != 0) & (status != int(Status.BAD_SCORE))
    return loss.masked_fill(is_zero, 0).float(), status


def _log_sum(first: Tensor, second: Tensor) -> Tensor:
    """`torch.logaddexp`, whose second derivative is NaN where its terms are far apart."""
    larger = torch.maximum(first, second).detach()
    return larger + ((first - larger).exp() + (second - larger).exp()).log()
