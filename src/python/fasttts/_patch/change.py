"""One change to a trainer, and the versions of the trainer's code that it is right for."""

import ast
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fasttts._patch.edits import Edit

ANY_VERSION = "*"


class Change(NamedTuple):
    """A set of edits to one module of a trainer.

    `edits` maps a function or class, such as "Decoder.forward", or "" for the whole module, to its
    edits. The first key names the change. The code of every key must be a known version, so a
    definition that the change only relies on is listed with no edits.
    """

    module: str
    edits: Mapping[str, Sequence[Edit]]
    effect: str
    versions: str
    """What `version_in` gives for each release that it has been tried on."""

    @property
    def name(self) -> str:
        return f"{self.module}.{next(iter(self.edits))}"

    def version_in(self, tree: ast.Module) -> str:
        """Hashes the named definitions, ignoring comments, layout, docstrings and annotations."""
        found = [_definitions(tree, name) for name in self.edits if name]
        return hashlib.sha256(_text_of(found).encode()).hexdigest()[:12] if all(found) else ""

    def suits(self, tree: ast.Module) -> bool:
        version = self.version_in(tree)
        return bool(version and {version, ANY_VERSION} & set(self.versions.split()))

    def covers(self, tree: ast.Module, line: int) -> bool:
        named = [each for name in self.edits if name for each in _definitions(tree, name)]
        return any(each.lineno <= line <= each.end_lineno for each in named)

    def apply(self, tree: ast.Module) -> None:
        for name, edits in self.edits.items():
            for edit in edits:
                if sum(edit(definition) for definition in _definitions(tree, name)) == 0:
                    raise ImportError(f"fasttts.patch: an edit found nothing in {self.name}")


class Trainer(NamedTuple):
    changes: Sequence[Change]
    needs_source_edit: Mapping[str, str]
    """The parts that only an edit to the trainer's source can improve, with advice for each."""
    prepare: Callable[[], Mapping[str, str]] | None = None
    """Supplies any missing modules that the trainer needs, and returns a note on each."""


def _definitions(tree: ast.Module, name: str) -> list[Any]:
    """Returns every definition of a dotted name. A property with a setter has two."""
    found: list[Any] = [tree]
    for part in filter(None, name.split(".")):
        found = [node for outer in found for node in outer.body if getattr(node, "name", 0) == part]
    return found


def _text_of(node: object) -> str:
    """Writes a tree as text that, unlike `ast.dump`, is the same in every version of Python."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = [
            f"{name}={_text_of(value)}"
            for name, value in sorted(ast.iter_fields(node))
            if value not in (None, []) and name not in ("annotation", "returns")
        ]
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(_text_of(each) for each in node if not _is_docstring(each))}]"
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
