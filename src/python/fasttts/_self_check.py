"""Each kernel against a plain reference, for `python -m fasttts`."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import fasttts
from fasttts._examples import EXAMPLES, Example, converted
from fasttts._precision import without_tf32

_TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 0.15}


def check_example(example: Example, device: torch.device) -> None:
    """Compares values and gradients with those that the reference gives in float64, on the CPU."""
    function, reference = example.function, example.reference
    if example.module is not None:
        module = example.module()
        reference = functools.partial(reference, copy.deepcopy(module).double())
        function = functools.partial(function, module.to(device))
    for dtype in example.dtypes:
        # The length is odd, and more than the 128 tokens that one warp searches.
        inputs = example.arguments(device, dtype, batch=2, length=131)
        with without_tf32():
            found = _results(function, inputs)
        expected = _results(reference, converted(inputs, "cpu", torch.float64))
        for ours, theirs in zip(found, expected, strict=True):
            tolerance = _TOLERANCES[dtype] if ours.is_floating_point() else 0
            torch.testing.assert_close(
                ours.double(), theirs.double(), rtol=tolerance, atol=tolerance * example.magnitude
            )


def _results(function: Callable[..., Any], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs, and then the gradients of a weighted sum of them."""
    found = function(*inputs)
    outputs = [found] if isinstance(found, Tensor) else list(found)
    if leaves := [tensor for tensor in inputs if tensor.requires_grad]:
        roots = [output for output in outputs if output.requires_grad]
        weights = [torch.arange(root.numel()).cos().view(root.shape).to(root) for root in roots]
        outputs += torch.autograd.grad(roots, leaves, weights)
    return [output.detach().cpu() for output in outputs]


def clip_grad_norm(device: torch.device) -> None:
    gradients = torch.randn(70001), torch.randn(5)
    parameters = [torch.zeros_like(gradient, device=device) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.to(device, copy=True)
    norm = torch.cat(gradients).double().norm().float()
    torch.testing.assert_close(fasttts.clip_grad_norm_(parameters, 3).cpu(), norm)
    torch.testing.assert_close(fasttts.grad_norm(parameters).item(), 3.0, rtol=1e-5, atol=0)


# Each takes a device, and raises AssertionError if a kernel differs from its reference.
CHECKS: dict[str, Callable[[torch.device], None]] = {
    **{name: functools.partial(check_example, example) for name, example in EXAMPLES.items()},
    "clip_grad_norm_": clip_grad_norm,
}
