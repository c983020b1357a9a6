"""The rule `attention`, on a small encoder and on changed copies of it."""

import copy
import pickle
import warnings

import pytest
import torch

from public import needs_torchscript

pytestmark = pytest.mark.filterwarnings("ignore:fasttts.patch left")

FORK = """
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

def triangle(n):
    return torch.ones(n, n).tril()[None, None]

class Turn(nn.Module):
    angles = None
    def forward(self, x):
        if self.angles is None or len(self.angles) < x.shape[2]:
            self.angles = torch.arange(x.shape[2], device=x.device)[:, None] * 0.3
        angles = self.angles[: x.shape[2]]
        return x * angles.cos() + x.roll(1, 3) * angles.sin()

class Mixer(nn.Module):
    def __init__(self, reach=3, band=None, near=False):
        super().__init__()
        self.reach, self.band, self.near, self.scale = reach, band, near, 0.5
        self.project = nn.Conv1d(8, 24, 1)
        self.emb_rel_k = nn.Parameter(torch.randn(2 * reach + 1, 4))
        self.emb_rel_v = nn.Parameter(torch.randn(2 * reach + 1, 4))
        self.forget, self.turn = nn.Dropout(0.0), Turn()
        self.seen = torch.zeros(1)

    def forward(self, x, visible):
        q, k, v = self.project(x).chunk(3, 1)
        y, self.seen = self.mix(q, k, v, visible)
        return y

    def mix(self, q, k, v, visible):
        items, channels, n = q.shape
        q, k, v = [each.reshape(items, 2, 4, n).transpose(2, 3) for each in (q, k, v)]
        steps = torch.arange(n, device=q.device)
        apart = steps[None] - steps[:, None]
        rows = torch.arange(2 * self.reach + 1, device=q.device) - self.reach
        chosen = (apart[:, :, None] == rows).to(q.dtype)
        logits = q @ k.transpose(2, 3) * self.scale
        logits = logits + torch.einsum("bhiw,ijw->bhij", q @ self.emb_rel_k.t(), chosen) * 0.5
        if self.near:
            logits = logits - apart.abs().float().log1p()
        logits = logits.masked_fill(visible == 0, -1e4)
        if self.band is not None:
            logits = logits.masked_fill(apart.abs() > self.band, -1e4)
        shares = torch.softmax(logits, -1)
        kept = self.forget(shares)
        y = kept @ v + torch.einsum("bhij,ijw->bhiw", kept, chosen) @ self.emb_rel_v
        return y.transpose(2, 3).reshape(items, channels, n), kept

class Stack(nn.Module):
    def __init__(self, count=2, reach=3, band=None, near=False):
        super().__init__()
        self.mixers = nn.ModuleList([Mixer(reach, band, near) for _ in range(count)])
        self.after, self.norm = nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, x, valid):
        pairs = valid[:, :, None] * valid[..., None]
        for mixer in self.mixers:
            x = x + 0.5 * mixer(x, pairs)
        return self.after(x * valid) * valid
"""
PAIRS = "valid[:, :, None] * valid[..., None]"
END = "self.after(x * valid) * valid"
SOFTMAX = "shares = torch.softmax(logits, -1)"
FUSED = {
    FORK[FORK.index("        steps = ") : FORK.index("        return y.tr")]: (
        "        y = F.scaled_dot_product_attention(q, k, v, visible != 0, scale=self.scale)\n"
    ),
    "n), kept": "n)",
    "y, self.seen =": "y =",
    PAIRS: "valid.unsqueeze(2).expand(-1, -1, x.size(2), -1)",
}

