"""An audio file as a tensor."""

import torch
from torch import Tensor

from fasttts._data.corpus import AnyPath, Clip, decoded


def read_audio(
    source: AnyPath | Clip, sample_rate: int | None = None, *, peak: float | None = None
) -> tuple[Tensor, int]:
    """Reads an audio file, and returns its samples as float32 `[N]` and their sample rate.

    The channels are averaged. The format is recognized from the file's content. A file that is
    missing, truncated, undecodable or not finite raises `ValueError`, which names the file.

    Args:
        source: A path, or a clip.
        sample_rate: The rate to resample to, with soxr. None keeps the file's rate.
        peak: Scales the samples so that this is their largest magnitude.
    """
    samples, rate = decoded(source, sample_rate, peak)
    return torch.frombuffer(samples, dtype=torch.float32), rate
