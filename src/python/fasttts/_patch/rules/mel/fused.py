"""Computes a trainer's formula with one fused operation, and then whatever has no option there."""

import array
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.check.runs import Arguments
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.mel.formula import Formula, Inputs
from fasttts._patch.rules.mel.held import Gone, stamp_of
from fasttts._patch.rules.mel.terms import GIVEN, Term
from fasttts._patch.rules.mel.transform import Padding, Transform, is_fourier
from fasttts._spectrogram import options
from fasttts._spectrogram.features import features
from fasttts._spectrogram.plans import pad_of, plan

_MAX_PLANS = 8
_MODES = {"reflect": "reflect", "constant": "zeros"}


class _Prepared(NamedTuple):
    text: str
    window: Tensor | None
    bank: Tensor | None
    kept: object
    """The plan lives as long as this does, and the tables keep their ids."""


def _is_live(table: Term | None) -> bool:
    return table is not None and any(each.is_live for each in table.held)


def _framing(transform: Transform) -> tuple[dict[str, Any], list[Padding]]:
    """The options for the framing, and the paddings that must be added before the kernel."""
    sizes: dict[str, Any] = {"n_fft": transform.n_fft, "hop_length": transform.hop_length}
    if transform.paddings:
        *others, last = transform.paddings
        for padding in ("centre", "hifigan"):
            pad = pad_of(options.encode(**sizes, padding=padding, n_mels=0))
            if last.left == last.right == pad and last.mode in _MODES:
                return sizes | {"padding": padding, "pad_mode": _MODES[last.mode]}, others
    return sizes | {"padding": "none"}, transform.paddings


def _shortest(transform: Transform) -> int:
    """The fewest samples that PyTorch can pad and transform."""
    added, least = 0, 1
    for left, right, mode in transform.paddings:
        if mode != "constant":
            least = max(least, max(left, right) + 1 - added)
        added += left + right
    return max(least, transform.n_fft - added)


