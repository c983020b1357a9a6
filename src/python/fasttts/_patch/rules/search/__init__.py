"""The monotonic alignment search, which trainers run on the host in Cython, Numba or NumPy."""

import ast
import copy
import functools
from collections.abc import Callable
from typing import Any

from fasttts._patch import libraries
from fasttts._patch.check import audit
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.search import cython
from fasttts._patch.rules.search.kernels import Deferred
from fasttts._patch.rules.search.site import Search
from fasttts._patch.sites import Site
from fasttts._patch.source import Function, Source

_ZEROS = "zeros", "zeros_like", "new_zeros"


class Compilation(Site):
    effect = "compiles its Numba search when that is first called, and not on import"
    can_stop = False

    def deferring(self, decorator: Callable[[Any], Any]) -> Callable[[Any], Deferred]:
        self.count()
        return functools.partial(Deferred, decorator)


def _numba_decorators(function: Function) -> list[ast.expr]:
    decorators = getattr(function.node, "decorator_list", [])
    names = (function.source.name_of(getattr(each, "func", each)) for each in decorators)
    return [each for each, name in zip(decorators, names, strict=True) if name.startswith("numba.")]


def _kernel_calls(function: Function) -> list[ast.Call]:
    """Its calls of what may be a compiled search, which takes scores and two arrays of lengths."""
    source = function.source
    compiled = {each.name for each in source.functions if _numba_decorators(each)}
    found = []
    for node in function.nodes:
        if isinstance(node, ast.Call) and len(node.args) + len(node.keywords) >= 3:
            name, root = source.name_of(node.func), ast.unparse(node.func).partition(".")[0]
            is_foreign = name.partition(".")[0] not in libraries.LIBRARIES
            if name in compiled or (name and root in source.imports and is_foreign):
                found.append(node)
    return found


def _walks_back(function: Function) -> bool:
    for node in function.nodes:
        if isinstance(node, ast.For):
            text = ast.unparse(node.iter)
            if text.startswith("reversed(") or text.endswith((", -1)", "::-1]")):
                return True
        elif isinstance(node, ast.While):
            return True
    return False


def _is_search(function: Function) -> bool:
    """Whether it counts lengths in its second argument, and fills zeros by a kernel or a loop."""
    given = function.parameters[function.is_method :]
    if not 2 <= len(given) <= 6 or _numba_decorators(function):
        return False
    if not function.reaches("sum", "count_nonzero"):
        return False
    results = (node.value for node in function.nodes if isinstance(node, ast.Return))
    if not any(result and not isinstance(result, ast.Tuple) for result in results):
        return False
    reached = function.reached
    if not any(_is_counted(each, each.parameters[each.is_method :]) for each in reached):
        return False
    if function.reaches("numpy") and function.reaches("from_numpy", "as_tensor", "tensor"):
        calls = [call for each in reached for call in _kernel_calls(each)]
        if calls and (function.reaches(*_ZEROS) or len(function.node.body) <= 8):
            return True
    loops = sum(isinstance(node, ast.For | ast.While) for each in reached for node in each.nodes)
    chooses = function.reaches("where", "max", "maximum") and function.reaches(*_ZEROS)
    return loops >= 2 and chooses and any(map(_walks_back, reached)) and len(reached) <= 4


def _is_counted(function: Function, parameters: list[str]) -> bool:
    """Whether it takes a sum of an argument that may be the mask, or of what was made from that."""
    names = set(parameters[len(parameters) > 1 :][:1])
    for node in function.nodes:
        if isinstance(node, ast.Assign) and names & _names_in(node.value):
            names |= _names_in(*node.targets)
    sums = (n for n in function.nodes if function.source.called_by(n) in ("sum", "count_nonzero"))
    return bool(names & _names_in(*sums))


def _names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _replace(edits: Edits, function: Function) -> None:
    site = Search()
    edits.replace(function, site)
    name = ast.Name(function.name.rpartition(".")[2], ast.Load())
    edits.rewrite(function, site, function.node, "_\n_site.bind(name)", name=name)
    kernels = set()
    for each in function.reached:
        calls = _kernel_calls(each)
        if not _numba_decorators(each):
            kernels |= _names_in(*(call.func for call in calls))
            for call in calls:
                edits.rewrite(each, site, call.func, "_site.kernel(_)")
        rest = copy.copy(each)
        rest.nodes = [n for n in each.nodes if not (isinstance(n, ast.Expr) and n.value in calls)]
        if reason := audit.side_effect_in([rest]):
            site.stop(reason)
    for scope in (edits.source.top, *function.reached):
        for node in scope.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom) and kernels & _bound_by(node):
                _allow_failure(edits, scope, site, node)


def _bound_by(node: ast.Import | ast.ImportFrom) -> set[str]:
    return {alias.asname or alias.name for alias in node.names}


def _allow_failure(
    edits: Edits, scope: Function, site: Search, node: ast.Import | ast.ImportFrom
) -> None:
    """Lets a module be imported without its build. A fallback of the trainer's own is kept."""
    source = edits.source
    for block in scope.nodes:
        if isinstance(block, ast.Try) and node in block.body and block.handlers:
            handled = [each for handler in block.handlers for each in handler.body]
            if not any(isinstance(each, ast.Raise) for each in handled):
                for each in handled:
                    if _is_plain_warning(source, each):
                        call = each.value  # type: ignore[attr-defined]
                        edits.rewrite(scope, site, call, "_site.postpone(lambda: _)")
                return
    names = {name: source.imports[name] for name in sorted(_bound_by(node) & set(source.imports))}
    if all(_is_own(source, full) for full in names.values()):
        # A module that was built for another version of NumPy raises ValueError.
        code = "try:\n _\nexcept (ImportError, ValueError) as _fasttts_error:"
        for name, full in names.items():
            code += f"\n {name} = _site.unbuilt({full!r}, _fasttts_error)"
        edits.rewrite(scope, site, node, code)


def _is_plain_warning(source: Source, node: ast.stmt) -> bool:
    """Whether it warns in fixed words. The name of the exception would be gone by a later time."""
    match node:
        case ast.Expr(ast.Call(args=[ast.Constant(), *_]) as call):
            return source.name_of(call.func) == "warnings.warn"
    return False


def _is_own(source: Source, name: str) -> bool:
    """Whether an imported name is the trainer's own, and not that of a package that is missing."""
    if name.partition(".")[0] in ("", source.module.partition(".")[0]):
        return True
    modules = name, name.rpartition(".")[0]
    return any(cython.source_of(module, source.path) for module in modules if module)


def _find(edits: Edits) -> None:
    searches = [function for function in edits.source.functions if _is_search(function)]
    for function in searches:
        # A function that only chooses among searches is served through those.
        if not any(each in searches for each in function.reached[1:]):
            _replace(edits, function)
    for function in edits.source.functions:
        for decorator in _numba_decorators(function):
            has_signature = bool(getattr(decorator, "args", ()))
            is_jit = edits.source.called_by(decorator) in ("jit", "njit")
            is_kernel = len(function.parameters) in (4, 5) and {"max", "min"} <= function.calls
            if has_signature and is_jit and is_kernel and _walks_back(function):
                edits.rewrite(edits.source.top, Compilation(), decorator, "_site.deferring(_)")


_HINT = rb"(?s)numba|\A(?=.*(sum|count_nonzero)\b)(?=.*(\.numpy\b|zeros))"
RULE = Rule("search", _HINT, _find)
