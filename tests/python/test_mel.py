import math
import pickle

import numpy as np
import pytest
import torch

from fasttts import Mel, Status


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int16])
def test_every_dtype_with_strides(device, dtype):
    scale = 32768 if dtype == torch.int16 else 1
    audio = ((torch.rand(3001, 2) - 0.5) * scale).to(device, dtype).T[:, 1:]
    mel, _ = Mel.recipe("vits")(audio)
    assert mel.dtype == torch.float32
    assert torch.equal(mel, Mel.recipe("vits")(audio.float().contiguous() / scale)[0])


def test_status_and_frame_counts(device):
    module = Mel.recipe("hifigan")
    lengths = torch.tensor([1024, 255, 1025], device=device)
    mel, frames, status = module(torch.zeros(3, 1024, device=device), lengths, return_status=True)
    assert (mel.shape, frames.tolist()) == ((3, 80, 4), [4, 0, 0])
    assert status.tolist() == [Status.OK, Status.EMPTY, Status.BAD_LENGTH]
    for module in (
        Mel.recipe("hifigan"),
        Mel.recipe("whisper"),
        Mel(hop_length=1),
        Mel(hop_length=3, padding="hifigan"),
    ):
        for samples in (0, 1, 3, 4, 255, 256, 257):
            mel, frames = module(torch.zeros(1, samples, device=device))
            assert mel.shape[2] == module.frames(samples) == frames.item()


@pytest.mark.parametrize("padding", ["centre", "hifigan", "none"])
@pytest.mark.parametrize("drop_last_frame", [False, True])
def test_python_counts_frames_as_the_kernel_does(padding, drop_last_frame):
    """The module and the float64 path apply a formula from C++, and the kernel counts by itself."""
    audio, lengths = torch.zeros(41, 40), torch.arange(41)
    for n_fft, hop in ((2, 1), (2, 2), (7, 1), (7, 2), (7, 7), (8, 1), (8, 3), (8, 8), (16, 4)):
        framing = {"n_fft": n_fft, "hop_length": hop, "padding": padding}
        module = Mel(**framing, drop_last_frame=drop_last_frame, n_mels=0)
        expected = module(audio, lengths, return_status=True)[1].tolist()
        assert [module.frames(length) for length in range(41)] == expected
        assert module(audio.double(), lengths, return_status=True)[1].tolist() == expected
        assert [module(audio[:1, :n].double())[0].shape[2] for n in range(41)] == expected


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
    with pytest.raises(TypeError, match=r"audio is torch\.int64"):
        Mel()(torch.zeros(1, 9).long())
