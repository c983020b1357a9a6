"""The operations in plain PyTorch: references for `python -m fasttts`, and the mel's gradient."""

import functools
import math

import torch
from torch import Tensor

from fasttts import _mel_options


def align(scores: Tensor) -> list[int]:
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


def log_mel(audio: Tensor, lengths: Tensor | None, options: str) -> Tensor:
    """[B,n_mels,F], in the audio's own precision."""
    chain = _MelChain(audio, lengths, options)
    return chain.mel.clamp(min=chain.options.log_floor).log().where(chain.valid, 0).mT


def log_mel_gradient(
    gradient: Tensor, audio: Tensor, lengths: Tensor | None, options: str
) -> Tensor:
    """The gradient of `log_mel`, written out: autograd is off inside an operator."""
    if gradient.numel() == 0:
        return torch.zeros_like(audio)
    chain = _MelChain(audio, lengths, options)
    live = chain.valid & ~(chain.mel < chain.options.log_floor)
    of_magnitude = (gradient.mT / chain.mel).where(live, 0) @ chain.bank
    of_bins = chain.bins * (of_magnitude / chain.magnitude).where(chain.magnitude != 0, 0)
    of_frames = torch.fft.ifft(of_bins, chain.options.n_fft, norm="forward").real * chain.window
    items = torch.arange(len(audio), device=audio.device)[:, None, None]
    # Unlike scatter_add, this sums in a fixed order on a GPU.
    return torch.zeros_like(audio).index_put_((items, chain.positions), of_frames, accumulate=True)


class _MelChain:
    """Every stage up to the logarithm, as [B,F,...]."""

    def __init__(self, audio: Tensor, lengths: Tensor | None, options: str) -> None:
        self.options = o = _mel_options.decode(options)
        self.window, self.bank = _tables(options, audio.dtype, audio.device)
        batch, samples = audio.shape
        if lengths is None:
            lengths = torch.full((batch,), samples, device=audio.device)
        ends = lengths.where(lengths <= samples, 0).clamp(min=0).long()[:, None, None]

        layout = _mel_options.layout(options)
        frames = torch.arange(layout.frames(samples), device=audio.device)
        starts = frames[:, None] * o.hop_length - layout.pad
        self.valid = (ends > 0) & (starts + o.n_fft <= ends + layout.pad)
        period = (2 * ends - 2).clamp(min=1)
        folded = (starts + torch.arange(o.n_fft, device=audio.device)) % period
        self.positions = torch.minimum(folded, period - folded)

        framed = audio.gather(1, self.positions.flatten(1)).view_as(self.positions)
        self.bins = torch.fft.rfft(framed.where(self.valid, 0) * self.window)
        power = torch.view_as_real(self.bins).square().sum(-1)
        self.magnitude = (power + o.magnitude_epsilon).sqrt()
        self.mel = self.magnitude @ self.bank.T


@functools.cache
def _tables(options: str, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The window [n_fft] and the bank [n_mels, bins]."""
    o = _mel_options.decode(options)
    length = o.win_length or o.n_fft
    window = torch.zeros(o.n_fft, dtype=torch.float64)
    window.narrow(0, (o.n_fft - length) // 2, length).copy_(
        torch.hann_window(length, dtype=torch.float64)
    )

    def to_mel(hz: float) -> float:
        return hz * 0.015 if hz < 1000 else 15 + 27 * math.log(hz / 1000, 6.4)

    top = o.sample_rate / 2
    mels = torch.linspace(to_mel(o.f_min), to_mel(o.f_max or top), o.n_mels + 2, dtype=window.dtype)
    edges = torch.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))[:, None]
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    hz = torch.linspace(0, top, o.n_fft // 2 + 1, dtype=window.dtype)
    heights = torch.minimum((hz - left) / (peak - left), (right - hz) / (right - peak))
    bank = heights.clamp(min=0) * 2 / (right - left)
    return window.to(device, dtype), bank.to(device, dtype)
