"""Losses between two batches of waveforms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, operator
from fasttts._checks import ANY_REAL, Check
from fasttts._operation import operation
from fasttts._spectrogram import plain
from fasttts._spectrogram.features import features
from fasttts._spectrogram.mel import SAMPLES, Mel


class MelLoss(torch.nn.Module):
    """The mean absolute difference of two waveforms' mels, as in HiFi-GAN and VITS.

    HiFi-GAN's own is `MelLoss(Mel.recipe("hifigan", f_max=None))`.

    Args:
        mel: The transform that is applied to both waveforms.
    """

    def __init__(self, mel: Mel) -> None:
        super().__init__()
        self.mel = mel

    def forward(self, prediction: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Returns the loss, which is a mean over the frames that are not padding.

        Args:
            prediction: [B,N] of samples. Only this argument gets a gradient.
            target: [B,N] of samples.
            lengths: [B] of int32 or int64. None means N for every clip.
        """
        warns_as = _check("MelLoss", prediction, target, lengths)
        return _losses(self.mel, "mel", prediction, target, lengths, warns_as)[0]

    if TYPE_CHECKING:
        __call__ = forward


class MultiResolutionSTFTLoss(torch.nn.Module):
    """Parallel WaveGAN's loss, with its default resolutions and a Hann window.

    At each resolution, magnitudes are `sqrt(max(|stft|^2, 1e-7))`. For those of the prediction, x,
    and of the target, y, the spectral convergence is `||x - y|| / ||y||` over the whole batch, and
    the magnitude loss is `mean |ln x - ln y|`.

    Args:
        fft_sizes: The FFT size of each resolution.
        hop_sizes: The hop length of each resolution.
        win_lengths: The window length of each resolution.
    """

    def __init__(
        self,
        fft_sizes: Sequence[int] = (1024, 2048, 512),
        hop_sizes: Sequence[int] = (120, 240, 50),
        win_lengths: Sequence[int] = (600, 1200, 240),
    ) -> None:
        super().__init__()
        if not len(fft_sizes) == len(hop_sizes) == len(win_lengths) > 0:
            complaint = "fft_sizes, hop_sizes and win_lengths must have one length, of at least 1"
            raise Check("MultiResolutionSTFTLoss").error(complaint)
        self.resolutions = torch.nn.ModuleList(
            Mel(n_fft=size, hop_length=hop, win_length=window, power_floor=1e-7, n_mels=0)
            for size, hop, window in zip(fft_sizes, hop_sizes, win_lengths, strict=True)
        )

    def forward(
        self, prediction: Tensor, target: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Returns the spectral convergence and the magnitude loss, each a mean over resolutions.

        `prediction` and `target` are [B,N] of samples, and `lengths` is [B], as in `MelLoss`.
        """
        warns_as = _check("MultiResolutionSTFTLoss", prediction, target, lengths)
        each = [
            _losses(mel, "linear", prediction, target, lengths, "" if index else warns_as)
            for index, mel in enumerate(self.resolutions)
        ]
        convergence, magnitude = torch.stack(each).mean(0).unbind()
        return convergence, magnitude

    if TYPE_CHECKING:
        __call__ = forward


def _check(name: str, prediction: Tensor, target: Tensor, lengths: Tensor | None) -> str:
    """Returns the name under which to warn of a bad length."""
    check = Check(name)
    check.tensor("prediction", prediction, "BN", ANY_REAL)
    check.tensor("target", target, "BN", SAMPLES)
    check.lengths("lengths", lengths)
    return check.warns_as(False, lengths)


def _losses(
    mel: Any, name: str, prediction: Tensor, target: Tensor, lengths: Tensor | None, warns_as: str
) -> Tensor:
    predicted, frames, _ = features(prediction, lengths, mel._options, (name,), warns_as)
    expected = features(target.detach(), lengths, mel._options, (name,))[0]
    return _spectral_loss(predicted, expected, frames, name == "mel")


# In the operators' schemas, `found` is the prediction and `wanted` is the target.
@operator("spectral_loss", lambda: Cost(2))
def _forward_kernel(
    launch: Launch, found: Tensor, wanted: Tensor, frames: Tensor, is_l1: bool
) -> Tensor:
    """Returns the two losses, followed by two numbers that their gradient needs."""
    terms = found.new_empty(4)
    launch(_native.spectral_loss, found.device, found, wanted, frames, is_l1, terms, None, None)
    return terms


@operator("spectral_loss_backward")
def _backward_kernel(
    launch: Launch,
    found: Tensor,
    wanted: Tensor,
    frames: Tensor,
    terms: Tensor,
    weights: Tensor,
    is_l1: bool,
) -> Tensor:
    gradient = found.new_empty(found.shape)
    launch(
        _native.spectral_loss, found.device, found, wanted, frames, is_l1, terms, weights, gradient
    )
    return gradient


def _backward(
    prediction: Tensor, target: Tensor, frames: Tensor, is_l1: bool, terms: Tensor, gradient: Tensor
) -> Tensor:
    return _backward_kernel(prediction, target, frames, terms, gradient, is_l1)


@operation(
    plain.spectral_loss, _backward, differentiable=("prediction",), outputs=("losses", "_terms")
)
def _spectral_loss(
    prediction: Tensor, target: Tensor, frames: Tensor, is_l1: bool
) -> tuple[Tensor, Tensor]:
    terms = _forward_kernel(prediction, target, frames, is_l1)
    return terms[:2].clone(), terms  # A user could not scale a view in place.
