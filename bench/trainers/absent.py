"""Stands in for the packages that trainers import, on a machine that has only PyTorch and NumPy.

The few functions that a training step or a dataset calls are written here. Any other name can be
imported, and raises an error if it is called.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import wave
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

PACKAGES = [
    "librosa",
    "soundfile",
    "scipy",
    "numba",
    "matplotlib",
    "typeguard",
    "humanfriendly",
    "yaml",
    "ffmpeg",
    "torchaudio",
]


def mel(
    sr: float,
    n_fft: int,
    n_mels: int = 128,
    fmin: float = 0.0,
    fmax: float | None = None,
    htk: bool = False,
) -> Any:
    """Triangles of unit area, at even steps of HTK's scale or Slaney's."""
    ends, per_octave = np.array([fmin, fmax or sr / 2]), 27 / np.log2(6.4)
    if htk:
        edges = np.geomspace(ends[0] + 700, ends[1] + 700, n_mels + 2) - 700
    else:  # It is linear up to 1 kHz, which is 15 mels, and logarithmic above.
        low, high = np.minimum(ends, 1000) * 0.015 + per_octave * np.log2(
            np.maximum(ends / 1000, 1)
        )
        mels = np.linspace(low, high, n_mels + 2)
        edges = np.where(mels < 15, mels / 0.015, 1000 * 2 ** ((mels - 15) / per_octave))
    hz = np.fft.rfftfreq(n_fft, 1 / sr)
    corners = (edges[band : band + 3] for band in range(n_mels))
    bank = [np.interp(hz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners]
    return np.array(bank, np.float32)


def pad_center(data: Any, size: int) -> Any:
    margin = size - len(data)
    return np.pad(data, (margin // 2, margin - margin // 2))


def get_window(window: str, size: int, fftbins: bool = True) -> Any:
    return getattr(torch, f"{window}_window")(size, fftbins, dtype=torch.float64).numpy()


def read_wav(path: object) -> tuple[int, Any]:
    """One channel of 16 bits."""
    with wave.open(str(path)) as file:
        return file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), np.int16)


def read_floats(path: object, sr: int | None = None, **_: object) -> tuple[Any, int]:
    rate, samples = read_wav(path)
    if sr not in (None, rate):
        raise ModuleNotFoundError("the dataset resamples with librosa, which is not installed")
    return samples.astype(np.float32) / 32768, rate


def _no_decoration(function: Any = None, **_: object) -> Any:
    return function or _no_decoration


_MEMBERS: dict[str, dict[str, object]] = {
    "librosa": {"__version__": "0.10", "load": read_floats},
    "librosa.filters": {"mel": mel},
    "librosa.util": {"pad_center": pad_center, "normalize": lambda x: x / np.abs(x).max()},
    "scipy.io.wavfile": {"read": read_wav},
    "soundfile": {"read": read_floats},
    "scipy.signal": {"get_window": get_window},
    "numba": {"njit": _no_decoration},
    "typeguard": {"typechecked": _no_decoration},
    "matplotlib": {"use": lambda _: None},
}


class _Absent(ModuleType):
    """A package, or any name within one."""

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{self.__name__}.{name}")

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise ModuleNotFoundError(f"the step calls {self.__name__}, which is not installed")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, packages: list[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self._packages:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MEMBERS.get(module.__name__, {}))


def stand_in() -> None:
    """Both sides use it. It leaves alone the packages that are installed."""
    # PyTorch's optimizers import this, and it must not take a stand-in for the package.
    importlib.import_module("torch._dynamo")
    missing = [name for name in PACKAGES if importlib.util.find_spec(name) is None]
    if "matplotlib" in missing and importlib.util.find_spec("torchmetrics"):
        importlib.import_module("torchmetrics")  # Nor must this, which Lightning imports.
    sys.meta_path.insert(0, _Finder(missing))
