"""The steps of the flows in VITS and Glow-TTS, each with its log-determinant."""

import inspect
from typing import Any

import torch
from torch import Tensor

from fasttts._layers.act_norm import act_norm
from fasttts._layers.affine_coupling import affine_coupling
from fasttts._layers.invertible_conv import invertible_conv
from fasttts._layers.spline import rational_quadratic_spline
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import is_like, is_mask_for, match, matches, terms_of, user_like
from fasttts._patch.fusion.site import Fusion

_FRAMES = "sum(mask, (1, 2))"
_HALVES = "channels(p, 0, n, _)", "channels(p, n, end, _)"
_GROUPED = "reshape(contiguous(permute(reshape({}, {}), (0, 1, 3, 2, 4))), {})"


def _rewrite(graph: Graph) -> None:
    before = graph.rewrites
    for node in graph.each("spline"):
        _fuse_spline(graph, node)
    for node in graph.each("cat"):
        _fuse_coupling(graph, node)
    for node in graph.each("mul"):
        _fuse_act_norm(graph, node)
        _fuse_invertible_conv(graph, node)
    for node in reversed(list(graph.each("add")) if graph.rewrites > before else []):
        terms = (
            terms_of(node) if node.users and len(getattr(node.example, "shape", ())) == 1 else []
        )
        if len(terms) > 3 and all(is_like(each, node) for each in terms):
            graph.replace(node, graph.add("", _total, terms))


def _total(log_determinants: list[Tensor]) -> Tensor:
    return torch.stack(log_determinants).sum(0)


def _replace(
    graph: Graph, y: Node, fused: Node | None, *log_determinants: str, **known: Any
) -> None:
    """Replaces a step's result, and any node that has one of its log-determinant's formulas."""
    if fused is None:
        return
    for node in graph.each("sum", "mul") if log_determinants else ():
        if any(match(formula, node, **known) for formula in log_determinants):
            graph.replace(node, graph.item(fused, 1))
    graph.replace(y, graph.item(fused, 0))


def _flipped(y: Node) -> tuple[Node, bool]:
    user, found = user_like("flip(x, (1,))", y)
    return (user, True) if found else (y, False)


def _fuse_spline(graph: Graph, spline: Node) -> None:
    table = "permute(reshape(logits, (_, c, _, _)), (0, 1, 3, 2))"
    parts = f"getitem({table}, widths) / d, getitem({table}, heights) / d, getitem({table}, slopes)"
    found = match(f"spline(x, {parts})", spline)
    if not (found and isinstance(found.d, float) and len(found.x.shape) == 3):
        return
    (batch, channels, length), bins = found.x.shape, spline.args[1].shape[-1]
    bounds = (None, bins), (bins, 2 * bins), (2 * bins, None)
    if [found.widths, found.heights, found.slopes] != [(..., slice(*each)) for each in bounds]:
        return
    if (found.c, found.logits.shape) != (channels, (batch, channels * (3 * bins - 1), length)):
        return
    for node in graph.each("mul"):
        joined = match("cat((x, getitem(spline, 0)), 1) * mask", node, spline=spline)
        if joined and is_like(joined.x, found.x) and is_mask_for(joined.mask, node):
            y, flip = _flipped(node)
            options = dict(vars(inspect.unwrap(spline.function)))  # type: ignore[arg-type]
            options.update(unchanged=joined.x, bins=bins, scale=1 / found.d, flip=flip)
            given = found.x, found.logits, joined.mask
            fused = graph.attempt("flow", rational_quadratic_spline, *given, **options)
            formula = "sum(getitem(spline, 1) * mask, (1, 2))"
            _replace(graph, y, fused, formula, spline=spline, mask=joined.mask)


def _fuse_coupling(graph: Graph, node: Node) -> None:
    mean, scale = _HALVES
    forms: list[Any] = [({"mean_only": True}, "p * mask + x * mask", [])]
    for options, s in (({}, scale), ({"sigmoid_scale": True}, f"log(1e-6 + sigmoid({scale} + 2))")):
        forms.append((options, f"({mean} + exp({s}) * x) * mask", [f"sum({s} * mask, (1, 2))"]))
    for options, formula, log_determinant in forms:
        found = match(f"cat((unchanged, {formula}), 1)", node)
        if not (found and is_like(found.x, found.unchanged) and is_mask_for(found.mask, found.x)):
            continue
        if "mean_only" in options:
            if found.p.op == "channels":  # The sum was written the other way round.
                found.p, found.x = found.x, found.p
        elif (found.end, found.n) != (found.p.shape[1], found.x.shape[1]):
            continue
        y, flip = _flipped(node)
        named = {"unchanged": found.unchanged, "flip": flip, **options}
        fused = graph.attempt("flow", affine_coupling, found.x, found.p, found.mask, **named)
        _replace(graph, y, fused, *log_determinant, **vars(found))
        return


def _fuse_act_norm(graph: Graph, node: Node) -> None:
    for found in matches("(bias + exp(logs) * x) * mask", node):
        given = found.logs, found.bias
        if not (is_like(found.x, node) and is_mask_for(found.mask, node)):
            continue
        shapes = (1, node.shape[1], 1), (node.shape[1], 1)
        if all(getattr(each, "op", "") == "parameter" and each.shape in shapes for each in given):
            flat = [graph.add("reshape", torch.reshape, each, (-1,)) for each in given]
            fused = graph.attempt("flow", act_norm, found.x, *flat, found.mask)
            formulas = f"sum(logs) * {_FRAMES}", "sum(logs * mask, (1, 2))"
            _replace(graph, node, fused, *formulas, logs=found.logs, mask=found.mask)
            return


def _fuse_invertible_conv(graph: Graph, node: Node) -> None:
    groups = _GROUPED.format("x", "(_, 2, groups, half, _)", "(_, n, groups, _)")
    mixed = f"conv({groups}, reshape(weight, (n, n, 1, 1)), None, (1, 1), (0, 0), (1, 1), 1)"
    formula = _GROUPED.format(mixed, "(_, 2, half, groups, _)", "(_, _, _)")
    found = match(f"{formula} * mask", node) if node.users else None
    if not (found and is_like(found.x, node) and is_mask_for(found.mask, node)):
        return
    is_fixed = all(type(each) is int for each in (found.n, found.half, found.groups))
    if is_fixed and found.n == 2 * found.half and found.n * found.groups == node.shape[1]:
        fused = graph.attempt("flow", invertible_conv, found.x, found.weight, found.mask)
        _replace(graph, node, fused, f"logdet(weight) * groups * {_FRAMES}", **vars(found))


FUSION = Fusion(
    "flows",
    "computes each step of a flow, with its log-determinant, in one pass",
    _rewrite,
    frozenset({"piecewise_rational_quadratic_transform"}),
)
