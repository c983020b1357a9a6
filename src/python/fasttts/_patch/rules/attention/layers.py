"""Serves a method that takes queries, keys, values and a mask with `relative_attention`."""

import contextlib
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._attention.relative import relative_attention
from fasttts._patch.check import proof, settings
from fasttts._patch.check.isolation import Draw, checking, isolated
from fasttts._patch.check.runs import Arguments, Run, Unsupported, tensors_in
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.attention import flow, masks, probes, reading, skipping, weights
from fasttts._patch.rules.attention.copies import FixedDropout, parameters_of
from fasttts._patch.rules.attention.padding import Trial
from fasttts._patch.sites import Replacement, why_not_now
from fasttts._plain import needs_plain, within


class Layer(Replacement):
    """Layers of one class share a check while their settings are equal."""

    effect = "is fused, and computes its weights only if they are read"
    operations = flow.ON_VALUES | flow.ON_MASKS
    tolerance = 1e-3  # Rounding a large score changes its weight by this much.

    _time_axis = 0
    _reach = 0
    _original: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        if is_compiling():
            return NotImplemented
        if needs_plain():
            return super().__call__(*arguments)
        tag = masks.tag_of(arguments[4])
        if isinstance(tag, Trial):
            return tag.visit(proof.function_of(sys._getframe(1), self.function), arguments)
        if not (checking.runs_originals or self.is_stopped):
            if reason := _why_not(arguments, tag):
                return self.decline(reason)
            if not self._time_axis:
                if reason := why_not_now(arguments):
                    return self.decline(reason)
                original = proof.function_of(sys._getframe(1), self.function)
                self._time_axis = probes.time_axis_of(original, arguments)
        return super().__call__(*arguments)

    def repeated(self, result: Any, mask: Any) -> Any:
        """Passes a mask's tag on to a copy that has each item once for each head."""
        if is_compiling() or needs_plain() or not (tag := masks.tag_of(mask)):
            return result
        if mask.dim() > 2 and result.shape[1:] == mask.shape[1:]:
            if not isinstance(tag, Trial):
                tag = masks.Tag(tag.form, tag.form and tag.form.lengths(result), tag.reason)
                masks.attach(result, tag)
            else:
                masks.attach(result, Trial(tag.form, rows=tag.rows))
        return result

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        layer, q, _, _, mask = arguments[:5]
        tag, axis = masks.tag_of(mask), self._time_axis
        kind: type = type(layer)
        return (
            kind,
            skipping.is_dropout_replaced(),
            *[settings.kind_of(each) for each in arguments[1:]],
            *[getattr(each, "shape", None) for each in parameters_of(layer).values()],
            q.shape[1:axis] + q.shape[axis + 1 :],
            tag and (tag.form, mask.shape[1:-2]),
        )

    def conditions(self, given: Arguments) -> contextlib.AbstractContextManager[Any]:
        return FixedDropout(0)

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        with isolated(given[1].device):  # Its lock keeps other threads from these attributes.
            self._original, self._autocast = (
                original,
                torch.is_autocast_enabled(given[1].device.type),
            )
            self._reach = probes.reach_of(original, given, self._time_axis)
            return super().check(original, given)

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        axis = self._time_axis
        yield probes.probe(given, draw, axis, [probes.LENGTH, 20, 1])
        yield probes.probe(given, draw, axis, [2, 2])
        yield probes.probe(given, draw, axis, [11, 6], scale=4.0)
        probes.require_within_reach(self._reach)
        if self._reach + 3 > probes.LENGTH:
            yield probes.probe(given, draw, axis, [self._reach + 3])

    def variables(self, arguments: Arguments) -> list[Tensor]:
        return tensors_in([*arguments[1:4], *arguments[0]._parameters.values()])

    def compared(self, arguments: Arguments, result: Any) -> Any:
        """Padded rows are left out. The mask's tag says that nothing depends on them."""
        output = result[0] if isinstance(result, tuple) else result
        if (tag := masks.tag_of(arguments[4])) and tag.lengths is not None:
            output = output.movedim(self._time_axis, 1)
            output = output[within(tag.lengths, output.shape[1])]
        return output, arguments[1:5]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        options = reading.options_in(runs, self._time_axis)
        if not isinstance(runs[0].result, tuple):
            yield lambda *arguments: _attend(options, *arguments[:5])
            return
        original, run = self._original, runs[0]
        heads = _heads_of_weights(run, options)
        dtypes = self._dtypes_after_output(given)
        read = {name for each in runs for f, _ in each.calls for name in f.attributes}

        def with_weights(*arguments: Any) -> Any:
            layer, q, _, _, mask = arguments[:5]
            output = _attend(options, *arguments[:5])
            if checking.is_active or not any(dtypes):
                return output, *[None] * len(dtypes)
            call, dropout = (
                weights.Call(arguments, masks.tag_of(mask), read),
                skipping.dropout_of(layer, options.dropout),
            )
            if options.rel_keys:
                call.keep(options.rel_keys)
            length = q.shape[options.layout.time_axis]
            shape = (len(q), *heads, length, length)

            def lazy(index: int, dtype: torch.dtype) -> Tensor:
                return weights.Weights.of(
                    layer, lambda: call.repeat(original, dropout)[index], shape, dtype, q.device
                )

            return output, *[dtype and lazy(i, dtype) for i, dtype in enumerate(dtypes, 1)]

        yield with_weights

    def _dtypes_after_output(self, given: Arguments) -> list[torch.dtype | None]:
        device = given[1].device
        with torch.autocast(device.type, enabled=self._autocast):
            probe = probes.probe(given, Draw(device, widens=False), self._time_axis, [2])
            return [getattr(each, "dtype", None) for each in self._original(*probe)[1:]]


