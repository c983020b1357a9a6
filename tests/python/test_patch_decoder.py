"""The rule "decoder", on two small Tacotrons."""

import sys

import pytest
import torch
from torch.nn import functional

import fasttts
from fasttts._patch.rules.decoder import tacotron2, wavernn
from tacotrons import TACOTRON2, WAVERNN

NAMES = {TACOTRON2: "tacotron2", WAVERNN: "wavernn"}
both_kinds = pytest.mark.parametrize("text", NAMES, ids=NAMES.values())


@pytest.fixture
def fixed_masks(monkeypatch):
    """Each mask depends only on the rate, the item and the channel."""

    def flags(like, p):
        generator = torch.Generator().manual_seed(round(100 * p))
        return (torch.rand(like.shape[-2:], generator=generator) < 0.4).to(like)

    def dropout(x, p=0.5, training=True):
        return x * (1 - flags(x, p)) / (1 - p) if training else x

    monkeypatch.setattr(functional, "dropout", dropout)
    monkeypatch.setattr(torch.Tensor, "bernoulli_", lambda x, p: x.copy_(flags(x, p)))


def models(forks, text, device, r=1):
    stock, patched = (module.Model(r).to(device) for module in forks.both(text, only=["decoder"]))
    patched.load_state_dict(stock.state_dict())
    return stock, patched


def batch(model, frames=6):
    device = next(model.parameters()).device
    mels = torch.randn(2, 3, frames, device=device)
    if hasattr(model, "encoder"):
        return torch.randint(9, (2, 7)).to(device), mels
    return torch.randn(2, 7, 8, device=device), mels, torch.tensor([7, 3], device=device)


def outcome(model, given, order=1):
    outputs = model(*given)
    variables = [each for each in model.parameters() if each.requires_grad]
    state = {
        f"{path}.{name}": each.float()
        for path, module in model.named_modules()
        for name, each in (vars(module) | module._buffers).items()
        if isinstance(each, torch.Tensor)
    }
    gradients = [*outputs, *(each for each in state.values() if each.requires_grad)]
    for _ in range(order):
        loss = sum(each.float().square().sum() for each in gradients)
        gradients = torch.autograd.grad(loss, variables, create_graph=order > 1)
    return outputs, state, gradients, model.training


def require_same(stock, patched, given, tolerance=1e-4, order=1):
    found, expected = (outcome(each, given, order) for each in (patched, stock))
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def calls(forks):
    place = forks.place("Model.forward", "decoder")
    return place.calls, place.own_calls


@pytest.mark.usefixtures("fixed_masks")
@pytest.mark.parametrize(
    ("text", "r", "frames"),
    [(TACOTRON2, 1, 5), (TACOTRON2, 3, 6), (WAVERNN, 1, 1), (WAVERNN, 3, 7), (WAVERNN, 6, 12)],
    ids=lambda each: NAMES.get(each),
)
def test_the_loop_has_the_same_results_gradients_and_state(forks, device, text, r, frames):
    stock, patched = models(forks, text, device, r)
    require_same(stock, patched, batch(stock, frames))
    for model in (stock, patched):
        for parameter in list(model.parameters())[::2]:
            parameter.requires_grad_(False)
    require_same(stock, patched, batch(stock, frames))
    assert calls(forks) == (2, 0)


@pytest.mark.parametrize(("text", "launches"), [(TACOTRON2, 11), (WAVERNN, 13)], ids=NAMES.get)
def test_the_launches_of_a_step(forks, text, launches):
    model = forks.patched(text).Model(1)

    def operators(frames):
        given = batch(model, frames)
        return fasttts.diagnose(lambda: outcome(model, given), steps=1).operators

    assert operators(7) - operators(3) == 4 * launches


@both_kinds
def test_each_call_draws_new_masks(forks, text):
    model = forks.patched(text.replace("0.5,", "0.0,")).Model(1)
    given = batch(model)
    assert not torch.equal(model(*given)[0], model(*given)[0])
    assert calls(forks) == (2, 0)


CHANGES = [
    (TACOTRON2, "[query, context]", "[context, query]", "values differ"),
    (TACOTRON2, "[spoken, context]", "[spoken, context.detach()]", "gradients differ"),
    (TACOTRON2, "query = self.attention_hidden = F", "self.attention_hidden = F", "values differ"),
    (TACOTRON2, "spoken, self.p_decoder_dropout", "spoken, 0.3", "places or rates"),
    (TACOTRON2, "decoder_dropout, self.training", "decoder_dropout, False", "places or rates"),
    (TACOTRON2, "fed, state)", "F.dropout(fed, 0.1), state)", "places or rates"),
    (TACOTRON2, "_cum + share", "_cum + share.clamp(max=2)", "clamp"),
    (TACOTRON2, "_cum + share", "_cum + (share if self.mask.shape[1] < 99 else 0)", "both ways"),
    (TACOTRON2, '-float("inf")', "-30.0", "masks with"),
    (WAVERNN, "self.zoneout(second, fresh)", "self.zoneout(second, fresh, 0.2)", "places or rates"),
    (WAVERNN, "self.zoneout(first, fresh)", "self.zoneout(fresh, first)", "values differ"),
    (WAVERNN, "if frame > 0", "if 0 < frame < 500", "both ways"),
    (WAVERNN, "if frame > 0", "if frame > 0 and torch.rand(()) < 2", "random"),
    (WAVERNN, "self.train(not evaluates)", "pass", "values differ"),
    (
        WAVERNN,
        "        made = torch.cat",
        "        keys = self.step.item()\n        made = torch.cat",
        "steps",
    ),
]


