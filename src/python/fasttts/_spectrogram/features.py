"""The operators behind every spectrogram."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fasttts import _native
from fasttts._binding import Cost, Launch, needs_gradient, operator
from fasttts._spectrogram.options import plan

NAMES = ("mel", "linear", "stft", "mfcc")
_SLOTS = (*NAMES, "levels")


def features(
    source: Tensor, lengths: Tensor | None, options: str, wanted: Sequence[str]
) -> Sequence[Tensor]:
    """Returns the `wanted` features, the frame lengths and the status.

    `source` is audio [B,N], or a linear spectrogram [B,bins,F]. The STFT is real: [B,bins,F,2].
    """
    names = " ".join(wanted)
    outputs: Sequence[Tensor] = (
        _Features.apply(source, lengths, options, names)
        if needs_gradient(source)
        else _forward(source, lengths, options, names, False)
    )
    return outputs


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: Tensor, lengths: Tensor | None, options: str, names: str) -> Any:
        *outputs, levels = _forward(source, lengths, options, names, True)
        ctx.save_for_backward(source, lengths, levels)
        ctx.options, ctx.names = options, names
        return tuple(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        source, lengths, levels = ctx.saved_tensors
        result = _backward(source, lengths, ctx.options, ctx.names, [*gradients[:-2], levels])
        return result.to(source.dtype), None, None, None


def _level_rows(options: str, names: str) -> int:
    """The rows that a second pass needs, for a dynamic range or for MFCCs. It is 0 with neither."""
    p, wanted = plan(options), names.split()
    if not (p.has_range or (p.n_mfcc > 0 and "mfcc" in wanted)):
        return 0
    return p.n_mels + (p.n_fft // 2 + 1 if p.compress_linear and "linear" in wanted else 0)


def _cost(source: Tensor, lengths: Tensor | None, options: str, names: str, _: object) -> Cost:
    return Cost(2 if _level_rows(options, names) else 1)


@operator(
    "features(Tensor source, Tensor? lengths, str options, str names, bool keeps_levels)"
    " -> Tensor[]",
    _cost,
)
def _forward(
    launch: Launch, source: Tensor, lengths: Tensor | None, options: str, names: str, keeps: bool
) -> list[Tensor]:
    p, shape, device = plan(options), source.shape, source.device
    batch, bins = shape[0], p.n_fft // 2 + 1
    frames = p.frames(shape[1]) if len(shape) == 2 else shape[2]
    found = {}
    for name in names.split():
        if name == "stft":  # In the layout that torch.stft gives.
            size, strides = (batch, bins, frames, 2), (2 * bins * frames, 2, 2 * bins, 1)
            found[name] = source.new_empty_strided(size, strides, dtype=torch.float32)
        else:
            rows = p.n_mels if name == "mel" else p.n_mfcc if name == "mfcc" else bins
            found[name] = torch.empty(batch, rows, frames, dtype=torch.float32, device=device)
    reports = (
        torch.empty(batch, dtype=torch.int32, device=device),
        torch.empty(batch, dtype=torch.int32, device=device),
    )
    outputs = [*found.values(), *reports]
    if keeps:
        rows = _level_rows(options, names)
        found["levels"] = source.new_empty(batch, rows, frames, dtype=torch.float32)
        outputs.append(found["levels"])
    launch(
        _native.features, device, p.native, source, lengths, tuple(map(found.get, _SLOTS)), *reports
    )
    return outputs


@operator(
    "features_backward(Tensor source, Tensor? lengths, str options, str names, Tensor[] given)"
    " -> Tensor",
    _cost,
)
def _backward(
    launch: Launch,
    source: Tensor,
    lengths: Tensor | None,
    options: str,
    names: str,
    given: list[Tensor],
) -> Tensor:
    result = source.new_empty(source.shape, dtype=torch.float32)
    slots = tuple(map(dict(zip([*names.split(), "levels"], given, strict=True)).get, _SLOTS))
    launch(
        _native.features_backward,
        source.device,
        plan(options).native,
        source,
        lengths,
        slots,
        result,
    )
    return result
