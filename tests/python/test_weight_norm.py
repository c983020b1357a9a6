"""`weight_norm` against PyTorch's own, on the layers that vocoders have."""

import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import fasttts
from fasttts import _binding


def leaves(*shapes, device="cpu"):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16])
def test_every_kind_of_convolution_and_its_bias(device, dtype):
    layers = [
        nn.Conv1d(6, 4, 5, groups=2),
        nn.ConvTranspose1d(3, 5, 4),
        nn.Conv2d(3, 2, (5, 1)),
        nn.ConvTranspose2d(2, 3, (2, 3)).to(memory_format=torch.channels_last),
    ]
    layers = [weight_norm(layer).to(device) for layer in layers]
    g = [layer.parametrizations.weight.original0 for layer in layers]
    v = [layer.parametrizations.weight.original1 for layer in layers]
    for gain in g:
        gain.data.normal_()
    plain = [layer.bias for layer in layers] + leaves((4, 3, 2), (), device=device)
    found = fasttts.weight_norm(v + plain, g + [None] * len(plain), dtype)
    # PyTorch's fused operator expects a contiguous v.
    expected = [torch._weight_norm(a.contiguous(), b, 0) for a, b in zip(v, g, strict=True)]
    expected = [each.to(dtype) for each in expected + plain]
    torch.testing.assert_close(found, expected)
    assert [each.stride() for each in found] == [each.stride() for each in v + plain]
    upstream = [torch.randn(each.shape).to(each) for each in found]
    torch.testing.assert_close(
        torch.autograd.grad(found, v + g + plain, upstream),
        torch.autograd.grad(expected, v + g + plain, upstream),
    )


def test_a_strided_v_and_gradients_in_other_layouts(device):
    whole, g = leaves((3, 8, 2, 5), (6,), device=device)
    channels_last = torch.randn(3, 2, 5, 4, device=device).movedim(-1, 1)

    def gradients(whole, g):
        v = [whole[:, ::2], whole[:, :4].contiguous(), whole[:, 4:].mT]
        weights = fasttts.weight_norm(v, [g[::2], g[:3], g[3:]])
        upstream = [each.to(g) for each in (channels_last, channels_last, channels_last.mT)]
        return [
            each.float() for each in (*weights, *torch.autograd.grad(weights, [whole, g], upstream))
        ]

    torch.testing.assert_close(gradients(whole, g), gradients(whole.double(), g.double()))


@pytest.mark.parametrize("create_graph", [False, True])
def test_an_unused_result_gives_no_gradient(device, create_graph):
    v, g = leaves((2, 3), (2, 3), (4,), (4,), device=device), leaves((2,), (2,), device=device)
    weights = fasttts.weight_norm(v, [*g, None, None], torch.float16)
    loss = weights[1].sum() + weights[2].sum()
    found = torch.autograd.grad(loss, v + g, allow_unused=True, create_graph=create_graph)
    assert [each is not None for each in found] == [False, True, True, False, False, True]


def test_a_frozen_weight_requires_no_gradient():
    v, g = leaves(*[(2, 3)] * 4), leaves(*[(2, 1)] * 4)
    for frozen in (v[0], g[0], v[1], g[2]):
        frozen.requires_grad_(False)
    weights = fasttts.weight_norm(v, g)
    assert [each.requires_grad for each in weights] == [False, True, True, True]
    expected = [torch._weight_norm(*pair, 0) for pair in zip(v, g, strict=True)]
    for place, learned in ((1, [g[1]]), (2, [v[2]])):
        alone = fasttts.weight_norm([v[place]], [g[place]])[0]
        ours, theirs = (torch.autograd.grad(w[0, 0], learned) for w in (alone, expected[place]))
        torch.testing.assert_close(ours, theirs)


def test_only_the_parameters_are_saved_and_a_needless_cast_is_skipped():
    v, g, saved = leaves((2, 3), (2,)), leaves((2,)), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        weights = fasttts.weight_norm(v, [*g, None])
    assert {each.data_ptr() for each in saved} == {v[0].data_ptr(), g[0].data_ptr()}
    assert weights[1] is v[1]
    assert fasttts.weight_norm([], []) == []


@pytest.mark.parametrize("count", [44, 45, 67])
def test_long_lists_count_as_their_launches(emulator, count):
    v = [torch.ones(1, device="cuda")] * count
    g, ops = [None] * count, torch.ops.fasttts
    for name, arguments in (
        ("weight_norm", (v, g, torch.float16)),
        ("weight_norm_backward", (v, v, g, [True, False])),
    ):
        launches = emulator.launches_of(lambda n=name, a=arguments: getattr(ops, n)(*a))
        assert len(launches) == _binding.costs[f"fasttts::{name}"](*arguments).launches


@pytest.mark.parametrize(
    ("v", "g", "error", "words"),
    [
        (torch.ones(1, 2), [None], TypeError, "v is Tensor, not a list"),
        ([torch.ones(2, 3)], torch.ones(1, 2), TypeError, "g is Tensor, not a list"),
        ([torch.ones(2, 3)], [], ValueError, "g has 0 entries"),
        ([torch.ones(2), 3], [None, None], TypeError, r"v\[1\] is int"),
        ([torch.ones(2).long()], [None], TypeError, r"v\[0\] is torch.int64"),
        ([torch.ones(2)], [torch.ones(2)], ValueError, "at least two axes"),
        ([torch.ones(3, 3)], [torch.ones(1, 3)], ValueError, r"g\[0\] has shape \[1, 3\]"),
        ([torch.ones(1, 3)], [torch.ones(())], ValueError, r"g\[0\] has shape \[\]"),
        ([torch.ones(2, 3)], [torch.ones(2, device="meta")], ValueError, r"g\[0\] is on meta"),
    ],
)
def test_a_wrong_argument_is_named(v, g, error, words):
    with pytest.raises(error, match=words):
        fasttts.weight_norm(v, g)
