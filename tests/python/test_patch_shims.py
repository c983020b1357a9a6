"""The rule "shims", on small forks that cannot run without it."""

import importlib
import importlib.util
import io
import sys
import textwrap
import types

import pytest
import torch

import fasttts
from fasttts._patch.rules.shims import apex, hparams
from public import needs_torchscript

FOURIER = """
import functools
import torch as th
from torch import istft as back

def there(x):
    return th.stft(x, 16, 4, window=th.ones(16))

@functools.lru_cache
def both_ways(x):
    return back(there(x), 16, 4, window=th.ones(16))

def modern(x):
    return th.stft(x, 16, 4, window=th.ones(16), return_complex=True)
"""


def test_a_real_spectrum_both_ways_even_with_every_other_rule_off(forks):
    stft, x = torch.stft, torch.randn(2, 64)
    stock, patched = forks.both(FOURIER, only=[])
    with pytest.raises(RuntimeError, match="return_complex"):
        stock.there(x)
    assert torch.equal(patched.there(x), torch.view_as_real(stock.modern(x)))
    torch.testing.assert_close(patched.both_ways(x), x)
    assert torch.equal(patched.there(x * 1j), stock.there(x * 1j))
    assert set(forks.report.replaced) == {"fork2.there", "fork2.both_ways"}
    assert torch.stft is stft
    fasttts.patch(skip="shims")
    assert patched.there(x).shape[-1] == 2
    assert forks.place("there").replaced


@needs_torchscript
def test_torchscript_still_compiles_an_edited_function(forks):
    patched, x = forks.patched(FOURIER), torch.randn(64, dtype=torch.complex64)
    assert torch.equal(torch.jit.script(patched.there)(x), patched.there(x))


SCRIPTED = """
import torch

@torch.jit.script
def halved(x, channels):
    return x[:, : channels[0]] / 2

def export(model):
    return torch.jit.script(model)
"""


def test_a_scripted_function_runs_as_python_once_torchscript_has_gone(forks, monkeypatch):
    monkeypatch.delattr(torch.jit, "script", raising=False)
    with pytest.raises(AttributeError, match="script"):
        forks.stock(SCRIPTED)
    patched, x = forks.patched(SCRIPTED), torch.randn(2, 6)
    assert torch.equal(patched.halved(x, torch.IntTensor([3])), x[:, :3] / 2)
    assert forks.place("fork2", "shims").replaced
    with pytest.raises(AttributeError, match="script"):
        patched.export(torch.nn.Tanh())


@needs_torchscript
def test_a_scripted_function_stays_so_while_torchscript_exists(forks):
    assert isinstance(forks.patched(SCRIPTED).halved, torch.jit.ScriptFunction)


def test_an_old_mel_function_is_checked_and_runs_in_float64(forks):
    pytest.importorskip("librosa")
    patched = forks.patched("""
        import torch
        from librosa.filters import mel as make_bank

        def mel(y):
            bank = torch.from_numpy(make_bank(8000, 64, 8, 0, None)).to(y)
            z = torch.stft(y, 64, 16, window=torch.hann_window(64).to(y))
            return (bank @ (z.pow(2).sum(-1) + 1e-9).sqrt()).clamp(min=1e-5).log()
        """)
    y = torch.randn(2, 900)
    torch.testing.assert_close(patched.mel(y), patched.mel(y.double()).float(), rtol=0, atol=1e-4)
    place = forks.place("mel", "mel")
    assert (place.calls, place.own_calls) == (1, 1)


def test_positional_arguments_to_librosa(forks, tmp_path):
    librosa, numpy = pytest.importorskip("librosa"), pytest.importorskip("numpy")
    patched = forks.patched("""
        import librosa as lr
        import librosa.util as tools
        centered = tools.pad_center

        class Banks:
            plain = lr.filters.mel(*(8000, 64), n_mels=4)

        def run(y, path):
            lr.output.write_wav(path, y, sr=8000)
            return centered(y[:2], 4), lr.stft(y, 16, 4), lr.stft(y, n_fft=16)
        """)
    y = numpy.arange(1, 65, dtype="float32")
    padded, old, new = patched.run(y, tmp_path / "y.wav")
    assert padded.tolist() == [0, 1, 2, 0]
    assert (old == librosa.stft(y, n_fft=16, hop_length=4, pad_mode="reflect")).all()
    assert (new == librosa.stft(y, n_fft=16)).all()
    assert (patched.Banks.plain == librosa.filters.mel(sr=8000, n_fft=64, n_mels=4)).all()
    assert (importlib.import_module("scipy.io.wavfile").read(tmp_path / "y.wav")[1] == y).all()


