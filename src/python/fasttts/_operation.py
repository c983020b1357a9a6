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

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import torch

from fasttts._autograd import autograd_function
from fasttts._generated import defined, listed
from fasttts._plain import Function, without_autocast
from fasttts._signature import Signature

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
        function = backward and autograd_function(
            signature, formula, backward, plain_backward, keeps_saved
        )
        return defined(
            signature.title,
            ["run"],
            _run_source(signature),
            _formula=formula,
            _forward=forward,
            _function=function,
            # `Function.apply` adds nothing to this for an ordinary call, and takes longer.
            _apply=function and super(torch.autograd.Function, function).apply,
        )[0]

    return declare


def _run_source(signature: Signature) -> Iterator[str]:
    arguments, tensors = listed(signature.arguments), signature.tensors
    learned = [name for name in tensors if name in signature.differentiable]
    fixed = [name for name in tensors if name not in learned]
    is_wide = signature.any_of(tensors, "dtype is torch.float64")
    yield f"def run({arguments}):"
    yield "    _is_usual = ("
    yield "        not is_dynamo_compiling()"
    yield "        and forward_ad._current_level < 0"
    yield f"        and is_ordinary({listed(tensors)})"
    yield "    )"
    yield f"    if (not _is_usual and needs_plain()) or {is_wide}:"
    yield f"        return _formula({arguments})"
    yield "    if torch.is_grad_enabled():"
    yield f"        if {signature.any_of(fixed, 'requires_grad')}:"
    yield f"            return _formula({arguments})"
    yield f"        if {signature.any_of(learned, 'requires_grad')}:"
    yield f"            _flat = {signature.flat_arguments()}"
    yield "            _found = _apply(*_flat) if _is_usual else _function.apply(*distinct(_flat))"
    if signature.returns_lists:
        yield f"            {signature.spread(signature.visible)} = _found"
        for name in signature.returns_lists:  # Under Dynamo a starred name is not a true list.
            yield f"            {name} = list({name})"
        yield f"            return {signature.returned(signature.visible)}"
    else:
        yield "            return _found"
    if signature.visible == signature.results:
        yield f"    return {signature.call(saves=False)}"
    else:
        yield f"    {signature.returned(signature.results)} = {signature.call(saves=False)}"
        yield f"    return {signature.returned(signature.visible)}"
