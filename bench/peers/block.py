"""The alignment block against the way that VITS writes it, and forward-sum against `ctc_loss`."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

import fasttts
from search import ragged_lengths
from timing import Bench, show, sized

BATCH, CHANNELS = sized(32, 2), sized(192, 48)


def run(bench: Bench) -> None:
    for frames, tokens, ragged in ((800, 200, False), (1001, 257, True)):
        shape = f"{'ragged ' if ragged else ''}32x{frames}x{tokens}"
        frame_lengths, token_lengths = (
            ragged_lengths(BATCH, most, bench.device, ragged) for most in (frames, tokens)
        )
        _block(bench, shape, frame_lengths, token_lengths, "" if ragged else bench.on_cpu("2.5x"))
        _loss(bench, shape, frame_lengths, token_lengths, "" if ragged else bench.on_cpu("3x"))


def _mask(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


def _block(bench: Bench, shape: str, frames: Tensor, tokens: Tensor, target: str) -> None:
    cython = bench.peer("monotonic_alignment_search")
    if cython is None:
        return
    in_frames, in_tokens = _mask(frames).float(), _mask(tokens).float()
    mean = torch.randn(BATCH, CHANNELS, in_tokens.shape[1], device=bench.device)
    log_std = torch.rand_like(mean) - 0.5
    # Frames are drawn from their tokens, as after training, so that rounding decides no boundary.
    owners = (torch.arange(in_frames.shape[1], device=bench.device) * tokens[:, None]) // frames[
        :, None
    ]
    owners = owners.clamp(max=mean.shape[2] - 1)[:, None].expand(-1, CHANNELS, -1)
    z = mean.gather(2, owners) + torch.randn(owners.shape, device=bench.device)
    upstream = [torch.randn_like(z), torch.randn_like(z)]
    gaussians = [mean.requires_grad_(), log_std.requires_grad_()]

    def ours() -> list[Tensor]:
        durations = fasttts.gaussian_align(z, mean, log_std, frames, tokens).durations
        expanded = [fasttts.expand(t, durations, z.shape[2]) for t in gaussians]
        return [durations, *expanded, *torch.autograd.grad(expanded, gaussians, upstream)]

    def theirs() -> list[Tensor]:
        # As [B,T,F], which is the layout that this peer's search takes without a copy.
        with torch.no_grad():
            precision = (-2 * log_std).exp()
            constant = (-math.log(2 * math.pi) / 2 - log_std).sum(1)[:, :, None]
            of_squares = precision.mT @ (-0.5 * z.square())
            of_frames = (mean * precision).mT @ z
            of_means = (-0.5 * mean.square() * precision).sum(1)[:, :, None]
            scores = constant + of_squares + of_frames + of_means
            path = cython.maximum_path(scores, in_tokens[:, :, None] * in_frames[:, None])
        expanded = [t @ path for t in gaussians]
        return [path.sum(2).int(), *expanded, *torch.autograd.grad(expanded, gaussians, upstream)]

    torch.testing.assert_close(ours(), theirs())
    bench.compare(f"block, {shape}", ours, {"matrices and Cython": theirs}, target, rounds=7)
    own, peer = bench.peak_bytes(ours), bench.peak_bytes(theirs)
    show("  peak memory", f"{own / 1e6:9.0f} MB {own / peer:7.2f} of {peer / 1e6:.0f} MB")


def _loss(bench: Bench, shape: str, frames: Tensor, tokens: Tensor, target: str) -> None:
    padding = ~_mask(tokens)[:, None]
    size = BATCH, int(frames.max()), int(tokens.max())
    scores = torch.randn(size, device=bench.device, requires_grad=True)
    targets = torch.arange(1, size[2] + 1, device=bench.device).repeat(BATCH, 1)
    host_lengths = frames.cpu(), tokens.cpu()

    def batched(scores: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(scores.masked_fill(padding, -1e15), (1, 0), value=-1)
        logs = padded.log_softmax(2).transpose(0, 1)
        return torch.nn.functional.ctc_loss(logs, targets, *host_lengths, zero_infinity=True)

    def fused(scores: Tensor) -> Tensor:
        loss: Tensor = fasttts.forward_sum_loss(scores, frames, tokens)
        return loss.mean()

    def step(function: Callable[[Tensor], Tensor]) -> list[Tensor]:
        loss = function(scores)
        return [loss, *torch.autograd.grad(loss, scores)]

    # The peer's float32 posteriors are good to about 1e-2 at this length.
    torch.testing.assert_close(step(fused), step(batched), rtol=1e-5, atol=1e-2 / BATCH / size[2])
    peer = {"ctc_loss": functools.partial(step, batched)}
    bench.compare(f"forward-sum, {shape}", functools.partial(step, fused), peer, target, rounds=7)
