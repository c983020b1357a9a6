"""Flattens the lists of tensors among a call's values, since autograd looks inside no list."""

import typing
from collections.abc import Sequence
from typing import Any


def is_list(annotation: object) -> bool:
    return typing.get_origin(annotation) is list


def flattened(values: Sequence[Any], places: Sequence[int]) -> tuple[list[Any], tuple[int, ...]]:
    """Moves the elements of the lists at `places` to the end, and leaves None in those places.
    It also returns the lists' lengths."""
    flat = list(values)
    for place in places:
        flat[place] = None
        flat.extend(values[place])
    return flat, tuple([len(values[place]) for place in places])


def regrouped(flat: Sequence[Any], places: Sequence[int], lengths: Sequence[int]) -> list[Any]:
    """The inverse of `flattened`."""
    start = len(flat) - sum(lengths)
    values = list(flat[:start])
    for index, place in enumerate(places):
        values[place] = list(flat[start : start + lengths[index]])
        start += lengths[index]
    return values


def spliced(values: Any) -> tuple[Any, ...]:
    """A tensor, a list, or a tuple of both kinds, as one tuple in the same order."""
    flat: list[Any] = []
    for value in values if isinstance(values, (tuple, list)) else (values,):
        flat.extend(value if isinstance(value, list) else (value,))
    return tuple(flat)


def unspliced(flat: Sequence[Any], are_lists: Sequence[bool]) -> tuple[Any, ...]:
    """The inverse of `spliced`, for values among which there are lists, all of one length."""
    lists = sum(are_lists)
    length = (len(flat) - len(are_lists)) // lists + 1
    values, start = [], 0
    for holds_list in are_lists:
        values.append(list(flat[start : start + length]) if holds_list else flat[start])
        start += length if holds_list else 1
    return tuple(values)
