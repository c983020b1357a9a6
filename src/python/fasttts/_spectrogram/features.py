"""The operators behind every spectrogram."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, operator
from fasttts._calling import State, call
from fasttts._operation import operation
from fasttts._spectrogram import plain
from fasttts._spectrogram.options import NAMES
from fasttts._spectrogram.plans import Plan, plan, plan_with

_NO_SLOTS: list[Tensor | None] = [None] * (len(NAMES) + 1)
"""The native functions take a tensor or None for each of `NAMES`, and last for the levels."""


def features(
    source: Tensor,
    lengths: Tensor | None,
    options: str,
    wanted: Sequence[str],
    warns_as: str = "",
    window: Tensor | None = None,
    bank: Tensor | None = None,
) -> Sequence[Tensor]:
    """Returns the `wanted` features, the frame lengths and the status.

    `source` is audio [B,N], or a linear spectrogram [B,bins,F]. The STFT is real: [B,bins,F,2].
    A `window` [n_fft] on any device, and a `bank` [bins,n_mels] on the CPU, take the place of the
    plan's.
    """
    outputs = _features(source, lengths, window, bank, options, " ".join(wanted), warns_as)
    if source.requires_grad and not torch.compiler.is_compiling():
        node = outputs[0].grad_fn
        if node is not None:  # The graph holds the plan, since the module may be freed first.
            node.metadata["plan"] = plan(options)  # type: ignore[index]
    return outputs


def _cost(window: Tensor | None, options: str, names: str) -> Cost:
    scales_window = window is not None and not window.is_cpu
    return Cost(1 + bool(plan(options).level_rows(names)) + scales_window)


def _tables(
    p: Plan, options: str, window: Tensor | None, bank: Tensor | None
) -> tuple[State, Tensor | None]:
    """Returns the native plan, and the window if it is on a GPU, where the kernel reads it."""
    if window is not None and not window.is_cpu:
        return p.native, window.float() * _native.window_gain(len(window))
    if window is None and bank is None:
        return p.native, None
    return plan_with(options, window, bank).native, None


@operator("features", _cost)
def _forward_kernel(
    launch: Launch,
    source: Tensor,
    lengths: Tensor | None,
    window: Tensor | None,
    bank: Tensor | None,
    options: str,
    names: str,
    keeps_levels: bool,
    warns_as: str,
) -> list[Tensor]:
    p, shape = plan(options), source.shape
    batch, bins = shape[0], p.bins
    frames = p.frames(shape[1]) if len(shape) == 2 else shape[2]
    outputs, slots = [], _NO_SLOTS.copy()
    if keeps_levels:
        rows = p.level_rows(names)
        outputs.append(source.new_empty(batch, rows, frames, dtype=torch.float32))
        slots[-1] = outputs[0] if rows else None
    for name in names.split():
        if name == "stft":  # It has the layout that torch.stft gives.
            size, strides = (batch, bins, frames, 2), (2 * bins * frames, 2, 2 * bins, 1)
            output = source.new_empty_strided(size, strides, dtype=torch.float32)
        else:
            output = source.new_empty(batch, p.rows[name], frames, dtype=torch.float32)
        slots[NAMES.index(name)] = output
        outputs.append(output)
    frame_lengths = source.new_empty(batch, dtype=torch.int32)
    reports = frame_lengths, frame_lengths.new_empty(batch)  # The second is the status.
    if launch is call:
        native, window = _tables(p, options, window, bank)
        call(
            _native.features, source.device, native, source, lengths, window, tuple(slots), *reports
        )
    return [*outputs, *reports]


@operator("features_backward", _cost)
def _backward_kernel(
    launch: Launch,
    source: Tensor,
    lengths: Tensor | None,
    window: Tensor | None,
    bank: Tensor | None,
    options: str,
    names: str,
    given: list[Tensor],
) -> Tensor:
    """`given` has the gradient of each named feature, and then the forward pass's levels."""
    result = source.new_empty(source.shape, dtype=torch.float32)
    if launch is call:
        native, window = _tables(plan(options), options, window, bank)
        slots = _NO_SLOTS.copy()
        slots[-1] = given[-1] if given[-1].numel() else None
        for name, gradient in zip(names.split(), given[:-1], strict=True):
            slots[NAMES.index(name)] = gradient
        arguments = native, source, lengths, window, tuple(slots), result
        call(_native.features_backward, source.device, *arguments)
    return result


def _backward(
    source: Tensor,
    lengths: Tensor | None,
    window: Tensor | None,
    bank: Tensor | None,
    options: str,
    names: str,
    levels: Tensor,
    gradients: Sequence[Tensor],
) -> Tensor:
    given = [*gradients[:-2], levels]  # The last two outputs are the frame lengths and the status.
    result = _backward_kernel(source, lengths, window, bank, options, names, given)
    return result if source.dtype is torch.float32 else result.to(source.dtype)


@operation(
    plain.features, _backward, differentiable=("source",), outputs=("_window", "_bank", "_levels")
)
def _features(
    source: Tensor,
    lengths: Tensor | None,
    window: Tensor | None,
    bank: Tensor | None,
    options: str,
    names: str,
    warns_as: str,
    saves: bool,
) -> Sequence[Tensor | None]:
    outputs = _forward_kernel(source, lengths, window, bank, options, names, saves, warns_as)
    if not saves:
        return None, None, None, *outputs
    # The tables are copied, since `DistributedDataParallel` overwrites buffers in every step.
    window = None if window is None else window.clone()
    return window, None if bank is None else bank.clone(), *outputs
