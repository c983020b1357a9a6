"""The GAN losses and the KL term, in the cases that no example shows."""

import pytest
import torch

import fasttts
from fasttts import _binding

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "transposed": lambda x: x.mT.contiguous().mT,
    "sliced": lambda x: torch.cat([x, x], -1)[..., : x.shape[-1]],
}


def assert_matches_float64(function, inputs):
    """The formula that float64 takes is compared with the trainers' by the self-check."""

    def results(tensors):
        loss = function(*tensors)
        return [loss, *torch.autograd.grad(100 * loss, [t for t in tensors if t.requires_grad])]

    found, expected = results(inputs), results([each.double() for each in inputs])
    assert found[0].dtype == torch.float32
    torch.testing.assert_close(found, [b.to(a) for a, b in zip(found, expected, strict=True)])


@pytest.mark.parametrize("learned", [(True, False), (False, True), (True, True)])
def test_feature_maps_of_any_rank_in_any_two_layouts(device, learned):
    sides = [], []
    for first in LAYOUTS.values():
        for second in LAYOUTS.values():
            shape = (2, 3, 5, 2, 2)[: 3 + len(sides[0]) % 3]
            sides[0].append(first(torch.randn(shape)).to(device, torch.float16))
            sides[1].append(second(torch.randn(shape).to(device)))
    for side, flag in zip(sides, learned, strict=True):
        side += [torch.randn(shape, device=device) for shape in ((), (7,))]
        for each in side:
            each.requires_grad_(flag)
    count = len(sides[0])
    assert_matches_float64(
        lambda *maps: fasttts.feature_matching_loss(maps[:count], maps[count:], 0.7),
        sides[0] + sides[1],
    )


def test_equal_maps_and_nan_have_pytorchs_gradient(device):
    real = torch.ones(4, device=device)
    generated = torch.tensor([1, 2, torch.nan, -torch.inf], device=device, requires_grad=True)
    losses = fasttts.feature_matching_loss([real], [generated]), (generated - real).abs().mean()
    found, expected = ([loss, *torch.autograd.grad(loss, generated)] for loss in losses)
    torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("used", [[0], [1], [2], [0, 2]])
def test_the_halves_of_one_batch_and_the_gradient_of_each_result(device, used):
    def loss(*scores):
        results = fasttts.discriminator_loss([s[:2] for s in scores], [s[2:, ::2] for s in scores])
        return sum(results[place].square().sum() for place in used)

    scores = [torch.randn(4, n, device=device).bfloat16().requires_grad_() for n in (5, 8)]
    assert_matches_float64(loss, scores)


def test_half_precision_is_summed_in_float32(device):
    scores = torch.full((2, 600), -299.0, dtype=torch.float16, device=device)
    assert fasttts.generator_loss([scores])[0].item() == pytest.approx(300**2)
    assert fasttts.feature_matching_loss([scores], [-scores]).item() == pytest.approx(598)


def test_the_sums_do_not_depend_on_the_number_of_threads():
    maps, before = torch.randn(4, 3, 40, 1001).unbind(), torch.get_num_threads()
    found = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            matching = fasttts.feature_matching_loss(maps[:2], maps[2:])
            found.append([matching, *fasttts.generator_loss(maps), fasttts.kl_loss(*maps)])
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("spoiled", [torch.nan, -100.0])
def test_kl_ignores_its_padding(device, create_graph, spoiled):
    inputs = [torch.randn(1, 3, 6, device=device, requires_grad=True) for _ in range(4)]
    mask = (torch.arange(6, device=device) < 4)[None, None]
    padded = [each.detach().masked_fill(~mask, spoiled).requires_grad_() for each in inputs]
    expected = fasttts.kl_loss(*[each[..., :4] for each in inputs])
    for dtype in (torch.float32, torch.float64):
        loss = fasttts.kl_loss(*[each.to(dtype) for each in padded], mask).float()
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(
            torch.autograd.grad(loss, padded, create_graph=create_graph),
            torch.autograd.grad(expected, inputs, retain_graph=True),
        )


def test_kl_saves_three_inputs_and_one_number():
    inputs, saved = [torch.randn(2, 3, 5, requires_grad=True) for _ in range(4)], []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        fasttts.kl_loss(*inputs)
    assert sum(each.numel() for each in saved) == 3 * 30 + 1


@pytest.mark.parametrize("count", [48, 49, 65])
def test_long_lists_count_as_their_launches(emulator, count):
    scores, ops = [torch.ones(1, device="cuda")] * count, torch.ops.fasttts
    for name, arguments in (
        ("least_squares_loss", (scores, 1)),
        ("least_squares_loss_backward", (scores, 1, scores[0][0], None)),
    ):
        launches = emulator.launches_of(lambda n=name, a=arguments: getattr(ops, n)(*a))
        assert len(launches) == _binding.costs[f"fasttts::{name}"](*arguments).launches


def test_a_wrong_argument_is_named():
    x = torch.ones(2, 3)
    for call, error, words in (
        (lambda: fasttts.generator_loss([]), ValueError, "generated is empty"),
        (lambda: fasttts.generator_loss(x), TypeError, "generated is Tensor, not a list"),
        (lambda: fasttts.discriminator_loss([x], [x, x]), ValueError, "generated has 2 tensors"),
        (lambda: fasttts.discriminator_loss([x], [x.to("meta")]), ValueError, "is on meta"),
        (lambda: fasttts.feature_matching_loss([[x]], [[x]]), TypeError, r"real\[0\] is list"),
        (lambda: fasttts.feature_matching_loss([x], [x.mT]), ValueError, r"has shape \[3, 2\]"),
        (lambda: fasttts.feature_matching_loss([x], [x], x), TypeError, "weight is Tensor"),
        (lambda: fasttts.kl_loss(*[x[None]] * 3, x[:, None]), ValueError, "logs_p has B = 2"),
    ):
        with pytest.raises(error, match=words):
            call()
