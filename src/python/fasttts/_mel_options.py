"""A spectrogram's options, and the plans that are made from them.

An operator's arguments cannot be objects, so options travel as text: "n_fft=1024, f_max=None".
"""

import ast
import functools
from typing import Any

import torch

from fasttts import _native
from fasttts._binding import call

_INTEGERS = ("sample_rate", "n_fft", "win_length", "hop_length", "n_mels")
_REALS = ("f_min", "f_max", "magnitude_epsilon", "log_floor")
_PADDINGS = ("centre", "hifigan")


def encode(**options: Any) -> str:
    """Takes NumPy's numbers too, and whole numbers written as floats, as trainers have them."""
    parts = []
    for name, value in options.items():
        if value is not None and not isinstance(value, str):
            whole = name in _INTEGERS and float(value).is_integer()
            value = int(value) if whole else float(value)
        parts.append(f"{name}={value!r}")
    return ", ".join(parts)


@functools.cache
def decode(text: str) -> _native.MelOptions:
    """Raises an error that names the option if one is impossible."""
    options = _native.MelOptions()
    for part in text.split(", "):
        name, _, literal = part.partition("=")
        try:
            value = ast.literal_eval(literal)
            setattr(options, name, _native.Padding[value] if name == "padding" else value)
        except (KeyError, SyntaxError, TypeError, ValueError):
            wanted = "an int" if name in _INTEGERS else "a finite number"
            if name == "padding":
                wanted = " or ".join(map(repr, _PADDINGS))
            raise ValueError(f"fasttts.Mel: {name} is {literal}, but must be {wanted}") from None
    options.check()
    return options


def recipe(name: str) -> dict[str, Any]:
    options = _native.MelOptions.recipe(name)
    values = {key: getattr(options, key) for key in _INTEGERS + _REALS}
    return values | {"padding": options.padding.name}


def padding_of(options: _native.MelOptions) -> int:
    """The samples added to each end of a clip."""
    unpadded = options.hop_length if options.padding is _native.Padding.hifigan else 0
    return (options.n_fft - unpadded) // 2


def frames_of(options: _native.MelOptions, samples: int) -> int:
    """`samples` may be symbolic."""
    if samples == 0:
        return 0
    spare = samples + 2 * padding_of(options) - options.n_fft
    frames: int = torch.sym_max(1 + spare // options.hop_length, 0)
    return frames


@functools.cache
def plan(text: str, device: torch.device) -> object:
    """Plans are small and are never dropped, since a captured graph may point into one."""
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("fasttts.Mel: call it once on this GPU before you capture a graph")
    return call(_native.mel_plan, device, decode(text))
