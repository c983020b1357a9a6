"""The rule "optimizer". An optimizer that is given `foreach` is left stock, and is the peer."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import Adam, AdamW

import fasttts
from fasttts._patch.rules.shims import apex

pytestmark = pytest.mark.filterwarnings("ignore:fasttts.patch has replaced nothing")

SHAPES = (), (0,), (37,), (5, 1, 3), (4, 3, 2, 2), (3, 1031)


@pytest.fixture
def report(forks):
    forks.patched("")
    return forks.report


def place_of(report):
    return [place for place in report.places if place.rule == "optimizer"][-1]


def made(kind=AdamW, device="cpu", **options):
    draws = torch.Generator().manual_seed(0)
    values = [torch.randn(shape, generator=draws).to(device) for shape in SHAPES]
    values[4] = values[4].contiguous(memory_format=torch.channels_last)
    parameters = [nn.Parameter(each) for each in values]
    groups = [{"params": parameters[:3], "lr": np.float32(0.25)}, {"params": parameters[3:]}]
    return kind(groups, 0.125, **options)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(optimizer, steps, scaler=None, overflows=()):
    """The third parameter has a gradient only in odd steps."""
    for step in steps:
        optimizer.zero_grad()
        used = [p for index, p in enumerate(parameters_of(optimizer)) if index != 2 or step % 2]
        loss = sum((p - step).square().sum() for p in used)
        loss = loss + used[0] * (torch.inf if step in overflows else 0)
        if scaler is None:
            loss.backward()
            optimizer.step()
        else:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()


def assert_same(found, expected):
    """It also compares where each tensor of the state is."""
    torch.testing.assert_close(parameters_of(found), parameters_of(expected), rtol=1e-5, atol=1e-5)
    states = (each.state_dict()["state"] for each in (found, expected))
    torch.testing.assert_close(*states, rtol=1e-5, atol=1e-5)


def scaler_for(device):
    return torch.GradScaler(torch.device(device).type, 8.0)


@pytest.mark.parametrize("kind", [Adam, AdamW])
@pytest.mark.parametrize(
    "options",
    [{}, {"weight_decay": 0.3, "betas": [0.8, 0.99], "eps": 1e-3}, {"amsgrad": 1, "maximize": 1}],
)
def test_the_updates_are_the_stock_ones(report, device, kind, options):
    peer, ours = made(kind, device, foreach=False, **options), made(kind, device, **options)
    for optimizer in (peer, ours):
        scheduler, scaler = (
            torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5),
            scaler_for(device),
        )
        train(optimizer, range(2))
        scheduler.step()
        train(optimizer, range(2, 7), scaler, overflows=[3, 4])
        assert scaler.get_scale() == 2
    assert_same(ours, peer)
    assert (place_of(report).calls, place_of(report).check) == (7, "")
    assert "test_patch_optimizer.train" in report.replaced


def test_an_overflow_in_the_first_step_is_not_counted(report, device):
    peer, ours = made(device=device, foreach=False), made(device=device)
    for optimizer in (peer, ours):
        train(optimizer, range(1, 4), scaler_for(device), overflows=[1])
    assert_same(ours, peer)


def test_gradients_and_moments_with_other_strides(report, device):
    peer, ours = made(device=device, foreach=False), made(device=device)
    for optimizer in (peer, ours):
        train(optimizer, [1])
        *_, single, channels_last, matrix = parameters_of(optimizer)
        single.grad = single.grad.as_strided(single.shape, (3, 15, 1))
        channels_last.grad = channels_last.grad.contiguous()
        matrix.grad = matrix.grad[:1].expand_as(matrix)
        state = optimizer.state[channels_last]
        state["exp_avg"] = state["exp_avg"].contiguous()
        optimizer.step()
    assert_same(ours, peer)
    assert place_of(report).calls == 2


def saved(state):
    assert all(each["step"].is_cpu for each in state["state"].values())
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=False)


@pytest.mark.parametrize("first_is_patched", [False, True])
def test_checkpoints_load_both_ways_under_a_scaler(forks, device, first_is_patched):
    whole, first, second = (made(device=device) for _ in range(3))
    train(whole, range(3), scaler_for(device))
    expected = saved(whole.state_dict())
    train(whole, range(3, 6), scaler_for(device), overflows=[4])

    forks.patched("", skip=[] if first_is_patched else ["optimizer"])
    train(first, range(3), scaler_for(device))
    checkpoint = saved(first.state_dict())
    assert checkpoint["param_groups"] == expected["param_groups"]
    torch.testing.assert_close(checkpoint["state"], expected["state"])

    forks.patched("", skip=["optimizer"] if first_is_patched else [])
    second.load_state_dict(checkpoint)
    with torch.no_grad():
        torch._foreach_copy_(parameters_of(second), parameters_of(first))
    train(second, range(3, 6), scaler_for(device), overflows=[4])
    assert_same(second, whole)
    assert place_of(forks.report).calls == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_stock_optimizer_and_is_fused_too(report, device, duplicate, needs_card):
    if device.type == "cuda":
        needs_card("the emulator cannot copy a storage")
    peer, ours = made(device=device, foreach=False), made(device=device)
    train(peer, range(4))
    train(ours, range(2))
    other = duplicate(ours)
    assert type(other) is AdamW
    assert all(state["step"].is_cpu for state in other.state.values())
    for optimizer in (ours, other):
        train(optimizer, range(2, 4))
        assert_same(optimizer, peer)
    assert place_of(report).calls == 6


def test_a_pickle_holds_the_counters_on_the_host(report, device):
    optimizer = made(device=device)
    train(optimizer, [1])
    assert {state["step"].device for state in optimizer.state.values()} == {device}
    assert all(state["step"].is_cpu for state in optimizer.__getstate__()["state"].values())


def test_parameters_that_are_moved_or_added_later(report, device):
    def trained(**options):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
        optimizer = AdamW(model[0].parameters(), **options)
        model.to(device)
        for step in range(3):
            model(torch.ones(3, device=device)).backward()
            optimizer.step()
            if step == 0:
                optimizer.add_param_group({"params": model[1].parameters()})
        return optimizer

    assert_same(trained(), trained(foreach=False))
    assert place_of(report).calls == 3


def test_a_graph_from_before_the_step_is_refused(report, device):
    optimizer = made(device=device)
    loss = parameters_of(optimizer)[0].square()
    train(optimizer, [0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_hooks_and_a_closure_run_once_and_in_order(report):
    optimizer, events = made(), []
    parameter = parameters_of(optimizer)[0]
    before = parameter.item()

    def closure():
        events.append("closure")
        parameter.square().backward()
        return 7

    optimizer.register_step_pre_hook(lambda *_: events.append("before"))
    optimizer.register_step_post_hook(lambda *_: events.append(parameter.item() != before))
    with torch.no_grad():
        assert optimizer.step(closure=closure) == 7
    assert events == ["before", "closure", True]
    assert place_of(report).calls == 1


@pytest.mark.parametrize("watcher", ["hook", "wrapper"])
def test_code_that_watches_for_steps_does_not_see_a_skipped_one(report, device, watcher):
    optimizer, steps = made(device=device), []
    if watcher == "hook":
        optimizer.register_step_post_hook(lambda *_: steps.append(None))
    else:  # Accelerate finds a skipped step in this way.
        step = optimizer.step
        optimizer.step = lambda: steps.append(step())
    train(optimizer, range(3), scaler_for(device), overflows=[1])
    assert len(steps) == place_of(report).calls == 2
    assert "GradScaler still reads its flag" in str(report)


class Inherits(AdamW):
    pass


class Overrides(AdamW):
    def step(self, closure=None):
        return super().step(closure)


def test_a_subclass_is_fused_unless_it_has_its_own_step(report):
    train(made(Overrides), [0])
    assert report.left["test_patch_optimizer.Overrides.step"] == "Overrides has a step of its own"
    train(made(Inherits), [0])
    assert place_of(report).calls == 1


FIRST_INSTANCES = """
import torch
import fasttts

