"""Averages gradients over the ranks, with four operators for each bucket."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fasttts import _native

_FIRST_BUCKET_BYTES = 1 << 20
_OUT_OF_STEP = (
    'The rule "ddp" of fasttts.patch sends nothing in a backward pass that gives a network no'
    ' gradient, but such a pass gave it one on another rank. Use patch(skip="ddp").'
)


class Exchange:
    """Buckets go through the wrapper's own group, in one order on every rank.

    A bucket is a copy that lasts for one pass, so each `.grad` stays the tensor that it was.
    """

    def __init__(self, parameters: list[Tensor], wrapper: Any) -> None:
        self._parameters, self._device = parameters, parameters[0].device
        self._group = wrapper.process_group
        most = wrapper.bucket_bytes_cap
        first = _FIRST_BUCKET_BYTES if wrapper.bucket_bytes_cap_default else most
        self._limits = [max(1, limit // parameters[0].itemsize) for limit in (first, most)]
        self._skipped = 0
        self._knows_order = False
        self._arrange(list(range(len(parameters))))
        self.begin()

    def _arrange(self, last_to_first: list[int]) -> None:
        sizes = [self._parameters[index].numel() for index in last_to_first]
        self._schedule = _native.BucketSchedule(sizes, *self._limits)
        self._positions = {index: position for position, index in enumerate(last_to_first)}
        self._buckets: list[list[int]] = [[] for _ in range(self._schedule.count())]
        for index, position in self._positions.items():
            self._buckets[self._schedule.bucket_of(position)].append(index)

    def begin(self) -> None:
        self._schedule.begin()
        self._ready = 0
        self._sent: list[tuple[list[Tensor], Tensor, Any]] = []

    def mark_ready(self, index: int) -> None:
        self._ready = self._schedule.mark_ready(self._positions[index])

    def send_ready(self) -> None:
        for bucket in self._buckets[len(self._sent) : self._ready]:
            parameters = (self._parameters[index] for index in bucket)
            with torch.no_grad():
                gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
                flat = torch._utils._flatten_dense_tensors(gradients) / self._group.size()
            self._sent.append((gradients, flat, self._sum(flat)))

    def skip(self) -> None:
        self._skipped += 1

    @torch.no_grad()
    def finish(self, order: list[int], used: set[int] | None) -> None:
        """`order` is that in which the gradients came.

        A parameter that is in no rank's `used` keeps its `.grad`. None stands for all of them.
        """
        unused = set() if used is None else self._unused_everywhere(used)
        self._check_skipped()
        for bucket, (gradients, flat, work) in zip(self._buckets, self._sent, strict=True):
            work.wait()
            if flat.is_cuda:  # It was made on the stream of the gradients' nodes.
                flat.record_stream(torch.cuda.current_stream(self._device))
            means = torch._utils._unflatten_dense_tensors(flat, gradients)
            kept = [at for at, index in enumerate(bucket) if index not in unused]
            if kept:
                torch._foreach_copy_([gradients[at] for at in kept], [means[at] for at in kept])
            for at in kept:
                if self._parameters[bucket[at]].grad is None:
                    self._parameters[bucket[at]].grad = gradients[at]
        self._sent = []
        if not self._knows_order:
            self._learn_order(order)

    def _unused_everywhere(self, used: set[int]) -> set[int]:
        """As in PyTorch, only a rank that has unused parameters waits for the answer."""
        indices = range(len(self._parameters))
        counts = self._summed([index in used for index in indices])
        if len(used) == len(indices):
            return set()
        return {index for index, count in enumerate(counts.tolist()) if count == 0}

    def _check_skipped(self) -> None:
        """A rank that had skipped a pass alone would average gradients of different steps."""
        total = torch.full((1,), self._skipped, dtype=torch.int64, device=self._device)
        self._sum(total).wait()
        torch._assert_async(total == self._skipped * self._group.size(), _OUT_OF_STEP)

    def _learn_order(self, order: list[int]) -> None:
        """Fills later buckets in the order in which the first pass reached the parameters."""
        positions = sorted(range(len(order)), key=order.__getitem__)
        sums = self._summed(positions).tolist()
        self._arrange(sorted(range(len(order)), key=sums.__getitem__, reverse=True))
        self._knows_order = True

    def _summed(self, values: list[int]) -> Tensor:
        own = torch.tensor(values, dtype=torch.int32, device="cpu")
        total = own.to(self._device, non_blocking=True)
        self._sum(total).wait()
        return total

    def _sum(self, tensor: Tensor) -> Any:
        return dist.all_reduce(tensor, group=self._group, async_op=True)
