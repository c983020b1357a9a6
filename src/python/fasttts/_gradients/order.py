"""Keeps NCCL's rule that all ranks issue their work in one order, across communicators too.

When a bucket becomes ready depends on which parameters a rank has used. So a bucket goes during
the backward pass only if nothing else can come between: no other reducer is inside `sync`, and the
pass has issued as many other collectives, such as those of `SyncBatchNorm`, as any pass before it.
"""

import torch

from fasttts._gradients.channels import other_collectives


class Order:
    def __init__(self, device: torch.device) -> None:
        # Gloo's groups are independent, so a CPU's first pass need not be held to learn the number.
        self._expected = 0 if device.type == "cpu" else None
        self._start = 0
        self._is_alone = False

    def begin(self) -> None:
        _inside.append(self)
        for each in _inside:
            each._is_alone = len(_inside) == 1
        self._start = other_collectives()

    def lets_buckets_go(self) -> bool:
        if not self._is_alone or self._expected is None:
            return False
        return self._expected == 0 or other_collectives() - self._start >= self._expected

    def end(self) -> None:
        _inside.remove(self)
        if self._is_alone:
            self._expected = max(self._expected or 0, other_collectives() - self._start)


_inside: list[Order] = []
