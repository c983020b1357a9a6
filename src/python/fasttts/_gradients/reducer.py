"""The mean of the ranks' gradients, sent in buckets while backward is still running."""

import contextlib
import functools
import itertools
import math
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from fasttts import _native
from fasttts._binding import call
from fasttts._checks import REAL, Check
from fasttts._gradients.messages import CAPACITY, Messenger
from fasttts._gradients.stopwatch import Stopwatch

_serials: weakref.WeakKeyDictionary[Any, Iterator[int]] = weakref.WeakKeyDictionary()


class ReducerStatistics(NamedTuple):
    """`exposed_seconds` is the time not hidden behind backward. A GPU's lags by a step or so."""

    passes: int
    bytes_sent: int
    exposed_seconds: float


class Reducer:
    """Averages gradients over the ranks of `torch.distributed`, in place of its model wrapper.

    Make one for each optimizer, in the same order on every rank. Only a backward pass inside `sync`
    is sent. With no process group, or a world of one, it does nothing.

    If a peer dies or stalls past the group's time-out, or the ranks differ, it raises
    `RuntimeError` and sets the gradients to None. On a GPU the error may come from a later call,
    and until then the gradients are NaN.

    Args:
        parameters: All on one device, and of one dtype. Those that need no gradient are only
            broadcast.
        group: None is the default process group.
        transport: `torch.float16` or `torch.bfloat16`, to send half the bytes.
        broadcast: Whether to give every rank the parameters of the group's first, now.
        bucket_bytes: A bucket is closed once it has this many, and the first at
            `first_bucket_bytes`.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        *,
        group: Any = None,
        transport: torch.dtype | None = None,
        broadcast: bool = True,
        bucket_bytes: int = 25 << 20,
        first_bucket_bytes: int = 1 << 20,
    ) -> None:
        check = Check("Reducer")
        every = list({id(parameter): parameter for parameter in parameters}.values())
        self._parameters = [parameter for parameter in every if parameter.requires_grad]
        kinds = {(parameter.dtype, parameter.device) for parameter in self._parameters}
        if len(kinds) != 1:
            raise check.error(f"the parameters to train must be of one kind, and not {kinds or 0}")
        ((dtype, self._device),) = kinds
        check.choice("the parameters' dtype", dtype, REAL)
        check.choice("transport", transport, (None, *REAL))
        check.count("bucket_bytes", bucket_bytes)
        check.count("first_bucket_bytes", first_bucket_bytes)

        self._passes = self._bytes_sent = 0
        self._stopwatch = Stopwatch(self._device)
        self._is_armed = self._has_failed = False
        grouped = dist.is_available() and dist.is_initialized()
        self._ranks = dist.get_world_size(group) if grouped else 1
        if self._ranks == 1:
            return

        self._group = group or dist.group.WORLD
        self._lay_out(dtype, transport or dtype, first_bucket_bytes, bucket_bytes)
        serial = next(_serials.setdefault(self._group, itertools.count()))
        model = [(tuple(each.shape), each.dtype, each.requires_grad) for each in every]
        self._name = serial, self._schedule.fingerprint()
        self._messenger = Messenger(self._group, self._device)
        with self._guarded():
            nothing = torch.zeros(0, device=self._device)
            sent = self._messenger.send(nothing, self._name, model, transport, broadcast)
            self._messenger.receive(*sent)
            self._messenger.raise_if_broken(waits=True)
            for parameter in every if broadcast else ():
                self._broadcast(parameter.detach())

        # The hooks must not keep this object, and its buckets, alive.
        hook = functools.partial(_on_gradient, weakref.ref(self))
        for index, parameter in enumerate(self._parameters):
            handle = parameter.register_post_accumulate_grad_hook(functools.partial(hook, index))
            weakref.finalize(self, handle.remove)

    @contextlib.contextmanager
    def sync(self, weight: Tensor | float = 1.0, *, step: int = 0) -> Iterator[None]:
        """Put one backward pass inside. After it, each `.grad` is the mean over the ranks.

        That is the sum of `weight` times `.grad`, over the sum of the weights. So for a loss that
        is a mean over frames, give the frames: a number, or a tensor of one element on the device.
        A rank whose weight is 0 adds nothing, even NaN. To accumulate, run the earlier passes
        outside. A parameter with no gradient counts as zeros. If `step` differs between ranks, that
        is an error.
        """
        check = Check("Reducer.sync")
        if self._is_armed:
            raise check.error("it is already inside sync", RuntimeError)
        own = self._packed(check, [weight])
        if not isinstance(weight, Tensor) and not 0 <= weight < math.inf:
            raise check.error(f"weight is {weight}, but must be finite and not negative")
        if self._ranks > 1:
            with self._guarded():
                self._schedule.begin()
                self._works: list[Any] = []
                self._weights = own.float()
                self._message = self._messenger.send(own, self._name, self._passes, int(step))
                self._is_armed = True
                yield
                self._finish()
        else:
            yield
        self._passes += 1

    def sum(self, values: Mapping[str, Tensor | float]) -> dict[str, Tensor]:
        """Each scalar's sum over the ranks, as float64 on the device. 96 go in one message.

        It is for losses to log, and for the counts that a loss with several denominators needs
        before its backward pass.
        """
        check = Check("Reducer.sum")
        if self._is_armed:
            raise check.error("call it outside sync", RuntimeError)
        names = sorted(values)
        sums = self._packed(check, [values[name] for name in names])
        if self._ranks > 1:
            with self._guarded():
                for part in sums.split(CAPACITY):
                    sent = self._messenger.send(part, self._name, self._passes, names)
                    part.copy_(self._messenger.receive(*sent)[: len(part)])
        found = dict(zip(names, sums, strict=True))
        return {name: found[name] for name in values}

    def statistics(self) -> ReducerStatistics:
        return ReducerStatistics(self._passes, self._bytes_sent, self._stopwatch.seconds())

    def _lay_out(self, dtype: torch.dtype, transport: torch.dtype, *bucket_bytes: int) -> None:
        sizes = [parameter.numel() for parameter in self._parameters]
        limits = (max(1, size // dtype.itemsize) for size in bucket_bytes)
        self._schedule = schedule = _native.BucketSchedule(sizes, *limits)
        self._flat = torch.zeros(schedule.size(), dtype=dtype, device=self._device)
        self._wire = self._flat.to(transport)
        cuts = [schedule.size_of(bucket) for bucket in range(schedule.count())]
        self._buckets = list(zip(self._flat.split(cuts), self._wire.split(cuts), strict=True))
        self._members: list[list[tuple[Tensor, Tensor]]] = [[] for _ in cuts]
        for index, parameter in enumerate(self._parameters):
            strides = torch.empty_like(parameter, device="meta").stride()
            view = self._flat.as_strided(parameter.shape, strides, schedule.offset_of(index))
            self._members[schedule.bucket_of(index)].append((parameter, view))

    def _broadcast(self, tensor: Tensor) -> None:
        dense = tensor.contiguous()
        dist.broadcast(dense, dist.get_global_rank(self._group, 0), self._group)
        tensor.copy_(dense)

    def _packed(self, check: Check, scalars: list[Tensor | float]) -> Tensor:
        """Numbers are filled in on the device, since an upload would wait for it."""
        packed = torch.empty(len(scalars), dtype=torch.float64, device=self._device)
        for place, scalar in zip(packed, scalars, strict=True):
            if isinstance(scalar, Tensor) and scalar.numel() != 1:
                raise check.error(f"a tensor has shape {list(scalar.shape)}, but must be a scalar")
            place.fill_(scalar.detach().reshape(()) if isinstance(scalar, Tensor) else scalar)
        return packed

    @torch.no_grad()
    def _send(self, buckets: int) -> None:
        for bucket in range(len(self._works), buckets):
            if bucket == 0:
                with self._stopwatch:
                    total = self._messenger.receive(*self._message)[:1]
                self._weights = torch.cat([self._weights, total.float()])
            views, gradients = [], []
            for parameter, view in self._members[bucket]:
                if parameter.grad is None:
                    view.zero_()
                elif parameter.grad is not view:
                    views.append(view)
                    gradients.append(parameter.grad)
                parameter.grad = view
            if views:
                torch._foreach_copy_(views, gradients)
            values, wire = self._buckets[bucket]
            call(_native.rescale, self._device, values, wire, self._weights)
            self._works.append(dist.all_reduce(wire, group=self._group, async_op=True))
            self._bytes_sent += wire.nbytes

    def _finish(self) -> None:
        self._send(len(self._buckets))
        with self._stopwatch:
            for work in self._works:
                work.wait()
        if self._wire is not self._flat:
            call(_native.rescale, self._device, self._wire, self._flat, None)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """After any exception the ranks are out of step, and buckets may still be in flight."""
        if self._has_failed:
            raise Check("Reducer").error("an earlier call failed: restart every rank", RuntimeError)
        try:
            yield
        except BaseException as error:
            self._has_failed = True
            for parameter in self._parameters:
                parameter.grad = None
            if isinstance(error, RuntimeError) and "gloo/transport" in str(error):
                complaint = f"a peer has died, or stalled past the time-out: {error}"
                raise Check("Reducer").error(complaint, RuntimeError) from error
            raise
        finally:
            self._is_armed = False


def _on_gradient(reference: "weakref.ref[Reducer]", index: int, _: Tensor) -> None:
    reducer = reference()
    if reducer is not None and reducer._is_armed:
        reducer._send(reducer._schedule.mark_ready(index))
