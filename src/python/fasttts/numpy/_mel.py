"""Spectrograms."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttts import _native
from fasttts._data.arguments import integer
from fasttts._spectrogram import options
from fasttts._status import Status
from fasttts._value_check import ValueCheck
from fasttts.numpy import _arrays
from fasttts.numpy._arrays import Floats, Integers, call


class Features(NamedTuple):
    """What `Mel.features` returns. A feature that was not asked for is None.

    Attributes:
        mel: The mel spectrogram, `[B,n_mels,F]`.
        linear: The linear spectrogram, `[B,bins,F]`.
        stft: The complex Fourier transform, `[B,bins,F]`.
        mfcc: The cepstral coefficients, `[B,n_mfcc,F]`.
        frame_lengths: Each clip's number of frames, `[B]`.
        status: Each clip's `Status`, `[B]`. 0 is success.
    """

    mel: Floats | None
    linear: Floats | None
    stft: NDArray[np.complex64] | None
    mfcc: Floats | None
    frame_lengths: Integers
    status: Integers


class Mel:
    """Computes spectrograms of a padded batch of clips. It takes the options of `fasttts.Mel`.

    In memory each frame's values lie together, so `mel.swapaxes(1, 2)` is a contiguous
    `[B,F,n_mels]`, as TensorFlow's trainers take it.
    """

    def __init__(self, **changes: Any) -> None:
        defaults = options.values_of(_native.MelOptions())
        if unknown := sorted(changes.keys() - {*defaults, "window", "bank"}):
            raise ValueCheck("numpy.Mel").error(f"there is no option {unknown[0]}", TypeError)
        self.__setstate__(options.encode_with_tables(np.asarray, **defaults | changes))
        own = self._options
        options.warn_of_empty_bands(own.empty_bands(), own.n_mels, own.n_fft)

    def __getstate__(self) -> tuple[str, list[options.Table]]:
        return self._encoded

    def __setstate__(self, encoded: tuple[str, list[options.Table]]) -> None:
        self._encoded, self._options = encoded, options.decode(*encoded)
        self._plan = call(_native.mel_plan, self._options)

    @classmethod
    def recipe(cls, name: str, **changes: Any) -> "Mel":
        """Makes a trainer's `Mel`, such as "tacotron" or "deep_vc". `changes` override options."""
        return cls(**(options.values_of(_native.MelOptions.recipe(name)) | changes))

    def frames(self, samples: int) -> int:
        """Returns the number of frames for a clip of this many samples."""
        samples = integer(ValueCheck("numpy.Mel.frames"), "samples", samples)
        fewest, offset = self._options.frame_formula()
        return (samples + offset) // self._options.hop_length if samples >= fewest else 0

    def __call__(
        self, audio: ArrayLike, lengths: ArrayLike | None = None
    ) -> tuple[Floats, Integers]:
        """Returns the mel spectrogram `[B,n_mels,F]`, and each clip's number of frames `[B]`.

        `audio` is `[B,N]`, of floats or int16. `lengths` holds each clip's number of samples.
        It warns of a clip that gives no frames although it is not empty.
        """
        found = self.features(audio, lengths, outputs=("mel",))
        for item in np.flatnonzero(~np.isin(found.status, (0, Status.EMPTY))):
            cause = f"item {item}: {Status(found.status[item]).description}"
            warnings.warn(f"fasttts.numpy.Mel returned zeros for {cause}", RuntimeWarning, 2)
        assert found.mel is not None
        return found.mel, found.frame_lengths

    def features(
        self, audio: ArrayLike, lengths: ArrayLike | None = None, *, outputs: Sequence[str]
    ) -> Features:
        """Computes the `outputs`, any of "mel", "linear", "stft" and "mfcc", in one pass."""
        check, own = ValueCheck("numpy.Mel"), self._options
        audio = _arrays.reals(check, "audio", audio, "BN", np.int16)
        batch, frames = len(audio), self.frames(audio.shape[1])
        valid = _arrays.lengths(check, "lengths", lengths, batch)
        rows = {"mel": own.n_mels, "linear": own.bins(), "stft": own.bins(), "mfcc": own.n_mfcc}
        slots: dict[str, Any] = dict.fromkeys(options.NAMES)
        for name in [outputs] if isinstance(outputs, str) else outputs:
            check.choice("an output", name, options.NAMES)
            if rows[name] == 0:
                raise check.error(f"{name} was asked for, but these options give it no rows")
            parts = (2,) if name == "stft" else ()
            slots[name] = _arrays.empty_floats(batch, frames, rows[name], *parts).swapaxes(1, 2)
        frame_lengths, status = np.empty((2, batch), np.int32)
        features = *slots.values(), None
        call(_native.features, self._plan, audio, valid, None, features, frame_lengths, status)
        if slots["stft"] is not None:
            slots["stft"] = slots["stft"].view(np.complex64)[..., 0]
        return Features(**slots, frame_lengths=frame_lengths, status=status)
