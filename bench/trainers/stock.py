"""What lets an unpatched trainer run today, on any device. It shares nothing with `patch`."""

import importlib.machinery
import importlib.util
import inspect
import sys
import types
from typing import Any
from unittest import mock

import torch

_DEVICE = torch.device("cpu")

# The package of each Cython search, and whether its scores have frames before tokens.
_SEARCHES = {
    "vits": ("monotonic_align.monotonic_align", True),
    "glow_tts": ("monotonic_align.monotonic_align", False),
    "espnet": ("espnet2.gan_tts.vits.monotonic_align", True),
    "matcha": ("matcha.utils.monotonic_align", False),
    "piper": ("piper.train.vits.monotonic_align.monotonic_align", True),
}

# These call librosa or torch.stft in ways that are no longer allowed.
_OLD_CALLS = "vits", "glow_tts", "wavernn", "tacotron2", "hifigan", "melotts", "bert_vits2"


def stand_in(name: str, **members: object) -> None:
    sys.modules[name] = module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None)
    )
    vars(module).update(members)


def without(*names: str) -> None:
    """Stands in for modules that are imported and not used."""
    for name in names:
        sys.modules[name] = mock.MagicMock(__spec__=importlib.machinery.ModuleSpec(name, None))


def without_text_or_logs(*more: str) -> None:
    """The steps are given token ids, and log nothing. Both sides use it."""
    without("phonemizer", "unidecode", "inflect", "torch.utils.tensorboard", *more)


def without_a_gpu() -> None:
    """Redirects the trainers' calls that name CUDA, in both the stock and the patched run."""

    def cuda(tensor: torch.Tensor, device: object = None, non_blocking: bool = False) -> Any:
        return tensor.to(_DEVICE, non_blocking=non_blocking)

    def long_tensor(size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.long, device=_DEVICE)

    mock.patch.object(torch.Tensor, "cuda", cuda).start()
    mock.patch.object(torch.cuda, "LongTensor", long_tensor).start()


def revive(trainer: str) -> None:
    if trainer in _SEARCHES:
        _compiled_search(*_SEARCHES[trainer])
    if trainer in _OLD_CALLS:
        _old_signatures()
    if trainer == "glow_tts":
        _allow_positions("librosa", "stft")
        without("apex", "apex.parallel")
    if trainer != "tacotron2":
        return
    training = types.SimpleNamespace(HParams=types.SimpleNamespace)
    stand_in("tensorflow", contrib=types.SimpleNamespace(training=training))


def _compiled_search(package: str, frames_first: bool) -> None:
    """Glow-TTS's Cython search, from its package, in place of the trainer's own build."""
    search = importlib.import_module("monotonic_alignment_search.core").maximum_path_c

    def transposed(path: Any, values: Any, frames: Any, tokens: Any) -> None:
        found = path.swapaxes(1, 2).copy()
        search(found, values.swapaxes(1, 2).copy(), tokens, frames)
        path[...] = found.swapaxes(1, 2)

    stand_in(f"{package}.core", maximum_path_c=transposed if frames_first else search)


def _allow_positions(module: str, name: str) -> None:
    owner = importlib.import_module(module)
    function = getattr(owner, name)
    names = list(inspect.signature(function).parameters)

    def positional(*given: Any, **named: Any) -> Any:
        return function(**dict(zip(names, given, strict=False)), **named)

    setattr(owner, name, positional)


def _old_signatures() -> None:
    _allow_positions("librosa.filters", "mel")
    _allow_positions("librosa.util", "pad_center")
    stft: Any = torch.stft

    def real_stft(*given: Any, **named: Any) -> Any:
        if "return_complex" in named:
            return stft(*given, **named)
        return torch.view_as_real(stft(*given, **named, return_complex=True))

    mock.patch.object(torch, "stft", real_stft).start()
