"""Probes a Transformer-XL layer, and reads which of its parts does what."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fasttts import _native
from fasttts._patch.check import audit
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported, tensors_in
from fasttts._patch.rules.attention import flow, probes, reading
from fasttts._patch.rules.attention.copies import replica

WEIGHTS = "attn"
"""The attribute in which ESPnet's layers leave their weights."""
OPERATIONS = frozenset(
    {"softmax", "dropout", "masked_fill", "where", "gather", "submodule", "zeros", "arange"}
    | {"eq", "ne", "bool", "bitwise_not", "logical_not"}
)


class Parts(NamedTuple):
    """The names of a layer's submodules and parameters."""

    projections: tuple[str, ...]
    """Those of the queries, keys, values, positions and output."""
    biases: tuple[str, ...]
    """Those for the content and for the positions."""
    dropout: float | str
    keeps_weights: bool


def probe(
    given: Arguments, draw: Draw, shown: list[list[bool]], is_shared: bool, scale: float = 1.0
) -> Arguments:
    """`shown` is the mask [B,T]. The layer is a copy, with random parameters at every depth."""
    layer, *inputs, positions, mask = given
    copy = replica(layer, lambda tensor: tensor.detach().to(draw.dtype(tensor)))
    for module in copy.modules():
        for name, old in module._parameters.items():
            if old is not None and old.is_floating_point():
                is_own = module is copy
                size = 1 if is_own or old.dim() < 2 else old.shape[-1] ** -0.5
                module._parameters[name] = draw.like(old, size * draw.normal(*old.shape), is_own)
    probes.name_children(copy)
    vars(copy)[WEIGHTS] = None

    def like(tensor: Tensor, items: int, rows: int) -> Tensor:
        return draw.like(tensor, scale * draw.normal(items, rows, tensor.shape[2]), True)

    items, tokens = len(shown), len(shown[0])
    inputs = [like(each, items, tokens) for each in inputs]
    return (
        copy,
        *(inputs[:1] * 3 if is_shared else inputs),
        like(positions, 1, 2 * tokens - 1),
        None if mask is None else draw.like(mask, torch.tensor(shown, device="cpu")[:, None]),
    )


def parts_in(runs: list[Run]) -> Iterator[Parts]:
    """The first run has separate queries, keys and values, and a visible key in every item.

    A comparison will tell which bias is which.
    """
    run = runs[0]
    layer, mask = run.arguments[0], run.arguments[5]
    softmax, scores = reading.scores_of(run)
    biases = flow.parameters_used(run)
    shapes = {each.shape for each in biases.values()}
    if len(biases) != 2 or shapes != {(scores.shape[1], *next(iter(shapes))[-1:])}:
        raise Unsupported("its parameters are not two biases of [heads, channels]")
    if shapes.pop()[1] > _native.max_head_size:
        raise Unsupported(f"its heads have more than {_native.max_head_size} channels")
    for each in runs:
        _require_no_limit(each)
    if mask is not None:
        reading.require_low(scores, mask[:, None] != 0)
    dropout, weights = reading.dropout_in(run, softmax), vars(layer)[WEIGHTS]
    dropped = [each.result for each in run.operations if each.name == "dropout"]
    if id(weights) in flow.reached_from(run, dropped):
        raise Unsupported("it keeps its weights after dropout")
    for order in itertools.permutations(biases):
        yield Parts(_projections_in(run), order, dropout, weights is not None)


def _require_no_limit(run: Run) -> None:
    """A band, or another limit on positions, need not depend on the inputs or show on a probe."""
    flow.require_no_threshold(run, [run.arguments[4], *flow.parameters_used(run).values()])
    from_mask = flow.reached_from(run, tensors_in(run.arguments[5]))
    for operation in run.operations:
        is_known = operation.name in audit.ARITHMETIC | OPERATIONS
        if operation.name in ("eq", "ne", "bool"):
            is_known = id(operation.inputs[0]) in from_mask
        if tensors_in(operation.result) and not is_known:
            raise Unsupported(f"it uses `{operation.name}`, which the rule does not account for")


def _projections_in(run: Run) -> tuple[str, ...]:
    children: Any = run.arguments[0]._modules
    calls = [
        each
        for each in run.operations
        if each.name == "submodule" and type(children[each.arguments[0]]) is not nn.Identity
    ]
    names: list[str] = []
    if len(calls) == 5 and all(len(each.arguments) == 3 and not each.options for each in calls):
        for given in (*run.arguments[1:5], calls[-1].arguments[2]):
            names += [each.arguments[0] for each in calls if each.arguments[2] is given]
    if len(names) != 5:
        raise Unsupported("its submodules are not one projection of each input and of the output")
    return tuple(names)
