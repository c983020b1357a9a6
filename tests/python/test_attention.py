import math

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts
from operations import results
from public import Call, needs_torchscript


def plain(
    q, k, v, lengths, rel_keys, rel_values, proximal_bias=False, band_limit=None, causal=False
):
    """The formula, in the dtype of q. Padding must be finite."""
    places = torch.arange(q.shape[2], device=q.device)
    distances = places - places[:, None]
    window = rel_keys.shape[-2] // 2
    slots = (distances[..., None] == torch.arange(-window, window + 1, device=q.device)).to(q.dtype)
    q = q / math.sqrt(q.shape[3])
    scores = q @ k.mT + torch.einsum("bhis,ijs->bhij", q @ rel_keys.to(q.dtype).mT, slots)
    if proximal_bias:
        scores = scores - distances.abs().double().log1p().to(q.dtype)
    valid = (places < lengths[:, None])[:, None]
    seen = valid[:, None] & (distances <= (0 if causal else math.inf))
    if band_limit is not None:
        seen = seen & (distances.abs() <= band_limit)
    weights = scores.masked_fill(~seen, -1e4).softmax(3)
    near = torch.einsum("bhij,ijs->bhis", weights, slots)
    return (weights @ v + near @ rel_values.to(q.dtype)) * valid[..., None]


def fused(q, k, v, lengths, rel_keys, rel_values, **options):
    return fasttts.relative_attention(
        q, k, v, lengths, rel_keys=rel_keys, rel_values=rel_values, **options
    )


def arguments(device, dtype=torch.float32, tokens=131, table=(9, 96)):
    sequences = torch.randn(3, 3, 2, tokens, table[-1], device=device).to(dtype)
    tables = torch.randn(2, *table, device=device).to(dtype).float() / 4
    q, k, v, *tables = (tensor.clone().requires_grad_() for tensor in (*sequences, *tables))
    return q, k, v, torch.tensor([tokens, tokens // 2, 1], device=device), *tables


def outcome(function, inputs, dtype=None, **options):
    """The output and five gradients, in float64."""
    if dtype is not None:
        inputs = [t.detach().to(dtype).requires_grad_() if t.requires_grad else t for t in inputs]
    output = function(*inputs, **options)
    upstream = (torch.arange(output.numel(), device=output.device) % 15 - 7).view(output.shape) / 8
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = torch.autograd.grad(output, leaves, upstream.to(output.dtype))
    return [tensor.detach().double() for tensor in (output, *gradients)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("table", "options"),
    [
        ((9, 96), {}),
        ((2, 33, 32), {"proximal_bias": True, "band_limit": 20}),
        ((1, 3, 50), {"causal": True}),
    ],
)
def test_no_worse_than_plain_pytorch(device, dtype, table, options):
    inputs = arguments(device, dtype, table=table)
    exact = outcome(plain, inputs, torch.float64, **options)
    ours, theirs = (outcome(function, inputs, **options) for function in (fused, plain))
    for index, expected in enumerate(exact):
        allowed = (3 if index > 0 else 2) * (theirs[index] - expected).abs().max()
        if dtype == torch.float32:
            allowed = 1e-5 * expected.abs().max()
        assert (ours[index] - expected).abs().max() <= allowed


def test_the_trainers_layout_with_nan_padding(device):
    *sequences, lengths, rel_keys, rel_values = arguments(device)
    expected = fused(*sequences, lengths, rel_keys, rel_values)
    padding = torch.arange(131, device=device) >= lengths[:, None, None]
    stacked = [t.mT.flatten(1, 2).masked_fill(padding, math.nan) for t in sequences]
    found = fused(*stacked, lengths, rel_keys, rel_values, heads=2)
    assert found.is_contiguous()
    assert torch.equal(found, expected.mT.flatten(1, 2))
    # The output may be changed in place, and its gradient may be one number, expanded.
    gradients = torch.autograd.grad(found.mul_(2).sum(), stacked)
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("only", range(5))
def test_one_gradient_alone(device, only):
    inputs = arguments(device, tokens=20)
    expected = outcome(fused, inputs)[1 + only]
    for index, leaf in enumerate([t for t in inputs if t.requires_grad]):
        leaf.requires_grad_(index == only)
    assert torch.equal(outcome(fused, inputs)[1], expected)


def mask_of(device, dropout, tokens=128):
    """Equal scores, and values that copy each weight to the output."""
    zeros = torch.zeros(8, 2, tokens, tokens, device=device)
    identity = torch.eye(tokens, device=device).expand_as(zeros)
    return fasttts.relative_attention(zeros, zeros, identity, dropout=dropout) * tokens


def test_dropout_has_its_rate_and_follows_the_seed(device):
    torch.manual_seed(5)
    first, second = mask_of(device, 0.1), mask_of(device, 0.1)
    torch.manual_seed(5)
    assert torch.equal(mask_of(device, 0.1), first)
    torch.testing.assert_close(first.unique().tolist(), [0.0, 1 / 0.9], rtol=1e-6, atol=0)
    dropped = (first == 0).double()
    assert dropped.mean().item() == pytest.approx(0.1, abs=2.4e-3)
    for other in (second == 0, *(dropped.roll(1, axis) for axis in range(4))):
        assert (dropped * other).mean().item() == pytest.approx(0.01, abs=8e-4)


def test_dropout_changes_between_replays(gpu):
    mask_of(gpu, 0.1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        mask = mask_of(gpu, 0.1)
    graph.replay()
    first = mask.clone()
    graph.replay()
    assert not torch.equal(mask, first)


def test_checkpointing_draws_the_same_mask(device):
    inputs, found = arguments(device, tokens=20), []
    for function in (fused, lambda *a, **o: checkpoint(fused, *a, use_reentrant=False, **o)):
        torch.manual_seed(1)
        found.append(outcome(function, inputs, dropout=0.3))
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_threads_change_nothing():
    inputs, found = arguments("cpu", tokens=300, table=(9, 16)), []
    before = torch.get_num_threads()
    for threads in (1, 5):
        torch.set_num_threads(threads)
        found.append(outcome(fused, inputs))
    torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_status_and_empty_tensors(device):
    x = torch.randn(3, 1, 4, 8, device=device)
    lengths = torch.tensor([4, 0, 5], device=device)
    output, status = fasttts.relative_attention(x, x, x, lengths, return_status=True)
    assert status.tolist() == [fasttts.Status.OK, fasttts.Status.EMPTY, fasttts.Status.BAD_LENGTH]
    assert not output[1:].any()
    table = torch.ones(9, 8, device=device, requires_grad=True)
    for empty in (x[:0], x[:, :, :0]):
        output = fasttts.relative_attention(empty, empty, empty, rel_keys=table)
        assert not torch.autograd.grad(output.sum(), table)[0].any()


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"k": torch.zeros(1, 2, 6, 8)}, ValueError, "k has T = 6, but q has 5"),
        ({"v": torch.zeros(1, 2, 5, 8).double()}, TypeError, "v is torch.float64"),
        ({"heads": 2}, ValueError, r"q has shape \[1, 2, 5, 8\], but must be \[B, C, T\]"),
        ({"rel_keys": torch.zeros(35, 8)}, ValueError, "a window of 17, but the limit is 16"),
        ({"rel_values": torch.zeros(3, 9, 8)}, ValueError, r"must be \[1 or 2, 2 \* window"),
        ({"rel_values": torch.zeros(0, 8)}, ValueError, "rel_values has shape"),
        ({"dropout": -0.1}, ValueError, "dropout is -0.1, but must be from 0 to 1"),
        ({"dropout": "0.1"}, TypeError, "dropout is str"),
        ({"band_limit": -1}, ValueError, "band_limit is -1"),
    ],
)
def test_bad_arguments(change, kind, message):
    with pytest.raises(kind, match=message):
        fasttts.relative_attention(**dict.fromkeys("qkv", torch.zeros(1, 2, 5, 8)) | change)


