import math

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import recipes
from fasttts import Mel
from recipes import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore:.*(catch no bin|Empty filters)")


def assert_as_close_as_float32_allows(found, function, clips, nepers):
    """In log units: within 2e-3 of float64 and 1e-5 on average, or twice torch's own error."""

    def log(x):
        return x.double().clamp(min=1e-30).log() if nepers is None else x.double() * nepers

    exact = log(torch.cat([function(clip.double()) for clip in clips], 1))
    ours = (log(torch.cat(found, 1).cpu()) - exact).abs()
    theirs = (log(torch.cat([function(clip) for clip in clips], 1)) - exact).abs()
    print(f"{ours.max():.1e} {ours.mean():.1e}; torch {theirs.max():.1e} {theirs.mean():.1e}")
    assert ours.max() <= max(2e-3, 2 * theirs.max())
    assert ours.mean() <= max(1e-5, 2 * theirs.mean())


def of_speech(name, speech, device, feature):
    audio = pad_sequence(speech, batch_first=True, padding_value=math.nan).to(device)
    lengths = torch.tensor([len(clip) for clip in speech], device=device)
    found = Mel.recipe(name).features(audio, lengths, outputs=[feature])
    pairs = list(zip(getattr(found, feature), found.frame_lengths.tolist(), strict=True))
    assert not any(item[:, frames:].any() for item, frames in pairs)
    return [item[:, :frames] for item, frames in pairs]


@pytest.fixture
def clips(request, speech):
    return speech[: request.param]


# The emulator takes minutes for all the clips.
on_speech = pytest.mark.parametrize(
    ("device", "clips"),
    [("cpu", 24), ("gpu", 2), pytest.param("gpu", 24, marks=pytest.mark.slow)],
    indirect=True,
)


@on_speech
@pytest.mark.parametrize("name", RECIPES)
def test_mels_of_real_speech(device, clips, name):
    recipe = RECIPES[name]
    found = of_speech(name, clips, device, "mel")
    assert_as_close_as_float32_allows(found, recipe.mel, clips, recipe.nepers)


@on_speech
@pytest.mark.parametrize("name", ["vits", "espnet_vits", "tacotron", "deep_vc"])
def test_linear_spectrograms_of_real_speech(device, clips, name):
    recipe, is_compressed = RECIPES[name], name in ("tacotron", "deep_vc")

    def linear(clip):
        spectrum = recipe.spectrum(recipe.stft(clip))
        return recipe.compress(spectrum) if is_compressed else spectrum

    found = of_speech(name, clips, device, "linear")
    assert_as_close_as_float32_allows(
        found, linear, clips, recipe.nepers if is_compressed else None
    )


@on_speech
def test_mfccs_of_real_speech(device, clips):
    librosa = pytest.importorskip("librosa")
    for clip, found in zip(clips, of_speech("deep_vc", clips, device, "mfcc"), strict=True):
        levels = recipes.within(recipes.db(RECIPES["deep_vc"].sums(clip.double())), 80)
        expected = torch.from_numpy(librosa.feature.mfcc(S=levels.numpy(), n_mfcc=40))
        torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=2e-3 * 20 / 2.3026)


@pytest.mark.parametrize("name", RECIPES)
def test_gradients_match_autograd(device, name):
    lengths = [6000, 2111, 0, 3000]
    audio = (torch.rand(4, 6000) - 0.5) * torch.logspace(0, -5, 6000)
    audio[1, 2111:] = audio[2] = math.nan
    audio[3] = 0
    ours = audio.to(device, copy=True).requires_grad_()
    mel, frames = Mel.recipe(name)(ours, torch.tensor(lengths, device=device))
    weights = torch.randn(mel.shape)
    mel.backward(weights.to(device))

    theirs = audio.double().requires_grad_()
    for item in (0, 1, 3):
        expected = RECIPES[name].mel(theirs[item, : lengths[item]])
        expected.backward(weights[item, :, : frames[item]].double())
    # Each block of samples against its own size, which spans five decades.
    error = (ours.grad.cpu() - theirs.grad).view(4, -1, 500).norm(dim=2)
    assert (error <= 1e-3 * theirs.grad.view(4, -1, 500).norm(dim=2)).all()
