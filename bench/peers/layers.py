"""Each layer's declared example against its formula in PyTorch, with the backward pass."""

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import fasttts
from fasttts._examples import EXAMPLES
from fasttts._lists import spliced
from timing import EMULATED, Bench, require_close, sized

Function = Callable[..., object]


def run(bench: Bench) -> None:
    for name, example in EXAMPLES.items():
        # A further example, such as a masked one, has a formula that no trainer would write.
        if example.area == "layers" and "/" not in name:
            batch, odd = sized(16, 2), sized(1001, 61)
            for length in (sized(1024, 64), odd):
                inputs = example.arguments(bench.device, batch=batch, length=length)
                title = f"{name}, {batch}x{length}"
                # Compiling is slow, so it is done for only one of the lengths.
                _compare(bench, title, example.function, example.reference, inputs, length == odd)
    _compare_weight_norm(bench)


def _compare_weight_norm(bench: Bench) -> None:
    """The example has no cast, so this takes the weights of one period discriminator to 16 bits."""
    widths = sized((1, 32, 128, 512, 1024, 1024, 1), (1, 4, 8, 1))
    shapes = [(out, width, 5, 1) for width, out in itertools.pairwise(widths)]
    count = len(shapes)
    shapes += [(out, 1, 1, 1) for out in widths[1:]]
    inputs = [torch.randn(shape, device=bench.device, requires_grad=True) for shape in shapes]

    def ours(*tensors: Tensor) -> list[Tensor]:
        return fasttts.weight_norm(tensors[:count], tensors[count:], torch.float16)

    def theirs(*tensors: Tensor) -> list[Tensor]:
        pairs = zip(tensors[:count], tensors[count:], strict=True)
        return [torch._weight_norm(v, g, 0).half() for v, g in pairs]

    _compare(bench, "weight_norm, to float16", ours, theirs, inputs, True, 1e-3)


def _compare(
    bench: Bench,
    title: str,
    function: Function,
    reference: Function,
    inputs: Sequence[Tensor],
    compiles: bool,
    tolerance: float = 1e-5,
) -> None:
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    upstream = [torch.randn_like(output) for output in spliced(function(*inputs))]

    def step(function: Function) -> list[Tensor]:
        outputs = spliced(function(*inputs))
        return [*outputs, *torch.autograd.grad(outputs, leaves, upstream)]

    ours, eager = (functools.partial(step, each) for each in (function, reference))
    peers = {"eager": eager}
    if hasattr(torch.jit, "trace"):  # VITS and Glow-TTS fuse their gate with TorchScript.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            traced = torch.jit.trace(lambda *given: tuple(spliced(reference(*given))), inputs)
        peers["TorchScript"] = functools.partial(step, traced)
    for peer in peers.values():
        require_close(ours(), peer(), tolerance)
    bench.compare(title, ours, peers)

    if not compiles or EMULATED:  # The emulator cannot run Triton's kernels.
        return
    # Several references share their code, and Dynamo stops compiling a function after a few tries.
    torch.compiler.reset()
    compiled = functools.partial(step, torch.compile(reference, fullgraph=True, dynamic=False))
    try:
        expected = compiled()
    except RuntimeError as error:  # It needs a C++ compiler on the CPU, and Triton on a GPU.
        print(f"not run: torch.compile failed for {title}: {str(error).splitlines()[0]}")
        return
    # Its sums are in another order, and some run through a whole tensor in float32.
    require_close(ours(), expected, 10 * tolerance)
    bench.compare(title, ours, {"torch.compile": compiled})
