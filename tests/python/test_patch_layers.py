"""The rules that put fused layers into a fork's modules."""

import copy
import io
import sys

import pytest
import torch
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

import networks
from networks import (
    GAN,
    GLOW,
    SEPARABLE,
    SPELLED_OUT,
    VOCODER,
    WAVENET,
    assert_same,
    operators_in,
    outcome,
    sequences,
    twins,
)
from public import needs_torchscript
from test_patch_functions import SPLINE

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated"),
    pytest.mark.filterwarnings("error:fasttts.patch left"),
]

# Each network, the rule that is its own, and the operators of ours that a forward pass must run.
CASES = {
    "wavenet": (WAVENET, "wavenet", {"wavenet_gate": 3, "wavenet_residual": 3}),
    "separable": (SEPARABLE, "layer_norm", {"channel_layer_norm": 4, "depthwise_conv1d": 2}),
    "spelled out": (SPELLED_OUT, "layer_norm", {"channel_layer_norm": 2}),
    "vocoder": (VOCODER, "vocoder", {"bias_leaky_relu": 5}),
    "glow": (GLOW, "flows", {"act_norm": 1, "invertible_conv": 1, "affine_coupling": 3}),
    "spline": (
        networks.HEAD + SPLINE.format(0.02, 0.005, 0.1, 1) + networks.SPLINE_FLOW,
        "flows",
        {"rational_quadratic_spline": 1},
    ),
    "weights": (VOCODER, "weights", {"weight_norm": 1}),
}
PARAMETRIZED = VOCODER.replace("utils import spectral", "utils.parametrizations import spectral")


@pytest.mark.parametrize("case", CASES)
def test_values_and_two_derivatives_agree_at_any_size(forks, device, case):
    text, rule, expected = CASES[case]
    stock, fork = twins(forks.both(text), device)
    for batch, length in ((3, 11), (5, 40), (1, 7), (2, 1)):
        given = sequences(device, batch, length)
        assert_same(stock, fork, *given)
    assert_same(stock, fork, *(given := sequences(device)), order=2, tolerance=1e-3)
    found = operators_in(lambda: fork(*given))
    assert {name: found[name] for name in expected} == expected
    place = forks.place("Net.forward", rule)
    assert (place.calls, place.own_calls) == (6, 0)


@pytest.mark.parametrize("case", CASES)
def test_each_rule_has_its_own_switch(forks, case):
    text, rule, expected = CASES[case]
    given = sequences("cpu")
    for choice in ("only", "skip"):
        stock, fork = twins(forks.both(text, **{choice: [rule, "splines"]}), "cpu")
        assert_same(stock, fork, *given)
        found = operators_in(lambda fork=fork: fork(*given))
        assert all(bool(found[name]) == (choice == "only") for name in expected)


@pytest.mark.parametrize("case", CASES)
def test_under_autocast_types_are_kept_and_errors_are_no_larger(forks, device, case):
    stock, fork = twins(forks.both(CASES[case][0]), device)
    given = sequences(device, 4, 50)
    exact = networks.tree_leaves(outcome(stock, *given))
    errors, types = [], []
    for model in (stock, fork):
        dtype = torch.float16 if device.type == "cuda" else torch.bfloat16
        mixed = torch.autocast(device.type, dtype)(model.forward)
        found = networks.tree_leaves(outcome(lambda _, *x, f=mixed: f(*x), model, *given))
        pairs = [(a, b) for a, b in zip(found, exact, strict=True) if b is not None]
        errors.append(sum((a - b).norm() / b.norm() for a, b in pairs))
        types.append([a.dtype for a, _ in pairs])
    assert types[0] == types[1]
    assert errors[1] <= 2 * errors[0]
    assert forks.place("Net.forward", CASES[case][1]).calls == 1


@pytest.mark.parametrize("frames", [1, 11])
def test_conditioning_for_each_item_or_each_frame(forks, device, frames):
    stock, fork = twins(forks.both(WAVENET), device)
    given = *sequences(device), torch.randn(3, 4, frames, device=device, requires_grad=True)
    assert_same(stock, fork, *given)
    assert operators_in(lambda: fork(*given))["wavenet_gate"] == 3


