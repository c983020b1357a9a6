"""Makes PyTorch's operators from native functions, and allocates their outputs."""

import functools
import inspect
import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fasttts import _failures
from fasttts._calling import call, is_ordinary

P = ParamSpec("P")
R = TypeVar("R")

Launch = Callable[..., object]
"""Either `call`, or while shapes are being traced, a function that does nothing."""

_library = torch.library.Library("fasttts", "DEF")


class Cost(NamedTuple):
    """What a call takes on a GPU. The FLOPs are those of the matrix products in its formula."""

    launches: int = 1
    flops: int = 0


costs: dict[str, Callable[..., Cost]] = {}
"""For `diagnose`, by the operator's qualified name. Each takes the operator's arguments."""

_parameters: dict[object, dict[str, Any]] = {}
_returns: dict[object, Any] = {}


def operator(
    name: str, cost: Callable[..., Cost] = lambda: Cost(), *, mutates: Collection[str] = ()
) -> Callable[[Callable[Concatenate[Launch, P], R]], Callable[P, R]]:
    """Makes `torch.ops.fasttts.<name>` from `body(launch, *arguments)`, whose annotations give the
    schema. `torch.library.custom_op` would cost more on every call.

    The body allocates its outputs and passes them to `launch`, so it is also its own fake
    implementation. Where it returns None in a tuple, the operator returns an empty tensor.

    The result is a function that calls the operator, or for an ordinary call the body itself, since
    the dispatcher takes longer to convert the arguments than a small kernel takes to launch.

    If the last parameter is `warns_as`, the last output is a status, and unless `warns_as` is empty
    the failed items are reported under that name. The operator does this itself, since
    `torch.compile` would drop a separate report as dead code.

    Args:
        name: It must never change, and nor must the schema, since exported programs hold them.
        cost: It takes any of the operator's arguments, by the names of its own parameters.
        mutates: The names of the arguments that the body writes to.
    """
    qualified = f"fasttts::{name}"

    def register(body: Any) -> Any:
        parameters = dict(list(parameters_of(body).items())[1:])
        returns = inspect.signature(body).return_annotation
        warns = list(parameters)[-1] == "warns_as"
        kernel = functools.partial(_with_report, body) if warns else functools.partial(body, call)
        fake = functools.partial(body, _skip)
        if Tensor | None in typing.get_args(returns):
            kernel, fake = (functools.partial(_with_empty_for_none, f) for f in (kernel, fake))

        # An output's layout may follow an input's, so Inductor must keep the order of its strides.
        tags = (torch.Tag.needs_fixed_stride_order,)
        schema = _schema(parameters, returns, mutates)
        torch.library.define(qualified, schema, lib=_library, tags=tags)
        torch.library.impl(qualified, ("cpu", "cuda"), kernel, lib=_library)
        torch.library.register_fake(qualified, lambda *a: fake(*a), lib=_library)
        places = [list(parameters).index(each) for each in parameters_of(cost)]
        costs[qualified] = functools.partial(_cost_of, cost, places, warns)
        overload = getattr(torch.ops.fasttts, name).default

        def run(*arguments: Any) -> Any:
            if is_dynamo_compiling() or not is_ordinary(*arguments):
                return overload(*arguments)
            return _with_report(body, *arguments) if warns else body(call, *arguments)

        run.__name__ = name
        _parameters[run], _returns[run] = parameters, returns
        return run

    return register


def parameters_of(function: Callable[..., object]) -> dict[str, Any]:
    """The annotation of each parameter of a function, or of one of our operators."""
    if function in _parameters:
        return _parameters[function]
    return {name: each.annotation for name, each in inspect.signature(function).parameters.items()}


def returns_of(function: Callable[..., object]) -> Any:
    """The annotation of the result of a function, or of one of our operators."""
    if function in _returns:
        return _returns[function]
    return inspect.signature(function).return_annotation


_SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    torch.dtype: "ScalarType",
}


