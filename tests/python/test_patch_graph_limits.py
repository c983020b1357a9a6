"""The networks that `patch(graphs=True)` must leave to run eagerly, and its choice of buckets."""

import itertools
import os
import random
import sys
from pathlib import Path

import pytest
import torch

from fasttts._patch.graphs import axes, mode
from fasttts._patch.graphs.buckets import MAX_GRAPHS, Buckets
from fasttts._patch.graphs.values import Values
from graphed import Twins, loss_of, source, step
from test_patch_graphs import SIZES, pytestmark  # noqa: F401

CLOSURE = """
    def closure():
        value = 1.0
        def change(new):
            nonlocal value
            value = new
        return lambda: value, change
    read, change = closure()
"""
SLOTS = """
    class Schedule:
        __slots__ = "_now",
        now = property(lambda self: self._now)
    SCHEDULE = Schedule()
    SCHEDULE._now = 1.0
"""
# What the network reads, how the trainer changes it, and what the report calls it.
VALUES = {
    "attribute": ("self.scale", "model.scale = new", "self.scale", ""),
    "layer": (
        "1",
        "model.first.padding_mode = f'zeros{new}'[:5]; model.drop.p = 1e-9 * new",
        "self.drop.p",
        "",
    ),
    "class": ("self.factor", "Net.factor = new", "Net.factor", ""),
    "global": ("SCALE", "SCALE = new", ".SCALE", ""),
    "nested": ("SETTINGS.inner['scale']", "SETTINGS.inner['scale'] = new", "inner['scale']", ""),
    "new key": ("SETTINGS.inner.get('more', 1)", "SETTINGS.inner['more'] = new", "['more']", ""),
    "new attribute": ("getattr(self, 'late', 1)", "model.late = new", "self.late", ""),
    "computed key": ("SETTINGS.inner.get(f'k{1}', 1)", "SETTINGS.inner['k1'] = new", "['k1']", ""),
    "computed name": ("getattr(self, 'sca%s' % x.dtype)", "model.scale = new", "self.scale", ""),
    "list": ("TABLE[-1]", "TABLE.append(new)", ".TABLE", "TABLE = [1]"),
    "helper": ("helper()", "SCALE = new", ".SCALE", "def helper(): return SCALE"),
    "closure": ("read()", "change(new)", "value in closure", CLOSURE),
    "property": ("SCHEDULE.now", "SCHEDULE._now = new", "SCHEDULE._now", SLOTS),
    "host tensor": ("HOST", "HOST.data.fill_(new)", ".HOST", "HOST = torch.ones(())"),
    "array": ("float(A[0])", "A[0] = new", ".A", "A = torch.ones(2).numpy()"),
    "environment": (
        "float(os.getenv('GAIN_OF_TEST', 1))",
        "os.environ['GAIN_OF_TEST'] = str(new)",
        "os.environ",
        "",
    ),
}


@pytest.fixture(autouse=True)
def _environment():
    yield
    os.environ.pop("GAIN_OF_TEST", None)


def change(model, statement, new):
    names = vars(sys.modules[type(model).__module__])
    exec(f"global SCALE\n{statement}", names, {"model": model, "new": new})


@pytest.mark.parametrize("kind", VALUES)
def test_a_change_to_anything_that_a_network_reads_is_noticed(forks, kind):
    read, statement, path, top = VALUES[kind]
    model = forks.stock(source(f"h = h * {read}", top=top)).Net()
    values = Values(model)
    model.not_read, model.scale = 1, float("1")
    assert values.change() is None
    change(model, statement, 2.0)
    assert path in values.change().path


def test_a_logger_does_not_count_as_reading_the_clock(forks):
    top = """
        import logging
        LOG = logging.Logger("trainer")
        LOG.addHandler(logging.StreamHandler())
        LOG.handlers[0].setFormatter(logging.Formatter("%(asctime)s"))
    """
    assert not Values(forks.stock(source("LOG.info('a step')", top=top)).Net()).never_constant


@pytest.mark.parametrize("kind", ["attribute", "global", "host tensor"])
def test_a_network_runs_eagerly_while_a_value_changes_and_is_replayed_once_it_settles(
    forks, gpu, kind
):
    read, statement, path, top = VALUES[kind]
    twins = Twins(forks, gpu, line=f"h = h * {read}", top=top)
    twins.train(SIZES[:4])
    for index, frames in enumerate(SIZES):
        for model in twins.both:
            change(model, statement, 1 + 0.1 * (index + 1))
        twins.train([frames])
    assert twins.place.calls == 2
    assert twins.place.reason.startswith("it reads ")
    assert twins.place.reason.endswith(f"{path}, which changes")
    twins.train(SIZES)
    assert twins.place.calls > 2


def test_an_argument_that_changes(forks, gpu):
    twins = Twins(forks, gpu)
    for index in range(12):
        twins.train([20], lambda model, *inputs, gain=1 + index / 10: step(model, *inputs, gain))
    assert (twins.place.calls, twins.place.reason) == (0, "it is given a Python value that changes")


