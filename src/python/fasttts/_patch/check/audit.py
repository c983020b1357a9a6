"""Looks for what a comparison on probes could miss.

Equal results on a few inputs say nothing of a side effect, of a branch that those inputs did not
take, or of a threshold that they did not reach. Each function here returns the reason for leaving
a function alone, or "".
"""

import ast
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from fasttts._patch.check.runs import Operation, Run, tensors_in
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

_LOGS = {"print", "warn", "warning", "debug", "info", "error"}
_LARGE = 32
"""The probes may not reach a size beyond this."""


def _where(function: Function, node: Any) -> str:
    return f"line {node.lineno} of {function.source.module}"


def _only_reports(function: Function, statements: Iterable[ast.stmt]) -> bool:
    return all(
        isinstance(each, ast.Raise | ast.Pass)
        or (isinstance(each, ast.Expr) and function.source.called_by(each.value) in _LOGS)
        for each in statements
    )


def _reports_in(function: Function) -> dict[ast.AST, bool]:
    """The statements that only print or raise if something is amiss, and whether each raises."""
    found: dict[ast.AST, bool] = {}
    for node in function.nodes:
        if isinstance(node, ast.Assert):
            found[node] = True
        elif isinstance(node, ast.If) and not node.orelse and _only_reports(function, node.body):
            found[node] = any(isinstance(each, ast.Raise) for each in node.body)
            found |= dict.fromkeys(node.body, False)
    return found


def _fills_cache(node: ast.AST) -> bool:
    """Whether it is an `if key not in cache` or an `if self.table is None`."""
    if not isinstance(node, ast.If):
        return False
    operators = (each for each in ast.walk(node.test) if isinstance(each, ast.cmpop))
    return any(isinstance(each, ast.NotIn | ast.Is) for each in operators)


def _root_of(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def side_effect_in(functions: Iterable[Function], state: Collection[str] = ()) -> str:
    """Finds output, or a write to an object or a global that does more than fill a cache.

    The attributes that `state` names may be written to.
    """
    for function in functions:
        nodes = function.nodes
        shared = {
            name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names
        }
        targets = (n for n in nodes if isinstance(n, ast.Name | ast.Attribute | ast.Subscript))
        stored = [n for n in targets if not isinstance(n.ctx, ast.Load)]
        local = {n.id for n in stored if isinstance(n, ast.Name)} - shared
        # A tensor that is written to is compared afterward. The instance is not.
        local |= set(function.parameters[function.is_method :])
        exempt = {inner for node in _reports_in(function) for inner in ast.walk(node)}
        for node in filter(_fills_cache, nodes):
            fills = (each for each in node.body if isinstance(each, ast.Assign))  # type: ignore[attr-defined]
            exempt.update(inner for each in fills for inner in ast.walk(each))
        for node in nodes:
            if node in exempt or getattr(node, "attr", "") in state:
                continue
            if node in stored and _root_of(node) not in local:
                return f"{_where(function, node)} writes to {ast.unparse(node)}"
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                is_own = any(
                    each.name.rpartition(".")[2] == function.source.called_by(node.value)
                    for each in function.reached
                )
                if not is_own and _root_of(node.value) not in local:
                    called = ast.unparse(node.value.func)
                    return f"{_where(function, node)} calls {called} for its side effect"
    return ""


def untried_branch_in(runs: Sequence[Run]) -> str:
    """Finds a choice that depends on the input, and that the probes did not try both ways."""
    steps = {step for run in runs for step in run.steps}
    ran = {inner for statement, _ in steps for inner in _header_of(statement)}
    for function, varying in _varying_names(runs).items():
        reports = _reports_in(function)
        for node in function.nodes:
            if node not in ran or node in reports:
                continue
            if _is_limit(node):
                return f"{_where(function, node)} has a limit that the check may not reach"
            if not isinstance(node, ast.If | ast.IfExp | ast.While):
                continue
            if not _varies(node.test, varying) or _is_decided(node.test, function, varying, runs):
                continue
            if isinstance(node, ast.If):
                body = {inner for each in node.body for inner in ast.walk(each)}
                taken = {following in body for statement, following in steps if statement is node}
                taken |= _outcomes_on_one_line(function, node, runs)
                untried = node.orelse if True in taken else node.body
                if len(taken) == 2 or (untried and _only_reports(function, untried)):
                    continue
            test = ast.unparse(node.test)
            return f"{_where(function, node)} tests `{test}`, which the check did not try both ways"
    return ""


def _outcomes_on_one_line(function: Function, node: ast.If, runs: Sequence[Run]) -> set[bool]:
    """A trace of lines cannot follow `if t == 0: self.reset()`, but it shows the call."""
    called_by, first = function.source.called_by, node.body[0]
    name = called_by(first.value) if isinstance(first, ast.Expr) else ""
    calls = sum(called_by(n) == name for each in function.reached for n in each.nodes)
    if not name or first.lineno != node.lineno or calls != 1:
        return set()
    return {
        any(each.name.rpartition(".")[2] == name for each, _ in run.calls)
        for run in runs
        if any(statement is node for statement, _ in run.steps)
    }


def _is_decided(test: ast.AST, function: Function, varying: set[str], runs: Sequence[Run]) -> bool:
    """Whether an option settles the test, as a false `pad` does in `pad and length < size`."""
    if not isinstance(test, ast.BoolOp):
        return False
    bound = {name for node in function.nodes if (flow := _flow_of(node)) for name in flow[0]}
    calls = [given for run in runs for each, given in run.calls if each is function]
    names = {each.id for each in test.values if isinstance(each, ast.Name)} - varying - bound
    settles = isinstance(test.op, ast.Or)
    return any(all(n in given and bool(given[n]) == settles for given in calls) for n in names)


def _header_of(statement: ast.stmt) -> list[ast.AST]:
    """A statement and its own expressions, without the statements within it."""
    found: list[ast.AST] = [statement]
    for node in found:
        found += [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt)]
    return found


