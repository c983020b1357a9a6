"""The module for every recipe and feature."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import torch
from torch import Tensor

from fasttts import _native
from fasttts._checks import ANY_REAL, Check
from fasttts._plain import is_recording
from fasttts._spectrogram import options
from fasttts._spectrogram.features import features
from fasttts._spectrogram.options import NAMES
from fasttts._spectrogram.plans import plan

SAMPLES = (*ANY_REAL, torch.int16)


class Features(NamedTuple):
    """The result of `Mel.features` and `Mel.from_linear`. Features not asked for are None."""

    mel: Tensor | None
    """[B,n_mels,F] of float32."""
    linear: Tensor | None
    """[B,n_fft // 2 + 1,F] of float32."""
    stft: Tensor | None
    """[B,n_fft // 2 + 1,F] of complex64."""
    mfcc: Tensor | None
    """[B,n_mfcc,F] of float32."""
    frame_lengths: Tensor
    """[B] of int32: the number of frames in each clip."""
    status: Tensor
    """[B]: a `Status`; 0 is success."""


class Mel(torch.nn.Module):
    """Spectrograms of a ragged batch, with gradients. The defaults are the "tacotron2" recipe.

        stft   = FFT(window * frame), of the clip after pre-emphasis and then padding
        linear = (max(|stft|^2, power_floor) + magnitude_epsilon) ** (power / 2)
        level  = log(max(bank @ linear + log_offset, log_floor)), and at least the clip's highest
                 level less dynamic_range
        mel    = clamp(scale * level + shift, clip_min, clip_max)
        mfcc   = the orthonormal DCT-II of level

    It has no parameters or buffers, so it adds nothing to a checkpoint and serves every device. It
    copies `window` and `bank`, and warns if a band of the bank catches no bin. float64 input is
    computed in plain PyTorch, and gives float64.

    Args:
        sample_rate: The rate of the audio, in Hz.
        preemphasis: The coefficient a in `y[n] = x[n] - a * x[n-1]`.
        n_fft: From 2 to 4,096. The fastest are the powers of two from 32, and 400, 800, 1,200 and
            1,280.
        win_length: Up to `n_fft`. None means the length of `window`, or else `n_fft`.
        hop_length: Up to `n_fft`.
        window: [win_length], centered in the frame. None means a periodic Hann window.
        padding: At each end, "centre" adds `n_fft // 2` samples, "hifigan" adds
            `(n_fft - hop_length) // 2`, and "none" adds nothing.
        pad_mode: Whether the padding reflects the clip or is zeros.
        drop_last_frame: Whether to leave out each clip's last frame, as Whisper does.
        power: 1 for a magnitude spectrum, or 2 for a power spectrum.
        power_floor: The lower limit of the squared magnitude.
        magnitude_epsilon: It is added to the squared magnitude, before any square root.
        n_mels: The number of mel bands, up to 512, or 0 for no filter bank.
        f_min: The lower edge of the filter bank, in Hz.
        f_max: The upper edge of the filter bank, in Hz. None means half the sample rate.
        mel_scale: "slaney" is librosa's default, and "htk" is torchaudio's.
        unit_area: Whether each of the bank's triangles has an area of 1, or else a height of 1.
        bank_sample_rate: Builds the filter bank as if the audio had this rate.
        bank: [n_mels, n_fft // 2 + 1], in place of the triangles.
        log: "natural" is ln, "ten" is log10, and "decibels" is 20 log10. With "none", a level is
            just `bank @ linear`.
        log_offset: It is added before the logarithm.
        log_floor: The lower limit of the logarithm's argument.
        dynamic_range: How far a level may lie below the clip's highest. None means no limit.
        scale: It multiplies the level.
        shift: It is added after `scale`.
        clip_min: The lower limit of the mel. None means no limit.
        clip_max: The upper limit of the mel. None means no limit.
        compress_linear: Whether the linear output is also logged, scaled and clipped as the mel is.
        n_mfcc: The number of MFCCs, up to `n_mels`.
    """

    def __init__(
        self,
        *,
        sample_rate: int = 22050,
        preemphasis: float = 0.0,
        n_fft: int = 1024,
        win_length: int | None = None,
        hop_length: int = 256,
        window: Tensor | None = None,
        padding: Literal["centre", "hifigan", "none"] = "centre",
        pad_mode: Literal["reflect", "zeros"] = "reflect",
        drop_last_frame: bool = False,
        power: int = 1,
        power_floor: float = 0.0,
        magnitude_epsilon: float = 0.0,
        n_mels: int = 80,
        f_min: float = 0.0,
        f_max: float | None = 8000.0,
        mel_scale: Literal["slaney", "htk"] = "slaney",
        unit_area: bool = True,
        bank_sample_rate: int | None = None,
        bank: Tensor | None = None,
        log: Literal["none", "natural", "ten", "decibels"] = "natural",
        log_offset: float = 0.0,
        log_floor: float = 1e-5,
        dynamic_range: float | None = None,
        scale: float = 1.0,
        shift: float = 0.0,
        clip_min: float | None = None,
        clip_max: float | None = None,
        compress_linear: bool = False,
        n_mfcc: int = 0,
    ) -> None:
        given = {name: v for name, v in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._options, self._tables = options.encode_with_tables(torch.as_tensor, **given)
        self._plan = plan(self._options, self._tables)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_plan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plan = plan(self._options, self._tables)

    @classmethod
    def recipe(cls, name: str, **changes: Any) -> "Mel":
        """Returns the `Mel` that computes a trainer's features.

        Args:
            name: The recipe, such as "hifigan", "vits" or "whisper".
            **changes: Arguments of `Mel` that override the recipe's.
        """
        return cls(**(options.values_of(_native.MelOptions.recipe(name)) | changes))

    def frames(self, samples: int) -> int:
        """Returns the number of frames that a clip of this many samples gives."""
        Check("Mel.frames").count("samples", samples)
        return self._plan.frames(samples)

    @overload
    def forward(
        self, audio: Tensor, lengths: Tensor | None = None, *, return_status: Literal[False] = False
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def forward(
        self, audio: Tensor, lengths: Tensor | None = None, *, return_status: Literal[True]
    ) -> tuple[Tensor, Tensor, Tensor]: ...
    @overload
    def forward(
        self, audio: Tensor, lengths: Tensor | None = None, *, return_status: bool
    ) -> tuple[Tensor, ...]: ...
    def forward(
        self, audio: Tensor, lengths: Tensor | None = None, *, return_status: bool = False
    ) -> tuple[Tensor, ...]:
        """Returns `mel` [B,n_mels,F] of float32, `frame_lengths` [B], and if asked `status` [B].

        Each clip is padded at its own end, and frames past that end are zero. A clip too short for
        a frame, or with a length outside [0,N], gives no frames and a non-zero status.

        Args:
            audio: [B,N] of float32, float16, bfloat16 or int16 (divided by 32,768), with any
                strides. The arithmetic is float32, under autocast too.
            lengths: [B] of int32 or int64, on the audio's device. None means N for every clip.
            return_status: Whether to return the third tensor.
        """
        check = Check("Mel")
        check.tensor("audio", audio, "BN", SAMPLES)
        warns_as = ""
        if lengths is not None:
            check.lengths("lengths", lengths)
            warns_as = check.warns_as(return_status, lengths)
        outputs = features(audio, lengths, self._options, ("mel",), warns_as)
        return tuple(outputs if return_status else outputs[:2])

    if TYPE_CHECKING:
        __call__ = forward

    def features(
        self, audio: Tensor, lengths: Tensor | None = None, *, outputs: Sequence[str]
    ) -> Features:
        """Computes several features in one pass, and returns them as `Features`.

        Args:
            audio: [B,N] of samples, as in `forward`.
            lengths: [B] of int32 or int64. None means N for every clip.
            outputs: Any of "mel", "linear", "stft" and "mfcc".
        """
        check = Check("Mel.features")
        check.tensor("audio", audio, "BN", SAMPLES)
        return self._compute(check, audio, lengths, outputs, NAMES)

    def from_linear(
        self,
        linear: Tensor,
        frame_lengths: Tensor | None = None,
        *,
        outputs: Sequence[str] = ("mel",),
    ) -> Features:
        """Computes features from a stored linear spectrogram, and returns them as `Features`.

        Args:
            linear: [B,n_fft // 2 + 1,F], with no logarithm or scaling applied.
            frame_lengths: [B] of int32 or int64. None means F for every clip.
            outputs: "mel", "mfcc" or both.
        """
        check = Check("Mel.from_linear")
        check.tensor("linear", linear, "BKF", ANY_REAL)
        bins = self._plan.bins
        if not is_recording() and linear.shape[1] != bins:
            raise check.error(f"linear has {linear.shape[1]} bins, but must have {bins}")
        return self._compute(check, linear, frame_lengths, outputs, ("mel", "mfcc"))

    def extra_repr(self) -> str:
        return self._options

    def _compute(
        self,
        check: Check,
        source: Tensor,
        lengths: Tensor | None,
        outputs: Sequence[str],
        choices: Sequence[str],
    ) -> Features:
        check.lengths("lengths", lengths)
        outputs = [outputs] if isinstance(outputs, str) else outputs
        for name in outputs:
            check.choice("an output", name, choices)
        wanted = [name for name in NAMES if name in outputs]
        *tensors, frame_lengths, status = features(source, lengths, self._options, wanted)
        found = dict(zip(wanted, tensors, strict=True))
        stft = torch.view_as_complex(found["stft"]) if "stft" in found else None
        return Features(
            found.get("mel"), found.get("linear"), stft, found.get("mfcc"), frame_lengths, status
        )
