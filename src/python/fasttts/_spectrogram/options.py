"""A spectrogram's options, and the plans that are made from them.

An operator's arguments cannot be objects, so options travel as text: "n_fft=1024, f_max=None".
A user's own window or bank appears there as a digest of its values.
"""

import array
import ast
import enum
import functools
import hashlib
import warnings
from typing import Any, NamedTuple

from fasttts import _native
from fasttts._binding import State

_DEFAULTS = _native.MelOptions()
_NAMES = [name for name, member in vars(_native.MelOptions).items() if isinstance(member, property)]
_INTEGERS = ("sample_rate", "n_fft", "win_length", "hop_length", "power", "n_mels", "n_mfcc")
_TABLES = ("window", "bank")
_tables: dict[str, list[float]] = {}


def encode(**options: Any) -> str:
    """Takes NumPy's numbers too, and whole numbers written as floats, as trainers have them."""
    parts = []
    for name, value in options.items():
        if value is not None and not isinstance(value, (str, bool)):
            whole = (name in _INTEGERS or name == "bank_sample_rate") and float(value) % 1 == 0
            value = int(value) if whole else float(value)
        parts.append(f"{name}={value!r}")
    return ", ".join(parts)


def remember(values: list[float]) -> str:
    """Returns the name under which `decode` finds a table."""
    digest = hashlib.sha256(array.array("f", values)).hexdigest()[:32]
    _tables[digest] = values
    return digest


def _decode(text: str) -> _native.MelOptions:
    options = _native.MelOptions()
    for part in text.split(", "):
        name, _, literal = part.partition("=")
        default = getattr(_DEFAULTS, name, None)
        try:
            value = ast.literal_eval(literal)
            if isinstance(default, enum.Enum):
                value = type(default)[value]
            setattr(options, name, _tables[value] if name in _TABLES else value)
        except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
            wanted = "an int" if name in _INTEGERS else "a finite number"
            if isinstance(default, enum.Enum):
                wanted = " or ".join(map(repr, type(default).__members__))
            elif isinstance(default, bool):
                wanted = "True or False"
            raise ValueError(f"fasttts.Mel: {name} is {literal}, but must be {wanted}") from None
    return options


def recipe(name: str) -> dict[str, Any]:
    options = _native.MelOptions.recipe(name)
    values = {key: getattr(options, key) for key in _NAMES if key not in _TABLES}
    return {key: v.name if isinstance(v, enum.Enum) else v for key, v in values.items()}


class Plan(NamedTuple):
    """The native plan, and what sizes its outputs. `pad` is added to each end of a clip."""

    native: State
    n_fft: int
    hop_length: int
    pad: int
    dropped_frames: int
    n_mels: int
    n_mfcc: int
    has_range: bool
    compress_linear: bool

    def frames(self, samples: int) -> int:
        """`samples` may be symbolic."""
        count = 1 + (samples + 2 * self.pad - self.n_fft) // self.hop_length - self.dropped_frames
        return count if samples > 0 and count > 0 else 0


@functools.cache
def plan(text: str) -> Plan:
    """Raises an error that names the option if one is impossible."""
    o = _decode(text)
    if empty := o.empty_bands():
        complaint = f"{empty} of {o.n_mels} mel bands catch no bin of an FFT of {o.n_fft}"
        warnings.warn(f"fasttts.Mel: {complaint}, and will be constant", stacklevel=3)
    padded = {"centre": o.n_fft, "hifigan": o.n_fft - o.hop_length, "none": 0}[o.padding.name]
    return Plan(
        State("Mel", _native.mel_plan, (o,)),
        o.n_fft,
        o.hop_length,
        padded // 2,
        int(o.drop_last_frame),
        o.n_mels,
        o.n_mfcc,
        o.dynamic_range is not None,
        o.compress_linear,
    )
