"""A trainer in a process of its own, patched or stock, since both use the same module names."""

import concurrent.futures
import contextlib
import io
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

import absent
import fasttts
import steps
import stock
from catalog import TRAINERS, step_of


@contextlib.contextmanager
def started(
    trainer: str, job: steps.Job, patched: bool, first: Callable[[], object] | None = None
) -> Iterator[Callable[..., Any]]:
    """Gives a function that calls one of this module's there, and returns a future.

    `first` is called there just before the trainer is imported.
    """
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ProcessPoolExecutor(1, spawn, os.chdir, (scratch,)) as pool,
    ):
        ready = pool.submit(_start, trainer, job, patched, first)
        yield lambda function, *given: _Pending(ready, pool.submit(function, *given))


class _Pending:
    def __init__(self, *futures: concurrent.futures.Future[Any]) -> None:
        self._futures = futures

    def result(self) -> Any:
        return [future.result() for future in self._futures][-1]


_state: dict[str, Any] = {}


def prepare(trainer: str, job: steps.Job, patched: bool) -> None:
    """What must happen in a process before it imports the trainer."""
    sys.path[:0] = [str(job.folder / path) for path in TRAINERS[trainer].paths.split()]
    sys.stdout = sys.stderr = io.StringIO()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    torch.set_num_threads(1)
    absent.stand_in()
    stock.without_text_or_logs(*TRAINERS[trainer].unused.split())
    if job.device.type == "cpu":
        stock.without_a_gpu()
    if patched:
        _state["report"] = fasttts.patch()
    else:
        stock.revive(trainer)
    warnings.simplefilter("ignore")


def _start(trainer: str, job: steps.Job, patched: bool, first: Any) -> None:
    prepare(trainer, job, patched)
    if first:
        first()
    torch.manual_seed(job.seed)
    _state["step"], _state["models"] = step_of(trainer, job)
    # Some scripts lower the precision of matrix products, which would hide a difference.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    # Some empty the cache after each epoch, and here an epoch is one step.
    mock.patch.object(torch.cuda, "empty_cache").start()
    # Layers that start at zero would hide what lies before them.
    with torch.no_grad():
        for parameter in (each for model in _state["models"] for each in model.parameters()):
            parameter.add_(0.01 * torch.randn(parameter.shape).to(parameter))


def step() -> None:
    _state["step"]()


def models() -> list[torch.nn.Module]:
    return list(_state["models"])


def checkpoint() -> list[object]:
    """What a checkpoint depends on. An optimizer's goes by the order of the parameters."""
    return [
        (
            [(name, t.shape, t.double().sum().item()) for name, t in model.state_dict().items()],
            [name for name, _ in model.named_parameters()],
        )
        for model in _state["models"]
    ]


def numbers() -> tuple[list[float], list[list[Any]]]:
    """One step's losses, and the gradients that each optimizer is given."""
    gradients = []

    def note_gradients(optimizer: Any, *_: object) -> None:
        found = [p.grad for group in optimizer.param_groups for p in group["params"]]
        gradients.append([None if g is None else g.cpu().numpy().copy() for g in found])

    with register_optimizer_step_pre_hook(note_gradients):
        return losses(), gradients


def change_last_bits() -> None:
    """Moves each weight to a neighboring float, as another order of rounding might have."""
    with torch.no_grad():
        for parameter in (each for model in _state["models"] for each in model.parameters()):
            parameter.copy_(parameter.nextafter(parameter + torch.randn_like(parameter)))


def losses() -> list[float]:
    """Takes a step with dropout off, and with noise that is the same on any device."""
    with contextlib.ExitStack() as stack:
        for module in (each for model in _state["models"] for each in model.modules()):
            if isinstance(module, torch.nn.Dropout):
                stack.enter_context(mock.patch.object(module, "p", 0.0))
        stack.enter_context(mock.patch("torch.nn.functional.dropout", lambda x, *_, **__: x + 0))
        for name in ("rand", "randn"):
            stack.enter_context(mock.patch.object(torch, name, _on_the_host(getattr(torch, name))))
        stack.enter_context(mock.patch("torch.randn_like", lambda x: torch.randn(x.shape).to(x)))
        stack.enter_context(mock.patch.object(Tensor, "bernoulli_", _flags_from_the_host))
        torch.manual_seed(1)
        return train(1)[0]


def train(count: int) -> list[list[float]]:
    """Takes steps as the trainer does, and gives the losses that each one differentiates."""
    found: list[list[float]] = []
    backward = Tensor.backward

    def note_loss(loss: Tensor) -> None:
        found[-1].append(loss.item())
        backward(loss)

    with mock.patch.object(Tensor, "backward", note_loss):
        for _ in range(count):
            found.append([])
            _state["step"]()
    return found


def _on_the_host(draw: Any) -> Any:
    def drawn(*shape: Any, device: Any = None, dtype: Any = None, **rest: Any) -> Any:
        return draw(*shape, **rest).to(device, dtype)

    return drawn


def _flags_from_the_host(x: Tensor, p: float = 0.5) -> Tensor:
    """Unlike a GPU's generator, the host's gives the same zoneout masks in one draw as in many."""
    return x.copy_(torch.rand(x.shape) < p)


def diagnosis() -> fasttts.Report:
    """It counts its third step, so the checks that `patch` makes on a first call are over."""
    return fasttts.diagnose(_state["step"], steps=1)


class Place(NamedTuple):
    name: str
    rule: str
    replaced: bool
    calls: int
    own_calls: int
    reason: str


def places() -> list[Place]:
    """The trainer's places in `patch`'s report, as they are now."""
    ours = ("absent.", "loaders.", "replays.", "side.", "steps.", "stock.", "waits.")
    found = [
        place
        for place in _state["report"].places
        if place.rule in ("optimizer", "ddp", "graphs") or not place.name.startswith(ours)
    ]
    return [Place(*(getattr(place, field) for field in Place._fields)) for place in found]


def seconds() -> tuple[float, float]:
    """Until the step has ended on the device, and until it has returned on the host."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    began = time.perf_counter()
    _state["step"]()
    returned = time.perf_counter()
    wait()
    return time.perf_counter() - began, returned - began


def device_seconds() -> float:
    """The sum of one step's kernels and copies, from PyTorch's profiler."""
    with torch.profiler.profile() as profile:
        seconds()
    events = [
        event
        for event in profile.events()
        if event.device_type.name == "CUDA" and not getattr(event, "is_user_annotation", False)
    ]
    return float(sum(event.time_range.elapsed_us() for event in events)) / 1e6
