"""A stand-in for `torchaudio.transforms.MelSpectrogram`, and for its two submodules.

TorchScript compiles each `forward`, and skips what is under `if not is_scripting()`.
"""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]
from torch.nn import functional

from fasttts import _native
from fasttts._checks import Check
from fasttts._plain import is_unchanged, needs_plain, widened, without_autocast
from fasttts._spectrogram import plain
from fasttts._spectrogram.features import features
from fasttts._spectrogram.mel import SAMPLES
from fasttts._spectrogram.options import GIVEN, encode, warn_of_empty_bands
from fasttts._spectrogram.plans import is_too_large


class MelSpectrogram(nn.Module):
    """Takes the arguments of `torchaudio.transforms.MelSpectrogram`, and gives what it gives.

    It has the submodules `spectrogram` and `mel_scale`, and the same state dict, so checkpoints
    load both ways. Every call uses the window and bank that are in its buffers then. The result is
    float32, or float64 for float64 input.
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
        top = f_max if f_max is not None else float(sample_rate // 2)
        if not f_min < top:
            raise check.error(f"f_min is {f_min}, but must be below {top}")
        if not power > 0:
            raise check.error(f"power is {power}, but must be positive")
        if onesided is not None:
            warnings.warn("fasttts.MelSpectrogram: onesided has no effect", stacklevel=2)

        self.sample_rate, self.n_fft, self.n_mels = sample_rate, n_fft, n_mels
        self.win_length = win_length if win_length is not None else n_fft
        self.hop_length = hop_length if hop_length is not None else self.win_length // 2
        self.f_min, self.f_max, self.pad, self.power = f_min, f_max, pad, power
        self.normalized, self.center, self.pad_mode = normalized, center, pad_mode

        bank = _bank_for(self, top, mel_scale, bool(norm))
        self._add_submodules(window_fn(self.win_length, **(wkwargs or {})), bank.T)
        self.mel_scale.norm, self.mel_scale.mel_scale = norm, mel_scale
        if self.win_length > n_fft:
            raise check.error(f"win_length is {win_length}, but must be at most {n_fft}")
        if not bank.is_meta:
            warn_of_empty_bands(int((bank.sum(1) == 0).sum()), n_mels, n_fft)

    def _add_submodules(self, window: Tensor, bank: Tensor) -> None:
        self.spectrogram = Spectrogram(self, window)
        self.mel_scale = MelScale(self, bank.contiguous())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_mel" in self._modules:  # The first release pickled two bare modules with its buffers.
            del self._modules["_mel"]
            self._add_submodules(self.spectrogram.window, self.mel_scale.fb)

    def _plan(self, _: object = None) -> None:
        """Does nothing. The first release's pickles refer to this method as a hook."""

    def forward(self, waveform: Tensor) -> Tensor:
        """From (..., time) to (..., n_mels, frames)."""
        if not is_scripting():  # noqa: SIM102
            if self._is_fused(waveform):
                return self.spectrogram.run_kernel(waveform, self.mel_scale.fb)
        return self.mel_scale(self.spectrogram(waveform))

    if TYPE_CHECKING:
        __call__ = forward

    def _is_fused(self, waveform: Tensor) -> bool:
        """Whether one kernel can compute both submodules.

        The kernel's sparse bank is built on the host, so a bank on a GPU is applied as a matrix
        product after the kernel.
        """
        spectrogram, scale = self.spectrogram, self.mel_scale
        if not (is_unchanged(spectrogram, Spectrogram) and is_unchanged(scale, MelScale)):
            return False
        bank = scale.fb
        return (
            spectrogram.uses_kernel(waveform)
            and spectrogram.power in (1, 2)
            and spectrogram.window.is_cpu
            and bank.is_cpu
            and not bank.requires_grad
            and bank.shape[0] == spectrogram.n_fft // 2 + 1
            and bank.shape[1] > 0
            and not is_too_large(spectrogram.n_fft, spectrogram.hop_length, bank.shape[1])
        )


