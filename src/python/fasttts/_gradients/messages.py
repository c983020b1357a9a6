"""Small messages between ranks, which also show whether the ranks are in step.

They go through the user's own group, at points of the program that every rank passes in order.
"""

import collections
import zlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fasttts._checks import Check
from fasttts._plain import contents_of

CAPACITY = 96
"""How many values fit in a message. Each is padded to this, since unequal collectives may hang."""


class Messenger:
    """Sums values over a group, together with a checksum of the call that each rank is making.

    If the checksums differ, a CPU raises an error at once. A GPU's host must not wait, so there the
    sums become NaN, and the error comes from the first call after the GPU has compared them.
    """

    def __init__(self, group: Any) -> None:
        self._group = group
        self._pending: collections.deque[tuple[Tensor, torch.cuda.Event]] = collections.deque()

    def send(self, values: Tensor, *call: object) -> "Message":
        self.check()
        checksum = zlib.crc32(repr((len(values), call)).encode())
        sums = torch.nn.functional.pad(values.double(), (0, CAPACITY + 1 - len(values)))
        sums[-1].fill_(checksum)
        work = dist.all_reduce(sums, group=self._group, async_op=True)
        return Message(self, work, sums[: len(values)], sums[-1], checksum * self._group.size())

    def check(self) -> None:
        while self._pending and self._pending[0][1].query():
            _require_agreement(self._pending.popleft()[0])

    def verify(self, sums: Tensor, agrees: Tensor) -> Tensor:
        if agrees.is_cpu:
            _require_agreement(agrees)
            return sums
        self._pending.append((agrees.to("cpu", non_blocking=True), torch.cuda.Event()))
        self._pending[-1][1].record(torch.cuda.current_stream(agrees.device))
        return sums.masked_fill(~agrees, torch.nan)


class Message:
    def __init__(
        self, messenger: Messenger, work: Any, sums: Tensor, checksums: Tensor, expected: int
    ) -> None:
        self._messenger, self._work = messenger, work
        self._sums, self._checksums, self._expected = sums, checksums, expected

    def sums(self) -> Tensor:
        self._work.wait()
        return self._messenger.verify(self._sums, self._checksums == self._expected)


def _require_agreement(agrees: Tensor) -> None:
    """Raises an error unless the ranks agree.

    The flag is read from memory directly, since `diagnose` would count `bool(agrees)` as a wait for
    the GPU.
    """
    if contents_of(agrees) != b"\x01":
        complaint = (
            "the ranks made different calls: one has another model or options, or they are out of"
            " step"
        )
        raise Check("Reducer").error(complaint, RuntimeError)
