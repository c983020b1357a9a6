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
from torch import Tensor

from fasttts._binding import distinct, parameters_of
from fasttts._plain import (
    Function,
    gradients_by,
    needs_plain,
    needs_plain_backward,
    without_autocast,
)

P = ParamSpec("P")
R = TypeVar("R")


def operation(
    plain: Callable[P, R],
    backward: Function | None = None,
    *,
    differentiable: Sequence[str] = (),
    outputs: Sequence[str] = (),
    plain_backward: Function | None = None,
) -> Callable[[Function], Callable[P, R]]:
    """Decorates `forward`, which is an operator or an annotated function that calls operators.

    The result takes and returns what `plain` does, by position. It runs `plain`, with autocast off,
    where `_plain.needs_plain` says so, for float64, and where a tensor needs a gradient that
    `backward` does not give. Otherwise it runs `forward`.

    `forward` takes the same arguments. It may also have a parameter `saves: bool`, in any place,
    which says whether a backward pass can follow.

    Args:
        plain: The formula in PyTorch's own operators.
        backward: Returns the gradient of each `differentiable` argument, in a tuple if there are
            several. As in PyTorch's derivatives.yaml, the names of its parameters say what is
            saved for it. They may be:
            - the name of an argument or an output of `forward`, or `<argument>_shape`;
            - `gradient` for the first output's gradient, `grad_<output>` for any output's, or
              `gradients` for them all;
            - `wanted`, a list that says which of the `differentiable` arguments need a gradient.
        differentiable: The names of the arguments whose gradients `backward` gives.
        outputs: Names for the first outputs of `forward`. One with a leading underscore is for the
            backward pass alone, which names it without the underscore: neither `plain` nor the
            operation returns it. It takes the place of an argument of the same name.
        plain_backward: `backward` in PyTorch's own operators, for double backward. By default it
            is the derivative of `plain`, for which every argument is saved.
    """
    formula: Function = without_autocast(plain)

    def declare(forward: Function) -> Any:
        names = tuple([name for name in parameters_of(forward) if name != "saves"])
        tensors = _tensor_parameters(forward)
        checked = tuple([(names.index(name), name in differentiable) for name in tensors])
        kernel = _with_saves(forward, False)
        if any(name.startswith("_") for name in outputs):
            kernel = _chained(kernel, _visible_outputs(outputs))
        function: Any = backward and _autograd_function(
            forward, names, formula, backward, plain_backward, differentiable, outputs
        )

        def run(*arguments: Any) -> Any:
            if needs_plain():
                return formula(*arguments)
            needs_gradient = False
            for place, has_kernel_gradient in checked:
                tensor = arguments[place]
                if tensor is None:
                    continue
                if tensor.dtype is torch.float64:
                    return formula(*arguments)
                if tensor.requires_grad and torch.is_grad_enabled():
                    if not has_kernel_gradient:
                        return formula(*arguments)
                    needs_gradient = True
            return function.apply(*distinct(*arguments)) if needs_gradient else kernel(*arguments)

        return run

    return declare


def _tensor_parameters(forward: Function) -> list[str]:
    tensors = []
    for name, annotation in parameters_of(forward).items():
        if annotation in (Tensor, Tensor | None):
            tensors.append(name)
        elif annotation not in (int, float, bool, str, torch.dtype, int | None, float | None):
            # It might hold a tensor, which would get no gradient.
            raise TypeError(f"an operation cannot take {name}: {annotation}")
    return tensors


def _with_saves(forward: Function, saves: bool) -> Function:
    if "saves" not in parameters_of(forward):
        return forward
    place = list(parameters_of(forward)).index("saves")
    return lambda *arguments: forward(*arguments[:place], saves, *arguments[place:])


def _chained(first: Function, second: Function) -> Function:
    return lambda *arguments: second(first(*arguments))


def _visible_outputs(outputs: Sequence[str]) -> Function:
    """A function that drops the outputs which are for the backward pass alone."""
    places = tuple([place for place, name in enumerate(outputs) if not name.startswith("_")])
    named = len(outputs)

    def visible(results: Sequence[Tensor]) -> Any:
        kept = (*[results[place] for place in places], *results[named:])
        return kept[0] if len(kept) == 1 else kept

    return visible


