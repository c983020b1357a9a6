"""Whether this process is one of several."""

import os

import torch.distributed as dist

from fasttts._data.arguments import checked_rank
from fasttts._value_check import ValueCheck


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def lacks_group() -> bool:
    """Whether a launcher has started several, and they have not met yet."""
    return not has_group() and os.environ.get("WORLD_SIZE", "1") not in ("", "1")


def rank_and_world_size(
    check: ValueCheck, rank: int | None, world_size: int | None
) -> tuple[int, int]:
    """An argument that is None is taken from the process group, if there is one."""
    grouped = has_group()
    if world_size is None and lacks_group():
        raise check.error(
            "WORLD_SIZE is set, but there is no process group yet, so every rank would take every"
            " clip. Call init_process_group first, or give rank and world_size"
        )
    if world_size is None:
        world_size = dist.get_world_size() if grouped else 1
    if rank is None:
        if world_size != 1 and not grouped:
            raise check.error(f"world_size is {world_size}, but there is no rank or process group")
        rank = 0 if world_size == 1 else dist.get_rank()
    return checked_rank(check, rank, world_size)
