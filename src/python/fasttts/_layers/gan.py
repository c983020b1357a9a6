"""The losses of a GAN vocoder, each over its whole list of tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_gradients, operator
from fasttts._examples import example, variable
from fasttts._layers.lists import check_lists, copies, dense, dense_like
from fasttts._operation import operation
from fasttts._plain import widened
from fasttts._value_check import ValueCheck


def feature_matching_loss(
    real: Sequence[Tensor], generated: Sequence[Tensor], weight: float = 1.0
) -> Tensor:
    """Returns `weight` times the sum over the pairs of `(generated - real).abs().mean()`.

    The result is float32. Each side gets a gradient if it requires one, so detach `real` to hold it
    fixed. Nothing but the maps is kept for the backward pass.

    Args:
        real: The discriminators' feature maps for real audio, as one flat list.
        generated: Their maps for generated audio. Each has the shape of its partner.
        weight: VITS and HiFi-GAN use 2.
    """
    check = ValueCheck("feature_matching_loss")
    real, generated = _checked_pairs(check, real, generated)
    if not isinstance(weight, (int, float)):
        raise check.error(f"weight is {type(weight).__name__}, not a number", TypeError)
    if not is_tracing():  # A trace's sizes are tensors, and reading one draws a warning.
        for index, (first, second) in enumerate(zip(real, generated, strict=True)):
            if first.shape != second.shape:
                complaint = f"but real[{index}] has {list(first.shape)}"
                raise check.error(f"generated[{index}] has shape {list(second.shape)}, {complaint}")
    return _matching(real, generated, float(weight))


def discriminator_loss(
    real: Sequence[Tensor], generated: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the discriminators' least-squares loss, its real terms and its generated terms.

    Each list has the scores of N discriminators, of any shapes. The terms are [N], and are
    `((1 - real) ** 2).mean()` and `(generated ** 2).mean()`. The loss is the sum of them all. The
    three results are float32, and each has a gradient.
    """
    real, generated = _checked_pairs(ValueCheck("discriminator_loss"), real, generated)
    loss, terms = least_squares(real + generated, len(real))
    return loss, terms[: len(real)], terms[len(real) :]


