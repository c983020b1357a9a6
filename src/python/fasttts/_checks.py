"""Argument checks. They read no tensor's contents, so they never wait and can be traced."""

from collections.abc import Collection

import torch

REAL = (torch.float32, torch.float16, torch.bfloat16)
INTEGER = (torch.int32, torch.int64)


class Check:
    """Checks the tensors of one call against each other.

    The first tensor sets the device, and the first with a given axis sets that axis's size.
    """

    def __init__(self, operation: str) -> None:
        self._prefix = f"fasttts.{operation}: "
        self._first: tuple[str, torch.device] | None = None
        self._sizes: dict[str, tuple[str, int]] = {}

    def tensor(
        self, name: str, tensor: torch.Tensor, axes: str, dtypes: Collection[torch.dtype] | None
    ) -> None:
        """`axes` has a letter for each axis. With `dtypes` of None, any will do."""
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{self._prefix}{name} is {type(tensor).__name__}, not a tensor")
        if dtypes is not None and tensor.dtype not in dtypes:
            choices = " or ".join([str(dtype) for dtype in dtypes])
            raise TypeError(f"{self._prefix}{name} is {tensor.dtype}, but must be {choices}")
        if tensor.layout != torch.strided:
            raise TypeError(f"{self._prefix}{name} is {tensor.layout}, but must be dense")

        shape = tensor.shape
        if len(shape) != len(axes):
            raise self.error(f"{name} has shape {list(shape)}, but must be [{', '.join(axes)}]")
        for axis, size in zip(axes, shape, strict=True):
            source, expected = self._sizes.setdefault(axis, (name, size))
            if size != expected:
                raise self.error(f"{name} has {axis} = {size}, but {source} has {expected}")

        device = tensor.device
        if self._first is None:
            self._first = (name, device)
            if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
                raise self.error(f"{name} is on {device}, but must be on the CPU or a CUDA GPU")
        elif device != self._first[1]:
            raise self.error(f"{name} is on {device}, but {self._first[0]} is on {self._first[1]}")

    def lengths(self, name: str, lengths: torch.Tensor | None) -> None:
        if lengths is not None:
            self.tensor(name, lengths, "B", INTEGER)

    def choice(self, name: str, value: object, choices: Collection[object]) -> None:
        if value not in choices:
            listed = " or ".join([repr(choice) for choice in choices])
            raise self.error(f"{name} is {value!r}, but must be {listed}")

    def count(self, name: str, value: int) -> None:
        if not isinstance(value, int | torch.SymInt):
            raise TypeError(f"{self._prefix}{name} is {type(value).__name__}, not an int")
        if value < 0:
            raise self.error(f"{name} is {value}, but must not be negative")

    def error(self, complaint: str) -> ValueError:
        return ValueError(self._prefix + complaint)
