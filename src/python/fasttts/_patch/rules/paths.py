"""The one-hot path for given durations, which trainers make as the difference of two masks."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._alignment.search import dense_path
from fasttts._checks import REAL
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.proof import Proven
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.check.trials import prove_any, require_no_other_tensor
from fasttts._patch.check.varying import aliases_of
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.sites import Replacement

_DURATIONS = (
    (11, [[2, 1, 3, 1, 4], [1, 1, 2, 0, 0], [0, 0, 5, 0, 2]]),
    (9, [[1.5, 0, 1, 9, 2], [0.25, 0.25, 0.75, 2.5, 2**-12], [2 - 2**-12, 1, 2**-11, 3.5, 0.5]]),
    (3, [[1, 0, 1, 4, 1], [0, 0, 0, 0, 0]]),
    (3000, [[2500, 1, 300]]),
    (1, [[1]]),
)
"""Each probe's frames and durations. Some are fractions, some are zero and some overrun."""


class Paths(Replacement):
    """The arguments are the durations, [B,T] or [B,1,T], and a mask with the path's shape."""

    effect = "looks up each frame's token, and writes the path once"
    operations = frozenset({"cumsum", "lt", "le", "gt", "ge", "diff", "bitwise_not", "and", "xor"})
    tolerance = 0.0
    layout: int
    """The mask's axis of tokens: -1 in VITS, and -2 in Glow-TTS."""

    def _inputs(self, arguments: Arguments) -> Arguments:
        return arguments[self.function.is_method :][:2]

    def check(self, original: Callable[..., Any], given: Arguments) -> Proven:
        durations, mask = self._inputs(given)
        if not (isinstance(durations, Tensor) and isinstance(mask, Tensor)):
            raise Unsupported("it was not given durations and a mask")
        layouts = [axis for axis in (-1, -2) if _fit(durations, mask, axis)]
        return prove_any(self, layouts, original, given)

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        (durations, mask), first = self._inputs(given), self.function.is_method
        for frames, rows in _DURATIONS:
            values = torch.tensor(rows, device="cpu")
            cells = (4 * draw.normal(len(rows), frames, len(rows[0]))).round().abs() / 2
            cells = cells if self.layout == -1 else cells.mT.contiguous()
            made = (
                draw.like(like, each if like.dim() == each.dim() else each[:, None], True)
                for like, each in ((durations, values), (mask, cells))
            )
            yield *given[:first], *made, *given[first + 2 :]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        require_no_other_tensor(runs)

        def path(*arguments: Any) -> Any:
            durations, mask = self._inputs(arguments)
            if not _fit(durations, mask, self.layout):
                return NotImplemented
            # The sums and the positions are rounded to the durations' type, as the trainer's are.
            ends = durations.detach().flatten(1).cumsum(1)
            frames = torch.arange(
                mask.shape[-3 - self.layout], dtype=ends.dtype, device=ends.device
            )
            frames = frames.expand(len(ends), -1).contiguous()
            tokens = torch.searchsorted(ends.contiguous(), frames, right=True, out_int32=True)
            dtype = mask.dtype if mask.dtype in REAL else torch.float32
            ones = dense_path(tokens, ends.shape[1], dtype=dtype).to(mask.dtype)
            ones = ones if self.layout == -1 else ones.mT
            return mask * (ones if mask.dim() == 3 else ones[:, None])

        yield path


def _fit(durations: Tensor, mask: Tensor, axis: int) -> bool:
    if mask.dim() not in (3, 4) or not mask.numel() or durations.device != mask.device:
        return False
    batch, tokens = len(mask), mask.shape[axis]
    is_single = mask.dim() == 3 or mask.shape[1] == 1
    return is_single and durations.shape in ((batch, tokens), (batch, 1, tokens))


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        given = function.parameters[function.is_method :]
        if not (2 <= len(given) <= 3 and function.reaches("cumsum")):
            continue
        calls = (node for node in function.nodes if isinstance(node, ast.Call))
        helpers = (each for each in function.reached[1:] if len(each.parameters) == 1)
        summers = {"cumsum", *(each.name for each in helpers if "cumsum" in each.calls)}
        sums = (node for node in calls if edits.source.called_by(node) in summers)
        sums = (n for n in sums if not edits.source.name_of(n.func).startswith("numpy."))
        summed = {each.id for node in sums for each in ast.walk(node) if isinstance(each, ast.Name)}
        products = (
            ast.walk(node)
            for node in function.nodes
            if isinstance(getattr(node, "op", None), ast.Mult)
            or edits.source.called_by(node) in ("mul", "mul_")
        )
        is_masked = any(getattr(each, "id", "") == given[1] for p in products for each in p)
        compares = function.reaches("arange") or any("mask" in name for name in function.calls)
        shifts = function.reaches("pad", "diff", "roll", "cat") or any(
            isinstance(getattr(node, "op", None), ast.Sub) for node in function.nodes
        )
        is_summed = summed & aliases_of(function, given[0])
        if is_summed and is_masked and shifts and (compares or "pad" in function.calls):
            edits.replace(function, Paths())


RULE = Rule("paths", rb"cumsum", _find, is_general=True)
