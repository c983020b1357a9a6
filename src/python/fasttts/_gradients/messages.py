"""Small messages between ranks, which also show whether the ranks are in step."""

import zlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

CAPACITY = 96
"""The values in a message. All have one size, since Gloo aborts the process if sizes differ."""

_BITS = 32
DISAGREEMENT = (
    "fasttts.Reducer: the ranks made different calls: one has another model or options, or they are"
    " out of step"
)


class Messenger:
    """Sums values over the ranks, with a bit for each bit of what the call is.

    If every rank made the same call, each bit's sum is 0 or the number of ranks. On a GPU the host
    learns that later, and until then the sums are NaN.
    """

    def __init__(self, group: Any, device: torch.device) -> None:
        self._group = group
        self._ranks = dist.get_world_size(group)
        self._shifts = torch.arange(_BITS, device=device)
        self._broken = torch.zeros((), dtype=torch.bool, device=device)
        on_gpu = device.type == "cuda"
        self._seen = torch.zeros((), dtype=torch.bool, pin_memory=True) if on_gpu else self._broken

    def send(self, values: Tensor, *call: object) -> tuple[Tensor, Any]:
        message = values.new_zeros(_BITS + CAPACITY, dtype=torch.float64)
        signature = zlib.crc32(repr((len(values), call)).encode())
        message[:_BITS] = (signature >> self._shifts) & 1
        message[_BITS : _BITS + len(values)] = values
        return message, dist.all_reduce(message, group=self._group, async_op=True)

    def receive(self, message: Tensor, work: Any) -> Tensor:
        """Returns [CAPACITY] of float64. Raises `RuntimeError` if the ranks are known to differ."""
        work.wait()
        self._broken |= (message[:_BITS] % self._ranks).any()
        self._seen.copy_(self._broken, non_blocking=True)
        self.raise_if_broken()
        return message[_BITS:].masked_fill(self._broken, torch.nan)

    def raise_if_broken(self, waits: bool = False) -> None:
        if self._broken if waits else self._seen:
            raise RuntimeError(DISAGREEMENT)
