"""The rule `attention`, on a small Transformer-XL encoder and on changed copies of it."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts

pytestmark = pytest.mark.filterwarnings("ignore:fasttts.patch left")

FORK = """
import torch
from torch import nn
from torch.nn import functional as F

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.ask, self.offer, self.carry, self.merge = (nn.Linear(8, 8) for _ in range(4))
        self.same, self.forget, self.attn = nn.Identity(), nn.Dropout(0.0), None

    def split(self, x):
        return x.view(x.shape[0], -1, 2, 4).transpose(1, 2)

    def weigh(self, logits, values, visible):
        if visible is None:
            self.attn = logits.softmax(-1)
        else:
            hidden = visible[:, None] == 0
            self.attn = logits.masked_fill(hidden, -1e4).softmax(-1).masked_fill(hidden, 0)
        kept = self.forget(self.attn)
        return self.merge((kept @ values).transpose(1, 2).flatten(2))

class Mixer(Base):
    def __init__(self):
        super().__init__()
        self.place = nn.Linear(8, 8, bias=False)
        self.near = nn.Parameter(torch.randn(2, 4))
        self.like = nn.Parameter(torch.randn(2, 4))

    def forward(self, a, b, c, table, visible):
        q, k = self.same(self.split(self.ask(a))), self.split(self.offer(b))
        steps = torch.arange(a.shape[1], device=a.device)
        rows = steps - steps[:, None] + a.shape[1] - 1
        by_row = (q + self.near[:, None]) @ self.split(self.place(table)).mT
        logits = (q + self.like[:, None]) @ k.mT
        logits = (logits + by_row.gather(3, rows.expand_as(logits))) / 2
        return self.weigh(logits, self.split(self.carry(c)), visible)

class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixers = nn.ModuleList([Mixer(), Mixer()])
        self.after = nn.Conv1d(8, 8, 3, padding=1)

    def forward(self, x, table, valid):
        for mixer in self.mixers:
            x = x + mixer(x, x, x, table, valid)
            x = self.after(x.mT).mT
        return x