STYLE = """
import torch
from torch import nn

class Dot(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat, self.softmax, self.forget = 3.0, nn.Softmax(2), nn.Dropout(0.0)

    def forward(self, a, b, c, hidden=None):
        logits = torch.bmm(a, b.mT) / self.heat
        if hidden is not None:
            logits = logits.masked_fill(hidden, -torch.inf)
        shares = self.softmax(logits)
        return torch.bmm(self.forget(shares), c), shares

class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.dot = nn.Linear(8, 24), Dot()

    def forward(self, x, hidden):
        q, k, v = [torch.cat(each.chunk(2, 2)) for each in self.project(x).chunk(3, 2)]
        return torch.cat(self.dot(q, k, v, hidden.repeat(2, 1, 1))[0].chunk(2), 2)

class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = Heads()

    def forward(self, x, valid):
        padding = valid[:, 0] == 0
        y = self.heads(x.mT, padding.unsqueeze(1).expand(-1, x.shape[2], -1))
        return y.masked_fill(padding[..., None], 0).sum(1)
"""


def models(forks, device, changes=None, text=FORK, **options):
    for old, new in (changes or {}).items():
        assert old in text
        text = text.replace(old, new)
    made = []
    for module in forks.both(text, only="attention"):
        torch.manual_seed(0)
        made.append(module.Stack(**options).to(device))
    return made


def batch(device, lengths=(13, 7, 2)):
    generator = torch.Generator().manual_seed(1)
    x = torch.randn(len(lengths), 8, max(lengths), generator=generator)
    valid = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None, None]
    return x.to(device).requires_grad_(), valid.float().to(device)


def outcome(model, x, valid):
    y = model(x, valid)
    return y, torch.autograd.grad(y.sin().sum(), [x, *model.parameters()], allow_unused=True)


def assert_same(stock, patched, *given):
    found, expected = outcome(patched, *given), outcome(stock, *given)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def counts(forks, name="Mixer.mix"):
    return forks.place(name).calls, forks.place(name).own_calls


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, {}),
        ({}, {"reach": 10, "near": True, "band": 2}),
        ({}, {"band": 45}),
        ({"near, 0.5": "near, 0.8"}, {}),
        ({PAIRS: "torch.unsqueeze(valid, 2).bool() & valid.unsqueeze(-1).bool()"}, {}),
        ({PAIRS: "(valid.transpose(1, 2) @ valid).unsqueeze(1)"}, {}),
        ({PAIRS: "triangle(x.size(2)).to(x)"}, {}),
        ({"        steps = ": "        q, k = self.turn(q), self.turn(k)\n        steps = "}, {}),
        ({"self.forget(shares)": "F.dropout(shares, 0.0, self.training)"}, {}),
        (FUSED, {}),
    ],
)
def test_a_layer_is_replaced_with_its_own_constants(forks, device, changes, options):
    stock, patched = models(forks, device, changes, **options)
    for lengths in ((1, 1), (13, 7, 2), (52, 50)):
        assert_same(stock, patched, *batch(device, lengths))
    assert counts(forks) == (6, 0), forks.report
    assert counts(forks, "Stack.forward") == (3, 0)


