"""What stands for the compiled function that a trainer's search calls."""

import ast
import contextlib
import functools
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fasttts._alignment import plain
from fasttts._patch.check.runs import Unsupported
from fasttts._patch.rules.search import cython


class Unbuilt:
    """Takes the place of a name whose import failed, since its Cython module is not built."""

    def __init__(self, name: str, importer: str, error: Exception) -> None:
        self._name, self._importer, self._error = name, importer, error

    def __getattr__(self, name: str) -> "Unbuilt":
        if name.startswith("_"):
            raise AttributeError(name)
        return Unbuilt(f"{self._name}.{name}", self._importer, self._error)

    def __call__(self, *_: object, **__: object) -> None:
        raise self._refusal("fasttts.patch has not replaced the code that calls it")

    def _refusal(self, reason: str) -> ImportError:
        module = self._name.rpartition(".")[0]
        error = ImportError(f"Build the trainer's Cython module {module}: {reason}.")
        error.__cause__ = self._error
        return error


class Deferred:
    """A Numba function with a signature, which is compiled when it is first needed."""

    def __init__(self, decorator: Callable[[Any], Any], function: types.FunctionType) -> None:
        self._decorator, self.py_func = decorator, function

    @functools.cached_property
    def _compiled(self) -> Any:
        return self._decorator(self.py_func)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._compiled(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """Numba asks for `_numba_type_` when another of its functions calls this one."""
        if name.startswith("__") or name == "_compiled":
            return getattr(self.py_func, name)
        return getattr(self._compiled, name)


class Kernels:
    """Gives one check a function that it can run in place of each compiled one."""

    def __init__(self) -> None:
        self.sources: dict[Path, ast.Module] = {}
        """The Cython files that have been run as Python."""
        self.built: dict[Path, ast.Module] = {}
        """The Cython files whose builds have been run."""
        self.is_assumed = False
        """Whether a function had neither a build nor a source."""
        self.has_numba = False

    def runnable(self, kernel: Any, importer: str) -> Any:
        if not isinstance(kernel, Unbuilt):
            self.has_numba |= _is_numba(kernel)
            self._read_source_of(kernel, importer)
            return _interpreted(kernel)
        module, _, name = kernel._name.rpartition(".")
        if (file := cython.source_of(module, kernel._importer)) is None:
            self.is_assumed = True
            return _usual_search
        try:
            if file not in self.sources:
                self.sources[file] = cython.translated(file)
            return cython.executed(self.sources[file], file)[name]
        except Exception as error:
            raise Unsupported(f"{file.name} could not be run as Python ({error!r})") from error

    def _read_source_of(self, kernel: Any, importer: str) -> None:
        """Only its source can show a limit in a build that the probes do not reach."""
        module = getattr(kernel, "__module__", None)
        file = cython.source_of(module, importer) if module else None
        if file and file.suffix == ".pyx" and file not in self.built:
            with contextlib.suppress(SyntaxError, ValueError, IndexError):
                self.built[file] = cython.translated(file)


def _is_numba(value: Any) -> bool:
    is_numbas = type(value).__module__.partition(".")[0] == "numba" and hasattr(value, "py_func")
    return is_numbas or isinstance(value, Deferred)


def _interpreted(kernel: Any) -> Any:
    """The Python of a Numba function and of those that it calls. Compiling would take seconds."""
    if not _is_numba(kernel):
        return kernel
    function = kernel.py_func
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if _is_numba(names.get(name)) and names[name] is not kernel:
            names[name] = _interpreted(names[name])
    return types.FunctionType(
        function.__code__, names, None, function.__defaults__, function.__closure__
    )


def _usual_search(*arrays: Any, **options: Any) -> None:
    """Does what the Cython function of Glow-TTS and VITS does, if it is called as that one is."""
    array = sys.modules["numpy"].ndarray
    kinds = [(each.ndim, each.dtype.name) if isinstance(each, array) else None for each in arrays]
    if options or kinds != [(3, "int32"), (3, "float32"), (1, "int32"), (1, "int32")]:
        raise Unsupported("its compiled function has no source, and takes unusual arguments")
    paths, scores, first, second = map(torch.from_numpy, arrays)
    if paths.any() or first.max() > scores.shape[1] or second.max() > scores.shape[2]:
        raise Unsupported("its compiled function has no source, and is given unusual values")
    if scores.shape[1] < scores.shape[2]:  # No probe has more tokens than frames.
        paths, scores, first, second = paths.mT, scores.mT, second, first
    tokens = plain.align(scores, first.long(), second.long())[1]
    paths.copy_(plain.dense_path(tokens, scores.shape[2], torch.int32))
