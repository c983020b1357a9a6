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


def stand_in(name: str, **members: object) -> None:
    sys.modules[name] = module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None)
    )
    vars(module).update(members)


def without_text_or_logs() -> None:
    """The steps are given token ids, and log nothing. Both sides use it."""
    for name in ("phonemizer", "unidecode", "inflect", "torch.utils.tensorboard"):
        sys.modules[name] = mock.MagicMock(__spec__=importlib.machinery.ModuleSpec(name, None))


def without_a_gpu() -> None:
    """Redirects the trainers' calls that name CUDA, in both the stock and the patched run."""

    def cuda(tensor: torch.Tensor, device: object = None, non_blocking: bool = False) -> Any:
        return tensor.to(_DEVICE, non_blocking=non_blocking)

    def long_tensor(size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.long, device=_DEVICE)

    mock.patch.object(torch.Tensor, "cuda", cuda).start()
    mock.patch.object(torch.cuda, "LongTensor", long_tensor).start()


def revive(trainer: str) -> None:
    _compiled_search(frames_first=trainer in ("vits", "espnet"))
    if trainer == "espnet":
        return
    if trainer != "matcha":
        _old_signatures()
    for name in ("apex", "apex.parallel"):
        sys.modules[name] = mock.MagicMock(__spec__=importlib.machinery.ModuleSpec(name, None))
    if trainer != "tacotron2":
        return
    training = types.SimpleNamespace(HParams=types.SimpleNamespace)
    stand_in("tensorflow", contrib=types.SimpleNamespace(training=training))


def _compiled_search(frames_first: bool) -> None:
    """Glow-TTS's Cython search, from its package, in place of the trainer's own build."""
    search = importlib.import_module("monotonic_alignment_search.core").maximum_path_c

    def transposed(path: Any, values: Any, frames: Any, tokens: Any) -> None:
        found = path.swapaxes(1, 2).copy()
        search(found, values.swapaxes(1, 2).copy(), tokens, frames)
        path[...] = found.swapaxes(1, 2)

    for package in ("monotonic_align", "matcha.utils", "espnet2.gan_tts.vits"):
        name = f"{package}.monotonic_align.core"
        stand_in(name, maximum_path_c=transposed if frames_first else search)


def _old_signatures() -> None:
    def positional(function: Any) -> Any:
        names = list(inspect.signature(function).parameters)
        return lambda *given, **named: function(**dict(zip(names, given, strict=False)), **named)

    for module, name in (("librosa.filters", "mel"), ("librosa.util", "pad_center")):
        owner = importlib.import_module(module)
        setattr(owner, name, positional(getattr(owner, name)))
    stft: Any = torch.stft

    def real_stft(*given: Any, **named: Any) -> torch.Tensor:
        return torch.view_as_real(stft(*given, **named, return_complex=True))

    mock.patch.object(torch, "stft", real_stft).start()
