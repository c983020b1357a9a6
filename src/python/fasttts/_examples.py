"""The registry of example calls, which the self-check, the tests and the benchmarks go through."""

import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from fasttts._checks import REAL
from fasttts._lists import is_list, spliced, unspliced

Builder = TypeVar("Builder", bound=Callable[..., Sequence[Tensor | list[Tensor]]])


class Example(NamedTuple):
    """A call of a public function whose arguments are all tensors."""

    function: Callable[..., Any]
    reference: Callable[..., Any]
    """It computes the same in plain PyTorch, and takes float64 too."""
    inputs: Callable[..., Sequence[Tensor]]
    """`inputs(batch, length, channels=<a real model's>)` draws the arguments on the CPU, from
    PyTorch's global generator. Real ones are float32, and require a gradient if the kernels give
    one. Every size that depends on `length` is free in an export."""
    module: Callable[[], torch.nn.Module] | None = None
    """If given, `function` and `reference` take the module that it makes as a first argument."""
    dtypes: Sequence[torch.dtype] = REAL
    """Those in which the self-check passes the real arguments."""
    magnitude: float = 1.0
    """The self-check's absolute tolerance is multiplied by this, for results far below 1."""
    is_drop_in: bool = False
    """Whether it takes float64 and exports to ONNX, as every module does."""
    keeps_operator: bool = False
    """Whether a trace or an export holds our operator, and so needs `import fasttts`."""

    @property
    def area(self) -> str:
        """The package that declares it, such as "alignment"."""
        return self.inputs.__module__.split(".")[1].removeprefix("_")

    def arguments(
        self, device: torch.device | str, dtype: torch.dtype = torch.float32, **sizes: int
    ) -> list[Tensor]:
        """`inputs(**sizes)` on a device, with the real ones in `dtype`."""
        return converted(self.inputs(**sizes), device, dtype)


EXAMPLES: dict[str, Example] = {}
"""By the public name. Further examples of one function have names such as "Mel/400"."""


def example(
    function: Callable[..., Any], reference: Callable[..., Any], name: str = "", **options: Any
) -> Callable[[Builder], Builder]:
    """Registers the decorated function as the `inputs` of an `Example` with these other fields.

    The name is that of `function`, unless one is given.

    The decorated function may draw lists of tensors, all of one length, if its annotation says
    where: `-> tuple[list[Tensor], Tensor]`. `function` and `reference` then take lists, and may
    return them. The `Example` still takes and returns only tensors, with the lists spliced in.
    """

    def register(inputs: Builder) -> Builder:
        key = name or function.__name__
        if key in EXAMPLES:
            raise ValueError(f"there are two examples named {key}")
        kinds = typing.get_args(inputs.__annotations__.get("return"))
        layout = tuple([is_list(kind) for kind in kinds])
        draw = functools.wraps(inputs)(lambda *sizes, **named: spliced(inputs(*sizes, **named)))
        calls = function, reference
        if any(layout):
            calls = _on_tensors(function, layout), _on_tensors(reference, layout)
        EXAMPLES[key] = Example(*calls, draw, **options)
        return inputs

    return register


def _on_tensors(function: Callable[..., Any], layout: Sequence[bool]) -> Callable[..., Any]:
    return lambda *tensors: spliced(function(*unspliced(tensors, layout)))


def converted(
    tensors: Sequence[Tensor], device: torch.device | str, dtype: torch.dtype
) -> list[Tensor]:
    """Copies that are leaves, and that require a gradient if the originals do."""
    return [
        tensor.detach()
        .to(device, dtype if tensor.is_floating_point() else None, copy=True)
        .requires_grad_(tensor.requires_grad)
        for tensor in tensors
    ]


def variable(*shape: int, scale: float = 1.0) -> Tensor:
    """Normal values that require a gradient."""
    return (scale * torch.randn(shape)).requires_grad_()


def ragged(batch: int, longest: int, shortest: int) -> Tensor:
    """Lengths [B] that fall evenly from the longest to the shortest."""
    return torch.linspace(longest, shortest, batch).round().long()
