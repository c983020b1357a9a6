"""Reads a layer's scale, tables, band and dropout from what it did with the probes."""

import dataclasses
from typing import NamedTuple

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention.relative import join_heads, split_heads
from fasttts._patch.check.runs import Operation, Run, Unsupported, tensors_in
from fasttts._patch.rules.attention import flow, masks

_HIDDEN = -900.0
"""A score below this hides a key, as the trainers' -1e4 does."""
_FITTED = 32
"""The scale is fitted to the scores of this many tokens."""


class Layout(NamedTuple):
    """Queries are [B,H * d,T], [B,T,H * d] or [B,H,T,d]."""

    dimensions: int
    time_axis: int
    heads: int

    def split(self, tensor: Tensor) -> Tensor:
        if self.dimensions == 4:
            return tensor
        if self.time_axis == 2:
            return split_heads(tensor, self.heads)
        return torch.unflatten(tensor, 2, (self.heads, -1)).transpose(1, 2)

    def join(self, tensor: Tensor) -> Tensor:
        if self.dimensions == 4:
            return tensor
        return join_heads(tensor) if self.time_axis == 2 else tensor.transpose(1, 2).flatten(2)


@dataclasses.dataclass
class Options:
    """How a layer maps to `relative_attention`. Tables and submodules are given by name."""

    layout: Layout
    submodules: list[tuple[int, str]] = dataclasses.field(default_factory=list)
    """Those that change the queries (0), keys (1) or values (2), such as rotary positions."""
    rel_keys: str | None = None
    rel_values: str | None = None
    query_factor: float = 1.0
    """The layer's scale, divided by the kernel's."""
    table_factor: float = 1.0
    proximal_bias: bool = False
    band_limit: int | None = None
    causal: bool = False
    dropout: float | str = 0.0
    """A probability, or the submodule that has it."""


def scores_of(run: Run) -> tuple[Operation, Tensor]:
    """Returns the softmax and its input."""
    softmax = flow.only(run, "softmax", flow.FUSED)
    if softmax is None:
        raise Unsupported("it does not take a softmax of its scores")
    if softmax.name == "softmax":
        return softmax, softmax.inputs[0].detach()
    q, k = softmax.argument(0, "query").detach(), softmax.argument(1, "key").detach()
    scores = q @ k.mT * (softmax.options.get("scale") or q.shape[-1] ** -0.5)
    mask = softmax.argument(3, "attn_mask")
    if softmax.argument(5, "is_causal"):
        mask = torch.ones_like(scores, dtype=torch.bool).tril()
    if mask is not None and mask.dtype == torch.bool:
        return softmax, scores.masked_fill(~mask, -torch.inf)
    return softmax, scores if mask is None else scores + mask.detach()


def options_in(runs: list[Run], time_axis: int) -> Options:
    """The first run has ragged items. In every run the first item is whole."""
    run, q = runs[0], runs[0].arguments[1]
    softmax, scores = scores_of(run)
    scores = scores.reshape(len(q), -1, *scores.shape[-2:])
    options = Options(Layout(q.dim(), time_axis, scores.shape[1]))
    split = _read_submodules(run, options)
    if split[0].shape[-1] > _native.max_head_size:
        raise Unsupported(f"its heads have more than {_native.max_head_size} channels")
    tables = _read_tables(run, softmax, options)
    for each in runs:
        flow.require_no_threshold(each, flow.parameters_used(each).values())
    _require_hidden(run, scores)
    _read_band(max(runs, key=lambda each: each.arguments[1].shape[time_axis]), options)
    _read_scale(scores[0, 0], split[0][0, 0], split[1][0, 0], tables.get("rel_keys"), options)
    options.dropout = dropout_in(run, softmax)
    return options


def _read_submodules(run: Run, options: Options) -> list[Tensor]:
    """Returns the queries, keys and values after the submodules, which will still be called."""
    split = [options.layout.split(each) for each in run.arguments[1:4]]
    for operation in (each for each in run.operations if each.name == "submodule"):
        name, _, *given = operation.arguments
        is_simple = len(given) == 1 and not operation.options and isinstance(given[0], Tensor)
        matches = (i for i, each in enumerate(split) if is_simple and torch.equal(each, given[0]))
        index = next(matches, None)
        if index is None or getattr(operation.result, "shape", None) != split[index].shape:
            raise Unsupported(f"it calls self.{name} in a way that the rule does not account for")
        split[index] = operation.result
        options.submodules.append((index, name))
    return split


