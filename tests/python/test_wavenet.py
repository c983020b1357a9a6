"""What the tables of examples cannot show of the gate and the residual: dropout, and a stack."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import fasttts
from operations import results

RATES = [{"dropout": 0.25}, {"input_dropout": 0.25}, {"dropout": 0.5, "input_dropout": 0.1}]


def gate_inputs(device, length=37):
    x, speaker = torch.randn(2, 12, length), torch.randn(2, 12, 1)
    return [tensor.to(device).requires_grad_() for tensor in (x, speaker)]


def seeded_gate(**rates):
    def gate(*inputs):
        torch.manual_seed(3)
        return [fasttts.wavenet_gate(*inputs, **rates)]

    return gate


def test_dropout_scales_what_it_keeps_and_changes_between_calls(device):
    x, speaker = gate_inputs(device, 401)
    whole = fasttts.wavenet_gate(x, speaker)
    first, second = (fasttts.wavenet_gate(x, speaker, dropout=0.25) for _ in range(2))
    torch.testing.assert_close(first, whole * (first != 0) / 0.75)
    assert abs((first == 0).float().mean() - 0.25) < 0.03
    assert abs(((first == 0) & (second == 0)).float().mean() - 0.25**2) < 0.02
    assert not fasttts.wavenet_gate(x, dropout=1).any()


def test_input_dropout_comes_before_the_conditioning(device):
    x, speaker = gate_inputs(device, 401)
    out, grad_x, _ = results(seeded_gate(input_dropout=0.25), [x, speaker])
    kept = grad_x != 0
    torch.testing.assert_close(out, fasttts.wavenet_gate(x * kept / 0.75, speaker))
    assert abs((kept[:, :6] & kept[:, 6:]).float().mean() - 0.75**2) < 0.03


@pytest.mark.parametrize("rates", RATES)
def test_dropout_is_the_same_for_any_strides_in_float64_and_in_double_backward(device, rates):
    gate, (x, speaker) = seeded_gate(**rates), gate_inputs(device)
    expected = results(gate, [x, speaker])
    torch.testing.assert_close(results(gate, [x.mT.contiguous().mT, speaker]), expected)
    wide = results(gate, [x.double(), speaker.double()])
    torch.testing.assert_close([each.float() for each in wide], expected)

    def second(*inputs):
        first = torch.autograd.grad(gate(*inputs)[0].square().sum(), inputs, create_graph=True)
        torch.testing.assert_close([each.float() for each in first], expected[1:])
        return torch.autograd.grad(first[0].square().sum(), inputs)

    found, exact = second(x, speaker), second(x.double(), speaker.double())
    torch.testing.assert_close(found, exact, check_dtype=False, rtol=1e-4, atol=1e-4)


def test_dropout_under_compile_and_a_transform():
    x, speaker = gate_inputs("cpu", 401)

    def gate(x):
        return fasttts.wavenet_gate(x, speaker, dropout=0.25)

    out = torch.compile(gate, fullgraph=True, backend="aot_eager")(x)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0][:, :6] == 0, out == 0)
    for each in (out, torch.func.jvp(gate, (x,), (x,))[0]):
        assert abs((each == 0).float().mean() - 0.25) < 0.03


def test_a_captured_graph_drops_other_elements_on_each_replay(gpu):
    x = torch.randn(2, 12, 37, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = fasttts.wavenet_gate(x, dropout=0.5)
    graph.replay()
    first = out.clone()
    graph.replay()
    assert not torch.equal(first == 0, out == 0)


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("skip_channels", [6, 4])
def test_a_stack_gives_the_results_of_separate_operators(device, has_mask, skip_channels):
    widths = 6 + skip_channels, 6 + skip_channels, skip_channels
    layers = nn.ModuleList([nn.Conv1d(6, width, 3, padding=1) for width in widths]).to(device)
    mask = (torch.randint(3, (2, 1, 19)) / 2).to(device) if has_mask else None

    def separate(x, *_):
        skip, weight = 0, 1 if mask is None else mask
        for layer in layers[:-1]:
            update = layer(x.tanh())
            x, skip = (x + update[:, :6]) * weight, skip + update[:, 6:]
        return [(skip + layers[-1](x.tanh())) * weight]

    def fused(x, *_):
        skip = None
        for layer in layers:
            update = functional.conv1d(x.tanh(), layer.weight, padding=1)
            if layer is layers[-1]:
                return [fasttts.wavenet_residual(update, None, skip, layer.bias, mask)]
            x, skip = fasttts.wavenet_residual(update, x, skip, layer.bias, mask)

    inputs = [torch.randn(2, 6, 19).to(device).requires_grad_(), *layers.parameters()]
    found, expected = results(fused, inputs), results(separate, inputs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_the_residual_keeps_its_paths_dtypes_and_saves_only_the_mask(device):
    update = torch.ones(2, 8, 5, dtype=torch.float16, device=device, requires_grad=True)
    x = torch.ones(2, 4, 5, device=device, requires_grad=True)
    bias = torch.ones(8, device=device, requires_grad=True)
    mask = torch.ones(2, 1, 5, device=device)
    assert fasttts.wavenet_residual(update, None, None, bias).dtype == torch.float16
    new_x, skip = fasttts.wavenet_residual(update, x, None, bias, mask)
    assert new_x.dtype == skip.dtype == torch.float32
    (saved,) = new_x.grad_fn.saved_tensors
    assert saved is mask
    new_x.sum().backward()
    assert bias.grad.tolist() == [10] * 4 + [0] * 4


def test_wrong_arguments_are_named():
    x = torch.zeros(2, 4, 5)
    for call, message in (
        (lambda: fasttts.wavenet_gate(x, input_dropout=-0.1), "input_dropout is -0.1, but must"),
        (lambda: fasttts.wavenet_residual(x, x), "update has 4 channels, but must have more"),
        (lambda: fasttts.wavenet_residual(x, x[:, :0]), "x has no channels"),
        (lambda: fasttts.wavenet_residual(x, x[:, :1], x), "skip has 4 channels, but update has 3"),
        (lambda: fasttts.wavenet_residual(x, None, bias=x[0, 0]), "bias has C = 5"),
        (lambda: fasttts.wavenet_residual(x, None, mask=x), "mask has shape"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