def generator_loss(generated: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the generator's least-squares loss and its terms.

    The list has the scores of N discriminators, of any shapes. The terms are [N], and are
    `((1 - generated) ** 2).mean()`. The loss is their sum. Both are float32, and have a gradient.
    """
    check = ValueCheck("generator_loss")
    check_lists(check, generated=generated)
    if not generated:
        raise check.error("generated is empty")
    return least_squares(list(generated), len(generated))


def _checked_pairs(
    check: ValueCheck, real: Sequence[Tensor], generated: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    check_lists(check, real=real, generated=generated)
    if not real:
        raise check.error("real is empty")
    if len(generated) != len(real):
        raise check.error(f"generated has {len(generated)} tensors, but real has {len(real)}")
    return list(real), list(generated)


def _cost(firsts: list[Tensor], seconds: Sequence[Tensor] = (), is_backward: bool = False) -> Cost:
    return Cost(_native.gan_loss_launches(len(firsts), is_backward) + copies(firsts, seconds))


def _plain_matching(real: list[Tensor], generated: list[Tensor], weight: float) -> Tensor:
    terms = [(widened(a) - widened(b)).abs().mean() for a, b in zip(generated, real, strict=True)]
    return weight * torch.stack(terms).sum()


@operator("feature_matching_loss_backward", lambda real, generated: _cost(generated, real, True))
def _matching_backward(
    launch: Launch,
    real: list[Tensor],
    generated: list[Tensor],
    weight: float,
    gradient: Tensor,
    wanted: list[bool],
) -> tuple[list[Tensor], list[Tensor]]:
    generated = dense(generated)
    real = dense_like(real, generated)
    grad_real, grad_generated = empty_gradients(wanted, real, generated)
    arguments = real, generated, weight, gradient, grad_real, grad_generated
    launch(_native.feature_matching_loss_backward, gradient.device, *arguments)
    return grad_real, grad_generated


@operation(_plain_matching, _matching_backward, differentiable=("real", "generated"))
@operator("feature_matching_loss", lambda real, generated: _cost(generated, real))
def _matching(launch: Launch, real: list[Tensor], generated: list[Tensor], weight: float) -> Tensor:
    generated = dense(generated)
    real, loss = dense_like(real, generated), real[0].new_empty((), dtype=torch.float32)
    launch(_native.feature_matching_loss, loss.device, real, generated, weight, loss)
    return loss


def _plain_least_squares(scores: list[Tensor], ones: int) -> tuple[Tensor, Tensor]:
    means = [(widened(each) - int(i < ones)).square().mean() for i, each in enumerate(scores)]
    terms = torch.stack(means)
    return terms.sum(), terms


@operator("least_squares_loss_backward", lambda scores: _cost(scores, is_backward=True))
def _least_squares_backward(
    launch: Launch,
    scores: list[Tensor],
    ones: int,
    grad_loss: Tensor | None,
    grad_terms: Tensor | None,
) -> list[Tensor]:
    scores = dense(scores)
    found = [torch.empty_like(each) for each in scores]
    upstream = grad_loss, grad_terms
    launch(_native.least_squares_loss_backward, found[0].device, scores, ones, *upstream, found)
    return found


@operation(
    _plain_least_squares,
    _least_squares_backward,
    differentiable=("scores",),
    outputs=("loss", "terms"),
    keeps_saved=True,
)
@operator("least_squares_loss", lambda scores: _cost(scores))
def least_squares(launch: Launch, scores: list[Tensor], ones: int) -> tuple[Tensor, Tensor]:
    """The first `ones` of the scores have a target of 1, and the others of 0."""
    loss = scores[0].new_empty((), dtype=torch.float32)
    terms = loss.new_empty(len(scores))
    launch(_native.least_squares_loss, loss.device, dense(scores), ones, loss, terms)
    return loss, terms


def _trainers_matching(real: list[Tensor], generated: list[Tensor]) -> Tensor | int:
    return 2 * sum((a - b).abs().mean() for a, b in zip(real, generated, strict=True))


def _trainers_generator(generated: list[Tensor]) -> tuple[Tensor | int, Tensor]:
    terms = [((1 - each) ** 2).mean() for each in generated]
    return sum(terms), torch.stack(terms)


def _trainers_discriminator(
    real: list[Tensor], generated: list[Tensor]
) -> tuple[Tensor | int, Tensor, Tensor]:
    loss, real_terms = _trainers_generator(real)
    terms = [(each**2).mean() for each in generated]
    return loss + sum(terms), real_terms, torch.stack(terms)


@example(
    lambda real, generated: feature_matching_loss(real, generated, 2),
    _trainers_matching,
    "feature_matching_loss",
    is_drop_in=True,
    magnitude=1e-3,
)
def _maps(batch: int, length: int, channels: int = 64) -> tuple[list[Tensor], list[Tensor]]:
    shapes = (batch, channels, length), (batch, channels, length, 2), (batch, 1, length)
    return [variable(*each) for each in shapes], [variable(*each) for each in shapes]


@example(generator_loss, _trainers_generator, is_drop_in=True, magnitude=0.01)
def _scores(batch: int, length: int, channels: int = 6) -> tuple[list[Tensor]]:
    """`channels` is the number of discriminators."""
    return ([variable(batch, length) for _ in range(channels)],)


@example(discriminator_loss, _trainers_discriminator, is_drop_in=True, magnitude=0.01)
def _both_scores(batch: int, length: int, channels: int = 6) -> tuple[list[Tensor], list[Tensor]]:
    return _scores(batch, length, channels)[0], _scores(batch, length, channels)[0]
