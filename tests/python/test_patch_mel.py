"""The rule "mel", on small forks whose constants and spellings differ."""

import copy
import pickle

import pytest
import torch

import fasttts

HEAD = """
import torch
import torch.nn.functional as F

GAIN = 1.0
kept = {}

def mel_weights(bands, bins):
    centers = torch.linspace(0, bins - 1, bands + 2)[1:-1, None]
    return (1 - (torch.arange(bins) - centers).abs() * bands / bins).clamp(min=0) / 9
"""
FORK = (
    HEAD
    + """
def linear(wave, size, *, hop):
    if wave.max() > 1.1:
        print("loud")
    wave = wave.squeeze(1)
    name = f"window {size} {wave.dtype} {wave.device}"
    if name not in kept:
        kept[name] = torch.hann_window(size).to(wave)
    side = (size - hop) // 2
    wave = F.pad(wave[:, None], (side, side), mode="reflect")[:, 0]
    z = torch.stft(wave, size, hop, window=kept[name], center=False, return_complex=True)
    return torch.sqrt(z.real ** 2 + z.imag ** 2 + 3e-7)

def bands(spectrum, count):
    name = f"bank {spectrum.dtype} {spectrum.device}"
    if name not in kept:
        kept[name] = mel_weights(count, spectrum.size(-2)).to(spectrum)
    return torch.log((kept[name] @ spectrum).clamp(min=4e-4) * GAIN)

def both(size, hop, wave, count=12):
    return bands(linear(wave, size, hop=hop), count)
"""
)
MAGNITUDE = "torch.sqrt(z.real ** 2 + z.imag ** 2 + 3e-7)"
LEVEL = "torch.log((kept[name] @ spectrum).clamp(min=4e-4) * GAIN)"
START = "wave = wave.squeeze(1)"


def changed(old, new, text=FORK):
    assert old in text
    return text.replace(old, new)


def audio(device, *shape):
    """Noise that fades to silence, so that every floor and epsilon shows."""
    return (torch.randn(shape) / 4 * torch.logspace(0, -8, shape[-1])).clamp(-1, 1).to(device)


def require_same(stock, patched, wave, has_gradient=True):
    outcomes = []
    for function in (stock, patched):
        given = wave.clone().requires_grad_(has_gradient)
        result = function(given)
        outcomes.append([result])
        if result.requires_grad:
            weights = torch.arange(result.numel(), device=wave.device).view(result.shape).sin()
            outcomes[-1] += torch.autograd.grad(result, given, weights.to(result))
    for theirs, ours in zip(*outcomes, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3 * theirs.abs().max().item())


def of_both(module, size=64, hop=16):
    return lambda wave: module.both(size, hop, wave)


def operators(function, *arguments):
    report = fasttts.diagnose(lambda: function(*arguments))
    assert report.host_reads == 0
    return report.operators


def test_each_function_becomes_one_operation(forks, device):
    stock, patched = forks.both(FORK)
    wave = audio(device, 2, 1, 901)
    require_same(of_both(stock), of_both(patched), wave)
    assert [forks.place(name).calls for name in ("both", "linear", "bands")] == [1, 0, 0]
    require_same(*(lambda x, m=m: m.linear(x, 64, hop=16) for m in (stock, patched)), wave)
    spectrum = stock.linear(wave, 64, hop=16)
    for each in (spectrum, spectrum[0]):
        require_same(*(lambda x, m=m: m.bands(x, 12) for m in (stock, patched)), each)
    assert [forks.place(name).calls for name in ("both", "linear", "bands")] == [1, 1, 2]
    assert operators(of_both(patched), wave) == operators(patched.bands, spectrum, 12) == 1
    assert set(forks.report.replaced) == {f"fork2.{n}" for n in ("both", "linear", "bands")}


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        (MAGNITUDE, "torch.view_as_real(z).pow(2).sum(-1).clamp_min(1e-5).sqrt()", 1),
        (MAGNITUDE, "z.abs() ** 2", 1),
        (MAGNITUDE, "z.abs() + 1e-3", 6),
        (LEVEL, "(20 * torch.log10(1e-3 + kept[name].matmul(spectrum)) - 16) / 50", 1),
        (LEVEL, "torch.log1p(100 * (kept[name] @ spectrum))", 1),
        (LEVEL, "1 - (kept[name] @ spectrum).clamp(min=1e-3).log2().clamp(max=-2)", 3),
        (LEVEL, "(kept[name] @ spectrum.detach()).clamp(1e-3, 0.5).log()", 3),
        ("hann_window(size)", "hamming_window(size, False)", 1),
        ("center=False", "center=True, normalized=True, pad_mode='constant'", 2),
        ('(side, side), mode="reflect"', "(side, side + 3)", 2),
        (START, "wave = wave.squeeze(1).clamp(-0.3, 0.3)", 2),
    ],
)
def test_a_forks_own_steps_are_kept(forks, old, new, count):
    stock, patched = forks.both(changed(old, new))
    for wave in (audio("cpu", 3, 777), audio("cpu", 1, 9000)):
        require_same(of_both(stock), of_both(patched), wave)
    assert (forks.place("both").calls, forks.place("both").own_calls) == (2, 0)
    assert operators(of_both(patched), wave) == count


