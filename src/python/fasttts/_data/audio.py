"""An audio file as a tensor."""

import torch
from torch import Tensor

from fasttts._data.corpus import AnyPath, Clip, decoded


def read_audio(
    source: AnyPath | Clip, sample_rate: int | None = None, *, peak: float | None = None
) -> tuple[Tensor, int]:
    """The mean of a file's channels as float32 [N], and its rate.

    The format is known by content. A file that is missing, cut short, undecodable or not finite
    raises `ValueError`, which names it.

    Args:
        source: A path, or a clip.
        sample_rate: To resample to, with soxr. None keeps the file's.
        peak: Scales the samples so that this is their largest magnitude.
    """
    samples, rate = decoded(source, sample_rate, peak)
    return torch.frombuffer(samples, dtype=torch.float32), rate
