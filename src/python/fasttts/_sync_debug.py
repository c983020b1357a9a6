"""Finds out when the calling thread waits for a GPU, without disturbing other threads."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

WARNING = "called a synchronizing CUDA operation"
"""What PyTorch says of each wait in sync-debug mode."""

# Sync-debug mode says nothing of a wait for a whole device, or for an event.
_UNREPORTED = (
    (torch._C, "_cuda_synchronize"),
    (torch._C, "_accelerator_synchronizeDevice"),
    (torch.cuda.Event, "synchronize"),
)


@contextlib.contextmanager
def reporting_waits(on_wait: Callable[[], None]) -> Iterator[None]:
    """Calls `on_wait` for each wait of this thread, and of the backward passes that it starts.

    Sync-debug mode applies to the whole process, so its "error" setting would stop a loader's
    thread. This uses the "warn" setting, and drops the warnings of other threads.
    """
    if not torch.cuda.is_initialized():
        yield
        return
    owner = threading.current_thread()

    def report() -> None:
        if threading.current_thread() is owner or torch._C._current_graph_task_id() >= 0:
            on_wait()

    def reported(wait: Callable[..., object]) -> Callable[..., object]:
        def report_and_wait(*arguments: object) -> object:
            report()
            return wait(*arguments)

        return report_and_wait

    def show(message: Any, *rest: Any, **options: Any) -> None:
        if WARNING in str(message):
            report()
        else:
            show_others(message, *rest, **options)

    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        warnings.filterwarnings("always", f".*{WARNING}")
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        show_others, warnings.showwarning = warnings.showwarning, show
        for holder, name in _UNREPORTED:
            if hasattr(holder, name):
                undo.enter_context(mock.patch.object(holder, name, reported(getattr(holder, name))))
        undo.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("warn")
        yield
