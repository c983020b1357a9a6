"""Audio files, and batches of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttts import _native
from fasttts._data.arguments import checked_rank, require_audio, trim_options
from fasttts._data.batch import BatchOf
from fasttts._data.corpus import AnyPath, Clip, decoded
from fasttts._data.feeding import Feeding
from fasttts._value_check import ValueCheck
from fasttts.numpy._arrays import Floats, call, empty_floats, reals


def read_audio(
    source: AnyPath | Clip, sample_rate: int | None = None, *, peak: float | None = None
) -> tuple[Floats, int]:
    """Returns a file's mono samples as float32 `[N]` and their rate, like `fasttts.read_audio`."""
    samples, rate = decoded(source, sample_rate, peak)
    return np.frombuffer(samples, np.float32), rate


def trim(
    audio: ArrayLike, *, top_db: float = 60, frame_length: int = 2048, hop_length: int = 512
) -> tuple[Floats, tuple[int, int]]:
    """Returns `audio` `[N]` without the silence at its ends, and the start and end of that part.

    As in librosa's `effects.trim`, a frame is silent if it is `top_db` below the loudest frame.
    """
    check = ValueCheck("numpy.trim")
    require_audio(check)
    audio = reals(check, "audio", audio, "N")
    options = trim_options(check, top_db, frame_length, hop_length)
    first, end = call(_native.trim_silence, audio, options)
    return audio[first:end], (first, end)


class Batch(BatchOf[NDArray[Any]]):
    """A batch of clips with the fields of `fasttts.Batch`, as NumPy arrays."""


class Loader(Feeding[Batch]):
    """Loads batches of clips as NumPy arrays. It takes the arguments of `fasttts.Loader`.

    The device must be the CPU. For several ranks, give `rank` and `world_size`.
    """

    _batch_type = Batch

    def _ranks(self, check: ValueCheck, rank: int | None, size: int | None) -> tuple[int, int]:
        if rank is None and size not in (None, 1):
            raise check.error(f"world_size is {size}, but there is no rank")
        return checked_rank(check, rank or 0, 1 if size is None else size)

    def _device_of(self, check: ValueCheck, given: object) -> None:
        check.choice("device", given, (None, "cpu"))

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return call(function, *arguments)

    def _empty_audio(self, clips: int, samples: int) -> Floats:
        return empty_floats(clips, samples)

    def _empty_integers(self, shape: list[int]) -> NDArray[np.int64]:
        return np.empty(shape, np.int64)