def masked_input(device, tokens=11):
    lengths = torch.tensor([tokens, 4], device=device)
    valid = (torch.arange(tokens, device=device) < lengths[:, None, None]).float()
    return torch.randn(2, 16, tokens, device=device), lengths, valid[..., None] * valid[:, None]


def test_the_module_has_the_trainers_state_dict():
    layer = fasttts.MultiHeadAttention(16, 6, 2, window_size=4, heads_share=False)
    expected = {"emb_rel_k": (2, 9, 8), "emb_rel_v": (2, 9, 8)}
    for name, channels in zip("qkvo", (16, 16, 16, 6), strict=True):
        expected |= {f"conv_{name}.weight": (channels, 16, 1), f"conv_{name}.bias": (channels,)}
    assert [(name, t.shape) for name, t in layer.state_dict().items()] == list(expected.items())
    assert len(fasttts.MultiHeadAttention(16, 6, 2).state_dict()) == 8


def test_the_module_reads_lengths_from_the_mask(device):
    x, lengths, mask = masked_input(device)
    options = {"p_dropout": 0.5, "window_size": 2, "block_length": 3, "proximal_bias": True}
    layer = fasttts.MultiHeadAttention(16, 6, 2, **options).to(device).eval()
    q, k, v = (f(x).unflatten(1, (2, 8)).mT for f in (layer.conv_q, layer.conv_k, layer.conv_v))
    attended = plain(q, k, v, lengths, layer.emb_rel_k, layer.emb_rel_v, True, 3)
    expected = layer.conv_o(attended.mT.flatten(1, 2))
    for found in (layer(x, x, mask), layer(x, x, mask[:, :, :1].bool()), layer(x, lengths=lengths)):
        torch.testing.assert_close(found, expected, rtol=0, atol=2e-3 if x.is_cuda else 1e-5)
    assert not torch.equal(layer.train()(x, x, mask), found)


