"""What each rank does in test_reducer.py. Run as: ranks.py SCENARIO RANK SIZE FOLDER DEVICE."""

import contextlib
import copy
import datetime
import os
import random
import signal
import sys
import time
import zlib

import pytest
import torch
import torch.distributed as dist
from torch.utils.checkpoint import checkpoint

import fasttts
import staged_backend
from leaving import leave

SMALL = {"bucket_bytes": 400, "first_bucket_bytes": 16}


class Model(torch.nn.Module):
    def __init__(self, seed, width=7):
        super().__init__()
        torch.manual_seed(seed)
        self.first = torch.nn.Conv2d(3, width, 2).to(memory_format=torch.channels_last)
        self.frozen = torch.nn.Parameter(torch.randn(width), requires_grad=False)
        self.sometimes = torch.nn.Linear(width, 1)
        self.last = torch.nn.Linear(width, 1)
        self.to(DEVICE)

    def total(self, rank):
        """The sum of a rank's losses. Only rank 0 uses every parameter."""
        frames = torch.arange(frames_of(rank) * 12, device=DEVICE).view(-1, 3, 2, 2)
        hidden = (self.first((frames + rank).sin()).flatten(1) * self.frozen).tanh()
        return (self.last(hidden) + (self.sometimes(hidden) if rank == 0 else 0)).square().sum()

    def mean(self):
        return self.total(RANK) / frames_of(RANK)

    def gradients(self):
        return torch.cat([p.grad.flatten() for p in self.parameters() if p.requires_grad])


def frames_of(rank):
    return 0 if rank == 2 else 3 + 4 * rank


def expect_joined(model, times=1, tolerance=1e-6):
    alone = Model(0)
    loss = sum(alone.total(rank) for rank in range(SIZE)) / sum(map(frames_of, range(SIZE)))
    (times * loss).backward()
    torch.testing.assert_close(model.gradients(), alone.gradients(), rtol=tolerance, atol=tolerance)
    everyone = [torch.empty_like(alone.gradients()) for _ in range(SIZE)]
    dist.all_gather(everyone, model.gradients())
    assert all(torch.equal(each, everyone[0]) for each in everyone)


def mean():
    for transport, tolerance in ((None, 1e-6), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)):
        model = Model(RANK)
        reducer = fasttts.Reducer(model.parameters(), transport=transport, **SMALL)
        weights = frames_of(RANK), torch.tensor(frames_of(RANK), device=DEVICE)
        for step, weight in enumerate(2 * weights):
            model.zero_grad(set_to_none=step < 2)
            for _ in range(step):
                model.mean().backward()
            with reducer.sync(weight=weight, step=step):
                model.mean().backward()
            expect_joined(model, step + 1, tolerance * (step + 1))
        assert model.first.weight.grad.stride() == model.first.weight.stride()

    # The other way to the same mean: the global count first, and equal weights.
    model = Model(RANK)
    reducer = fasttts.Reducer(model.parameters())
    many = {str(index): index for index in range(200)}
    sums = reducer.sum({"frames": weights[1], **many})
    assert [sums[name].item() for name in many] == [SIZE * index for index in range(200)]
    with reducer.sync():
        (model.total(RANK) * SIZE / sums["frames"]).backward()
    expect_joined(model)


