"""A spectrogram's options as text.

An operator's arguments cannot be objects, so options travel as text: "n_fft=1024, f_max=None".
A user's own window or bank appears there as a digest of its values.
"""

import array
import ast
import enum
import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fasttts import _native

Table = Sequence[float]
NAMES = ("mel", "linear", "stft", "mfcc")
"""The features, in the order in which native code takes them."""
DROP_IN = "; as a drop-in"
"""The suffix of a drop-in's options, which may exceed the kernels' limits and half the rate."""
GIVEN = "given"
"""The value of `bank` in options whose every call passes the bank as a tensor."""

_DEFAULTS = _native.MelOptions()
_OPTIONS = [
    name for name, member in vars(_native.MelOptions).items() if isinstance(member, property)
]
_INTEGERS = (
    *(name for name in _OPTIONS if type(getattr(_DEFAULTS, name)) is int),
    *("win_length", "bank_sample_rate"),  # These are None by default.
)
_TABLES = ("window", "bank")


def encode(**options: Any) -> str:
    """Writes options as text. It accepts NumPy's numbers, and integers written as floats."""
    parts = []
    for name, value in options.items():
        if value is not None and not isinstance(value, (str, bool)):
            whole = name in _INTEGERS and float(value) % 1 == 0
            value = int(value) if whole else float(value)
        parts.append(f"{name}={value!r}")
    return ", ".join(parts)


def encode_with_tables(as_array: Callable[[Any], Any], **given: Any) -> tuple[str, list[Table]]:
    """Also returns the values of any `window` and `bank`, which `as_array` converts."""
    tables: list[Table] = []
    for name in _TABLES:
        if (table := given.pop(name, None)) is not None:
            table = as_array(table)
            values = array.array("f", table.flatten().tolist())
            shape = (given["n_mels"], bins_of(given["n_fft"])) if name == "bank" else None
            if table.shape != (shape or (max(len(values), 1),)):
                complaint = f"but must be {list(shape) if shape else '[win_length]'}"
                raise ValueError(f"fasttts.Mel: {name} has shape {list(table.shape)}, {complaint}")
            tables.append(values)
            given[name] = digest(values)
    return encode(**given), tables


def digest(table: Table) -> str:
    return hashlib.sha256(array.array("f", table)).hexdigest()[:32]


def decode(text: str, tables: Iterable[Table]) -> _native.MelOptions:
    options, by_digest = _native.MelOptions(), {digest(table): table for table in tables}
    for part in text.removesuffix(DROP_IN).split(", "):
        name, _, literal = part.partition("=")
        if name == "bank" and literal == repr(GIVEN):  # n_fft and n_mels are set by now.
            options.bank = [1.0] * (options.n_mels * options.bins())
            continue
        if name in _TABLES and literal.strip("'") not in by_digest:
            raise RuntimeError(f"fasttts.Mel: the module that has this {name} no longer exists")
        default = getattr(_DEFAULTS, name, None)
        try:
            value = ast.literal_eval(literal)
            if isinstance(default, enum.Enum):
                value = type(default)[value]
            setattr(options, name, by_digest[value] if name in _TABLES else value)
        except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
            wanted = "an int" if name in _INTEGERS else "a finite number"
            if isinstance(default, enum.Enum):
                wanted = " or ".join(map(repr, type(default).__members__))
            elif isinstance(default, bool):
                wanted = "True or False"
            raise ValueError(f"fasttts.Mel: {name} is {literal}, but must be {wanted}") from None
    return options


def bins_of(n_fft: int) -> int:
    return decode(encode(n_fft=n_fft), ()).bins()


def values_of(options: _native.MelOptions) -> dict[str, Any]:
    """Every option but the tables, as `encode` takes it."""
    values = {key: getattr(options, key) for key in _OPTIONS if key not in _TABLES}
    return {key: v.name if isinstance(v, enum.Enum) else v for key, v in values.items()}


def warn_of_empty_bands(empty: int, n_mels: int, n_fft: int) -> None:
    if empty > 0:
        complaint = f"{empty} of {n_mels} mel bands catch no bin of an FFT of {n_fft}"
        warnings.warn(f"fasttts.Mel: {complaint}, and will be constant", stacklevel=1)
