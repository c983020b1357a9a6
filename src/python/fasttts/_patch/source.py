"""A module's source as the rules see it: its functions, and what each one calls."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def _drop_local_annotations(scope: ast.AST, is_local: bool = False) -> None:
    """Turns `x: Tensor = y` into `x = y` within functions, where Python ignores the annotation."""
    if isinstance(scope, _SCOPES):
        is_local = not isinstance(scope, ast.ClassDef)
    for _, field in ast.iter_fields(scope):
        for index, node in enumerate(field if isinstance(field, list) else ()):
            if is_local and isinstance(node, ast.AnnAssign) and node.value:
                field[index] = ast.copy_location(ast.Assign([node.target], node.value), node)
            elif isinstance(node, ast.stmt | ast.excepthandler | ast.match_case):
                _drop_local_annotations(node, is_local)


class Source:
    def __init__(self, module: str, path: str, text: bytes) -> None:
        self.module, self.path, self.text = module, path, text
        self.tree = ast.parse(text, path)
        _drop_local_annotations(self.tree)
        self.functions = list(self._functions_in(self.tree, "", None))
        self.top = Function(self, self.tree, "", None)
        """The module's own statements, outside any function or class."""

    def _functions_in(
        self, scope: ast.AST, prefix: str, owner: ast.ClassDef | None
    ) -> Iterator["Function"]:
        for node in ast.iter_child_nodes(scope):
            if isinstance(node, ast.ClassDef):
                yield from self._functions_in(node, f"{prefix}{node.name}.", node)
            elif isinstance(node, ast.FunctionDef):
                yield Function(self, node, prefix + node.name, owner)
                yield from self._functions_in(node, f"{prefix}{node.name}.", None)
            elif not isinstance(node, ast.expr):
                yield from self._functions_in(node, prefix, owner)

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """The full name behind each imported one. That of a relative import starts with a dot."""
        names = {}
        for node in (node for scope in (self.top, *self.functions) for node in scope.nodes):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    names[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                package = "." * node.level + (f"{node.module}." if node.module else "")
                names |= {alias.asname or alias.name: package + alias.name for alias in node.names}
        return names

    def name_of(self, node: ast.AST) -> str:
        """The full name of an expression such as `F.pad`, or "" if it is not a dotted name."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.name_of(node.value)):
            return f"{owner}.{node.attr}"
        return ""

    def called_by(self, node: ast.AST) -> str:
        """The last name of what a call calls: "sum" for both `torch.sum(x)` and `x.sum()`."""
        if not isinstance(node, ast.Call):
            return ""
        if isinstance(node.func, ast.Attribute):
            return node.func.attr
        return self.name_of(node.func).rpartition(".")[2]


class Function:
    """A function or method, or for `Source.top` the module itself."""

    def __init__(
        self,
        source: Source,
        node: ast.FunctionDef | ast.Module,
        name: str,
        owner: ast.ClassDef | None,
    ) -> None:
        self.source, self.node, self.name, self.owner = source, node, name, owner
        self.parameters: list[str] = []
        self.lines = range(0)
        if isinstance(node, ast.FunctionDef):
            given = node.args.posonlyargs + node.args.args + node.args.kwonlyargs
            self.parameters = [each.arg for each in given]
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            self.lines = range(first, (node.end_lineno or first) + 1)

    @property
    def is_method(self) -> bool:
        """Whether its first parameter is an instance or a class."""
        decorators = getattr(self.node, "decorator_list", ())
        return bool(self.owner) and "staticmethod" not in map(self.source.name_of, decorators)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node of its body, apart from the bodies of nested functions and classes."""
        found: list[ast.AST] = list(self.node.body)
        for node in found:
            if not isinstance(node, _SCOPES):
                found += ast.iter_child_nodes(node)
        return found

    @functools.cached_property
    def parents(self) -> dict[ast.AST, Any]:
        """The node that each of its nodes is directly within."""
        outer = self.node, *self.nodes
        return {inner: node for node in outer for inner in ast.iter_child_nodes(node)}

    def statement_of(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def uses_of(self, name: str, context: type = ast.Load) -> list[ast.Name]:
        """Where a variable is read, or with `ast.Store` bound. Nested functions are included."""
        return [each for each in self._names if each.id == name and isinstance(each.ctx, context)]

    @functools.cached_property
    def _names(self) -> list[ast.Name]:
        return [node for node in ast.walk(self.node) if isinstance(node, ast.Name)]

    @functools.cached_property
    def calls(self) -> set[str]:
        """The last name of everything that it calls."""
        return {self.source.called_by(node) for node in self.nodes} - {""}

    @functools.cached_property
    def attributes(self) -> set[str]:
        return {node.attr for node in self.nodes if isinstance(node, ast.Attribute)}

    @functools.cached_property
    def reached(self) -> list["Function"]:
        """Itself, and the functions of its module and class that it calls, however indirectly."""
        found = [self]
        for function in found:
            found += [each for each in function._callees if each not in found]
        return found

    def reaches(self, *names: str) -> bool:
        """Whether it calls something with one of these last names, itself or through `reached`."""
        return any(not function.calls.isdisjoint(names) for function in self.reached)

    @functools.cached_property
    def _callees(self) -> list["Function"]:
        names = {self.source.name_of(n.func) for n in self.nodes if isinstance(n, ast.Call)}
        names |= {f"{self.name}.{name}" for name in names}  # These are its nested functions.
        if self.is_method and self.parameters:
            own, kind = f"{self.parameters[0]}.", self.name.rpartition(".")[0]
            names |= {f"{kind}.{name.removeprefix(own)}" for name in names if name.startswith(own)}
        return [function for function in self.source.functions if function.name in names]