def gan():
    generator, discriminator = Model(0), Model(0)
    stepping, other = (fasttts.Reducer(m.parameters(), **SMALL) for m in (generator, discriminator))
    loss = generator.mean() + discriminator.mean()
    with stepping.sync(weight=frames_of(RANK)):
        loss.backward()
    expect_joined(generator)
    assert other.statistics() == (0, 0, 0)
    assert stepping.statistics().bytes_sent == 4 * (88 + 8 + 8 + 8 + 8 + 8)

    # One rank's overflow makes every rank skip the step.
    optimizer = torch.optim.SGD(generator.parameters(), 1)
    scaler = torch.amp.GradScaler(DEVICE.type, init_scale=4)
    for factor, moves in ((torch.inf if RANK == 1 else 1, False), (1, True)):
        before = generator.last.weight.clone()
        optimizer.zero_grad(set_to_none=True)
        with stepping.sync():
            scaler.scale(generator.mean() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (not torch.equal(generator.last.weight, before), scaler.get_scale()) == (moves, 2)


def dawdle(*_):
    time.sleep(DELAYS.choice([0, 0, 0.002, 0.03]))


def with_a_collective_in_backward(layer):
    """As `SyncBatchNorm` has. Its size is that of a bucket, so that a mix-up would be silent."""

    def reduce(_):
        dawdle()
        ones = torch.ones(8, device=DEVICE)
        dist.all_reduce(ones)
        assert ones.tolist() == [SIZE] * 8

    layer.register_forward_hook(lambda *given: given[2].register_hook(reduce) and None)


def order():
    """The ranks are late at random, and use different parameters."""
    issued, all_reduce = [], dist.all_reduce

    def noting(tensor, group=None, **options):
        issued.append((group and group.group_name, tensor.numel()))
        return all_reduce(tensor, group=group, **options)

    dist.all_reduce = noting
    models = [Model(0), Model(0)]
    reducers = [
        fasttts.Reducer(m.parameters(), bucket_bytes=4, first_bucket_bytes=4) for m in models
    ]
    with_a_collective_in_backward(models[0].first)
    for parameter in (p for model in models for p in model.parameters() if p.requires_grad):
        parameter.register_hook(dawdle)
    for step in range(12):
        active = [[0], [0, 1], [1], [1, 0]][step % 4]
        for model in models:
            model.zero_grad()
        loss = sum((1 + index) * models[index].mean() for index in active[:: 1 - RANK % 2 * 2])
        with contextlib.ExitStack() as stack:
            for index in active:
                dawdle()
                stack.enter_context(reducers[index].sync(frames_of(RANK)))
            loss.backward()
        for index in active:
            expect_joined(models[index], 1 + index, 1e-5)
        # A CPU's first pass learns of the other collectives, and Gloo needs no common order.
        if step == 0 and DEVICE.type == "cpu":
            issued.clear()
    checksum = torch.tensor([zlib.crc32(repr(issued).encode())], device=DEVICE)
    everyone = [torch.empty_like(checksum) for _ in range(SIZE)]
    dist.all_gather(everyone, checksum)
    assert everyone == [checksum] * SIZE, issued

    sent, before = [], reducers[1].statistics().bytes_sent
    models[1].first.weight.register_hook(lambda _: sent.append(reducers[1].statistics().bytes_sent))
    with reducers[1].sync():
        models[1].mean().backward()
    assert sent[0] > before, "with nothing else in the pass, buckets go while it runs"


def subgroups():
    """Rank 0 has joined more groups than the others, and no call below is made by all."""
    groups = [dist.new_group(ranks, TIMEOUT * 10) for ranks in ([0], [0, 1], [1, 2])]
    if DEVICE.type == "cuda":  # It must make no Gloo group.
        os.environ["GLOO_SOCKET_IFNAME"] = "absent"
    for group, mean in zip(groups[1:], (0.5, 1.5), strict=True):
        counts = []
        for _ in range(4 * (dist.get_rank(group) >= 0)):
            weight = torch.full((1,), float(RANK), device=DEVICE, requires_grad=True)
            reducer = fasttts.Reducer([weight], group=group)
            with reducer.sync():
                (RANK * weight).sum().backward()
            assert (weight.item(), weight.grad.item()) == (mean - 0.5, mean)
            counts.append(len(dist.distributed_c10d._world.pg_map))
        assert counts[1:2] * 2 == counts[2:], (
            "a reducer that has ended leaves its group to the next"
        )


def later_groups():
    """The user's groups can be made and destroyed as if there were no reducer."""
    counts = []
    for _ in range(3):
        group = [dist.new_group(ranks) for ranks in ([0, 1], [2])][RANK // 2]
        fasttts.Reducer(Model(0).parameters(), group=group)
        counts.append(len(dist.distributed_c10d._world.pg_map))
        if len(counts) == 1:
            whole = dist.new_group([0, 1, 2], TIMEOUT * 5, use_local_synchronization=True)
            dist.barrier(whole)
        dist.destroy_process_group(group)
        # PyTorch 2.4 deadlocks if a group is freed while its thread is still dropping a tensor.
        time.sleep(0.3)
    assert counts[1] == counts[2]


def replaced():
    def assign(model):
        model.last.load_state_dict(Model(1).last.state_dict(), assign=True)

    for change in (assign, lambda model: setattr(model, "first", Model(1).first)):
        model = Model(0)
        reducer = fasttts.Reducer(model.parameters(), **SMALL)
        change(model)
        with pytest.raises(RuntimeError, match="parameters have been replaced"), reducer.sync():
            model.mean().backward()

    # A copy of the whole model leaves the last pass's gradients on the old one.
    model = Model(0)
    reducer = fasttts.Reducer(model.parameters())
    with reducer.sync():
        model.mean().backward()
    with pytest.raises(RuntimeError, match="no rank had a gradient"), reducer.sync():
        copy.deepcopy(model).mean().backward()

    # With bare tensors, one rank may have nothing to add, but not all.
    weight = torch.ones(2, requires_grad=True)
    reducer = fasttts.Reducer([weight])
    with reducer.sync():
        if RANK == 0:
            weight.sum().backward()
    assert weight.grad.tolist() == [1 / SIZE] * 2
    # Gradients may also be written by hand, or come from a pass before `sync`.
    for write in (lambda: weight.grad.fill_(RANK), lambda: weight.sum().backward()):
        write()
        with reducer.sync():
            pass
    assert weight.grad.tolist() == [1.5] * 2
    weight.grad.zero_()
    with pytest.raises(RuntimeError, match="no rank had a gradient"), reducer.sync():
        weight.detach().requires_grad_().sum().backward()


def checkpoints():
    layer, x = torch.nn.Linear(1, 1), torch.full((1,), float(RANK), requires_grad=True)
    reducer = fasttts.Reducer(layer.parameters())

    def step(reentrant, uses):
        layer.zero_grad()
        with reducer.sync():
            sum(checkpoint(layer, x, use_reentrant=reentrant) for _ in range(uses)).backward()
        return layer.weight.grad.item()

    assert (step(True, 1), step(False, 2)) == (0.5, 1)
    with pytest.raises(RuntimeError, match="pass use_reentrant=False"):
        step(True, 2)


def late_error():
    """A GPU's host does not wait to learn that the ranks differ."""
    model = Model(0)
    reducer = fasttts.Reducer(model.parameters())
    assert reducer.sum({f"loss {RANK}": 1})[f"loss {RANK}"].isnan()
    expect_failure(model, reducer, "out of step")


def expect_failure(model, reducer, message, step=0):
    with pytest.raises(RuntimeError, match=message), reducer.sync(step=step):
        model.mean().backward()
    assert all(parameter.grad is None for parameter in model.parameters())
    with pytest.raises(RuntimeError, match="an earlier call failed"):
        reducer.sum({})


def mismatches():
    with pytest.raises(RuntimeError, match="one has another model"):
        fasttts.Reducer(Model(0, width=7 + RANK // 2).parameters())
    models = [Model(0) for _ in range(4)]
    reducers = [fasttts.Reducer(model.parameters(), **SMALL) for model in models]
    expect_failure(models[RANK // 2], reducers[RANK // 2], "out of step")
    expect_failure(models[2], reducers[2], "out of step", step=RANK // 2)
    if RANK == 0:
        with pytest.raises(RuntimeError, match="out of step"):
            reducers[3].sum({"loss": 1})
    else:
        expect_failure(models[3], reducers[3], "out of step")


def lose_a_peer(stall_seconds):
    model = Model(0)
    reducer = fasttts.Reducer(model.parameters(), group=dist.new_group(timeout=TIMEOUT), **SMALL)
    if RANK == 1:  # In mid-pass.
        model.first.weight.register_hook(lambda _: die(stall_seconds))
    began = time.monotonic()
    expect_failure(model, reducer, "a peer has died, or stalled")
    assert time.monotonic() - began < 2.5 * TIMEOUT.total_seconds()


def diagnosis():
    """Rank 1 is slow, so rank 0 waits for it, with either way of reducing."""
    model, peer = Model(0), torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    reducer = fasttts.Reducer(model.parameters())

    def ours():
        time.sleep(0.1 * RANK)
        with reducer.sync(frames_of(RANK)):
            model.mean().backward()

    def theirs():
        loss = peer(torch.ones(2)).sum()
        time.sleep(0.1 * RANK)
        loss.backward()

    for step in (ours, theirs):
        report = fasttts.diagnose(step)
        assert report.host_reads == 0, str(report)
        if RANK == 0:
            assert report.all_reduce_seconds > 0.03, str(report)
            assert report.cause == "all-reduce"


def die(stall_seconds):
    time.sleep(stall_seconds)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    scenario, RANK, SIZE, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    DEVICE = torch.device("cuda", RANK % 2) if sys.argv[5] == "cuda" else torch.device("cpu")
    TIMEOUT = datetime.timedelta(seconds=3)
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
    DELAYS = random.Random(RANK)
    backend = "gloo"
    if DEVICE.type == "cuda":
        backend = "nccl" if dist.is_nccl_available() else staged_backend.register()
    dist.init_process_group(backend, f"file://{folder}/store", rank=RANK, world_size=SIZE)
    losses = {"death": lambda: lose_a_peer(0), "stall": lambda: lose_a_peer(8)}
    (globals() | losses)[scenario]()
    if scenario not in ("death", "stall"):
        dist.barrier()
    leave()
