"""What each rank does in test_reducer.py. Run as: ranks.py SCENARIO RANK SIZE FOLDER DEVICE."""

import datetime
import os
import signal
import sys
import time

import pytest
import torch
import torch.distributed as dist

import fasttts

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
    DEVICE = torch.device("cuda", RANK) if sys.argv[5] == "cuda" else torch.device("cpu")
    TIMEOUT = datetime.timedelta(seconds=3)
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
    backend = "nccl" if DEVICE.type == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{folder}/store", rank=RANK, world_size=SIZE)
    scenarios = {"mean": mean, "gan": gan, "mismatches": mismatches, "diagnosis": diagnosis}
    scenarios |= {"death": lambda: lose_a_peer(0), "stall": lambda: lose_a_peer(8)}
    scenarios[scenario]()
    if scenario not in ("death", "stall"):
        dist.barrier()
    dist.destroy_process_group()
