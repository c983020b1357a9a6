"""The monotonic alignment search, which trainers run on the host in Cython, Numba or NumPy."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.search import cython
from fasttts._patch.rules.search.comparison import side_effect_in
from fasttts._patch.rules.search.kernels import Deferred
from fasttts._patch.rules.search.recognition import (
    is_search,
    kernel_calls,
    names_in,
    numba_decorators,
    walks_back,
)
from fasttts._patch.rules.search.site import Search
from fasttts._patch.sites import Site
from fasttts._patch.source import Function, Source


class Compilation(Site):
    effect = "compiles its Numba search when that is first called, and not on import"
    can_stop = False

    def deferring(self, decorator: Callable[[Any], Any]) -> Callable[[Any], Deferred]:
        self.count()
        return functools.partial(Deferred, decorator)


def _replace(edits: Edits, function: Function) -> None:
    site = Search()
    edits.replace(function, site)
    name = ast.Name(function.name.rpartition(".")[2], ast.Load())
    edits.rewrite(function, site, function.node, "_\n_site.bind(name)", name=name)
    kernels = set()
    for each in function.reached:
        calls = kernel_calls(each)
        if not numba_decorators(each):
            kernels |= names_in(*(call.func for call in calls))
            for call in calls:
                edits.rewrite(each, site, call.func, "_site.kernel(_)")
    if reason := side_effect_in(function.reached):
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
    searches = [function for function in edits.source.functions if is_search(function)]
    for function in searches:
        # A function that only chooses among searches is served through those.
        if not any(each in searches for each in function.reached[1:]):
            _replace(edits, function)
    for function in edits.source.functions:
        for decorator in numba_decorators(function):
            has_signature = bool(getattr(decorator, "args", ()))
            is_jit = edits.source.called_by(decorator) in ("jit", "njit")
            is_kernel = len(function.parameters) in (4, 5) and {"max", "min"} <= function.calls
            if has_signature and is_jit and is_kernel and walks_back(function):
                edits.rewrite(edits.source.top, Compilation(), decorator, "_site.deferring(_)")


_HINT = rb"(?s)numba|\A(?=.*(sum|count_nonzero)\b)(?=.*(\.numpy\b|zeros))"
RULE = Rule("search", _HINT, _find)
