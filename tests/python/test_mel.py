import math
import pickle

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import references
from fasttts import Mel, Status


@pytest.mark.parametrize("recipe", references.RECIPES)
def test_recipes_on_real_speech(device, speech, recipe):
    audio = pad_sequence(speech, batch_first=True, padding_value=math.nan).to(device)
    mel, frames = Mel.recipe(recipe)(audio, torch.tensor([len(c) for c in speech], device=device))
    for clip, found, count in zip(speech, mel, frames.tolist(), strict=True):
        expected = references.log_mel(clip, *references.RECIPES[recipe])
        references.assert_mel_close(found[:, :count], expected)
        assert not found[:, count:].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int16])
def test_every_dtype_with_strides(device, dtype):
    scale = 32768 if dtype == torch.int16 else 1
    audio = ((torch.rand(3001, 2) - 0.5) * scale).to(device, dtype).T[:, 1:]
    mel, _ = Mel.recipe("vits")(audio)
    assert mel.dtype == torch.float32
    assert torch.equal(mel, Mel.recipe("vits")(audio.float().contiguous() / scale)[0])


@pytest.mark.parametrize("recipe", ["tacotron2", "hifigan"])
def test_gradient_of_a_ragged_batch(device, recipe):
    lengths = [3000, 1111, 0, 2000]
    audio = torch.rand(4, 3000) - 0.5
    audio[1, 1111:] = audio[2] = math.nan
    audio[3] = 0
    ours = audio.to(device, copy=True).requires_grad_()
    mel, frames = Mel.recipe(recipe)(ours, torch.tensor(lengths, device=device))
    weights = torch.randn(mel.shape)
    mel.backward(weights.to(device))

    theirs = audio.double().requires_grad_()
    for item in (0, 1, 3):
        expected = references.log_mel(theirs[item, : lengths[item]], *references.RECIPES[recipe])
        expected.backward(weights[item, :, : frames[item]].double())
    torch.testing.assert_close(ours.grad.cpu().double(), theirs.grad, rtol=1e-3, atol=1e-3)


def test_status_and_frame_counts(device):
    module = Mel.recipe("hifigan")
    lengths = torch.tensor([1024, 255, 1025], device=device)
    mel, frames, status = module(torch.zeros(3, 1024, device=device), lengths, return_status=True)
    assert (mel.shape, frames.tolist()) == ((3, 80, 4), [4, 0, 0])
    assert status.tolist() == [Status.OK, Status.EMPTY, Status.BAD_LENGTH]
    for module in (Mel.recipe("hifigan"), Mel(hop_length=1), Mel(hop_length=3, padding="hifigan")):
        for samples in (0, 1, 3, 4, 255, 256, 257):
            mel, frames = module(torch.zeros(1, samples, device=device))
            assert mel.shape[2] == module.frames(samples) == frames.item()


def test_it_pickles_and_adds_nothing_to_a_checkpoint():
    module = Mel.recipe("vits", n_mels=np.int64(20), sample_rate=16000.0)
    audio = torch.rand(1, 2000)
    assert not module.state_dict()
    assert "n_mels=20" in repr(module)
    assert torch.equal(pickle.loads(pickle.dumps(module))(audio)[0], module(audio)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hop_length": 0}, "hop_length is 0, but must be from 1 to 1024"),
        ({"hop_length": 275.625}, "hop_length is 275.625, but must be an int"),
        ({"n_fft": 2**40}, "n_fft is 1099511627776"),
        ({"n_mels": "80"}, "n_mels is '80', but must be an int"),
        ({"f_max": math.inf}, "f_max is inf, but must be a finite number"),
        ({"f_max": 12000}, "f_max is 12000"),
        ({"padding": "same"}, "padding is 'same', but must be 'centre' or 'hifigan'"),
    ],
)
def test_impossible_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        Mel(**options)


def test_errors_name_the_argument():
    with pytest.raises(ValueError, match='name is "hifi"'):
        Mel.recipe("hifi")
    with pytest.raises(ValueError, match=r"audio has shape \[9\], but must be \[B, N\]"):
        Mel()(torch.zeros(9))
    with pytest.raises(TypeError, match=r"audio is torch\.float64"):
        Mel()(torch.zeros(1, 9).double())
