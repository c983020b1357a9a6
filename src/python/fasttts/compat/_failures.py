"""Warns of failed items, for functions whose originals have no status to return."""

import atexit
import collections
import threading
import warnings
from typing import Any

import torch
from torch import Tensor

from fasttts._status import Status


class Mailbox:
    """Carries one stream's statuses to the host, which never waits for them.

    One copy is in flight at a time, into `pinned`. It has landed once `event` is done.
    """

    def __init__(self, pinned: Tensor, event: Any) -> None:
        self._pinned = pinned
        self._event = event
        self._waiting: collections.deque[tuple[int, Tensor]] = collections.deque()
        self._sent: list[tuple[int, Tensor]] = []

    def post(self, status: Tensor) -> None:
        room = len(self._pinned)
        self._waiting.extend((i, status[i : i + room]) for i in range(0, len(status), room))
        if self._event.query():
            self._deliver()
            self._send()

    def drain(self) -> None:
        """Waits for the GPU, and reports all that is left."""
        self._event.synchronize()
        self._deliver()
        if self._waiting and self._waiting[0][1].is_cuda:
            torch.cuda.synchronize(self._waiting[0][1].device)
        while self._waiting:
            _warn(*self._waiting.popleft())

    def _deliver(self) -> None:
        while self._sent:
            _warn(*self._sent.pop(0))

    def _send(self) -> None:
        used = 0
        while self._waiting and used + len(self._waiting[0][1]) <= len(self._pinned):
            first, status = self._waiting.popleft()
            landing = self._pinned[used : used + len(status)]
            self._sent.append((first, landing.copy_(status, non_blocking=True)))
            used += len(status)
        self._event.record()


_mailboxes: dict[torch.cuda.Stream, Mailbox] = {}
_lock = threading.Lock()


def report(status: Tensor) -> None:
    """Warns at once on the CPU, and later on a GPU. A captured graph cannot report."""
    if status.is_cpu:
        _warn(0, status)
        return
    with _lock, torch.cuda.device(status.device):
        if torch.cuda.is_current_stream_capturing():
            return
        stream = torch.cuda.current_stream()
        if stream not in _mailboxes:
            with torch.inference_mode(False):
                pinned = torch.empty(4096, dtype=torch.int32, device="cpu", pin_memory=True)
            _mailboxes[stream] = Mailbox(pinned, torch.cuda.Event())
            atexit.register(_mailboxes[stream].drain)
        _mailboxes[stream].post(status)


def _warn(first: int, status: Tensor) -> None:
    failures = [
        f"item {item}: {Status(code).description}"
        for item, code in enumerate(status.tolist(), first)
        if code
    ]
    if failures:
        message = "fasttts: maximum_path returned zeros for " + "; ".join(failures)
        warnings.warn(message, RuntimeWarning, stacklevel=1)