@pytest.mark.filterwarnings("ignore:fasttts.patch left")
@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("wave = wave + torch.randn_like(wave) * 0", "random"),
        ("kept['last'] = wave.shape", "writes to kept"),
        ("wave = wave / 2 if wave.max() > 1e6 else wave", "does not account for"),
        ("wave = wave[:, :100000] if wave.size(1) > 100000 else wave", "line"),
        ("wave = wave * 1; wave[:, 50000::7] = 0", "overwrites"),
        ("wave = F.pad(wave, (0, -wave.size(1) % 100))", "depend on the size"),
    ],
)
def test_other_behaviour_is_left_with_its_reason(forks, new, reason):
    stock, patched = forks.both(changed(START, new))
    wave = audio("cpu", 2, 900)
    assert torch.equal(patched.linear(wave, 64, hop=16), stock.linear(wave, 64, hop=16))
    assert reason in forks.report.left["fork2.linear"]


@pytest.mark.filterwarnings("ignore:fasttts.patch left")
def test_sizes_that_the_kernel_cannot_take_behave_as_before(forks):
    stock, patched = forks.both(FORK)
    with pytest.raises(RuntimeError, match="Padding size"):
        of_both(patched)(torch.zeros(2, 20))
    require_same(of_both(stock), of_both(patched), audio("cpu", 2, 900))
    require_same(of_both(stock), of_both(patched), audio("cpu", 2, 900).double())
    assert (forks.place("both").calls, forks.place("both").own_calls) == (1, 2)
    wave = audio("cpu", 1, 9000)
    assert torch.equal(patched.linear(wave, 8192, hop=2048), stock.linear(wave, 8192, hop=2048))
    assert "beyond the kernel's limits" in forks.place("linear").reason


def test_16_bits_are_served_where_pytorch_has_no_transform_for_them(forks):
    stock, patched = forks.both(FORK)
    wave = audio("cpu", 2, 900).bfloat16()
    with pytest.raises(RuntimeError):
        of_both(stock)(wave)
    expected = of_both(stock)(wave.float())
    torch.testing.assert_close(of_both(patched)(wave), expected, rtol=0, atol=1e-4)


def test_a_branch_for_short_clips_still_runs(forks):
    text = changed(START, "if wave.size(1) < 2000:\n        wave = wave * 2")
    stock, patched = forks.both(text)
    for length in (3000, 1999, 400):
        require_same(of_both(stock), of_both(patched), audio("cpu", 2, length))
    assert forks.place("both").calls == 1


def test_a_changed_cache_or_setting_is_followed(forks, device):
    modules, wave = forks.both(FORK), audio(device, 2, 900)
    name = f"bank torch.float32 {device}"
    for change in (
        lambda module: None,
        lambda module: module.kept[name].mul_(3),
        lambda module: module.kept.update({name: module.kept[name].flip(0)}),
        lambda module: module.kept.clear(),
        lambda module: setattr(module, "GAIN", 5.0),
    ):
        for module in modules:
            change(module)
        require_same(*map(of_both, modules), wave, has_gradient=False)
    assert (forks.place("both").calls, forks.place("both").own_calls) == (4, 1)


def test_a_bank_that_is_built_in_a_loop(forks):
    builder = """
def mel_weights(bands, bins):
    rows = []
    for band in range(bands):
        top = float(torch.tensor(min(band * 2.5, 1000.0)))
        rows.append([max(0.0, 1 - abs(step - top) / 3) for step in range(bins)])
    return torch.tensor(rows)
"""
    stock, patched = forks.both(FORK + builder)
    require_same(of_both(stock), of_both(patched), wave := audio("cpu", 2, 900))
    assert operators(of_both(patched), wave) == 1


def test_helpers_in_another_module(forks):
    files = {
        "parts.py": FORK + "\nto_spec, to_mel = linear, bands",
        "front.py": """
            from .parts import to_mel, to_spec

            def features(wave):
                return to_mel(to_spec(wave, 64, hop=16), 12)
            """,
    }
    stock, patched = forks.both(files, "front")
    require_same(stock.features, patched.features, wave := audio("cpu", 2, 900))
    assert operators(patched.features, wave) == 1


