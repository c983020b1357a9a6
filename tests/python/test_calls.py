"""An ordinary call skips PyTorch's dispatcher and the checks in Python. No other call may."""

import random

import pytest
import torch

import fasttts
from fasttts import _native
from fasttts._calling import is_ordinary
from fasttts._checks import ANY_REAL, INTEGER, Check, FixedCheck
from fasttts._examples import EXAMPLES
from operations import OPERATIONS, arguments, results


class Subclass(torch.Tensor):
    pass


def negated_lazily(x):
    """It has the values of `x`, and their negatives in memory."""
    lazy = torch.complex(x, -x).conj().imag
    assert lazy.is_neg()
    return lazy


def left_a_transform(x):
    escaped = []
    torch.func.grad(lambda given: escaped.append(given) or given.sum())(x)
    return escaped[0]


UNUSUAL = {
    "negated": negated_lazily,
    "zeros with no memory": lambda x: torch._efficientzerotensor(x.shape),
    "subclass": lambda x: x.as_subclass(Subclass),
    "left a transform": left_a_transform,
}


def test_tensors_parameters_and_constants_are_ordinary():
    x = torch.ones(2, 3)
    assert is_ordinary(x, torch.nn.Parameter(x), x.mT, None, 0.5, "text", [x, None], [True])


@pytest.mark.parametrize("kind", UNUSUAL)
def test_a_tensor_that_is_not_just_its_memory_gives_its_own_values(kind):
    x, upstream = UNUSUAL[kind](torch.randn(2, 3, 5)), UNUSUAL[kind](torch.randn(2, 3, 5))
    assert not is_ordinary(x)
    assert not is_ordinary(None, [torch.ones(1), x])
    bias = torch.randn(3, requires_grad=True)

    def both_passes(function):
        y = function(x, bias)
        return [
            each.as_subclass(torch.Tensor) for each in (y, *torch.autograd.grad(y, bias, upstream))
        ]

    expected = both_passes(lambda x, bias: torch.nn.functional.leaky_relu(x + bias[:, None], 0.1))
    found = both_passes(lambda x, bias: fasttts.bias_leaky_relu(x, bias, slope=0.1))
    torch.testing.assert_close(found, expected)


def test_a_lazily_negated_gradient_is_clipped():
    parameter, gradient = torch.zeros(1), torch.tensor([-3.0])
    parameter.grad = negated_lazily(gradient)
    assert fasttts.clip_grad_value_([parameter], 1) == 3
    assert parameter.grad.tolist() == [-1]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_dispatcher_gives_the_same_bits(name):
    function, inputs = OPERATIONS[name][0], arguments(name, "cpu")
    expected = results(function, inputs)
    with torch.overrides.BaseTorchFunctionMode():
        assert not is_ordinary()
        found = results(function, inputs)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_profile_names_the_operators():
    x = torch.randn(2, 4, 5, requires_grad=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        fasttts.wavenet_gate(x).sum().backward()
    names = {event.name for event in profile.events()}
    assert {"fasttts::wavenet_gate", "fasttts::wavenet_gate_backward"} <= names


def test_a_fixed_check_accepts_and_refuses_what_a_check_does():
    described = {"x": ("BCT", ANY_REAL), "mask": ("B1T", (torch.bool,)), "lengths": ("B", INTEGER)}
    fixed = FixedCheck("test", x="BCT", mask=("B1T?", (torch.bool,)), lengths=("B?", INTEGER))
    choose = random.Random(0).choice
    dtypes = *ANY_REAL, *INTEGER, torch.bool, torch.uint8, torch.complex64

    def changed(x):
        shapes = [x.shape[1:], (*x.shape, 1), (3, *x.shape[1:]), (*x.shape[:1], 2, *x.shape[2:])]
        others = [None, 1.0, x.to("meta"), x.to_sparse(), x.to(choose(dtypes))]
        return choose([x] * 18 + others + [x.new_ones(shape) for shape in shapes])

    def in_python(*tensors):
        check = Check("test")
        for (name, expected), tensor in zip(described.items(), tensors, strict=True):
            if tensor is not None or name == "x":
                check.tensor(name, tensor, *expected)

    def outcome(function, tensors):
        try:
            return function(*tensors)
        except (TypeError, ValueError) as error:
            return repr(error)

    right = torch.ones(2, 4, 5), torch.ones(2, 1, 5, dtype=torch.bool), torch.tensor([5, 4])
    calls = [[changed(each) for each in right] for _ in range(500)]
    expected = [outcome(in_python, each) for each in calls]
    assert [outcome(fixed.tensors, each) for each in calls] == expected
    assert 100 < expected.count(None) < 400


def test_each_gradient_is_found_once_and_in_order():
    parameters = [torch.zeros(1) for _ in range(300)]
    for parameter in parameters[::2]:
        parameter.grad = torch.ones(1)
    found = _native.gradients_of(parameters + parameters[::-3])
    assert list(map(id, found)) == [id(each.grad) for each in parameters[::2]]
    assert _native.gradients_of([]) == []