"""
CALL = "mixer(x, x, x, table, valid)"
WEIGH = "        return self.weigh("


def models(forks, device, changes=None):
    text = FORK
    for old, new in (changes or {}).items():
        assert old in text
        text = text.replace(old, new)
    made = []
    for module in forks.both(text, only="attention"):
        torch.manual_seed(0)
        made.append(module.Stack().to(device))
    return made


def batch(device, lengths=(13, 7, 0)):
    generator, tokens = torch.Generator().manual_seed(1), max(lengths)
    x = torch.randn(len(lengths), tokens, 8, generator=generator)
    table = torch.randn(1, 2 * tokens - 1, 8, generator=generator)
    valid = torch.arange(tokens) < torch.tensor(lengths)[:, None, None]
    return x.to(device).requires_grad_(), table.to(device), valid.float().to(device)


def outcome(model, x, *rest):
    y = model(x, *rest)
    return y, torch.autograd.grad(y.sin().sum(), [x, *model.parameters()], allow_unused=True)


def assert_same(stock, patched, given, find=outcome, tolerance=1e-4):
    found, expected = find(patched, *given), find(stock, *given)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def counts(forks):
    place = forks.place("Mixer.forward")
    return place.calls, place.own_calls


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {CALL: "mixer(x, x, x, table, None)"},
        {CALL: "mixer(x, x, x, table, valid.bool().flip(2))"},
        {CALL: "mixer(x, x.flip(1), 2 * x, table, valid)"},
        {"nn.Linear(8, 8) for": "nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for"},
        {"nn.Linear(8, 8) for": "nn.Linear(8, 8, bias=False) for"},
        {
            "q + self.near": "q + self.like",
            "(q + self.like[:, None]) @ k": "(q + self.near[:, None]) @ k",
        },
        {"self.forget(self.attn)": "F.dropout(self.attn, 0.0, self.training)"},
        {"self.attn = logits": "shares = logits", "forget(self.attn)": "forget(shares)"},
    ],
)
def test_a_layer_is_replaced_and_padded_rows_stay_the_same(forks, device, changes):
    stock, patched = models(forks, device, changes)
    for lengths in ((1, 1), (13, 7, 0), (70, 50)):
        assert_same(stock, patched, batch(device, lengths))
    assert counts(forks) == (6, 0), forks.report
    assert (patched.mixers[0].attn is None) == (stock.mixers[0].attn is None)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"))) / 2": "))) / 3"}, "differ"),
        ({"steps - steps[:, None]": "steps[:, None] - steps"}, "differ"),
        ({"-1).masked_fill(hidden, 0)": "-1)"}, "differ"),
        ({"hidden, -1e4": "hidden, -60"}, "not hidden"),
        ({WEIGH: f"        logits = logits.clamp(max=900)\n{WEIGH}"}, "clamp"),
        (
            {WEIGH: f"        logits = logits - torch.ones(rows.shape).triu(60)\n{WEIGH}"},
            "does not account for",
        ),
        ({WEIGH: f"        logits = logits.masked_fill(rows == 99, 0)\n{WEIGH}"}, "`eq`"),
        ({"kept @ values": "self.attn @ values"}, "dropout"),
        (
            {"kept = self.forget(self.attn)": "kept = self.attn = self.forget(self.attn)"},
            "after dropout",
        ),
        ({"nn.Identity()": "nn.Hardtanh(-90, 90)"}, "submodules"),
        ({CALL: "mixer(x, x, x, table, valid * valid.mT)"}, "its mask"),
        ({CALL: "mixer(x, x, x, table.expand(len(x), -1, -1), valid)"}, "one table"),
    ],
)
def test_another_formula_is_left_alone(forks, changes, reason):
    stock, patched = models(forks, "cpu", changes)
    assert_same(stock, patched, batch("cpu"), tolerance=0)
    assert counts(forks) == (0, 2)
    assert reason in forks.place("Mixer.forward").reason


def test_double_backward(forks, device):
    def penalty(model, x, *rest):
        (slope,) = torch.autograd.grad(model(x, *rest).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, *model.parameters()])

    assert_same(*models(forks, device), batch(device), penalty)
    assert counts(forks) == (2, 0)


def test_autocast(forks, device):
    def mixed(model, *given):
        with torch.autocast(device.type, torch.float16):
            return model(*given), model.mixers[0].attn.clone()

    assert_same(*models(forks, device), batch(device), mixed, 1e-2)
    assert counts(forks) == (2, 0), forks.report


def test_checkpointing_repeats_the_dropout(forks, device):
    _, patched = models(forks, device, {"nn.Dropout(0.0)": "nn.Dropout(0.5)"})
    x, *rest = batch(device)

    def gradient(call):
        torch.manual_seed(1)
        return torch.autograd.grad(call(x, *rest).sin().sum(), x)[0]

    expected = gradient(patched)
    found = gradient(lambda *given: checkpoint(patched, *given, use_reentrant=False))
    torch.testing.assert_close(found, expected)
    assert not torch.allclose(gradient(patched.eval()), expected)
    assert counts(forks)[1] == 0


def test_the_weights_are_those_of_the_call_whenever_they_are_read(forks, device):
    def guided(model, x, *rest):
        model(x, *rest)
        first = model.mixers[0]
        return torch.autograd.grad(first.attn.square().sum(), [x, first.near, first.place.weight])

    def plotted(model, *given):
        model(*given)
        model.mixers[1].near.data += 1
        return model.mixers[1].attn.detach()

    stock, patched = models(forks, device)
    assert_same(stock, patched, batch(device), guided)
    assert counts(forks) == (2, 0)
    assert_same(stock, patched, batch(device), plotted)
    assert counts(forks) == (3, 1)


@pytest.mark.parametrize(("child", "own_calls"), [("ask", 0), ("same", 1), ("forget", 1)])
def test_a_hook_that_is_added_later_is_called(forks, child, own_calls):
    stock, patched = models(forks, "cpu")
    assert_same(stock, patched, batch("cpu"))
    for model in (stock, patched):
        getattr(model.mixers[0], child).register_forward_hook(lambda _, __, result: 2 * result)
    assert_same(stock, patched, batch("cpu"))
    assert counts(forks) == (4 - own_calls, own_calls)


def test_a_layer_has_few_operators_and_no_reads(forks, device):
    _, patched = models(forks, device, {"nn.Dropout(0.0)": "nn.Dropout(0.1)"})
    layer, (x, *rest) = patched.mixers[0], batch(device)
    upstream = torch.ones_like(x)

    def step():
        torch.autograd.grad(layer(x, x, x, *rest), [x, *layer.parameters()], upstream)

    step()
    report = fasttts.diagnose(step)
    assert (report.operators, report.host_reads) == (21, 0), str(report)
