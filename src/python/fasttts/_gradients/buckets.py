"""Copies gradients into flat buckets, scaled by this rank's share of the total weight."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._calling import call


class Buckets:
    """Flat buffers for the all-reduce. After a pass, each `.grad` is a view of one of them.

    The methods' `weights` holds this rank's weight and the sum of all ranks' weights. A GPU gathers
    a bucket in one fused copy. The CPU copies each gradient as it arrives, while it is in the
    cache, and so that its memory can be reused for the next.
    """

    def __init__(self, parameters: list[Tensor], transport: torch.dtype, *limits: int) -> None:
        self._parameters = parameters
        sizes = [parameter.numel() for parameter in parameters]
        elements = (max(1, limit // parameters[0].itemsize) for limit in limits)
        self._schedule = schedule = _native.BucketSchedule(sizes, *elements)
        self.fingerprint: int = schedule.fingerprint()

        self._flat = parameters[0].new_zeros(schedule.size())
        self._transported = self._flat.to(transport)
        bucket_sizes = [schedule.size_of(bucket) for bucket in range(schedule.count())]
        self._buckets = list(
            zip(self._flat.split(bucket_sizes), self._transported.split(bucket_sizes), strict=True)
        )
        self._members: list[list[int]] = [[] for _ in bucket_sizes]
        self._views: list[tuple[Tensor, Tensor]] = []
        for index, parameter in enumerate(parameters):
            strides = torch.empty_like(parameter, device="meta").stride()
            place = parameter.shape, strides, schedule.offset_of(index)
            self._views.append(
                (self._flat.as_strided(*place), self._transported.as_strided(*place))
            )
            self._members[schedule.bucket_of(index)].append(index)
        self._version = self._flat._version
        self.begin()

    def begin(self) -> None:
        self._schedule.begin()
        self._taken: set[int] = set()
        self._closed = 0

    def take(self, index: int, weights: Tensor) -> list[Tensor]:
        """Takes a gradient that is complete, and returns the buckets that may now be sent."""
        ready = self._schedule.mark_ready(index)
        if self._flat.is_cpu:
            self._take_one(index, weights)
        return self._close(ready, weights)

    def take_rest(self, weights: Tensor) -> list[Tensor]:
        return self._close(len(self._buckets), weights)

    def end(self) -> None:
        """Converts the sums to the parameters' dtype. Call it once every bucket has been summed."""
        if self._transported is not self._flat:
            _rescale(self._transported, self._flat, None)
        self._version = self._flat._version

    def were_written(self) -> bool:
        """Whether a `.grad` was set by hand since the last pass. It may wait for the device."""
        pairs = zip(self._parameters, self._views, strict=True)
        if any(p.grad is not None and p.grad is not view for p, (view, _) in pairs):
            return True
        return self._flat._version != self._version and bool(self._flat.any())

    def _close(self, end: int, weights: Tensor) -> list[Tensor]:
        buckets, self._closed = range(self._closed, end), end
        for bucket in buckets:
            if self._flat.is_cpu:
                for index in set(self._members[bucket]) - self._taken:
                    self._take_one(index, weights)
            else:
                self._copy_in(self._members[bucket])
                _rescale(*self._buckets[bucket], weights)
        return [self._buckets[bucket][1] for bucket in buckets]

    def _take_one(self, index: int, weights: Tensor) -> None:
        parameter, (view, transported) = self._parameters[index], self._views[index]
        gradient = parameter.grad
        if gradient is None or gradient.is_sparse or gradient.stride() != view.stride():
            self._copy_in([index])
            gradient = view
        _rescale(gradient, transported, weights)
        parameter.grad = view
        self._taken.add(index)

    @torch.no_grad()
    def _copy_in(self, indices: list[int]) -> None:
        views, gradients = [], []
        for index in indices:
            parameter, view = self._parameters[index], self._views[index][0]
            if parameter.grad is None:
                view.zero_()
            elif parameter.grad is not view:
                views.append(view)
                gradients.append(parameter.grad.to_dense())
            parameter.grad = view
        if views:
            torch._foreach_copy_(views, gradients)


def _rescale(source: Tensor, target: Tensor, weights: Tensor | None) -> None:
    call(_native.rescale, target.device, source, target, weights)
