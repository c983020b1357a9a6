"""What each rank does in test_patch_ddp.py. Run as: ddp_ranks.py SCENARIO RANK SIZE FOLDER DEVICE.

Most scenarios run twice, stock and patched, and what they yield must agree.
"""

import contextlib
import copy
import gc
import sys
import weakref

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import fasttts
import staged_backend
from leaving import leave


class WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, weight):
        return weight.clone()

    @staticmethod
    def backward(ctx, gradient):
        return None


class Network(nn.Module):
    """Its parameters are not listed in the order of their use."""

    def __init__(self, layers=3):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(layers))
        self.first = nn.Conv2d(4, 4, 2).to(memory_format=torch.channels_last)
        self.frozen = nn.Parameter(torch.randn(4), requires_grad=False)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x, unused=(), undefined=(), reentrant=False):
        self.total += x.detach().sum(0)
        x = x + self.total.sin() * self.frozen
        x = self.run(self.first, x[..., None, None].expand(-1, -1, 2, 2), "first" in undefined)
        x = x.flatten(1)
        for index, layer in enumerate(self.layers):
            if reentrant:
                x = checkpoint(layer, x, use_reentrant=True)
            elif index not in unused:
                x = self.run(layer, x, index in undefined).tanh()
        return x

    def run(self, layer, x, is_undefined):
        if not is_undefined:
            return layer(x)
        weights = {name: WithoutGradient.apply(p) for name, p in layer.named_parameters()}
        return torch.func.functional_call(layer, weights, x)


EVERY_LAYER = "first", 0, 1, 2


def wrapped(network=None, **options):
    device_ids = [DEVICE] if DEVICE.type == "cuda" else None
    options = {"bucket_cap_mb": 100 / 2**20, **options}
    return DistributedDataParallel((network or Network()).to(DEVICE), device_ids, **options)


def batch():
    """It is on the host, and the wrapper moves it."""
    return torch.randn(3 + RANK, 4)


def gradients(model):
    return [None if p.grad is None else p.grad.clone() for p in model.parameters()]


def places():
    return [place for place in fasttts.patch().places if place.rule == "ddp"]


def compared(scenario, reason=""):
    runs = []
    for only in ([], ["ddp"]):
        fasttts.patch(only=only)
        torch.manual_seed(RANK)
        runs.append(list(scenario()))
    tolerance = 1e-6 if SIZE > 2 else 0  # The order of a sum matters from three terms on.
    torch.testing.assert_close(*runs, rtol=0, atol=tolerance)
    assert (places()[-1].reason, bool(places()[-1].calls or reason)) == (reason, True), places()


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if not function.is_view:
            self.names.append(function.overloadpacket.__name__)
        return function(*arguments, **options or {})


@contextlib.contextmanager
def sending_nothing():
    with pytest.MonkeyPatch.context() as change:
        change.setattr(dist, "all_reduce", None)
        yield


def training(**options):
    model = wrapped(**options)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(4):
        optimizer.zero_grad(set_to_none=step < 2)
        with model.no_sync():
            for _ in range(step % 2):
                model(batch()).square().sum().backward()
                yield gradients(model)
        loss = (model(batch()).sum() * model(batch()).sum()).sin()
        loss.backward(retain_graph=True)
        yield gradients(model)
        optimizer.step()
        loss = model(batch()).sum()
        loss.backward(retain_graph=True)
        loss.backward()  # No forward pass has announced this one, so it is not averaged.
        yield gradients(model)
        with torch.no_grad():
            yield model(batch())
    yield model.state_dict()


def kept_gradients():
    model, kept = wrapped(), []
    for _ in range(3):
        model.zero_grad()
        model(batch(), reentrant=True).sum().backward()
        kept.append([parameter.grad for parameter in model.parameters()])
    yield kept


def undefined_gradients():
    model = wrapped()
    for undefined in ([1], [RANK], ["first"]):
        model.zero_grad()
        model(batch(), undefined=undefined).sum().backward()
        yield gradients(model)
    with model.no_sync():
        model(batch()).sum().backward()
    model(batch(), undefined=EVERY_LAYER).sum().backward()  # What has accumulated is still due.
    yield gradients(model)


def unused_parameters():
    model = wrapped(find_unused_parameters=True)
    for step, unused in enumerate(([1], [RANK], [], [0, 1 + RANK], [2], [2])):
        model.zero_grad(set_to_none=step != 4)
        if step == 5:
            with model.no_sync():
                model(batch(), [2] * RANK).sum().backward()
        model(batch(), unused).sum().backward()
        yield gradients(model)


def copies():
    model = copy.deepcopy(wrapped())
    for _ in range(2):
        model(batch()).sum().backward()
    yield gradients(model)


def compiled():
    model = wrapped(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), bucket_cap_mb=None)
    run = torch.compile(model, backend="eager")
    for _ in range(2):
        run(batch()).sum().backward()
    yield gradients(model)


