"""The spectrogram methods of trainers' modules, whose settings and buffers stay their own."""

import weakref
from typing import Any

import torch
from torch import Tensor

from fasttts._spectrogram.features import features
from fasttts._spectrogram.options import encode, remember

_banks: weakref.WeakKeyDictionary[torch.nn.Module, str] = weakref.WeakKeyDictionary()


def _bank_of(module: torch.nn.Module, matrix: Tensor) -> dict[str, Any]:
    """The module's own [mels,bins], read once."""
    if module not in _banks:
        _banks[module] = remember(matrix.flatten().tolist())
    return {"n_mels": len(matrix), "bank": _banks[module]}


def _is_served(n_fft: int, hop_length: int, window: object) -> bool:
    return window == "hann" and hop_length <= n_fft <= 4096


def tacotron(module: Any, y: Tensor) -> Any:
    """`TacotronSTFT.mel_spectrogram`, which has no gradient."""
    stft = module.stft_fn
    if not _is_served(stft.filter_length, stft.hop_length, stft.window):
        return NotImplemented
    torch._assert_async((y.abs() <= 1).all(), "TacotronSTFT: a sample is outside [-1, 1]")
    sizes = {"n_fft": stft.filter_length, "win_length": stft.win_length}
    options = encode(
        **sizes, hop_length=stft.hop_length, f_max=None, **_bank_of(module, module.mel_basis)
    )
    return features(y.detach(), None, options, ("mel",))[0]


def espnet_linear(module: Any, input: Tensor, input_lengths: Tensor | None = None) -> Any:
    return _espnet(module.stft, input, input_lengths, "linear", 1e-5, n_mels=0)


def espnet_mel(module: Any, input: Tensor, input_lengths: Tensor | None = None) -> Any:
    logarithms = {None: "natural", 10: "ten"}
    if module.logmel.log_base not in logarithms:
        return NotImplemented
    bank = _bank_of(module, module.logmel.melmat.T)
    log = {"log": logarithms[module.logmel.log_base], "log_floor": 1e-10, "f_max": None}
    return _espnet(module.stft, input, input_lengths, "mel", 0, **bank, **log)


def _espnet(
    stft: Any, audio: Tensor, lengths: Tensor | None, feature: str, filler: float, **options: Any
) -> Any:
    """ESPnet transforms a clip's padding with it, and then fills the frames past its end."""
    plain = audio.dim() == 2 and audio.is_floating_point() and stft.onesided and not stft.normalized
    if not (plain and _is_served(stft.n_fft, stft.hop_length, stft.window)):
        return NotImplemented
    sizes = {"n_fft": stft.n_fft, "win_length": stft.win_length, "hop_length": stft.hop_length}
    padding = "centre" if stft.center else "none"
    text = encode(**sizes, padding=padding, power_floor=1e-10, **options)
    found = features(audio, None, text, (feature,))[0].mT
    if lengths is None:
        return found.contiguous(), None
    beyond = lengths + (stft.n_fft // 2 * 2 if stft.center else 0) - stft.n_fft
    frames = beyond.div(stft.hop_length, rounding_mode="trunc") + 1
    ended = torch.arange(found.shape[1], device=found.device) >= frames[:, None].to(found.device)
    return found.masked_fill(ended[..., None], filler).contiguous(), frames
