"""Small edits to the syntax tree of a trainer's function, whose other lines stay its own.

In the new code `_fasttts` is the module `parts`, and `_` is the expression that it replaces.
"""

import ast
from collections.abc import Callable
from typing import Any

Edit = Callable[[Any], bool]
"""Returns whether it found anything to change."""


def _rewrite(tree: ast.AST, rule: Callable[[Any], Any]) -> int:
    """Replaces each node for which `rule` returns a node, or a list of them. Returns how many."""
    count = 0

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            nonlocal count
            new = rule(self.generic_visit(node))
            count += new is not None
            return node if new is None else new

    Rewriter().visit(tree)
    return count


def _edit(rule: Callable[[Any], Any]) -> Edit:
    return lambda tree: _rewrite(tree, rule) > 0


def _parsed(code: str, place: ast.AST, old: ast.AST | None = None) -> Any:
    """Parses new code and gives it the position of `place`, which tracebacks then show."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    _rewrite(tree, lambda node: old if isinstance(node, ast.Name) and node.id == "_" else None)
    return tree.body


def _calls(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in names


def _calls_method(node: Any, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) == name


def wrapped(decorator: str) -> Edit:
    def edit(definition: Any) -> bool:
        definition.decorator_list.insert(0, _parsed(decorator, definition)[0].value)
        return True

    return edit


def replaced(name: str) -> Edit:
    """Replaces the definition with `parts.<name>`."""
    return wrapped(f"lambda original: _fasttts.{name}")


def preferred(name: str) -> Edit:
    """Calls `parts.<name>` where it supports the arguments, and the original otherwise."""
    return wrapped(f"_fasttts.preferring(_fasttts.{name})")


def calls(function: str, code: str) -> Edit:
    return _edit(lambda n: _parsed(code, n, n)[0].value if _calls(n, function) else None)


def reads(attribute: str, code: str) -> Edit:
    def rule(node: Any) -> Any:
        loaded = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if loaded and ast.unparse(node) == attribute:
            return _parsed(code, node, node)[0].value
        return None

    return _edit(rule)


def assignments(variable: str, code: str, using: str = "") -> Edit:
    """Replaces the assignments to `variable` whose value mentions `using` with `code`."""

    def rule(node: Any) -> Any:
        named = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == variable
        if named and using in ast.unparse(node.value):
            return _parsed(code, node, node.value)
        return None

    return _edit(rule)


def imports(module: str, code: str = "pass") -> Edit:
    """Replaces each import of a module with this last name, and a `try` that begins with one."""

    def edit(tree: Any) -> bool:
        for index, statement in enumerate(tree.body):
            first = statement.body[0] if isinstance(statement, ast.Try) else statement
            if isinstance(first, ast.Import | ast.ImportFrom):
                name = getattr(first, "module", None) or first.names[0].name
                if name.rpartition(".")[2] == module:
                    (tree.body[index],) = _parsed(code, statement)
        return True  # A user may have removed it already.

    return edit


def keywords(function: str, *names: str) -> Edit:
    """Passes a function's positional arguments by these names."""

    def rule(node: Any) -> Any:
        if not _calls(node, function):
            return None
        named = [ast.keyword(*pair) for pair in zip(names, node.args, strict=True)]
        node.args, node.keywords = [], named + node.keywords
        return node

    return _edit(rule)


def _made_on_device(node: Any) -> Any:
    makers = "torch.rand", "torch.randn", "torch.zeros"
    if not (_calls_method(node, "to") and _calls(node.func.value, *makers)):
        return None
    device = next((each.value for each in node.keywords if each.arg == "device"), None)
    node.func.value.keywords.append(ast.keyword("device", device or node.args[0]))
    return node


def _without_item(code: str) -> Edit:
    def rule(node: Any) -> Any:
        return (
            _parsed(code, node, node.func.value)[0].value if _calls_method(node, "item") else None
        )

    return _edit(rule)


made_on_device = _edit(_made_on_device)
"""Makes a new tensor directly on the device that the trainer then moves it to."""

kept_on_device = _without_item("_.detach()")
kept_as_float32 = _without_item("_.detach().float()")
item_cached = _without_item("_fasttts.host_value(_)")