@needs_torchscript
def test_a_gate_in_torchscript_is_followed(forks):
    stock, fork = twins(
        forks.both(WAVENET.replace("def gated", "@torch.jit.script\ndef gated")), "cpu"
    )
    assert_same(stock, fork, *(given := sequences("cpu")))
    assert operators_in(lambda: fork(*given))["wavenet_gate"] == 3


@pytest.mark.parametrize(
    "text",
    [
        WAVENET,
        WAVENET.replace("self.drop(gated(h,", "(gated(self.drop(h),"),
        SEPARABLE,
        SPELLED_OUT,
        VOCODER.replace("y = second(y)", "y = second(F.dropout(y, 0.3) * F.pad(mask, (0, 11)))"),
    ],
    ids=["after the gate", "before the gate", "after a norm", "before a norm", "before a mask"],
)
def test_dropout_stays_where_it_was(forks, text):
    """The items are equal, so each is one draw. The kernels draw other masks than PyTorch does."""
    stock, fork = twins(forks.both(text.replace("Dropout(0.0)", "Dropout(0.3)")), "cpu")
    given = [each.detach().expand(6000, -1, -1) for each in sequences("cpu", 1)]
    expected, found = (model(*given).detach() for model in (stock, fork))
    assert forks.place("Net.forward").calls == 1
    spread = expected.std(0)
    assert spread.mean() > 0
    assert ((found.mean(0) - expected.mean(0)).abs() <= 0.1 * spread + 1e-6).all()
    assert found.std(0).mean().item() == pytest.approx(spread.mean().item(), rel=0.02)
    if "Dropout" in text:
        assert_same(stock.eval(), fork.eval(), *sequences("cpu"))


def test_a_dropout_that_is_also_used_elsewhere_keeps_one_mask(forks):
    text = SPELLED_OUT.replace("        return self.shift", "        return x - mean, self.shift")
    text = text.replace("relu()) * mask", "relu())[1] * mask").replace("(0.0)", "(0.5)")
    (fork,) = twins([forks.patched(text)], "cpu")
    centered, normalized = fork(*sequences("cpu"))
    scaled = centered * (centered.square().mean(1, keepdim=True) + 1e-4).rsqrt()
    torch.testing.assert_close(normalized, scaled * fork.gain[:, None] + fork.shift[:, None])


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (WAVENET, "torch.sigmoid(total[:, count[0] :])", "total[:, count[0] :].tanh()"),
        (WAVENET, "count[0] :]) * total[:, : count[0], :]", ": count[0]]) * total[:, count[0] :]"),
        (WAVENET, "x = (x + h[:, :8]) * mask", "x = (x + h[:, :8] * mask) * math.sqrt(0.5)"),
        (WAVENET, "x = (x + h[:, :8]) * mask", "x = (x + h[:, 8:]) * mask"),
        (WAVENET, "skips = skips + h", "skips = skips + h + x"),
        (WAVENET, "x = (x + h[:, :8]) * mask", "x = (x + h[:, :8]) * h[:, 8:].mean(1, True)"),
        (SEPARABLE, "nn.GELU()", "nn.GELU('tanh')"),
        (SEPARABLE, "padding=d)", "padding=d, padding_mode='reflect')"),
        (SEPARABLE, "step(x * mask)", "step(x * (0.5 + mask))"),
        (SEPARABLE, "self.gain, self.shift, self.eps)", "None, None, 3.0)"),
        (SPELLED_OUT, "dim=1, keepdim", "dim=2, keepdim"),
        (VOCODER, "SLOPE = 0.1", "SLOPE = 1.2"),
        (VOCODER, "[1, 1]", "[2, 0]"),
        (VOCODER, "[1, 1]", "[1, 1], value=1.0"),
        (VOCODER, "2, 1))", "2, 1), dim=1)"),
        (VOCODER, "y += x", "y = torch.add(y, x, alpha=0.5)"),
        (GLOW, "(c / 4) *", "(c / 2) *"),
        (GLOW, "(logs * mask).sum", "logs.sum"),
        (GLOW, "logs + 2", "logs + 3"),
        (GLOW, "self.net(kept) * mask", "self.net(kept)"),
    ],
)
def test_what_a_fork_has_changed_is_kept(forks, text, old, new):
    assert old in text
    stock, fork = twins(forks.both(text.replace(old, new)), "cpu")
    assert_same(stock, fork, *sequences("cpu"))


