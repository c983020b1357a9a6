"""The Python values that are frozen into a network's graphs, and a quick test for a change."""

import collections
import contextlib
import functools
import itertools
import operator
import random
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fasttts._patch.graphs.reach import PLAIN, Entry, Kind, Reach
from fasttts._plain import contents_of

_MISSING = object()
_MAX_COMPARED = 1 << 16
"""Host arrays of up to this many bytes are compared whole on each call."""


class Change(NamedTuple):
    path: str
    mark: Callable[[], object]
    """Its result differs each time that the value has changed again."""


class Values:
    def __init__(self, module: nn.Module) -> None:
        reach = Reach(module)
        self._names, self._entries = reach.names, reach.entries
        self._items = [each for each in reach.entries if each.read is operator.getitem]
        self._others = [each for each in reach.entries if each.read is not operator.getitem]
        self._containers = list({id(each.holder): each for each in reach.containers}.values())
        self._keys = [set() if x.kind is Kind.FIXED else set(x.holder) for x in self._containers]
        self._remember()
        self._marks = [
            (mark, mark(), each.path) for each in reach.entries if (mark := _mark_of(each.value))
        ]
        on_gpu = [x for x in reach.entries if isinstance(x.value, Tensor) and x.value.is_cuda]
        self._placed = [each for each in on_gpu if type(each.value) in (Tensor, nn.Parameter)]
        self._tensors = [each.value for each in self._placed]
        self._addresses = list(map(Tensor.data_ptr, self._tensors))
        unseen = (each.path for each in reach.entries if _changes_unseen(each.value))
        self.never_constant = next(unseen, "")
        """The path of a value that gives another answer each time, if there is one."""

    def _remember(self) -> None:
        self._remember_items()
        self._sized = [each.holder for each in self._containers]
        self._sizes = list(map(len, self._sized))

    def _remember_items(self) -> None:
        self._holders = [each.holder for each in self._items], [each.key for each in self._items]
        self._found = [each.value for each in self._items]

    def change(self) -> Change | None:
        """It runs before every replay, so the usual case takes no Python loop over the values."""
        with contextlib.suppress(LookupError):
            now = map(operator.getitem, *self._holders)
            if all(map(operator.is_, now, self._found)) and self._sizes == [*map(len, self._sized)]:
                return self._change_within()
        found = _first_changed(self._items) or self._change_of_size()
        if found is None:  # Some values were replaced by equal ones.
            self._remember()
        return found or self._change_within()

    def _change_of_size(self) -> Change | None:
        for each, keys, size in zip(self._containers, self._keys, self._sizes, strict=True):
            if len(each.holder) == size:
                continue
            mark = functools.partial(len, each.holder)
            new = set() if each.kind is Kind.FIXED else set(each.holder) - keys
            for key in new & self._names if each.kind is Kind.NAMESPACE else new:
                return Change(each.path.format(key), mark)
            if each.kind is not Kind.NAMESPACE:
                return Change(each.path.rpartition("{")[0][:-1] or each.path, mark)
        return None

    def accept_new_keys(self) -> None:
        """A run may have filled a cache. In a log, the next run will change those entries."""
        for index, (each, keys) in enumerate(zip(self._containers, self._keys, strict=True)):
            if each.kind is Kind.DICTIONARY and len(each.holder) > self._sizes[index]:
                for key in set(each.holder) - keys:
                    path, value = each.path.format(key), each.holder[key]
                    self._items.append(
                        entry := Entry(operator.getitem, each.holder, key, value, path)
                    )
                    self._entries.append(entry)
                keys.update(each.holder)
                self._sizes[index] = len(each.holder)
        self._remember_items()

    def _change_within(self) -> Change | None:
        if list(map(Tensor.data_ptr, self._tensors)) != self._addresses:
            pairs = zip(self._placed, self._addresses, strict=True)
            moved = next(each for each, address in pairs if each.value.data_ptr() != address)
            return Change(moved.path, moved.value.data_ptr)
        for mark, before, path in self._marks:
            if mark() != before:
                return Change(path, mark)
        return _first_changed(self._others)

    @contextlib.contextmanager
    def as_they_were(self) -> Iterator[None]:
        """Puts the attributes, globals and entries back for a while, to repeat an earlier call."""
        present = list(map(_read, self._entries))
        for each in self._entries:
            _write(each, each.value)
        try:
            yield
        finally:
            for each, value in zip(self._entries, present, strict=False):
                _write(each, value)


def _read(entry: Entry) -> Any:
    try:
        return entry.read(entry.holder, entry.key)
    except (LookupError, AttributeError, ValueError):
        return _MISSING


def _write(entry: Entry, value: Any) -> None:
    """It neither adds nor removes an entry, and leaves classes alone."""
    now = _read(entry)
    is_fixed = isinstance(entry.holder, types.MappingProxyType)
    if is_fixed or now is value or now is _MISSING or value is _MISSING:
        return
    write: Any = operator.setitem if entry.read is operator.getitem else setattr
    write(entry.holder, entry.key, value)


def _first_changed(entries: list[Entry]) -> Change | None:
    for entry in entries:
        if (now := _read(entry)) is entry.value:
            continue
        if not _are_equal(now, entry.value):
            return Change(entry.path, functools.partial(_mark_of_entry, entry))
        entry.value = now
    return None


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in PLAIN or isinstance(value, float | torch.device | torch.dtype)


def _are_equal(a: Any, b: Any) -> bool:
    return type(a) is type(b) and _is_plain(a) and _is_plain(b) and bool(a == b)


class _Identity:
    """It holds the object, so that a new one cannot have the same id."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value

    __hash__ = None  # type: ignore[assignment]


def _mark_of_entry(entry: Entry) -> object:
    value = _read(entry)
    return value if _is_plain(value) else _Identity(value)


def _mark_of(value: Any) -> Callable[[], object] | None:
    """For an object that can change in place, this gives a function that shows its state."""
    name = type(value).__name__
    if type(value) in (Tensor, nn.Parameter) and value.is_cpu:
        is_small = value.nbytes <= _MAX_COMPARED or value.is_inference()
        return lambda: contents_of(value.data) if is_small else value._version
    if name == "ndarray":
        return lambda: value.flat[:: 1 + value.nbytes // _MAX_COMPARED].tobytes()
    if isinstance(value, set | collections.deque):
        return lambda: list(map(id, itertools.islice(value, _MAX_COMPARED)))
    if type(value) is random.Random:
        return value.getstate
    if name in ("Generator", "RandomState") and type(value).__module__.startswith("numpy"):
        bits = getattr(value, "bit_generator", None) or value._bit_generator
        return lambda: repr(bits.state)
    return None


def _changes_unseen(value: Any) -> bool:
    if isinstance(value, types.BuiltinFunctionType):
        return value.__module__ == "time"
    return isinstance(value, Iterator | random.SystemRandom) and not hasattr(value, "write")
