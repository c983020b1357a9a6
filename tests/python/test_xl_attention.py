import math

import pytest
import torch

import fasttts


def plain(q, k, v, positions, u, w, shown):
    """The formula, in the dtype of q. It computes every query."""
    places = torch.arange(q.shape[2], device=q.device)
    table = positions[:, q.shape[2] - 1 + places - places[:, None]]
    content, position = ((q + bias[:, None]).to(q.dtype) for bias in (u, w))
    scores = content @ k.mT + torch.einsum("bhic,hijc->bhij", position, table)
    scores = (scores / math.sqrt(q.shape[3])).masked_fill(~shown[:, None, None], -math.inf)
    return scores.softmax(3) @ v


def fused(q, k, v, positions, u, w, shown, **options):
    return fasttts.xl_attention(
        q, k, v, positions, content_bias=u, position_bias=w, key_mask=shown, **options
    )


def arguments(device, dtype=torch.float32, tokens=70, channels=96):
    """They have ESPnet's layout, and the biases are float32 as they are under autocast."""
    q, k, v = torch.randn(3, 3, tokens, 2, channels).to(dtype).transpose(2, 3)
    positions = torch.randn(2 * tokens - 1, 2, channels).to(dtype).transpose(0, 1)
    places = torch.arange(tokens)
    shown = torch.stack([places >= 0, places <= tokens // 2, places % 3 == 1])
    variables = q, k, v, positions, *torch.randn(2, 2, channels)
    return *(each.to(device, copy=True).requires_grad_() for each in variables), shown.to(device)


def outcome(function, inputs, dtype=None):
    """The output and six gradients, in float64."""
    if dtype is not None:
        inputs = [t.detach().to(dtype).requires_grad_() if t.requires_grad else t for t in inputs]
    output = function(*inputs)
    upstream = (torch.arange(output.numel(), device=output.device) % 15 - 7).view(output.shape) / 8
    gradients = torch.autograd.grad(output, inputs[:6], upstream.to(output.dtype))
    return [tensor.detach().double() for tensor in (output, *gradients)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_error_is_near_plain_pytorchs(device, dtype):
    inputs = arguments(device, dtype)
    assert fused(*inputs).stride() == inputs[0].stride()
    found, rounded = outcome(fused, inputs), outcome(plain, inputs)
    for index, exact in enumerate(outcome(plain, inputs, torch.float64)):
        allowed = (3 if index else 2) * (rounded[index] - exact).abs().max()
        assert (found[index] - exact).abs().max() <= allowed + 1e-5 * exact.abs().max()


def test_lengths_zero_the_rows_that_a_mask_computes(device):
    *variables, shown = arguments(device, tokens=9, channels=8)
    shown[2] = False
    masked = fused(*variables, shown)
    ragged = fused(*variables, None, lengths=shown.sum(1))
    assert masked[1, :, -1].all()
    assert not masked[2].any()
    torch.testing.assert_close(ragged, masked * shown[:, None, :, None])


@pytest.mark.parametrize("create_graph", [False, True])
def test_hidden_keys_may_hold_anything(device, create_graph):
    q, k, v, *rest, shown = arguments(device, tokens=9, channels=8)

    def results(k, v):
        output = fused(q, k, v, *rest, shown)
        return output, torch.autograd.grad(output.sin().sum(), [q, *rest], None, None, create_graph)

    spoiled = (each.masked_fill(~shown[:, None, :, None], math.nan) for each in (k, v))
    torch.testing.assert_close(results(*spoiled), results(k, v))


def test_dropout_follows_the_seed_and_double_backward_keeps_its_mask(device):
    inputs = arguments(device, tokens=20, channels=8)

    def gradients(seed, create_graph):
        torch.manual_seed(seed)
        loss = fused(*inputs, dropout=0.4).sin().sum()
        return torch.autograd.grad(loss, inputs[:6], create_graph=create_graph)

    torch.testing.assert_close(gradients(1, True), gradients(1, False), rtol=1e-4, atol=1e-4)
    assert not torch.allclose(gradients(1, False)[0], gradients(2, False)[0])


def test_the_number_of_threads_changes_no_bit():
    *sequences, positions, u, w, shown = arguments("cpu", tokens=20, channels=8)
    inputs = *(each.repeat(3, 1, 1, 1) for each in sequences), positions, u, w, shown.repeat(3, 1)
    threads, found = torch.get_num_threads(), []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            found.append(outcome(fused, inputs))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(found[1:], found[:1] * 2, rtol=0, atol=0)


def test_no_tokens(device):
    q = torch.ones(2, 2, 0, 8, device=device, requires_grad=True)
    bias = torch.ones(2, 8, device=device, requires_grad=True)
    fasttts.xl_attention(q, q, q, q[0], content_bias=bias).sum().backward()
    assert not bias.grad.any()


def test_bad_arguments_are_named():
    q, k, v, positions, u, w, shown = arguments("cpu", tokens=5, channels=8)
    with pytest.raises(ValueError, match="positions has 5 rows, but must have 2T - 1 for T = 5"):
        fused(q, k, v, positions[:, :5], u, w, shown)
    with pytest.raises(ValueError, match="position_bias has H = 1, but q has 2"):
        fused(q, k, v, positions, u, w[:1], shown)
    with pytest.raises(ValueError, match=r"key_mask has shape \[3, 1, 5\], but must be \[B, T\]"):
        fused(q, k, v, positions, u, w, shown[:, None])
    with pytest.raises(ValueError, match=r"dropout is 1\.5"):
        fused(q, k, v, positions, u, w, shown, dropout=1.5)
