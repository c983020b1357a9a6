"""Attention against the ways that VITS and ESPnet compute it, and PyTorch's fused kernels."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import fasttts
from search import ragged_lengths
from timing import EMULATED, Bench, require_close, show, sized

HEADS, CHANNELS, WINDOW = 2, 96, 4


def run(bench: Bench) -> None:
    batch, tokens = sized((64 if bench.on_gpu else 16, 256), (2, 32))
    dtypes = (torch.float16, torch.bfloat16, torch.float32) if bench.on_gpu else (torch.float32,)
    for dtype in dtypes:
        _relative(bench, batch, tokens, dtype, False, "4x" if bench.on_gpu else "3x")
        _relative(bench, batch, tokens + 1, dtype, True, "")
        _xl(bench, batch, tokens + 1, dtype)
    for shape in (
        (batch, HEADS, tokens, CHANNELS),
        sized((batch // 16, 16, 1024, 64), (1, 2, 8, 64)),
    ):
        _plain(bench, shape, dtypes[0])
    _long(bench, dtypes[0])


def _step(attend: Callable[..., Tensor], inputs: list[Tensor], upstream: Tensor) -> list[Tensor]:
    output = attend(*inputs)
    return [output, *torch.autograd.grad(output, inputs, upstream)]


def _require_close(ours: list[Tensor], theirs: list[Tensor]) -> None:
    require_close(ours, theirs, max(1e-5, 4 * torch.finfo(ours[0].dtype).eps))


def _by_skewing(
    q: Tensor, k: Tensor, v: Tensor, *tables: Tensor, hidden: Tensor, dropout: float
) -> Tensor:
    """VITS's method: tables padded to every distance, and rows sheared by padding and reshaping."""
    tokens = q.shape[2]
    q, k, v = (tensor.unflatten(1, (HEADS, -1)).mT for tensor in (q, k, v))
    margin = tokens - 1 - WINDOW
    rel_keys, rel_values = (functional.pad(t.to(q.dtype), (0, 0, margin, margin)) for t in tables)

    q = q / math.sqrt(CHANNELS)
    by_distance = functional.pad(q @ rel_keys.mT, (0, 1)).flatten(2)
    by_key = functional.pad(by_distance, (0, tokens - 1)).unflatten(2, (tokens + 1, -1))
    scores = (q @ k.mT + by_key[:, :, :tokens, tokens - 1 :]).masked_fill(hidden, -1e4)
    weights = functional.dropout(scores.softmax(3), dropout)
    sheared = functional.pad(functional.pad(weights, (0, tokens - 1)).flatten(2), (tokens, 0))
    output: Tensor = weights @ v + sheared.unflatten(2, (tokens, -1))[..., 1:] @ rel_values
    return output.mT.flatten(1, 2)


def _inputs(bench: Bench, batch: int, tokens: int, dtype: torch.dtype) -> list[Tensor]:
    sequences = torch.randn(3, batch, HEADS * CHANNELS, tokens, device=bench.device, dtype=dtype)
    tables = torch.randn(2, 1, 2 * WINDOW + 1, CHANNELS, device=bench.device) / 10
    return [tensor.clone().requires_grad_() for tensor in (*sequences, *tables)]


def _fused(
    q: Tensor, k: Tensor, v: Tensor, *tables: Tensor, lengths: Tensor | None, dropout: float
) -> Tensor:
    output: Tensor = fasttts.relative_attention(
        q, k, v, lengths, rel_keys=tables[0], rel_values=tables[1], dropout=dropout, heads=HEADS
    )
    return output


def _relative(
    bench: Bench, batch: int, tokens: int, dtype: torch.dtype, ragged: bool, target: str
) -> None:
    inputs = _inputs(bench, batch, tokens, dtype)
    lengths = ragged_lengths(batch, tokens, bench.device, ragged)
    valid = (torch.arange(tokens, device=bench.device) < lengths[:, None])[:, None]
    upstream = torch.randn_like(inputs[0]) * valid
    hidden = ~valid[:, None]

    def ours(dropout: float = 0.1) -> list[Tensor]:
        return _step(functools.partial(_fused, lengths=lengths, dropout=dropout), inputs, upstream)

    def theirs(dropout: float = 0.1) -> list[Tensor]:
        attend = functools.partial(_by_skewing, hidden=hidden, dropout=dropout)
        return _step(attend, inputs, upstream)

    output, *gradients = theirs(0.0)
    _require_close(ours(0.0), [output * valid, *gradients])
    name = f"relative, {'ragged ' * ragged}{batch}x2x{tokens}x96 {str(dtype)[6:]}"
    bench.compare(name, ours, {"VITS's method": theirs}, target)


