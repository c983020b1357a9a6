"""The leaky ReLU, LayerNorm and the depthwise convolution, in the blocks that trainers build."""

import pytest
import torch
from torch.nn import functional

import fasttts
from operations import results


def leaves(device, *shapes):
    return [torch.randn(shape).to(device).requires_grad_() for shape in shapes]


def saved_by(output):
    return [each for each in output.grad_fn.saved_tensors if each is not None]


def assert_agree(fused, separate, inputs):
    found, expected = results(fused, inputs), results(separate, inputs)
    torch.testing.assert_close(found, expected, rtol=2e-4, atol=2e-4)


def norm(x, weight, bias):
    return functional.layer_norm(x.mT, weight.shape, weight, bias).mT


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_residual_block(device, has_mask):
    mask = torch.randint(2, (2, 1, 19)).float().to(device) if has_mask else None

    def separate(x, weights, biases):
        factor = 1 if mask is None else mask
        for weight, bias in zip(weights, biases, strict=True):
            x = x + functional.conv1d(functional.leaky_relu(x, 0.1) * factor, weight, bias)
        return [x * factor]

    def fused(x, weights, biases):
        active = fasttts.bias_leaky_relu(x, mask=mask, slope=0.1)
        y = functional.conv1d(active, weights[0])
        active, x = fasttts.bias_leaky_relu(y, biases[0], x, mask, slope=0.1, return_sum=True)
        y = functional.conv1d(active, weights[1])
        # Generators add their blocks' results in place.
        return [fasttts.bias_leaky_relu(y, biases[1], x, mask, slope=1).add_(0)]

    assert_agree(fused, separate, leaves(device, (2, 4, 19), (2, 4, 4, 1), (2, 4)))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "sliced"])
@pytest.mark.parametrize("used", [0, 1])
def test_a_feature_map_keeps_its_memory_format(device, layout, used):
    x, bias = leaves(device, (2, 5, 7, 3), (5,))
    if layout == "channels_last":
        x = x.contiguous(memory_format=torch.channels_last)
    x = x[..., :2] if layout == "sliced" else x

    def fused(x, bias):
        return [fasttts.bias_leaky_relu(x, bias, slope=0.1, return_sum=True)[used]]

    def separate(x, bias):
        return [functional.leaky_relu(x + bias[:, None, None], (0.1, 1)[used])]

    assert_agree(fused, separate, [x, bias])
    assert fused(x, bias)[0].stride() == separate(x, bias)[0].stride()


def test_a_gradient_penalty_under_a_mask_of_either_sign(device):
    x, bias = leaves(device, (2, 3, 9), (3,))
    mask = torch.randint(-1, 2, (2, 1, 9)).float().to(device)

    def penalty(layer):
        return lambda *inputs: torch.autograd.grad(
            layer(*inputs).square().sum(), inputs, create_graph=True
        )

    fused = penalty(lambda x, bias: fasttts.bias_leaky_relu(x, bias, None, mask, slope=0.2))
    separate = penalty(lambda x, bias: functional.leaky_relu(x + bias[:, None], 0.2) * mask)
    assert_agree(fused, separate, [x, bias])


def test_what_is_saved_and_the_results_dtypes(device):
    x, other, each = leaves(device, (2, 4, 5), (2, 4, 5), (4,))
    half = x.half()
    active = fasttts.bias_leaky_relu(half, each, half, slope=0.1)
    assert active.dtype == torch.float16
    assert [saved.data_ptr() for saved in saved_by(active)] == [active.data_ptr()]
    assert not saved_by(fasttts.bias_leaky_relu(x, each, other, slope=1))
    out = fasttts.channel_layer_norm(half, each, activation="gelu", dropout=0.5, skip=other)
    assert out.dtype == torch.float32
    assert sum(saved.nbytes for saved in saved_by(out)) == half.nbytes + each.nbytes + 8
    assert fasttts.channel_layer_norm(half, each).dtype == torch.float16
    assert fasttts.channel_layer_norm(half, dtype=torch.float32).dtype == torch.float32
    assert fasttts.depthwise_conv1d(x, each.view(4, 1, 1), dtype=torch.half).dtype == torch.half


