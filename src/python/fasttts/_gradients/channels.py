"""A process group for each reducer's buckets, so that no other collective can be taken for one."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from fasttts._gradients.messages import CAPACITY, Messenger

_DESCRIPTION = "fasttts.Reducer"


class Channel:
    def __init__(self, group: Any, device: torch.device) -> None:
        self.group, self.device = group, device
        self.owner: Callable[[], object] = lambda: None

    def abandon(self) -> None:
        """Bars the channel from reuse, since after a failure work may still be in flight on it."""
        self.owner = lambda: True


class Channels:
    """The channels that belong to one of the user's process groups.

    Ranks drop their reducers at different times, and destroying a group is a collective call. So a
    channel is kept, and a later reducer reuses it once every rank has finished with it.
    """

    def __init__(self) -> None:
        self.serials = itertools.count()
        self._channels: list[Channel] = []

    def take(
        self, owner: object, group: Any, messenger: Messenger, device: torch.device
    ) -> Channel:
        """Returns a channel that is free on every rank. It is collective, and waits for the GPU."""
        latest = self._channels[-CAPACITY:]
        is_free = [each.owner() is None and each.device == device for each in latest]
        votes = messenger.send(torch.tensor(is_free, device=device), "channels").sums().tolist()
        if group.size() in votes:
            channel = latest[votes.index(group.size())]
        else:
            channel = Channel(_duplicate_group(group, device, len(self._channels)), device)
            self._channels.append(channel)
        channel.owner = weakref.ref(owner)
        return channel


def channels_of(group: Any) -> Channels:
    """Returns a group's channels, and destroys those of the groups that the user has destroyed."""
    world = c10d._world
    for channel, parent in list(_parent_groups.items()):
        if channel in world.pg_map and parent() not in world.pg_map:
            world.pg_names.setdefault(channel, channel.group_name)
            dist.destroy_process_group(channel)
    return _channels.setdefault(group, Channels())


_channels: weakref.WeakKeyDictionary[Any, Channels] = weakref.WeakKeyDictionary()


def _duplicate_group(group: Any, device: torch.device, number: int) -> Any:
    """A new group with the same ranks, back end and time-out, which only those ranks make.

    `new_group` needs every rank of the world, or else ranks that have joined equally many groups.
    """
    pairs = (each.split(":") for each in dist.get_backend_config(group).split(","))
    backend = dict(pairs).get(device.type, dist.get_backend(group))
    if backend == "mpi":  # Its groups need the whole world.
        return group
    timeout = c10d._get_default_timeout(dist.Backend(backend))
    with contextlib.suppress(AttributeError, RuntimeError):  # Not every back end has options.
        timeout = group._get_backend(device).options._timeout
    ranks = dist.get_process_group_ranks(group)
    name: Any = f"fasttts.{c10d._get_process_group_name(group)}.{ranks[0]}.{number}"
    place = len(ranks), dist.get_rank(group), ranks, backend, c10d._get_default_store(), name
    with _without_splitting():
        made, _ = c10d._new_process_group_helper(*place, timeout=timeout, group_desc=_DESCRIPTION)
    c10d._world.pg_group_ranks[made] = dict(c10d._world.pg_group_ranks[group])
    if len(ranks) < dist.get_world_size():
        # PyTorch names some later groups by the number of names, so all ranks need as many.
        del c10d._world.pg_names[made]
    _parent_groups[made] = weakref.ref(group)
    # NCCL connects in its first collective, which must not be in the middle of a backward pass.
    dist.all_reduce(torch.zeros(1, device=device), group=made)
    return made


_parent_groups: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()
"""Maps each channel's process group to the user's group that it was copied from."""


@contextlib.contextmanager
def _without_splitting() -> Iterator[None]:
    """With a bound device, PyTorch would split the world's communicator, which needs every rank."""
    world: Any = dist.group.WORLD
    bound, world.bound_device_id = world.bound_device_id, None
    try:
        yield
    finally:
        world.bound_device_id = bound


def other_collectives() -> int:
    """Counts the collectives that this rank has issued outside the channels.

    Groups whose back end keeps no count are left out.
    """
    total = 0
    groups: list[Any] = list(c10d._world.pg_map)
    for group in groups:
        if group not in _parent_groups:
            with contextlib.suppress(RuntimeError):
                total += group._get_sequence_number_for_group()
    return total
