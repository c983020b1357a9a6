"""Keeps NCCL's rule that all ranks issue their work in one order, across communicators too.

When a bucket becomes ready depends on which parameters a rank has used. So a bucket is sent during
the backward pass only if no other collective can still follow. That is so when no other reducer is
inside `sync`, and the pass has already issued as many other collectives, such as those of
`SyncBatchNorm`, as any earlier pass did.
"""

import torch

from fasttts._gradients.channels import other_collectives


class Order:
    def __init__(self, device: torch.device) -> None:
        # A GPU's first pass holds its buckets back while it counts the other collectives. Gloo's
        # groups are independent of each other, so a CPU's first pass may send at once.
        self._expected = 0 if device.type == "cpu" else None
        self._start = 0
        self._is_alone = False

    def begin(self) -> None:
        _in_sync.append(self)
        for each in _in_sync:
            each._is_alone = len(_in_sync) == 1
        self._start = other_collectives()

    def may_send(self) -> bool:
        if not self._is_alone or self._expected is None:
            return False
        return self._expected == 0 or other_collectives() - self._start >= self._expected

    def end(self) -> None:
        _in_sync.remove(self)
        if self._is_alone:
            self._expected = max(self._expected or 0, other_collectives() - self._start)


_in_sync: list[Order] = []