def _read_tables(run: Run, softmax: Operation, options: Options) -> dict[str, Tensor]:
    tables = {}
    for name, table in flow.parameters_used(run).items():
        is_for_keys = not flow.reached_from(run, [table]).isdisjoint(map(id, softmax.inputs))
        role = "rel_keys" if is_for_keys else "rel_values"
        if role in tables or table.dim() not in (2, 3) or table.shape[-2] % 2 == 0:
            raise Unsupported(f"its parameter {name} is not a table of relative positions")
        if table.shape[-2] // 2 > _native.max_window:
            raise Unsupported(f"its window is more than {_native.max_window}")
        tables[role] = table
        setattr(options, role, name)
    return tables


def _require_hidden(run: Run, scores: Tensor) -> None:
    """A mask that only lowers the scores a little would pass a comparison on small scores."""
    mask = run.arguments[4]
    if (tag := masks.tag_of(mask)) and tag.form:
        shown = (mask == 0) if tag.form.is_inverted else (mask != 0)
        shown = shown.reshape(len(mask) if mask.dim() > 2 else 1, -1, *mask.shape[-2:])
        require_low(scores, shown)


def require_low(scores: Tensor, shown: Tensor) -> None:
    hidden = scores.masked_select(~shown & shown.any(-1, keepdim=True))
    if not (highest := hidden.max().item()) < _HIDDEN:
        raise Unsupported(f"a masked key can have a score of {highest:.3g}, and is not hidden")


def _read_band(run: Run, options: Options) -> None:
    scores = scores_of(run)[1]
    shown = scores.flatten(0, -3)[0] > _HIDDEN
    ahead, behind = (int(shown[row].sum()) - 1 for row in (0, -1))
    options.causal = ahead == 0
    options.band_limit = behind if behind < len(shown) - 1 else None


def _read_scale(
    scores: Tensor, q: Tensor, k: Tensor, table: Tensor | None, options: Options
) -> None:
    """Fits one head's scores, however the layer spells its scale, to the terms that we have."""
    scores, q, k = (each[:_FITTED].detach().cpu().double() for each in (scores, q, k))
    scores = scores[:, :_FITTED]
    positions = torch.arange(len(q), device="cpu")
    offsets, unit = positions - positions[:, None], q.shape[1] ** -0.5
    terms = [unit * q @ k.T, -offsets.abs().double().log1p()]
    if table is not None:
        rows = table.detach().cpu().double().reshape(-1, *table.shape[-2:])[0]
        window = len(rows) // 2
        relative = (unit * q @ rows.T).gather(1, (offsets + window).clamp(0, 2 * window))
        terms.append(relative * (offsets.abs() <= window))
    shown = scores > _HIDDEN
    matrix = torch.stack(terms, 2)[shown]
    fitted = torch.linalg.pinv(matrix) @ scores[shown]
    if not (matrix @ fitted - scores[shown]).abs().max() <= 1e-4 * scores[shown].abs().max():
        raise Unsupported("its scores have a term that the replacement does not have")
    scale, proximal, *of_table = fitted.tolist()
    options.query_factor, options.proximal_bias = _rounded(scale), proximal > 0.5
    options.table_factor = _rounded(of_table[0] / scale) if of_table else 1.0


def _rounded(factor: float) -> float:
    return 1.0 if abs(factor - 1) < 1e-5 else factor


def dropout_in(run: Run, softmax: Operation) -> float | str:
    """Returns a probability, or the submodule that has it.

    Dropout is off in a comparison, so its place is confirmed here.
    """
    dropout = flow.only(run, "dropout")
    if dropout is None:
        return float(softmax.argument(4, "dropout_p", 0.0)) if softmax.name == flow.FUSED else 0.0
    given, weights = dropout.inputs[0], softmax.result
    is_on_weights = softmax.name == "softmax" and torch.equal(given, weights)
    if not is_on_weights or id(tensors_in(run.result)[0]) in flow.reached_from(
        run, [weights], barrier=dropout
    ):
        raise Unsupported("its dropout is not applied to the weights, wherever they are used")
    if isinstance(dropout.arguments[0], str):
        return dropout.arguments[0]
    is_on = dropout.argument(2, "training", dropout.options.get("train"))
    return float(dropout.argument(1, "p")) if is_on else 0.0