def test_a_setting_that_changes_takes_effect(forks):
    modules = forks.both(VOCODER)
    models, given = twins(modules, "cpu"), sequences("cpu")
    changes = (
        lambda module, model: None,
        lambda module, model: setattr(module, "SLOPE", 0.3),
        lambda module, model: setattr(model.last, "padding", (2,)),
        lambda module, model: model.pairs.__delitem__(0),
        lambda module, model: setattr(model.up, "bias", None),
        lambda module, model: torch.nn.utils.remove_weight_norm(model.up),
    )
    for change in changes:
        for pair in zip(modules, models, strict=True):
            change(*pair)
        assert_same(*models, *given)
    assert forks.place("Net.forward", "vocoder").calls == len(changes)


def test_hooks_on_inner_modules_are_called(forks):
    (fork,), given, seen = twins([forks.patched(VOCODER)], "cpu"), sequences("cpu"), []
    fork(*given)
    registers = fork.last.register_forward_hook, fork.up.register_forward_pre_hook
    for register in (*registers, torch.nn.modules.module.register_module_forward_hook):
        with register(lambda module, *_: seen.append(module)):
            fork(*given)
    assert (seen.count(fork.last), seen.count(fork.up)) == (2, 2)
    fork(*given)
    assert forks.place("Net.forward", "vocoder").calls == 2


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("self.seen += [1]", "self.seen += "),
        ("self.seen.append(1)", "`append`"),
        ("SEEN.update({len(SEEN): 1})", "dict.update"),
        ("print(1)", "print"),
        ("mask.mul_(0.5)", "in place"),
        ("x[:, :2].zero_()", "in place"),
        ("x = x if x.sum() > 0 else -x", "values decide"),
        ("x = torch.stack([x[i] for i in range(len(x))])", "size of the batch"),
    ],
)
def test_effects_happen_once_in_each_call(forks, capsys, recwarn, statement, reason):
    text = VOCODER.replace("        for first", f"        {statement}\n        for first")
    text = text.replace("self.last =", "self.seen = []\n        self.last =") + "SEEN = {}"
    modules, found = forks.both(text), []
    for module, model in zip(modules, twins(modules, "cpu"), strict=True):
        torch.manual_seed(0)
        given = sequences("cpu")
        results = [model(*given).detach() for _ in range(3)]
        found.append((results, given, model.seen, module.SEEN, len(capsys.readouterr().out)))
    torch.testing.assert_close(*found)
    assert reason in forks.place("Net.forward", "vocoder").reason


def test_act_norm_is_set_from_the_first_batch(forks, device):
    stock, fork = twins(forks.both(GLOW), device)
    stock.steps[0].is_ready = fork.steps[0].is_ready = False
    for _ in range(2):
        assert_same(stock, fork, *sequences(device))
    torch.testing.assert_close(fork.state_dict(), stock.state_dict())
    assert forks.place("Net.forward", "flows").calls == 1


@pytest.mark.parametrize("text", [VOCODER, PARAMETRIZED], ids=["hook", "parametrization"])
def test_weight_norm_can_be_saved_loaded_and_removed(forks, device, text):
    (stock, fork), given = twins(forks.both(text), device), sequences(device)
    fork(*given)
    changed = {name: 1.5 * each for name, each in fork.state_dict().items()}
    for model in (stock, fork):
        model.load_state_dict(changed)
    assert_same(stock, fork, *given)
    torch.testing.assert_close(fork.up.weight, stock.up.weight)
    for model in (stock, fork):
        if text is VOCODER:
            torch.nn.utils.remove_weight_norm(model.up)
        else:
            parametrize.remove_parametrizations(model.up, "weight")
    assert_same(stock, fork, *given)
    torch.testing.assert_close(fork.state_dict(), stock.state_dict())
    assert forks.place("Net.forward", "weights").calls == 3


