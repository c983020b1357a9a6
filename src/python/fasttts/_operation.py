"""Declares an operation: its kernel, its backward kernel and its formula in plain PyTorch.

    def scale(x: Tensor, gain: Tensor) -> Tensor:  # The public function checks its arguments.
        ...
        return _scale(x, gain)

    def _plain(x: Tensor, gain: Tensor) -> Tensor:
        return (widened(x) * gain).to(x.dtype)

    @operator("scale_backward")
    def _backward(
        launch: Launch, x: Tensor, gain: Tensor, gradient: Tensor, wanted: list[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        grad_x, grad_gain = empty_gradients(wanted, x, gain)
        launch(_native.scale_backward, x.device, x, gain, gradient, grad_x, grad_gain)
        return grad_x, grad_gain

    @operation(_plain, _backward, differentiable=("x", "gain"))
    @operator("scale")
    def _scale(launch: Launch, x: Tensor, gain: Tensor) -> Tensor:
        output = torch.empty_like(x)
        launch(_native.scale, x.device, x, gain, output)
        return output

    @example(scale, _plain)
    def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
        return variable(batch, channels, length), variable(channels, 1)

`operator`, in _binding.py, registers a kernel with PyTorch. `operation` adds autograd and chooses
between the kernel and the formula. `example`, in _examples.py, enters the public function in the
self-check, the table-driven tests and the benchmarks.
"""

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch

from fasttts._autograd import Signature, autograd_function
from fasttts._binding import distinct
from fasttts._lists import flattened, unspliced
from fasttts._plain import Function, needs_plain, without_autocast

P = ParamSpec("P")
R = TypeVar("R")


def operation(
    plain: Callable[P, R],
    backward: Function | None = None,
    *,
    differentiable: Sequence[str] = (),
    outputs: Sequence[str] = (),
    plain_backward: Function | None = None,
    keeps_saved: bool = False,
) -> Callable[[Function], Callable[P, R]]:
    """Decorates `forward`, which is an operator or an annotated function that calls operators.

    The result takes and returns what `plain` does, by position. It runs `plain`, with autocast off,
    where `_plain.needs_plain` says so, for float64, and where a tensor needs a gradient that
    `backward` does not give. Otherwise it runs `forward`.

    `forward` takes the same arguments. It may also have a parameter `saves: bool`, in any place,
    which says whether a backward pass can follow.

    Any argument may be a `list[Tensor]` or a `list[Tensor | None]`. So may one of the outputs, and
    all those that are for the backward pass alone. Their gradients are lists too, and a list is
    `wanted` if any of its tensors is. The first argument must not be an empty list.

    Args:
        plain: The formula in PyTorch's own operators.
        backward: Returns the gradient of each `differentiable` argument, in a tuple if there are
            several. As in PyTorch's derivatives.yaml, the names of its parameters say what is
            saved for it. They may be:
            - the name of an argument or an output of `forward`;
            - `<argument>_shape` or `<argument>_dtype`, which do not keep the argument in memory;
            - `gradient` for the first output's gradient, `grad_<output>` for any output's, or
              `gradients` for them all. An output that was not used has a gradient of zeros, or may
              have None if all these parameters are annotated `Tensor | None` or
              `list[Tensor | None]`;
            - `wanted`, a list that says which of the `differentiable` arguments need a gradient.
        differentiable: The names of the arguments whose gradients `backward` gives.
        outputs: Names for the first outputs of `forward`. One with a leading underscore is for the
            backward pass alone, which names it without the underscore: neither `plain` nor the
            operation returns it. It takes the place of an argument of the same name.
        plain_backward: `backward` in PyTorch's own operators, for double backward. By default it
            is the derivative of `plain`, for which every argument is saved.
        keeps_saved: Whether a backward pass leaves what was saved for a further one. It is for an
            operation that stands for many independent ones, and saves only parameters or little.
    """
    formula: Function = without_autocast(plain)

    def declare(forward: Function) -> Any:
        signature = Signature(forward, outputs, differentiable)
        lists, layout = signature.list_places, signature.layout
        places = {name: signature.place(name) for name in signature.tensors}
        checked = tuple([(p, p in lists, name in differentiable) for name, p in places.items()])
        kernel = signature.without_gradient()
        function: Any = backward and autograd_function(
            signature, formula, backward, plain_backward, keeps_saved
        )

        def run(*arguments: Any) -> Any:
            if needs_plain():
                return formula(*arguments)
            is_grad_enabled, needs_gradient = torch.is_grad_enabled(), False
            for place, is_list, has_kernel_gradient in checked:
                for tensor in arguments[place] if is_list else (arguments[place],):
                    if tensor is None:
                        continue
                    if tensor.dtype is torch.float64:
                        return formula(*arguments)
                    if is_grad_enabled and tensor.requires_grad:
                        if not has_kernel_gradient:
                            return formula(*arguments)
                        needs_gradient = True
            if not needs_gradient:
                return kernel(*arguments)
            if lists:
                flat, lengths = flattened(arguments, lists)
                arguments = (*flat, lengths)
            results = function.apply(*distinct(*arguments))
            if not layout:
                return results
            return list(results) if len(layout) == 1 else unspliced(results, layout)

        return run

    return declare