def test_autocast_compiling_tracing_and_double_backward(forks):
    stock, patched = forks.both(FORK)
    wave = torch.randn(2, 900) / 4
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(of_both(patched)(wave), of_both(stock)(wave), rtol=0, atol=0.05)
    assert forks.place("both").calls == 1

    def curvature(module):
        given = wave.clone().requires_grad_()
        slope = torch.autograd.grad(of_both(module)(given).sum(), given, create_graph=True)[0]
        return torch.autograd.grad(slope.square().sum(), given)[0]

    expected = curvature(stock)
    torch.testing.assert_close(curvature(patched), expected, rtol=0, atol=1e-3 * expected.max())
    if hasattr(torch.jit, "trace"):
        with pytest.warns(torch.jit.TracerWarning):
            traced = torch.jit.trace(of_both(patched), wave)
        require_same(of_both(stock), traced, wave)
    patched = forks.patched(changed(" * GAIN", ""))
    compiled = torch.compile(of_both(patched), backend="aot_eager", fullgraph=True)
    require_same(of_both(stock), compiled, wave)


MODULES = (
    HEAD
    + """
class Fourier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        rows = torch.fft.fft(torch.eye(64))[:33] * torch.hann_window(64)
        self.register_buffer("forward_basis", torch.cat([rows.real, rows.imag])[:, None])

    def transform(self, wave):
        self.num_samples = wave.size(1)
        parts = F.conv1d(F.pad(wave[:, None], (32, 32), "reflect"), self.forward_basis, stride=16)
        half = parts.size(1) // 2
        return (parts[:, :half] ** 2 + parts[:, half:] ** 2).sqrt()

class Convolved(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stft_fn = Fourier()
        self.register_buffer("bank", mel_weights(12, 33))

    def forward(self, wave):
        assert wave.abs().max() <= 1
        return torch.matmul(self.bank, self.stft_fn.transform(wave).data).clamp(min=2e-4).log()

class Buffered(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.window = torch.nn.Parameter(torch.hann_window(51), requires_grad=False)
        self.register_buffer("bank", mel_weights(12, 33))

    def forward(self, wave):
        z = torch.stft(wave, 64, 16, 51, self.window, return_complex=True)
        return (self.bank @ (z.abs().square() + 1e-6).sqrt()).clamp(min=1e-4).log()

class Framed(torch.nn.Module):
    def forward(self, wave, lengths):
        z = torch.stft(wave, 64, 16, window=torch.ones(64).to(wave), return_complex=True)
        z = torch.view_as_real(z).transpose(1, 2)
        frames = lengths // 16 + 1
        return z.masked_fill(beyond(frames, z.size(1))[..., None, None], 0.0), frames

def beyond(frames, size):
    rows = [[n >= end for n in range(size)] for end in frames.tolist()]
    return torch.tensor(rows).to(frames.device)

class Ragged(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stft = Framed()

    def forward(self, wave, lengths):
        z, frames = self.stft(wave, lengths)
        return (z[..., 0] ** 2 + z[..., 1] ** 2).clamp(min=1e-4).sqrt(), frames
"""
)


@pytest.mark.parametrize("kind", ["Convolved", "Buffered"])
def test_buffers_follow_a_checkpoint(forks, device, kind):
    stock, patched = (getattr(module, kind)().to(device) for module in forks.both(MODULES))
    wave = audio(device, 2, 900)
    require_same(stock, patched, wave)
    for tensor in stock.state_dict().values():
        tensor *= torch.linspace(0.5, 2, tensor.shape[-1], device=device)
    patched.load_state_dict(stock.state_dict())
    require_same(stock, patched, wave)
    for module in (stock, patched):
        module.bank.data.mul_(7)
    require_same(stock, patched, wave)
    patched.cpu()  # The emulator cannot copy a module that is on its device.
    for each in (copy.deepcopy(patched), pickle.loads(pickle.dumps(patched))):
        require_same(stock, each.to(device), wave)
    place = forks.place(f"{kind}.forward")
    assert (place.calls, place.own_calls) == (5, 0)
    assert operators(patched.to(device), wave) <= 9


def test_a_convolution_keeps_its_assertion_and_may_stop_being_fourier(forks):
    stock, patched = (module.Convolved() for module in forks.both(MODULES))
    for length in (900, 1000):
        require_same(stock, patched, audio("cpu", 1, length))
        assert patched.stft_fn.num_samples == length
    with pytest.raises(AssertionError):
        patched(torch.full((1, 900), 1.5))
    stock.stft_fn.forward_basis[5] *= 2
    patched.load_state_dict(stock.state_dict())
    require_same(stock, patched, audio("cpu", 1, 900))
    assert forks.place("Convolved.forward").calls == 2


