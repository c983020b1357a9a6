"""Operations that go from tokens to frames, or from frames to tokens, by their durations."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import dense_path, example_scores
from fasttts._binding import Launch, empty_along, empty_status, operator
from fasttts._checks import INTEGER, REAL, Check
from fasttts._examples import example, ragged, variable
from fasttts._failures import optional_status
from fasttts._operation import operation


@optional_status
def expand(
    values: Tensor,
    durations: Tensor,
    frames: int,
    token_lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Repeats each token's values for its frames: [B,C,T] to [B,C,F], with a gradient.

    It equals a product with the one-hot path. Frames past the durations' total are zero. An item
    with a negative duration, or whose durations add up to more than `frames`, gets zeros and a
    non-zero status. That gives a warning unless `return_status` is set.

    Args:
        values: [B,C,T] of float32, float16 or bfloat16. The result has the same dtype. If your
            tensor is [B,T,C], pass `values.mT`, and the result has its channels contiguous too.
        durations: [B,T] of int32 or int64.
        frames: The number of frames in the result. It is an argument because reading it from the
            durations would wait for the GPU.
        token_lengths: [B]. Without it, the durations of padding must be zero.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("expand")
    check.tensor("values", values, "BCT", REAL)
    check.tensor("durations", durations, "BT", INTEGER)
    check.count("frames", frames)
    check.lengths("token_lengths", token_lengths)
    warns_as = check.warns_as(return_status, durations)
    outputs = _expand(values, durations, frames, token_lengths, warns_as)
    return outputs if return_status else outputs[0]


@optional_status
def average_by_duration(
    values: Tensor,
    durations: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    skip_zeros: bool = False,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Averages each token's frames: [B,C,F] to [B,C,T], with a gradient.

    A token with nothing to average gets zero. Bad durations are treated as in `expand`.

    Args:
        values: [B,C,F] of float32, float16 or bfloat16. The result has its dtype and layout.
        durations: [B,T] of int32 or int64.
        frame_lengths: [B]: what the durations may add up to. None means F.
        token_lengths: [B]. Without it, the durations of padding must be zero.
        skip_zeros: Divides by the frames that are not zero, as NeMo and Coqui do for pitch. JETS
            divides by all of them.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("average_by_duration")
    check.tensor("values", values, "BCF", REAL)
    check.tensor("durations", durations, "BT", INTEGER)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    warns_as = check.warns_as(return_status, durations)
    outputs = _average(values, durations, frame_lengths, token_lengths, skip_zeros, warns_as)
    return outputs if return_status else outputs[0]


@optional_status
def path_from_durations(
    durations: Tensor,
    frames: int,
    token_lengths: Tensor | None = None,
    *,
    dtype: torch.dtype = torch.float32,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Returns the one-hot path [B,F,T], which is 1 where a frame belongs to a token.

    Frames past the durations' total are zero. Bad durations are treated as in `expand`.

    Args:
        durations: [B,T] of int32 or int64.
        frames: The number of frames in the result.
        token_lengths: [B]. Without it, the durations of padding must be zero.
        dtype: float32, float16 or bfloat16.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("path_from_durations")
    check.tensor("durations", durations, "BT", INTEGER)
    check.count("frames", frames)
    check.lengths("token_lengths", token_lengths)
    check.choice("dtype", dtype, REAL)
    warns_as = check.warns_as(return_status, durations)
    frame_tokens, status = _frame_tokens(durations, frames, token_lengths, warns_as)
    path = dense_path(frame_tokens, durations.shape[1], dtype=dtype)
    return (path, status) if return_status else path


@optional_status
def durations_from_path(
    path: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Counts the frames at which each token's path is not zero, and returns [B,T] of int32.

    Args:
        path: [B,F,T] of float32, float16 or bfloat16.
        frame_lengths: [B] of int32 or int64. None means F for every item.
        token_lengths: [B] of int32 or int64. None means T for every item.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("durations_from_path")
    check.tensor("path", path, "BFT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    path = path.detach() if path.requires_grad else path
    lengths = frame_lengths, token_lengths
    outputs = _durations(path, *lengths, check.warns_as(return_status, *lengths))
    return outputs if return_status else outputs[0]


@operator("sum_by_duration")
def _sum(launch: Launch, values: Tensor, durations: Tensor, lengths: Tensor | None) -> Tensor:
    sums = empty_along(values, durations.shape[1])
    launch(_native.pool, values.device, values, durations, None, lengths, None, sums, None, None)
    return sums


@operation(
    plain.expand,
    lambda gradient, durations, lengths: _sum(gradient, durations, lengths),
    differentiable=("values",),
    plain_backward=plain.expand_backward,
)
@operator("expand")
def _expand(
    launch: Launch,
    values: Tensor,
    durations: Tensor,
    frames: int,
    lengths: Tensor | None,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    outputs = empty_along(values, frames), empty_status(values)
    launch(_native.expand, values.device, values, durations, lengths, None, *outputs)
    return outputs


@operator("average_by_duration_backward")
def _expand_and_divide(
    launch: Launch,
    gradient: Tensor,
    frames: int,
    counts: Tensor,
    durations: Tensor,
    lengths: Tensor | None,
) -> Tensor:
    result = empty_along(gradient, frames)
    launch(_native.expand, gradient.device, gradient, durations, lengths, counts, result, None)
    return result


def _average_backward(
    gradient: Tensor,
    values_shape: torch.Size,
    counts: Tensor,
    durations: Tensor,
    tokens: Tensor | None,
) -> Tensor:
    return _expand_and_divide(gradient, values_shape[2], counts, durations, tokens)


@operation(
    plain.average,
    _average_backward,
    differentiable=("values",),
    outputs=("averages", "_counts", "status"),
    plain_backward=plain.average_backward,
)
@operator("average_by_duration")
def _average(
    launch: Launch,
    values: Tensor,
    durations: Tensor,
    frames: Tensor | None,
    tokens: Tensor | None,
    skip_zeros: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor]:
    averages = empty_along(values, durations.shape[1])
    outputs = averages, torch.empty_like(averages, dtype=torch.float32), empty_status(values)
    launch(_native.pool, values.device, values, durations, frames, tokens, skip_zeros, *outputs)
    return outputs


@operation(plain.frame_tokens)
@operator("frame_tokens")
def _frame_tokens(
    launch: Launch, durations: Tensor, frames: int, lengths: Tensor | None, warns_as: str
) -> tuple[Tensor, Tensor]:
    frame_tokens = durations.new_empty(durations.shape[0], frames, dtype=torch.int32)
    outputs = frame_tokens, empty_status(durations)
    launch(_native.frame_tokens_from_durations, durations.device, durations, lengths, *outputs)
    return outputs


@operation(plain.durations)
@operator("durations")
def _durations(
    launch: Launch, path: Tensor, frames: Tensor | None, tokens: Tensor | None, warns_as: str
) -> tuple[Tensor, Tensor]:
    outputs = path.new_empty(path.shape[0], path.shape[2], dtype=torch.int32), empty_status(path)
    launch(_native.durations_from_path, path.device, path, frames, tokens, *outputs)
    return outputs


@example(
    lambda values, given, lengths: expand(values, given, 3 * given.shape[1], lengths),
    lambda values, given, lengths: plain.expand(values, given, 3 * given.shape[1], lengths, "")[0],
    "expand",
)
def _expand_example(batch: int, length: int, channels: int = 20) -> tuple[Tensor, ...]:
    durations = torch.randint(0, 4, (batch, length))
    return variable(batch, channels, length), durations, ragged(batch, length, 3)


@example(average_by_duration, lambda x, given: plain.average(x, given, None, None, False, "")[0])
def _average_example(batch: int, length: int, channels: int = 20) -> tuple[Tensor, ...]:
    return variable(batch, channels, 3 * length), torch.randint(0, 4, (batch, length))


def _plain_path(durations: Tensor) -> Tensor:
    frame_tokens = plain.frame_tokens(durations, 3 * durations.shape[1], None, "")[0]
    return plain.dense_path(frame_tokens, durations.shape[1], torch.float32)


@example(
    lambda given: path_from_durations(given, 3 * given.shape[1]), _plain_path, "path_from_durations"
)
def _path_example(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    return (torch.randint(0, 4, (batch, length)),)


@example(durations_from_path, lambda *given: plain.durations(*given)[0])
def _durations_example(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    scores, *lengths = example_scores(batch, length)
    return scores.relu(), *lengths