class Spectrogram(nn.Module):
    """From (..., time) to (..., bins, frames)."""

    window: Tensor

    def __init__(self, whole: MelSpectrogram, window: Tensor) -> None:
        super().__init__()
        self.n_fft, self.win_length, self.hop_length = (
            whole.n_fft,
            whole.win_length,
            whole.hop_length,
        )
        self.pad, self.power, self.normalized = whole.pad, whole.power, whole.normalized
        self.center, self.pad_mode, self.onesided = whole.center, whole.pad_mode, True
        self.register_buffer("window", window)

    def forward(self, waveform: Tensor) -> Tensor:
        if not is_scripting():  # noqa: SIM102
            if self.uses_kernel(waveform):
                found = self.run_kernel(waveform, None)
                return found if self.power in (1, 2) else plain.root(found, self.power)
        return self.run_plain(waveform)

    if TYPE_CHECKING:
        __call__ = forward

    def run_plain(self, waveform: Tensor) -> Tensor:
        audio = self.padded(plain.as_samples(waveform).reshape(-1, waveform.shape[-1]), self.center)
        found = plain.stft(audio, self.frame_window().to(audio), self.n_fft, self.hop_length)
        found = plain.root(found.square().sum(3), self.power / 2)
        return found.reshape(list(waveform.shape[:-1]) + list(found.shape[1:]))

    def frame_window(self) -> Tensor:
        """Returns the window, normalized and padded on both sides to `n_fft` samples."""
        window = widened(self.window)
        normalized = self.normalized
        if isinstance(normalized, str):
            is_fixed = normalized == "frame_length"
            window = window / self.n_fft**0.5 if is_fixed else window / window.square().sum().sqrt()
        elif normalized:
            window = window / window.square().sum().sqrt()
        spare = self.n_fft - self.win_length
        return window if spare == 0 else functional.pad(window, (spare // 2, spare - spare // 2))

    def padded(self, audio: Tensor, centers: bool) -> Tensor:
        if self.pad > 0:
            audio = functional.pad(audio, (self.pad, self.pad))
        if centers:
            margin = self.n_fft // 2
            audio = functional.pad(audio[:, None], (margin, margin), self.pad_mode)[:, 0]
        return audio

    def uses_kernel(self, waveform: Tensor) -> bool:
        if self.power is None or not self.onesided:
            complaint = "its spectrogram must be one-sided, with a power. For the STFT, use Mel"
            raise Check("MelSpectrogram").error(complaint)
        fits = not is_too_large(self.n_fft, self.hop_length)
        return fits and not (needs_plain(waveform) or self.window.requires_grad)

    def run_kernel(self, waveform: Tensor, bank: Tensor | None) -> Tensor:
        """Returns the mel spectrogram, or the linear one if `bank` is None."""
        audio = waveform.reshape(math.prod(waveform.shape[:-1]), waveform.shape[-1])
        Check("MelSpectrogram").tensor("waveform", audio, "BN", SAMPLES)
        kernel_centers = self.center and self.pad_mode in ("reflect", "constant")
        options = encode(
            n_fft=self.n_fft,
            hop_length=self.hop_length,
            padding="centre" if kernel_centers else "none",
            pad_mode="zeros" if self.pad_mode == "constant" else "reflect",
            power=2 if self.power == 2 else 1,
            n_mels=0 if bank is None else bank.shape[1],
            bank=GIVEN,
            log="none",
        )
        audio, window = self.padded(audio, self.center and not kernel_centers), self.frame_window()
        # The waveform alone decides whether the arithmetic is float64.
        window = window.float() if window.is_cpu else window.to(audio.device, torch.float32)
        bank = None if bank is None else bank.float()
        wanted = ("linear" if bank is None else "mel",)
        found = features(audio, None, options, wanted, window=window, bank=bank)[0]
        return found.reshape(*waveform.shape[:-1], *found.shape[1:])


class MelScale(nn.Module):
    """From (..., bins, frames) to (..., n_mels, frames)."""

    fb: Tensor

    def __init__(self, whole: MelSpectrogram, bank: Tensor) -> None:
        super().__init__()
        self.n_mels, self.sample_rate, self.f_min = whole.n_mels, whole.sample_rate, whole.f_min
        self.f_max = whole.f_max if whole.f_max is not None else float(whole.sample_rate // 2)
        self.norm: str | None = None
        self.mel_scale = "htk"
        self.register_buffer("fb", bank)

    def forward(self, specgram: Tensor) -> Tensor:
        if not is_scripting():
            return banded(specgram, self.fb)
        return plain.banded(specgram, self.fb)

    if TYPE_CHECKING:
        __call__ = forward


banded = without_autocast(plain.banded)


def _bank_for(module: MelSpectrogram, f_max: float, mel_scale: str, unit_area: bool) -> Tensor:
    """torchaudio's bank [n_mels, bins], with the default dtype and on the default device."""
    o = _native.MelOptions()
    # torchaudio puts the last bin at `sample_rate // 2`, even if the rate or `n_fft` is odd.
    o.sample_rate, o.n_fft = int(module.sample_rate // 2) * 2, max(module.n_fft // 2 * 2, 1)
    o.n_mels, o.f_min, o.f_max = module.n_mels, module.f_min, f_max
    o.mel_scale, o.unit_area = _native.MelScale[mel_scale], unit_area
    return torch.tensor(o.triangular_bank()).view(o.n_mels, o.bins())