class Kernel:
    """The fused part. A table that may change at any time is passed to it in every call.

    Any other is copied into a plan, which is made again if the tensor is replaced or written to.
    """

    def __init__(self, formula: Formula) -> None:
        transform, steps = formula.transform, formula.steps
        window, bank = transform.window if transform else None, steps.bank
        self._window = window.compiled() if window else None
        self._bank = bank.compiled() if bank else None
        self._is_live = _is_live(window), _is_live(bank)
        self._is_convolution = window is not None and window.value.dim() == 3
        self._has_bins_first, self._is_cpu = steps.bank_has_bins_first, formula.source.value.is_cpu
        self._held = [
            held
            for table in (window, bank)
            if table and (not _is_live(table) or table.value.dim() == 3)
            for held in table.held
        ]
        self._plans: dict[Hashable, _Prepared] = {}
        self._output = ("mel",) if bank else ("linear",)
        self.bins = bank.value.shape[not self._has_bins_first] if bank else 0
        if transform:
            self._options, self._paddings = _framing(transform)
            self._gain, self._least = transform.gain, _shortest(transform)
        else:
            self._options = {"n_fft": 2 * self.bins - 2, "hop_length": 1}
            self._paddings, self._gain, self._least = [], 1.0, 1
        has_log = steps.stage == "level"
        self._options |= steps.options | {
            "n_mels": bank.value.shape[self._has_bins_first] if bank else 0,
            "log": "natural" if has_log else "none",
            "compress_linear": has_log and not bank,
        }

    def __call__(self, source: Tensor, arguments: Arguments) -> Tensor:
        if source.shape[-1] < self._least:
            raise Gone
        # A graph is made just after a check, and keeps the plan for the tables of that time.
        prepared = self._latest if is_compiling() else self._current(arguments)
        if not prepared.text:
            raise Gone
        window = self._window_in(arguments) if self._is_live[0] else prepared.window
        bank = self._bank_in(arguments) if self._is_live[1] else prepared.bank
        for left, right, mode in self._paddings:
            source = functional.pad(source, (left, right), mode)
        return features(source, None, prepared.text, self._output, "", window, bank)[0]

    def _current(self, arguments: Arguments) -> _Prepared:
        tables = [each.fetch(arguments) for each in self._held]
        stamp = tuple([stamp_of(each) for each in tables])
        if (prepared := self._plans.get(stamp)) is None:
            if len(self._plans) == _MAX_PLANS:
                self._plans.clear()
            prepared = self._latest = self._plans[stamp] = self._prepared(arguments, tables)
        return prepared

    def _window_in(self, arguments: Arguments) -> Tensor:
        """[n_fft]."""
        assert self._window is not None
        window: Tensor = self._window(arguments, {})
        window = window[0, 0] if self._is_convolution else window
        if margin := self._options["n_fft"] - len(window):
            window = functional.pad(window, (margin // 2, margin - margin // 2))
        return window if self._gain == 1 else window * self._gain

    def _bank_in(self, arguments: Arguments) -> Tensor:
        """[bins,n_mels]."""
        assert self._bank is not None
        bank: Tensor = self._bank(arguments, {})
        return bank if self._has_bins_first else bank.T

    @torch.inference_mode(False)
    def _prepared(self, arguments: Arguments, kept: list[Tensor]) -> _Prepared:
        if self._window and self._is_convolution and not is_fourier(self._window(arguments, {})):
            return _Prepared("", None, None, kept)
        window = self._window_in(arguments) if self._window and not self._is_live[0] else None
        bank = self._bank_in(arguments) if self._bank and not self._is_live[1] else None
        if self._is_cpu and any(self._is_live):  # A plan is then found by the bytes of both tables.
            text = options.encode(
                **self._options, **({"bank": options.GIVEN} if self._bank else {})
            )
            return _Prepared(text, window, None if bank is None else bank.contiguous(), kept)
        given = {"window": window, "bank": None if bank is None else bank.T}
        tables = {
            n: array.array("f", t.flatten().tolist()) for n, t in given.items() if t is not None
        }
        text = options.encode(**self._options, **{n: options.digest(t) for n, t in tables.items()})
        return _Prepared(text, None, None, (plan(text, list(tables.values())), kept))


class Fused:
    """Serves the calls of one kind. It declines any that the probes did not stand for."""

    def __init__(self, formulas: list[Formula], inputs: Inputs, shortest: int) -> None:
        formula = formulas[-1]
        transform, end = formula.transform, formula.steps.end
        self._inputs, self._shortest, self._kernel = inputs, shortest, Kernel(formula)
        self._source = (transform.audio if transform else formula.source).compiled()
        self._rest, self._is_transposed = formula.result.compiled(end), formula.steps.is_transposed
        self._conditions = [(term.compiled(), read.result) for read, term in formula.conditions]
        self._is_detached = formula.source.value.requires_grad and not end.value.requires_grad
        self._is_contiguous = all(each.result.value.is_contiguous() for each in formulas)
        self._axes = {
            _is_single(each.source.value): each.steps.end.value.dim() for each in formulas
        }
        """For one clip and for several, how many axes the spectrogram has."""
        self._is_pair = formula.is_pair
        self._frames = formula.frames.compiled() if formula.frames else None
        self._filler = _filler_of(formulas) if formula.masks else None

    def __call__(self, *arguments: Any) -> Any:
        given = arguments[self._inputs.source]
        if given.shape[-1] < self._shortest or not given.numel():
            return NotImplemented
        try:
            if not torch.is_autocast_enabled(given.device.type):
                return self._compute(given, arguments)
            with torch.autocast(given.device.type, enabled=False):
                return self._compute(given, arguments)
        except Gone:
            return NotImplemented

    def _compute(self, given: Tensor, arguments: Arguments) -> Any:
        for condition, outcome in self._conditions:
            found = condition(arguments, {})
            try:
                torch._assert_async(found if outcome else found.logical_not())
            except RuntimeError:  # On the CPU it fails at once, and the trainer's error can follow.
                return NotImplemented
        source = self._source(arguments, {})
        source = source.detach() if self._is_detached else source
        if self._inputs.is_audio:
            axes = self._axes.get(_is_single(given))
            if axes is None or (given.dim() == 3 and given.shape[1] != 1):
                return NotImplemented
            source = source if source.dim() == 2 else source.reshape(-1, source.shape[-1])
        elif (axes := given.dim()) == 2:
            source = source[None]
        if not self._inputs.is_audio and source.shape[1] != self._kernel.bins:
            return NotImplemented
        found = self._kernel(source, arguments)
        found = found[0] if axes == 2 else found[:, None] if axes == 4 else found
        found = self._rest(arguments, {GIVEN: found.mT if self._is_transposed else found})
        frames = self._frames(arguments, {}) if self._frames else None
        if frames is not None and self._filler is not None:
            steps = torch.arange(found.shape[1], device=found.device)
            has_ended = steps >= frames[:, None].to(found.device)
            found = found.masked_fill(has_ended[..., None], self._filler)
        found = found.contiguous() if self._is_contiguous else found
        return (found, frames) if self._is_pair else found


def _is_single(audio: Tensor) -> bool:
    return audio.numel() == audio.shape[-1]


def _filler_of(formulas: list[Formula]) -> float:
    """What a result [B,F,C] has in a frame that is past its clip's end."""
    for formula in formulas:
        assert formula.frames is not None
        values = formula.result.value.detach()
        if formula.frames.value[-1] < values.shape[1]:
            return float(values[-1, -1, 0])
    return 0.0
