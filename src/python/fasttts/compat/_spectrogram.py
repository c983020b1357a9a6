"""The spectrogram that HiFi-GAN has, and that VITS took from it."""

from typing import Any

import torch
from torch import Tensor

from fasttts._checks import REAL, Check
from fasttts._spectrogram.features import features
from fasttts._spectrogram.options import encode


def of_samples(
    function: str, y: Tensor, feature: str, n_fft: int, hop: int, center: bool, **options: Any
) -> Tensor:
    Check(f"compat.{function}").tensor("y", y, "BN", REAL)
    if center:  # The originals then pad twice.
        y = torch.nn.functional.pad(y, ((n_fft - hop) // 2,) * 2, mode="reflect")
    text = encode(n_fft=n_fft, hop_length=hop, padding="centre" if center else "hifigan", **options)
    return features(y, None, text, (feature,))[0]
