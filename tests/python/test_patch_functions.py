"""The rules for slicing, gradient norms and splines."""

import pytest
import torch

import fasttts
from fasttts._patch.rules import splines

pytestmark = pytest.mark.filterwarnings("ignore:fasttts.patch left")

CUT = """
import torch

def cut(values, starts, width):
    out = values.new_zeros(*values.shape[:-1], width)
    for row, start in enumerate(starts):
        {body}
    return out
"""
PLAIN = "out[row] = values[row, ..., start : start + width]"
CLAMPED = "out[row] = values[row, ..., max(start, 0) : max(start, 0) + width]"
FILLED = "out[row] = torch.nn.functional.pad(values[row], (0, 9))[..., start : start + width]"


@pytest.mark.parametrize(
    ("body", "starts"), [(PLAIN, [0, 6]), (CLAMPED, [-3, 2]), (FILLED, [9, 7])]
)
@pytest.mark.parametrize("shape", [(2, 3, 10), (2, 10)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_slicing_keeps_the_forks_way_with_a_segment_that_does_not_fit(
    forks, device, body, starts, shape, dtype
):
    stock, patched = forks.both(CUT.format(body=body))
    given = (100 * torch.randn(shape)).to(device, dtype), torch.tensor(starts).to(device), 4
    assert torch.equal(patched.cut(*given), stock.cut(*given))
    assert forks.place("cut").calls == 1


def test_slicing_that_catches_its_error(forks, device):
    stock, patched = forks.both("""
        import torch

        def cut(x, starts, size):
            out = torch.zeros_like(x[:, :, :size])
            for i in range(len(x)):
                try:
                    out[i] = x[i, :, starts[i] : starts[i] + size]
                except RuntimeError:
                    print("too short")
            return out
        """)
    given = torch.randn(2, 3, 9, device=device), torch.tensor([5, 0], device=device), 4
    assert torch.equal(patched.cut(*given), stock.cut(*given))
    assert forks.place("cut").calls == 1


NORM = """
import torch

def measure(weights, limit=None, order=2):
    total = 0.0
    for weight in weights:
        if weight.grad is not None:
            total += weight.grad.norm(order).item() ** order
            if limit is not None:
                weight.grad.clamp_({bounds})
    return total ** (1 / order)
"""


def with_gradients(device):
    weights = [torch.zeros(size, device=device, requires_grad=True) for size in (3, 1, 40)]
    for weight in weights[::2]:
        weight.grad = torch.linspace(-2, 3, len(weight)).to(device)
    return weights


@pytest.mark.parametrize(
    ("bounds", "options", "is_replaced"),
    [
        ("-limit, limit", {}, True),
        ("-limit, limit", {"limit": 0.5}, True),
        ("min=-2 * limit, max=2 * limit", {"limit": 0.5}, True),
        ("0, limit", {"limit": 0.5}, False),
        ("-limit, limit", {"order": 1}, True),
    ],
)
def test_a_gradient_norm_from_a_generator(forks, device, bounds, options, is_replaced):
    stock, patched = forks.both(NORM.format(bounds=bounds))
    ours, theirs = with_gradients(device), with_gradients(device)
    found = patched.measure(iter(ours), **options)
    assert float(found) == pytest.approx(stock.measure(iter(theirs), **options))
    torch.testing.assert_close([w.grad for w in ours], [w.grad for w in theirs])
    assert isinstance(found, torch.Tensor) == is_replaced == forks.place("measure").replaced
    twice = [*ours, ours[0]]
    assert patched.measure(twice, **options) == stock.measure(twice, **options)


@pytest.mark.parametrize(
    ("old", "new", "is_replaced"),
    [
        ("weight.grad.norm(order).item()", "size_of(weight, order)", True),
        ("grad is not None", "grad is not None and weight.dim() > 1", False),
        ("grad is not None", "grad is not None and weight.numel() < 32", False),
        ("in weights", "in [each for each in weights if each.requires_grad]", False),
        ("in weights", "in weights[:20]", False),
        ("if limit is not None:", "if True:", False),
        ("    return", "    if total != total:\n        raise ValueError\n    return", False),
    ],
)
def test_an_edited_gradient_norm(forks, old, new, is_replaced):
    helper = "def size_of(weight, order):\n    return weight.grad.norm(order).item()"
    stock, patched = forks.both(NORM.format(bounds="min=-1e12").replace(old, new) + helper)
    found, expected = (each.measure(with_gradients("cpu")) for each in (patched, stock))
    assert float(found) == pytest.approx(expected)
    assert forks.place("measure").replaced == is_replaced, str(forks.report)


def test_a_gradient_norm_that_asserts_that_there_is_a_gradient(forks, device):
    text = NORM.replace("total +=", "assert weight.grad is not None\n            total +=")
    forks.patched(text.format(bounds="-limit, limit")).measure(with_gradients(device))
    assert forks.place("measure").calls == 1


SPLINE = """
import torch
from torch.nn.functional import pad, softplus as positive

def edges(logits, least, reach):
    shares = logits.softmax(-1) * (1 - least * logits.shape[-1]) + least
    return pad(shares.cumsum(-1), (1, 0)) * 2 * reach - reach

def warp(x, across, up, steep, reach=5.0):
    y, log_slope = x.clone(), torch.zeros_like(x)
    inner = (x > -reach) & (x < reach)
    xs, ys = edges(across[inner], {0}, reach), edges(up[inner], {1}, reach)
    ds = pad(positive(steep[inner]) + {2}, (1, 1), value={3})
    k = (x[inner][:, None] >= xs[:, 1:-1]).sum(-1, keepdim=True)
    (x0, y0, d0), (x1, y1, d1) = ([t.gather(1, k + i)[:, 0] for t in (xs, ys, ds)] for i in (0, 1))
    s, t = (y1 - y0) / (x1 - x0), (x[inner] - x0) / (x1 - x0)
    below = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y[inner] = y0 + (y1 - y0) * (s * t * t + d0 * t * (1 - t)) / below
    log_slope[inner] = (s * s * (d1 * t * t + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2)).log()
    log_slope[inner] -= 2 * below.log()
    return y, log_slope
"""


@pytest.mark.parametrize(
    ("constants", "is_replaced"),
    [
        ((1e-3, 1e-3, 1e-3, 1), True),
        ((0.02, 0.005, 0.1, 1), True),
        ((1e-3, 1e-3, 1e-3, 1.01), False),
    ],
)
def test_a_spline_has_the_forks_constants(forks, device, constants, is_replaced):
    stock, patched = forks.both(SPLINE.format(*constants))
    given = [torch.randn(2, 1, 30, *last).to(device) for last in ((), (6,), (6,), (5,))]
    for reach in (5.0, 1.5):
        found, expected = patched.warp(*given, reach), stock.warp(*given, reach)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert forks.place("warp").calls == 2 * is_replaced, str(forks.report)
    assert (fasttts.diagnose(lambda: patched.warp(*given)).host_reads == 0) == is_replaced


@pytest.mark.parametrize(
    ("old", "new", "is_replaced"),
    [
        ("(x > -reach) & (x < reach)", "x.abs() < reach", True),
        ("(x > -reach) &", "torch.gt(input=x, other=-reach) &", True),
        ("x.clone(), torch.zeros_like(x)", "x * 1, x.new_zeros(x.shape)", True),
        ("return y, log_slope", "return y, log_slope / len(x)", False),
        ("positive(steep[inner])", "positive(torch.where(steep > 9, 9, steep)[inner])", False),
        (
            "    return y",
            "    assert (y < 999).all()\n    assert (y > -999).all()\n    return y",
            False,
        ),
    ],
)
def test_an_edited_spline(forks, old, new, is_replaced):
    stock, patched = forks.both(SPLINE.format(1e-3, 1e-3, 1e-3, 1).replace(old, new))
    given = [torch.randn(2, 1, 30, *last) for last in ((), (6,), (6,), (5,))]
    torch.testing.assert_close(patched.warp(*given), stock.warp(*given), rtol=1e-4, atol=1e-4)
    assert forks.place("warp").replaced == is_replaced, str(forks.report)


def test_the_spline_is_monotonic_inverts_and_has_the_slope_that_it_reports():
    x = torch.linspace(-6, 6, 241).requires_grad_()
    knots = [torch.randn(size).expand(241, size) for size in (10, 10, 9)]
    y, log_slope = splines.with_linear_tails(x, *knots, tail_bound=5.0)
    assert (y.diff() > 0).all()
    assert torch.equal(y[x.abs() > 5], x[x.abs() > 5])
    slope = torch.autograd.grad(y.sum(), x)[0]
    torch.testing.assert_close(slope.log(), log_slope, rtol=0, atol=1e-3)
    back, log_back = splines.with_linear_tails(y, *knots, inverse=True, tail_bound=5.0)
    torch.testing.assert_close((back, log_back), (x, -log_slope), rtol=0, atol=1e-3)
