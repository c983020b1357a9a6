"""A back end of torch.distributed for the emulator's GPUs, since a CPU build has no NCCL.

It takes only device tensors, as NCCL does, and passes them through the host.
"""

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

NAME = "staged"


class Staged(dist.ProcessGroup):
    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(interface="lo")]
        options._timeout = timeout
        self._hosts = dist.ProcessGroupGloo(store, rank, size, options)
        self._calls, self._name = 0, ""

    def _through_the_host(self, tensors, collective):
        assert all(tensor.is_cuda for tensor in tensors)
        self._calls += 1
        copies = [tensor.cpu() for tensor in tensors]
        collective(copies).wait()
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.copy_(copy)
        done = torch.futures.Future()
        done.set_result(tensors)
        return _create_work_from_future(done)

    def allreduce(self, tensors, options):
        return self._through_the_host(tensors, lambda on: self._hosts.allreduce(on, options))

    def broadcast(self, tensors, options):
        return self._through_the_host(tensors, lambda on: self._hosts.broadcast(on, options))

    def allgather(self, outputs, inputs, *_):
        own = [inputs[0].cpu()]
        return self._through_the_host(outputs[0], lambda on: self._hosts.allgather([on], own))

    def barrier(self, *_, **__):
        return self._through_the_host([], lambda _: self._hosts.barrier())

    def _get_sequence_number_for_group(self):
        return self._calls

    def _set_group_name(self, name):
        self._name = name

    def _set_group_desc(self, _):
        pass

    @property
    def group_name(self):
        return self._name


def register():
    dist.Backend.register_backend(NAME, Staged, devices=["cuda"])
    return NAME
