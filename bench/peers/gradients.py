"""The norm against one read, and the reducer against DistributedDataParallel."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import fasttts
from timing import EMULATED, Bench, Work, sized

FRAMES, FRAME_SECONDS = 512, 256 / 22050


def run(bench: Bench) -> None:
    _norm(bench)
    if EMULATED:
        print("not run: the reducer, since PyTorch's NCCL back end needs a real GPU")
        return
    most = torch.cuda.device_count() if bench.on_gpu else len(os.sched_getaffinity(0))
    if most < 2:
        print("not run: the reducer needs two GPUs, or two cores")
    for size in (size for size in (1, 2, 4, 8) if size <= most):
        with tempfile.TemporaryDirectory() as folder:
            arguments = size, folder, bench.on_gpu
            torch.multiprocessing.spawn(_rank, arguments, size)  # type: ignore[attr-defined]


def _norm(bench: Bench) -> None:
    # 950 tensors and 83 million values, most of them in a few large tensors, as VITS's are.
    sizes = [192] * 590 + [36_864] * 150 + [147_456] * 140 + [368_640] * 60 + [3_500_000] * 10
    sizes = sizes[:: sized(1, 100)]
    flat = torch.randn(sum(sizes), device=bench.device)
    parameters = [torch.empty(size, device=bench.device) for size in sizes]
    for parameter, part in zip(parameters, flat.split(sizes), strict=True):
        parameter.grad = part.clone()
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]

    def ours() -> Tensor:
        return fasttts.grad_norm(parameters)

    torch.testing.assert_close(ours(), flat.double().norm().float())
    target = bench.on_cpu("0.67x")
    bench.compare("grad_norm, 950 tensors", ours, {"one sum of as many": flat.sum}, target)
    foreach = {"_foreach_norm": lambda: torch.stack(torch._foreach_norm(gradients)).norm()}
    bench.compare("grad_norm, 950 tensors", ours, foreach)


def _network(device: torch.device) -> nn.Module:
    torch.manual_seed(0)
    layers = (layer for _ in range(24) for layer in (nn.Linear(512, 512), nn.Tanh()))
    return nn.Sequential(*layers).to(device)


def _medians(device: torch.device, works: list[Work]) -> list[float]:
    def seconds(work: Work) -> float:
        dist.barrier()
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - began

    # Each inherits the heap that the one before it left, so the order is reversed every round.
    times = [[seconds(work) for work in works[::way]][::way] for way in (1, -1) * 7]
    return [statistics.median(column[2:]) for column in zip(*times, strict=True)]


def _rank(rank: int, size: int, folder: str, on_gpu: bool) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=size)
    models = [_network(device) for _ in range(4)]
    reducers = [fasttts.Reducer(model.parameters()) for model in models[:2]]
    wrapped = [DistributedDataParallel(each, gradient_as_bucket_view=True) for each in models[2:]]
    frames = FRAMES * (32 if on_gpu else 1)
    x = torch.randn(frames, 512, device=device) + rank

    def ours(turns: int) -> None:
        """The second turn is a generator's, which fills the discriminator's gradients too."""
        for turn in range(turns):
            models[turn].zero_grad()
            with reducers[turn].sync(weight=frames):
                models[0](models[1](x) if turn else x).square().mean().backward()

    def theirs(turns: int, quiet: bool) -> None:
        for turn in range(turns):
            wrapped[turn].zero_grad()
            discriminator: Callable[..., Tensor] = models[2] if quiet and turn else wrapped[0]
            discriminator(wrapped[1](x) if turn else x).square().mean().backward()

    ours(2)
    theirs(2, False)
    torch.testing.assert_close(*([p.grad for p in models[i].parameters()] for i in (1, 3)))
    own, peer = _medians(device, [lambda: ours(1), lambda: theirs(1, False)])
    speed = size * frames * FRAME_SECONDS
    rows = [f"{size} ranks: {speed / own:.1f} audio-s/s; DDP {speed / peer:.1f}"]
    if size == 2:
        before = sum(reducer.statistics().bytes_sent for reducer in reducers)
        ours(2)
        sent = sum(reducer.statistics().bytes_sent for reducer in reducers) - before
        works: list[Work] = [lambda: ours(2), lambda: theirs(2, False), lambda: theirs(2, True)]
        gan, usual, quiet = _medians(device, works)
        rows += [
            f"  ordinary step {own * 1e3:.0f} ms, {peer / own:.2f}x DDP; target 1x",
            f"  GAN step {gan * 1e3:.0f} ms, {usual / gan:.2f}x DDP as VITS uses it, and"
            f" {quiet / gan:.2f}x DDP bypassed in the generator's turn; target 1x",
            f"  it sends {sent / 1e6:.1f} MB, for two models of"
            f" {sum(p.nbytes for p in models[0].parameters()) / 1e6:.1f} MB",
        ]
    if rank == 0:
        print("\n".join(rows), flush=True)
    dist.destroy_process_group()
