"""Watches a step's calls and operators, and passes them to the two ways of counting."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fasttts._diagnose.gradient_norms import GradientNorms
from fasttts._diagnose.on_gpu import OnGpu
from fasttts._diagnose.origins import Origins
from fasttts._diagnose.tally import Tally
from fasttts._diagnose.without_gpu import WithoutGpu
from fasttts._sync_debug import reporting_waits


class Counter:
    """Counts both with and without a GPU, since only a whole step shows whether it uses one."""

    def __init__(self) -> None:
        self.norms = GradientNorms()
        self._origins = Origins()
        self._real = OnGpu(self._origins)
        self._supposed = WithoutGpu(self._origins)
        self.loading = self._supposed.loading

    @property
    def on_gpu(self) -> bool:
        return self._real.is_used

    @property
    def tally(self) -> Tally:
        return self._real.tally if self.on_gpu else self._supposed.tally

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        with (
            _eagerly(),
            self._origins.following(),
            self._supposed.following(),
            reporting_waits(self._real.note_wait),
            _Functions(self),
            _Operators(self),
        ):
            yield

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        result = self._supposed.call(function, arguments, options)
        self.norms.note_call(function, result)
        return result

    def operate(self, operator: Any, arguments: Any, options: dict[str, Any]) -> Any:
        origin = self._origins.current()
        result = operator(*arguments, **options)
        self.norms.note_operator(origin.place, operator, arguments, result)
        self._real.note_operator(origin, operator, arguments, options, result)
        if not self.on_gpu:
            self._supposed.note_operator(origin, operator, arguments, options, result)
        return result


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    """Turns compilation off, since a function that ran under our modes would stay uncompiled."""
    if "torch._dynamo" not in sys.modules:
        yield
    elif hasattr(torch.compiler, "set_stance"):
        with torch.compiler.set_stance("force_eager"):
            yield
    else:
        try:
            yield
        finally:
            torch.compiler.reset()


class _Functions(TorchFunctionMode):
    def __init__(self, counter: Counter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._counter.call(func, args, kwargs or {})


class _Operators(TorchDispatchMode):
    def __init__(self, counter: Counter) -> None:
        super().__init__()
        self._counter = counter

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._counter.operate(func, args, kwargs or {})
