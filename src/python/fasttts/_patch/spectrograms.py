"""The spectrogram methods of trainers' modules, whose settings and buffers stay their own."""

from typing import Any

import torch
from torch import Tensor

from fasttts._spectrogram.features import features
from fasttts._spectrogram.options import GIVEN, encode
from fasttts._spectrogram.plans import is_too_large, pad_of
from fasttts._spectrogram.torchaudio import banded


def _is_supported(n_fft: int, hop_length: int, window: object) -> bool:
    return window == "hann" and not is_too_large(n_fft, hop_length)


def tacotron(module: Any, y: Tensor) -> Any:
    """`TacotronSTFT.mel_spectrogram`, which has no gradient."""
    stft = module.stft_fn
    if not _is_supported(stft.filter_length, stft.hop_length, stft.window):
        return NotImplemented
    torch._assert_async((y.abs() <= 1).all(), "TacotronSTFT: a sample is outside [-1, 1]")
    sizes = {"n_fft": stft.filter_length, "win_length": stft.win_length}
    sizes["hop_length"], bank = stft.hop_length, module.mel_basis.T
    if bank.is_cpu:
        options = encode(**sizes, n_mels=bank.shape[1], bank=GIVEN)
        return features(y.detach(), None, options, ("mel",), bank=bank)[0]
    linear = features(y.detach(), None, encode(**sizes, n_mels=0), ("linear",))[0]
    return banded(linear, bank).clamp(min=1e-5).log()


def espnet_linear(module: Any, input: Tensor, input_lengths: Tensor | None = None) -> Any:
    return _espnet(module.stft, input, input_lengths, 1e-5, lambda linear: linear)


def espnet_mel(module: Any, input: Tensor, input_lengths: Tensor | None = None) -> Any:
    """`LogMelFbank.forward`. Each call reads the bank's buffer, which a checkpoint may change."""
    logarithm = {None: torch.log, 10: torch.log10}.get(module.logmel.log_base)
    if logarithm is None:
        return NotImplemented

    def compress(linear: Tensor) -> Tensor:
        return logarithm(banded(linear, module.logmel.melmat).clamp(min=1e-10))

    return _espnet(module.stft, input, input_lengths, 0, compress)


def _espnet(stft: Any, audio: Tensor, lengths: Tensor | None, filler: float, finish: Any) -> Any:
    """As ESPnet does, transforms the padded batch, and then fills each clip's extra frames."""
    plain = audio.dim() == 2 and audio.is_floating_point() and stft.onesided and not stft.normalized
    if not (plain and _is_supported(stft.n_fft, stft.hop_length, stft.window)):
        return NotImplemented
    sizes = {"n_fft": stft.n_fft, "win_length": stft.win_length, "hop_length": stft.hop_length}
    padding = "centre" if stft.center else "none"
    text = encode(**sizes, padding=padding, power_floor=1e-10, n_mels=0)
    found = finish(features(audio, None, text, ("linear",))[0]).mT
    if lengths is None:
        return found.contiguous(), None
    # ESPnet rounds toward zero, so its count differs from ours for a clip too short for a frame.
    beyond = lengths + 2 * pad_of(text) - stft.n_fft
    frames = beyond.div(stft.hop_length, rounding_mode="trunc") + 1
    ended = torch.arange(found.shape[1], device=found.device) >= frames[:, None].to(found.device)
    return found.masked_fill(ended[..., None], filler).contiguous(), frames