def test_a_padded_batch_with_lengths(forks, device):
    stock, patched = (module.Ragged() for module in forks.both(MODULES))
    wave, lengths = audio(device, 3, 900), torch.tensor([900, 333, 20], device=device)
    torch.testing.assert_close(patched(wave, lengths), stock(wave, lengths), rtol=1e-4, atol=1e-5)
    assert forks.place("Ragged.forward").calls == 1, forks.report
    assert operators(patched, wave, lengths) <= 8


@pytest.mark.parametrize("shape", [(2, 1, 900), (1, 1, 900)])
def test_a_channel_axis_is_set_aside_and_restored(forks, device, shape):
    text = """
import numpy

WINDOW, BANK = numpy.hanning(64), mel_weights(5, 33).numpy()

def scale(wave):
    items, channels, samples = wave.shape
    wave = F.pad(wave, (0, 0), mode="reflect").reshape(-1, samples)
    window = torch.from_numpy(WINDOW).to(wave.device).float()
    z = torch.stft(wave, 64, 16, window=window, return_complex=True)
    z = z.reshape(items, channels, *z.shape[1:])
    return (z.abs().transpose(2, -1) @ torch.from_numpy(BANK).to(wave.device).T).transpose(-1, 2)
"""
    pytest.importorskip("numpy")
    stock, patched = forks.both(HEAD + text)
    require_same(stock.scale, patched.scale, wave := audio(device, *shape))
    assert operators(patched.scale, wave) == 1


TORCHAUDIO = """
import torch
import torchaudio.transforms as T

kept = {}

def linear(wave):
    if wave.device not in kept:
        kept[wave.device] = T.Spectrogram(64, 48, 16, pad=24, power=1, center=False).to(wave.device)
    return kept[wave.device](wave)

class Distance(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front = T.MelSpectrogram(8000, 128, n_mels=10)

    def forward(self, wave):
        return (self.front(wave) + 1e-5).log() - self.front(wave.flip(-1))
"""


@pytest.mark.parametrize("shape", [(900,), (2, 900), (2, 1, 900)])
def test_torchaudios_modules(forks, device, shape):
    pytest.importorskip("torchaudio")
    modules, wave = forks.both(TORCHAUDIO), audio(device, *shape)
    require_same(*(module.linear for module in modules), wave)
    require_same(*(module.Distance().to(device) for module in modules), wave)
    assert [(p.calls, p.own_calls) for p in forks.report.places if p.rule == "mel"] == [
        (1, 0),
        (2, 0),
    ]


def test_torchaudios_module_in_16_bits(forks):
    pytest.importorskip("torchaudio")
    stock, patched = (module.Distance().bfloat16() for module in forks.both(TORCHAUDIO))
    wave = torch.randn(2, 900).bfloat16() / 50
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(patched(wave), stock(wave), rtol=0.03, atol=0.05)
    assert forks.place("Distance.forward").calls == 2


@pytest.mark.filterwarnings("ignore:fasttts.patch left")
def test_a_change_to_torchaudios_module_is_followed(forks):
    pytest.importorskip("torchaudio")
    losses = [module.Distance() for module in forks.both(TORCHAUDIO)]
    for change in (
        lambda loss: None,
        lambda loss: loss.front.mel_scale.fb.data.mul_(3),
        lambda loss: setattr(loss.front.spectrogram, "power", 1.0),
        lambda loss: loss.front.mel_scale.register_forward_hook(lambda *given: 2 * given[2]),
        lambda loss: setattr(loss, "front", torch.nn.Softplus()),
    ):
        for loss in losses:
            change(loss)
        require_same(*losses, audio("cpu", 2, 900))
    place = forks.place("Distance.forward")
    assert (place.calls, place.own_calls) == (6, 4)


DATASET = """
import fasttts
from fasttts._patch import report

class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        mel = both(64, 16, torch.arange(900.0)[None].sin() / 2)
        return mel, sum(place.calls for place in report.places if place.rule == "mel")
"""


def test_it_serves_a_forked_worker(forks):
    stock, patched = forks.both(FORK + DATASET)
    loader = torch.utils.data.DataLoader(
        patched.Clips(), None, num_workers=1, multiprocessing_context="fork"
    )
    for count, (mel, calls) in enumerate(loader, 1):
        torch.testing.assert_close(mel, stock.Clips()[0][0], rtol=0, atol=1e-2)
        assert calls == count


def test_losses_and_networks_are_not_candidates(forks):
    text = """
def distance(a, b):
    return (linear(a, 64, hop=16) - linear(b, 64, hop=16)).abs().mean()

class Critic(torch.nn.Module):
    def forward(self, wave):
        return self.layers(linear(wave, 64, hop=16))

def project(x, weights):
    return torch.log(x @ weights)
"""
    forks.patched(FORK + text)
    assert {place.name for place in forks.report.places} == {
        f"fork1.{name}" for name in ("linear", "bands", "both")
    }