@pytest.mark.usefixtures("fixed_masks")
@pytest.mark.parametrize(("text", "old", "new", "reason"), CHANGES, ids=lambda x: NAMES.get(x))
def test_a_changed_loop_is_left(forks, text, old, new, reason):
    assert old in text
    stock, patched = models(forks, text.replace(old, new), "cpu")
    with pytest.warns(UserWarning, match=reason):
        require_same(stock, patched, batch(stock))
    assert calls(forks) == (0, 1)


def test_a_loop_that_takes_a_speaker_is_left(forks):
    forks.patched(TACOTRON2.replace("mels, counts):", "mels, counts, speaker):"))
    assert "arguments" in forks.place("Model.forward", "decoder").reason


@pytest.mark.usefixtures("fixed_masks")
def test_later_changes_are_followed(forks):
    pair = models(forks, TACOTRON2, "cpu")
    for change in (
        lambda model: None,
        lambda model: setattr(model, "p_decoder_dropout", 0.0),
        lambda model: model.eval(),
    ):
        for model in pair:
            change(model)
        require_same(*pair, batch(pair[0]))
    hooks = [each.gate_layer.register_forward_hook(lambda *given: 2 * given[2]) for each in pair]
    with pytest.warns(UserWarning, match="hook"):
        require_same(*pair, batch(pair[0]))
    for hook in hooks:
        hook.remove()
    require_same(*pair, batch(pair[0]))
    assert calls(forks) == (4, 1)


@pytest.mark.usefixtures("fixed_masks")
def test_r_and_the_mode_may_change(forks):
    pair = models(forks, WAVERNN, "cpu", r=5)
    for r, evaluates in ((5, False), (2, False), (2, True), (2, False)):
        for model in pair:
            model.decoder.r = torch.tensor(r)
        require_same(*pair, (*batch(pair[0], 11), evaluates))
    assert calls(forks) == (4, 0)


@pytest.mark.usefixtures("fixed_masks")
@both_kinds
def test_other_ways_of_calling(forks, device, text):
    stock, patched = models(forks, text, device)
    given = batch(stock)
    require_same(stock, patched, given, order=2)
    with torch.autocast(device.type, torch.bfloat16):
        torch.testing.assert_close(patched(*given), stock(*given), rtol=0.05, atol=0.05)
    with torch.inference_mode():
        torch.testing.assert_close(patched(*given), stock(*given))
    given = [each.half() if each.is_floating_point() else each for each in given]
    require_same(stock.half(), patched.half(), given, 0.05)
    assert calls(forks) == (4, 0)


@pytest.mark.usefixtures("fixed_masks")
@both_kinds
def test_the_replicas_of_data_parallel(forks, monkeypatch, text):
    def copied(tensors, *_, **__):
        return [[each.clone() for each in tensors]]

    # PyTorch's own `replicate` then works on the CPU.
    module = sys.modules["torch.nn.parallel.replicate"]
    monkeypatch.setattr(module, "_broadcast_coalesced_reshape", copied)
    pair, outcomes = models(forks, text, "cpu"), []
    given = batch(pair[0])
    for model in pair:
        outputs = module.replicate(model, [0])[0](*given)
        loss = sum(each.square().sum() for each in outputs)
        outcomes.append((outputs, torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)
    assert calls(forks) == (1, 0)


def test_a_length_beyond_the_memory_is_reported(forks):
    model = forks.patched(TACOTRON2).Model(1)
    with pytest.warns(RuntimeWarning, match="item 1"):
        model(*batch(model)[:2], torch.tensor([7, 8]))


@pytest.mark.slow
@both_kinds
def test_a_compiled_model_runs_its_own_loop(forks, text):
    stock, patched = models(forks, text.replace("0.5,", "0.0,"), "cpu")
    given = (*batch(stock, 2), True)[:3]
    compiled = torch.compile(patched.eval(), backend="aot_eager")
    torch.testing.assert_close(compiled(*given), stock.eval()(*given))


@pytest.mark.parametrize("rule", [tacotron2, wavernn], ids=NAMES.values())
def test_padding_does_not_change_a_core(forks, monkeypatch, device, rule):
    model = forks.patched(TACOTRON2 if rule is tacotron2 else WAVERNN).Model(1).to(device)
    core, seen = rule.core, []
    monkeypatch.setattr(rule, "core", lambda *a, **o: seen.append((a, o)) or core(*a, **o))
    model(*batch(model))
    given, options = seen[-1]
    given = [each if each is None else each.detach() for each in given]
    inputs, memory, keys, lengths, *rest = given
    variables = [each.requires_grad_() for each in (inputs, memory, keys, *rest[2:])]
    lengths = torch.tensor([7, 7], device=device) if lengths is None else lengths
    steps = [functional.pad(each, (0, 0, 0, 0, 0, 3)) for each in (inputs, *rest[:2])]
    tokens = [functional.pad(each, (0, 0, 0, 4)) for each in (memory, keys)]
    padded = core(steps[0], *tokens, lengths, *steps[1:], *rest[2:], **options)
    expected = core(*given, **options)
    found = [ours[:6, :, : theirs.shape[2]] for ours, theirs in zip(padded, expected, strict=True)]
    torch.testing.assert_close(found, list(expected))
    losses = [sum(each.square().sum() for each in outputs) for outputs in (found, expected)]
    torch.testing.assert_close(*(torch.autograd.grad(loss, variables) for loss in losses))