def _schema_type(annotation: Any, alias: str = "") -> str:
    match typing.get_args(annotation):
        case () if annotation in _SCHEMA_TYPES:
            return _SCHEMA_TYPES[annotation] + alias
        case (element,) if typing.get_origin(annotation) is list:
            return _schema_type(element, alias) + "[]"
        case (present, _) if annotation == present | None:
            return _schema_type(present, alias) + "?"
    raise TypeError(f"an operator's schema has no type for {annotation}")


def _schema(parameters: dict[str, Any], returns: Any, mutates: Collection[str]) -> str:
    """`torch.library.infer_schema` does the same, but only from PyTorch 2.5."""
    aliases = {name: f"({chr(ord('a') + index)}!)" for index, name in enumerate(mutates)}
    inputs = [
        f"{_schema_type(annotation, aliases.get(name, ''))} {name}"
        for name, annotation in parameters.items()
    ]
    if typing.get_origin(returns) is not tuple:
        return f"({', '.join(inputs)}) -> {_schema_type(returns)}"
    outputs = [_schema_type(each).removesuffix("?") for each in typing.get_args(returns)]
    return f"({', '.join(inputs)}) -> ({', '.join(outputs)})"


def _with_empty_for_none(kernel: Any, first: Any, *rest: Any) -> Any:
    outputs = kernel(first, *rest)
    like = first if isinstance(first, Tensor) else first[0]
    return tuple([like.new_empty(0) if output is None else output for output in outputs])


def _with_report(body: Any, *arguments: Any) -> Any:
    outputs = body(call, *arguments)
    if arguments[-1]:
        _failures.report(arguments[-1], outputs[-1])
    return outputs


def _cost_of(
    cost: Callable[..., Cost], places: Sequence[int], warns: bool, *arguments: Any
) -> Cost:
    """A report of failed items is one more launch, which copies the status to the host."""
    launches, flops = cost(*[arguments[place] for place in places])
    return Cost(launches + bool(warns and arguments[-1]), flops)


def _skip(*_: object) -> None:
    pass


def empty_status(like: Tensor) -> Tensor:
    return like.new_empty(like.shape[0], dtype=torch.int32)


def empty_contiguous(like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """It has the shape of `like`, and by default its dtype."""
    if like.is_contiguous() and (dtype is None or dtype is like.dtype):
        return torch.empty_like(like)  # This takes half the time of any other way.
    return like.new_empty(*like.shape, dtype=dtype)


def empty_along(
    like: Tensor, length: int, channels: int | None = None, dtype: torch.dtype | None = None
) -> Tensor:
    """Returns [B,channels,length], with its channels contiguous if those of `like` are. By default
    it has the channels and the dtype of `like`."""
    batch, own_channels, _ = like.shape
    channels = own_channels if channels is None else channels
    _, channel_stride, step = like.stride()
    if channel_stride == 1 and step != 1:
        # A transposed view would be simpler, but autograd would not let a user change it in place.
        strides = channels * length, 1, channels
        return like.new_empty_strided((batch, channels, length), strides, dtype=dtype)
    return like.new_empty(batch, channels, length, dtype=dtype)


def empty_gradients(wanted: Sequence[bool], *inputs: Tensor | list[Tensor] | None) -> Any:
    """A tuple with a tensor like each input whose gradient is wanted, and None for the others. A
    list has a list, which is empty if it is not wanted."""
    found: list[Any] = []
    for index, each in enumerate(inputs):
        if isinstance(each, list):
            found.append([torch.empty_like(tensor) for tensor in each] if wanted[index] else [])
        else:
            found.append(torch.empty_like(each) if wanted[index] and each is not None else None)
    return tuple(found)


def promoted(first: Tensor, second: Tensor | None) -> torch.dtype:
    """The dtype of their sum."""
    dtype = first.dtype
    if second is None or second.dtype is dtype:
        return dtype
    return torch.promote_types(dtype, second.dtype)
