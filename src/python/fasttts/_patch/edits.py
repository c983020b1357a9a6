"""The edits that the rules ask for in one module, and the code that results.

A replaced function stays the trainer's own object, and gains a first statement that offers each
call to its site. So its signature, its decorators and every `from x import y` are as they were, and
TorchScript, which reads the file, sees the original.
"""

import ast
import collections
import dataclasses
import re
import types
from collections.abc import Callable
from typing import Any

from fasttts._patch import registry
from fasttts._patch.check import audit
from fasttts._patch.report import Place
from fasttts._patch.sites import Replacement, Site
from fasttts._patch.source import Function, Source

_KEEPS_BYTECODE = frozenset(
    {"staticmethod", "classmethod", "property", "setter", "no_grad", "enable_grad", "autocast"}
    | {"inference_mode", "custom_fwd", "ignore", "unused", "export", "disable"}
    | {"command", "option", "argument", "main", "record", "catch"}  # These wrap a script's `main`.
)
"""The last names of decorators that are known to call a function, and not to compile it."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """Finds one kind of code by what it does, and asks for the edits that replace it."""

    name: str
    hint: bytes
    """A regular expression. A file in which it is not found is not parsed for this rule."""
    find: Callable[["Edits"], None]
    is_general: bool = False
    """Whether code that is not about speech could match. It then applies only in a trainer."""


class Edits:
    """Asking for an edit changes nothing until `compiled` is called."""

    def __init__(self, source: Source) -> None:
        self.source, self.rule = source, ""
        self.sites: dict[Site, Function] = {}
        self._rewrites: dict[ast.AST, list[Any]] = collections.defaultdict(list)
        self._offers: list[tuple[Function, Site, str]] = []

    def find(self, rule: Rule) -> None:
        self.rule = rule.name
        rule.find(self)

    def replace(self, function: Function, site: Replacement, before: str = "") -> None:
        """Offers each call of the function to the site, which may decline it.

        `before` is a statement to run first, in which `_site` is the site.
        """
        node = function.node
        assert isinstance(node, ast.FunctionDef)
        self._add(function, site)
        site.function = function
        if reason := _why_not_editable(function):
            site.stop(reason)
            return
        self._offers.append((function, site, before))
        collected = {each.arg for each in (node.args.vararg, node.args.kwarg) if each}
        if any(isinstance(each, ast.Name) and each.id in collected for each in function.nodes):
            site.stop("it uses *args or **kwargs")
        elif site.is_audited and (reason := audit.side_effect_in(function.reached, site.state)):
            site.stop(reason)

    def rewrite(
        self, function: Function, site: Site, node: ast.AST, code: str, **nodes: Any
    ) -> None:
        """Puts `code` in place of an expression or a statement of the function.

        In the code, `_site` is the site and `_` is the old node. Each keyword names another node
        or, in place of an argument or statement, a list of them. A site may serve many rewrites.
        """
        self._add(function, site)
        if reason := (_why_not_editable if site.can_stop else _why_compiled)(function):
            site.stop(reason)
        else:
            # The last is made first. One that keeps the old node must enclose one that does not.
            index = len(self._rewrites[node]) if re.search(r"\b_\b", code) else 0
            self._rewrites[node].insert(index, (site, code, {"_": node, **nodes}))

    def leave(self, function: Function, reason: str) -> None:
        """Reports a function that the rule recognizes, and will not change."""
        self._add(function, site := Site())
        site.stop(reason)

    def is_replaced(self, function: Function) -> bool:
        """Whether a site stands for the whole of this function, or of one that calls it."""
        return any(function in each.reached for each, _, _ in self._offers)

    def _add(self, function: Function, site: Site) -> None:
        if site not in self.sites:
            self.sites[site] = function
            name = ".".join(filter(None, (self.source.module, function.name)))
            line = getattr(function.node, "lineno", 1)
            site.place = Place(name, self.rule, self.source.path, line, site.effect)

    def compiled(self) -> types.CodeType:
        """Makes the edits. New code has the position of the old, which tracebacks then show."""
        handles = {}
        for site in self.sites:
            site.name = registry.add(site)
            handles[site] = _parsed(f"_fasttts.{site.name}")[0].value
        rewrites = self._rewrites

        class Rewriter(ast.NodeTransformer):
            def visit(self, node: Any) -> Any:
                if not rewrites.get(node):
                    return self.generic_visit(node)
                site, code, nodes = rewrites[node].pop()
                new = _filled(code, node, {"_site": handles[site], **nodes})
                if isinstance(node, ast.expr):
                    return self.visit(new[0].value)
                return self.generic_visit(ast.Module(new, [])).body  # type: ignore[attr-defined]

        tree = Rewriter().visit(self.source.tree)
        for function, site, before in self._offers:
            call = f"_site({', '.join(function.parameters)})"
            result = "_fasttts_result"
            code = f"{before}\nif ({result} := {call}) is not NotImplemented: return {result}"
            _prepend(function.node, _filled(code, function.node, {"_site": handles[site]}))
        _prepend(tree, _parsed(f"import {registry.__name__} as _fasttts"))
        return compile(ast.fix_missing_locations(tree), self.source.path, "exec", dont_inherit=True)


def _why_compiled(function: Function) -> str:
    """Without its shim a function cannot run, so only a known compiler is reason to leave it."""
    for decorator in getattr(function.node, "decorator_list", ()):
        name = function.source.name_of(getattr(decorator, "func", decorator))
        if name.startswith("numba.") or name.rpartition(".")[2] in ("jit", "njit", "script"):
            return f"its decorator @{name} compiles it"
    return ""


def _why_not_editable(function: Function) -> str:
    for decorator in getattr(function.node, "decorator_list", ()):
        name = function.source.name_of(getattr(decorator, "func", decorator))
        if name.rpartition(".")[2] not in _KEEPS_BYTECODE:
            return f"its decorator @{name} may compile it"
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in function.nodes):
        return "it is a generator"
    return ""


def _parsed(code: str) -> list[Any]:
    """Parses statements, and leaves their positions to be taken from the nodes around them."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        for name in node._attributes:
            delattr(node, name)
    return tree.body


def _filled(code: str, old: ast.AST, nodes: dict[str, Any]) -> list[Any]:
    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return nodes.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            given = nodes.get(getattr(node.value, "id", ""))
            return given if isinstance(given, list | ast.stmt) else self.generic_visit(node)

    tree = ast.Module(_parsed(code), [])
    for node in ast.walk(tree):
        ast.copy_location(node, old)
        if isinstance(old, ast.FunctionDef) and hasattr(node, "lineno"):
            vars(node).update(end_lineno=old.lineno, end_col_offset=old.col_offset)
    return list(Filler().visit(tree).body)


def _prepend(scope: Any, statements: list[ast.stmt]) -> None:
    """Inserts statements first, but after a docstring and any import from `__future__`."""
    index = int(ast.get_docstring(scope, clean=False) is not None)
    while index < len(scope.body) and getattr(scope.body[index], "module", "") == "__future__":
        index += 1
    scope.body[index:index] = statements
