"""Serves a Transformer-XL layer, projections included, with `xl_attention`.

The kernel is given the trainer's own mask, and computes the rows of padded tokens as the trainer
does. So nothing need be known of where the mask came from, or of what reads those rows.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttts import _native
from fasttts._attention import plain
from fasttts._attention.xl import xl_attention
from fasttts._checks import REAL
from fasttts._patch.check import settings
from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.runs import Arguments, Run, tensors_in
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.attention import probes, skipping, weights, xl_reading
from fasttts._patch.rules.attention.copies import FixedDropout, parameters_of
from fasttts._patch.rules.attention.xl_reading import WEIGHTS, Parts
from fasttts._patch.sites import Replacement
from fasttts._plain import is_unchanged, needs_plain

_SKIPPED = *probes.SKIPPED, nn.Identity


class XlLayer(Replacement):
    """Layers of one class share a check while their settings are equal."""

    effect = "is fused, and computes its weights only if they are read"
    operations = xl_reading.OPERATIONS
    state = (WEIGHTS,)
    tolerance = 1e-3  # Rounding a large score changes its weight by this much.

    def __call__(self, *arguments: Any) -> Any:
        if is_compiling():
            return NotImplemented
        may_serve = not (checking.runs_originals or self.is_stopped or needs_plain())
        if may_serve and (reason := _why_not(*arguments)):
            return self.decline(reason)
        return super().__call__(*arguments)

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        layer, query, key, value = arguments[:4]
        kind: type = type(layer)
        return (
            kind,
            skipping.is_dropout_replaced(),
            query is key is value,
            *[settings.kind_of(each) for each in arguments[1:]],
            *[getattr(each, "shape", None) for each in parameters_of(layer).values()],
        )

    def conditions(self, given: Arguments) -> contextlib.AbstractContextManager[Any]:
        return FixedDropout(0)

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        is_shared, tokens = given[1] is given[2] is given[3], range(probes.LENGTH)
        shown = [[True for _ in tokens], [i < 20 for i in tokens], [i % 3 == 1 for i in tokens]]
        yield xl_reading.probe(given, draw, shown, False)
        yield xl_reading.probe(given, draw, [[True, True], [False, False]], is_shared)
        yield xl_reading.probe(given, draw, [[True] * 11], is_shared, scale=2.0)

    def variables(self, arguments: Arguments) -> list[Tensor]:
        return tensors_in([*arguments[1:5], *arguments[0]._parameters.values()])

    def compared(self, arguments: Arguments, result: Any) -> Any:
        return result, vars(arguments[0])[WEIGHTS], arguments[1:]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        return (functools.partial(_attend, parts) for parts in xl_reading.parts_in(runs))


def _why_not(layer: Any, query: Any, key: Any, value: Any, positions: Any, mask: Any) -> str:
    inputs = query, key, value, positions
    if not (isinstance(layer, nn.Module) and all(isinstance(x, Tensor) for x in inputs)):
        return "it was not given queries, keys, values and positions"
    if not query.shape == key.shape == value.shape:
        return "its queries, keys and values differ in shape, as they do with a cache"
    if query.dim() != 3 or query.numel() == 0 or query.shape[1] > _native.max_xl_tokens:
        return f"its queries have the shape {list(query.shape)}"
    items, tokens, _ = query.shape
    if positions.shape[:-1] != (1, 2 * tokens - 1):
        return "its positions are not one table of 2T - 1 rows"
    if mask is not None:
        if not isinstance(mask, Tensor) or mask.shape != (items, 1, tokens):
            return "its mask is not [B,1,T]"
        if mask.dtype not in (*REAL, torch.bool):
            return f"its mask is {mask.dtype}"
    return skipping.why_not(layer, _SKIPPED)


def _attend(parts: Parts, layer: Any, *given: Any) -> Any:
    *inputs, positions, mask = given
    *projections, of_positions, of_output = (layer._modules[name] for name in parts.projections)
    parameters = parameters_of(layer)
    biases = [parameters[name] for name in parts.biases]
    heads = biases[0].shape
    q, k, v = (each.transpose(1, 2) for each in _projected(projections, inputs, heads))
    table = of_positions(positions).reshape(-1, *heads).transpose(0, 1)
    key_mask = None if mask is None else mask[:, 0]
    output = xl_attention(
        q,
        k,
        v,
        table,
        content_bias=biases[0],
        position_bias=biases[1],
        key_mask=key_mask,
        dropout=skipping.dropout_of(layer, parts.dropout),
    )
    if parts.keeps_weights:
        setattr(layer, WEIGHTS, _weights(layer, q, k, table, biases, key_mask))
    return of_output(output.transpose(1, 2).flatten(2))


def _projected(modules: list[Any], inputs: list[Tensor], heads: torch.Size) -> list[Tensor]:
    """Gives [B,T,H,d] three times. Three plain layers with one input are one product."""
    if not (inputs[0] is inputs[1] is inputs[2] and all(map(_is_plain_linear, modules))):
        return [module(x).unflatten(2, heads) for module, x in zip(modules, inputs, strict=True)]
    weight = torch.cat([module.weight for module in modules])
    bias = torch.cat([module.bias for module in modules])
    return list(
        functional.linear(inputs[0], weight, bias).view(*inputs[0].shape[:2], 3, *heads).unbind(2)
    )


def _is_plain_linear(module: Any) -> bool:
    """A probe's submodules have a `forward` of their own, which only records the call."""
    if not is_unchanged(module, nn.Linear) or module._backward_pre_hooks:
        return False
    is_wrapped = "forward" in vars(module) and not checking.is_active
    return not is_wrapped and {type(module.weight), type(module.bias)} <= {nn.Parameter, Tensor}


def _weights(
    layer: Any, q: Tensor, k: Tensor, table: Tensor, biases: list[Tensor], key_mask: Tensor | None
) -> Tensor:
    """The weights before dropout, which are computed if they are read."""
    dtype = torch.float32 if q.is_cuda and torch.is_autocast_enabled() else q.dtype
    has_gradient = torch.is_grad_enabled()
    # A plot is usually made after the optimizer has changed the biases.
    copies = torch.stack([each.detach() for each in biases])

    def compute() -> Tensor:
        u, v = (
            now if weights.is_same(old, now) else old
            for old, now in zip(copies, biases, strict=True)
        )
        with torch.inference_mode(q.is_inference()), torch.set_grad_enabled(has_gradient):
            shown = None if key_mask is None else key_mask != 0
            return plain.xl_weights(q, k, table, u, v, shown).to(dtype)

    if checking.is_active:
        return compute()
    return weights.Weights.of(layer, compute, (*q.shape[:3], q.shape[2]), dtype, q.device)