def test_heads_in_the_batch_with_a_mask_that_hides_keys(forks, device):
    stock, patched = models(forks, device, text="conv_q = None\n" + STYLE)
    for lengths in ((8, 8), (13, 7, 2)):
        assert_same(stock, patched, *batch(device, lengths))
    assert counts(forks, "Dot.forward") == (2, 0), forks.report


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({SOFTMAX: "shares = logits.clamp(max=900).softmax(-1)"}, "clamp"),
        ({SOFTMAX: "shares = logits.masked_fill(logits > 900, 900).softmax(-1)"}, "`gt`"),
        ({"self.emb_rel_k.t()": "self.emb_rel_k.clamp(max=9).t()"}, "clamp"),
        ({SOFTMAX: "shares = (logits - 0.1 * apart).softmax(-1)"}, "a term"),
        ({"== 0, -1e4": "== 0, -60", PAIRS: "triangle(x.size(2))"}, "not hidden"),
        ({"kept @ v": "shares @ v"}, "dropout"),
        ({"near, 0.5": "near, torch.tensor(0.5)"}, "stored elsewhere"),
        ({"Mixer(reach, band,": "Mixer(17, band,"}, "window"),
        ({"Mixer(reach, band,": "Mixer(reach, 5000,"}, "too far"),
        ({END: "self.after(x) * valid"}, "padded rows"),
        ({END: "self.after(x * valid) + x"}, "padded rows"),
        ({END: "self.norm(x) * valid"}, "padded rows"),
        ({END: "(x + self.gate * x.mean(2, keepdim=True)) * valid"}, "padded rows"),
        ({END: "(x + self.after(x.detach())) * valid"}, "padded rows"),
        ({"        for mixer": "        pairs[..., 1] = 0\n        for mixer"}, "not made"),
        ({PAIRS: "valid[:, :, None] * valid.flip(2)[..., None]"}, "not made"),
    ],
)
def test_other_behaviour_is_left_with_a_reason(forks, changes, reason):
    stock, patched = models(forks, "cpu", changes)
    assert_same(stock, patched, *batch("cpu", (9, 9)))
    assert_same(stock, patched, *batch("cpu"))
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())
    assert counts(forks) == (0, 4)
    place = forks.place("Mixer.mix")
    assert not place.replaced
    assert reason in place.reason


def test_a_mask_with_a_hole_goes_to_the_trainers_code(forks):
    stock, patched = models(forks, "cpu")
    x, valid = batch("cpu")
    holed = valid.index_fill(2, torch.tensor(0), 0)
    for mask in (holed, valid, holed):
        assert_same(stock, patched, x, mask)
    assert counts(forks) == (2, 4)


def test_each_layer_follows_its_own_live_settings(forks):
    stock, patched = models(forks, "cpu")
    given = batch("cpu")
    assert_same(stock, patched, *given)
    for model in (stock, patched):
        model.mixers[1].scale, model.mixers[0].band = 0.3, 1
    assert_same(stock, patched, *given)
    patched.mixers[0].forget.p = 0.5
    assert not torch.equal(patched(*given), patched(*given))
    assert_same(stock, patched.eval(), *given)
    assert counts(forks) == (10, 0)


def test_dropout_returns_after_it_was_mocked(forks, monkeypatch):
    _, patched = models(forks, "cpu", {"self.forget(shares)": "F.dropout(shares, 0.5)"})
    given = batch("cpu")
    with monkeypatch.context() as change:
        change.setattr(torch.nn.functional, "dropout", lambda x, *_: x + 0)
        assert torch.equal(patched(*given), patched(*given))
    assert not torch.equal(patched(*given), patched(*given))
    assert counts(forks) == (8, 0)


def test_the_checks_leave_no_trace(forks):
    _, patched = models(forks, "cpu")
    calls = []
    patched.mixers[0].register_forward_hook(lambda *_: calls.append(1))
    patched.after.weight.register_hook(calls.append)
    state = torch.get_rng_state()
    patched(*batch("cpu"))
    assert calls == [1]
    assert torch.equal(state, torch.get_rng_state())
    assert all(each.grad is None for each in patched.parameters())
    assert not patched.gate.any()
    assert counts(forks) == (2, 0)


def test_a_loss_on_the_weights_gets_true_ones(forks, device):
    loss = {"mixer(x, pairs)": "mixer(x, pairs) + self.mixers[0].seen[:, :1, :1, 0].square()"}
    stock, patched = models(forks, device, loss)
    for _ in range(2):
        assert_same(stock, patched, *batch(device))
    assert counts(forks) == (3, 1)
    assert "reads its weights" in forks.place("Mixer.mix").reason


