"""The loop of WaveRNN's Tacotron, which is in the whole model's `forward`."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttts._attention.cells import Attention, parameters_of, unrolled
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.graphs import loops
from fasttts._patch.rules.decoder.loop import Loop, uses_sigmoid

_SYMBOLS = 37


class _StandIn(nn.Module):
    """Takes the place of the encoder or the postnet in a probe. The replacement calls the real ones
    as the trainer does, so the check need only see what they are given, and how often."""

    def __init__(self, rows: int, projection: nn.Linear) -> None:
        super().__init__()
        self.table = nn.Parameter(projection.weight.new_empty(rows, projection.in_features))
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        """From symbols [B,T] or mels [B,rows,T], to [B,T,channels]."""
        self.calls += 1
        if x.is_floating_point():
            return x.transpose(1, 2) @ self.table * self.calls
        return functional.embedding(x, self.table) * (8 + self.calls)


class WaveRnn(Loop):
    """The arguments are the model, the text, the mels [B,mels,F], and whether to evaluate."""

    state = ("cumulative", "attention", "step", "train", "eval")
    buffers = ("r", "step", "stop_threshold")

    def decoder_of(self, module: nn.Module) -> nn.Module:
        return module._modules.get("decoder") or module

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        module, text, mels, evaluates = given
        if type(r := module.r) is not int:
            raise Unsupported("its `r` is not an integer")
        light = copy.copy(module)
        vars(light)["_modules"] = module._modules | {
            "encoder": _StandIn(_SYMBOLS, module.encoder_proj),
            "postnet": _StandIn(mels.shape[1], module.post_proj),
        }
        model = self._copy_of(light, draw)
        for index, (batch, tokens, frames) in enumerate(((3, 37, 2 * r + 1), (2, 5, 2 * r))):
            symbols = draw.normal(batch, _SYMBOLS).argsort(1)[:, :tokens]
            targets = draw.like(mels, draw.normal(batch, mels.shape[1], frames), has_gradient=True)
            model.encoder.train(bool(evaluates))  # The call must change this mode.
            self._draws.start(index, -(-frames // r))
            yield model, draw.like(text, symbols), targets, evaluates

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        for run in runs:
            step = run.arguments[0].step
            uses = [each for each in run.operations if any(x is step for x in each.inputs)]
            if [each.name for each in uses] != ["add"]:
                raise Unsupported("it depends on the number of steps that it has taken")
        yield functools.partial(_forward, sigmoid=uses_sigmoid(runs))


def core(
    inputs: Tensor,
    memory: Tensor,
    keys: Tensor,
    lengths: Tensor | None,
    first_mask: Tensor | None,
    second_mask: Tensor | None,
    *weights: Tensor,
    sigmoid: bool,
) -> tuple[Tensor, ...]:
    """All three loops, from the prenet's output [S,B,P] and zoneout's masks [S,B,H].

    Returns what the mels are projected from, and the alignments. Each is [S,B,*]. Zeros after the
    last step change nothing else, and nor do zeros after the last token, given the lengths.
    """
    to_query, query_bias, v, filters, projection, location_bias, joining, bias = weights[12:]
    # Its first history is the sum of the alignments, and its second is the last alignment.
    keys, filters = keys + (query_bias + location_bias).to(keys.dtype), filters.flip(1)
    attention = Attention(to_query, keys, memory, v[0], filters, projection, lengths, sigmoid)
    attended = unrolled(inputs, weights[:4], None, False, attention, context_first=True)
    x = functional.linear(attended.states, joining.roll(-memory.shape[2], 1), bias)
    x = x + unrolled(x, weights[4:8], first_mask, True).states
    x = x + unrolled(x, weights[8:12], second_mask, True).states
    return x, attended.alignments


def _forward(model: Any, text: Tensor, mels: Tensor, evaluates: Any, *, sigmoid: bool) -> Any:
    if not (text.numel() and mels.numel()):
        return NotImplemented
    model.step += 1
    model.eval() if evaluates else model.train()
    decoder, r, layer = model.decoder, model.r, model.decoder.attn_net
    memory = model.encoder(text)
    keys = model.encoder_proj(memory)
    inputs = decoder.prenet(functional.pad(mels[:, :, r - 1 : -1 : r].permute(2, 0, 1), _GO))
    masks = _zoneout_masks(decoder, inputs)
    cells = decoder.attn_rnn, decoder.res_rnn1, decoder.res_rnn2
    weights = [each for cell in cells for each in parameters_of(cell)]
    weights += layer.W.weight, layer.W.bias, layer.v.weight, layer.conv.weight
    weights += layer.L.weight, layer.L.bias, decoder.rnn_input.weight, decoder.rnn_input.bias

    x, alignments = loops.run(decoder, core, (inputs, memory, keys, None, *masks), weights, sigmoid)

    vars(layer).update(attention=alignments[-1].clone(), cumulative=alignments.sum(0))
    # The projection has rows for the largest r, and only those in use are computed.
    rows = decoder.mel_proj.weight.unflatten(0, (decoder.n_mels, -1))[:, :r]
    frames = functional.linear(x, rows.flatten(0, 1)).unflatten(2, (-1, r))
    frames = frames.permute(1, 2, 0, 3).contiguous().flatten(2)
    linear = model.post_proj(model.postnet(frames)).transpose(1, 2)
    return frames, linear, alignments.transpose(0, 1).clone(memory_format=torch.contiguous_format)


_GO = 0, 0, 0, 0, 1, 0
"""The padding that puts a frame of zeros before the first step."""


def _zoneout_masks(decoder: Any, inputs: Tensor) -> Any:
    """Between an old state of one and a new state of zero, the trainer's zoneout gives its mask.

    The steps come first and then the two cells, which is the order in which the loop draws.
    """
    if not decoder.training:
        return None, None
    shape = len(inputs), 2, inputs.shape[1], decoder.res_rnn1.hidden_size
    ones = inputs.new_ones(shape, dtype=torch.float32)
    return decoder.zoneout(ones, torch.zeros_like(ones)).unbind(1)