def test_the_weights_second_derivative_is_the_true_one(forks):
    """That of PyTorch's own weight norm takes the norm for a constant."""
    stock, fork = twins(forks.both(VOCODER), "cpu")
    given, found = sequences("cpu"), []
    for model in (fork, stock):
        with pytest.MonkeyPatch.context() as change:
            if model is stock:
                module = sys.modules["torch.nn.utils.weight_norm"]
                change.setattr(
                    module, "_weight_norm", lambda v, g, _: v * g / v.norm(2, (1, 2), True)
                )
            weights = list(model.parameters())
            first = torch.autograd.grad(model(*given).sum(), weights, create_graph=True)
            found.append(torch.autograd.grad(sum(x.square().sum() for x in first), weights))
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-2)


def test_under_autocast_a_modules_weight_stays_float32(forks):
    models, given, found = twins(forks.both(VOCODER), "cpu"), sequences("cpu"), []
    for model in models:
        with torch.autocast("cpu"):
            model(*given)
        penalty = model.up.weight.square().sum()
        found.append((model.up.weight.detach(), torch.autograd.grad(penalty, model.up.weight_g)))
        torch.save(model, io.BytesIO())
    torch.testing.assert_close(*found)
    assert forks.place("Net.forward", "weights").calls == 1


def test_frozen_weights_get_no_gradient(forks):
    models, given = twins(forks.both(VOCODER), "cpu"), sequences("cpu")
    for model in models:
        model.pairs[0].requires_grad_(False)
        model(*given).sum().backward()
    torch.testing.assert_close(
        *([p.grad for p in m.parameters()] for m in models), atol=1e-4, rtol=0
    )


def test_results_keep_their_layout_and_may_be_written_to(forks):
    text = SEPARABLE.replace("return x * mask", "return self.steps[0][1](x + x.sin()), 0 + mask")
    stock, fork = twins(forks.both(text), "cpu")
    given = sequences("cpu")
    (expected, _), (found, other) = stock(*given), fork(*given)
    assert found.stride() == expected.stride()
    other.zero_()
    assert given[1].any()
    found.mul_(2).sum().backward()
    assert forks.place("Net.forward", "layer_norm").calls == 1


@pytest.mark.parametrize("text", [SEPARABLE, SPELLED_OUT.replace("self.first(x).relu()", "x")])
def test_the_caller_may_add_a_result_to_its_input_in_place(forks, text):
    def block(model, x, mask):
        x = x.clone()
        x += model(x, mask)
        return x

    models, given = twins(forks.both(text), "cpu"), sequences("cpu")
    torch.testing.assert_close(*(outcome(block, m, *given) for m in models), atol=1e-4, rtol=1e-3)
    assert forks.place("Net.forward", "layer_norm").calls == 1


def test_separate_results_may_have_separate_backward_passes(forks):
    text = VOCODER.replace("return self.last", "return x, self.pairs[0][0](x.detach()), self.last")
    models, given = twins(forks.both(text), "cpu"), sequences("cpu")
    for model in models:
        for result in model(*given)[:2]:
            result.square().mean().backward()
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in models))
    assert forks.place("Net.forward", "weights").calls == 1


@pytest.mark.parametrize(
    "ending",
    [
        "x.chunk(2)[0].squeeze().mean(1)",
        "x[..., : self.table[: self.count.item()].size(0)]",
        "OTHER[0](x)",
    ],
)
def test_what_only_the_traced_call_had_is_not_assumed(forks, ending):
    text = VOCODER.replace("self.last(F.pad(x.relu(), [1, 1])).tanh()", ending)
    members = "self.table, self.count = torch.ones(9), torch.tensor(2)\n        self.last ="
    text = text.replace("self.last =", members)
    text += "torch.manual_seed(0)\nOTHER = [spectral_norm(nn.Conv1d(8, 8, 3))]"
    stock, fork = twins(forks.both(text), "cpu")
    for count in (2, 5):
        stock.count.fill_(count), fork.count.fill_(count)
        assert_same(stock, fork, *sequences("cpu", 6))


