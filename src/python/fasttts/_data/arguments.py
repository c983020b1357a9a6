"""Converts and checks the arguments of the data classes before native code receives them."""

import operator
from collections.abc import Iterable
from typing import Any

import torch.distributed

from fasttts import _native
from fasttts._checks import Check
from fasttts._ranks import has_group, lacks_group


def require_audio(check: Check) -> None:
    if not _native.has_audio:
        raise check.error(
            "fasttts was built without audio. On Debian or Ubuntu: apt-get install libsndfile1-dev"
            " libsoxr-dev libboost-dev nlohmann-json3-dev, and install fasttts again",
            RuntimeError,
        )


def integer(check: Check, name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise check.error(f"{name} is {type(value).__name__}, not an int", TypeError) from None
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise check.error(f"{name} is {number}, but must fit in {bits} bits, with a sign")
    return number


def real(check: Check, name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise check.error(f"{name} is {type(value).__name__}, not a number", TypeError)
    return float(value)


def integers(check: Check, name: str, values: Any) -> list[int]:
    """Converts a tensor, an array or any iterable to a list of integers."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable):
        raise check.error(f"{name} is {type(values).__name__}, not a sequence", TypeError)
    return [
        value
        if type(value) is int and 0 <= value < 2**62
        else integer(check, f"one of {name}", value)
        for value in values
    ]


def rank_and_world_size(check: Check, rank: int | None, world_size: int | None) -> tuple[int, int]:
    """An argument that is None is taken from the process group, if there is one."""
    grouped = has_group()
    if world_size is None and lacks_group():
        raise check.error(
            "WORLD_SIZE is set, but there is no process group yet, so every rank would take every"
            " clip. Call init_process_group first, or give rank and world_size"
        )
    if world_size is None:
        world_size = torch.distributed.get_world_size() if grouped else 1
    if rank is None:
        if world_size != 1 and not grouped:
            raise check.error(f"world_size is {world_size}, but there is no rank or process group")
        rank = 0 if world_size == 1 else torch.distributed.get_rank()
    rank, world_size = (
        integer(check, "rank", rank, 32),
        integer(check, "world_size", world_size, 32),
    )
    if not 0 <= rank < world_size:
        raise check.error(f"rank is {rank}, but must be from 0 to below world_size, {world_size}")
    return rank, world_size
