"""What a side does to show that its graphs change no number, and to count what they save."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import fasttts
import side
from fasttts._diagnose import work

turn_on = functools.partial(fasttts.patch, graphs=True)


def use_sgd(rate: float, has_graphs: bool) -> None:
    """Adam would turn the rounding in a gradient of zero into a whole step."""
    fasttts.patch(graphs=has_graphs)
    for name in ("Adam", "AdamW"):
        mock.patch.object(torch.optim, name, functools.partial(_sgd, rate)).start()


def _sgd(rate: float, parameters: Any, *_: object, **__: object) -> torch.optim.Optimizer:
    """It keeps its rate, whatever the trainer's schedule says."""
    made = torch.optim.SGD(parameters, rate, foreach=True)
    made.register_step_pre_hook(lambda own, *_: own.param_groups[0].update(lr=rate))
    return made


def _uniform(*shape: Any, device: Any = None, dtype: Any = None) -> Tensor:
    """Each element depends only on its position, so padding a tensor changes no other."""
    sizes = shape if isinstance(shape[0], int) else shape[0]
    code = torch.ones((), dtype=torch.int64, device=device)
    for size in sizes:
        code = (code[..., None] * 7919 + torch.arange(size, device=device)) ** 2 % 65521
    return ((code + 0.5) / 65521).to(dtype or torch.float32)


def _normal(*shape: Any, device: Any = None, dtype: Any = None) -> Tensor:
    return (2**0.5 * (2 * _uniform(*shape, device=device) - 1).erfinv()).to(dtype or torch.float32)


def _normal_like(x: Tensor) -> Tensor:
    return _normal(x.shape, device=x.device, dtype=x.dtype)


@contextlib.contextmanager
def fixed_noise() -> Iterator[None]:
    """Dropout and zoneout are off, and other noise is the same at each position in every step."""
    with contextlib.ExitStack() as stack:
        for module in (each for model in side.models() for each in model.modules()):
            if isinstance(module, torch.nn.Dropout):
                stack.enter_context(mock.patch.object(module, "p", 0.0))
        stack.enter_context(mock.patch("torch.nn.functional.dropout", lambda x, *_, **__: x + 0))
        stack.enter_context(mock.patch.object(Tensor, "bernoulli_", lambda x, _: x.zero_()))
        draws: Any = {"rand": _uniform, "randn": _normal, "randn_like": _normal_like}
        stack.enter_context(mock.patch.multiple(torch, **draws))
        yield


class Training(NamedTuple):
    losses: list[list[float]]
    updates: list[Any]
    """For each network, how far all the steps have moved its parameters, as one NumPy array."""
    replays: list[int]
    """How many graphs each step launched."""


def train(steps: int) -> Training:
    def parameters() -> list[Tensor]:
        found = ([p.detach().cpu().flatten() for p in each.parameters()] for each in side.models())
        return [torch.cat(each).double() for each in found]

    before, losses, replays = parameters(), [], []
    with fixed_noise():
        for _ in range(steps):
            with counting_launches() as launches:
                losses += side.train(1)
            replays.append(launches.call_count)
    updates = [(new - old).numpy() for new, old in zip(parameters(), before, strict=True)]
    return Training(losses, updates, replays)


@contextlib.contextmanager
def counting_launches() -> Iterator[mock.Mock]:
    counter, replay = mock.Mock(), torch.cuda.CUDAGraph.replay
    with mock.patch.object(torch.cuda.CUDAGraph, "replay", lambda x: (counter(), replay(x))):
        yield counter


class _Operators(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.count += work.of_operator(func, args, kwargs or {}, result).operators
        return result


def issued() -> tuple[int, int]:
    """One step's operators, counted as `diagnose` does, and its launches of graphs."""
    with counting_launches() as launches, _Operators() as operators:
        side.step()
    return operators.count, launches.call_count


def peak_memory() -> int:
    """The most bytes that PyTorch has reserved since the last call. Graphs' pools count too."""
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    return peak