def test_a_separable_layer(device):
    mask = torch.randint(2, (2, 1, 23)).float().to(device)

    def separate(x, taps, mix, each):
        y = functional.conv1d(x * mask, taps, each[0], padding=9, dilation=9, groups=8)
        y = functional.conv1d(functional.gelu(norm(y, each[1], each[2])), mix, each[3])
        return [(x + functional.gelu(norm(y, each[4], each[5]))) * mask]

    def fused(x, taps, mix, each):
        y = fasttts.depthwise_conv1d(x, taps, each[0], mask, dilation=9)
        y = functional.conv1d(fasttts.channel_layer_norm(y, *each[1:3], activation="gelu"), mix)
        options = {"input_bias": each[3], "activation": "gelu", "skip": x}
        return [fasttts.channel_layer_norm(y, each[4], each[5], mask, **options)]

    assert_agree(fused, separate, leaves(device, (2, 8, 23), (8, 1, 3), (8, 8, 1), (6, 8)))


@pytest.mark.parametrize(
    "options",
    [
        {"input_dropout": 0.25, "residual": True},
        {"input_relu": True, "dropout": 0.5},
        {"activation": "relu", "dropout": 0.5},
        {"activation": "gelu", "dropout": 0.5, "skip": True},
    ],
)
def test_each_order_with_dropout_agrees_with_float64_and_in_double_backward(device, options):
    inputs = leaves(device, (2, 12, 21), (12,), (12,))

    def layer(x, weight, bias):
        torch.manual_seed(3)
        paths = {name: x.cos() for name in ("residual", "skip") if name in options}
        return [fasttts.channel_layer_norm(x, weight, bias, **options | paths)]

    def gradients(*inputs):
        return torch.autograd.grad(layer(*inputs)[0].square().sum(), inputs, create_graph=True)

    for function in (layer, gradients):
        exact = results(function, [each.double() for each in inputs])
        for found, expected in zip(results(function, inputs), exact, strict=True):
            assert (found - expected).norm() <= 1e-4 * expected.norm()


def test_sums_have_the_same_bits_with_any_number_of_threads():
    inputs, before = leaves("cpu", (3, 40, 700), (40, 1, 3), (40,)), torch.get_num_threads()

    def layer(x, taps, each):
        return [fasttts.channel_layer_norm(fasttts.depthwise_conv1d(x, taps, each), each, each)]

    try:
        found = [torch.set_num_threads(count) or results(layer, inputs) for count in (1, 3)]
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_wrong_arguments_are_named():
    x, taps = torch.zeros(2, 4, 5), torch.zeros(4, 1, 3)
    for call, message in (
        (lambda: fasttts.bias_leaky_relu(x, slope=-1), "slope is -1, but must be from 0 to 1"),
        (lambda: fasttts.bias_leaky_relu(x[None], mask=x, slope=0), "x has four axes"),
        (lambda: fasttts.channel_layer_norm(x, activation="tanh"), "activation is 'tanh'"),
        (lambda: fasttts.channel_layer_norm(x, eps=0), "eps is 0"),
        (lambda: fasttts.channel_layer_norm(x, input_relu=True, residual=x), "cannot be combined"),
        (lambda: fasttts.channel_layer_norm(torch.zeros(1, 2049, 1)), "channels is 2049"),
        (lambda: fasttts.depthwise_conv1d(x, taps[..., :2]), "with an odd K"),
        (lambda: fasttts.depthwise_conv1d(x, taps, dilation=0), "dilation is 0"),
        (lambda: fasttts.depthwise_conv1d(x, taps, dilation=2049), "dilation is 2049"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
