"""Finds a torch operation whose effect the probes may not have shown."""

import ast
import collections
from collections.abc import Sequence

from fasttts._patch.check.effects import reports_in, where
from fasttts._patch.check.runs import Operation, Run, tensors_in
from fasttts._patch.check.varying import flow_of, spread, varies, varying_names
from fasttts._patch.source import Function

ARITHMETIC = frozenset(
    """add sub mul div neg pow square sqrt rsqrt reciprocal exp log sum mean matmul bmm mm einsum
    view view_as reshape flatten unflatten squeeze unsqueeze transpose swapaxes permute movedim t T
    mT expand expand_as repeat contiguous clone copy detach data getitem setitem select narrow split
    chunk unbind cat concat stack pad to type type_as float half bfloat16 long real imag
    zeros_like ones_like empty_like full_like new_zeros new_ones new_empty new_full
    """.split()  # noqa: SIM905
)
"""Operations whose effect shows on any input. Every rule accounts for them."""

READS = frozenset({"bool", "item", "index", "int", "tolist", "numpy", "array"})
"""Operations that give a tensor's values to Python, if their result is not a tensor."""


def unknown_operation_in(runs: Sequence[Run], known: frozenset[str], assertions: int) -> str:
    """Finds an operation on the way from the inputs to the results that the rule does not know."""
    reports = {
        statement: raises
        for function in {function for run in runs for function, _ in run.calls}
        for statement, raises in reports_in(function).items()
    }
    asserted = set()
    for run in runs:
        for operation in effective(run):
            statement = operation.statement
            if statement is not None and reports.get(statement):
                if operation.name != "grad":  # `assert p.grad is not None` reads no data.
                    asserted.add(statement)
            elif statement not in reports and operation.name not in ARITHMETIC | known:
                where = f"line {statement.lineno}" if statement else "it"
                return f"{where} uses `{operation.name}`, which the rule does not account for"
    if len(asserted) > assertions:
        lines = " and ".join(sorted(str(statement.lineno) for statement in asserted))
        return f"it checks its data on line {lines}, and the replacement would not"
    return ""


def untried_threshold_in(runs: Sequence[Run]) -> str:
    """Finds a comparison of tensors that was true for every element of every probe, or for none."""
    outcomes: dict[tuple[ast.stmt, int, str], set[bool]] = collections.defaultdict(set)
    for run in runs:
        counts: collections.Counter[ast.stmt] = collections.Counter()
        for operation in effective(run):
            flags, statement = operation.result, operation.statement
            if operation.name in ("lt", "le", "gt", "ge") and statement and flags.dim():
                # A statement's comparisons are told apart by their order, also within a loop.
                index = counts[statement] % max(_comparisons_in(statement), 1)
                counts[statement] += 1
                outcomes[statement, index, operation.name].update(flags.unique().tolist())
    for (statement, _, name), seen in outcomes.items():
        if len(seen) == 1:
            line = statement.lineno
            return f"line {line} uses `{name}` with a threshold that the check did not reach"
    return ""


def _comparisons_in(statement: ast.stmt) -> int:
    return sum(
        isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        or getattr(node, "attr", "") in ("lt", "le", "gt", "ge")
        for node in ast.walk(statement)
    )


def lost_report_in(runs: Sequence[Run]) -> str:
    """Finds a message that depends on the input, or an assertion about a number that was read."""
    ran = {statement for run in runs for statement, _ in run.steps}
    for function, varying in varying_names(runs).items():
        read = _read_names(function, runs)
        for node, raises in reports_in(function).items():
            if node not in ran or not isinstance(node, ast.If | ast.Assert):
                continue
            if raises and varies(node.test, read):
                return f"{where(function, node)} checks its data, and the replacement would not"
            if not raises and varies(node.test, varying):
                return f"{where(function, node)} may print, and the replacement would not"
    return ""


def _read_names(function: Function, runs: Sequence[Run]) -> set[str]:
    """The names whose values come from a tensor's, by way of Python numbers."""
    operations = (each for run in runs for each in run.operations)
    reads = {
        each.statement
        for each in operations
        if each.name in ("item", "float", "tolist") and _is_read(each)
    }
    flows = (flow_of(node) for node in function.nodes if node in reads)
    names = {name for flow in flows if flow for name in flow[0]}
    spread(function, names)
    return names


def effective(run: Run) -> list[Operation]:
    """The operations, in order, that depend on an argument and affect the outcome.

    A read that only decides whether to print is listed, and the operations that lead to it are not.
    """
    functions = {function for function, _ in run.calls}
    reports = {statement for function in functions for statement in reports_in(function)}
    given = tensors_in(run.arguments)
    derived = set(map(id, given + [each.grad for each in given if each.is_leaf]))
    forward = []
    for operation in run.operations:
        if _is_read(operation) or not derived.isdisjoint(map(id, operation.inputs)):
            derived.update(map(id, tensors_in(operation.result)))
            derived.update(map(id, operation.inputs[: operation.is_in_place]))
            forward.append(operation)
    needed, backward = set(map(id, tensors_in(run.result))), []
    for operation in reversed(forward):
        is_needed = not needed.isdisjoint(map(id, tensors_in(operation.result)))
        if is_needed or operation.is_in_place or _is_read(operation) or "hook" in operation.name:
            backward.append(operation)
            if operation.statement not in reports:
                needed.update(map(id, operation.inputs))
    return backward[::-1]


def _is_read(operation: Operation) -> bool:
    return operation.name in READS | {"float"} and not tensors_in(operation.result)
