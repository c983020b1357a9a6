"""All that one recorded run shows of a trainer's spectrogram."""

import ast
import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from torch import Tensor

from fasttts._patch.check.runs import Operation, Run, Unsupported
from fasttts._patch.rules.mel import transform as fourier
from fasttts._patch.rules.mel.held import Held
from fasttts._patch.rules.mel.steps import Steps, steps_from
from fasttts._patch.rules.mel.terms import Term, Terms
from fasttts._spectrogram.plans import is_too_large

_FRAME_BY_FRAME = fourier.TRANSPOSES | frozenset(
    {"add", "sub", "mul", "div", "pow", "sqrt", "clamp", "log", "log2", "log10", "matmul", "to"}
)


class Inputs(NamedTuple):
    """The positions of a function's arguments."""

    source: int
    lengths: int | None
    is_audio: bool
    """Whether the source is audio, and not a linear spectrogram."""


@dataclasses.dataclass
class Formula:
    source: Term
    transform: fourier.Transform | None
    steps: Steps
    result: Term
    """What lies between `steps.end` and this is computed as the trainer does it."""
    is_pair: bool
    """Whether it returns the number of frames too, or None in its place, as ESPnet does."""
    frames: Term | None
    masks: list[Term]
    """The masks with which it fills each clip's extra frames."""
    conditions: list[tuple[Operation, Term]]
    """The tests of the audio on which it would raise an error."""

    def key(self) -> Hashable:
        t, steps = self.transform, self.steps
        sizes = t and (t.audio.key(), *t.paddings, t.n_fft, t.hop_length, t.window.key(), t.gain)
        fused = *steps.options.items(), steps.is_transposed, steps.bank and steps.bank.key()
        tests = [term.key() for _, term in self.conditions]
        rest = self.result.key(steps.end), self.frames and self.frames.key(), bool(self.masks)
        return sizes, fused, rest, self.is_pair, *tests


def formula_of(run: Run, inputs: Inputs, tables: dict[Hashable, Held], mode: str) -> Formula:
    """`mode` is the padding to suppose where the run does not show it."""
    terms = Terms(run, [each for each in inputs[:2] if each is not None], tables)
    is_pair = type(run.result) is tuple and len(run.result) == 2
    values, counts = run.result if is_pair else (run.result, None)
    if not isinstance(values, Tensor) or not isinstance(counts, Tensor | None):
        raise Unsupported("it returns something other than a spectrogram")
    result, frames = terms.of(values), None if counts is None else terms.of(counts)
    source, masks = Term("input", run.arguments[inputs.source], inputs.source), []
    if frames is not None:
        if {each.origin for each in frames.tree() if each.name == "input"} != {inputs.lengths}:
            raise Unsupported("its second result is not a number of frames for each length")
        masks = _set_masks_aside(result)

    tree = result.tree()
    transform = fourier.transform_in(tree) or fourier.transform_by_librosa(run, tree, source, mode)
    # The kernel's sparse bank is built on the host, so one that may change must be there already.
    # With lengths the trainer is ESPnet, whose step then has the same operators on every device.
    fuses_live_bank = source.value.is_cpu and not is_pair
    if transform is None:
        start = next((each for each in tree if each.name == "input"), None)
        steps = start and steps_from(start, 1, tree, fuses_live_bank)
        if inputs.is_audio or not steps or not steps.bank or steps.options["power"] != 1:
            raise Unsupported("it has no Fourier transform or bank that the kernel can take")
        if steps.options.keys() & {"power_floor", "magnitude_epsilon"}:
            raise Unsupported("it changes the spectrogram before it applies the bank")
    else:
        if is_too_large(transform.n_fft, transform.hop_length):
            raise Unsupported("its sizes are beyond the kernel's limits")
        if transform.window.varies:
            raise Unsupported("its window depends on the audio")
        steps = steps_from(*fourier.magnitude_in(tree, transform), tree, fuses_live_bank)
        if not set(transform.outputs).isdisjoint(result.tree(steps.end)):
            raise Unsupported("it uses the spectrum's phase")
    _require_accounted_for(run, result, steps.end, masks)
    conditions = [(read, term) for read, term in terms.reads if _is_condition(read, term)]
    return Formula(source, transform, steps, result, is_pair, frames, masks, conditions)


def _set_masks_aside(result: Term) -> list[Term]:
    """Takes each `masked_fill` out of the expression, since one at the end has the same effect."""
    masks = []
    for term in result.tree():
        if term.name == "masked_fill" and len(term.inputs) == 2:
            masks.append(term.inputs[1])
            term.name, term.origin, term.options = "contiguous", _itself, {}
            term.arguments, term.inputs = term.arguments[:1], term.inputs[:1]
    return masks


def _itself(tensor: Tensor) -> Tensor:
    return tensor


def _require_accounted_for(run: Run, result: Term, end: Term, masks: list[Term]) -> None:
    tree, rest = result.tree(), result.tree(end)
    if any(each.name == "held" and each.value.requires_grad for each in tree):
        raise Unsupported("it has a window, a bank or another tensor that is being trained")
    names = {each.name for each in rest if each.varies and each is not end}
    if masks and not names <= _FRAME_BY_FRAME | {"contiguous"}:
        raise Unsupported("its padding may affect the frames within a clip")
    # A write through a view, or to some elements, is no part of any expression.
    known = {each.operation for each in tree}
    storages = {each.value.untyped_storage().data_ptr() for each in tree if each.varies}
    for operation in run.operations:
        is_unknown = operation.is_in_place and operation not in known
        if is_unknown and operation.inputs[0].untyped_storage().data_ptr() in storages:
            raise Unsupported("it overwrites a part of the audio or of the spectrogram")


def _is_condition(read: Operation, term: Term) -> bool:
    """Whether the opposite outcome of this read is sure to raise an error."""
    match read.statement:
        case ast.Assert(test=test):
            joins: type = ast.And
        case ast.If(test=test, body=[*_, ast.Raise()], orelse=[]):
            joins = ast.Or
        case _:
            return False
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joins) else [test]
    for node in (node for part in parts for node in ast.walk(part)):
        is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
        if is_chain or isinstance(node, ast.BoolOp | ast.IfExp):
            return False
    return not any(each.name in ("stft", "conv1d") for each in term.tree())
