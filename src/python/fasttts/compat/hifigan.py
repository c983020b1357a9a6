"""Replacements for functions of jik876/hifi-gan, which Matcha-TTS also uses."""

from torch import Tensor

from fasttts.compat._spectrogram import from_audio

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
    bank = {"sample_rate": sampling_rate, "n_mels": num_mels, "f_min": fmin, "f_max": fmax}
    options = {"win_length": win_size, "magnitude_epsilon": 1e-9, **bank}
    return from_audio("hifigan.mel_spectrogram", y, "mel", n_fft, hop_size, center, **options)
