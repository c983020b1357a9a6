"""The rule `scores`, on small models that score, search and expand in several spellings."""

import textwrap

import pytest
import torch

import fasttts
from fasttts._patch import report
from test_patch_search import TORCH

MODEL = """
import math
import torch
from .search import best_route

class Model(torch.nn.Module):
    width, noise = 6, 0.0

    def forward(self, heard, centre, spread, cells):
        with torch.no_grad():
{block}
            if self.noise:
                fit = fit + fit.std() * torch.randn_like(fit) * self.noise
            route = best_route(fit, cells).unsqueeze(1).detach()
        pass
        wide = {product}
        return fit, route, wide
"""
USUAL = """
sharp = torch.exp(-2 * spread)
fixed = (-0.5 * math.log(2 * math.pi) - spread - 0.5 * centre**2 * sharp).sum(1)[..., None]
cross = torch.einsum("bct,bcf->btf", centre * sharp, heard)
fit = fixed + cross + sharp.mT @ (-0.5 * heard.square())
"""
IN_PLACE = """
sharp = 1 / spread.exp().pow(2)
fit = torch.bmm((centre * sharp).mT, heard)
cells = cells.clone()
fit -= torch.bmm(sharp.mT, heard * heard) / 2
fit -= (spread + centre * centre * sharp / 2).sum(1).unsqueeze(2)
"""
NO_SCALE = """
near = centre.mT @ heard - (centre**2).sum(1)[..., None] / 2 - (heard**2).sum(1)[:, None] / 2
fit = near - self.width * 0.9189385332
"""
PRODUCT = "torch.matmul(route.squeeze(1).mT, centre.transpose(1, 2)).transpose(1, 2)"


def files(block=USUAL, product=PRODUCT, after="pass"):
    text = MODEL.format(block=textwrap.indent(block, " " * 12), product=product)
    return {"__init__.py": text.replace("pass", after), "search.py": TORCH}


def step(fork, device="cpu", noise=0.0, frames=14, channels=6):
    torch.manual_seed(0)
    heard, centre, spread = (torch.randn(2, channels, n).to(device) for n in (frames, 6, 6))
    cells = torch.ones(2, 6, frames, device=device)
    cells[1, 4:], cells[1, :, 9:] = 0, 0
    model = fork.Model()
    model.noise = noise
    fit, route, wide = model(heard, centre.requires_grad_(), spread / 3, cells)
    (gradient,) = torch.autograd.grad(wide, centre, torch.randn(wide.shape).to(wide))
    return fit, route, wide, gradient


def counts(word):
    """The calls that were served, and those that were not, by the places with such an effect."""
    places = [p for p in report.places if p.rule == "scores" and word in p.effect]
    return sum(p.calls for p in places), sum(p.own_calls for p in places)


def assert_same(stock, fork, *arguments, **options):
    found, expected = (step(each, *arguments, **options) for each in (fork, stock))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-4)
    assert found[0].is_contiguous()


@pytest.mark.parametrize(
    "block",
    [
        USUAL,
        IN_PLACE,
        NO_SCALE,
        USUAL.replace("2 * math.pi", "7"),
        USUAL + "fit = fit / 1.7",
        USUAL.replace("-2 * spread", "-spread").replace("- spread", "- spread / 2"),
    ],
    ids=["usual", "in place", "no scale", "constant", "temperature", "variance"],
)
def test_a_block_is_replaced_with_the_same_numbers(forks, device, block):
    stock, fork = forks.both(files(block))
    assert_same(stock, fork, device, frames=6)  # Here the sizes do not tell the inputs apart.
    assert_same(stock, fork, device, noise=0.3)
    assert_same(stock, fork, device, channels=3)
    assert counts("scores") == (3, 0)


def test_a_block_may_call_a_helper_and_give_the_search_keywords(forks):
    texts = files(USUAL.replace("torch.exp(-2 * spread)", "precision(spread)"))
    texts["__init__.py"] += "def precision(x):\n    return torch.exp(-2 * x)"
    texts["__init__.py"] = texts["__init__.py"].replace("(fit, cells)", "(mask=cells, likes=fit)")
    texts["search.py"] = TORCH.replace("cells", "mask")
    assert_same(*forks.both(texts))
    assert counts("scores") == (1, 0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch.exp(-2 * spread)", "1 / (torch.exp(2 * spread) + 1e-9)"),
        ("- spread", "- 1.001 * spread"),
        ("+ cross", "+ 1.001 * cross"),
        ("heard.square()", "heard.square() - 1e-3"),
    ],
)
def test_other_arithmetic_is_left(forks, old, new):
    stock, fork = forks.both(files(USUAL.replace(old, new)))
    with pytest.warns(UserWarning, match="its values differ"):
        assert_same(stock, fork)
    assert counts("scores") == (0, 1)


