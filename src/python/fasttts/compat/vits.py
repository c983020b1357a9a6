"""Replacements for functions of jaywalnut310/vits."""

import torch
from torch import Tensor

from fasttts._checks import ANY_REAL, Check
from fasttts._gradients.clip import Parameters, clip, plain_norm, with_gradients
from fasttts.compat import _maximum_path
from fasttts.compat._spectrogram import from_audio, from_audio_or_linear

__all__ = [
    "clip_grad_value_",
    "maximum_path",
    "mel_spectrogram_torch",
    "spec_to_mel_torch",
    "spectrogram_torch",
]


def clip_grad_value_(
    parameters: Parameters, clip_value: float | None, norm_type: float = 2
) -> Tensor:
    """From `commons`: clamps the gradients unless `clip_value` is None, and returns their norm.

    That is the norm before clamping. It is a scalar on the device, where VITS has a float.
    """
    listed, gradients = with_gradients(parameters)
    limit = None if clip_value is None else float(clip_value)
    if not gradients:
        return torch.zeros((), device=listed[0].device if listed else None)
    if norm_type == 2 and torch.float64 not in {gradient.dtype for gradient in gradients}:
        return clip("compat.vits.clip_grad_value_", listed, gradients, max_value=limit)
    with torch.no_grad():
        norm = plain_norm(gradients, float(norm_type))
        if limit is not None:
            torch.nn.utils.clip_grad_value_(listed, limit)
    return norm


def maximum_path(neg_cent: Tensor, mask: Tensor) -> Tensor:
    """`monotonic_align.maximum_path`: the one-hot path, with the shape and dtype of `neg_cent`.

    Both arguments are [B,F,T]. Lengths are counted in the mask's first row and column. An item that
    cannot be aligned gets zeros and a `RuntimeWarning`, which on a GPU comes from a later call.
    """
    return _maximum_path.search("vits", "neg_cent", neg_cent, mask, "BFT")


def spectrogram_torch(
    y: Tensor, n_fft: int, sampling_rate: int, hop_size: int, win_size: int, center: bool = False
) -> Tensor:
    """From `mel_processing`: [B,N] samples to float32 magnitudes [B,n_fft // 2 + 1,F]."""
    options = {"win_length": win_size, "magnitude_epsilon": 1e-6, "n_mels": 0}
    return from_audio("vits.spectrogram_torch", y, "linear", n_fft, hop_size, center, **options)


def spec_to_mel_torch(
    spec: Tensor, n_fft: int, num_mels: int, sampling_rate: int, fmin: float, fmax: float | None
) -> Tensor:
    """From `mel_processing`: magnitudes (..., bins, F) to a float32 log-mel."""
    batch = spec[None] if spec.dim() == 2 else spec.flatten(0, -3)
    Check("compat.vits.spec_to_mel_torch").tensor("spec", batch, "BKF", ANY_REAL)
    bank = {"sample_rate": sampling_rate, "n_mels": num_mels, "f_min": fmin, "f_max": fmax}
    mel = from_audio_or_linear(batch, "mel", n_fft=n_fft, hop_length=1, **bank)
    return mel.view(*spec.shape[:-2], *mel.shape[1:])


def mel_spectrogram_torch(
    y: Tensor,
    n_fft: int,
    num_mels: int,
    sampling_rate: int,
    hop_size: int,
    win_size: int,
    fmin: float,
    fmax: float | None,
    center: bool = False,
) -> Tensor:
    """From `mel_processing`: [B,N] samples to a float32 log-mel [B,num_mels,F]."""
    bank = {"sample_rate": sampling_rate, "n_mels": num_mels, "f_min": fmin, "f_max": fmax}
    options = {"win_length": win_size, "magnitude_epsilon": 1e-6, **bank}
    return from_audio("vits.mel_spectrogram_torch", y, "mel", n_fft, hop_size, center, **options)
