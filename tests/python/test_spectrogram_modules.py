"""The STFT, the losses, and the stand-ins for torchaudio and VITS."""

import math
import os
import subprocess
import sys

import pytest
import torch

import fasttts
from fasttts.compat import vits
from recipes import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore:.*(catch no bin|all zero values)")


def assert_same_with_gradient(device, ours, theirs, audio, tolerance=1e-4):
    results = []
    for function, leaf in ((ours, audio.to(device, copy=True)), (theirs, audio.double())):
        output = function(leaf.requires_grad_())
        output = torch.view_as_real(output) if output.is_complex() else output
        weights = torch.arange(output.numel()).cos().view(output.shape).to(output)
        results.append([output.detach(), *torch.autograd.grad(output, leaf, weights)])
    for found, expected in zip(*results, strict=True):
        bound = tolerance * expected.abs().max().item()
        torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=bound)


@pytest.mark.parametrize("n_fft", [32, 171, 384, 400, 683, 2048, 4093])
def test_complex_stft(device, n_fft):
    window = torch.hamming_window(n_fft - 3)
    module = fasttts.Mel(n_fft=n_fft, hop_length=n_fft // 4, window=window, n_mels=0)
    assert_same_with_gradient(
        device,
        lambda x: module.features(x, outputs=["stft"]).stft,
        lambda x: torch.stft(x, n_fft, n_fft // 4, n_fft - 3, window.double(), return_complex=True),
        torch.randn(2, 6001),
        tolerance=2e-6,
    )


def test_linear_and_mel_together_and_in_two_steps(device):
    module, audio = fasttts.Mel.recipe("vits"), torch.randn(2, 5000, device=device)
    both = module.features(audio, outputs=("linear", "mel"))
    assert (both.stft, both.mfcc, both.linear.shape) == (None, None, (2, 513, 19))
    assert torch.equal(both.mel, module(audio)[0])
    assert torch.equal(both.mel, module.from_linear(both.linear).mel)
    with pytest.raises(ValueError, match="linear has 512 bins, but must have 513"):
        module.from_linear(both.linear[:, 1:])
    with pytest.raises(ValueError, match="an output is 'mels', but must be"):
        module.features(audio, outputs=["mels"])


def test_two_banks_never_share_a_table_and_survive_pickling(tmp_path):
    audio, bank = torch.randn(1, 2000), torch.rand(3, 513)
    modules = [fasttts.Mel(n_mels=3, bank=b, log="none") for b in (bank, 2 * bank.numpy())]
    assert torch.equal(2 * modules[0](audio)[0], modules[1](audio)[0])
    torch.save((modules[1], audio, modules[1](audio)[0]), tmp_path / "saved")
    script = """
import sys, torch
module, audio, mel = torch.load(sys.argv[1], weights_only=False)
assert module(audio)[0].equal(mel)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], check=True)
    with pytest.raises(ValueError, match=r"bank has shape \[513, 3\], but must be \[3, 513\]"):
        fasttts.Mel(n_mels=3, bank=bank.T)


def test_empty_bands_are_flagged():
    with pytest.warns(UserWarning, match=r"\d+ of 321 mel bands catch no bin of an FFT of 256"):
        fasttts.Mel(n_fft=256, n_mels=321)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"sample_rate": 24000, "n_fft": 1024, "hop_length": 256, "n_mels": 100, "power": 1},
        {"n_fft": 171, "win_length": 150, "n_mels": 20, "pad": 9, "normalized": True},
        {"center": False, "norm": "slaney", "mel_scale": "slaney", "f_min": 50, "f_max": 7000},
        {"pad_mode": "constant", "window_fn": torch.hamming_window, "wkwargs": {"periodic": False}},
        {"pad_mode": "circular", "power": 1.5, "normalized": "frame_length"},
        {"n_fft": 4100, "hop_length": 900, "n_mels": 9, "pad_mode": "constant"},
        {"hop_length": 500, "n_mels": 600, "f_max": 9000, "normalized": "window"},
    ],
)
def test_torchaudios_arguments(device, arguments):
    theirs = pytest.importorskip("torchaudio").transforms.MelSpectrogram(**arguments).double()
    ours = fasttts.MelSpectrogram(**arguments).to(device)
    audio = torch.randn(2, 3, 2001)
    assert_same_with_gradient(device, ours, theirs, audio)
    assert_same_with_gradient(device, ours.spectrogram, theirs.spectrogram, audio)
    assert_same_with_gradient(device, torch.jit.script(ours), theirs, audio)
    for name in ("spectrogram", "mel_scale"):
        settings = {k: v for k, v in vars(getattr(theirs, name)).items() if not k.startswith("_")}
        assert settings.items() <= vars(getattr(ours, name)).items()


@pytest.mark.filterwarnings("ignore:.*onesided")
def test_what_torchaudio_requires_of_its_own_class():
    librosa, module = pytest.importorskip("librosa"), fasttts.MelSpectrogram(onesided=False)
    assert module.spectrogram.onesided
    assert 0 <= module.mel_scale.fb.sum(1).min() <= module.mel_scale.fb.sum(1).max() <= 1
    audio = (torch.randn(3, 2, 1000) / 2).clamp(-1, 1)
    assert torch.equal(module(audio), torch.stack([module(each) for each in audio]))
    even = torch.rand(1, 1000)
    torch.testing.assert_close(torch.jit.script(module)(even), module(even), rtol=1e-5, atol=1e-5)
    module = fasttts.MelSpectrogram(n_mels=64)
    expected = librosa.feature.melspectrogram(
        y=audio[0, 0].double().numpy(),
        sr=16000,
        n_fft=400,
        hop_length=200,
        n_mels=64,
        htk=True,
        norm=None,
        pad_mode="reflect",
    )
    found = module.double()(audio[0, 0].double())
    torch.testing.assert_close(found, torch.from_numpy(expected), atol=5e-4, rtol=1e-5)
    assert torch.autograd.gradcheck(
        module, audio[0, :, :400].double().requires_grad_(), fast_mode=True
    )
    assert torch.autograd.gradgradcheck(
        module, audio[0, :, :400].double().requires_grad_(), fast_mode=True
    )


@pytest.mark.parametrize("mel_scale", ["htk", "slaney"])
def test_the_bank_is_torchaudios_at_odd_sizes_and_follows_the_defaults(mel_scale):
    torchaudio = pytest.importorskip("torchaudio")
    arguments = {"sample_rate": 11025, "n_fft": 171, "n_mels": 9, "mel_scale": mel_scale}
    torch.set_default_dtype(torch.float64)
    try:
        theirs = torchaudio.transforms.MelSpectrogram(**arguments, norm="slaney")
        ours = fasttts.MelSpectrogram(**arguments, norm="slaney")
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(ours.mel_scale.fb, theirs.mel_scale.fb, rtol=0, atol=1e-15)
    with torch.device("meta"):
        assert fasttts.MelSpectrogram(**arguments).mel_scale.fb.is_meta


def test_torchaudios_checkpoints_load_both_ways():
    theirs = pytest.importorskip("torchaudio").transforms.MelSpectrogram(f_max=3000, n_mels=9)
    ours, audio = fasttts.MelSpectrogram(n_mels=9), torch.randn(2000)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(audio), theirs(audio), rtol=1e-4, atol=0)
    theirs.load_state_dict(ours.state_dict())


def test_the_vits_drop_ins(device):
    recipe, audio = RECIPES["vits"], torch.rand(2, 8192) - 0.5

    def each(function):
        return lambda x: torch.stack([function(clip) for clip in x])

    def spectrogram(x):
        return vits.spectrogram_torch(x, 1024, 22050, 256, 1024, center=False)

    def in_two_steps(x):
        return each(lambda s: vits.spec_to_mel_torch(s, 1024, 80, 22050, 0.0, None))(spectrogram(x))

    def in_one(x):
        return vits.mel_spectrogram_torch(x, 1024, 80, 22050, 256, 1024, 0.0, None)

    assert_same_with_gradient(
        device, spectrogram, each(lambda x: recipe.spectrum(recipe.stft(x))), audio
    )
    assert_same_with_gradient(device, in_two_steps, each(recipe.mel), audio)
    assert_same_with_gradient(device, in_one, each(recipe.mel), audio)


def test_the_losses_on_a_ragged_batch(device):
    audio, target, lengths = torch.randn(2, 4000), torch.randn(2, 4000), [4000, 2500]
    audio[1, 2500:] = target[1, 2500:] = math.nan
    given = target.to(device), torch.tensor(lengths, device=device)

    def joined(function, batch):
        return torch.cat([function(c[:n].double()) for c, n in zip(batch, lengths, strict=True)], 1)

    def mel_loss(x):
        return (joined(RECIPES["vits"].mel, x) - joined(RECIPES["vits"].mel, target)).abs().mean()

    def stft_loss(x):
        losses = []
        for sizes in ((1024, 600, 120), (2048, 1200, 240), (512, 240, 50)):
            stft = RECIPES["tacotron2"]._replace(sizes=sizes).stft
            found, wanted = (joined(stft, b).abs().clamp(min=1e-7**0.5) for b in (x, target))
            convergence = (found - wanted).norm() / wanted.norm()
            losses.append(torch.stack([convergence, (found / wanted).log().abs().mean()]))
        return torch.stack(losses).mean(0)

    by_mel = fasttts.MelLoss(fasttts.Mel.recipe("vits"))
    by_stft = fasttts.MultiResolutionSTFTLoss()
    assert_same_with_gradient(device, lambda x: by_mel(x, *given).mul_(1), mel_loss, audio)
    assert_same_with_gradient(
        device, lambda x: torch.stack(by_stft(x, *given)), stft_loss, audio, 2e-3
    )


def test_extract_features_writes_what_the_module_gives(tmp_path):
    np, soundfile = pytest.importorskip("numpy"), pytest.importorskip("soundfile")
    program = os.path.join(os.path.dirname(fasttts.__file__), "../../bin/extract_features")
    if not os.path.exists(program):
        pytest.skip("extract_features is not built")
    clips = {
        "a": torch.rand(3000) - 0.5,
        "speaker/b": torch.rand(900) - 0.5,
        "../c": torch.rand(900),
    }
    (tmp_path / "wavs/speaker").mkdir(parents=True)
    for name, clip in clips.items():
        soundfile.write(tmp_path / f"wavs/{name}.wav", clip.numpy(), 16000, "FLOAT")
    (tmp_path / "list").write_text("".join(f"{name}|text\n" for name in [*clips, "absent"]))

    def extract(out, *flags):
        command = [program, "--corpus", tmp_path / "list", "--out", tmp_path / out, "--cpu", *flags]
        return subprocess.run(command, text=True, capture_output=True)

    first = extract("first", "--recipe", "deep_vc", "--features", "mel,linear,mfcc")
    assert "Extracted 2 clips and skipped 2" in first.stdout
    assert "../c: its files would be outside" in first.stderr
    assert extract("second", "--recipe", "deep_vc", "--channels-first").returncode == 0
    assert len([p for p in (tmp_path / "first").rglob("*") if p.is_file()]) == 6
    for name in ("a", "speaker/b"):
        outputs = ("mel", "linear", "mfcc")
        found = fasttts.Mel.recipe("deep_vc").features(clips[name][None], outputs=outputs)
        for feature in outputs:
            stored = np.load(tmp_path / f"first/{feature}/{name}.npy")
            assert np.array_equal(stored, getattr(found, feature)[0].T)
        assert np.array_equal(np.load(tmp_path / f"second/mel/{name}.npy"), found.mel[0])
    assert "has no MFCCs" in extract("third", "--recipe", "vits", "--features", "mfcc").stderr
    assert "must be one of" in extract("third", "--recipe", "vit").stderr
