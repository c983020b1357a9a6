"""What a declaration promises, on a small operation whose kernels are PyTorch's own."""

from pathlib import Path

import pytest
import torch
from torch import Tensor
from torch.autograd import forward_ad

from fasttts._binding import operator
from fasttts._examples import EXAMPLES, example
from fasttts._operation import operation
from fasttts._self_check import check_example
from operations import OPERATIONS, arguments, results


@pytest.fixture
def ran():
    return []


@pytest.fixture
def scale(ran):
    """`x * gain * mask`, whose backward kernel has no gradient for the mask."""

    def plain(x, gain, mask):
        ran.append("plain")
        return x * gain * mask

    def backward(gradient, masked, gain, mask, gain_shape, wanted):
        ran.append(wanted)
        return gradient * gain * mask, (gradient * masked).sum_to_size(gain_shape)

    @operation(plain, backward, differentiable=("x", "gain"), outputs=("output", "_masked"))
    def forward(x: Tensor, gain: Tensor, saves: bool, mask: Tensor):
        ran.append(f"kernel, saves={saves}")
        return x * gain * mask, x * mask

    return forward


@pytest.mark.parametrize(
    ("learned", "dtype", "expected"),
    [
        ((), torch.float32, ["kernel, saves=False"]),
        ((0, 1), torch.float32, ["kernel, saves=True", [True, True]]),
        ((1,), torch.float32, ["kernel, saves=True", [False, True]]),
        ((0, 2), torch.float32, ["plain"]),
        ((2,), torch.float32, ["plain"]),
        ((0, 1), torch.float64, ["plain"]),
    ],
)
def test_every_gradient_comes_from_the_kernel_or_the_formula(scale, ran, learned, dtype, expected):
    inputs = [torch.randn(2, 3), torch.randn(3, dtype=dtype), torch.rand(2, 3)]
    for place in learned:
        inputs[place].requires_grad_()
    found = results(lambda *given: [scale(*given)], inputs)
    assert ran == expected
    torch.testing.assert_close(found, results(lambda x, gain, mask: [x * gain * mask], inputs))


def test_with_gradients_off_the_kernel_runs_and_saves_nothing(scale, ran):
    with torch.no_grad():
        scale(*[torch.ones(3, requires_grad=True)] * 3)
    assert ran == ["kernel, saves=False"]


def test_only_what_the_backward_functions_name_is_saved():
    def backward(gradient, gain):
        return gradient * gain

    @operation(torch.mul, backward, differentiable=("x",), plain_backward=backward)
    def forward(x: Tensor, gain: Tensor):
        return x * gain

    x, gain = torch.ones(3, requires_grad=True), torch.randn(3)
    output = forward(x, gain)
    (saved,) = output.grad_fn.saved_tensors
    assert saved is gain


def test_a_wrong_declaration_fails_at_once():
    def forward(x: Tensor, size: int): ...
    def with_tuple(x: tuple[Tensor, Tensor]): ...
    def with_two_lists(x: Tensor) -> tuple[list[Tensor], list[Tensor]]: ...
    def with_reserved_name(x: Tensor, wanted: Tensor): ...
    def untyped(launch, x) -> Tensor: ...

    with pytest.raises(TypeError, match=r"takes \{'y'\}, which the operation does not have"):
        operation(torch.neg, lambda y: y, differentiable=("x",))(forward)
    with pytest.raises(TypeError, match=r"\{'size'\} must be among"):
        operation(torch.neg, lambda gradient: gradient, differentiable=("size",))(forward)
    with pytest.raises(TypeError, match="cannot take x: tuple"):
        operation(torch.neg)(with_tuple)
    with pytest.raises(TypeError, match="can return only one list"):
        operation(torch.neg)(with_two_lists)
    with pytest.raises(TypeError, match=r"\{'wanted'\} would have two meanings"):
        operation(torch.neg)(with_reserved_name)
    with pytest.raises(TypeError, match="has no type for"):
        operator("untyped")(untyped)
    with pytest.raises(ValueError, match="two examples named align"):
        example(torch.neg, torch.neg, "align")(forward)


def test_released_operators_keep_their_schemas():
    """Exported programs hold them, and renaming a parameter of a body would change one."""
    for line in (Path(__file__).parent / "released/schemas.txt").read_text().splitlines():
        overload = getattr(torch.ops.fasttts, line.partition("(")[0]).default
        assert str(overload._schema) == f"fasttts::{line}"


def test_dynamo_tells_operations_apart_though_they_share_their_code():
    """Where Dynamo skips a caller, it compiles each of our functions as a frame of its own."""

    @torch.compiler.disable(recursive=False)
    def skipped(function, *inputs):
        return function(*inputs)

    def double(x: Tensor):
        return 2 * x

    def triple(x: Tensor):
        return 3 * x

    first = operation(double, lambda gradient: 2 * gradient, differentiable=("x",))(double)
    second = operation(triple, lambda gradient: 3 * gradient, differentiable=("x",))(triple)
    both = torch.compile(lambda x: (skipped(first, x), skipped(second, x)), backend="aot_eager")
    for x in (torch.ones(2), torch.ones(2, requires_grad=True)):
        torch.testing.assert_close(results(both, [x]), results(lambda x: (2 * x, 3 * x), [x]))


@pytest.mark.parametrize("name", EXAMPLES)
def test_autocast_does_not_change_the_plain_formula(name):
    function, inputs = OPERATIONS[name][0], arguments(name, "cpu")
    with forward_ad.dual_level():
        with torch.autocast("cpu", torch.bfloat16):
            found = function(*inputs)
        torch.testing.assert_close(found, function(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_self_check_passes(device, name):
    check_example(EXAMPLES[name], device)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_self_check_notices_small_errors_in_values_and_gradients(name):
    right = EXAMPLES[name]

    def spoiled(change):
        def function(*inputs):
            found = right.function(*inputs)
            first, *rest = [found] if isinstance(found, Tensor) else found
            return change(first), *rest

        return right._replace(function=function, dtypes=(torch.float32,))

    changes = [lambda y: y + 0.003 * y.detach()]
    if any(tensor.requires_grad for tensor in right.inputs(2, 7, 3)):
        changes.append(lambda y: y + 0.003 * (y - y.detach()))
    for change in changes:
        with pytest.raises(AssertionError, match="not close"):
            check_example(spoiled(change), torch.device("cpu"))
