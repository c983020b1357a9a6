"""What each rank does in test_patch_graphs.py. Run as: graph_ranks.py SCENARIO RANK SIZE FOLDER.

The ranks have different lengths, so they capture in different steps.
"""

import contextlib
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import fasttts
import staged_backend
from forks import Forks
from graphed import Twins, loss_of
from leaving import leave

SIZES = [20, 23, 17, 37, 21, 33, 19], [30, 9, 12, 31, 70, 11, 29]


def accumulating(twins, calls, unsynced, synced):
    def use(model, x, lengths):
        with unsynced(model):
            loss_of(calls[model](x + 1, lengths)).backward()
        loss = loss_of(calls[model](x, lengths))
        with synced(model):
            loss.backward()

    twins.train(SIZES[RANK], use)
    assert twins.place.calls == 2 * len(SIZES[RANK]) - 2, twins.place
    sums = [twins.graphed.first.weight.detach().sum().reshape(1).clone() for _ in range(2)]
    dist.all_reduce(sums[0])
    assert sums[0] == 2 * sums[1], "the ranks must have taken the same steps"


def wrapper(twins):
    calls = {
        model: DistributedDataParallel(model, [DEVICE], find_unused_parameters=True)
        for model in twins.both
    }
    accumulating(twins, calls, lambda model: calls[model].no_sync(), contextlib.nullcontext)
    assert twins.graphed.unused.weight.grad is None


def stock_wrapper(twins):
    fasttts.patch(skip="ddp", graphs=True)
    wrapper(twins)


def reducer(twins):
    reducers = {model: fasttts.Reducer(model.parameters()) for model in twins.both}
    calls = {model: model for model in twins.both}
    accumulating(twins, calls, contextlib.nullcontext, lambda model: reducers[model].sync())


if __name__ == "__main__":
    scenario, RANK, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[4])
    torch.cuda.set_device(DEVICE := torch.device("cuda", RANK))
    torch.backends.cudnn.allow_tf32 = False
    backend = "nccl" if dist.is_nccl_available() else staged_backend.register()
    dist.init_process_group(backend, f"file://{folder}/store", rank=RANK, world_size=2)
    (own := folder / str(RANK)).mkdir()
    sys.path.insert(0, str(own))
    torch.manual_seed(0)
    made = Twins(Forks(own), DEVICE)
    torch.manual_seed(RANK)
    globals()[scenario](made)
    dist.barrier()
    del made
    leave()
