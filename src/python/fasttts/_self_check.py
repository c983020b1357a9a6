"""Each kernel against a plain reference, for `python -m fasttts`."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

import fasttts
from fasttts import _native


def _plain_align(scores: Tensor) -> list[int]:
    """The durations for one item's [F,T] scores, staying on ties."""
    frames, tokens = scores.shape
    totals = torch.full((tokens + 1,), -math.inf)
    totals[1] = scores[0, 0]
    moves = [[False] * tokens]
    for row in scores[1:].float():
        moves.append((totals[:-1] > totals[1:]).tolist())
        totals[1:] = row + torch.maximum(totals[:-1], totals[1:])
    durations = [0] * tokens
    token = tokens - 1
    for frame in reversed(range(frames)):
        durations[token] += 1
        token -= moves[frame][token]
    return durations


def align(device: torch.device) -> None:
    frames, tokens = [301, 150], [131, 40]
    scores = torch.randn(2, 301, 131).half()
    expected = [
        _plain_align(item[:f, :t]) + [0] * (131 - t)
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
    device: torch.device,
    ours: Callable[..., Tensor],
    plain: Callable[..., Tensor],
    *inputs: Tensor,
    tolerance: float = 1e-4,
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
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


def _plain_mel(audio: Tensor, n_fft: int) -> Tensor:
    window = torch.hann_window(n_fft, dtype=audio.dtype)
    linear = torch.stft(audio, n_fft, 100, window=window, return_complex=True).abs()
    options = _native.MelOptions()
    options.n_fft, options.n_mels = n_fft, 20
    return (linear.new_tensor(options.triangular_bank()).view(20, -1) @ linear).log()


def mel(device: torch.device) -> None:
    for n_fft in (1024, 400, 683):
        module = fasttts.Mel(n_fft=n_fft, hop_length=100, n_mels=20)
        plain = functools.partial(_plain_mel, n_fft=n_fft)
        _compare(device, lambda x, m=module: m(x)[0], plain, torch.randn(2, 3001))


def mel_loss(device: torch.device) -> None:
    target = torch.randn(2, 3001)
    loss = fasttts.MelLoss(fasttts.Mel(hop_length=100, n_mels=20, dynamic_range=1))

    def plain(audio: Tensor) -> Tensor:
        levels = _plain_mel(torch.cat([audio, target]), 1024)
        found, wanted = levels.maximum(levels.amax((1, 2), keepdim=True) - 1).chunk(2)
        return 1e3 * (found - wanted).abs().mean()

    _compare(device, lambda x: 1e3 * loss(x, target.to(device)), plain, 3 * torch.randn(2, 3001))


def relative_attention(device: torch.device) -> None:
    distances = torch.arange(70) - torch.arange(70)[:, None]
    slots = (distances[..., None] == torch.arange(-4, 5)).double()

    def plain(q: Tensor, k: Tensor, v: Tensor, tables: Tensor) -> Tensor:
        near = torch.einsum("bhid,sd,ijs->bhij", q, tables[0], slots)
        weights = ((q @ k.mT + near) / math.sqrt(32)).softmax(-1)
        return weights @ v + torch.einsum("bhij,ijs,sd->bhid", weights, slots, tables[1])

    def ours(dtype: torch.dtype, *inputs: Tensor) -> Tensor:
        q, k, v, (keys, values) = (tensor.to(dtype) for tensor in inputs)
        output: Tensor = fasttts.relative_attention(q, k, v, rel_keys=keys, rel_values=values)
        return output.float()

    inputs = *torch.randn(3, 1, 2, 70, 32), torch.randn(2, 9, 32)
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float16, 2e-2), (torch.bfloat16, 0.15)):
        _compare(device, functools.partial(ours, dtype), plain, *inputs, tolerance=tolerance)


def location_attention(device: torch.device) -> None:
    def plain(query: Tensor, keys: Tensor, history: Tensor, *weights: Tensor) -> Tensor:
        v, filters, projection = weights
        located = torch.conv1d(history, filters, padding=15).mT @ projection.T
        energies = (query[:, None] + keys + located).tanh() @ v
        return (energies.softmax(1)[:, None] @ keys)[:, 0]

    def ours(query: Tensor, keys: Tensor, history: Tensor, *weights: Tensor) -> Tensor:
        v, filters, projection = weights
        attend = fasttts.LocationSequence(keys, keys, v=v, filters=filters, projection=projection)
        context: Tensor = attend(query, history)[0]
        return context

    shapes = (2, 128), (2, 70, 128), (2, 2, 70), (128,), (32, 2, 31), (128, 32)
    _compare(device, ours, plain, *(torch.randn(shape) / 4 for shape in shapes))


def clip_grad_norm(device: torch.device) -> None:
    gradients = torch.randn(70001), torch.randn(5)
    parameters = [torch.zeros_like(gradient, device=device) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.to(device, copy=True)
    norm = torch.cat(gradients).double().norm().float()
    torch.testing.assert_close(fasttts.clip_grad_norm_(parameters, 3).cpu(), norm)
    torch.testing.assert_close(fasttts.grad_norm(parameters).item(), 3.0, rtol=1e-5, atol=0)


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
    mel_loss,
    relative_attention,
    location_attention,
    clip_grad_norm,
)
