"""Argument checks. They read no tensor's contents, so they never wait and can be traced."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._value_check import ValueCheck

REAL = (torch.float32, torch.float16, torch.bfloat16)
ANY_REAL = (*REAL, torch.float64)
"""Modules and drop-ins accept these, and compute float64 in plain PyTorch."""
INTEGER = (torch.int32, torch.int64)
LENGTHS = "B?", INTEGER


class _OperationCheck(ValueCheck):
    def count(self, name: str, value: int) -> None:
        if isinstance(value, torch.SymInt) or (isinstance(value, torch.Tensor) and is_tracing()):
            return
        if not isinstance(value, int):
            raise self.error(f"{name} is {type(value).__name__}, not an int", TypeError)
        if value < 0:
            raise self.error(f"{name} is {value}, but must not be negative")

    def warns_as(self, is_returned: bool, *fallible: torch.Tensor | None) -> str:
        """The name under which to warn of failed items. It is empty if the caller takes the status,
        or if the call has none of the tensors whose values can fail."""
        if not is_returned:
            for tensor in fallible:
                if tensor is not None:
                    return self._operation
        return ""


class Check(_OperationCheck):
    """Checks the tensors of one call against each other.

    The first tensor sets the device, and the first with a given axis sets that axis's size.
    """

    def __init__(self, operation: str) -> None:
        super().__init__(operation)
        self._first = ""
        self._device: torch.device | None = None
        self._sizes: dict[str, tuple[str, int]] = {}

    def tensor(
        self, name: str, tensor: torch.Tensor, axes: str, dtypes: Collection[torch.dtype] | None
    ) -> None:
        """`axes` has a letter or a size of 1 for each axis. With `dtypes` of None, any will do."""
        if not isinstance(tensor, torch.Tensor):
            raise self.error(f"{name} is {type(tensor).__name__}, not a tensor", TypeError)
        if dtypes is not None and tensor.dtype not in dtypes:
            choices = " or ".join([str(dtype) for dtype in dtypes])
            raise self.error(f"{name} is {tensor.dtype}, but must be {choices}", TypeError)
        if tensor.layout is not torch.strided:
            raise self.error(f"{name} is {tensor.layout}, but must be dense", TypeError)

        shape, sizes = tensor.shape, self._sizes
        if len(shape) != len(axes) or (
            "1" in axes and not is_tracing() and shape[axes.index("1")] != 1
        ):
            raise self.error(f"{name} has shape {list(shape)}, but must be [{', '.join(axes)}]")
        for index, axis in enumerate(axes):
            if axis not in sizes:
                sizes[axis] = (name, shape[index])
            # A trace's sizes are tensors, and reading one draws a warning.
            elif (same := shape[index] == sizes[axis][1]) is not True and not (
                is_tracing() or same
            ):
                source, size = sizes[axis]
                raise self.error(f"{name} has {axis} = {shape[index]}, but {source} has {size}")

        if self._device is None:
            self._first, self._device = name, tensor.device
            if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
                raise self.error(f"{name} is on {self._device}, but must be on the CPU or CUDA")
        elif tensor.device != self._device:
            raise self.error(
                f"{name} is on {tensor.device}, but {self._first} is on {self._device}"
            )

    def lengths(self, name: str, lengths: torch.Tensor | None) -> None:
        if lengths is not None:
            self.tensor(name, lengths, "B", INTEGER)


class FixedCheck(_OperationCheck):
    """A check that is made once, at import, for an operation that a step calls many times.

    Each tensor is described by its axes, with a final "?" if it may be None, or by those and its
    dtypes if they are not `ANY_REAL`. Native code accepts the usual call, and any other is checked
    by a `Check`, which finds the cause.
    """

    def __init__(self, operation: str, **tensors: str | tuple[str, Sequence[torch.dtype]]) -> None:
        super().__init__(operation)
        self._tensors = []
        for name, described in tensors.items():
            axes, dtypes = (described, ANY_REAL) if isinstance(described, str) else described
            self._tensors.append((name, axes.removesuffix("?"), dtypes, axes.endswith("?")))
        self._match = _native.ExpectedTensors(
            [
                (axes, [str(each).removeprefix("torch.") for each in dtypes], is_optional)
                for _, axes, dtypes, is_optional in self._tensors
            ]
        ).match

    def tensors(self, *tensors: Any) -> None:
        """They are in the order of their descriptions."""
        if is_dynamo_compiling() or not self._match(tensors):
            check = Check(self._operation)
            for index, (name, axes, dtypes, is_optional) in enumerate(self._tensors):
                if tensors[index] is not None or not is_optional:
                    check.tensor(name, tensors[index], axes, dtypes)
