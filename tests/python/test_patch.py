"""How `patch` finds, checks and reports, on small forks of our own. Each rule has its own file."""

import importlib
import inspect
import pickle
import random
import sys
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts
from fasttts._patch import hook, sites

pytestmark = pytest.mark.filterwarnings("error:fasttts.patch")

WINDOWS = """
import random
import torch as th

SCALE = 1
SEEN = []

def windows(batch, starts, width=4):
    '''Cuts a window from each item.'''
    out = th.zeros_like(batch[:, :, :width])
    for row in range(len(batch)):
        out[row] = batch[row, :, starts[row] : starts[row] + width]
    # EXTRA
    return out
"""


def with_extra(code):
    return WINDOWS.replace("# EXTRA", code.replace("\n", "\n    "))


def inputs(device="cpu", length=9):
    return torch.randn(2, 3, length).to(device), torch.tensor([1, 5]).to(device)


def test_the_report_follows_imports_checks_and_calls(forks, device):
    report = fasttts.patch()
    assert not report.replaced
    assert "No rule has recognized" in str(report)
    stock, patched = forks.both(WINDOWS)
    assert fasttts.patch() is report
    (place,) = report.places
    assert (place.name, place.rule, place.calls, place.check) == ("fork2.windows", "slicing", 0, "")
    assert "not called yet" in str(report)

    given = inputs(device)
    for _ in range(3):
        assert torch.equal(patched.windows(*given), stock.windows(*given))
    assert (place.replaced, place.calls, place.own_calls) == (True, 3, 0)
    assert f"(3 calls; it agreed with the original on {device})" in str(report)
    assert (report.replaced, report.left) == ({"fork2.windows": place.effect}, {})
    assert fasttts.diagnose(lambda: patched.windows(*given)).host_reads == 0
    assert pickle.loads(pickle.dumps(report)) == report


def test_a_function_stays_the_trainers_own_and_no_file_is_written(forks, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    stock, patched = forks.both("from __future__ import annotations\n" + WINDOWS)
    assert inspect.signature(patched.windows) == inspect.signature(stock.windows)
    assert patched.windows.__doc__ == stock.windows.__doc__
    assert pickle.loads(pickle.dumps(patched.windows)) is patched.windows
    assert (forks.folder / "fork1/__pycache__").exists()
    assert not (forks.folder / "fork2/__pycache__").exists(), "an unpatched run would load it"
    with pytest.raises(IndexError) as caught:
        patched.windows(torch.ones(2, 3, 9), torch.tensor([1]))
    assert "out[row] = " in str(caught.traceback[-1].statement)


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("out = out * 1.001", "its values differ"),
        ("out = out.detach() + (out - out.detach()) * 2", "its gradients differ"),
        ("out = out.clamp(max=1e9)", "uses `clamp`"),
        ("batch.data[:, :, -1] = 0", "its values differ"),
        ("SEEN.append(1)", "calls SEEN.append for its side effect"),
        ("global SCALE\nSCALE += 0", "writes to SCALE"),
        ("out = out * (1 + (random.random() < 1e-9))", "draws random numbers"),
        ("out = out + 0 * th.randn(1)", "draws random numbers"),
        ("if batch.size(2) > 500:\n    out = out * 2", "did not try both ways"),
        ("frames = batch.shape[-1]\nout = out if frames < 500 else -out", "both ways"),
        ("if out.sum() > 1e9:\n    out = out * 2", "both ways"),
        ("out = out[:64]", "a limit that the check may not reach"),
        ("assert not out.isnan().any()", "checks its data"),
        ("return out, starts", "returns other things"),
    ],
)
def test_what_a_rule_does_not_account_for_is_left_with_a_reason(forks, extra, reason):
    stock, patched = forks.both(with_extra(extra))
    given = inputs(length=600)
    with pytest.warns(UserWarning, match=f"left fork2.windows alone: .*{reason}"):
        found = patched.windows(given[0].clone(), given[1])
    torch.testing.assert_close(found, stock.windows(*given), rtol=0, atol=0)
    patched.windows(*given)  # It warns only once.
    place = forks.place("windows")
    assert (place.replaced, place.calls, place.own_calls) == (False, 0, 2)
    assert (forks.report.replaced, forks.report.left) == ({}, {"fork2.windows": place.reason})
    assert len(patched.SEEN) == 2 * ("SEEN" in extra), "the check must have no side effect"


def test_a_helper_in_another_module_is_audited_too(forks):
    helper = "def finish(x):\n    return x * 2 if x.size(0) > 16 else x"
    main = with_extra("from .helper import finish\nout = finish(out)")
    patched = forks.patched({"__init__.py": main, "helper.py": helper})
    with pytest.warns(UserWarning, match="line 2 of fork1.helper tests"):
        patched.windows(*inputs())


def test_a_setting_that_changes_gets_a_new_check(forks):
    stock, patched = forks.both(with_extra("out = out * SCALE"))
    given = inputs()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for scale in (1, 2, 1, *range(3, 40)):
            stock.SCALE = patched.SCALE = scale
            assert torch.equal(patched.windows(*given), stock.windows(*given))
    place = forks.place("windows")
    assert (place.calls, place.own_calls) == (2, 38)
    assert f"changed more than {sites.MAX_KINDS} times" in place.reason


