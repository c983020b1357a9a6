"""Checks a trainer's spectrogram function, and makes its replacement."""

import ast
import copy
import dataclasses
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.check import audit, proof
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported, Unusual
from fasttts._patch.rules.mel.formula import Formula, Inputs, formula_of
from fasttts._patch.rules.mel.fused import Fused
from fasttts._patch.rules.mel.terms import tables_of
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function

_PROBES = (2, 4357, 0.1), (3, 4608, 0.0), (3, 5001, 1e-6), (2, 4410, 1e-4), (2, 6144, 1.0)
"""Items, samples and the peak. The lengths suffice for the largest FFT that the kernel has."""
_USUAL = 4357
_SHORT = 5, 300, 700, 1300, 2500
"""These lengths try what a fork does with a clip that it cannot pad, or that has few frames."""
_LOUD = 30000.0
_LONGEST = 16384
_FIRST_PROCESS = os.getpid()


def _may_lack_autograd() -> bool:
    """A process that was forked after a backward pass on a GPU cannot make one of its own."""
    return os.getpid() != _FIRST_PROCESS


class Spectrogram(Replacement):
    """The first floating-point tensor is the audio or the linear spectrogram."""

    effect = "is one fused operation"
    operations = frozenset(
        """stft conv1d view_as_real conj abs norm vector_norm hypot linear clamp maximum minimum max
        min amax amin log2 log10 log1p masked_fill floor_divide std where gt ge lt le cpu
        """.split()  # noqa: SIM905
    )
    # Constants are read and not guessed, so this need only allow for the gradient of a magnitude
    # that is nearly zero.
    tolerance = 1e-3
    # `candidates` runs the audit, once it knows which masks and assertions it has accounted for.
    is_audited = False

    def __init__(self, forms: tuple[bool, ...], first: int) -> None:
        """`forms` says what to try, in order: True for audio, and False for a spectrogram.

        `first` is the position of the first argument that is not the instance.
        """
        super().__init__()
        self._forms = forms
        self.fixed_axes = () if forms[0] else ((first, -2),)

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        needs_own_check = _may_lack_autograd() and any(
            isinstance(each, Tensor) and each.requires_grad for each in arguments
        )
        return *super().kind_of(arguments), needs_own_check

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        errors = []
        for form in self._forms:
            site = copy.copy(self)
            site._forms = (form,)
            try:
                return site._prove(original, given)
            except Unsupported as error:
                errors.append(error)
        raise next((each for each in errors if "raised" not in str(each)), errors[0])

    def _prove(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        try:
            return proof.prove(self, original, given)
        except Unsupported as error:
            if not str(error).startswith("in 16 bits, its own code raised"):
                raise
        # PyTorch has no transform for bfloat16. The kernel takes it, and gives float32.
        source = self._inputs_of(given).source
        wide = *given[:source], given[source].float(), *given[source + 1 :]
        with torch.autocast(wide[source].device.type, enabled=False):
            return proof.prove(self, original, wide)

    def _inputs_of(self, given: Arguments) -> Inputs:
        tensors = {index: each for index, each in enumerate(given) if isinstance(each, Tensor)}
        source = next((i for i, x in tensors.items() if x.is_floating_point() and x.dim()), None)
        lengths = [i for i, x in tensors.items() if not x.is_floating_point()]
        if source is None or len(lengths) > 1 or any(tensors[i].dim() != 1 for i in lengths):
            raise Unsupported("it was not given a floating-point tensor, with or without lengths")
        shape, is_audio = tensors[source].shape, self._forms[0]
        if len(shape) > 3 or (shape[1:-1] not in ((), (1,)) if is_audio else len(shape) < 2):
            wanted = "[N], [B,N] or [B,1,N]" if is_audio else "[bins,F] or [B,bins,F]"
            raise Unsupported(f"its input has shape {list(shape)}, and not {wanted}")
        return Inputs(source, next(iter(lengths), None), is_audio)

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        inputs = self._inputs_of(given)
        like = given[inputs.source]
        inner = like.shape[1:-1] if inputs.is_audio else like.shape[-2:-1]
        has_batch = like.dim() > len(inner) + 1
        has_gradient = like.requires_grad or not _may_lack_autograd()

        def probe(items: int, length: int, peak: float) -> Arguments:
            length = length if inputs.is_audio else length % 19 + 2
            values = draw.normal(*[items] * has_batch, *inner, length)
            values = (values / 3).clamp(-1, 1) * peak if inputs.is_audio else values.abs() * peak
            made = list(given)
            made[inputs.source] = draw.like(like, values, has_gradient)
            if inputs.lengths is not None:
                lengths = [length, length // 2, 3][:items] if items > 1 else [length // 2]
                made[inputs.lengths] = draw.like(given[inputs.lengths], lengths)
            return tuple(made)

        # Some functions take only one clip, or only several.
        is_single = not has_batch or len(like) == 1
        usual, other = (1, 3) if is_single else (2, 1)
        yield probe(usual, _USUAL, 0.1)  # It fills the caches, and the next is the same size.
        for items, length, peak in _PROBES:
            yield probe(1 if is_single else items, length, peak)
        yield Unusual(probe(other, _USUAL + 1, 0.3))
        yield Unusual(probe(usual, _USUAL, _LOUD))
        for length in (*_SHORT, min(like.shape[-1], _LONGEST)) if inputs.is_audio else ():
            yield Unusual(probe(usual, length, 0.1))

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        inputs, tables = self._inputs_of(given), tables_of(runs)
        lengths = [run.arguments[inputs.source].shape[-1] for run in runs]
        pairs = list(zip(lengths, runs, strict=True))
        short = {length: run for length, run in pairs if inputs.is_audio and length < _USUAL}
        # The first run may fill the trainer's caches, so its tables have no place yet.
        usual = [run for length, run in pairs[1:] if length not in short]
        steps = set().union(*(run.steps for run in (runs[0], *usual)))
        for mode in ("reflect", "constant"):
            formulas = [formula_of(run, inputs, tables, mode) for run in usual]
            self._audit(runs, formulas[0])
            key = formulas[0].key()
            if any(each.key() != key for each in formulas):
                raise Unsupported("its steps depend on the size of its input")
            # Clips are served down to the shortest probe that the fork treated like any other.
            shortest = _USUAL if inputs.is_audio else 1
            for length in sorted({*_SHORT, *short}, reverse=True) if inputs.is_audio else ():
                run = short.get(length)
                if run is None or not run.steps <= steps:
                    break
                if formula_of(run, inputs, tables, mode).key() != key:
                    break
                shortest = length
            yield _noting_lengths(Fused(formulas, inputs, shortest), runs[-1], inputs)
            if not any(each.name == "numpy" for each in runs[-1].operations):
                break

    def _audit(self, runs: list[Run], formula: Formula) -> None:
        known, transform = self.operations, formula.transform
        if transform and len(transform.outputs) == 2:
            known |= {"numpy"}
        runs = [_without_masks(run, formula) for run in runs] if formula.masks else runs
        assertions = len({read.statement for read, _ in formula.conditions})
        if reason := (
            side_effect_in(dict.fromkeys(function for run in runs for function, _ in run.calls))
            or audit.unknown_operation_in(runs[1:], known, assertions)
            or audit.untried_branch_in(_without_builders(runs))
        ):
            raise Unsupported(reason)


def _without_builders(runs: list[Run]) -> list[Run]:
    """Leaves out the helpers that ran only once, to fill a cache whose contents are then read."""
    later = {function for run in runs[1:] for function, _ in run.calls}
    calls = [call for call in runs[0].calls if call[0] in later]
    return [dataclasses.replace(runs[0], calls=calls), *runs[1:]]


def _without_masks(run: Run, formula: Formula) -> Run:
    """Leaves out the helpers that make masks from lengths, whose outcome the probes show."""
    terms = (term for mask in formula.masks for term in mask.tree())
    made = {term.operation.statement for term in terms if term.operation}
    used = {term.operation.statement for term in formula.result.tree() if term.operation}
    functions = {function for function, _ in run.calls}
    sources = {each.source for each in functions if not made.isdisjoint(each.nodes)}
    helpers = {each for each in functions if each.source in sources and used.isdisjoint(each.nodes)}
    nodes = {node for each in helpers for node in each.nodes}
    return dataclasses.replace(
        run,
        operations=[each for each in run.operations if each.statement not in nodes],
        calls=[call for call in run.calls if call[0] not in helpers],
    )


def _length_noted_in(function: Function) -> ast.Attribute | None:
    """Tacotron's `STFT.transform` keeps its input's length in `self.num_samples`."""
    for node in function.nodes if "forward_basis" in function.attributes else ():
        if isinstance(node, ast.Attribute) and node.attr == "num_samples":
            return node if isinstance(node.ctx, ast.Store) else None
    return None


def side_effect_in(functions: Iterable[Function]) -> str:
    """The audit's search, apart from the one write that the replacement makes too."""
    copies = []
    for function in functions:
        noted = _length_noted_in(function)
        copies.append(copy.copy(function))
        copies[-1].nodes = [node for node in function.nodes if node is not noted]
    return audit.side_effect_in(copies)


def _noting_lengths(fused: Fused, run: Run, inputs: Inputs) -> Callable[..., Any]:
    owners = [next(iter(given.values())) for each, given in run.calls if _length_noted_in(each)]
    if not owners:
        return fused
    modules = run.arguments[0].named_modules() if hasattr(run.arguments[0], "_modules") else ()
    path = next((name for name, module in modules if module is owners[0]), None)
    if path is None:
        raise Unsupported("it writes to num_samples of a module that is not its own")

    def serve(*arguments: Any) -> Any:
        arguments[0].get_submodule(path).num_samples = arguments[inputs.source].shape[-1]
        return fused(*arguments)

    return serve
