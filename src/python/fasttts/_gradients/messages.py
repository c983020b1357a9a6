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
"""The values in a message. All have one size, since collectives of unequal sizes may hang."""


class Messenger:
    """Sums values over a group, with a checksum of what each rank takes the call to be.

    If the ranks differ, a CPU raises an error at once. A GPU's host must not wait, so there the
    sums become NaN, and the error comes from the first call after the GPU has found it.
    """

    def __init__(self, group: Any) -> None:
        self._group = group
        self._verdicts: collections.deque[tuple[Tensor, torch.cuda.Event]] = collections.deque()

    def send(self, values: Tensor, *call: object) -> "Message":
        self.check()
        checksum = zlib.crc32(repr((len(values), call)).encode())
        sums = torch.nn.functional.pad(values.double(), (0, CAPACITY + 1 - len(values)))
        sums[-1].fill_(checksum)
        work = dist.all_reduce(sums, group=self._group, async_op=True)
        return Message(self, work, sums[: len(values)], sums[-1], checksum * self._group.size())

    def check(self) -> None:
        while self._verdicts and self._verdicts[0][1].query():
            _require(self._verdicts.popleft()[0])

    def judge(self, sums: Tensor, agrees: Tensor) -> Tensor:
        if agrees.is_cpu:
            _require(agrees)
            return sums
        self._verdicts.append((agrees.to("cpu", non_blocking=True), torch.cuda.Event()))
        self._verdicts[-1][1].record(torch.cuda.current_stream(agrees.device))
        return sums.masked_fill(~agrees, torch.nan)


class Message:
    def __init__(
        self, messenger: Messenger, work: Any, sums: Tensor, checksums: Tensor, expected: int
    ) -> None:
        self._messenger, self._work = messenger, work
        self._sums, self._checksums, self._expected = sums, checksums, expected

    def sums(self) -> Tensor:
        self._work.wait()
        return self._messenger.judge(self._sums, self._checksums == self._expected)


def _require(agrees: Tensor) -> None:
    """It reads the byte beneath PyTorch, where `diagnose` would take it for a GPU's."""
    if contents_of(agrees) != b"\x01":
        complaint = (
            "the ranks made different calls: one has another model or options, or they are out of"
            " step"
        )
        raise Check("Reducer").error(complaint, RuntimeError)