def test_a_check_happens_once_for_each_kind_and_disturbs_nothing(forks, device, monkeypatch):
    patched = forks.patched(WINDOWS)
    checks, prove = [], sites.proof.prove
    monkeypatch.setattr(sites.proof, "prove", lambda *given: checks.append(1) or prove(*given))
    x, starts = inputs(device)
    x.requires_grad_()

    def states():
        on_gpu = torch.cuda.get_rng_state(device).tolist() if device.type == "cuda" else None
        return torch.get_rng_state().tolist(), on_gpu, random.getstate()

    before = states()
    for name in ("rand", "randn"):
        monkeypatch.delattr(torch, name)
    # Checkpointing fails if its second pass saves other tensors than its first.
    checkpoint(lambda x: patched.windows(x, starts).exp(), x, use_reentrant=False).sum().backward()
    assert x.grad.count_nonzero() == 2 * 3 * 4
    patched.windows(x[:1, :, :7], starts[:1], 2)
    assert len(checks) == 1
    with torch.inference_mode():
        assert patched.windows(x.half(), starts).dtype == torch.float16
    assert (len(checks), states(), forks.place("windows").own_calls) == (2, before, 0)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_float64_and_tracing_get_the_trainers_code(forks):
    patched = forks.patched(WINDOWS)
    x, starts = inputs()
    assert patched.windows(x.double(), starts).dtype == torch.float64
    assert forks.report.left == {"fork1.windows": "it was given torch.float64"}
    patched.windows(x, starts)
    assert list(forks.report.replaced) == ["fork1.windows"]
    assert "its own code ran in 1 call, since it was given torch.float64" in str(forks.report)
    if hasattr(torch.jit, "trace"):
        assert "fasttts" not in str(torch.jit.trace(patched.windows, (x, starts)).graph)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_replacement_is_checked_and_compiled_into_one_graph(forks, dynamic):
    stock, patched = forks.both(WINDOWS + "def doubled(x, at): return windows(x, at, 3) * 2")
    graphs = []

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(patched.doubled, backend=backend, fullgraph=True, dynamic=dynamic)
    given = inputs()
    for _ in range(3):
        assert torch.equal(compiled(*given), 2 * stock.windows(*given, 3))
    assert len(graphs) == 1
    assert "agreed" in forks.place("windows").check


def test_only_and_skip(forks):
    forks.patched(WINDOWS, skip="slicing")
    forks.patched(WINDOWS)
    forks.patched(WINDOWS, only=["mel", "search"])
    assert not forks.report.places
    patched = forks.patched(WINDOWS, only="slicing")
    assert list(forks.report.replaced) == ["fork4.windows"]
    fasttts.patch(skip=["slicing"])
    with pytest.warns(UserWarning, match="turned its rule off"):
        patched.windows(*inputs())
    with pytest.raises(ValueError, match=r"a name in skip is 'Mel', but must be .*'mel'"):
        fasttts.patch(skip=["Mel"])
    with pytest.raises(ValueError, match="name is 'VITS', but must be 'vits' or"):
        fasttts.patch("VITS")


def test_a_late_call_says_so(forks):
    forks.stock(WINDOWS)
    with pytest.warns(
        UserWarning, match="fork1.windows: it was already imported: call patch first"
    ):
        report = fasttts.patch()
    assert not report.replaced
    assert "already imported" in report.left["fork1.windows"]


def test_the_first_step_warns_if_nothing_was_replaced(forks):
    fasttts.patch()
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])
    with pytest.warns(UserWarning, match="has replaced nothing"):
        optimizer.step()
    optimizer.step()


def test_a_name_fills_in_the_report_before_the_imports(forks):
    for name in ("commons", "losses"):
        (forks.folder / f"{name}.py").write_text(WINDOWS + "class DiscriminatorP: ...")
    with pytest.warns(UserWarning, match="mel_processing: its module was not found"):
        report = fasttts.patch("vits")
    assert fasttts.patch("vits") is report
    assert (report.trainer, "commons" in sys.modules) == ("vits", False)
    assert list(report.replaced) == ["commons.windows", "losses.windows"]
    assert "train.DataLoader" in report.left

    importlib.import_module("commons").windows(*inputs())
    torch.optim.SGD([torch.ones(1, requires_grad=True)]).step()
    assert list(report.replaced) == ["commons.windows"]
    assert report.left["losses.windows"] == "its module has not been imported"
    assert [place.calls for place in report.places if place.name == "commons.windows"] == [1]


def test_an_installed_package_is_changed_only_if_it_trains_speech(forks, monkeypatch):
    folder = forks.folder / "site-packages"
    for package, other in (("toolkit", ""), ("voices", "def maximum_path(): ...")):
        (folder / package / "inner").mkdir(parents=True)
        (folder / package / "__init__.py").write_text(WINDOWS)
        (folder / package / "inner/model.py").write_text(other)
    monkeypatch.syspath_prepend(folder)
    report = fasttts.patch()
    toolkit, _ = map(importlib.import_module, ("toolkit", "voices"))
    assert list(report.replaced) == ["voices.windows"]
    assert type(toolkit.__loader__) is importlib.machinery.SourceFileLoader
    assert hook.finder.find_spec("torchaudio.models", None) is None


def test_general_rules_pass_over_a_checkout_that_is_not_about_speech(forks):
    forks.patched({"__init__.py": WINDOWS, "gan.py": ""})
    assert not forks.report.places


def test_a_decorator_for_a_command_line_is_no_reason_to_leave(forks):
    forks.patched(WINDOWS.replace("def windows", "command = lambda f: f\n@command\ndef windows"))
    assert list(forks.report.replaced) == ["fork1.windows"]


def test_a_decorator_that_may_compile_is_a_reason_to_leave(forks):
    forks.patched(WINDOWS.replace("def windows", "jit = lambda f: f\n@jit\ndef windows"))
    assert forks.report.left == {"fork1.windows": "its decorator @jit may compile it"}


def test_diagnose_names_the_rule(forks):
    stock, given = forks.stock(WINDOWS), inputs()
    advice = fasttts.diagnose(lambda: stock.windows(*given)).advice
    assert 'Use fasttts.patch(), whose rule "slicing"' in advice
