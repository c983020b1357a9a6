"""Keeps a check from disturbing the training run in which it happens."""

import contextlib
import io
import logging
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from fasttts._precision import without_tf32


class _Checking(threading.local):
    is_active = False
    """Whether this thread is in a check, whose calls are not counted."""
    runs_originals = False
    """Whether every site must decline, so that the trainer's own code runs at every depth."""


checking = _Checking()


@contextlib.contextmanager
def running_originals(flag: bool = True) -> Iterator[None]:
    was, checking.runs_originals = checking.runs_originals, flag
    try:
        yield
    finally:
        checking.runs_originals = was


class Draw:
    """Makes probes on one device. They are the same each time, and use no global generator."""

    def __init__(self, device: torch.device, widens: bool) -> None:
        self.device, self._widens = device, widens
        self._generator = torch.Generator().manual_seed(0)

    def dtype(self, like: Tensor) -> torch.dtype:
        """The type for a probe that stands for this tensor. The strict pass is in float32."""
        return torch.float32 if self._widens and like.is_floating_point() else like.dtype

    def normal(self, *shape: int) -> Tensor:
        """Standard normal values, in float32 on the CPU."""
        return torch.empty(shape, dtype=torch.float32, device="cpu").normal_(
            generator=self._generator
        )

    def like(self, like: Tensor, values: Any, has_gradient: bool = False) -> Tensor:
        """A new tensor of these values, on the device of the one that it stands for."""
        probe = torch.as_tensor(values).detach().to(like.device, self.dtype(like), copy=True)
        return probe.requires_grad_(has_gradient and probe.is_floating_point())


class RandomState:
    """The state of every global generator: PyTorch's, Python's and NumPy's."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._numpy = device, sys.modules.get("numpy.random")
        self._states = self._current()

    def _current(self) -> tuple[Any, ...]:
        on_gpu = torch.cuda.get_rng_state(self._device) if self._device.type == "cuda" else None
        of_numpy = self._numpy and self._numpy.get_state()
        return torch.get_rng_state(), on_gpu, random.getstate(), of_numpy

    def has_changed(self) -> bool:
        return _comparable(self._current()) != _comparable(self._states)

    def restore(self) -> None:
        on_cpu, on_gpu, of_python, of_numpy = self._states
        torch.set_rng_state(on_cpu)
        random.setstate(of_python)
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu, self._device)
        if self._numpy:
            self._numpy.set_state(of_numpy)


def _comparable(states: tuple[Any, ...]) -> list[object]:
    parts = [*states[:3], *(states[3] or ())]
    return [part.tolist() if hasattr(part, "tolist") else part for part in parts]


_lock = threading.RLock()


@contextlib.contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Gives a check gradients and full precision, and hides it from the run and its profilers."""
    with _lock, contextlib.ExitStack() as undo:
        undo.callback(setattr, checking, "is_active", checking.is_active)
        checking.is_active = True
        undo.enter_context(_disable_current_modes())
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        # Activation checkpointing counts the tensors that are saved, and must not see these.
        undo.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x))
        # Autocast would keep a weight's copy, whose graph the check's backward pass has used.
        undo.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        undo.enter_context(torch.autograd.set_detect_anomaly(False))
        undo.callback(RandomState(device).restore)
        # Trainers complain of loud samples, which some probes have.
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        if device.type == "cuda":
            undo.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
            torch.cuda.set_sync_debug_mode(0)
            undo.enter_context(without_tf32())
        yield
