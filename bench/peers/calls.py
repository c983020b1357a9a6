"""The host's share: calls on tensors so small that the kernels take no time."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

import fasttts
from fasttts._examples import EXAMPLES
from fasttts._lists import spliced
from timing import Bench, Work, require_close, sized

REPEATS = sized(100, 1)


def run(bench: Bench) -> None:
    print(f"Each time is that of {REPEATS} tiny calls.")
    _search_and_mel(bench)
    _attention(bench)
    _grad_norm(bench)
    for name, example in EXAMPLES.items():
        if example.area == "layers":
            inputs = example.arguments(bench.device, batch=2, length=4, channels=4)
            _compare_both_passes(bench, name, example.function, example.reference, inputs)
    _weight_norm(bench)


def _search_and_mel(bench: Bench) -> None:
    scores = torch.zeros(1, 6, 3, device=bench.device)
    audio = torch.zeros(1, 256, device=bench.device)
    frames, tokens = torch.tensor([[6], [3]], device=bench.device)
    mel = fasttts.Mel.recipe("hifigan")
    assert fasttts.align(scores, frames, tokens).durations.tolist() == [[1, 1, 4]]
    peer = {"25 additions each": _repeated(lambda: scores + scores, 25 * REPEATS)}
    bench.compare("align", _repeated(lambda: fasttts.align(scores, frames, tokens)), peer, "1x")
    bench.compare("Mel", _repeated(lambda: mel(audio)), peer, "1x")


def _attention(bench: Bench) -> None:
    """The peer has no lengths or tables in either case."""
    inputs = EXAMPLES["relative_attention"].arguments(bench.device, batch=1, length=4, channels=8)
    qkv, lengths, tables = inputs[:3], inputs[3], inputs[4:]
    theirs = _both_passes(functional.scaled_dot_product_attention, qkv)
    plain = _both_passes(fasttts.relative_attention, qkv)
    require_close(plain(), theirs(), 1e-3)
    shared = [table.detach().reshape(-1, 9, 8)[:1].requires_grad_() for table in tables]
    whole = _both_passes(EXAMPLES["relative_attention"].function, [*qkv, lengths, *shared])
    peer = {"scaled_dot_product_attention": _repeated(theirs)}
    bench.compare("relative_attention", _repeated(plain), peer, "0.5x")
    bench.compare("  with lengths and tables", _repeated(whole), peer, "0.5x")


def _grad_norm(bench: Bench) -> None:
    """VITS's generator has this many parameters."""
    count = sized(838, 9)
    parameters = [torch.nn.Parameter(torch.ones(4, device=bench.device)) for _ in range(count)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    require_close([fasttts.grad_norm(parameters).cpu()], [torch.tensor(4.0 * count).sqrt()], 1e-6)
    peer = {"reading each .grad": _repeated(lambda: [each.grad for each in parameters])}
    ours = _repeated(lambda: fasttts.grad_norm(parameters))
    bench.compare(f"grad_norm of {count} parameters", ours, peer, "0.25x")


def _weight_norm(bench: Bench) -> None:
    """It is meant for a whole network, and VITS's discriminator has this many convolutions."""
    count = sized(37, 2)
    shapes = [(4, 4, 5, 1)] * count + [(4, 1, 1, 1)] * count
    inputs = [torch.randn(shape, device=bench.device, requires_grad=True) for shape in shapes]
    for dtype in (torch.float32, torch.float16):

        def ours(*tensors: Tensor, dtype: torch.dtype = dtype) -> list[Tensor]:
            return fasttts.weight_norm(tensors[:count], tensors[count:], dtype)

        def theirs(*tensors: Tensor, dtype: torch.dtype = dtype) -> list[Tensor]:
            pairs = zip(tensors[:count], tensors[count:], strict=True)
            weights = [torch._weight_norm(v, g, 0) for v, g in pairs]
            return weights if dtype is torch.float32 else [each.half() for each in weights]

        _compare_both_passes(bench, f"weight_norm of {count}, to {dtype}", ours, theirs, inputs)


def _compare_both_passes(
    bench: Bench,
    title: str,
    function: Callable[..., object],
    reference: Callable[..., object],
    inputs: Sequence[Tensor],
) -> None:
    ours, eager = (_both_passes(each, inputs) for each in (function, reference))
    require_close(ours(), eager(), 1e-3)
    bench.compare(title, _repeated(ours), {"eager": _repeated(eager)}, "1x")


def _both_passes(
    function: Callable[..., object], inputs: Sequence[Tensor]
) -> Callable[[], tuple[Tensor, ...]]:
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    draw = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0))
    upstream = [draw(output.shape).to(output) for output in spliced(function(*inputs))]

    def step() -> tuple[Tensor, ...]:
        outputs = function(*inputs)
        return torch.autograd.grad(outputs, leaves, upstream)  # type: ignore[arg-type]

    return step


def _repeated(work: Work, count: int = REPEATS) -> Work:
    def repeated() -> None:
        for _ in range(count):
            work()

    return repeated