OBSTACLES = {
    "h = h * float(h.abs().max() > 0)": "it waits for the GPU at line 30 of fork2",
    "h = h * (random.random() < 2)": "it draws random numbers on the host",
    "h = h * (torch.rand(()) < 2)": "it draws random numbers on the host at line",
    "h = h * (time.time() > 0)": "it uses time.time, which changes with each call",
    "h = h * (1 + next(COUNT) % 2)": ".COUNT, which changes with each call",
    "h = h * OWN.random()": ".OWN, which changes",
    "self.scale += 0.1; h = h * self.scale": "it writes to self.scale, which changes",
    "self.kept = h": "it writes to self.kept, which changes",
    "SETTINGS.inner[f'layer{1}'] = h.detach()": "inner['layer1'], which changes",
    "h = h * SETTINGS.inner.setdefault(x.shape, torch.ones_like(h.detach()))": "",
    "h = h * torch.randint(x.shape[2], (), device=h.device).ge(0)": "its random numbers change",
    "LOG.append(1)": ".LOG, which changes",
    "self.first.bias.data.mul_(0.9)": "it writes to a parameter",
    "lengths.clamp_(max=100)": "it writes to an input",
    "h = h * self.outside[0]": "it uses a tensor that needs a gradient, and is neither an input",
    "h = h - h.mean(2, keepdim=True)": "its results change with padding, by",
    "h = self.first(h)": "its results change with padding, by",
    "h = h + self.zero(self.first(h)) * mask": "",
    "h = h + self.zero(self.first(self.first(h))) * mask": "its gradients change with padding, by",
    "h = h.flip(2).cumsum(2).flip(2) / x.shape[2]": "its results change with padding, by",
}


@pytest.mark.parametrize("line", OBSTACLES)
def test_a_network_that_a_graph_cannot_hold_runs_eagerly_and_the_report_says_why(forks, gpu, line):
    top = "COUNT, LOG, OWN = itertools.count(), [], random.Random(0)"
    init = """
        self.outside = [torch.ones((), device="cuda", requires_grad=True)]
        self.zero = nn.Conv1d(4, 4, 1).requires_grad_()
        nn.init.zeros_(self.zero.weight)
    """
    twins = Twins(forks, gpu, line=line, top=top, init=init)
    twins.optimizers = [torch.optim.SGD(each.first.parameters(), 0.01) for each in twins.both]
    twins.train(SIZES)
    assert OBSTACLES[line] in twins.place.reason
    assert twins.place.replaced == (not OBSTACLES[line]) == (twins.place.calls > 0)
    if "LOG" in line:
        assert len(twins.modules[1].LOG) == len(SIZES)


def test_a_hook_that_is_added_later_runs_in_every_step(forks, gpu):
    twins, calls = Twins(forks, gpu), []
    twins.train(SIZES[:4])
    twins.graphed.second.register_forward_hook(lambda *_: calls.append(1))
    twins.train(SIZES)
    assert (len(calls), twins.place.reason) == (len(SIZES), "self.second has a hook")


def test_an_input_that_is_written_to_through_data(forks, gpu):
    def use(model, x, lengths):
        result = model(x, lengths)
        x.data.mul_(2)
        loss_of(result).backward()

    twins = Twins(forks, gpu, line="h = h * x")
    twins.train(SIZES[:5], use)
    assert (
        twins.place.reason
        == "an input, an output or a buffer is written to before its backward pass"
    )


def hooking(model, x, lengths):
    result = model(x, lengths)
    result["y"].register_hook(lambda gradient: -gradient)
    loss_of(result).backward()


def writing_to_a_buffer(model, x, lengths):
    result = model(x, lengths)
    model.shift += 0.1
    loss_of(result).backward()


def writing_to_an_output(model, x, lengths):
    result = model(x, lengths)
    result["more"][0].mul_(2)
    loss_of(result).backward()


@pytest.mark.parametrize(
    ("use", "reason"),
    [(hooking, "given a hook"), (writing_to_a_buffer, "is written to"), (writing_to_an_output, "")],
)
def test_what_a_trainer_does_between_the_two_passes(forks, gpu, use, reason):
    init = "self.register_buffer('shift', torch.zeros(()))"
    twins = Twins(forks, gpu, init=init, line="h = (h + self.shift).tanh() * mask")
    twins.train(SIZES[:5], use)
    assert reason in twins.place.reason
    assert twins.place.calls == (0 if reason else 3)


@pytest.mark.parametrize(
    ("result", "sizes"),
    [
        ("h[:, :, :30]", (33, 35, 38, 34, 36, 37, 26, 27)),
        ("h[:, :, ::16]", (147, 148, 149, 150, 151, 152, 135)),
        ("h * (1 + x.shape[2] % 2)", (18, 20, 22, 24, 21, 23)),
    ],
)
def test_what_shows_only_at_other_sizes_than_the_first(forks, gpu, result, sizes):
    twins = Twins(forks, gpu, line=f"return {{'y': {result}, 'more': (h,)}}")
    twins.train(sizes)
    assert "change with padding" in twins.place.reason


