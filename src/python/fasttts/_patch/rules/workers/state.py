"""Checksums of everything that a dataset and its collate function can read in a worker.

The pickler walks the data, since it is quick. It is told how to treat what it would refuse or
would save by name alone, and what it writes is never loaded.
"""

import ctypes
import functools
import hashlib
import itertools
import logging
import os
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping, MappingView
from pathlib import PurePath
from typing import Any

import torch

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.rules.workers.code import Code, is_own

_MAX_BYTES = 2**30
_MAX_BYTES_WITHOUT_MEMO = 2**26
"""The pickler is faster without its memo, but then writes a shared object each time it meets it."""
_BY_IDENTITY = logging.Logger, type(threading.Lock()), type(threading.RLock())
_CONTAINERS: tuple[Any, ...] = dict, list, tuple, set


class State:
    """It has a checksum for each attribute, global and captured variable that the roots reach."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.checksums: list[tuple[str, bytes]] = []
        self._code = Code()
        self._size = 0
        self._tensors: dict[int, tuple[Any, bytes]] = {}
        self._readers: dict[type, Callable[[Any], Any] | None] = {}
        numpy = sys.modules.get("numpy.random.mtrand")
        # A worker seeds these anew in each epoch, or does not read them.
        shared = vars(random)["_inst"], torch.default_generator, getattr(numpy, "_rand", None)
        self._ignored = {id(each) for each in (*shared, sys.stdout, sys.stderr, os.environ)}
        for name, root in roots.items():
            if self._reader_of(type(root)) == self._object:
                for key, value in getattr(root, "__dict__", {}).items():
                    self._add(f"{name}.{key}", value)
                self._add(name, (self._code.class_of(root), _beside_dict(root)))
            else:
                self._add(name, root)
        for name, value in self._code.variables():
            self._add(name, value)

    def change_since(self, earlier: "State") -> str:
        """The name of the first thing that differs, or "" if nothing does."""
        for now, then in itertools.zip_longest(self.checksums, earlier.checksums):
            if now != then:
                is_new = now and now[0] not in dict(earlier.checksums)
                return str((now if is_new else then or now)[0])
        return ""

    def _add(self, name: str, value: Any) -> None:
        try:
            try:
                checksum = self._checksum(value, has_memo=False)
            except (ValueError, RecursionError):  # It has a cycle, or much that is shared.
                checksum = self._checksum(value, has_memo=True)
        except Exception as error:
            raise Unsupported(f"{name} cannot be compared between epochs ({error})") from None
        self.checksums.append((name, checksum))

    def _checksum(self, value: Any, has_memo: bool) -> bytes:
        checksum, size = hashlib.sha1(usedforsecurity=False), 0

        def write(data: Any) -> None:
            nonlocal size
            size += memoryview(data).nbytes
            if size > (_MAX_BYTES if has_memo else _MAX_BYTES_WITHOUT_MEMO):
                raise ValueError("it is too large")
            checksum.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

        pickler = _Pickler(types.SimpleNamespace(write=write), protocol=5)
        pickler.fast = not has_memo
        vars(pickler)["reducer_override"] = self._reduce
        pickler.dump(value)
        return checksum.digest()

    def _reduce(self, value: Any) -> Any:
        """The pickler asks about everything but numbers, texts and the plain containers."""
        if value is tuple:
            return NotImplemented
        if id(value) in self._ignored:
            return tuple, (), id(value)
        kind = type(value)
        if kind not in self._readers:
            self._readers[kind] = self._reader_of(kind)
        read = self._readers[kind]
        return (tuple, (), read(value)) if read else NotImplemented

    def _reader_of(self, kind: type) -> Callable[[Any], Any] | None:
        """What gives the contents of a type's objects. None leaves them to the pickler."""
        module = str(kind.__module__)
        if issubclass(kind, type | types.FunctionType | types.ModuleType):
            return self._code.follow
        if issubclass(kind, _BY_IDENTITY) or module.startswith("multiprocessing."):
            return self._code.identity  # The latter are shared with the workers.
        if module == "pybind11_builtins" or kind.__name__ in ("PyCapsule", "ScriptFunction"):
            return self._code.identity  # It is compiled code.
        if issubclass(kind, torch.Tensor):
            return self._tensor
        if (module, kind.__name__) == ("numpy", "memmap"):  # Unless private, it is its file.
            return lambda a: self._code.identity(a) if a.mode in ("r", "r+", "w+") else a.tobytes()
        for kinds, read in _READERS:
            if issubclass(kind, kinds):
                return read
        makers = (base for base in kind.__mro__ if base not in (object, *_CONTAINERS))
        is_native = any(type(vars(base).get("__new__")) is type(len) for base in makers)
        return self._object if any(map(is_own, kind.__mro__)) and not is_native else None

    def _object(self, value: Any) -> Any:
        """A forked worker has even those attributes that `__getstate__` would leave out."""
        attributes = value.__dict__ if type(value).__dictoffset__ else None
        if attributes is value:  # HiFi-GAN's AttrDict is its own `__dict__`.
            attributes = None
        return self._code.class_of(value), attributes, _beside_dict(value)

    def _tensor(self, tensor: torch.Tensor) -> Any:
        if not tensor.is_cpu:  # A worker shares its memory, or cannot read it at all.
            return tensor.data_ptr(), tuple(tensor.shape), tensor.stride()
        if id(tensor) not in self._tensors:
            self._size += tensor.nbytes
            if self._size > _MAX_BYTES:
                raise MemoryError("it is too large")
            dense = tensor.contiguous()
            data = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
            self._tensors[id(tensor)] = tensor, hashlib.sha1(data, usedforsecurity=False).digest()
        return str(tensor.dtype), tuple(tensor.shape), self._tensors[id(tensor)][1]


class _Pickler(pickle.Pickler):
    """Unlike its base, it takes attributes."""


def _beside_dict(value: Any) -> list[Any]:
    """An object's slots, and its items if its class derives from a container."""
    kind: type = type(value)
    slots, container = _layout_of(kind)
    found = [getattr(value, name, ...) for name in slots]
    if container:
        found.append(list((dict.items if container is dict else container.__iter__)(value)))
    return found


@functools.cache
def _layout_of(kind: type) -> tuple[list[str], Any]:
    members = (each for base in kind.__mro__ for each in vars(base).items())
    slots = [name for name, each in members if isinstance(each, types.MemberDescriptorType)]
    return slots, next((each for each in _CONTAINERS if issubclass(kind, each)), None)


def _cached_function(function: Any) -> Any:
    inner = function.__wrapped__
    return inner, is_own(inner) and function.cache_info().currsize


def _items_of(view: Any) -> list[Any]:
    return list(view.items() if isinstance(view, Mapping) else view)


_READERS: list[tuple[Any, Callable[[Any], Any]]] = [
    (PurePath, str),
    (types.MethodType, lambda method: (method.__func__, method.__self__)),
    (types.BuiltinFunctionType, lambda method: (method.__name__, method.__self__)),
    (staticmethod | classmethod, lambda method: method.__func__),
    (property, lambda each: (each.fget, each.fset)),
    (functools.cached_property, lambda each: each.func),
    (type(functools.cache(len)), _cached_function),
    (types.MappingProxyType | MappingView, _items_of),
    (weakref.ReferenceType, lambda reference: [reference()]),
    (torch.Generator, lambda generator: generator.get_state()),
]