def _autograd_function(
    forward: Function,
    names: tuple[str, ...],
    plain: Function,
    backward: Function,
    plain_backward: Function | None,
    differentiable: Sequence[str],
    outputs: Sequence[str],
) -> Any:
    """Names become positions here, once, so that a call does little and Dynamo can trace it."""
    kernel, visible = _with_saves(forward, True), _visible_outputs(outputs)
    kernel_takes = list(parameters_of(backward))
    if plain_backward is None:
        formula, formula_takes = _derivative(plain, names, differentiable), [*_GIVEN[1:], *names]
    else:
        formula, formula_takes = plain_backward, list(parameters_of(plain_backward))

    # The forward pass finds what it saves in `(*arguments, *results)`.
    results = [name.removeprefix("_") for name in outputs]
    sources = {name: place for place, name in enumerate([*names, *results])}
    if clashes := sources.keys() & _GIVEN:
        raise TypeError(f"{clashes} would have two meanings in a backward function")
    taken = dict.fromkeys(kernel_takes + formula_takes)
    tensors = [name for name in taken if name in (*_tensor_parameters(forward), *results)]
    constants = [name for name in taken if name in sources and name not in tensors]
    shapes = [name for name in names if f"{name}_shape" in taken]
    tensor_places, constant_places, shape_places = (
        tuple([sources[name] for name in group]) for group in (tensors, constants, shapes)
    )
    gradient_places = tuple([names.index(name) for name in differentiable])
    count, has_names = len(names), bool(outputs)

    # The backward pass finds the arguments of its two functions in this order.
    known = [*tensors, *constants, *[f"{name}_shape" for name in shapes], *_GIVEN]
    known += [f"grad_{name}" for name in outputs if not name.startswith("_")]
    if unknown := taken.keys() - known:
        raise TypeError(f"a backward function takes {unknown}, which the operation does not have")
    kernel_places, formula_places = (
        tuple([known.index(name) for name in takes]) for takes in (kernel_takes, formula_takes)
    )

    def forward_pass(ctx: Any, *arguments: Any) -> Any:
        results = kernel(*arguments)
        values = arguments
        if has_names:
            results = (results,) if isinstance(results, Tensor) else results
            values, results = (*arguments, *results), visible(results)
        ctx.save_for_backward(*[values[place] for place in tensor_places])
        ctx.constants = (
            *[values[place] for place in constant_places],
            *[values[place].shape for place in shape_places],
        )
        return results

    def backward_pass(ctx: Any, *gradients: Tensor) -> Any:
        wanted = [ctx.needs_input_grad[place] for place in gradient_places]
        values = (*ctx.saved_tensors, *ctx.constants, gradients[0], gradients, wanted, *gradients)
        if needs_plain_backward(*gradients):
            found = formula(*[values[place] for place in formula_places])
        else:
            found = backward(*[values[place] for place in kernel_places])
        found = (found,) if len(wanted) == 1 else found
        grad_arguments = [None] * count
        for index, place in enumerate(gradient_places):
            if wanted[index]:
                grad_arguments[place] = found[index]
        return tuple(grad_arguments)

    # Profiles and autograd's errors show this name.
    title = forward.__name__.removesuffix(".default").title().replace("_", "")
    methods = {"forward": staticmethod(forward_pass), "backward": staticmethod(backward_pass)}
    return type(title, (torch.autograd.Function,), methods)


_GIVEN = "gradient", "gradients", "wanted"


def _derivative(plain: Function, names: tuple[str, ...], differentiable: Sequence[str]) -> Function:
    def plain_backward(gradients: Sequence[Tensor], wanted: list[bool], *saved: Any) -> Any:
        needed = dict(zip(differentiable, wanted, strict=True))
        # The forward pass has already warned of any failed item.
        arguments = (*saved[:-1], "") if names[-1] == "warns_as" else saved
        found = gradients_by(plain, arguments, [needed.get(n, False) for n in names], gradients)
        chosen = [found[names.index(name)] for name in differentiable]
        return chosen[0] if len(chosen) == 1 else chosen

    return plain_backward