def _heads_of_weights(run: Run, options: reading.Options) -> tuple[int, ...]:
    """Confirms that the other results are weights or None. Returns their sizes between B and T."""
    q, v = run.arguments[1], run.arguments[3]
    shape, from_values = reading.scores_of(run)[1].shape, flow.reached_from(run, [v])
    for each in run.result[1:]:
        is_weights = getattr(each, "shape", None) == shape and id(each) not in from_values
        if each is not None and not (is_weights and shape[0] == len(q)):
            raise Unsupported("it returns more than its output and its weights")
    return tuple(shape[1:-2])


def _why_not(arguments: Arguments, tag: masks.Tag | None) -> str:
    layer, q, k, v, mask = arguments[:5]
    if not (isinstance(layer, nn.Module) and all(isinstance(x, Tensor) for x in (q, k, v))):
        return "it was not given queries, keys and values"
    if not q.shape == k.shape == v.shape:
        return "it served as cross-attention, whose queries, keys and values differ in shape"
    if q.dim() not in (3, 4) or q.numel() == 0:
        return f"its queries have the shape {list(q.shape)}"
    if arguments[5:] and tensors_in(arguments[5:]):
        return "it was given a further tensor"
    if mask is not None:
        if tag is None:
            return "its mask was not made in a way that the rule knows, as for cross-attention"
        if tag.form is None:
            return tag.reason
        if mask.shape[-1] not in q.shape[1:] or (tag.form.hides_keys and len(mask) != len(q)):
            return "its mask does not have the items and tokens of its queries"
    return skipping.why_not(layer, probes.SKIPPED)


def _attend(options: reading.Options, layer: Any, *given: Any) -> Tensor:
    inputs, tag = [options.layout.split(each) for each in given[:3]], masks.tag_of(given[3])
    for index, name in options.submodules:
        inputs[index] = layer._modules[name](inputs[index])
    # Rotary tables are float32, and under autocast so is their result.
    q, k, v = (x if x.dtype == given[2].dtype else x.to(given[2].dtype) for x in inputs)
    tables: Any = parameters_of(layer)
    rel_keys, rel_values = tables.get(options.rel_keys), tables.get(options.rel_values)
    # These lengths are always in range. Asking for the status saves the read that a warning needs.
    output, _ = relative_attention(
        q if options.query_factor == 1 else q * options.query_factor,
        k,
        v,
        tag.lengths if tag else None,
        rel_keys=rel_keys if options.table_factor == 1 else rel_keys * options.table_factor,
        rel_values=rel_values,
        dropout=skipping.dropout_of(layer, options.dropout),
        proximal_bias=options.proximal_bias,
        band_limit=options.band_limit,
        causal=options.causal,
        return_status=True,
    )
    return options.layout.join(output).contiguous()