def test_names_that_have_left_numpy_scipy_and_the_schedulers(forks):
    numpy, signal = pytest.importorskip("numpy"), pytest.importorskip("scipy.signal")
    patched = forks.patched("""
        import numpy as np
        import scipy.signal
        import torch
        from scipy.signal import firwin, kaiser as window

        def run(float, kind=np.int):
            return np.zeros(1, np.float).dtype, kind, np.cumproduct([2, 3])[-1]

        hann = scipy.signal.hann

        def schedule(optimizer):
            return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5, verbose=False)
        """)
    assert patched.run(None) == (numpy.float64, int, 6)
    assert (patched.window, patched.firwin) == (signal.windows.kaiser, signal.firwin)
    assert patched.hann is signal.windows.hann
    assert patched.schedule(torch.optim.SGD([torch.ones(1)], 1)).gamma == 0.5


def test_a_figures_pixels(forks):
    figure = pytest.importorskip("matplotlib.figure").Figure((2, 1), 10, facecolor="red")
    importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure).draw()
    patched = forks.patched("""
        import numpy

        def pixels(drawn):
            return numpy.fromstring(drawn.canvas.tostring_rgb(), dtype=numpy.uint8, sep="")

        def parsed():
            return numpy.fromstring("1,2", sep=",")
        """)
    assert patched.pixels(figure).tolist() == [255, 0, 0] * 200
    assert patched.parsed().tolist() == [1, 2]


def test_a_checkpoint_may_hold_numpy_scalars_and_no_other_object(forks):
    numpy = pytest.importorskip("numpy")
    patched = forks.patched("import torch\ndef load_checkpoint(file): return torch.load(file)")

    def reloaded(value, load=patched.load_checkpoint):
        torch.save(value, file := io.BytesIO())
        return load(io.BytesIO(file.getvalue()))

    assert reloaded({"lr": numpy.float64(0.5)}) == {"lr": 0.5}
    if torch.__version__ >= "2.6":
        with pytest.raises(Exception, match="SimpleNamespace"):
            reloaded(types.SimpleNamespace())
        with pytest.raises(Exception, match="scalar"):
            reloaded(numpy.float64(0.5), torch.load)


def test_settings_need_no_tensorflow(forks):
    patched = forks.patched("""
        import tensorflow as flow

        def settings(text):
            flow.logging.info("%s", text)
            return flow.contrib.training.HParams(size=1).parse(text)
        """)
    assert patched.settings("size=3").size == 3
    assert forks.report.replaced == {"fork1.settings": "needs no TensorFlow 1"}


def test_hparams():
    given = hparams.HParams(size=1, rate=0.5, fast=True, layers=["a"], name="x")
    given.parse("size=8, layers=[b, c],fast=False,rate=1e-3,name=a=b")
    assert list(given.values().values()) == [8, 1e-3, False, ["b", "c"], "a=b"]
    for text, message in (("sise=1", "'sise'"), ("size=x", "not int"), ("layers=b", "brackets")):
        with pytest.raises(ValueError, match=message):
            given.parse(text)


@pytest.fixture
def without_apex():
    def forget():
        for name in ("apex", "apex.amp", "apex.parallel"):
            sys.modules.pop(name, None)

    forget()
    if importlib.util.find_spec("apex"):
        pytest.skip("Apex is installed")
    yield
    forget()


PROBE = """
import importlib.util
is_found = importlib.util.find_spec("apex") is not None
try:
    import apex
except ImportError:
    apex = None
"""


@pytest.mark.usefixtures("without_apex")
@pytest.mark.parametrize(
    "script",
    [
        "from apex.parallel import DistributedDataParallel\nfrom apex import amp",
        "import apex.amp as amp",
        "import apex\namp = apex.amp",
        "try:\n    from apex import amp\nexcept ImportError:\n    raise SystemExit('Install it')",
    ],
)
def test_apex_is_supplied_only_to_code_that_needs_it(forks, script):
    for text in (PROBE, script, PROBE):
        module = forks.patched(textwrap.dedent(text))
        if text is PROBE:
            assert (module.is_found, module.apex) == (False, None)
        else:
            assert module.amp.initialize is apex.initialize
    assert "apex.amp" in forks.report.replaced


@pytest.mark.usefixtures("without_apex", "forks")
@pytest.mark.filterwarnings("ignore:fasttts.patch was given")
@pytest.mark.parametrize("trainer", ["glow_tts", "tacotron2"])
def test_a_trainer_that_is_known_to_need_apex_has_it_at_once(trainer):
    assert {"apex.amp", "apex.parallel"} <= fasttts.patch(trainer).replaced.keys()
    assert importlib.import_module("apex.amp").scale_loss is apex.scale_loss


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
