"""The example calls of the spectrogram modules, for the self-check and the table-driven tests."""

import functools
from typing import Any

import torch
from torch import Tensor

from fasttts._examples import example, ragged, variable
from fasttts._spectrogram import plain
from fasttts._spectrogram.losses import MelLoss, MultiResolutionSTFTLoss
from fasttts._spectrogram.mel import Mel
from fasttts._spectrogram.torchaudio import MelSpectrogram

_SMALL: dict[str, Any] = {"n_fft": 64, "hop_length": 16, "n_mels": 6}
_FLOAT32 = (torch.float32,)


def _call(module: torch.nn.Module, *inputs: Tensor) -> Any:
    return module(*inputs)


def _plain(mel: Any, source: Tensor, lengths: Tensor, names: str) -> tuple[Tensor, ...]:
    """Returns the named features and the frame lengths."""
    return tuple(plain.features(source, lengths, None, None, mel._options, names, "")[:-1])


def _every_feature(mel: Mel, audio: Tensor, lengths: Tensor) -> tuple[Tensor | None, ...]:
    found = mel.features(audio, lengths, outputs=("mel", "linear", "mfcc"))
    assert found.linear is not None
    stored = mel.from_linear(found.linear + 1, found.frame_lengths).mel
    return *mel(audio, lengths), found.linear, found.mfcc, stored


def _every_plain_feature(mel: Mel, audio: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    bands, linear, mfcc, frames = _plain(mel, audio, lengths, "mel linear mfcc")
    return bands, frames, linear, mfcc, _plain(mel, linear + 1, frames, "mel")[0]


@example(
    _every_feature,
    _every_plain_feature,
    "Mel",
    module=lambda: Mel.recipe(
        "deep_vc", win_length=50, n_mfcc=4, clip_max=None, magnitude_epsilon=0.1, **_SMALL
    ),
)
def _ragged_audio(batch: int, length: int, channels: int = 1) -> tuple[Tensor, ...]:
    return variable(batch, 100 * length), ragged(batch, 100 * length, 250)


def _mel_by_stft(mel: Any, audio: Tensor) -> Tensor:
    """It takes only the bank from C++."""
    n_fft = dict(mel._plan.settings())["n_fft"]
    window = torch.hann_window(n_fft, dtype=audio.dtype, device=audio.device)
    linear = torch.stft(audio, n_fft, 100, window=window, return_complex=True).abs()
    return (plain.table_for(audio, mel._options, "dense_bank").view(20, -1) @ linear).log()


def _audio(batch: int, length: int, channels: int = 1) -> tuple[Tensor, ...]:
    return (variable(batch, 1037 + 15 * length),)


# There is one kernel for powers of two, one for small prime factors and one for large ones.
for _n_fft in (1024, 400, 683):
    example(
        lambda mel, audio: mel(audio)[0],
        _mel_by_stft,
        f"Mel/{_n_fft}",
        module=functools.partial(Mel, n_fft=_n_fft, hop_length=100, n_mels=20),
        dtypes=_FLOAT32,
    )(_audio)


@example(
    _call,
    lambda module, audio: module.mel_scale(module.spectrogram.run_plain(audio)),
    "MelSpectrogram",
    module=lambda: MelSpectrogram(win_length=50, normalized=True, **_SMALL),
    dtypes=_FLOAT32,
    magnitude=0.1,
)
def _waveform(batch: int, length: int, channels: int = 1) -> tuple[Tensor, ...]:
    return (variable(batch, 100 * length, scale=0.25),)


def _plain_losses(
    mel: Any, name: str, prediction: Tensor, target: Tensor, lengths: Tensor
) -> Tensor:
    predicted, frames = _plain(mel, prediction, lengths, name)
    return plain.spectral_loss(
        predicted, _plain(mel, target, lengths, name)[0], frames, name == "mel"
    )


def _plain_mel_loss(module: MelLoss, *inputs: Tensor) -> Tensor:
    return _plain_losses(module.mel, "mel", *inputs)[0]


def _plain_stft_loss(module: MultiResolutionSTFTLoss, *inputs: Tensor) -> tuple[Tensor, ...]:
    losses = [_plain_losses(mel, "linear", *inputs) for mel in module.resolutions]
    return torch.stack(losses).mean(0).unbind()


# A loss is a mean over many values, so its gradient is far below 1.
_LOSS: dict[str, Any] = {"dtypes": _FLOAT32, "magnitude": 1e-3}


@example(
    _call,
    _plain_mel_loss,
    "MelLoss/dynamic_range",
    module=lambda: MelLoss(Mel(hop_length=400, n_mels=20, dynamic_range=1)),
    **_LOSS,
)
@example(_call, _plain_mel_loss, "MelLoss", module=lambda: MelLoss(Mel(power=2, **_SMALL)), **_LOSS)
def _audio_pair(batch: int, length: int, channels: int = 1) -> tuple[Tensor, ...]:
    """The target is far louder, so no small change of the prediction meets a kink of |x - y|."""
    prediction, lengths = _ragged_audio(batch, length)
    return prediction, 1e4 * torch.randn(prediction.shape), lengths


@example(
    _call,
    _plain_stft_loss,
    "MultiResolutionSTFTLoss",
    module=lambda: MultiResolutionSTFTLoss((64, 50), (32, 32), (64, 40)),
    **_LOSS,
)
def _impulse_pair(batch: int, length: int, channels: int = 1) -> tuple[Tensor, ...]:
    """Each frame has an impulse at its center, above a little noise, so that no bin is near zero.

    At such a bin float32 could not give the gradient of the logarithm accurately.
    """
    samples = 100 * length
    prediction, target = (torch.arange(samples) % 32 == 0) + torch.randn(2, batch, samples) / 50
    return prediction.requires_grad_(), 10 * target, ragged(batch, samples, 250)
