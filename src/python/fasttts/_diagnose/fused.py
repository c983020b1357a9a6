"""The calls that are loops of small operators on the CPU, and a few fused ones on a GPU."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch import Tensor

from fasttts._diagnose.tensors import tensors_in
from fasttts._diagnose.work import Work, attention_flops, bytes_of, recurrent_flops

Passes = tuple[Work, Work]
"""A GPU's work for a call's forward pass, and for its backward pass."""


def _cell(arguments: Any, result: object) -> Passes:
    """Two products and a fused kernel. In backward, each factor's gradient is a product."""
    pairs = (arguments[0], arguments[2]), (tensors_in(arguments[1])[0], arguments[3])
    flops = [recurrent_flops(x, [weight]) for x, weight in pairs]
    wanted = [x.requires_grad + weight.requires_grad for x, weight in pairs]
    # A GRU's state goes into the kernel as well as into a product, so its two gradients are added.
    sums = isinstance(arguments[1], Tensor) and arguments[1].requires_grad
    moved = bytes_of((arguments, result))
    backward_flops = sum(each * count for each, count in zip(flops, wanted, strict=True))
    return Work(3, sum(flops), moved), Work(1 + sum(wanted) + sums, backward_flops, 2 * moved)


def _one_operator(flops: int, *tensors: object) -> Passes:
    moved = bytes_of(tensors)
    return Work(1, flops, moved), Work(1, 2 * flops, 2 * moved)


def _recurrent_layers(arguments: Any, result: object) -> Passes:
    """cuDNN takes all the layers and frames in one call."""
    is_packed = not isinstance(arguments[3], bool)
    return _one_operator(recurrent_flops(arguments[0], arguments[2 + is_packed]), arguments, result)


def _attention(arguments: Any, result: object) -> Passes:
    return _one_operator(attention_flops(*arguments[:3]), arguments, result)


def _dropout(arguments: Any, result: Any) -> Passes:
    each = Work(1, 0, 2 * bytes_of(result) + result.numel())  # The mask has a byte for each value.
    return each, each


_RULES: dict[str, Callable[[Any, Any], Passes]] = {
    "lstm_cell": _cell,
    "gru_cell": _cell,
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recurrent_layers),
}


def rule_for(name: str, arguments: Any, options: Any) -> Callable[[Any, Any], Passes] | None:
    """A function of a call's arguments and result, if the call is one of these."""
    if not arguments or not isinstance(arguments[0], Tensor):
        return None
    if name == "scaled_dot_product_attention" and len(arguments) >= 3:
        return _attention
    if name == "dropout":
        given = dict(zip(("p", "train"), arguments[1:], strict=False)) | options
        drops = given.get("training", given.get("train")) and 0 < given["p"] < 1
        return _dropout if drops and not given.get("inplace") else None
    return _RULES.get(name)


@contextlib.contextmanager
def replacing_optimizer_loops(replacement: Callable[..., None]) -> Iterator[None]:
    """Each of PyTorch's optimizers has a loop over its parameters, and a foreach version of it.

    This calls `replacement(loop, foreach, *arguments)` in place of the loop.
    """
    modules = [module for name, module in sys.modules.items() if name.startswith("torch.optim.")]
    with contextlib.ExitStack() as undo:
        for module in modules:
            members = vars(module)
            for name in [each for each in members if each.startswith("_single_tensor_")]:
                if foreach := members.get(name.replace("_single_", "_multi_")):
                    call = functools.partial(replacement, members[name], foreach)
                    undo.enter_context(mock.patch.object(module, name, call))
        yield
