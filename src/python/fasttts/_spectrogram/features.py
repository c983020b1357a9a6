"""The operators behind every spectrogram."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, State, call, operator
from fasttts._plain import gradients_by, needs_gradient, needs_plain, needs_plain_backward
from fasttts._spectrogram import plain
from fasttts._spectrogram.plans import plan, plan_with

NAMES = ("mel", "linear", "stft", "mfcc")
_SLOTS = (*NAMES, "levels")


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
    plan's. They have no gradients.
    """
    arguments = source, lengths, window, bank, options, " ".join(wanted)
    outputs: Sequence[Tensor]
    if needs_plain(source):
        outputs = plain.features(*arguments, warns_as)
    elif needs_gradient(source):
        outputs = _Features.apply(*arguments, warns_as)
    else:
        outputs = _forward(*arguments, False, warns_as)
    return outputs


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        lengths: Tensor | None,
        window: Tensor | None,
        bank: Tensor | None,
        options: str,
        names: str,
        warns_as: str,
    ) -> Any:
        levels, *outputs = _forward(source, lengths, window, bank, options, names, True, warns_as)
        # Copies, since `DistributedDataParallel` overwrites buffers in every forward pass.
        tables = [table if table is None else table.clone() for table in (window, bank)]
        ctx.save_for_backward(source, lengths, *tables, levels)
        ctx.options, ctx.names = options, names
        if not torch.compiler.is_compiling():
            ctx.plan = plan(options)  # The module may end before the backward pass.
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        *tensors, levels = ctx.saved_tensors
        arguments = *tensors, ctx.options, ctx.names
        if needs_plain_backward(*gradients):
            result = gradients_by(plain.features, arguments, [True], gradients[:-2])[0]
        else:
            result = _backward(*arguments, [*gradients[:-2], levels]).to(tensors[0].dtype)
        return result, None, None, None, None, None, None


def _cost(*arguments: Any) -> Cost:
    scales_window = arguments[2] is not None and not arguments[2].is_cpu
    return Cost(1 + bool(plan(arguments[4]).level_rows(arguments[5])) + scales_window)


def _tables(
    options: str, window: Tensor | None, bank: Tensor | None
) -> tuple[State, Tensor | None]:
    """The native plan, and a window for the kernel to read where it lies on a GPU."""
    if window is not None and not window.is_cpu:
        return plan(options).native, window.float() * _native.window_gain(len(window))
    if window is None and bank is None:
        return plan(options).native, None
    return plan_with(options, window, bank).native, None


_ARGUMENTS = "Tensor source, Tensor? lengths, Tensor? window, Tensor? bank, str options, str names"


@operator(f"features({_ARGUMENTS}, bool keeps_levels, str warns_as) -> Tensor[]", _cost)
def _forward(launch: Launch, *arguments: Any) -> list[Tensor]:
    source, lengths, window, bank, options, names, keeps = arguments
    p, shape, device = plan(options), source.shape, source.device
    batch, bins = shape[0], p.bins
    frames = p.frames(shape[1]) if len(shape) == 2 else shape[2]
    found = {}
    for name in names.split():
        if name == "stft":  # In the layout that torch.stft gives.
            size, strides = (batch, bins, frames, 2), (2 * bins * frames, 2, 2 * bins, 1)
            found[name] = source.new_empty_strided(size, strides, dtype=torch.float32)
        else:
            found[name] = torch.empty(
                batch, p.rows[name], frames, dtype=torch.float32, device=device
            )
    reports = (
        torch.empty(batch, dtype=torch.int32, device=device),
        torch.empty(batch, dtype=torch.int32, device=device),
    )
    outputs = [*found.values(), *reports]
    if keeps:
        rows = p.level_rows(names)
        found["levels"] = source.new_empty(batch, rows, frames, dtype=torch.float32)
        outputs.insert(0, found["levels"])
    slots = tuple(map(found.get, _SLOTS))
    if launch is call:
        native, window = _tables(options, window, bank)
        call(_native.features, device, native, source, lengths, window, slots, *reports)
    return outputs


@operator(f"features_backward({_ARGUMENTS}, Tensor[] given) -> Tensor", _cost)
def _backward(launch: Launch, *arguments: Any) -> Tensor:
    source, lengths, window, bank, options, names, given = arguments
    result: Tensor = source.new_empty(source.shape, dtype=torch.float32)
    slots = tuple(map(dict(zip([*names.split(), "levels"], given, strict=True)).get, _SLOTS))
    if launch is call:
        native, window = _tables(options, window, bank)
        call(
            _native.features_backward, source.device, native, source, lengths, window, slots, result
        )
    return result
