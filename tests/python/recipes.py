"""Each trainer's features, from torch.stft and librosa's banks."""

from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch


def ln(floor):
    return lambda m: m.clamp(min=floor).log()


def db(m, floor=1e-5):
    return 20 * m.clamp(min=floor).log10()


def within(levels, depth):
    return levels.maximum(levels.max() - depth)


def root(epsilon=0.0):
    return lambda bins: (bins.abs().square() + epsilon).sqrt() if epsilon else bins.abs()


def power(bins):
    return bins.real.square() + bins.imag.square()


class Recipe(NamedTuple):
    """`nepers` is the natural-log units in one unit of the output, or None if it is not a log."""

    compress: Callable = ln(1e-5)
    nepers: float | None = 1
    spectrum: Callable = root()
    rate: int = 22050
    sizes: tuple = (1024, 1024, 256)
    bank: tuple = (80, 0, None)
    pad: str = "centre"
    htk: bool = False
    emphasis: float = 0

    def stft(self, clip):
        n_fft, length, hop = self.sizes
        clip = clip - self.emphasis * torch.nn.functional.pad(clip, (1, 0))[:-1]
        pad = (n_fft - hop) // 2 if self.pad == "hifigan" else n_fft // 2
        mode = "constant" if self.pad == "zeros" else "reflect"
        padded = torch.nn.functional.pad(clip[None], (pad, pad), mode)[0]
        window = torch.hann_window(length, dtype=clip.dtype)
        bins = torch.stft(padded, n_fft, hop, length, window, center=False, return_complex=True)
        return bins[:, :-1] if self.pad == "whisper" else bins

    def sums(self, clip):
        n_mels, low, high = self.bank
        bank = pytest.importorskip("librosa").filters.mel(
            sr=self.rate,
            n_fft=self.sizes[0],
            n_mels=n_mels,
            fmin=low,
            fmax=high,
            htk=self.htk,
            norm=None if self.htk else "slaney",
            dtype="float64",
        )
        return torch.from_numpy(bank).to(clip.dtype) @ self.spectrum(self.stft(clip))

    def mel(self, clip):
        return self.compress(self.sums(clip))


DECADE = 2.302585
_hifigan = Recipe(spectrum=root(1e-9), bank=(80, 0, 8000), pad="hifigan")
_espnet = Recipe(ln(1e-10), spectrum=lambda bins: power(bins).clamp(min=1e-10).sqrt())
_f5 = Recipe(rate=24000, bank=(100, 0, None), htk=True)
RECIPES = {
    "tacotron2": Recipe(bank=(80, 0, 8000)),
    "glow_tts": Recipe(bank=(80, 0, 8000)),
    "hifigan": _hifigan,
    "vits": Recipe(spectrum=root(1e-6), pad="hifigan"),
    "bigvgan_24k": _hifigan._replace(rate=24000, bank=(100, 0, None)),
    "bigvgan_44k": _hifigan._replace(rate=44100, sizes=(2048, 2048, 512), bank=(128, 0, None)),
    "matcha": _hifigan._replace(
        compress=lambda m: (ln(1e-5)(m) + 5.536622) / 2.116101, nepers=2.116101
    ),
    "vocos": _f5._replace(compress=ln(1e-7)),
    "f5": _f5,
    "espnet": _espnet._replace(
        compress=lambda m: m.clamp(min=1e-10).log10(), nepers=DECADE, bank=(80, 80, 7600)
    ),
    "espnet_vits": _espnet,
    "wavernn": Recipe(
        lambda m: ((db(m) + 100) / 100).clamp(0, 1),
        5 * DECADE,
        sizes=(2048, 1100, 275),
        bank=(80, 40, None),
    ),
    "tacotron": Recipe(
        lambda m: ((db(m) + 80) / 100).clamp(1e-8, 1),
        5 * DECADE,
        sizes=(2048, 1102, 275),
        emphasis=0.97,
    ),
    "deep_vc": Recipe(
        lambda m: ((within(db(m), 80) + 55) / 90).clamp(0, 1),
        4.5 * DECADE,
        rate=16000,
        sizes=(512, 400, 80),
        emphasis=0.97,
    ),
    "styletts2": Recipe(
        lambda m: ((m + 1e-5).log() + 4) / 4, 4, power, 16000, (2048, 1200, 300), htk=True
    ),
    "coqui": Recipe(lambda m: (8 * (db(m, 1e-8) + 80) / 100 - 4).clamp(-4, 4), DECADE / 1.6),
    "whisper": Recipe(
        lambda m: (within(m.clamp(min=1e-10).log10(), 8) + 4) / 4,
        4 * DECADE,
        power,
        16000,
        (400, 400, 160),
        pad="whisper",
    ),
    "librosa": Recipe(
        lambda m: m, None, power, sizes=(2048, 2048, 512), bank=(128, 0, None), pad="zeros"
    ),
    "torchaudio": Recipe(
        lambda m: m, None, power, 16000, (400, 400, 200), (128, 0, None), htk=True
    ),
}
