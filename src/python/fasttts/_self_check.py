"""Each kernel against a plain reference, for `python -m fasttts`."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

import fasttts
from fasttts import _plain


def align(device: torch.device) -> None:
    frames, tokens = [301, 150], [131, 40]
    scores = torch.randn(2, 301, 131).half()
    expected = [
        _plain.align(item[:f, :t]) + [0] * (131 - t)
        for item, f, t in zip(scores, frames, tokens, strict=True)
    ]
    for layout in (scores, scores.mT.contiguous().mT):
        found = fasttts.align(layout.to(device), *torch.tensor([frames, tokens], device=device))
        torch.testing.assert_close(found.durations.tolist(), expected)


def dense_path(device: torch.device) -> None:
    tokens = torch.randint(-1, 70, (2, 301), dtype=torch.int32)
    expected = (tokens[..., None] == torch.arange(70)).float()
    torch.testing.assert_close(fasttts.dense_path(tokens.to(device), 70).cpu(), expected)


def gaussian_scores(device: torch.device) -> None:
    def plain(frames: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
        normal = torch.distributions.Normal(mean[:, :, None], log_std[:, :, None].exp())
        scores: Tensor = normal.log_prob(frames[..., None]).sum(1)
        return scores

    inputs = torch.randn(2, 20, 70), torch.randn(2, 20, 33), torch.rand(2, 20, 33)
    _compare(device, fasttts.gaussian_scores, plain, *inputs)


def by_duration(device: torch.device) -> None:
    durations = torch.randint(1, 4, (2, 33))
    ends = durations.cumsum(1)[:, None]
    frames = torch.arange(99)[:, None]
    path = ((frames < ends) & (frames >= ends - durations[:, None])).double()
    given = durations.to(device)
    _compare(
        device,
        lambda x: fasttts.expand(x, given, 99),
        lambda x: x @ path.mT,
        torch.randn(2, 20, 33),
    )
    _compare(
        device,
        lambda x: fasttts.average_by_duration(x, given),
        lambda x: x @ path / durations[:, None],
        torch.randn(2, 20, 99),
    )
    found = fasttts.durations_from_path(fasttts.path_from_durations(given, 99))
    torch.testing.assert_close(found.tolist(), durations.tolist())


def slice_segments(device: torch.device) -> None:
    _compare(
        device,
        lambda x: fasttts.slice_segments(x, torch.tensor([3, 67], device=device), 32),
        lambda x: torch.stack([x[0, :, 3:35], x[1, :, 67:]]),
        torch.randn(2, 20, 99),
    )


def beta_binomial_prior(device: torch.device) -> None:
    frames, tokens = torch.tensor([[70], [33]], device=device)
    prior = fasttts.beta_binomial_prior(frames, tokens, 70, 33)[0].cpu()
    means = torch.arange(1, 71) / 71 * 32
    torch.testing.assert_close(prior.sum(1), torch.ones(70), rtol=1e-4, atol=0)
    torch.testing.assert_close(prior @ torch.arange(33.0), means, rtol=1e-4, atol=0)


def forward_sum_loss(device: torch.device) -> None:
    def plain(scores: Tensor) -> Tensor:
        logs = torch.nn.functional.pad(scores, (1, 0), value=-1).log_softmax(2).transpose(0, 1)
        return torch.ctc_loss(logs, torch.arange(1, 34)[None], [70], [33], 0, 0) / 33

    _compare(device, fasttts.forward_sum_loss, plain, torch.randn(1, 70, 33))


def _compare(
    device: torch.device, ours: Callable[..., Tensor], plain: Callable[..., Tensor], *inputs: Tensor
) -> None:
    """Compares values and gradients with those of `plain` in float64."""
    results = []
    for function, place in (
        (ours, torch.zeros(0, device=device)),
        (plain, torch.zeros(0).double()),
    ):
        leaves = [tensor.to(place, copy=True).requires_grad_() for tensor in inputs]
        output = function(*leaves)
        weights = torch.arange(output.numel()).cos().to(place).view(output.shape)
        gradients = torch.autograd.grad(output, leaves, weights)
        results.append([t.detach().cpu().double() for t in (output, *gradients)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def mel(device: torch.device) -> None:
    audio, lengths = torch.rand(2, 9001) - 0.5, torch.tensor([9001, 4000])
    audio[1, 4000:] = math.nan
    module = fasttts.Mel.recipe("vits")
    found, _ = module(audio.to(device), lengths.to(device))
    expected = _plain.log_mel(audio.double(), lengths, module.extra_repr())
    torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=2e-3)


# Each raises AssertionError if its kernel differs from the reference.
CHECKS = (
    align,
    dense_path,
    gaussian_scores,
    by_duration,
    slice_segments,
    beta_binomial_prior,
    forward_sum_loss,
    mel,
)
