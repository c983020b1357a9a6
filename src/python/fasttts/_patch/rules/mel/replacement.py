"""Checks a trainer's spectrogram function, and makes its replacement."""

import ast
import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from torch import Tensor

from fasttts._patch.check import audit, proof
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported, Unusual
from fasttts._patch.rules.mel.formula import Formula, Inputs, formula_of
from fasttts._patch.rules.mel.fused import Fused
from fasttts._patch.rules.mel.terms import tables_of
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function

_SHORT = 5, 700
"""These lengths try what a fork does with a clip that it cannot pad, or that has few frames."""
_PROBES = (2, 4357, 0.1), (1, 4608, 0.0), (3, 5001, 1e-6), (1, 4410, 1e-4), (2, 6144, 1.0)
"""Items, samples and the peak. The lengths suffice for the largest FFT that the kernel has."""
_LOUD = 30000.0
_LONGEST = 16384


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

    def __init__(self, forms: tuple[bool, ...]) -> None:
        """`forms` says what to try, in order: True for audio, and False for a spectrogram."""
        super().__init__()
        self._forms = forms

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        """A call with no gradient is checked with none, since a forked worker has no autograd."""
        gradients = [each.requires_grad for each in arguments if isinstance(each, Tensor)]
        return *super().kind_of(arguments), *gradients

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        errors = []
        for form in self._forms:
            site = copy.copy(self)
            site._forms = (form,)
            try:
                return proof.prove(site, original, given)
            except Unsupported as error:
                errors.append(error)
        raise next((each for each in errors if "raised" not in str(each)), errors[0])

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

        def probe(items: int, length: int, peak: float) -> Arguments:
            values = draw.normal(*[items] * has_batch, *inner, length)
            values = (values / 3).clamp(-1, 1) * peak if inputs.is_audio else values.abs() * peak
            made = list(given)
            made[inputs.source] = draw.like(like, values, has_gradient=like.requires_grad)
            if inputs.lengths is not None:
                lengths = [length, length // 2, 3][:items]
                made[inputs.lengths] = draw.like(given[inputs.lengths], lengths)
            return tuple(made)

        # Some functions take only one clip, and so may fail on several.
        several: Any = Unusual if has_batch and len(like) == 1 else tuple
        yield probe(min(len(like), 2), min(like.shape[-1], _LONGEST) if inputs.is_audio else 9, 0.3)
        for items, length, peak in _PROBES:
            made = probe(items, length if inputs.is_audio else length % 19 + 2, peak)
            yield several(made) if items > 1 else made
        yield Unusual(probe(1, 4357 if inputs.is_audio else 8, _LOUD))
        if inputs.is_audio:
            yield from (Unusual(probe(1, length, 0.1)) for length in _SHORT)

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        inputs, tables = self._inputs_of(given), tables_of(runs)
        functions = dict.fromkeys(function for run in runs for function, _ in run.calls)
        if reason := side_effect_in(functions):
            raise Unsupported(reason)
        # The first run may fill the trainer's caches, so its tables have no place yet.
        short = [run for run in runs[1:] if run.arguments[inputs.source].shape[-1] in _SHORT]
        short = short if inputs.is_audio else []
        usual = [run for run in runs[1:] if not any(run is each for each in short)]
        for mode in ("reflect", "constant"):
            formulas = [formula_of(run, inputs, tables, mode) for run in usual]
            self._audit(runs, formulas[-1])
            key = formulas[-1].key()
            if any(each.key() != key for each in formulas):
                raise Unsupported("its steps depend on the size of its input")
            # What the fork does with a short clip may hold up to any length below the probes'.
            steps, shortest = set().union(*(run.steps for run in (runs[0], *usual))), 1
            for run in short:
                if not run.steps <= steps or formula_of(run, inputs, tables, mode).key() != key:
                    shortest = min(length for _, length, _ in _PROBES)
            yield _noting_lengths(Fused(formulas, inputs, shortest), runs[-1], inputs)
            if not any(each.name == "numpy" for each in runs[-1].operations):
                break

    def _audit(self, runs: list[Run], formula: Formula) -> None:
        known, transform = self.operations, formula.transform
        if transform and len(transform.outputs) == 2:
            known |= {"numpy"}
        runs = [_without_masks(run, formula) for run in runs] if formula.masks else runs
        assertions = len({read.statement for read, _ in formula.conditions})
        reason = audit.unknown_operation_in(runs, known, assertions)
        if reason := reason or audit.untried_branch_in(runs):
            raise Unsupported(reason)


def _without_masks(run: Run, formula: Formula) -> Run:
    """Leaves out the helpers that make masks from lengths, whose outcome the probes show."""
    made = {term.operation.statement for term in formula.masks if term.operation}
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
