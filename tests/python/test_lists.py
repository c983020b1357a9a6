"""Operations on lists of tensors, shown on one whose kernels are PyTorch's own."""

import pytest
import torch
from torch import Tensor

from fasttts import _examples, _native
from fasttts._calling import call
from fasttts._examples import example, variable
from fasttts._operation import operation
from fasttts._self_check import check_example
from operations import results


def plain(xs, gain, shifts):
    ys = [gain * (x * shift).sin() for x, shift in zip(xs, shifts, strict=True)]
    return sum(y.sum() for y in ys), ys


def backward(
    grad_total: Tensor | None,
    grad_ys: list[Tensor | None],
    xs,
    gain,
    shifts,
    cosines,
    xs_dtype,
    wanted,
):
    assert xs_dtype == [x.dtype for x in xs]
    grad_xs, grad_gain, grad_shifts = [], 0, []
    for x, shift, cosine, given in zip(xs, shifts, cosines, grad_ys, strict=True):
        if given is None and grad_total is None:
            grad_xs.append(None)
            grad_shifts.append(None)
            continue
        upstream = sum(each for each in (given, grad_total) if each is not None)
        grad_xs.append(upstream * gain * cosine * shift)
        grad_shifts.append(upstream * gain * cosine * x)
        grad_gain = grad_gain + (upstream * (x * shift).sin()).sum()
    return grad_xs if wanted[0] else [], grad_gain, grad_shifts if wanted[2] else []


@operation(
    plain, backward, differentiable=("xs", "gain", "shifts"), outputs=("total", "_cosines", "ys")
)
def waves(
    xs: list[Tensor], gain: Tensor, shifts: list[Tensor]
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    total, ys = plain(xs, gain, shifts)
    return total, [(x * shift).cos() for x, shift in zip(xs, shifts, strict=True)], ys


def inputs(batch: int, length: int) -> tuple[list[Tensor], Tensor, list[Tensor]]:
    shapes = (batch, length), (length,), (batch, 3, length)
    return [variable(*each) for each in shapes], variable(), [variable(*each) for each in shapes]


def on_tensors(function):
    def flat(*given):
        total, ys = function(list(given[:3]), given[3], list(given[4:]))
        assert type(ys) is list
        return total, *ys

    return flat


def tensors(frozen=(), length=5):
    xs, gain, shifts = inputs(2, length)
    return [t.requires_grad_(i not in frozen) for i, t in enumerate([*xs, gain, *shifts])]


@pytest.mark.parametrize("frozen", [(), (1, 3), (0, 1, 2), (0, 1, 2, 3, 4, 5), range(7)])
def test_values_and_gradients(frozen):
    given = tensors(frozen)
    torch.testing.assert_close(results(on_tensors(waves), given), results(on_tensors(plain), given))


def test_a_whole_list_is_one_node_and_an_unused_output_gives_no_gradient():
    given = tensors()
    outputs = on_tensors(waves)(*given)
    assert len({output.grad_fn for output in outputs}) == 1
    outputs[2].sum().backward()
    assert [place for place, t in enumerate(given) if t.grad is not None] == [1, 3, 5]


@pytest.mark.parametrize("frozen", [(), (1, 3), (4, 5, 6)])
def test_double_backward(frozen):
    given = tensors(frozen)
    leaves = [tensor for tensor in given if tensor.requires_grad]

    def second(function):
        loss = sum(output.square().sum() for output in on_tensors(function)(*given))
        first = torch.autograd.grad(loss, leaves, create_graph=True)
        return first, torch.autograd.grad(sum(each.sum() for each in first), leaves)

    torch.testing.assert_close(second(waves), second(plain), rtol=1e-4, atol=1e-4)


def test_one_float64_tensor_in_a_list_takes_the_formula():
    given = tensors()
    given[5] = given[5].double()
    assert len({output.grad_fn for output in on_tensors(waves)(*given)}) == 4


def test_compile_with_changing_shapes_and_a_repeated_tensor():
    compiled = torch.compile(on_tensors(waves), fullgraph=True, backend="aot_eager")
    for length, frozen in ((5, ()), (7, ()), (7, (4, 6))):
        given = tensors(frozen, length)
        given[5] = given[1]
        torch.testing.assert_close(results(compiled, given), results(on_tensors(plain), given))


def test_an_example_may_draw_lists(monkeypatch):
    monkeypatch.setattr(_examples, "EXAMPLES", {})
    example(waves, plain, "waves", dtypes=(torch.float32,))(inputs)
    declared = _examples.EXAMPLES["waves"]
    assert len(declared.function(*declared.inputs(2, 5))) == 4
    check_example(declared, torch.device("cpu"))


def test_a_binding_merges_the_last_axes_of_a_listed_tensor_only_if_it_can():
    update = torch.randn(2, 4, 6)

    def fill(out):
        call(_native.wavenet_residual, out.device, update, None, None, None, None, [out])
        return out

    for memory_format in (torch.contiguous_format, torch.channels_last):
        out = fill(torch.empty(2, 4, 2, 3, memory_format=memory_format))
        assert torch.equal(out.flatten(2), update)
    with pytest.raises(
        ValueError, match="last axes of a tensor in outputs cannot be viewed as one"
    ):
        fill(torch.empty(2, 4, 3, 2).mT)
