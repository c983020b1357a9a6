"""Finds a branch or a limit that the probes did not reach."""

import ast
from collections.abc import Sequence

from fasttts._patch.check.effects import only_reports, reports_in, where
from fasttts._patch.check.runs import Run
from fasttts._patch.check.varying import flow_of, varies, varying_names
from fasttts._patch.source import Function

_LARGE = 32
"""The probes may not reach a size beyond this."""


def untried_branch_in(runs: Sequence[Run]) -> str:
    """Finds a choice that depends on the input, and that the probes did not try both ways."""
    steps = {step for run in runs for step in run.steps}
    ran = {inner for statement, _ in steps for inner in _header_of(statement)}
    for function, varying in varying_names(runs).items():
        reports = reports_in(function)
        for node in function.nodes:
            if node not in ran or node in reports:
                continue
            if _is_limit(node):
                return f"{where(function, node)} has a limit that the check may not reach"
            if not isinstance(node, ast.If | ast.IfExp | ast.While):
                continue
            if not varies(node.test, varying) or _is_decided(node.test, function, varying, runs):
                continue
            if isinstance(node, ast.If):
                body = {inner for each in node.body for inner in ast.walk(each)}
                taken = {following in body for statement, following in steps if statement is node}
                taken |= _outcomes_on_one_line(function, node, runs)
                untried = node.orelse if True in taken else node.body
                if len(taken) == 2 or (untried and only_reports(function, untried)):
                    continue
            test = ast.unparse(node.test)
            return f"{where(function, node)} tests `{test}`, which the check did not try both ways"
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
