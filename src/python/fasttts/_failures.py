"""Warns of the items that a call has left as zeros, if its caller does not take the status."""

import atexit
import collections
import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, ParamSpec, Protocol, cast, overload

import torch
from torch import Tensor

from fasttts._graphs.scope import current
from fasttts._status import Status

P = ParamSpec("P")


class OptionalStatus(Protocol[P]):
    """A function that returns a tensor, or with `return_status=True` the tensor and a status."""

    __name__: str

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, *args: Any, return_status: Literal[True], **kwargs: Any
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(self, *args: Any, return_status: Literal[False], **kwargs: Any) -> Tensor: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, *args: Any, return_status: bool, **kwargs: Any
    ) -> Tensor | tuple[Tensor, Tensor]: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...


def optional_status(function: Callable[P, Tensor | tuple[Tensor, Tensor]]) -> OptionalStatus[P]:
    """Gives a function those overloads for type checkers, and changes nothing at run time."""
    return cast("OptionalStatus[P]", function)


_NO_WARNING = Status.EMPTY, Status.BAD_SCORE
"""These need no warning: zeros are right for an empty item, and a bad score shows as NaN."""


class Statuses(NamedTuple):
    """The status codes of one call, starting at item `first`. The `quiet` ones draw no warning."""

    operation: str
    codes: Tensor
    quiet: Collection[Status] = ()
    first: int = 0


class Mailbox:
    """Carries one stream's statuses to the host, which never waits for them.

    One copy is in flight at a time, into `pinned`. It is complete once `event` is done.
    """

    def __init__(self, pinned: Tensor, event: Any) -> None:
        self._pinned = pinned
        self._event = event
        self._waiting: collections.deque[Statuses] = collections.deque()
        self._sent: list[Statuses] = []

    def post(self, statuses: Statuses) -> None:
        room, codes = len(self._pinned), statuses.codes
        for first in range(0, len(codes), room):
            self._waiting.append(statuses._replace(codes=codes[first : first + room], first=first))
        if self._event.query():
            self._deliver()
            self._send()

    def drain(self) -> None:
        """Waits for the GPU, and reports all that is left."""
        self._event.synchronize()
        self._deliver()
        if self._waiting and self._waiting[0].codes.is_cuda:
            torch.cuda.synchronize(self._waiting[0].codes.device)
        while self._waiting:
            _warn(self._waiting.popleft())

    def _deliver(self) -> None:
        while self._sent:
            _warn(self._sent.pop(0))

    def _send(self) -> None:
        used = 0
        while self._waiting and used + len(self._waiting[0].codes) <= len(self._pinned):
            statuses = self._waiting.popleft()
            destination = self._pinned[used : used + len(statuses.codes)]
            destination.copy_(statuses.codes, non_blocking=True)
            self._sent.append(statuses._replace(codes=destination))
            used += len(destination)
        self._event.record()


_mailboxes: dict[torch.cuda.Stream, Mailbox] = {}
_lock = threading.Lock()


def report(operation: str, status: Tensor, quiet: Collection[Status] = _NO_WARNING) -> None:
    """Warns at once on the CPU, and later on a GPU.

    In one of our own graphs, each replay reports. Anyone else's graph cannot.
    """
    if status.is_cpu:
        if any(status.tolist()):
            _warn(Statuses(operation, status, quiet))
        return
    if current.scope:
        current.scope.statuses.append((operation, status, quiet))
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
        _mailboxes[stream].post(Statuses(operation, status, quiet))


def _warn(statuses: Statuses) -> None:
    failures = [
        f"item {item}: {Status(code).description}"
        for item, code in enumerate(statuses.codes.tolist(), statuses.first)
        if code and code not in statuses.quiet
    ]
    if failures:
        message = f"fasttts.{statuses.operation} returned zeros for " + "; ".join(failures)
        warnings.warn(message, RuntimeWarning, stacklevel=1)
