"""Loads the feature functions of two TensorFlow 1 trainers from their checkouts."""

import contextlib
import functools
import importlib
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import librosa
import numpy as np
import scipy.fft

_NOT_NEEDED = (
    *("matplotlib", "matplotlib.pyplot", "pydub", "sklearn.metrics", "tensorflow", "tfplot"),
    *("tensorpack", "tensorpack.dataflow", "tensorpack.dataflow.common", "hparam"),
)


def _librosa_of_2017() -> Any:
    """It took more arguments by position, had a DCT matrix, and padded by reflection."""
    return types.SimpleNamespace(
        load=librosa.load,
        effects=librosa.effects,
        amplitude_to_db=librosa.amplitude_to_db,
        stft=functools.partial(librosa.stft, pad_mode="reflect"),
        filters=types.SimpleNamespace(
            mel=lambda sr, n_fft, n_mels: librosa.filters.mel(sr=sr, n_fft=n_fft, n_mels=n_mels),
            dct=lambda rows, size: scipy.fft.dct(np.eye(size), axis=0, norm="ortho")[:rows],
        ),
        util=types.SimpleNamespace(
            fix_length=lambda x, size: librosa.util.fix_length(x, size=size)
        ),
    )


@contextlib.contextmanager
def _importing_from(name: str) -> Iterator[Path]:
    folders = (
        Path(each, name) for each in os.environ.get("FASTTTS_TRAINERS", "").split(os.pathsep)
    )
    folder = next((each for each in folders if each.is_dir()), None)
    if folder is None:
        raise LookupError(f"FASTTTS_TRAINERS has no {name}")
    importlib.import_module("scipy.signal")  # The trainers import it, and it must outlast them.
    stand_ins = {each: mock.MagicMock() for each in _NOT_NEEDED} | {"librosa": _librosa_of_2017()}
    stand_ins["tensorpack.dataflow.base"] = types.SimpleNamespace(RNGDataFlow=object)
    with mock.patch.dict(sys.modules, stand_ins), mock.patch("sys.path", [str(folder), *sys.path]):
        yield folder


def tacotron() -> Callable[[str], Any]:
    """Kyubyong/tacotron: from a path to its mel and its linear spectrogram."""
    with _importing_from("tacotron"):
        function: Callable[[str], Any] = importlib.import_module("utils").get_spectrograms
    return function


def deep_vc() -> Callable[[str], Any]:
    """andabi/deep-voice-conversion: from a path to its MFCCs, linear spectrogram and mel."""
    yaml = importlib.import_module("yaml")
    with _importing_from("deep-voice-conversion") as folder:
        defaults = next(yaml.safe_load_all((folder / "hparams/default.yaml").read_text()))[
            "default"
        ]
        sys.modules["hparam"].hparam.default = types.SimpleNamespace(**defaults)
        module = importlib.import_module("data_load")
    function: Callable[[str], Any] = module.get_mfccs_and_spectrogram
    return function
