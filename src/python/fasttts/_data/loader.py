"""The loader that gives PyTorch's tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts._calling import call
from fasttts._data.batch import BatchOf
from fasttts._data.batch import LoaderStatistics as LoaderStatistics  # Pickles name it here.
from fasttts._data.feeding import Feeding
from fasttts._ranks import rank_and_world_size
from fasttts._value_check import ValueCheck


class Batch(BatchOf[Tensor]):
    __doc__ = BatchOf.__doc__


class Loader(Feeding[Batch]):
    __doc__ = Feeding.__doc__
    _batch_type = Batch

    def _ranks(self, check: ValueCheck, rank: int | None, size: int | None) -> tuple[int, int]:
        return rank_and_world_size(check, rank, size)

    def _device_of(self, check: ValueCheck, given: torch.device | str | int | None) -> torch.device:
        device = torch.device("cpu" if given is None else given)
        check.choice("the type of device", device.type, ("cpu", "cuda"))
        if device.type == "cuda" and not torch.cuda.is_available():
            raise check.error(f"device is {device}, but PyTorch finds no GPU", RuntimeError)
        if device.type == "cuda" and device.index is None:
            return torch.device("cuda", torch.cuda.current_device())
        return device

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return call(function, self._device, *arguments)

    def _empty_audio(self, clips: int, samples: int) -> Tensor:
        # Every batch takes a block of the largest size, which the allocator can reuse. Blocks
        # whose sizes all differ a little would fragment the heap.
        block = torch.empty(self._max_samples, dtype=torch.float32, device=self._device)
        # The latest block is kept. If all were freed at the end of an epoch, the heap would
        # shrink, and the next epoch would have to page it in again.
        self._latest = block.resize_(clips, samples)
        return self._latest

    def _empty_integers(self, shape: list[int]) -> Tensor:
        return torch.empty(shape, dtype=torch.int64, device=self._device)
