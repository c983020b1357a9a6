"""How `patch` works, on a small trainer of our own. test_trainers.py has the real ones."""

import ast
import importlib
import io
import sys
import types

import pytest
import torch

import fasttts
from fasttts._patch import apex, edits, parts, patch, shims, splines
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import TRAINERS, common

SOURCES = {
    "toy/__init__.py": "",
    "toy/search/__init__.py": """
from .core import compiled

def maximum_path(scores, mask):
    return compiled(scores, mask)
""",
    "toy/parts.py": """
import torch

def slice_segments(x, ids_str, segment_size=4):
    return torch.stack([row[:, i : i + segment_size] for row, i in zip(x, ids_str)])

class Model:
    def forward(self, x):
        noisy = x + torch.randn(x.shape).to(device=x.device, dtype=x.dtype)
        assert noisy.dim() == 1
        return noisy.sum().item()
""",
}


def known(change):
    source = SOURCES.get(f"toy/{change.module[4:]}.py") or SOURCES["toy/search/__init__.py"]
    return change._replace(versions=change.version_in(ast.parse(source)))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    changes = [
        common.search("toy.search", "vits", ""),
        Change("toy.parts", {"slice_segments": [edits.preferred("slice_segments")]}, "is ours", ""),
        Change(
            "toy.parts", {"Model.forward": [edits.made_on_device, edits.kept_on_device]}, "", ""
        ),
    ]
    monkeypatch.setitem(
        TRAINERS, "toy", Trainer(list(map(known, changes)), {"toy.main": "a script"})
    )
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(patch, "_hook", patch._Hook())
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "toy"
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]


def reads_of(module):
    x, offsets = torch.randn(2, 3, 9), torch.tensor([1, 5])

    def step():
        assert torch.equal(module.slice_segments(x, offsets)[1], x[1, :, 5:])
        module.Model().forward(x[0, 0])

    return fasttts.diagnose(step).host_reads - 1


def test_it_reports_first_and_then_changes_what_is_imported(toy):
    report = fasttts.patch("toy")
    assert "toy" not in sys.modules
    names = ["toy.search.maximum_path", "toy.parts.slice_segments", "toy.parts.Model.forward"]
    assert (list(report.replaced), report.left) == (names, {"toy.main": "a script"})
    assert "  toy.parts.slice_segments: is ours\n" in str(report)
    assert fasttts.patch("toy") is report

    assert importlib.import_module("toy.search").maximum_path is fasttts.compat.vits.maximum_path
    module = importlib.import_module("toy.parts")
    assert reads_of(module) == 0
    assert module.slice_segments(torch.ones(1, 1, 5).double(), [1]).dtype == torch.float64
    with pytest.raises(AssertionError) as caught:
        module.Model().forward(torch.ones(2, 2))
    assert "noisy.dim()" in str(caught.traceback[-1].statement)
    assert not list(toy.glob("__pycache__/parts*")), "an unpatched run would load it"
    assert (toy / "parts.py").read_text() == SOURCES["toy/parts.py"]


def test_only_changed_code_is_left_alone(toy):
    source = SOURCES["toy/parts.py"].replace("noisy.sum()", "noisy.mean()")
    source = source.replace("segment_size=4):", 'segment_size: int = 4):\n    """Cuts."""  # Slow')
    (toy / "parts.py").write_text(source)
    with pytest.warns(UserWarning, match="Model.forward: its code is not a version that is recog"):
        report = fasttts.patch("toy")
    assert "toy.parts.slice_segments" in report.replaced
    assert reads_of(importlib.import_module("toy.parts")) == 2


def test_a_file_that_differs_by_its_import_is_checked_again(toy):
    report = fasttts.patch("toy")
    (toy / "parts.py").write_text("value = 1")
    with pytest.warns(UserWarning, match="its module does not define it"):
        assert importlib.import_module("toy.parts").value == 1
    assert list(report.replaced) == ["toy.search.maximum_path"]


def test_a_late_call_or_an_absent_trainer_says_so(toy):
    module = importlib.import_module("toy.parts")
    with pytest.warns(UserWarning, match="already imported: call patch first"):
        fasttts.patch("toy")
    assert reads_of(module) == 6
    with pytest.warns(UserWarning, match="meldataset.mel_spectrogram: its module was not found"):
        assert not fasttts.patch("hifigan").replaced
    with pytest.raises(ValueError, match="name is 'VITS', but must be 'vits' or"):
        fasttts.patch("VITS")


def test_a_version_is_the_same_in_every_python():
    change = Change("", {"f": []}, "", "")
    source = "def f(x, *, y=None):\n    return [x[1:, ...] + 0.5, 'é', lambda: {**y}]"
    assert change.version_in(ast.parse(source)) == "13b41772611e"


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


def test_a_path_from_fractions_that_overrun_the_frames():
    path = parts.generate_path(torch.tensor([[[1.5, 0.0, 1.0, 9.0, 2.0]]]), torch.ones(1, 1, 5, 5))
    assert path[0, 0].nonzero()[:, 1].tolist() == [0, 0, 2, 3, 3]


def test_a_remembered_value_follows_a_checkpoint():
    r = torch.tensor(2)
    assert fasttts.diagnose(lambda: parts.host_value(r)).host_reads == 0
    assert parts.host_value(r.copy_(torch.tensor(7))) == 7


def test_hparams():
    given = shims.HParams(size=1, rate=0.5, fast=True, layers=["a"], name="x")
    given.parse("size=8, layers=[b, c],fast=False,rate=1e-3,name=a=b")
    assert list(given.values().values()) == [8, 1e-3, False, ["b", "c"], "a=b"]
    for text, message in (("sise=1", "'sise'"), ("size=x", "not int"), ("layers=b", "brackets")):
        with pytest.raises(ValueError, match=message):
            given.parse(text)


def test_a_checkpoint_may_hold_numpy_scalars_and_no_other_object():
    numpy = pytest.importorskip("numpy")

    def reloaded(value):
        torch.save(value, file := io.BytesIO())
        return shims.load_with_numpy_scalars(io.BytesIO(file.getvalue()))

    assert reloaded({"lr": numpy.float64(0.5)}) == {"lr": 0.5}
    if torch.__version__ >= "2.6":
        with pytest.raises(Exception, match="SimpleNamespace"):
            reloaded(types.SimpleNamespace())


def test_the_stand_in_for_apex_unscales_and_skips_an_overflow(device):
    model = torch.nn.Linear(1, 1, bias=False).to(device)
    torch.nn.init.ones_(model.weight)
    model, optimizer = apex.initialize(model, torch.optim.SGD(model.parameters(), 1), "O1")
    for factor, expected in ((0.25, 0.75), (1e4, 0.75), (0.5, 0.25)):
        optimizer.zero_grad()
        output = model(torch.ones(1, device=device))
        assert output.dtype == torch.float32
        with apex.scale_loss(factor * output.sum(), optimizer) as scaled:
            scaled.backward()
        assert next(apex.master_params(optimizer)).grad.item() in (factor, torch.inf)
        optimizer.step()
        assert model.weight.item() == expected


def test_a_figures_pixels():
    figure = pytest.importorskip("matplotlib.figure").Figure((2, 1), 10, facecolor="red")
    importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure).draw()
    assert shims.pixels(figure).tolist() == [255, 0, 0] * 200
