"""The mean of the ranks' gradients, sent in buckets while backward is still running."""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from fasttts._checks import REAL, Check
from fasttts._gradients.buckets import Buckets
from fasttts._gradients.channels import Channel, channels_of
from fasttts._gradients.messages import CAPACITY, Messenger
from fasttts._gradients.models import Models
from fasttts._gradients.order import Order
from fasttts._gradients.stopwatch import Stopwatch
from fasttts._ranks import has_group, lacks_group


class ReducerStatistics(NamedTuple):
    """A reducer's totals so far.

    `exposed_seconds` is the time that the backward passes did not hide. On a GPU it lags by about a
    step.
    """

    passes: int
    bytes_sent: int
    exposed_seconds: float


class Reducer:
    """Averages gradients over the ranks of `torch.distributed`, with no wrapper around the model.

    It takes the place of `DistributedDataParallel`. Make one for each optimizer, in the same order
    on every rank. Only a backward pass inside `sync` is sent. With no process group, or with one
    rank, it does nothing.

    Its buckets go through a process group of its own, with the ranks and back end of `group`.

    If a peer dies or stalls past the group's time-out, or the ranks differ, it raises
    `RuntimeError` and sets the gradients to None. A GPU's host runs ahead, so there ranks that
    differ get NaN gradients, and the error from a later call. With NCCL a lost peer is left to
    PyTorch's watchdog, which by default ends the process.

    Args:
        parameters: All on one device, and of one dtype. Those that need no gradient are only
            broadcast.
        group: None is the default process group.
        transport: `torch.float16` or `torch.bfloat16`, to send half the bytes.
        broadcast: Whether to copy the first rank's parameters to the others when it is made.
        bucket_bytes: A bucket is closed once it holds this many bytes.
        first_bucket_bytes: The same limit for the first bucket.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        *,
        group: "dist.ProcessGroup | None" = None,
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
        self._is_in_sync = self._has_failed = self._has_new_gradients = False
        self._channel: Channel | None = None
        if lacks_group():
            raise check.error("WORLD_SIZE is set: call init_process_group first", RuntimeError)
        self._all_parameters, self._kinds = every, _kinds_of(every)
        self._ranks = dist.get_world_size(group) if has_group() else 1
        if self._ranks == 1:
            return

        self._group: Any = group or dist.group.WORLD
        self._buckets = Buckets(
            self._parameters, transport or dtype, first_bucket_bytes, bucket_bytes
        )
        model = [(tuple(each.shape), each.dtype, each.requires_grad) for each in every]
        channels, self._messenger = channels_of(self._group), Messenger(self._group)
        self._name = next(channels.serials), self._buckets.fingerprint
        self._order, self._models = Order(self._device), Models(self._parameters)
        with self._guarded():
            one = torch.ones(1, device=self._device)
            self._messenger.send(one, self._name, model, transport, broadcast).sums()
            if self._device.type == "cuda":
                torch.cuda.current_stream(self._device).synchronize()
            self._channel = channels.take(self, self._group, self._messenger, self._device)
            for parameter in every if broadcast else ():
                self._broadcast(parameter.detach())

        # The hooks must not keep this object, and its buckets, alive.
        hook = functools.partial(_on_gradient, weakref.ref(self))
        for index, parameter in enumerate(self._parameters):
            handle = parameter.register_post_accumulate_grad_hook(functools.partial(hook, index))
            weakref.finalize(self, handle.remove)

    @contextlib.contextmanager
    def sync(self, weight: Tensor | float = 1.0, *, step: int = 0) -> Iterator[None]:
        """A context for one backward pass, after which each `.grad` is the mean over the ranks.

        The mean is the sum of `weight` times `.grad`, divided by the sum of the weights. A
        parameter with no gradient counts as zeros. To accumulate gradients, run the earlier passes
        outside this context.

        Args:
            weight: A number, or a tensor of one element on the device. For a loss that is a mean
                over frames, give the frames. A rank whose weight is 0 adds nothing, even NaN.
            step: If it differs between ranks, that is an error.
        """
        check = Check("Reducer.sync")
        if self._is_in_sync:
            raise check.error("it is already inside sync", RuntimeError)
        if _kinds_of(self._all_parameters) != self._kinds:
            complaint = "a parameter's dtype or requires_grad has changed: make a new Reducer"
            raise check.error(complaint, RuntimeError)
        own = self._packed(check, [weight])
        if not isinstance(weight, Tensor) and not 0 <= weight < math.inf:
            raise check.error(f"weight is {weight}, but must be finite and not negative")
        if self._ranks > 1:
            with self._guarded():
                self._buckets.begin()
                self._works: list[Any] = []
                self._weights = own.float()
                self._ready: list[int] = []
                self._arrived: set[int] = set()
                self._message = self._messenger.send(own, self._name, self._passes, int(step))
                self._is_in_sync = True
                self._order.begin()
                try:
                    yield
                finally:
                    self._order.end()
                self._finish()
        else:
            yield
        self._passes += 1

    def sum(self, values: Mapping[str, Tensor | float]) -> dict[str, Tensor]:
        """Returns each scalar's sum over the ranks, as float64 on the device.

        Call it on every rank, outside `sync`. It is for losses to log, and for the counts that a
        loss with several denominators needs before its backward pass. One message holds 96 scalars.
        """
        check = Check("Reducer.sum")
        if self._is_in_sync:
            raise check.error("call it outside sync", RuntimeError)
        names = sorted(values)
        sums = self._packed(check, [values[name] for name in names])
        if self._ranks > 1:
            with self._guarded():
                for part in sums.split(CAPACITY):
                    part.copy_(self._messenger.send(part, self._name, self._passes, names).sums())
        found = dict(zip(names, sums, strict=True))
        return {name: found[name] for name in values}

    def statistics(self) -> ReducerStatistics:
        """Returns the number of passes, the bytes sent, and the time that backward did not hide."""
        return ReducerStatistics(self._passes, self._bytes_sent, self._stopwatch.seconds())

    def _broadcast(self, tensor: Tensor) -> None:
        dense = tensor.contiguous()
        dist.broadcast(dense, dist.get_global_rank(self._group, 0), self._group)
        tensor.copy_(dense)

    def _packed(self, check: Check, scalars: list[Tensor | float]) -> Tensor:
        """Packs scalars into one tensor. Numbers are filled in, since an upload would wait."""
        packed = torch.empty(len(scalars), dtype=torch.float64, device=self._device)
        for place, scalar in zip(packed, scalars, strict=True):
            if isinstance(scalar, Tensor) and scalar.numel() != 1:
                raise check.error(f"a tensor has shape {list(scalar.shape)}, but must be a scalar")
            place.fill_(scalar.detach().reshape(()) if isinstance(scalar, Tensor) else scalar)
        return packed

    def _own_and_total_weight(self) -> Tensor:
        """Returns this rank's weight and the sum of all, after checking that the ranks agree."""
        if len(self._weights) == 1:
            with self._stopwatch:
                self._weights = torch.cat([self._weights, self._message.sums().float()])
        return self._weights

    def _send(self, buckets: list[Tensor]) -> None:
        assert self._channel is not None
        send = functools.partial(dist.all_reduce, group=self._channel.group, async_op=True)
        if buckets and not self._works:
            self._ranks_with_gradients = self._weights.new_full((1,), self._has_new_gradients)
            self._works.append(send(self._ranks_with_gradients))
        for bucket in buckets:
            self._works.append(send(bucket))
            self._bytes_sent += bucket.nbytes

    def _send_ready(self) -> None:
        while self._ready:
            self._send(self._buckets.take(self._ready.pop(), self._own_and_total_weight()))

    def _on_gradient(self, index: int) -> None:
        if index in self._arrived:
            complaint = (
                f"parameter {index}, of shape {list(self._parameters[index].shape)}, got a second"
                " gradient inside one sync, and the first may have been sent. If it is used both in"
                " a reentrant checkpoint and elsewhere, pass use_reentrant=False to checkpoint. If"
                " there are several backward passes, run all but the last outside sync"
            )
            raise Check("Reducer.sync").error(complaint, RuntimeError)
        self._arrived.add(index)
        self._ready.append(index)
        if self._order.may_send():
            self._send_ready()

    def _finish(self) -> None:
        unused = [p for index, p in enumerate(self._parameters) if index not in self._arrived]
        if unused and self._models.have_replaced(unused):
            raise Check("Reducer.sync").error(_REPLACED, RuntimeError)
        self._has_new_gradients = self._has_new_gradients or self._buckets.were_written()
        self._send_ready()
        self._send(self._buckets.take_rest(self._own_and_total_weight()))
        self._messenger.check()
        with self._stopwatch:
            for work in self._works:
                work.wait()
        self._buckets.end()
        # Only a rank that had no backward pass to run waits for this.
        if (
            not self._has_new_gradients
            and self._ranks_with_gradients == 0
            and self._own_and_total_weight()[1] > 0
        ):
            complaint = f"no rank had a gradient. Either backward was not called, or {_REPLACED}"
            raise Check("Reducer.sync").error(complaint, RuntimeError)
        self._has_new_gradients = False
        if self._passes == 0:  # By now the model has been put together.
            self._models = Models(self._parameters)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Fails the reducer for good if the block raises an exception.

        After any exception the ranks are out of step, and buckets may still be in flight.
        """
        if self._has_failed:
            raise Check("Reducer").error("an earlier call failed: restart every rank", RuntimeError)
        try:
            yield
        except BaseException as error:
            self._has_failed = True
            if self._channel is not None:
                self._channel.abandon()
            for parameter in self._parameters:
                parameter.grad = None
            if isinstance(error, RuntimeError) and "gloo/transport" in str(error):
                complaint = f"a peer has died, or stalled past the time-out: {error}"
                raise Check("Reducer").error(complaint, RuntimeError) from error
            raise
        finally:
            self._is_in_sync = False


def _on_gradient(reference: "weakref.ref[Reducer]", index: int, _: Tensor) -> None:
    reducer = reference()
    if reducer is not None:
        reducer._has_new_gradients = True
        if reducer._is_in_sync:
            reducer._on_gradient(index)


def _kinds_of(parameters: list[Tensor]) -> list[object]:
    return [(parameter.requires_grad, parameter.dtype) for parameter in parameters]


_REPLACED = (
    "the model's parameters have been replaced since the reducer was made, as"
    " load_state_dict(assign=True) does. Make a new Reducer, and a new optimizer"
)
