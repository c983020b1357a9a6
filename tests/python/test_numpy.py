"""`fasttts.numpy` against the same functions for PyTorch, and its trimming against librosa's."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import fasttts
import test_data
from fasttts import numpy as fnp

corpus = test_data.corpus


def run(code):
    subprocess.run([sys.executable, "-c", "import sys\n" + code], check=True)


def test_it_does_not_import_torch(corpus, tmp_path):
    run(f"""
from fasttts.numpy import Corpus, Loader, Mel, align
from fasttts import numpy
corpus = Corpus({str(tmp_path / "list.txt")!r})
for batch in Loader(corpus, sample_rate=8000, batch_seconds=1):
    mel, frames = Mel(n_fft=64, hop_length=16, n_mels=4)(batch.audio, batch.lengths)
    assert not align(mel.swapaxes(1, 2), frames).status.any()
assert "torch" not in sys.modules
import fasttts
assert fasttts.Clip is numpy.Clip and "torch" in sys.modules""")


@pytest.mark.parametrize("first", ["fasttts", "fasttts.compat.vits"])
def test_the_operators_exist_as_soon_as_torch_does(first):
    run(f"import {first}, torch\ntorch.ops.fasttts.wavenet_gate, torch.ops.fasttts.features")


@pytest.mark.parametrize("recipe", ["tacotron", "deep_vc", "whisper", "hifigan"])
def test_features_are_those_for_pytorch(recipe):
    audio, lengths = torch.randn(2, 5000) / 10, torch.tensor([5000, 3001])
    outputs = ["mel", "linear", "stft", *["mfcc"] * (recipe == "deep_vc")]
    expected = fasttts.Mel.recipe(recipe).features(audio, lengths, outputs=outputs)
    mel = pickle.loads(pickle.dumps(fnp.Mel.recipe(recipe)))
    found = mel.features(audio.double().numpy(), lengths.tolist(), outputs=outputs)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(None if ours is None else torch.from_numpy(ours), theirs)
    assert found.mel.swapaxes(1, 2).flags.c_contiguous


def test_any_array_is_taken_and_a_wrong_one_is_named():
    samples = (np.random.default_rng(0).normal(size=(2, 2000)) * 3000).astype(np.int16)
    mel = fnp.Mel(window=np.hamming(1024))
    expected = fasttts.Mel(window=np.hamming(1024))(torch.from_numpy(samples))[0]
    read_only = np.frombuffer(samples.tobytes(), np.int16).reshape(2, -1)
    backward = samples[:, ::-1].copy()[:, ::-1]
    for audio in (read_only, backward, samples.astype(">i2"), np.asfortranarray(samples) / 32768):
        np.testing.assert_allclose(mel(audio)[0], expected, atol=1e-5)
    with pytest.raises(TypeError, match="audio is int32"):
        mel(samples.astype(np.int32))
    with pytest.raises(ValueError, match=r"must be \[B, N\]"):
        mel(samples[0])
    with pytest.raises(TypeError, match="no option nfft"):
        fnp.Mel(nfft=512)
    with pytest.warns(RuntimeWarning, match="item 1"):
        mel(samples, [2000, 2001])


def test_the_search_is_that_for_pytorch():
    scores, lengths = torch.randn(3, 40, 9), ([40, 22, 3], [9, 4, 5])
    expected = fasttts.align(scores, *map(torch.tensor, lengths), ties="move")
    for ours, theirs in zip(
        fnp.align(scores.numpy(), *lengths, ties="move"), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_batches_and_audio_are_those_for_pytorch(corpus):
    options = test_data.OPTIONS | {
        "tokens": lambda text: map(ord, text),
        "rank": 1,
        "world_size": 2,
    }
    loaders = fnp.Loader(corpus, **options), fasttts.Loader(corpus, **options)
    for ours, theirs in zip(*loaders, strict=True):
        assert type(ours.audio) is np.ndarray
        for name, expected in vars(theirs).items():
            np.testing.assert_array_equal(getattr(ours, name), expected)
    assert loaders[0].state_dict() == loaders[1].state_dict()
    np.testing.assert_array_equal(fnp.read_audio(corpus[0])[0], fasttts.read_audio(corpus[0])[0])


def test_trimming_agrees_with_librosa():
    trim = pytest.importorskip("librosa.effects").trim
    random = np.random.default_rng(0)
    for _ in range(200):
        size = int(random.choice([1, 50, 5000, 20000]))
        level = np.interp(np.arange(size), np.linspace(0, size, 6), random.uniform(-6, 0, 6))
        audio = (random.normal(size=size) * 10**level * random.choice([1, 1, 0])).astype("float32")
        options = {
            "top_db": float(random.choice([20, 60])),
            "frame_length": int(random.choice([400, 401, 2048])),
            "hop_length": int(random.choice([80, 512])),
        }
        assert list(fnp.trim(audio, **options)[1]) == trim(audio, **options)[1].tolist()
    with pytest.raises(ValueError, match="top_db is -60"):
        fnp.trim(audio, top_db=-60)