def test_padding_is_checked_again_from_time_to_time(forks, gpu, monkeypatch):
    monkeypatch.setattr(mode, "_RECHECK", 2)
    init = "self.register_buffer('ramp', torch.zeros(()))"
    twins = Twins(forks, gpu, init=init, line="h = h - self.ramp * h.mean(2, keepdim=True)")
    twins.train([17, 21, 17, 21])
    for model in twins.both:
        model.ramp += 1
    twins.train([17, 21])
    assert twins.place.calls == 2


def test_the_parts_for_which_padding_is_harmless_are_replayed(forks, gpu):
    top = """
        class Part(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList(nn.Conv1d(4, 4, 1) for _ in range(13))

            def forward(self, x):
                for layer in self.layers:
                    x = x + layer(x).sin()
                return x
    """
    line = "h = self.part(h - h.mean(2, keepdim=True))"
    twins = Twins(forks, gpu, top=top, init="self.part = Part()", line=line)
    twins.train(SIZES, tolerance=1e-3)
    assert "change with padding" in twins.place.reason
    assert (twins.place.calls, forks.place("Part", "graphs").calls) == (0, 4)


def test_a_network_that_cannot_be_padded_is_replayed_at_its_usual_shape(forks, gpu):
    twins = Twins(forks, gpu, line="h = h - h.mean(2, keepdim=True)")
    twins.train([20, 21, 22, 20] + [20] * 8 + [23, 20])
    assert (twins.place.calls, twins.place.own_calls) == (5, 7)


def test_a_short_batch_is_captured_only_if_it_comes_again(forks, gpu):
    twins = Twins(forks, gpu)
    twins.train(SIZES[:4], items=5)
    for calls in (2, 3):
        twins.train([20], items=2)
        assert twins.place.calls == calls


def test_axes_that_vary_together_are_padded_together():
    history = [((8, t), (8, 513, f), (8, 1, 256 * f), (8, 9, t)) for t, f in ((30, 90), (41, 77))]
    layout = axes.Axes.seen_in(history)
    assert layout.sizes_of(history[1]) == (41, 77)
    assert layout.resized(history[1], (48, 80)) == (
        (8, 48),
        (8, 513, 80),
        (8, 1, 20480),
        (8, 9, 48),
    )


@pytest.mark.parametrize(
    "shape_of",
    [
        lambda t, f: (t, f),
        lambda t, f: (f // 2 * 2, 256 * f, t - 1),
        lambda t, f: ((f + 3) // 4, 2 * t + 1, f // 3),
    ],
)
@pytest.mark.parametrize("start", [(20, 40), (21, 43), (130, 130)])
def test_the_sizes_of_outputs_are_predicted_from_a_few_probes(shape_of, start):
    probes = [start, (start[0] + 5, start[1] + 8), *axes.probes_around(start)]
    cuts = axes.cuts_in([(sizes, (shape_of(*sizes),)) for sizes in probes])
    for sizes in itertools.product(range(50, 63), range(100, 113)):
        assert axes.cut_shapes([shape_of(*start)], cuts, sizes) == (shape_of(*sizes),)
    assert axes.cuts_in([((t, f), ((t * f,),)) for t, f in probes]) is None


@pytest.mark.parametrize("batch", [4, 16, 64])
@pytest.mark.parametrize("is_bucketed", [True, False])
def test_on_lj_speechs_lengths_nearly_every_step_has_a_close_bucket(batch, is_bucketed):
    """The list has no durations, so frames are drawn at the corpus's rate of speech and spread."""
    path = Path(os.environ.get("FASTTTS_TEST_DATA", ""), "lists/ljspeech-metadata.csv")
    if not path.exists():
        pytest.skip("FASTTTS_TEST_DATA has no lists/ljspeech-metadata.csv")
    draw = random.Random(0)
    counts = [len(line.split("|")[-1]) for line in path.read_text("utf-8").splitlines()]
    clips = [(2 * n + 1, min(870, max(96, round(n * draw.gauss(5.7, 0.65))))) for n in counts]
    draw.shuffle(clips)
    if is_bucketed:  # VITS's sampler keeps clips within 100 frames of each other together.
        clips.sort(key=lambda clip: max(clip[1] // 100, 2))
    steps = [clips[first : first + batch] for first in range(0, len(clips), batch)]
    draw.shuffle(steps)

    buckets, replayed, real, padded = Buckets(), 0, 0, 0
    for sizes in (tuple(map(max, zip(*each, strict=True))) for each in steps):
        bucket = buckets.choose(sizes, MAX_GRAPHS - len(buckets.made))
        replayed += bucket in buckets.made
        buckets.made |= {bucket} - {None}
        real, padded = real + sizes[1], padded + (bucket or sizes)[1]
    print(f"{replayed / len(steps):.1%} replays, {len(buckets.made)} buckets, {padded / real:.2f}")
    assert replayed >= 0.9 * len(steps)
    assert padded < 1.25 * real
