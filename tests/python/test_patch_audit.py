"""Edits that agree with a replacement on the check's inputs, and differ on other ones."""

import pytest
import torch

from test_patch import WINDOWS, with_extra

pytestmark = pytest.mark.filterwarnings("ignore:fasttts.patch left")

GLOBALS = """
import itertools, os, types
from . import helper

ROWS, KEY, UNSET = 16, "gain", None
STATE, TICKETS, DICE = {"gain": 1, "calls": 0}, itertools.count(), random.Random(0)
CONFIG, GAIN = types.SimpleNamespace(inner=types.SimpleNamespace(gain=1)), th.ones(())
flipped = lambda x: -x if len(x) > 16 else x
scaled = lambda x: x * SCALE

def dial(value=1):
    def turn(new):
        nonlocal value
        value = new
    return (lambda: value), turn

reading, turn = dial()

class Stage:
    def apply(self, x):
        return x
    def negate(self, x):
        return -x

STAGE = Stage()
"""
HELPER = "SEEN = []\ndef noted(x):\n    SEEN.append(1)\n    return x"


def both(forks, extra):
    return forks.both({"__init__.py": with_extra(extra) + GLOBALS, "helper.py": HELPER})


def assert_same(stock, patched, name="windows"):
    given = 1e5 * torch.randn(20, 12, 90), torch.arange(20) * 4
    assert torch.equal(getattr(patched, name)(*given), getattr(stock, name)(*given))


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("out = out * (1 + (len(batch) > ROWS))", "tests `len(batch) > ROWS`"),
        (
            "if len(batch) == 2 or len(batch) > 16:\n    out = out * len(batch) / 2",
            "len(batch) > 16",
        ),
        ("out = out * (1 + len(batch) // 17)", "a limit"),
        ("out = out * max(1, len(batch) - 16)", "a limit"),
        ("out[ROWS:] = 0", "a limit"),
        ("out = out[..., :8, :]", "a limit"),
        ("for row in range(ROWS, len(batch)):\n    out[row] = 0", "both ways"),
        ("out = th.stack([x * (n < 16) for n, x in enumerate(out)])", "tests `n < 16`"),
        ("out = out * (out < 3e4)", "uses `lt` with a threshold"),
        ("out = flipped(out)", "tests `len(x) > 16`"),
        ("if not th.is_grad_enabled():\n    out = -out", "both ways"),
        ("if len(batch) > 16:\n    print('A large batch')", "may print"),
        ("if SCALE:\n    print('Cutting')", "prints"),
        ("first = starts[0].item()\nassert first < 1000", "checks its data"),
        ("out = out * GAIN", "a tensor of its module"),
        ("out = out * (DICE.random() > 1e-9)", "`DICE`, whose state changes"),
        ("ticket = next(TICKETS)", "`TICKETS`, whose state changes"),
        ("state = STATE\nstate['calls'] += 1", "writes to state['calls']"),
        ("if UNSET is None:\n    STATE['calls'] = STATE['calls'] + 1", "writes to STATE['calls']"),
        ("out = helper.noted(out)", "calls SEEN.append"),
    ],
)
def test_it_is_left_and_the_check_has_no_effect(forks, extra, reason):
    stock, patched = both(forks, extra)
    assert_same(stock, patched)
    assert reason in forks.place("windows").reason
    ours, theirs = (
        (each.STATE, next(each.TICKETS), each.DICE.random(), each.helper.SEEN)
        for each in (patched, stock)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("extra", "change"),
    [
        ("out = out * STATE[KEY]", "STATE['gain'] = 2"),
        ("out = out * STATE.get(KEY)", "STATE['gain'] = 2"),
        ("config = CONFIG\nout = out * config.inner.gain", "CONFIG.inner.gain = 2"),
        ("out = out * int(os.getenv('FORK_GAIN', 1))", "os.environ['FORK_GAIN'] = '2'"),
        ("out = out * reading()", "turn(2)"),
        ("out = scaled(out)", "SCALE = 2"),
        ("out = STAGE.apply(out)", "Stage.apply = Stage.negate"),
    ],
)
def test_a_change_at_run_time_is_noticed(forks, monkeypatch, extra, change):
    monkeypatch.setenv("FORK_GAIN", "1")
    stock, patched = both(forks, extra)
    assert_same(stock, patched)
    assert forks.place("windows").calls == 1, str(forks.report)
    for fork in (stock, patched):
        exec(change, vars(fork))
    assert_same(stock, patched)


def test_a_dictionary_of_the_callers_is_written_once_for_each_call(forks):
    patched = forks.patched(with_extra("log['calls'] += 1").replace("width=4", "width, log"))
    patched.windows(torch.ones(1, 1, 9), torch.tensor([2]), 4, log := {"calls": 0})
    assert log == {"calls": 1}


def test_the_functions_of_one_factory_do_not_share_a_check(forks):
    inner = with_extra("out = out * gain").replace("\n", "\n    ")
    stock, patched = forks.both(
        f"def make(gain):{inner}return windows\none, two = make(1), make(2)"
    )
    assert_same(stock, patched, "one")
    assert_same(stock, patched, "two")


CUT = "batch[row, :, starts[row] : starts[row] + width]"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (CUT, "batch[row].narrow(1, starts[row], width)"),
        (CUT, "part(batch[row], starts[row], width)"),
        ("th.zeros_like(batch[:, :, :width])", "th.zeros(*batch.shape[:2], width)"),
        ("starts, width=4):", "offsets, width=4):\n    starts = offsets.tolist()"),
        ("# EXTRA", "assert batch.size(2) >= width and len(batch) < 4096"),
        ("# EXTRA", "if not SCALE:\n        print(batch.shape)"),
    ],
)
def test_a_harmless_edit_is_still_replaced(forks, old, new):
    helper = "def part(item, start, width):\n    return item[:, start : start + width]"
    assert_same(*forks.both(WINDOWS.replace(old, new) + helper))
    assert forks.place("windows").calls == 1, str(forks.report)