def test_a_wrong_call_gets_the_trainers_own_error(forks):
    (fork,), (x, mask) = twins([forks.patched(WAVENET)], "cpu"), sequences("cpu")
    fork(x, mask)
    with pytest.raises(RuntimeError, match=r"size of tensor a \(11\) must match"):
        fork(x, mask[..., :5])


def test_a_rewrite_that_is_wrong_is_refused(forks, monkeypatch):
    from fasttts._patch.rules.layers import vocoder

    monkeypatch.setattr(vocoder, "slope_of", lambda node: 0.2 if "relu" in node.op else None)
    stock, fork = twins(forks.both(VOCODER), "cpu")
    with pytest.warns(UserWarning, match="left .*Net.forward alone: its values differ"):
        assert_same(stock, fork, *sequences("cpu"), tolerance=0)
    assert not forks.place("Net.forward", "vocoder").replaced


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(forks, reentrant):
    (fork,), found = twins([forks.patched(WAVENET.replace("(0.0)", "(0.3)"))], "cpu"), []
    x, mask = sequences("cpu")
    for call in (lambda: checkpoint(fork, x, mask, use_reentrant=reentrant), lambda: fork(x, mask)):
        torch.manual_seed(1)
        x.grad = None
        call().sum().backward()
        found.append(x.grad)
    torch.testing.assert_close(*found)


def test_inference_compilation_and_float64_run_the_trainers_code(forks):
    stock, fork = twins(forks.both(SEPARABLE), "cpu")
    given = sequences("cpu")
    compiled = torch.compile(fork, backend="eager", fullgraph=True)
    assert torch.equal(compiled(*given), stock(*given))
    wide = [each.double() for each in given]
    assert torch.equal(*(copy.deepcopy(model).double()(*wide) for model in (stock, fork)))
    with torch.no_grad():
        assert torch.equal(fork.eval()(*given), stock.eval()(*given))


def test_replicas_of_data_parallel(forks, gpu, other_gpu, needs_card):
    needs_card("PyTorch's broadcast is part of its CUDA build")
    models = twins(forks.both(VOCODER), gpu)
    parallel = [torch.nn.DataParallel(each, [gpu, other_gpu]) for each in models]
    assert_same(*parallel, *sequences(gpu, 4), tolerance=1e-2)


@pytest.mark.parametrize("text", [VOCODER, WAVENET, GAN], ids=["vocoder", "wavenet", "gan"])
def test_channels_last_is_off_until_it_is_added(forks, device, text):
    name, audio = "Critic" if text is GAN else "Net", torch.randn(2, 3, 1, 50, device=device)
    given = audio.requires_grad_().unbind() if text is GAN else sequences(device)
    for added in (None, "channels_last"):
        stock, fork = twins(forks.both(text, add=added), device, name)
        assert_same(stock, fork, *given)
        rules = {place.rule for place in forks.report.places}
        assert ("channels_last" in rules) == bool(added)
    layouts = []

    class Layouts(networks.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if function is torch.ops.aten.convolution.default and min(arguments[1].shape[:2]) >= 4:
                layouts.append(result.stride(1))
            return result

    with Layouts():
        fork(*given)
    assert set(layouts) == {1}


def test_the_losses_and_their_terms(forks, device):
    stock, fork = forks.both(GAN)

    def maps():
        return [torch.randn(3, n, device=device, requires_grad=True) for n in (5, 9)]

    five = [sequences(device)[0] for _ in range(4)] + [sequences(device)[1]]
    for name, given, operator in (
        ("critic_loss", (maps(), maps()), "least_squares_loss"),
        ("voice_loss", (maps(),), "least_squares_loss"),
        ("matching_loss", ([maps(), maps()], [maps(), maps()]), "feature_matching_loss"),
        ("prior_loss", five, "kl_loss"),
    ):
        ours = getattr(fork, name)
        assert_same(getattr(stock, name), ours, *given, order=2, tolerance=1e-3)
        found = operators_in(lambda ours=ours, given=given: ours(*given))
        assert (found[operator], found["mean"], found["sum"]) == (1, 0, 0)
