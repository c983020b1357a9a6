"""A spectrogram's options, and the plans that are made from them.

An operator's arguments cannot be objects, so options travel as text: "n_fft=1024, f_max=None".
"""

import ast
import functools
from typing import Any, NamedTuple

from fasttts import _native
from fasttts._binding import State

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


class Layout(NamedTuple):
    """What sizes the output. `pad` is the samples added to each end of a clip."""

    n_mels: int
    n_fft: int
    hop_length: int
    pad: int

    def frames(self, samples: int) -> int:
        """`samples` may be symbolic."""
        count = 1 + (samples + 2 * self.pad - self.n_fft) // self.hop_length
        return count if samples > 0 and count > 0 else 0


@functools.cache
def layout(text: str) -> Layout:
    o = decode(text)
    unpadded = o.hop_length if o.padding is _native.Padding.hifigan else 0
    return Layout(o.n_mels, o.n_fft, o.hop_length, (o.n_fft - unpadded) // 2)


@functools.cache
def plan(text: str) -> State:
    return State("Mel", _native.mel_plan, (decode(text),))
