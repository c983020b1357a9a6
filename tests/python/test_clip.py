import pytest
import torch

import fasttts
from fasttts.compat import vits


def parameters_with(gradients):
    parameters = [torch.zeros_like(gradient, requires_grad=True) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return [*parameters, torch.zeros(2, device=gradients[0].device, requires_grad=True)]


def gradients_of(parameters):
    return [parameter.grad for parameter in parameters[:-1]]


@pytest.fixture
def gradients(device):
    shapes = [(), (0, 3), (70001,), *[(3, 1, 5)] * 300]
    permuted = torch.randn(4, 3, 2, 2, device=device).to(memory_format=torch.channels_last)
    return [permuted, *(torch.randn(shape, device=device) for shape in shapes)]


@pytest.mark.parametrize("max_norm", [3, 1e6, torch.inf])
def test_clipping_by_norm_matches_torch(gradients, max_norm):
    ours, theirs = parameters_with(gradients), parameters_with(gradients)
    scaled = parameters_with([8 * gradient for gradient in gradients])
    expected = torch.nn.utils.clip_grad_norm_(theirs, max_norm)
    scale = torch.full((), 8.0, device=expected.device)
    torch.testing.assert_close(fasttts.grad_norm(iter(ours)), expected)
    torch.testing.assert_close(fasttts.clip_grad_norm_(ours + ours, max_norm), expected)
    torch.testing.assert_close(
        fasttts.clip_grad_norm_(scaled, max_norm, loss_scale=scale), expected
    )
    for found in (ours, scaled):
        torch.testing.assert_close(gradients_of(found), gradients_of(theirs))


@pytest.mark.parametrize("clip", [fasttts.clip_grad_value_, vits.clip_grad_value_])
def test_clipping_by_value_in_mixed_types(gradients, clip):
    dtypes = torch.float32, torch.float16, torch.bfloat16
    gradients = [gradient.to(dtypes[index % 3]) for index, gradient in enumerate(gradients)]
    parameters = parameters_with(gradients)
    norm = torch.cat([gradient.flatten().double() for gradient in gradients]).norm().float()
    torch.testing.assert_close(vits.clip_grad_value_(parameters, None), norm)
    torch.testing.assert_close(clip(parameters, 0.5), norm)
    expected = [gradient.clamp(-0.5, 0.5) for gradient in gradients]
    torch.testing.assert_close(gradients_of(parameters), expected, rtol=0, atol=0)


def test_a_captured_graph_clips_new_gradients(gpu):
    parameters = parameters_with([torch.ones(16, device=gpu)])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        norm = fasttts.clip_grad_norm_(parameters, 1)
    parameters[0].grad.fill_(2)
    graph.replay()
    assert norm.item() == 8
    assert parameters[0].grad.tolist() == pytest.approx([0.25] * 16)


def test_what_it_cannot_take_is_named():
    assert fasttts.grad_norm(torch.zeros(3, requires_grad=True)) == 0
    with pytest.raises(ValueError, match="no parameters"):
        fasttts.grad_norm(iter([]))
    with pytest.raises(TypeError, match=r"a gradient is torch\.float64"):
        fasttts.grad_norm(parameters_with([torch.zeros(3).double()]))
    parameter = torch.zeros(2, 2, requires_grad=True)
    parameter.grad = torch.zeros(2, 4)[:, :2]
    with pytest.raises(ValueError, match="gaps or overlaps"):
        fasttts.grad_norm(parameter)


@pytest.mark.parametrize(("dtype", "order"), [(torch.float32, 1), (torch.float64, 2)])
def test_vitss_other_norms_and_types(device, dtype, order):
    parameters = parameters_with([torch.tensor([x], dtype=dtype, device=device) for x in (3, -4)])
    assert vits.clip_grad_value_(parameters, 3.5, order) == {1: 7, 2: 5}[order]
    assert [gradient.item() for gradient in gradients_of(parameters)] == [3, -3.5]
    assert vits.clip_grad_value_([], None) == 0


@pytest.mark.filterwarnings("ignore:Using backward")
def test_a_penalty_on_the_norm_has_its_gradient(device):
    weight = torch.tensor([3.0, 4.0], device=device, requires_grad=True)
    weight.square().sum().backward(create_graph=True)
    (gradient,) = torch.autograd.grad(fasttts.grad_norm(weight), weight)
    assert gradient.tolist() == pytest.approx([1.2, 1.6])
