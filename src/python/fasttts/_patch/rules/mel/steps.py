"""Turns the steps after a magnitude into the options of our spectrogram, for as far as they fit."""

import dataclasses
import math
import numbers
from typing import Any

from fasttts import _native
from fasttts._patch.rules.mel.terms import Term
from fasttts._patch.rules.mel.transform import TRANSPOSES, is_neutral

_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}
_LEAST = 1e-37
"""The floor of a logarithm that has only an offset. It is close to the least float32."""


@dataclasses.dataclass
class Steps:
    """What one fused operation can compute. The stages are in the order of `Mel`'s formula."""

    end: Term
    options: dict[str, Any]
    is_transposed: bool
    stage: str = "magnitude"
    bank: Term | None = None
    bank_has_bins_first: bool = False
    gain: float = 1.0
    """What multiplies the argument of a logarithm that is yet to come."""

    def take(self, term: Term, fuses_live_bank: bool) -> bool:
        """Adds the step that follows `end`, if there is an option for it."""
        step = _step_of(term, self.end)
        if term.name in TRANSPOSES:
            self.is_transposed = not self.is_transposed
        elif term.name in ("matmul", "mm", "linear"):
            if not self._take_bank(term, fuses_live_bank):
                return False
        elif not is_neutral(term) and step != ("pow", 1) and step != ("mul", 1):
            takers = self._take_magnitude, self._take_logarithm, self._take_scale
            if step is None or not any(take(*step) for take in takers):
                return False
        self.end = term
        return True

    def _take_magnitude(self, name: str, number: float) -> bool:
        options = self.options
        if self.stage != "magnitude" or number < 0:
            return False
        if name == "pow" and options["power"] * number in (1, 2):
            options["power"] = int(options["power"] * number)
        elif name == "add" and options["power"] == 2:
            options["magnitude_epsilon"] = options.get("magnitude_epsilon", 0) + number
        elif name == "at least" and options.keys() == {"power"} and options["power"] == 2:
            options["power_floor"] = number
        else:
            return False
        return True

    def _take_bank(self, term: Term, fuses_live_bank: bool) -> bool:
        if self.stage != "magnitude" or len(term.inputs) != 2:
            return False
        bank, spectrum = term.inputs[::-1] if self.is_transposed else term.inputs
        has_bins_first = self.is_transposed and term.name != "linear"
        if spectrum is not self.end or bank.varies or bank.value.dim() != 2:
            return False
        if bank.value.shape[has_bins_first] > _native.max_mels:
            return False
        if not fuses_live_bank and any(each.is_live for each in bank.held):
            return False
        self.stage, self.bank, self.bank_has_bins_first = "bank", bank, has_bins_first
        return True

    def _take_logarithm(self, name: str, number: float) -> bool:
        options = self.options
        if self.stage not in ("magnitude", "bank", "argument") or number <= 0:
            return False
        if name in ("add", "log1p") and "log_floor" not in options:
            added = number if name == "add" else 1
            options["log_offset"] = options.get("log_offset", 0) + added / self.gain
        elif name == "at least":
            options["log_floor"] = max(options.get("log_floor", _LEAST), number / self.gain)
        elif name == "mul":
            self.gain *= number
        elif name not in _BASES or name == "log1p":
            return False
        self.stage = "argument"
        if name in _BASES and ("log_floor" in options or "log_offset" in options):
            options.setdefault("log_floor", _LEAST)
            options |= {"scale": 1 / math.log(number), "shift": math.log(self.gain, number)}
            self.stage = "level"
            return True
        return name not in _BASES

    def _take_scale(self, name: str, number: float) -> bool:
        options = self.options
        if self.stage != "level":
            return False
        if name == "mul":
            options["scale"], options["shift"] = (number * options[n] for n in ("scale", "shift"))
        elif name == "add":
            options["shift"] += number
        return name in ("mul", "add")


def steps_from(start: Term, power: int, tree: list[Term], fuses_live_bank: bool) -> Steps:
    """Takes steps for as long as each value has one use, and the options describe it fully."""
    term, count = start, 0
    while term.inputs and term.name not in ("stft", "conv1d"):
        term, count = term.inputs[0], count + (term.name in TRANSPOSES)
    steps = Steps(start, {"power": power}, is_transposed=count % 2 == 1)
    complete = _copy_of(steps)
    while len(uses := [each for each in tree if steps.end in each.inputs]) == 1:
        if not steps.take(uses[0], fuses_live_bank):
            break
        if steps.stage != "argument":
            complete = _copy_of(steps)
    return complete


def _copy_of(steps: Steps) -> Steps:
    return dataclasses.replace(steps, options=dict(steps.options))


def _step_of(term: Term, operand: Term) -> tuple[str, float] | None:
    """An elementwise step, as a name and a number. A logarithm's number is its base."""
    name, spelling = term.name, getattr(term.origin, "__name__", "")
    others = [each for each in (*term.arguments, *term.options.values()) if each is not operand]
    others = [each for each in others if each is not None]
    if not others:
        fixed = {"sqrt": ("pow", 0.5), "square": ("pow", 2.0), "neg": ("mul", -1.0)}
        return (name, _BASES[name]) if name in _BASES else fixed.get(name)
    number = _number_of(others[0]) if len(others) == 1 else None
    if number is None or not math.isfinite(number) or "alpha" in term.options:
        return None
    if name in ("add", "mul"):
        return name, number
    if name == "maximum":
        return "at least", number
    if term.argument(0, "input") is not operand or spelling.startswith("__r"):
        return None
    if name == "clamp" and "max" not in spelling and term.argument(1, "min") is not None:
        return "at least", number
    if name == "div" and number != 0:
        return "mul", 1 / number
    return {"sub": ("add", -number), "pow": ("pow", number)}.get(name)


def _number_of(given: Any) -> float | None:
    if isinstance(given, Term) and given.value.dim() == 0 and not (given.varies or given.held):
        return float(given.value)
    return float(given) if isinstance(given, numbers.Real) else None