def test_a_temperature_that_changes_is_followed_or_left(forks):
    stock, fork = forks.both(files(USUAL + "fit = fit * self.heat"))
    for heat in (2.0, 0.5):
        fork.Model.heat = stock.Model.heat = heat
        assert_same(stock, fork)
    stock.Model.heat = fork.Model.heat = torch.tensor(3.0)
    with pytest.warns(UserWarning, match="also uses a tensor"):
        assert_same(stock, fork)
    assert counts("scores") == (2, 1)


def test_a_clamped_input_is_still_clamped(forks):
    block = "held = spread.clamp(min=-0.1)" + USUAL.replace("spread", "held")
    assert_same(*forks.both(files(block)))
    assert counts("scores") == (1, 0)


def test_a_temporary_that_is_used_later_is_still_computed(forks):
    assert_same(*forks.both(files(after="fit = fit + fixed + cross")))
    assert counts("scores") == (0, 0)


def test_a_function_of_scores_keeps_its_gradients(forks, device):
    text = "import math, torch\ndef likes(heard, centre, spread):" + textwrap.indent(
        USUAL.replace("fit =", "return").replace("(2 * math.pi)", "(math.pi)"), " "
    )
    given = [torch.randn(2, 3, n, device=device, requires_grad=True) for n in (8, 5, 5)]
    outcomes = []
    for fork in forks.both(text):
        first = torch.autograd.grad(fork.likes(*given).tanh().sum(), given, create_graph=True)
        outcomes.append((first, torch.autograd.grad(first[1].sum(), given)))
    torch.testing.assert_close(*outcomes, rtol=1e-3, atol=1e-3)
    assert counts("scores") == (1, 0)


@pytest.mark.parametrize(
    "product",
    [PRODUCT, "centre @ route.squeeze(1)", "torch.einsum('bitf, bct -> bfc', [route, centre])"],
)
def test_a_product_with_the_path_is_an_expansion(forks, device, product):
    stock, fork = forks.both(files(product=product))
    assert_same(stock, fork, device)
    assert counts("expands") == (1, 0)
    assert step(fork, device)[2].is_contiguous()
    model, given = fork.Model(), [torch.ones(2, 6, n, device=device) for n in (14, 6, 6, 14)]
    scores_alone = 2 * (2 * 2 * 6 * 14 * 6)
    assert fasttts.diagnose(lambda: model(*given)).flops == scores_alone


@pytest.mark.parametrize(
    "after",
    ["route[:, :, 0] *= 2", "route = route / 2", "route = route[..., 1:]", "route.data.add_(1)"],
)
def test_a_path_that_was_changed_is_multiplied(forks, after):
    assert_same(*forks.both(files(after=after)))
    assert counts("expands")[0] == 0


def test_autocast_does_not_round_the_scores(forks, device):
    stock, fork = forks.both(files())
    exact = step(stock, device)
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        found, rounded = step(fork, device), step(stock, device)
    torch.testing.assert_close(found[:2], exact[:2])
    torch.testing.assert_close(found[2], exact[2].to(rounded[2].dtype))
    assert counts("scores") == counts("expands") == (1, 0)


def test_the_trainers_own_search_takes_the_scores(forks):
    assert_same(*forks.both(files(), skip="search"))
    assert (counts("scores"), counts("expands")) == ((1, 0), (0, 1))


def test_compiling_and_float64_run_the_trainers_own_statements(forks):
    stock, fork = forks.both(files())
    given = [torch.randn(1, 6, n).double() for n in (7, 4, 4)] + [torch.ones(1, 4, 7)]
    compiled = torch.compile(fork.Model(), backend="eager", fullgraph=True)
    narrow = [each.float() for each in given]
    torch.testing.assert_close(compiled(*narrow), stock.Model()(*narrow))
    stock, fork = forks.both(files(product="route"))
    torch.testing.assert_close(fork.Model()(*given), stock.Model()(*given), rtol=0, atol=0)
    assert counts("scores") == (0, 1)