def _by_shifting(*inputs: Tensor, shown: Tensor, dropout: float) -> Tensor:
    """ESPnet's method: scores for every distance, and rows shifted by padding and reshaping."""
    q, k, v, positions, content_bias, position_bias = inputs
    tokens, hidden = q.shape[2], shown[:, None, None] == 0
    content, position = ((q + bias[:, None]).to(q.dtype) for bias in (content_bias, position_bias))
    by_distance = position @ positions.mT
    padded = torch.cat([by_distance.new_zeros(*q.shape[:3], 1), by_distance], 3)
    by_key = padded.view(*q.shape[:2], -1, tokens)[:, :, 1:].view_as(by_distance)[..., :tokens]
    scores = (content @ k.mT + by_key) / math.sqrt(CHANNELS)
    weights = scores.masked_fill(hidden, torch.finfo(q.dtype).min).softmax(3).masked_fill(hidden, 0)
    return functional.dropout(weights, dropout) @ v


def _fused_xl(*inputs: Tensor, shown: Tensor, dropout: float) -> Tensor:
    q, k, v, positions, u, w = inputs
    output: Tensor = fasttts.xl_attention(
        q, k, v, positions, content_bias=u, position_bias=w, key_mask=shown, dropout=dropout
    )
    return output


def _xl(bench: Bench, batch: int, tokens: int, dtype: torch.dtype) -> None:
    """In ESPnet's layout. Every query is computed, and only the keys are ragged."""
    draw = functools.partial(torch.randn, device=bench.device, dtype=dtype)
    *inputs, upstream = (draw(batch, tokens, HEADS, CHANNELS).transpose(1, 2) for _ in range(4))
    inputs.append(draw(2 * tokens - 1, HEADS, CHANNELS).transpose(0, 1))
    inputs += [torch.randn(HEADS, CHANNELS, device=bench.device) / 10 for _ in range(2)]
    inputs = [tensor.requires_grad_() for tensor in inputs]

    def step(attend: Callable[..., Tensor], shown: Tensor, dropout: float = 0.1) -> list[Tensor]:
        return _step(functools.partial(attend, shown=shown, dropout=dropout), inputs, upstream)

    for ragged in (False, True):
        lengths = ragged_lengths(batch, tokens, bench.device, ragged)
        shown = (torch.arange(tokens, device=bench.device) < lengths[:, None]).float()
        ours, theirs = (functools.partial(step, each, shown) for each in (_fused_xl, _by_shifting))
        _require_close(ours(0.0), theirs(0.0))
        name = f"XL, {'ragged ' * ragged}{batch}x2x{tokens}x96 {str(dtype)[6:]}"
        bench.compare(name, ours, {"ESPnet's method": theirs}, "" if bench.on_gpu else "2x")

    if EMULATED or dtype == torch.bfloat16:  # The emulator cannot run Triton's kernels.
        return
    compiled = functools.partial(step, torch.compile(_by_shifting, dynamic=False), shown)
    try:
        expected = compiled(0.0)
    except RuntimeError as error:  # It needs a C++ compiler on the CPU, and Triton on a GPU.
        print(f"not run: torch.compile failed for {name}: {str(error).splitlines()[0]}")
        return
    _require_close(ours(0.0), expected)
    bench.compare(name, ours, {"torch.compile": compiled})


def _plain(bench: Bench, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    """With no dropout, which PyTorch's fused CPU kernel lacks."""
    *inputs, upstream = (torch.randn(shape, device=bench.device, dtype=dtype) for _ in range(4))
    inputs = [tensor.requires_grad_() for tensor in inputs]
    ours = functools.partial(_step, fasttts.relative_attention, inputs, upstream)

    def theirs(backend: SDPBackend) -> list[Tensor]:
        with sdpa_kernel(backend):
            return _step(functional.scaled_dot_product_attention, inputs, upstream)

    backends = [SDPBackend.FLASH_ATTENTION]
    if bench.on_gpu:
        backends += [SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    peers = {}
    for backend in backends:
        try:
            _require_close(ours(), theirs(backend))
            peers[backend.name] = functools.partial(theirs, backend)
        except RuntimeError as refusal:
            print(f"not run: {backend.name}: {refusal}")
    if peers:
        name = f"plain, {'x'.join(map(str, shape))} {str(dtype)[6:]}"
        bench.compare(name, ours, peers, bench.on_cpu("1.2x"))


def _long(bench: Bench, dtype: torch.dtype) -> None:
    inputs = _inputs(bench, 1, sized(10_000, 100), dtype)
    upstream = torch.randn_like(inputs[0])
    attend = functools.partial(_fused, lengths=None, dropout=0.1)
    peak = bench.peak_bytes(lambda: _step(attend, inputs, upstream))
    beyond = peak - 4 * upstream.nbytes
    show("memory beyond outputs, 1x2x10000x96", f"{beyond / 1e6:9.0f} MB; target 100")
