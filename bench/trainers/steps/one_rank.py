"""The process group of a trainer that runs on one device."""

import os
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor

_c10d: Any = torch._C._distributed_c10d


def join_alone(device: torch.device) -> None:
    if dist.is_initialized():
        return
    backend = "nccl" if device.type == "cuda" else "gloo"
    if backend == "nccl" and not dist.is_nccl_available():
        backend = "alone"
        dist.Backend.register_backend(backend, lambda *_: _Alone(0, 1), devices=["cuda"])
    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
        dist.init_process_group(backend, store=_c10d.HashStore(), rank=0, world_size=1)


class _Alone(_c10d.ProcessGroup):  # type: ignore[misc]
    """It serves the emulator's GPUs, which have no NCCL. One rank's sums are its own values."""

    def allreduce(self, tensors: list[Tensor], *_: object) -> Any:
        done: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        done.set_result(tensors)
        return _c10d._create_work_from_future(done)

    broadcast = allreduce

    def allgather(self, outputs: Any, inputs: Any, *_: object) -> Any:
        return self.allreduce([outputs[0][0].copy_(inputs[0])])
