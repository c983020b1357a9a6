"""How a test's rank leaves its process groups."""

import gc
import time

import torch.distributed as dist


def leave():
    # A group that a caught error still holds keeps its threads, which can abort Python's exit.
    gc.collect()
    # Gloo's threads need the GIL to free the tensors of their last collectives. PyTorch 2.4 holds
    # the GIL while it waits for those threads to end, so they must be done by then.
    time.sleep(0.5)
    dist.destroy_process_group()
