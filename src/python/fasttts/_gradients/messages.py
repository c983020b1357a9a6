"""Small messages between ranks, which also show whether the ranks are in step."""

import itertools
import weakref
import zlib
from collections.abc import Callable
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

    def send(self, group: Any, values: Tensor, *call: object) -> Callable[[], Tensor]:
        """Returns a function that gives the sums, or raises `RuntimeError` if the ranks differ."""
        signature = zlib.crc32(repr((len(values), call)).encode())
        bounds = torch.tensor([signature, -signature], device="cpu")
        message = torch.nn.functional.pad(values.double(), (0, CAPACITY - len(values)))
        compared = dist.all_reduce(bounds, dist.ReduceOp.MAX, self._hosts or group, async_op=True)
        summed = dist.all_reduce(message, group=group, async_op=True)

        def receive() -> Tensor:
            compared.wait()
            summed.wait()
            if bounds.tolist() != [signature, -signature]:
                raise Check("Reducer").error(_DISAGREEMENT, RuntimeError)
            return message[: len(values)]

        return receive


def messenger_of(group: Any, device: torch.device) -> Messenger:
    """Reducers on one group share it."""
    if group not in _messengers:
        _messengers[group] = Messenger(group, device)
    return _messengers[group]


_messengers: weakref.WeakKeyDictionary[Any, Messenger] = weakref.WeakKeyDictionary()
_DISAGREEMENT = (
    "the ranks made different calls: one has another model or options, or they are out of step"
)
