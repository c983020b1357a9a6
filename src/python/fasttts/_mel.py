"""Log-mel spectrograms."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fasttts import _mel_options, _native, _plain
from fasttts._binding import Launch, call, needs_gradient, operator
from fasttts._checks import REAL, Check

SAMPLES = (*REAL, torch.int16)


class Mel(torch.nn.Module):
    """Log-mel spectrograms of a ragged batch. Each frame x of a padded clip gives

        ln max(bank @ sqrt(|FFT(window * x)|^2 + magnitude_epsilon), log_floor).

    The window is a periodic Hann, centred in the frame. The bank is librosa's default: triangles of
    unit area on the Slaney scale. The module has no parameters or buffers, so it adds nothing to a
    checkpoint and serves every device. The defaults are the "tacotron2" recipe.

    Args:
        sample_rate: In Hz.
        n_fft: A power of two from 32 to 4,096.
        win_length: Up to `n_fft`, which None means.
        hop_length: Up to `n_fft`.
        n_mels: Up to 512.
        f_min: In Hz.
        f_max: In Hz. None means half the sample rate.
        padding: "centre" reflects `n_fft // 2` samples at each end of a clip, and "hifigan"
            reflects `(n_fft - hop_length) // 2`.
        magnitude_epsilon: See the formula.
        log_floor: See the formula.
    """

    def __init__(
        self,
        *,
        sample_rate: int = 22050,
        n_fft: int = 1024,
        win_length: int | None = None,
        hop_length: int = 256,
        n_mels: int = 80,
        f_min: float = 0.0,
        f_max: float | None = 8000.0,
        padding: Literal["centre", "hifigan"] = "centre",
        magnitude_epsilon: float = 0.0,
        log_floor: float = 1e-5,
    ) -> None:
        super().__init__()
        self._options = _mel_options.encode(
            sample_rate=sample_rate,
            n_fft=n_fft,
            win_length=win_length,
            hop_length=hop_length,
            n_mels=n_mels,
            f_min=f_min,
            f_max=f_max,
            padding=padding,
            magnitude_epsilon=magnitude_epsilon,
            log_floor=log_floor,
        )
        _mel_options.decode(self._options)

    @classmethod
    def recipe(cls, name: str, **changes: Any) -> "Mel":
        """The features of "tacotron2", "glow_tts", "hifigan" or "vits", with any `changes`."""
        return cls(**(_mel_options.recipe(name) | changes))

    def frames(self, samples: int) -> int:
        """The frames that a clip of this many samples gives."""
        Check("Mel.frames").count("samples", samples)
        return _mel_options.layout(self._options).frames(samples)

    def forward(
        self, audio: Tensor, lengths: Tensor | None = None, *, return_status: bool = False
    ) -> tuple[Tensor, ...]:
        """Returns `mel` [B,n_mels,F] of float32, `frame_lengths` [B], and if asked `status` [B].

        Each clip is reflected at its own end, and frames past that end are zero. A clip too short
        for a frame, or with a length outside [0,N], gives no frames and a non-zero status.

        Args:
            audio: [B,N] of float32, float16, bfloat16 or int16 (divided by 32,768), with any
                strides. The arithmetic is float32, under autocast too.
            lengths: [B] of int32 or int64, on the audio's device. None means N for every clip.
            return_status: Whether to return the third tensor.
        """
        check = Check("Mel")
        check.tensor("audio", audio, "BN", SAMPLES)
        check.lengths("lengths", lengths)
        outputs = log_mel(audio, lengths, self._options)
        return outputs if return_status else outputs[:2]

    def extra_repr(self) -> str:
        return self._options


def log_mel(audio: Tensor, lengths: Tensor | None, options: str) -> tuple[Tensor, ...]:
    function = _LogMel.apply if needs_gradient(audio) else _mel
    return tuple(function(audio, lengths, options))


class _LogMel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, audio: Tensor, lengths: Tensor | None, options: str) -> Any:
        ctx.save_for_backward(audio, lengths)
        ctx.options = options
        return _mel(audio, lengths, options)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        return _mel_backward(gradient, *ctx.saved_tensors, ctx.options), None, None


@operator("mel(Tensor audio, Tensor? lengths, str options) -> (Tensor, Tensor, Tensor)")
def _mel(launch: Launch, audio: Tensor, lengths: Tensor | None, options: str) -> tuple[Tensor, ...]:
    batch, samples = audio.shape
    layout, device = _mel_options.layout(options), audio.device
    outputs = (
        torch.empty(
            batch, layout.n_mels, layout.frames(samples), dtype=torch.float32, device=device
        ),
        torch.empty(batch, dtype=torch.int32, device=device),
        torch.empty(batch, dtype=torch.int32, device=device),
    )
    launch(_native.mel, device, _mel_options.plan(options), audio, lengths, *outputs)
    return outputs


@operator("mel_backward(Tensor gradient, Tensor audio, Tensor? lengths, str options) -> Tensor")
def _mel_backward(
    launch: Launch, gradient: Tensor, audio: Tensor, lengths: Tensor | None, options: str
) -> Tensor:
    result = audio.new_empty(audio.shape)
    if launch is call:
        with torch.autocast(audio.device.type, enabled=False):
            result.copy_(_plain.log_mel_gradient(gradient, audio.float(), lengths, options))
    return result
