"""Compares a trainer's search with ours. A path has no rounding, so the two must be equal."""

import ast
import copy
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts._patch.check import audit
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Run, Unsupported
from fasttts._patch.rules.search.recognition import kernel_calls
from fasttts._patch.source import Function
from fasttts._plain import within
from fasttts.compat._maximum_path import path_and_durations

Search = Callable[[Tensor, Tensor], Any]

_OPERATIONS = frozenset(
    """cpu numpy array bool int item index tolist count_nonzero arange where masked_fill max min
    maximum minimum amax argmax clamp lt le gt ge eq ne and or bitwise_not logical_and logical_or
    logical_not gather scatter index_put roll flip fill zero one_hot any
    """.split()  # noqa: SIM905
)
_RAGGED = (6, 6), (17, 7), (12, 1), (9, 8), (14, 4), (1, 1)
"""Frames and tokens. With the wrong layout, compiled code reads before the start of any item that
is not square, so a square one comes first."""


class Form(NamedTuple):
    """How a trainer's search is served."""

    frames_last: bool
    multiplies: bool
    """Whether the scores are multiplied by the mask, which matters only if the mask has holes."""
    dtype: torch.dtype

    def search(self, scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the path and its durations."""
        if self.frames_last == self.multiplies:
            return path_and_durations(scores, mask, self.multiplies, self.dtype)
        path, durations = path_and_durations(scores.mT, mask.mT, self.multiplies, self.dtype)
        return path.mT.contiguous(), durations


class Probes:
    """Every score is a small integer times a power of two, so that no total is rounded."""

    def __init__(self, device: torch.device, frames_last: bool, has_mask: bool) -> None:
        self._draw, self.frames_last = Draw(device, widens=True), frames_last
        self._has_mask = has_mask

    def make(
        self, sizes: Iterable[tuple[int, int]] = _RAGGED, change: Any = lambda scores: scores
    ) -> tuple[Tensor, Tensor]:
        frames, tokens = torch.tensor(list(sizes), device="cpu").T
        mask = within(frames, frames.max())[..., None] & within(tokens, tokens.max())[:, None]
        scores = change((8 * self._draw.normal(*mask.shape)).round())
        both = torch.stack([scores, (mask | (not self._has_mask)).float()])
        scores, mask = (both.mT if self.frames_last else both).contiguous().to(self._draw.device)
        return scores.clone(), mask.clone()

    def small(self) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
        yield "ragged lengths", self.make()
        yield "tied scores", self.make(change=torch.zeros_like)
        yield "tied scores", self.make(change=torch.sign)
        yield "tiny scores", self.make(change=lambda scores: scores * 2.0**-30)
        yield "very negative scores", self.make(change=lambda scores: (scores - 64) * 2.0**14)
        yield "very large scores", self.make(change=lambda scores: (scores + 64) * 2.0**14)
        yield "square sizes", self.make([(5, 5), (3, 3)])
        yield "forbidden cells", self.make(change=_with_forbidden_cells)

    def large(self) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
        """Their best paths are far from the diagonal, and give one token most of the frames."""
        for frames, tokens, favored in ((700, 3, 1), (110, 70, 66)):
            bonus = 64 * (torch.arange(tokens, device="cpu") == favored)
            yield "long items", self.make([(2, 2), (frames, tokens)], bonus.add)

    def with_holes(self) -> tuple[Tensor, Tensor]:
        scores, mask = self.make(change=lambda scores: scores - 32)
        mask[:, 2::2, 2::3] = 0
        return scores, mask


def _with_forbidden_cells(scores: Tensor) -> Tensor:
    scores[1, 3:6, 1], scores[4, 5:9, 2] = -math.inf, -math.inf
    return scores


def agrees(theirs: Search, form: Form, scores: Tensor, mask: Tensor) -> bool:
    given = scores.clone(), mask.clone()
    path = theirs(*given)
    if not isinstance(path, Tensor) or (path.shape, path.device) != (scores.shape, scores.device):
        raise Unsupported("it returns something other than a path of its scores' shape")
    if not (torch.equal(given[0], scores) and torch.equal(given[1], mask)):
        raise Unsupported("it writes to its arguments")
    return torch.equal(path.float(), form.search(scores, mask)[0].float())


def has_gradient(theirs: Search, scores: Tensor, mask: Tensor) -> bool:
    try:
        return bool(theirs(scores.requires_grad_(), mask).requires_grad)
    except RuntimeError:  # It converts the scores to NumPy without detaching them.
        return False


def unseen_in(runs: list[Run], kernels: Iterable[tuple[str, ast.AST]]) -> str:
    """Finds behavior that the probes could have missed, in any source that they ran."""
    functions = dict.fromkeys(function for run in runs for function, _ in run.calls)
    # No trace follows Cython, so any number there that is more than a step may be a limit.
    traced = ((each.source.module, each.node, 64) for each in functions)
    for name, tree, least in (*traced, *((name, tree, 2) for name, tree in kernels)):
        for node in ast.walk(tree):
            if _is_limit(node, least):
                where = f"line {node.lineno} of {name}"  # type: ignore[attr-defined]
                return f"{where} has a limit that the check may not reach"
            if (word := getattr(node, "attr", getattr(node, "id", ""))) in _ABOUT_NAN:
                return f"{name} uses `{word}`, which the rule does not account for"
    return side_effect_in(functions) or audit.unseen_in(runs, _OPERATIONS, 0)


def side_effect_in(functions: Iterable[Function]) -> str:
    """As the audit's, but a statement may call a function that fills the arrays it is given."""
    copies = [copy.copy(function) for function in functions]
    for each in copies:
        each.nodes = [node for node in each.nodes if not _fills_arrays(each, node)]
    return audit.side_effect_in(copies)


def _fills_arrays(function: Function, node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and node.value in kernel_calls(function)


_ABOUT_NAN = "nan_to_num", "isnan", "isfinite"


def _is_limit(node: ast.AST, least: int) -> bool:
    """A greater number than these stands for infinity, and the probes pass any smaller one."""
    number = node.value if isinstance(node, ast.Constant) else None
    return isinstance(number, int | float) and least < number < 1e7
