"""The spectrograms and their losses in plain PyTorch, from the tables that C++ makes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.jit import is_scripting  # type: ignore[attr-defined]
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Cost, Launch, operator
from fasttts._calling import call
from fasttts._plain import (
    checked_lengths,
    constant_when_compiled,
    is_recording,
    status_of,
    widened,
    within,
)
from fasttts._spectrogram.plans import plan
from fasttts._status import Status

_LOG_GAINS = {"natural": 1.0, "ten": 1 / math.log(10), "decibels": 20 / math.log(10)}


@constant_when_compiled
def _settings(options: str) -> Any:
    return plan(options).settings()


@constant_when_compiled
def _table(options: str, name: str) -> Tensor:
    return torch.frombuffer(bytearray(plan(options).table(name)), dtype=torch.float32)


@operator("spectrogram_table", lambda: Cost(0))
def _compiled_table(launch: Launch, like: Tensor, options: str, name: str) -> Tensor:
    """`torch.compile` cannot take a tensor as a constant result, though an export can."""
    table: Tensor = (
        _table(options, name)
        if launch is call
        else like.new_empty(len(plan(options).table(name)) // 4, dtype=torch.float32)
    )
    return table


def table_for(like: Tensor, options: str, name: str) -> Tensor:
    is_compiled = torch.compiler.is_compiling() and not is_recording()
    found: Tensor = (
        _compiled_table(torch.empty(0), options, name) if is_compiled else _table(options, name)
    )
    return found.to(like.device, like.dtype, non_blocking=True)


def stft(padded: Tensor, window: Tensor, n_fft: int, hop_length: int) -> Tensor:
    """From [B,N] and a window [n_fft] to [B,bins,F,2]. TorchScript can compile it."""
    if not is_scripting():  # noqa: SIM102, since TorchScript skips only this form.
        if is_recording() and torch.onnx.is_in_onnx_export():
            return _stft_by_convolution(padded, window, n_fft, hop_length)
    found = torch.stft(padded, n_fft, hop_length, window=window, center=False, return_complex=True)
    return torch.view_as_real(found)


def _stft_by_convolution(padded: Tensor, window: Tensor, n_fft: int, hop_length: int) -> Tensor:
    """ONNX has no complex numbers, and few of its runtimes have a Fourier transform."""
    steps = torch.arange(n_fft, device=window.device)
    angles = (steps[: n_fft // 2 + 1, None] * steps % n_fft).to(window.dtype) * (
        2 * math.pi / n_fft
    )
    parts = [
        functional.conv1d(
            padded[:, None], (wave * window).view(n_fft // 2 + 1, 1, n_fft), stride=hop_length
        )
        for wave in (angles.cos(), -angles.sin())
    ]
    return torch.stack(parts, 3)


def root(values: Tensor, exponent: float) -> Tensor:
    """`values ** exponent`, with derivatives of zero at zero. TorchScript can compile it."""
    is_zero = values == 0
    return values.masked_fill(is_zero, 1).pow(exponent).masked_fill(is_zero, 0)


def as_samples(audio: Tensor, int16_scale: float = _native.int16_scale) -> Tensor:
    """Converts to floating point. The scale is an argument, since TorchScript reads no globals."""
    return audio.float() * int16_scale if audio.dtype == torch.int16 else widened(audio)


def features(
    source: Tensor,
    lengths: Tensor | None,
    window: Tensor | None,
    bank: Tensor | None,
    options: str,
    names: str,
    warns_as: str,
) -> Sequence[Tensor]:
    o, source = dict(_settings(options)), as_samples(source)

    lengths, is_bad = checked_lengths(lengths, source, source.shape[-1])
    found = {}
    if source.dim() == 2:
        window = (
            table_for(source, options, "frame_window") / o["window_gain"]
            if window is None
            else window.to(source)
        )
        found["stft"], lengths = _ragged_stft(source, lengths, window, o)
        power = found["stft"].square().sum(3).clamp(min=o["power_floor"]) + o["magnitude_epsilon"]
        linear = power if o["power"] == 2 else root(power, 0.5)
    else:
        linear = source
    padding = ~within(lengths, linear.shape[2])[:, None]
    linear = found["linear"] = linear.masked_fill(padding, 0)

    wanted = names.split()
    if o["compress_linear"] and "linear" in wanted:
        found["linear"] = _finished(_levels(linear, padding, o), o)
    if "mel" in wanted or "mfcc" in wanted:
        found["mel"] = found["mfcc"] = linear[:, :0]
        if o["n_mels"] > 0:
            bands = (
                table_for(source, options, "dense_bank").view(o["n_mels"], -1)
                if bank is None
                else bank.T.to(linear)
            )
            levels = _levels(bands @ linear, padding, o)
            found["mel"] = _finished(levels, o)
            if o["n_mfcc"] > 0:
                found["mfcc"] = (
                    table_for(source, options, "dct_matrix").view(o["n_mfcc"], -1) @ levels
                )
    outputs = [
        found[name].masked_fill(padding[..., None] if name == "stft" else padding, 0)
        for name in wanted
    ]
    failures = (is_bad, Status.BAD_LENGTH), (lengths == 0, Status.EMPTY)
    return *outputs, lengths.int(), status_of(source, warns_as, *failures)


def _ragged_stft(audio: Tensor, lengths: Tensor, window: Tensor, o: Any) -> tuple[Tensor, Tensor]:
    """Pads each clip at its own end. Returns the frame lengths too."""
    n_fft, hop, margin = o["n_fft"], o["hop_length"], o["pad"]
    if o["preemphasis"] != 0:
        audio = audio - o["preemphasis"] * functional.pad(audio, (1, 0))[:, :-1]
    frames = (lengths + o["frame_offset"]) // hop
    frames = frames.masked_fill(lengths < o["min_samples"], 0)

    # A trace must not depend on the length, so it leaves a batch with no frame to PyTorch's error.
    has_frames = is_recording() or audio.shape[1] >= o["min_samples"]
    size = audio.shape[1] + 2 * margin if has_frames else n_fft
    places = torch.arange(size, device=audio.device)[None] - margin
    last = lengths[:, None] - 1
    if o["pad_mode"] == "reflect":
        places = last - (places.abs() % (2 * last).clamp(min=1) - last).abs()
    places = (places + 1) * ((places >= 0) & (places <= last))
    found = stft(functional.pad(audio, (1, 0)).gather(1, places), window, n_fft, hop)
    if not has_frames:
        return found[:, :, :0], frames
    return found[:, :, :-1] if o["drop_last_frame"] else found, frames


def _levels(sums: Tensor, padding: Tensor, o: Any) -> Tensor:
    levels = sums
    if o["log"] != "none":
        levels = (sums + o["log_offset"]).clamp(min=o["log_floor"]).log() * _LOG_GAINS[o["log"]]
    if o["dynamic_range"] is None or not (is_recording() or levels.shape[2] > 0):
        return levels
    peaks = levels.masked_fill(padding, -math.inf).amax((1, 2), keepdim=True)
    return torch.maximum(levels, peaks - o["dynamic_range"])


def _finished(levels: Tensor, o: Any) -> Tensor:
    values: Tensor = o["scale"] * levels + o["shift"]
    if o["clip_min"] is None and o["clip_max"] is None:
        return values
    return values.clamp(o["clip_min"], o["clip_max"])


def banded(linear: Tensor, bank: Tensor) -> Tensor:
    """From (..., bins, F) and a bank [bins,n_mels] to (..., n_mels, F), in TorchScript too."""
    linear = widened(linear)
    # A copy, since the buffer may be overwritten before the backward pass.
    return bank.to(linear, copy=True).transpose(0, 1) @ linear


def spectral_loss(prediction: Tensor, target: Tensor, frames: Tensor, is_l1: bool) -> Tensor:
    """The two losses of C++'s `SpectralLoss`, for features whose padding is zero."""
    cells = (frames.sum() * prediction.shape[1]).clamp(min=1)
    if is_l1:
        return functional.pad(((prediction - target).abs().sum() / cells)[None], (0, 1))
    padding = ~within(frames, prediction.shape[2])[:, None]
    ratios = prediction.masked_fill(padding, 1) / target.masked_fill(padding, 1)
    size = target.square().sum().clamp(min=torch.finfo(target.dtype).tiny)
    convergence = root((prediction - target).square().sum() / size, 0.5)
    return torch.stack([convergence, ratios.log().abs().sum() / cells])
