"""PyTorch's own workers, made to begin each epoch as new ones would.

A worker's loop has no hook, but it unpickles each message and echoes a `_ResumeIteration`. So a
message whose unpickling makes a call, and gives one of those, runs there and returns an answer.
"""

import functools
import importlib
import os
import random
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import dataloader
from torch.utils.data._utils import worker

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.pickled_call import Call
from fasttts._patch.rules.workers.state import State


def roots_of(loader: Any) -> dict[str, Any]:
    return {name: getattr(loader, name) for name in ("dataset", "collate_fn", "worker_init_fn")}


def begin_epoch(loader: Any) -> Any:
    """Does what PyTorch does before it starts workers: it calls the sampler, and draws a seed."""
    return dataloader._BaseDataLoaderIter(loader)


class _Begun(dataloader._BaseDataLoaderIter):
    """It comes just before PyTorch's base class, so that `begin_epoch` is not done twice."""

    def __init__(self, loader: Any) -> None:
        pass


class Workers(dataloader._MultiProcessingDataLoaderIter, _Begun):
    def __init__(self, loader: Any, epoch: Any, is_kept: bool) -> None:
        self.pid = os.getpid()
        vars(self).update(vars(epoch))
        if is_kept:
            given, loader = loader, object.__new__(type(loader))
            start = functools.partial(_start, given.collate_fn, given.worker_init_fn)
            vars(loader).update(vars(given), worker_init_fn=start)
        super().__init__(loader)
        # Were it set sooner, PyTorch would wait 5 s for each worker at exit.
        self._persistent_workers = is_kept

    def are_alive(self) -> bool:
        return not self._shutdown and all(each.is_alive() for each in self._workers)

    def have_finished(self) -> bool:
        """Lightning takes an epoch's last batch, and does not ask for another."""
        return not self._task_info and not self._tasks_outstanding

    def ask_for_changes(self) -> None:
        self._ask(_change)

    def renew(self, epoch: Any) -> str:
        """Seeds the workers for an epoch, or says why they cannot serve it."""
        vars(self).update(vars(epoch), _persistent_workers=True)
        self._ask(_renew, epoch._base_seed)
        return self.answer()

    def begin(self, loader: Any) -> None:
        self._reset(loader, first_iter=True)

    def _ask(self, function: Callable[..., str], *arguments: object) -> None:
        for queue in self._index_queues:
            queue.put(Call(_echoed, function, *arguments))

    def answer(self) -> str:
        """The first objection of any worker. Batches that a `break` left behind are dropped."""
        answers: list[str] = []
        while len(answers) < len(self._workers):
            try:
                index, _ = self._get_data()
            except RuntimeError:
                return "a worker did not answer"
            if isinstance(index, worker._ResumeIteration):
                answers.append(str(index.seed))
        return next(filter(None, answers), "")

    def _shutdown_workers(self) -> None:
        """A forked process has a copy of this object, whose workers are not its own to end."""
        if self.pid == os.getpid() and hasattr(self, "_shutdown"):
            super()._shutdown_workers()


# The rest runs in a worker.

_functions: dict[str, Any] = {}
_first: State | str = ""
"""The state with which this worker began, or why it cannot serve another epoch."""


def _start(collate_fn: Any, worker_init_fn: Any, index: int) -> None:
    global _first
    info: Any = worker.get_worker_info()
    _functions.update(collate_fn=collate_fn, worker_init_fn=worker_init_fn)
    try:
        _check_seeding(info)
        _first = _state()
    except Unsupported as error:
        _first = str(error)
    if worker_init_fn is not None:
        worker_init_fn(index)


def _state() -> State:
    info: Any = worker.get_worker_info()
    return State({"dataset": info.dataset, **_functions})


def _echoed(function: Callable[..., Any], *arguments: object) -> object:
    try:
        answer = function(*arguments)
    except Exception as error:
        answer = str(error) if isinstance(error, Unsupported) else f"a worker raised {error!r}"
    return worker._ResumeIteration(answer)


def _change() -> str:
    if isinstance(_first, str):
        return _first
    name = _state().change_since(_first)
    return name and f"{name} changes in the workers"


def _renew(base_seed: int) -> str:
    info: Any = worker.get_worker_info()
    _seed(base_seed, info.id)
    object.__setattr__(info, "seed", base_seed + info.id)
    if _functions["worker_init_fn"] is not None:
        _functions["worker_init_fn"](info.id)
    return ""


def _numpy_random() -> Any:
    return importlib.import_module("numpy.random") if vars(worker)["HAS_NUMPY"] else None


def _seed(base_seed: int, index: int) -> None:
    random.seed(base_seed + index)
    torch.manual_seed(base_seed + index)
    if numpy := _numpy_random():
        numpy.seed(worker._generate_state(base_seed, index))


def _check_seeding(info: Any) -> None:
    """PyTorch has just seeded this worker, so `_seed` must change nothing."""
    numpy = _numpy_random()

    def states() -> tuple[Any, ...]:
        return random.getstate(), torch.get_rng_state(), numpy and numpy.get_state()

    before = states()
    try:
        _seed(info.seed - info.id, info.id)
        is_same = not State({"seeds": states()}).change_since(State({"seeds": before}))
    except (AttributeError, TypeError):
        is_same = False
    if not is_same:
        random.setstate(before[0])
        torch.set_rng_state(before[1])
        if numpy:
            numpy.set_state(before[2])
        raise Unsupported("this PyTorch seeds its workers in a way that the rule does not know")