def test_weights_can_be_copied_and_plotted_after_a_step(forks):
    both = models(forks, "cpu")
    for model in both:
        model(*batch("cpu")).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    expected = both[0].mixers[1].seen.detach()
    for other in (copy.deepcopy(both[1]), pickle.loads(pickle.dumps(both[1]))):
        assert type(other.mixers[1].seen) is torch.Tensor
        torch.testing.assert_close(other.mixers[1].seen, expected)
    both[1](*batch("cpu"))
    assert counts(forks) == (4, 0)
    assert both[1].mixers[0].seen.shape == expected.shape
    both[0](*batch("cpu"))
    torch.testing.assert_close(
        both[1].mixers[0].seen[0].cpu(), both[0].mixers[0].seen[0], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_repeats_the_same_dropout(forks, reentrant):
    call = {"mixer(x, pairs)": f"checkpoint(mixer, x, pairs, use_reentrant={reentrant})"}
    gradients = []
    for changes in ({}, call):
        _, model = models(forks, "cpu", {"Dropout(0.0)": "Dropout(0.5)", **changes})
        x, valid = batch("cpu")
        model(x, valid).sum().backward()
        gradients.append(x.grad)
        # The other kind stops a repeated call at its last saved tensor, before it is counted.
        assert counts(forks) == (4 if changes and reentrant else 2, 0)
    torch.testing.assert_close(*gradients)


def replicated(module):
    """Does what `DataParallel` does for each GPU."""
    new = module._replicate_for_data_parallel()
    new._modules = {name: replicated(child) for name, child in module._modules.items()}
    new._former_parameters = {name: each.clone() for name, each in module._parameters.items()}
    vars(new).update(new._former_parameters)
    return new


def test_the_copies_that_data_parallel_makes_are_served(forks):
    stock, patched = models(forks, "cpu")
    given = batch("cpu")
    for _ in range(2):
        copied = replicated(patched)
        torch.testing.assert_close(copied(*given), stock(*given))
    torch.testing.assert_close(copied.mixers[0].seen + 0, stock.mixers[0].seen)
    assert counts(forks) == (4, 0)


def test_autocast_float64_inference_and_double_backward(forks, device):
    stock, patched = models(forks, device)
    x, valid = batch(device)
    with torch.inference_mode():
        torch.testing.assert_close(patched(x, valid), stock(x, valid))
    with torch.autocast(x.device.type, torch.bfloat16):
        torch.testing.assert_close(patched(x, valid), stock(x, valid), atol=0.1, rtol=0.1)
    assert patched.mixers[0].seen.dtype == stock.mixers[0].seen.dtype
    second = []
    for model in (stock, patched):
        (first,) = torch.autograd.grad(model(x, valid).sin().sum(), x, create_graph=True)
        second += torch.autograd.grad(first.square().sum(), x)
    torch.testing.assert_close(*second, atol=1e-3, rtol=1e-3)
    assert counts(forks) == (6, 0)
    assert_same(stock.double(), patched.double(), x.double(), valid.double())


@pytest.mark.parametrize("how", ["compile", pytest.param("trace", marks=needs_torchscript)])
def test_compilers_see_the_trainers_code(forks, how):
    stock, patched = models(forks, "cpu")
    given = batch("cpu")
    patched(*given)
    if how == "compile":
        # PyTorch 2.4 breaks the graph where a layer sets an attribute, in the stock model as well.
        model = torch.compile(patched, backend="eager", fullgraph=torch.__version__ >= "2.5")
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = torch.jit.trace(patched, given, check_trace=False)
        assert "fasttts" not in "".join(node.kind() for node in model.inlined_graph.nodes())
    patched(*given)
    torch.testing.assert_close(model(*given), stock(*given))
    assert counts(forks)[0] == 4


def test_a_layer_that_projects_and_attends_at_once_is_reported(forks):
    forks.patched("""
        import torch

        class SelfAttention(torch.nn.Module):
            def forward(self, x):
                return self.mixed(x) + x

            def mixed(self, x):
                q, k, v = self.project(x).chunk(3, -1)
                return (q @ k.mT).softmax(-1) @ v
        """)
    assert list(forks.report.left) == ["fork1.SelfAttention.mixed"]