def _is_limit(node: ast.AST) -> bool:
    match node:
        case ast.Slice(upper=ast.Attribute()) | ast.Slice(upper=ast.Name()) if _is_setting(node):
            return True
        case ast.Slice():
            bounds = [node.lower, node.upper]
        case ast.Call(ast.Name("min" | "max")):
            bounds = list(node.args)
        case _:
            return False
    numbers = (getattr(getattr(bound, "operand", bound), "value", 0) for bound in bounds)
    return any(isinstance(number, int | float) and number > _LARGE for number in numbers)


def _is_setting(node: ast.Slice) -> bool:
    """Whether a slice ends at the likes of `self.max_length` or `MAX_LENGTH`."""
    return "max" in ast.unparse(node).lower()


def _varying_names(runs: Sequence[Run]) -> dict[Function, set[str]]:
    """For each function that ran, the names whose values can differ between calls of one kind."""
    first: dict[Function, dict[str, Any]] = {}
    found: dict[Function, set[str]] = {}
    for function, given in (call for run in runs for call in run.calls):
        earlier, varying = first.setdefault(function, given), found.setdefault(function, set())
        for name, value in given.items():
            is_number = isinstance(value, int | float) and isinstance(earlier[name], int | float)
            if tensors_in(value) or (is_number and value != earlier[name]):
                varying.add(name)
    for function, varying in found.items():
        flows = [flow for node in function.nodes if (flow := _flow_of(node))]
        while (
            new := {n for names, value in flows if _varies(value, varying) for n in names} - varying
        ):
            varying |= new
    return found


def _flow_of(node: Any) -> tuple[list[str], ast.AST] | None:
    """The names that a statement binds, and the expression that their values come from."""
    value = getattr(node, "iter", None) or getattr(node, "value", None)
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    if value is None or targets == [None]:
        return None
    stored = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return [each.id for each in stored if isinstance(each.ctx, ast.Store)], value


def _varies(node: ast.AST, varying: set[str]) -> bool:
    match node:
        case ast.Name(id=name):
            return name in varying
        case ast.Attribute(attr="dtype" | "device" | "ndim" | "is_cuda" | "dim" | "ndimension"):
            return False
        case (
            ast.Compare(ops=[ast.Is() | ast.IsNot()])
            | ast.Compare(comparators=[ast.Constant(None)])
        ):
            return False
        case ast.Call(ast.Name("isinstance")) | ast.Call(ast.Attribute(attr="is_tensor")):
            return False
        case ast.Call(ast.Name("len"), [ast.Attribute(attr="shape")]):
            return False
    return any(_varies(each, varying) for each in ast.iter_child_nodes(node))


def unknown_operation_in(runs: Sequence[Run], known: frozenset[str], assertions: int) -> str:
    """Finds an operation on the way from the inputs to the results that the rule does not know."""
    reports = {
        statement: raises
        for function in {function for run in runs for function, _ in run.calls}
        for statement, raises in _reports_in(function).items()
    }
    asserted = set()
    for run in runs:
        for operation in effective(run):
            statement = operation.statement
            if statement is not None and reports.get(statement):
                asserted.add(statement)
            elif statement not in reports and operation.name not in ARITHMETIC | known:
                where = f"line {statement.lineno}" if statement else "it"
                return f"{where} uses `{operation.name}`, which the rule does not account for"
    if len(asserted) > assertions:
        lines = " and ".join(sorted(str(statement.lineno) for statement in asserted))
        return f"it checks its data on line {lines}, and the replacement would not"
    return ""


def effective(run: Run) -> list[Operation]:
    """The operations, in order, that depend on an argument and affect the outcome.

    A read that only decides whether to print is listed, and the operations that lead to it are not.
    """
    functions = {function for function, _ in run.calls}
    reports = {statement for function in functions for statement in _reports_in(function)}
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
