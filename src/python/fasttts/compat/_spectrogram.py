"""The spectrogram that HiFi-GAN has, and that VITS took from it."""

from typing import Any

import torch
from torch import Tensor

from fasttts._checks import ANY_REAL, Check
from fasttts._plain import without_autocast
from fasttts._spectrogram import plain
from fasttts._spectrogram.features import features
from fasttts._spectrogram.options import DROP_IN, encode
from fasttts._spectrogram.plans import is_too_large, pad_of

_plain_features = without_autocast(plain.features)


def from_audio(
    function: str, y: Tensor, feature: str, n_fft: int, hop: int, center: bool, **options: Any
) -> Tensor:
    Check(f"compat.{function}").tensor("y", y, "BN", ANY_REAL)
    padding = "hifigan"
    if center or hop > n_fft:  # The originals then pad twice, or cut the ends off.
        pad = pad_of(encode(n_fft=n_fft, hop_length=hop, padding=padding, n_mels=0) + DROP_IN)
        y = torch.nn.functional.pad(y, (pad, pad), mode="reflect")
        padding = "centre" if center else "none"
    return from_audio_or_linear(y, feature, n_fft=n_fft, hop_length=hop, padding=padding, **options)


def from_audio_or_linear(source: Tensor, feature: str, **options: Any) -> Tensor:
    text = encode(**options) + DROP_IN
    if is_too_large(options["n_fft"], options["hop_length"], options["n_mels"]):
        return _plain_features(source, None, None, None, text, feature, "")[0]
    return features(source, None, text, (feature,))[0]
