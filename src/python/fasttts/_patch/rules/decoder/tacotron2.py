"""The loop of Tacotron 2's decoder."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._attention.cells import Attention, parameters_of, unrolled
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run
from fasttts._patch.graphs import loops
from fasttts._patch.rules.decoder.loop import Loop, uses_sigmoid
from fasttts._patch.rules.tacotron.location import variable_like
from fasttts._patch.rules.tacotron.tacotron2 import only_layer, require_full_mask


class Tacotron2(Loop):
    """The arguments are the decoder, the memory, the mels [B,mels,F] and the memory's lengths."""

    state = (
        *("attention_hidden", "attention_cell", "decoder_hidden", "decoder_cell"),
        *("attention_weights", "attention_weights_cum", "attention_context"),
        *("memory", "processed_memory", "mask"),
    )

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        module, memory, mels, lengths = given
        decoder = self._copy_of(module, draw)
        for index, (sizes, steps) in enumerate((((37, 9, 1), 4), ((5, 4), 2))):
            frames = steps * module.n_frames_per_step
            # With several frames to a step, the trainer's code needs contiguous channels.
            targets = draw.normal(len(sizes), frames, mels.shape[1]).transpose(1, 2)
            self._draws.start(index, steps)
            yield (
                decoder,
                variable_like(memory, draw, len(sizes), sizes[0]),
                draw.like(mels, targets, has_gradient=True),
                draw.like(lengths, sizes),
            )

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        require_full_mask(runs[0])
        yield functools.partial(_forward, sigmoid=uses_sigmoid(runs))


def core(
    inputs: Tensor,
    memory: Tensor,
    keys: Tensor,
    lengths: Tensor,
    attention_mask: Tensor | None,
    decoder_mask: Tensor | None,
    *weights: Tensor,
    sigmoid: bool,
) -> tuple[Tensor, ...]:
    """Both loops, from the prenet's output [S,B,P] and dropout's factors [S,B,H].

    Returns the attention cell's hidden state and the context, end to end, and its cell state; the
    decoder cell's two states; and the alignments. Each is [S,B,*]. Zeros after the last step or the
    last token change nothing else.
    """
    to_query, v, filters, projection = weights[8:]
    shared = to_query, keys, memory, v[0], filters, projection
    attention = Attention(*shared, lengths, sigmoid, warns_as="unroll_attention")
    first = unrolled(inputs, weights[:4], attention_mask, False, attention)
    second = unrolled(first.states, weights[4:8], decoder_mask, False)
    return first.states, first.cells, second.states, second.cells, first.alignments


def _forward(decoder: Any, memory: Tensor, mels: Tensor, lengths: Tensor, *, sigmoid: bool) -> Any:
    has_each_length = lengths.device == memory.device and len(lengths) == len(memory)
    if not (memory.numel() and mels.numel() and has_each_length):
        return NotImplemented
    first = decoder.get_go_frame(memory).unsqueeze(0)
    inputs = decoder.prenet(torch.cat([first, decoder.parse_decoder_inputs(mels)]))[:-1]
    layer, units = decoder.attention_layer, decoder.attention_rnn.hidden_size
    keys = layer.memory_layer(memory)
    masks = (
        _dropout_mask(inputs, decoder.attention_rnn, decoder.p_attention_dropout, decoder.training),
        _dropout_mask(inputs, decoder.decoder_rnn, decoder.p_decoder_dropout, decoder.training),
    )
    location = layer.location_layer
    parts = layer.query_layer, layer.v, location.location_conv, location.location_dense
    weights = [*parameters_of(decoder.attention_rnn), *parameters_of(decoder.decoder_rnn)]
    weights += [only_layer(each).weight for each in parts]

    given = inputs, memory, keys, lengths, *masks
    states, attention_cells, hidden, cells, alignments = loops.run(
        decoder, core, given, weights, sigmoid
    )

    last = {
        "attention_hidden": states[-1, :, :units],
        "attention_cell": attention_cells[-1],
        "decoder_hidden": hidden[-1],
        "decoder_cell": cells[-1],
        "attention_weights": alignments[-1],
        "attention_weights_cum": alignments.sum(0),
        "attention_context": states[-1, :, units:],
    }
    # They are copies, so that they do not keep every step's states in memory.
    vars(decoder).update({name: each.to(memory.dtype, copy=True) for name, each in last.items()})
    padding = torch.arange(memory.shape[1], device=memory.device) >= lengths[:, None]
    vars(decoder).update(memory=memory, processed_memory=keys, mask=padding)

    # The results have the strides of the trainer's, which it then writes to through `.data`.
    both = torch.cat([hidden, states[..., units:]], 2)
    frames = decoder.linear_projection(both).transpose(0, 1).contiguous()
    frames = frames.view(len(memory), -1, decoder.n_mel_channels).transpose(1, 2)
    gates = decoder.gate_layer(both).squeeze(2).transpose(0, 1).contiguous()
    return frames, gates, alignments.clone().transpose(0, 1)


def _dropout_mask(inputs: Tensor, cell: Any, rate: float, training: bool) -> Tensor | None:
    ones = inputs.new_ones(*inputs.shape[:2], cell.hidden_size, dtype=torch.float32)
    factors = functional.dropout(ones, rate, training)
    return None if factors is ones else factors
