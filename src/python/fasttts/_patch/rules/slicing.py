"""Cutting a segment from each item, which trainers do in a loop that reads every offset."""

import ast
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._alignment.segments import slice_segments
from fasttts._checks import REAL
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported, Unusual
from fasttts._patch.check.trials import require_no_other_tensor
from fasttts._patch.check.varying import aliases_of
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function


class Slicing(Replacement):
    """The first three arguments are the values, the offsets and the size.

    Forks differ in what they do with a segment that does not fit. Most raise an error, Piper moves
    a negative offset to zero, and Coqui can fill with zeros. Each is learned by trying it.
    """

    effect = "takes its offsets on the device"
    operations = frozenset({"index", "item", "int", "tolist", "bool", "gt", "ge", "lt", "le"})
    tolerance = 0.0

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        return super().kind_of((*arguments[:2], type(arguments[2]), *arguments[3:]))

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        values, offsets, size = given[:3]
        if not (isinstance(values, Tensor) and isinstance(offsets, Tensor) and type(size) is int):
            raise Unsupported("it was not given values, a tensor of offsets and a size")
        if values.dim() not in (2, 3) or offsets.dim() != 1 or offsets.is_floating_point():
            raise Unsupported("its values are not [B,C,T] or [B,T] with integer offsets [B]")

        def probe(length: int, starts: list[int], size: int) -> Arguments:
            shape = len(starts), *[2] * (values.dim() - 2), length
            made = draw.like(values, 1000 * draw.normal(*shape), has_gradient=True)
            return made, draw.like(offsets, starts), size, *given[3:]

        yield probe(23, [0, 18, 7], 5)
        yield probe(size + 3, [3, 1], size)
        for unfit in (probe(9, [-2, 1], 4), probe(9, [7, 1], 4), probe(3, [0, 0], 4)):
            yield Unusual(unfit)

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        require_no_other_tensor(runs)
        if not isinstance(runs[0].result, Tensor):
            raise Unsupported("it returns other things than the segments")
        # A fork that catches the error leaves zeros for that item, as the kernel does.
        runs = [run for run in runs if run.result.flatten(1).any(1).all()]
        clamps = any(run.arguments[1].min() < 0 for run in runs)
        fills = any(
            run.result.shape[-1] == size and offsets.max() + size > values.shape[-1]
            for run in runs
            for values, offsets, size in [run.arguments[:3]]
        )

        def segments(values: Tensor, offsets: Tensor, size: int, *_: object) -> Any:
            if len(offsets) != len(values) or size < 1 or (size > values.shape[-1] and not fills):
                return NotImplemented
            if offsets.device != values.device:
                return NotImplemented
            offsets = offsets.clamp_min(0) if clamps else offsets
            if fills:
                return _filled_with_zeros(values, offsets, size)
            if values.dtype not in REAL:
                return _gathered(
                    values, offsets[:, None] + torch.arange(size, device=values.device)
                )
            if values.dim() == 2:
                return slice_segments(values[:, None], offsets, size)[:, 0]
            return slice_segments(values, offsets, size)

        yield segments


def _gathered(values: Tensor, positions: Tensor) -> Tensor:
    index = positions if values.dim() == 2 else positions[:, None].expand(-1, values.shape[1], -1)
    return values.gather(-1, index)


def _filled_with_zeros(values: Tensor, offsets: Tensor, size: int) -> Tensor:
    padded, offsets = functional.pad(values, (0, size)), offsets.clamp_max(values.shape[-1])
    if values.dtype in REAL and values.dim() == 3:
        return slice_segments(padded, offsets, size)
    return _gathered(padded, offsets[:, None] + torch.arange(size, device=values.device))


def _is_cut(function: Function, node: ast.AST) -> bool:
    """Whether it is a slice from a start to an end."""
    has_ends = isinstance(node, ast.Slice) and node.lower and node.upper
    return bool(has_ends) or function.source.called_by(node) == "narrow"


def _slices_in_a_loop(function: Function) -> bool:
    """Whether a loop cuts, itself or through a helper, and uses the first three parameters."""
    helpers = (each for each in function.reached[1:] if len(each.node.body) <= 4)
    cutters = {each.name for each in helpers if any(_is_cut(each, n) for n in each.nodes)}
    for loop in function.nodes:
        if isinstance(loop, ast.For | ast.ListComp):
            inner = list(ast.walk(loop))
            names = {node.id for node in inner if isinstance(node, ast.Name)}
            cuts = names & cutters or any(_is_cut(function, node) for node in inner)
            is_flat = not any(isinstance(node, ast.For | ast.While) for node in inner[1:])
            given = (aliases_of(function, name) for name in function.parameters[:3])
            if cuts and is_flat and all(names & each for each in given):
                return True
    return False


def _makes_output(function: Function) -> bool:
    makers = "torch.zeros", "torch.empty"
    calls = (node for node in function.nodes if isinstance(node, ast.Call))
    return (
        not function.calls.isdisjoint({"zeros_like", "empty_like", "new_zeros", "new_empty"})
        or any(function.source.name_of(call.func) in makers for call in calls)
        or ("stack" in function.calls and len(function.node.body) <= 4)
    )


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        is_free = 3 <= len(function.parameters) <= 5 and not function.is_method
        if is_free and _makes_output(function) and _slices_in_a_loop(function):
            edits.replace(function, Slicing())


RULE = Rule("slicing", rb"zeros|empty|stack", _find, is_general=True)
