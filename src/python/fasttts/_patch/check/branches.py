"""Finds a branch or a limit that the probes did not reach."""

import ast
from collections.abc import Sequence

from fasttts._patch.check import choices
from fasttts._patch.check.effects import only_reports, reports_in, where
from fasttts._patch.check.runs import Run
from fasttts._patch.check.varying import flow_of, varies, varying_names
from fasttts._patch.source import Function

_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_LARGE = 32
"""The probes may not reach a size beyond this."""


def untried_branch_in(runs: Sequence[Run]) -> str:
    """Finds a choice that depends on the input, and that the probes did not try both ways."""
    steps = {step for run in runs for step in run.steps}
    ran = {inner for statement, _ in steps for inner in _header_of(statement)}
    for function, varying in varying_names(runs).items():
        reports = reports_in(function)
        excused = {inner for node in reports for inner in ast.walk(node)}
        for node in function.nodes:
            if node in ran and _is_asked_to_print(node, reports, varying, runs):
                return f"{where(function, node)} prints, and the replacement would not"
            if node in excused:
                continue
            if node in ran and _is_limit(node):
                return f"{where(function, node)} has a limit that the check may not reach"
            test = _test_of(node) if node in ran else None
            if test and varies(test, varying):
                if not _is_decided(test, function, varying, runs):
                    if not _was_taken(function, node, runs):
                        return _one_way(function, test)
                    if isinstance(node, ast.If) and _one_side_reports(function, node):
                        excused.update(ast.walk(test))
            elif _is_untried_choice(function, node, varying, runs):
                if isinstance(node, ast.Compare):
                    return _one_way(function, node)
                return f"{where(function, node)} has a limit that the check did not reach"
    return ""


def _one_way(function: Function, test: ast.AST) -> str:
    text = ast.unparse(test)
    return f"{where(function, test)} tests `{text}`, which the check did not try both ways"


def _test_of(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Match(test):
            return test
        case ast.For(iter=test):
            return test
    return None


def _ways_of(node: ast.If | ast.For, runs: Sequence[Run]) -> set[bool]:
    """Whether its body came next, each time that it ran."""
    body = {inner for each in node.body for inner in ast.walk(each)}
    return {following in body for run in runs for first, following in run.steps if first is node}


def _was_taken(function: Function, node: ast.AST, runs: Sequence[Run]) -> bool:
    """Whether each of its branches has run, or does no more than report a fault."""
    if isinstance(node, ast.For):
        return node.body[0].lineno == node.lineno or True in _ways_of(node, runs)
    match _test_of(node):
        case ast.Compare(ops=[_]) as test:
            if {side for run in runs for side in run.sides.get(test, ())} >= {0, 1}:
                return True
    if not isinstance(node, ast.If):
        return False
    taken = _ways_of(node, runs) | _outcomes_on_one_line(function, node, runs)
    untried = node.orelse if True in taken else node.body
    return len(taken) == 2 or bool(untried and only_reports(function, untried))


def _one_side_reports(function: Function, node: ast.If) -> bool:
    return any(side and only_reports(function, side) for side in (node.body, node.orelse))


def _is_asked_to_print(
    node: ast.AST, reports: dict[ast.AST, bool], varying: set[str], runs: Sequence[Run]
) -> bool:
    """Whether it is an `if verbose: print(...)` whose option is on."""
    if not isinstance(node, ast.If) or node not in reports or varies(node.test, varying):
        return False
    return any(isinstance(each, ast.Expr) for each in node.body) and True in _ways_of(node, runs)


def _is_untried_choice(
    function: Function, node: ast.AST, varying: set[str], runs: Sequence[Run]
) -> bool:
    sides = {side for run in runs for side in run.sides.get(node, ())}
    if not sides or choices.was_tried(function, node, sides):
        return False
    operands = choices.operands_of(function, node)
    fixed = [each for each in operands if not varies(each, varying)]
    if isinstance(node, ast.Slice):
        if len(fixed) < len(operands) or not varies(function.statement_of(node), varying):
            return False
    elif len(fixed) == len(operands) or (isinstance(node, ast.BinOp) and node.right not in fixed):
        return False
    if choices.UNKNOWN not in sides:
        return True
    if isinstance(node, ast.Compare) and _compares_tensors(function.statement_of(node), runs):
        return False
    # If a choice could not be watched, only a small number is safe, as in `max(x, 0)`.
    numbers = (getattr(getattr(each, "operand", each), "value", None) for each in fixed)
    return not all(isinstance(each, int | float) and each <= 2 for each in numbers)


def _compares_tensors(statement: ast.stmt, runs: Sequence[Run]) -> bool:
    """The audit of operations sees those comparisons."""
    own = (each for run in runs for each in run.operations if each.statement is statement)
    return any(each.name in _COMPARISONS and each.inputs[0].dim() for each in own)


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
    bound = {name for node in function.nodes if (flow := flow_of(node)) for name in flow[0]}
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
