"""Runs the source of a Cython module that has not been built, as plain Python."""

import ast
import math
import re
from pathlib import Path
from typing import Any

_DROPPED = re.compile(r"(from \S+ )?cimport\b|(from|import) cython\b|@cython\.|ctypedef\b")
_FUNCTION = re.compile(r"(?:cp?)?def\s[^=(]*?(\w+)\s*\((.*)\)[^()]*:$")
_NAMES = {
    "prange": range,
    "INFINITY": math.inf,
    "fmax": max,
    "fmaxf": max,
}
"""What such a module may take from Cython and from C. Any other name is an error when it runs."""


def source_of(module: str, importer: str) -> Path | None:
    """Finds the `.pyx` file. VITS builds it into a folder below the one that has the source."""
    parts, level = module.lstrip(".").split("."), len(module) - len(module.lstrip("."))
    folders = list(Path(importer).absolute().parents)
    near = [folders[max(level - 1, 0)].joinpath(*parts[start:]) for start in range(len(parts))]
    far = [] if level else [folder.joinpath(*parts) for folder in folders]
    files = (Path(f"{stem}{suffix}") for stem in near + far for suffix in (".pyx", ".py"))
    return next((file for file in files if file.is_file()), None)


def translated(file: Path) -> ast.Module:
    """Removes the C types. It raises `SyntaxError` for Cython that is more than typed Python."""
    lines, declarations = [], None
    for line in _logical_lines(file.read_text()):
        code = line.lstrip()
        indent = line[: len(line) - len(code)]
        if code and declarations is not None and len(indent) <= declarations:
            declarations = None
        if _DROPPED.match(code):
            code = ""
        elif re.fullmatch(r"cdef\s*:|with (no)?gil\s*:", code):
            code, declarations = "if True:", len(indent) if code.startswith("cdef") else None
        elif found := _FUNCTION.match(code):
            code = f"def {found[1]}({', '.join(_untyped(found[2]))}):"
        elif code.startswith(("cdef ", "DEF ")) or (code and declarations is not None):
            code = "; ".join(each for each in _untyped(code) if "=" in each) or "pass"
        lines.append(indent + code)
    tree = ast.parse("\n".join(lines), str(file))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "prange":
            node.keywords = []  # These only say how the work is shared among threads.
    return tree


def executed(tree: ast.Module, file: Path) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": file.stem, **_NAMES}
    exec(compile(tree, str(file), "exec", dont_inherit=True), names)
    return names


def _logical_lines(text: str) -> list[str]:
    """Joins the lines within brackets, and drops comments. Blank lines keep the line numbers."""
    text = re.sub(r'(?s)""".*?"""', lambda found: "pass" + "\n" * found[0].count("\n"), text)
    lines: list[str] = []
    start = 0
    for line in text.splitlines():
        line = line.partition("#")[0].rstrip()
        if lines and (_depth(lines[start]) > 0 or lines[start].endswith("\\")):
            lines[start] = f"{lines[start].removesuffix(chr(92))} {line.strip()}"
            lines.append("")
        else:
            start = len(lines)
            lines.append(line)
    return lines


def _depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _untyped(declarations: str) -> list[str]:
    """From `int[:, ::1] path, float floor=0` it makes `path` and `floor=0`."""
    pieces: list[str] = []
    for piece in declarations.split(","):
        if pieces and _depth(pieces[-1]) > 0:
            pieces[-1] += f",{piece}"
        elif piece.strip():
            pieces.append(piece)
    found = []
    for piece in pieces:
        # The brackets of a buffer's type may have an equals sign of their own.
        declared, equals, value = re.sub(r"^([^=\[]*)\[[^\]]*\]", r"\1 ", piece).partition("=")
        found.append(declared.split()[-1] + equals + value)
    return found
