"""A stand-in for `torchaudio.transforms.MelSpectrogram`."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts._checks import Check
from fasttts._spectrogram.features import features
from fasttts._spectrogram.mel import SAMPLES, Mel


class MelSpectrogram(torch.nn.Module):
    """Takes the arguments of `torchaudio.transforms.MelSpectrogram`, and gives what it gives.

    Its state dict is torchaudio's too, so checkpoints load both ways, and a loaded window and bank
    are used. The limits on sizes are those of `Mel`, and the result is always float32.
    """

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        power: float = 2.0,
        normalized: bool | str = False,
        wkwargs: dict[str, Any] | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool | None = None,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        super().__init__()
        check = Check("MelSpectrogram")
        check.choice("normalized", normalized, (False, True, "window", "frame_length"))
        check.choice("pad_mode", pad_mode, ("reflect", "constant", "replicate", "circular"))
        check.choice("norm", norm, (None, "slaney"))
        check.choice("mel_scale", mel_scale, ("htk", "slaney"))
        check.count("pad", pad)
        top = f_max if f_max is not None else sample_rate // 2
        if not 0 <= f_min < top:
            raise check.error(f"f_min is {f_min}, but must be at least 0 and below {top}")
        if not power > 0:
            raise check.error(f"power is {power}, but must be positive")

        self.sample_rate, self.n_fft, self.n_mels = sample_rate, n_fft, n_mels
        self.win_length = win_length if win_length is not None else n_fft
        self.hop_length = hop_length if hop_length is not None else self.win_length // 2
        self.f_min, self.f_max, self.pad, self.power = f_min, f_max, pad, power
        self.normalized, self.center, self.pad_mode = normalized, center, pad_mode

        hz = torch.linspace(0, sample_rate // 2, n_fft // 2 + 1, dtype=torch.float64)
        bank = triangles(hz, f_min, top, n_mels, htk=mel_scale == "htk", unit_area=bool(norm))
        self.spectrogram, self.mel_scale = torch.nn.Module(), torch.nn.Module()
        self.spectrogram.register_buffer("window", window_fn(self.win_length, **(wkwargs or {})))
        self.mel_scale.register_buffer("fb", bank.T.float().contiguous())
        self._plan()
        self.register_load_state_dict_post_hook(MelSpectrogram._plan)

    def _plan(self, _: object = None) -> None:
        window = self.get_buffer("spectrogram.window").double()
        if self.normalized:
            window = window / (
                self.n_fft**0.5 if self.normalized == "frame_length" else window.norm()
            )
        self._pads_itself = self.pad_mode in ("reflect", "constant")
        self._mel = Mel(
            n_fft=self.n_fft,
            hop_length=self.hop_length,
            window=window,
            padding="centre" if self.center and self._pads_itself else "none",
            pad_mode="zeros" if self.pad_mode == "constant" else "reflect",
            power=2 if self.power == 2 else 1,
            n_mels=self.n_mels,
            bank=self.get_buffer("mel_scale.fb").T,
            log="none",
        )

    def forward(self, waveform: Tensor) -> Tensor:
        """From (..., time) to (..., n_mels, frames)."""
        audio = waveform.reshape(math.prod(waveform.shape[:-1]), waveform.shape[-1])
        Check("MelSpectrogram").tensor("waveform", audio, "BN", SAMPLES)
        if self.pad > 0:
            audio = torch.nn.functional.pad(audio, (self.pad, self.pad))
        if self.center and not self._pads_itself:
            audio = torch.nn.functional.pad(audio, (self.n_fft // 2,) * 2, self.pad_mode)
        options = self._mel._options
        if self.power not in (1, 2):
            audio = features(audio, None, options, ("linear",))[0] ** self.power
        mel = features(audio, None, options, ("mel",))[0]
        return mel.reshape(*waveform.shape[:-1], *mel.shape[1:])


def triangles(
    hz: Tensor, f_min: float, f_max: float, n_mels: int, *, htk: bool, unit_area: bool
) -> Tensor:
    """The bank [n_mels, bins] for bins at these frequencies."""

    def to_mel(f: float) -> float:
        if htk:
            return math.log1p(f / 700)
        return f * 0.015 if f < 1000 else 15 + 27 * math.log(f / 1000, 6.4)

    mels = torch.linspace(to_mel(f_min), to_mel(f_max), n_mels + 2, dtype=hz.dtype)[:, None]
    slaney = torch.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))
    edges = 700 * mels.expm1() if htk else slaney
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    heights = torch.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clamp(min=0)
    return heights * 2 / (right - left) if unit_area else heights
