"""Each layer's declared example against its formula in PyTorch, with the backward pass."""

import functools
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from fasttts._examples import EXAMPLES, Example
from fasttts._lists import spliced
from timing import Bench, require_close, sized


def run(bench: Bench) -> None:
    for name, example in EXAMPLES.items():
        # A further example, such as a masked one, has a formula that no trainer would write.
        if example.area == "layers" and "/" not in name:
            for length in (sized(1024, 64), sized(1001, 61)):
                _compare(bench, name, example, sized(16, 2), length)


def _compare(bench: Bench, name: str, example: Example, batch: int, length: int) -> None:
    inputs = example.arguments(bench.device, batch=batch, length=length)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    upstream = [torch.randn_like(output) for output in spliced(example.function(*inputs))]

    def step(function: Callable[..., object]) -> list[Tensor]:
        outputs = spliced(function(*inputs))
        return [*outputs, *torch.autograd.grad(outputs, leaves, upstream)]

    ours, eager = (functools.partial(step, each) for each in (example.function, example.reference))
    peers = {"eager": eager}
    if hasattr(torch.jit, "trace"):  # VITS and Glow-TTS fuse their gate with TorchScript.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            traced = torch.jit.trace(example.reference, inputs)
        peers["TorchScript"] = functools.partial(step, traced)
    for peer in peers.values():
        require_close(ours(), peer(), 1e-5)
    bench.compare(f"{name}, {batch}x{length}", ours, peers)