def as_lightning_does():
    """In manual optimization it calls backward inside forward, and prepares the reducer itself."""
    model = wrapped(find_unused_parameters=True)
    for unused in ([0], [1]):
        model.zero_grad()
        loss = model.module(batch().to(DEVICE), unused).sum()
        model.reducer._rebuild_buckets()
        model.reducer.prepare_for_backward([loss])
        loss.backward()
        yield gradients(model)


def updates():
    for scenario in (training, kept_gradients, undefined_gradients, unused_parameters):
        compared(scenario)
    compared(as_lightning_does)
    compared(lambda: training(gradient_as_bucket_view=True, broadcast_buffers=False))
    if DEVICE.type == "cpu":
        compared(copies)
        compared(compiled)


def gan():
    def loop(undefined, **options):
        networks = generator, discriminator = wrapped(**options), wrapped(**options)
        optimizers = [torch.optim.SGD(each.parameters(), 0.1, 0.9) for each in networks]
        for _ in range(4):
            made = generator(batch())
            loss = (discriminator(batch()) - 1).square().mean()
            loss = loss + discriminator(made.detach()).square().mean()
            optimizers[1].zero_grad()
            loss.backward()
            optimizers[1].step()
            loss = (discriminator(made, undefined=undefined) - 1).square().mean()
            optimizers[0].zero_grad()
            loss.backward()
            optimizers[0].step()
        yield [each.state_dict() for each in networks]

    for undefined in ((), EVERY_LAYER):
        compared(lambda undefined=undefined: loop(undefined))
    for finds_unused in (False, True):
        model = wrapped(find_unused_parameters=finds_unused)
        for has_gradients in (False, True, False):
            model.zero_grad()
            if has_gradients:
                model(batch()).sum().backward()
            before = [(p.grad, getattr(p.grad, "_version", 0)) for p in model.parameters()]
            with sending_nothing():
                model(batch(), undefined=EVERY_LAYER).sum().backward()
            for parameter, (gradient, version) in zip(model.parameters(), before, strict=True):
                assert parameter.grad is gradient
                assert getattr(gradient, "_version", 0) == version


def counts():
    fasttts.patch(only="ddp")
    network = nn.Sequential(*(nn.Linear(4, 4) for _ in range(50)))
    model, found = wrapped(network, bucket_cap_mb=2000 / 2**20), []
    for each in (model, model, network):
        network.zero_grad()
        loss = each(batch().to(DEVICE)).sum()
        with Operators() as operators:
            loss.backward()
        found.append(operators.names)
    buckets = found[1].count("_foreach_copy_")
    if SIZE == 1:
        assert found[1] == found[2]
    elif DEVICE.type == "cpu":  # The emulator's back end has operators of its own.
        assert 2 <= buckets <= 8
        assert len(found[1]) - len(found[2]) == 4 * buckets + 4, found
    assert type(model) is DistributedDataParallel
    model, reducer = weakref.ref(model), weakref.ref(model.reducer)
    gc.collect()
    assert (model(), reducer()) == (None, None)


def left_alone():
    def with_hook(**options):
        model = wrapped(**options)
        model(batch()).sum().backward()
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
        for _ in range(2):
            model.zero_grad()
            model(batch(), [1] * len(options)).sum().backward()
            yield gradients(model)

    def joined():
        model = wrapped()
        with model.join():
            for _ in range(1 + 2 * RANK):
                model(batch()).sum().backward()
        yield gradients(model)

    def static():
        model = wrapped(static_graph=True)
        for _ in range(3):
            model(batch(), [1]).sum().backward()
        yield gradients(model)

    def sparse():
        model = wrapped(nn.Embedding(5, 2, sparse=True))
        model(torch.tensor([RANK])).sum().backward()
        yield model.module.weight.grad.to_dense()

    compared(with_hook, "it has a communication hook")
    compared(lambda: with_hook(find_unused_parameters=True), "it has a communication hook")
    compared(joined, "it is used with join")
    compared(static, "it uses static_graph")
    compared(sparse, "it has sparse gradients")


def mistakes():
    fasttts.patch(only="ddp")
    model = wrapped()
    model(batch(), unused=[2]).sum().backward()
    with pytest.raises(RuntimeError, match=r"did not reach the parameters \[4, 5\]"):
        model(batch())

    model = wrapped(find_unused_parameters=True)
    loss = model(batch(), unused=[2]).sum() + model.module.layers[2].bias.sum()
    with pytest.raises(RuntimeError, match="marked twice"):
        loss.backward()

    model = wrapped(broadcast_buffers=False)
    if RANK == 0:
        model(batch(), undefined=EVERY_LAYER).sum().backward()
    with pytest.raises(RuntimeError, match="gave it one on another rank"):
        model(batch()).sum().backward()


if __name__ == "__main__":
    scenario, RANK, SIZE, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    DEVICE = torch.device("cuda", RANK % 2) if sys.argv[5] == "cuda" else torch.device("cpu")
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    backend = "gloo"
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
        backend = "nccl" if dist.is_nccl_available() else staged_backend.register()
    dist.init_process_group(backend, f"file://{folder}/store", rank=RANK, world_size=SIZE)
    globals()[scenario]()
    dist.barrier()
    leave()
