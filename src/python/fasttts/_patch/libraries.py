"""Tells a trainer's code from a library's."""

import functools
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

LIBRARIES = sys.stdlib_module_names | {
    *("fasttts", "torch", "torchaudio", "torchvision", "torchgen", "functorch", "triton"),
    *("transformers", "diffusers", "accelerate", "peft", "lightning", "pytorch_lightning"),
    *("numpy", "scipy", "librosa", "numba", "llvmlite", "sympy", "sklearn", "pandas", "einops"),
    *("matplotlib", "tensorboard", "tensorflow", "onnx", "onnxruntime", "onnxscript", "typeguard"),
}
"""These are never read, which keeps their imports quick. Some hold a speech model for inference."""

_SIGNS = (
    *(b"maximum_path", b"monotonic_align", b"slice_segments", b"rand_segments"),
    *(b"PeriodDiscriminator", b"DiscriminatorP(", b"DiscriminatorP:", b"class Tacotron"),
    b"def _detach_loss_dict",  # Coqui's training loop is a package of its own.
)
"""Code that trains a speech model has one of these somewhere. Other libraries seldom do."""
_MAX_ENTRIES = 2000
"""A folder with more entries than this holds data, and the rest of it is not searched."""


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is a library's, and not the user's or a trainer's."""
    name, path = namespace.get("__name__") or "", namespace.get("__file__")
    return not (path and may_be_edited(name, path))


def script_name(path: str) -> str:
    """What the report calls a script, which is the same in every rank."""
    name = Path(path).stem.replace(".", "_")
    return "__main__" if name in LIBRARIES else name


def is_trainer(module: str, path: str) -> bool:
    """Whether a module lies beside the script, or belongs to code that trains a speech model."""
    depth = module.count(".") + (os.path.basename(path) == "__init__.py")
    file = Path(path).absolute()
    root = file.parents[min(depth, len(file.parents) - 1)]
    if not is_installed(path):
        # While a spawned process imports the script, only the second name leads to it.
        mains = (sys.modules.get(name) for name in ("__main__", "__mp_main__"))
        script = next(filter(None, (getattr(main, "__file__", None) for main in mains)), None)
        if script and Path(script).absolute().parent == root:
            return True
        if depth == 0:
            return _trains_speech(root)
    return _trains_speech(root / module.partition(".")[0] if depth else file)


def may_be_edited(module: str, path: str) -> bool:
    """Whether the rules are shown a module: the user's own code, or an installed trainer's.

    An installed package is searched only once one of its modules mentions PyTorch or librosa.
    """
    package = module.partition(".")[0]
    if package in LIBRARIES:
        return False
    if not is_installed(path):
        return True
    if package not in _installed:
        text = Path(path).read_bytes() if os.access(path, os.R_OK) else b""
        if b"torch" not in text and b"librosa" not in text:
            return False
        _installed[package] = is_trainer(module, path)
    return _installed[package]


_installed: dict[str, bool] = {}


@functools.cache
def _trains_speech(root: Path) -> bool:
    texts = (file.read_bytes() for file in _sources_under(root))
    return any(sign in text for text in texts for sign in _SIGNS)


def _sources_under(root: Path) -> Iterator[Path]:
    """The nearest files come first, and folders that cannot be packages are passed over."""
    if root.is_file():
        yield root
    folders = [(str(root), 0)]
    for folder, depth in folders:
        for _, inner, files in os.walk(folder):
            paths = (Path(folder, name) for name in files[:_MAX_ENTRIES] if name.endswith(".py"))
            yield from (path for path in paths if os.access(path, os.R_OK))
            if depth < 4 and len(inner) + len(files) < _MAX_ENTRIES:
                names = (name for name in inner if name.isidentifier() and name != "__pycache__")
                folders += [(os.path.join(folder, name), depth + 1) for name in names]
            break