class Overrides(torch.optim.AdamW):
    def step(self):
        super().step()

class Inherits(torch.optim.AdamW): ...

report, calls, weight = fasttts.patch(only="optimizer"), [], torch.ones(2, requires_grad=True)
weight.sum().backward()
for kind in (Overrides, Inherits, torch.optim.AdamW, torch.optim.Adam):
    optimizer = kind([weight])
    optimizer.register_step_post_hook(lambda *_: calls.append(kind))
    optimizer.step()
    fasttts.patch()
assert len(calls) == 4, calls
assert [place.calls for place in report.places] == [0, 3], report
"""


def test_hooks_run_once_in_a_process_that_has_made_no_optimizer_yet(tmp_path):
    (tmp_path / "train.py").write_text(FIRST_INSTANCES)
    subprocess.run([sys.executable, tmp_path / "train.py"], check=True)


@pytest.mark.parametrize(
    ("options", "value", "reason"),
    [
        ({"foreach": True}, torch.ones(2), "the trainer has set foreach"),
        ({"fused": False}, torch.ones(2), "the trainer has set fused"),
        ({"fused": True}, torch.ones(2), "the trainer has set fused"),
        ({"lr": torch.tensor(0.1)}, torch.ones(2), "one of its settings is a tensor"),
        ({}, torch.ones(2).double(), "a parameter is torch.float64 on cpu"),
        ({}, torch.ones(4)[::2], "a parameter has gaps in memory"),
    ],
)
def test_what_is_left_alone_still_skips_an_overflow(report, options, value, reason):
    optimizer, scaler = AdamW([nn.Parameter(value)], **options), scaler_for("cpu")
    for factor, changes in ((torch.inf, False), (1, True)):
        optimizer.zero_grad()
        scaler.scale(factor * parameters_of(optimizer)[0].sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (value != 1).all() == changes
    assert (place_of(report).replaced, place_of(report).reason) == (False, reason)


def test_state_of_another_shape_gives_pytorchs_error(report):
    small, large = (AdamW([nn.Parameter(torch.ones(size))]) for size in (2, 5000))
    for optimizer in (small, large):
        parameters_of(optimizer)[0].sum().backward()
    small.step()
    large.load_state_dict(small.state_dict())
    with pytest.raises(RuntimeError, match="size"):
        large.step()


def test_turning_the_rule_off_gives_the_optimizer_back(forks, report, device):
    peer, ours = made(device=device, foreach=False), made(device=device)
    train(peer, range(4))
    train(ours, range(2))
    forks.patched("", skip="optimizer")
    assert all(state["step"].is_cpu for state in ours.state.values())
    train(ours, range(2, 4))
    assert_same(ours, peer)
    assert (place_of(report).calls, place_of(report).replaced) == (2, False)


def test_a_compiled_step_is_pytorchs(report):
    peer, ours = (AdamW([nn.Parameter(torch.ones(3))], **o) for o in ({"foreach": False}, {}))
    for optimizer, step in ((peer, peer.step), (ours, torch.compile(ours.step, backend="eager"))):
        for each in (optimizer.step, step, step, optimizer.step):
            parameters_of(optimizer)[0].square().sum().backward()
            each()
    assert_same(ours, peer)


@pytest.mark.parametrize("scaling", ["scaler", "scheduler", "apex"])
def test_a_scaled_step_reads_nothing(report, device, scaling):
    model = nn.Sequential(*(nn.Linear(8, 8, bias=False) for _ in range(5))).to(device)
    optimizer, scaler = Adam(model.parameters()), scaler_for(device)
    if scaling == "apex":
        apex.initialize(model, optimizer)
    if scaling == "scheduler":
        torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def step():
        optimizer.zero_grad()
        loss = model(torch.ones(8, device=device)).sum()
        if scaling == "apex":
            with apex.scale_loss(loss, optimizer) as scaled:
                scaled.backward()
            optimizer.step()
        else:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    found = fasttts.diagnose(step)
    assert found.host_reads == 0, str(found)


def test_diagnose_counts_the_fused_step(report, device):
    parameter = nn.Parameter(torch.ones(1000, device=device))
    parameter.grad, optimizer = torch.ones_like(parameter), AdamW([parameter])
    found = fasttts.diagnose(optimizer.step)
    # One operator advances the counter. The other reads that and four tensors, and writes three.
    assert (found.operators, found.host_reads, found.bytes_moved) == (2, 0, 7 * 4000 + 3 * 4)


def test_lightning_clips_in_mixed_precision(report, device):
    amp = pytest.importorskip("lightning.pytorch.plugins.precision.amp")
    peer, ours = made(device=device, foreach=False), made(device=device)
    for optimizer in (peer, ours):
        plugin = amp.MixedPrecision("16-mixed", device.type, scaler_for(device))
        plugin._after_closure = lambda _, optimizer, p=plugin: p.clip_gradients(optimizer, 0.5)

        def closure(optimizer=optimizer, scaler=plugin.scaler):
            scaler.scale(sum(p.square().sum() for p in parameters_of(optimizer))).backward()
            return True

        for _ in range(2):
            plugin.optimizer_step(optimizer, None, closure)
    assert_same(ours, peer)
    assert place_of(report).calls == 2
