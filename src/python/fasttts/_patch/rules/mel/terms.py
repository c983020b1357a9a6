"""A recorded run as expressions, which can be compared between probes and evaluated again."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from fasttts._patch.check.runs import Arguments, Operation, Run, tensors_in
from fasttts._patch.rules.mel.held import Held, locate, memory_of
from fasttts._plain import contents_of

Evaluate = Callable[[Arguments, dict[int, Any]], Any]
"""Takes a call's arguments and the values that are known so far, by the number of their term."""

GIVEN = -1
"""The number of the term whose value the caller supplies."""

_CASTS = frozenset({"to", "type", "type_as", "float", "cpu", "cuda"})


@dataclasses.dataclass(eq=False)
class Term:
    """A tensor, and how the trainer's code came by it."""

    name: str
    """An operation's name, or else "input", "held" or "constant"."""
    value: Tensor
    origin: Any = None
    """An input's position, a `Held`, or an operation's function."""
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    output: int | None = None
    """Which result it is, of an operation that has several."""
    operation: Operation | None = None

    @functools.cached_property
    def inputs(self) -> list["Term"]:
        leaves = tree_leaves((self.arguments, self.options))
        return [leaf for leaf in leaves if isinstance(leaf, Term)]

    @functools.cached_property
    def varies(self) -> bool:
        """Whether it depends on the probe."""
        return self.name == "input" or any(each.varies for each in self.inputs)

    @functools.cached_property
    def held(self) -> list[Held]:
        return [each.origin for each in self.tree() if each.name == "held"]

    def argument(self, index: int, name: str, default: Any = None) -> Any:
        if index < len(self.arguments):
            return self.arguments[index]
        return self.options.get(name, default)

    def tree(self, until: "Term | None" = None) -> list["Term"]:
        """Itself and all that it is made from, with each term after its inputs."""
        found: dict[Term, None] = {}

        def visit(term: Term) -> None:
            if term not in found:
                for each in () if term is until else term.inputs:
                    visit(each)
                found[term] = None

        visit(self)
        return list(found)

    def key(self, until: "Term | None" = None) -> Hashable:
        """It is the same in two runs if they computed this in the same way."""
        if self is until:
            return GIVEN
        if not (self.varies or self.held):
            return self.value.shape, contents_of(self.value.detach().cpu())
        if self.name in ("input", "held"):
            return self.name, self.origin
        given = tree_leaves((self.arguments, self.options))
        parts = [each.key(until) if isinstance(each, Term) else repr(each) for each in given]
        return self.origin, self.output, *self.options, *parts

    def compiled(self, until: "Term | None" = None) -> Evaluate:
        """A function that computes it for another call. It keeps none of the run's results."""
        if self is until:
            return lambda arguments, known: known[GIVEN]
        origin, output, number = self.origin, self.output, id(self)
        if self.name == "input":
            return lambda arguments, known: arguments[origin]
        if self.name == "held":
            return lambda arguments, known: origin.fetch(arguments)
        if not (self.varies or self.held):
            value = self.value.detach()
            return lambda arguments, known: value
        positional = [_compiled(each, until) for each in self.arguments]
        named = {name: _compiled(each, until) for name, each in self.options.items()}

        def evaluate(arguments: Arguments, known: dict[int, Any]) -> Any:
            if number not in known:
                options = {name: each(arguments, known) for name, each in named.items()}
                result = origin(*[each(arguments, known) for each in positional], **options)
                known[number] = result if output is None else result[output]
            return known[number]

        return evaluate


def _compiled(given: Any, until: Term | None) -> Evaluate:
    if isinstance(given, Term):
        return given.compiled(until)
    if type(given) in (list, tuple):
        kind, parts = type(given), [_compiled(each, until) for each in given]
        return lambda arguments, known: kind(each(arguments, known) for each in parts)
    return lambda arguments, known: given


def tables_of(runs: Sequence[Run]) -> dict[Hashable, Held]:
    """The tensors that outlive a call, by their memory. Several runs have used each of them."""
    used = [{memory_of(x): x for each in run.operations for x in each.inputs} for run in runs]
    counts = collections.Counter(memory for each in used for memory in each)
    lasting = {memory: x for memory, x in used[1].items() if counts[memory] > 1}
    return locate(lasting, runs[1])


class Terms:
    """The term of each tensor in a run."""

    def __init__(self, run: Run, inputs: Iterable[int], tables: dict[Hashable, Held]) -> None:
        self._tables = tables
        self._terms = {id(run.arguments[i]): Term("input", run.arguments[i], i) for i in inputs}
        self.reads: list[tuple[Operation, Term]] = []
        """Each tensor whose truth Python asked for."""
        for operation in run.operations:
            self._add(operation)

    def of(self, tensor: Tensor) -> Term:
        if id(tensor) not in self._terms:
            held = self._tables.get(memory_of(tensor))
            self._terms[id(tensor)] = Term("held" if held else "constant", tensor, held)
        return self._terms[id(tensor)]

    def _add(self, operation: Operation) -> None:
        name, function, result = operation.name, operation.function, operation.result
        if name == "bool" and isinstance(result, bool):
            self.reads.append((operation, self.of(operation.arguments[0])))
        if not tensors_in(result):
            return
        given = operation.arguments, operation.options
        arguments, options = tree_map_only(Tensor, self.of, given)
        if name in _CASTS:  # Its other argument may be the audio, which gives only a type.
            if result is operation.arguments[0]:
                return
            name, function, options = "to", Tensor.to, {}
            arguments = arguments[0], result.device, result.dtype
        for output, each in [(None, result)] if isinstance(result, Tensor) else enumerate(result):
            self._terms[id(each)] = Term(
                name, each, function, tuple(arguments), options, output, operation
            )