def test_the_module_refuses_a_mask_that_lengths_cannot_express():
    x, _, mask = masked_input("cpu")
    layer, causal = (fasttts.MultiHeadAttention(16, 6, 2, causal=c) for c in (False, True))
    assert causal(x, x, mask.tril()).shape == (2, 6, 11)
    cross = mask[:, :, :1].expand_as(mask)
    for module, wrong in (
        (layer, mask.tril()),
        (causal, mask),
        (layer, mask.flip(2, 3)),
        (layer, cross),
        (
            layer,
            mask.index_put(
                (*[torch.tensor(0)] * 2, torch.tensor(3), torch.tensor(5)), mask[1, 0, 9, 9]
            ),
        ),
    ):
        with pytest.raises(RuntimeError, match="attn_mask must show each item's first tokens"):
            module(x, x, wrong)
    with pytest.raises(ValueError, match="c has T = 5, but x has 11"):
        layer(x, x[:, :, :5], lengths=torch.tensor([5, 5]))
    with pytest.raises(ValueError, match=r"must expand to \[2, 2, 11, 11\]"):
        layer(x, x, mask[..., :5])


@pytest.mark.parametrize("shape", [(2, 1, 11, 11), (2, 2, 11, 11), (2, 1, 1, 11), (11, 5)])
def test_the_module_applies_any_mask_to_other_keys_or_when_told_to(device, shape):
    x, c = torch.randn(2, 16, 11, device=device), torch.randn(2, 16, shape[-1], device=device)
    mask = (
        torch.rand(shape, device=device).index_fill(-1, torch.tensor([2], device=device), 1) > 0.5
    )
    for any_mask, keys in [(False, c)] + [(True, x)] * (shape[-1] == 11):
        layer = fasttts.MultiHeadAttention(16, 6, 2, any_mask=any_mask).to(device)
        projected = layer.conv_q(x), layer.conv_k(keys), layer.conv_v(keys)
        q, k, v = (each.unflatten(1, (2, 8)).mT for each in projected)
        attended = (q @ k.mT / 8**0.5).masked_fill(~mask, -1e4).softmax(3) @ v
        torch.testing.assert_close(layer(x, keys, mask), layer.conv_o(attended.mT.flatten(1, 2)))


def test_the_module_takes_a_window_wider_than_the_kernels():
    x, lengths, mask = masked_input("cpu", 30)
    layer = fasttts.MultiHeadAttention(16, 6, 2, window_size=20)
    q, k, v = (f(x).unflatten(1, (2, 8)).mT for f in (layer.conv_q, layer.conv_k, layer.conv_v))
    expected = layer.conv_o(
        plain(q, k, v, lengths, layer.emb_rel_k, layer.emb_rel_v).mT.flatten(1, 2)
    )
    for found in (layer(x, x, mask), layer(x, lengths=lengths)):
        torch.testing.assert_close(found, expected)


def test_double_backward_has_the_kernels_dropout_mask(device):
    q = torch.randn(2, 2, 131, 8, device=device, requires_grad=True)
    loss = fasttts.relative_attention(q, q.sin(), q, dropout=0.3).square().sum()
    found = [torch.autograd.grad(loss, q, retain_graph=True, create_graph=c) for c in (True, False)]
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_the_module_compiles_whole_and_runs_under_autocast(device):
    x, _, mask = masked_input(device)
    layer = fasttts.MultiHeadAttention(16, 6, 2, p_dropout=0.1, window_size=4).to(device)
    found = []
    for module in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        with torch.autocast(device.type, torch.bfloat16):
            found.append(results(lambda x, m=module: [m(x, x, mask)], [x.requires_grad_()]))
    assert found[0][0].dtype == torch.bfloat16
    torch.testing.assert_close(*found, rtol=2e-2, atol=2e-2)


@needs_torchscript
@pytest.mark.parametrize("heads", [1, 2])
def test_the_plain_path_takes_only_a_mask_of_lengths_to_hide_queries(heads):
    x, mask = torch.randn(2, 16, 7).double(), torch.ones(2, heads, 1, 7)
    mask[:, 0, :, 1 if heads == 1 else 6] = 0
    layer = fasttts.MultiHeadAttention(16, 6, 2).double()
    expected = layer(x, x.clone(), mask)
    call = Call(lambda layer, x, mask: layer(x, x, mask), layer)
    for module in (call, torch.jit.trace(call, (x, mask))):
        torch.testing.assert_close(module(x, mask)[0], expected)
