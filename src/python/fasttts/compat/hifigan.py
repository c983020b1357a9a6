"""Replacements for functions of jik876/hifi-gan, which Matcha-TTS also uses."""

import torch
from torch import Tensor

from fasttts import _mel_options
from fasttts._checks import REAL, Check
from fasttts._mel import log_mel

__all__ = ["mel_spectrogram"]


def mel_spectrogram(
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
    """`meldataset.mel_spectrogram`: [B,N] samples to float32 [B,num_mels,F], with a gradient.

    The original prints samples outside [-1, 1]. This does not: looking would wait for the GPU.
    """
    Check("compat.hifigan.mel_spectrogram").tensor("y", y, "BN", REAL)
    if center:  # The original then pads twice.
        pad = (n_fft - hop_size) // 2
        y = torch.nn.functional.pad(y, (pad, pad), mode="reflect")
    options = _mel_options.encode(
        sample_rate=sampling_rate,
        n_fft=n_fft,
        win_length=win_size,
        hop_length=hop_size,
        n_mels=num_mels,
        f_min=fmin,
        f_max=fmax,
        padding="centre" if center else "hifigan",
        magnitude_epsilon=1e-9,
    )
    return log_mel(y, None, options)[0]
