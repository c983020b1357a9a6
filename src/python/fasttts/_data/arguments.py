"""Converts and checks the arguments of the data classes before native code receives them."""

import operator
from collections.abc import Iterable
from typing import Any

from fasttts import _native
from fasttts._value_check import ValueCheck


def require_audio(check: ValueCheck) -> None:
    if not _native.has_audio:
        raise check.error(
            "fasttts was built without audio. On Debian or Ubuntu: apt-get install libsndfile1-dev"
            " libsoxr-dev libboost-dev nlohmann-json3-dev zlib1g-dev, and install fasttts again",
            RuntimeError,
        )


def integer(check: ValueCheck, name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise check.error(f"{name} is {type(value).__name__}, not an int", TypeError) from None
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise check.error(f"{name} is {number}, but must fit in {bits} bits, with a sign")
    return number


def real(check: ValueCheck, name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise check.error(f"{name} is {type(value).__name__}, not a number", TypeError)
    return float(value)


def _iterable(check: ValueCheck, name: str, values: Any) -> Iterable[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable):
        raise check.error(f"{name} is {type(values).__name__}, not a sequence", TypeError)
    return values


def integers(check: ValueCheck, name: str, values: Any) -> list[int]:
    """Converts a tensor, an array or any iterable to a list of integers."""
    return [
        value
        if type(value) is int and 0 <= value < 2**62
        else integer(check, f"one of {name}", value)
        for value in _iterable(check, name, values)
    ]


def reals(check: ValueCheck, name: str, values: Any) -> list[float]:
    return [real(check, f"one of {name}", value) for value in _iterable(check, name, values)]


def trim_options(check: ValueCheck, top_db: Any, frame_length: Any, hop_length: Any) -> Any:
    lengths = integer(check, "frame_length", frame_length), integer(check, "hop_length", hop_length)
    return _native.TrimOptions(real(check, "top_db", top_db), *lengths)


def checked_rank(check: ValueCheck, rank: int, world_size: int) -> tuple[int, int]:
    rank, world_size = (
        integer(check, "rank", rank, 32),
        integer(check, "world_size", world_size, 32),
    )
    if not 0 <= rank < world_size:
        raise check.error(f"rank is {rank}, but must be from 0 to below world_size, {world_size}")
    return rank, world_size
