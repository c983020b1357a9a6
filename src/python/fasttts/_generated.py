"""Compiles the functions that `operation` writes, and holds the names that they may use.

They are written at import, as `dataclasses` writes methods. Interpreting a declaration on each call
would take longer than a small kernel's launch. `inspect.getsource` shows their lines.
"""

import itertools
import linecache
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from fasttts._calling import is_ordinary
from fasttts._plain import needs_plain, needs_plain_backward

__all__ = ["defined", "forward_ad", "is_ordinary", "listed", "needs_plain", "needs_plain_backward"]
_numbers = itertools.count()


def defined(title: str, names: Sequence[str], lines: Iterable[str], **closure: object) -> Any:
    """Returns the functions with these names, which the lines define."""
    body = [f"    {line}\n" for line in (*lines, f"return {listed(names)}")]
    source = [f"def define({listed(closure)}):\n", *body]
    # With this file's name in its own, `diagnose` does not take it for the trainer's code.
    file = f"{__file__} <{title} {next(_numbers)}>"
    linecache.cache[file] = 0, None, source, file
    scope: dict[str, Any] = {}
    exec(compile("".join(source), file, "exec"), globals(), scope)
    return scope["define"](**closure)


def listed(expressions: Iterable[str]) -> str:
    """Each is followed by a comma, so that one alone is a tuple too."""
    return " ".join(f"{each}," for each in expressions)


def split(flat: Sequence[Any], lengths: Sequence[int]) -> list[list[Any]]:
    lists, start = [], 0
    for length in lengths:
        lists.append(list(flat[start : start + length]))
        start += length
    return lists


def distinct(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Gives each tensor a view of its own, since Dynamo refuses a `Function` given one twice."""
    if not is_dynamo_compiling():
        return arguments
    return tuple([each.view_as(each) if isinstance(each, Tensor) else each for each in arguments])


def kept(ctx: Any) -> Any:
    """The saved tensors, which then stay for a further backward pass."""
    if torch.compiler.is_compiling():
        return ctx.saved_tensors
    ctx.kept = getattr(ctx, "kept", None) or ctx.saved_tensors
    return ctx.kept
