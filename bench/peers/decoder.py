"""Decoder-step attention, and a whole Tacotron 2 decoder, against the eager formulation."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import fasttts
from search import ragged_lengths
from timing import Bench, require_close, show, sized

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import tacotron_decoder


def run(bench: Bench) -> None:
    _attention(bench, 160, False, bench.on_cpu("2x"))
    _attention(bench, 257, True, "")
    if bench.on_gpu:
        for mixed in (False, True):
            _decoder(bench, sized(32, 1), sized(400, 3), mixed, "3x")
    else:
        _decoder(bench, 8, 20, False, "1.3x")


class _Eager:
    """NVIDIA's method, with `LocationSequence`'s arguments."""

    def __init__(self, keys: Tensor, memory: Tensor, lengths: Tensor, **weights: Tensor) -> None:
        self.keys, self.memory, self.weights = keys, memory, weights
        self.hidden = torch.arange(keys.shape[1], device=keys.device) >= lengths[:, None]

    def __call__(self, query: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        features = functional.conv1d(history, self.weights["filters"], padding=15)
        located = functional.linear(features.mT, self.weights["projection"])
        energies = torch.tanh(query[:, None] + located + self.keys) @ self.weights["v"]
        energies.data.masked_fill_(self.hidden, -torch.inf)
        weights = energies.softmax(1)
        return torch.bmm(weights[:, None], self.memory).squeeze(1), weights


def _kept_bytes(forward: Callable[[], object], inputs: Sequence[Tensor]) -> int:
    """What autograd keeps for the backward pass, but for the inputs."""
    kept = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    given = {tensor.untyped_storage().data_ptr() for tensor in inputs}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in given)


def _attention(bench: Bench, tokens: int, ragged: bool, target: str) -> None:
    batch, steps = sized((32, 200), (2, 2))
    shapes = (steps, batch, 128), (batch, tokens, 128), (batch, tokens, 512)
    inputs = [torch.randn(shape, device=bench.device) for shape in shapes]
    inputs += [torch.randn(s, device=bench.device) / 8 for s in (128, (32, 2, 31), (128, 32))]
    queries, keys, memory, v, filters, projection = (t.requires_grad_() for t in inputs)
    lengths = ragged_lengths(batch, tokens, bench.device, ragged)
    upstream = torch.randn(steps, batch, 512, device=bench.device)

    def forward(kind: Any) -> Tensor:
        attend = kind(keys, memory, lengths, v=v, filters=filters, projection=projection)
        weights = cumulative = keys.new_zeros(batch, tokens)
        contexts = []
        for query in queries.unbind():
            context, weights = attend(query, torch.stack([weights, cumulative], 1))
            cumulative = cumulative + weights
            contexts.append(context)
        return torch.stack(contexts)

    def step(kind: Any) -> list[Tensor]:
        contexts = forward(kind)
        return [contexts, *torch.autograd.grad(contexts, inputs, upstream)]

    kinds = fasttts.LocationSequence, _Eager
    ours, theirs = (functools.partial(step, kind) for kind in kinds)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        require_close(ours(), theirs(), 1e-3)
    name = f"decoder attention, {'ragged ' * ragged}32x{tokens}x200"
    bench.compare(name, ours, {"eager": theirs}, target, rounds=3)
    own, other = (_kept_bytes(functools.partial(forward, kind), inputs) for kind in kinds)
    show("  kept for backward", f"{own / 1e6:9.0f} MB {own / other:7.3f} of eager's; target 0.1")


class _EagerDecoder(tacotron_decoder.Decoder):
    """NVIDIA's loop, with the example's parameters."""

    def forward(self, memory: Tensor, targets: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        weights = {"v": self.v, "filters": self.filters, "projection": self.projection}
        attend = _Eager(self.to_keys(memory), memory, lengths, **weights)
        batch, tokens, channels = memory.shape
        context = memory.new_zeros(batch, channels)
        alignment = cumulative = memory.new_zeros(batch, tokens)
        listening = speaking = (memory.new_zeros(batch, self.listener.hidden_size),) * 2
        frames, alignments = [], []
        for heard in self.prenet(functional.pad(targets, (0, 0, 1, -1))).unbind(1):
            hidden, cell = self.listener(torch.cat([heard, context], 1), listening)
            listening = self.drop(hidden), cell
            history = torch.stack([alignment, cumulative], 1)
            context, alignment = attend(self.to_query(listening[0]), history)
            cumulative = cumulative + alignment
            hidden, cell = self.speaker(torch.cat([listening[0], context], 1), speaking)
            speaking = self.drop(hidden), cell
            frames.append(self.to_frame(torch.cat([speaking[0], context], 1)))
            alignments.append(alignment)
        stacked = torch.stack(frames, 1)
        return stacked[..., :-1], stacked[..., -1], torch.stack(alignments, 1)


def _decoder(bench: Bench, batch: int, frames: int, mixed: bool, target: str) -> None:
    """Ours is padded by a tenth on both axes, as buckets would."""
    decoder, peer = tacotron_decoder.Decoder().to(bench.device), _EagerDecoder().to(bench.device)
    peer.load_state_dict(decoder.state_dict())
    decode = tacotron_decoder.graphed(decoder, [176], [frames + frames // 10])
    memory = torch.randn(batch, 160, 512, device=bench.device, requires_grad=True)
    targets = torch.randn(batch, frames, tacotron_decoder.MELS, device=bench.device)
    lengths = ragged_lengths(batch, 160, bench.device, True)

    def step(call: Any, module: torch.nn.Module) -> list[Tensor]:
        with torch.autocast(bench.device.type, enabled=mixed):
            mels = call(memory, targets, lengths)[0]
        found = torch.autograd.grad(mels, [memory, *module.parameters()], targets.to(mels.dtype))
        return [mels.detach(), torch.cat([gradient.flatten() for gradient in found])]

    require_close(step(decode, decoder.eval()), step(peer, peer.eval()), 5e-2 if mixed else 5e-3)
    ours = functools.partial(step, decode, decoder.train())
    name = f"Tacotron 2 decoder, {batch}x160x{frames} {'float16' if mixed else 'float32'}"
    bench.compare(name, ours, {"eager": functools.partial(step, peer, peer.train())}, target, 3)
