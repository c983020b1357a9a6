"""Whether this process is one of several."""

import os

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def lacks_group() -> bool:
    """Whether a launcher has started several, and they have not met yet."""
    return not has_group() and os.environ.get("WORLD_SIZE", "1") not in ("", "1")
