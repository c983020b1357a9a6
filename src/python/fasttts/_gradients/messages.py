"""Small messages between ranks, which also show whether the ranks are in step."""

import itertools
import weakref
import zlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fasttts._checks import Check

CAPACITY = 96
"""The values in a message. All have one size, since Gloo aborts the process if sizes differ."""


class Messenger:
    """Sums values over a group, and compares what each rank takes the call to be.

    Hosts compare that among themselves, by Gloo, so they know before a bucket goes, and never wait
    for a GPU to tell them.
    """

    def __init__(self, group: Any, device: torch.device) -> None:
        self.serials = itertools.count()
        self._hosts = None
        if "gloo" not in dist.get_backend(group):
            options = getattr(group._get_backend(device), "options", None)
            self._hosts = dist.new_group(
                dist.get_process_group_ranks(group),
                getattr(options, "_timeout", None),
                "gloo",
                use_local_synchronization=group is not dist.group.WORLD,
            )

    def send(self, group: Any, values: Tensor, *call: object) -> "Message":
        return Message(group, self._hosts or group, values, call)


class Message:
    def __init__(self, group: Any, hosts: Any, values: Tensor, call: object) -> None:
        self._count = len(values)
        self._signature = zlib.crc32(repr((self._count, call)).encode())
        self._bounds = torch.tensor([self._signature, -self._signature], device="cpu")
        self._sums = torch.nn.functional.pad(values.double(), (0, CAPACITY - self._count))
        self._compared = dist.all_reduce(self._bounds, dist.ReduceOp.MAX, hosts, async_op=True)
        self._summed = dist.all_reduce(self._sums, group=group, async_op=True)

    def has_arrived(self) -> bool:
        return bool(self._compared.is_completed())

    def sums(self) -> Tensor:
        """Raises `RuntimeError` if the ranks differ."""
        self._compared.wait()
        self._summed.wait()
        if self._bounds.tolist() != [self._signature, -self._signature]:
            raise Check("Reducer").error(_DISAGREEMENT, RuntimeError)
        return self._sums[: self._count]


def messenger_of(group: Any, device: torch.device) -> Messenger:
    """Reducers on one group share it."""
    if group not in _messengers:
        _messengers[group] = Messenger(group, device)
    return _messengers[group]


_messengers: weakref.WeakKeyDictionary[Any, Messenger] = weakref.WeakKeyDictionary()
_DISAGREEMENT = (
    "the ranks made different calls: one has another model or options, or they are out of step"
)
