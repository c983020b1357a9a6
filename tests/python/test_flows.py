"""What the tables of examples cannot show of a flow's steps: options, padding and hard inputs."""

import functools
import math

import pytest
import torch

import fasttts
from operations import results

spline = fasttts.rational_quadratic_spline
SPLINE = {"bins": 4, "bound": 2, "scale": 0.5, "min_width": 0.02, "min_height": 0.05}


def coupling(function, **options):
    return lambda x, p, other, mask: function(x, p, mask, unchanged=other, **options)


# name: (the call, and the shapes of its arguments between x [2,4,19] and the mask)
STEPS = {"invertible_conv": (fasttts.invertible_conv, [(4, 4)])}
for inverse in (False, True):
    turned = {"inverse": inverse, "flip": inverse}
    halves, whole = [(2, 4, 19)] * 2, [(2, 8, 19), (2, 4, 19)]
    steps = {
        "spline": (coupling(spline, **SPLINE, min_slope=0.1, **turned), [(2, 44, 19), (2, 4, 19)]),
        "affine": (coupling(fasttts.affine_coupling, **turned), whole),
        "sigmoid": (coupling(fasttts.affine_coupling, sigmoid_scale=True, **turned), whole),
        "mean": (coupling(fasttts.affine_coupling, mean_only=True, **turned), halves),
        "act_norm": (functools.partial(fasttts.act_norm, inverse=inverse), [(4,), (4,)]),
    }
    STEPS |= {f"{name}, {inverse=}": step for name, step in steps.items()}


@pytest.mark.parametrize("name", STEPS)
def test_the_kernels_and_the_formula_agree_and_ignore_what_is_masked(device, name):
    torch.manual_seed(0)
    function, shapes = STEPS[name]
    tensors = [torch.randn(shape) for shape in [(2, 4, 19), *shapes]]
    mask = torch.arange(19) < torch.tensor([19, 11])[:, None, None]
    for tensor in tensors[:2]:
        if tensor.dim() == 3:
            tensor.masked_fill_(~mask, math.nan)

    def run(place, dtype):
        leaves = [each.to(place, dtype, copy=True).requires_grad_() for each in tensors]
        found = results(function, [*leaves, mask.to(place)])
        return [each.cpu().double() for each in found]

    for found, exact in zip(run(device, torch.float32), run("cpu", torch.float64), strict=True):
        torch.testing.assert_close(found, exact, rtol=1e-4, atol=1e-5 * exact.abs().max())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_spline_is_continuous_at_its_bound_and_the_identity_beyond(dtype):
    x = torch.tensor([[[-math.inf, -7, -2, 2, 2.5, 1e30]]], dtype=dtype)
    logits = torch.randn(1, 11, 6, dtype=dtype)
    for inverse in (False, True):
        y, log_det = spline(x, logits, **SPLINE, inverse=inverse)
        torch.testing.assert_close(y, x)
        assert abs(log_det) < 1e-3


def test_the_spline_inverts_itself_and_stays_finite_for_extreme_logits(device):
    x = torch.linspace(-6, 6, 301, device=device).expand(2, 1, -1)
    logits = torch.randn(2, 29, 301, device=device)
    y, log_det = spline(x, logits / 2)
    back = spline(y, logits / 2, inverse=True)
    torch.testing.assert_close(back, (x, -log_det), rtol=1e-3, atol=1e-3)
    for inverse in (False, True):
        leaves = [x.clone().requires_grad_(), (100 * logits).requires_grad_()]
        found = results(functools.partial(spline, inverse=inverse), leaves)
        assert all(each.isfinite().all() for each in found)


def test_a_singular_weight_has_no_volume_and_spoils_nothing_else(device):
    x = torch.randn(1, 4, 3, device=device)
    weight = torch.ones(4, 4, device=device, requires_grad=True)
    y, log_det = fasttts.invertible_conv(x, weight)
    assert log_det.item() == -math.inf
    torch.testing.assert_close(torch.autograd.grad(y.sum(), weight)[0], x.sum(2).expand(4, 4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wrong_arguments_are_named(dtype):
    x, logits = torch.zeros(1, 2, 3, dtype=dtype), torch.zeros(1, 58, 3)
    for complaint, call in {
        "logits has 58 channels, but must have 26": lambda: spline(x, logits, bins=9),
        "bins is 33": lambda: spline(x, logits, bins=33),
        "bound is 0": lambda: spline(x, logits, bound=0),
        "scale is nan": lambda: spline(x, logits, scale=math.nan),
        "min_height is 0.2": lambda: spline(x, logits, min_height=0.2),
        "unchanged has C = 1": lambda: spline(x, logits, unchanged=x[:, :1]),
        "parameters has 2 channels": lambda: fasttts.affine_coupling(x, x),
        "needs a scale": lambda: fasttts.affine_coupling(x, x, mean_only=True, sigmoid_scale=True),
        "bias has C = 3": lambda: fasttts.act_norm(x, x[0, :, 0], x[0, 0]),
        "weight has N = 4": lambda: fasttts.invertible_conv(x, torch.eye(4)),
    }.items():
        with pytest.raises(ValueError, match=complaint):
            call()
