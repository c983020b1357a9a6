"""Joins native functions to PyTorch: as operators, on the tensors' device and current stream."""

import functools
import inspect
import typing
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from fasttts import _failures

P = ParamSpec("P")
R = TypeVar("R")

Launch = Callable[..., object]
"""Either `call`, or while shapes are being traced, a function that does nothing."""

_library = torch.library.Library("fasttts", "DEF")
_CPU = torch.device("cpu")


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
        if Tensor | None in typing.get_args(returns):
            body = functools.partial(_with_empty_for_none, body)
        warns = list(parameters)[-1] == "warns_as"
        kernel = functools.partial(_with_report, body) if warns else functools.partial(body, call)

        # An output's layout may follow an input's, so Inductor must keep the order of its strides.
        tags = (torch.Tag.needs_fixed_stride_order,)
        schema = _schema(parameters, returns, mutates)
        torch.library.define(qualified, schema, lib=_library, tags=tags)
        torch.library.impl(qualified, ("cpu", "cuda"), kernel, lib=_library)
        torch.library.register_fake(qualified, lambda *a: body(_skip, *a), lib=_library)
        places = [list(parameters).index(each) for each in parameters_of(cost)]
        costs[qualified] = functools.partial(_cost_of, cost, places, warns)
        overload = getattr(torch.ops.fasttts, name).default
        _parameters[overload], _returns[overload] = parameters, returns
        return overload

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


def _with_empty_for_none(body: Any, launch: Launch, first: Any, *rest: Any) -> Any:
    outputs = body(launch, first, *rest)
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


class State:
    """An argument that stands for a native object, which is made on first use on each device.

    The objects are freed with it, except that one which a captured graph uses is never freed.
    """

    def __init__(self, user: str, make: Callable[..., object], *arguments: object) -> None:
        self._user, self._make, self._arguments = user, make, arguments
        self._made: dict[torch.device, object] = {}

    def on(self, device: torch.device) -> object:
        made = self._made.get(device)
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            if made is None:
                complaint = "call it once on this GPU before a capture"
                raise RuntimeError(f"fasttts.{self._user}: {complaint}")
            _in_graphs[id(made)] = made
        if made is None:
            if device.type == "cuda":
                _retired.clear()
            made = self._made.setdefault(device, call(self._make, device, *self._arguments))
            if device.type == "cuda":
                weakref.finalize(self, _retired.append, made)
        return made


_in_graphs: dict[int, object] = {}
_retired: list[object] = []
"""These native objects are no longer used. Freeing GPU memory waits, and spoils a capture, so
they are kept until the next object is made, which waits anyway."""


def call(function: Callable[..., object], device: torch.device, *arguments: object) -> Any:
    """Calls a native function, lending it the tensors among `arguments` and any workspace.

    torch's allocator owns the workspace, so its reuse is ordered on the stream and a CUDA graph
    keeps it.
    """

    def allocate(size: int) -> object:
        return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))

    if device == _CPU or device.type == "cpu":  # The first test is quicker, but misses "cpu:0".
        return function((-1, torch.get_num_threads(), allocate), *_lend(arguments, device))
    with torch.cuda.device(device):
        context = device.index, torch.cuda.current_stream().cuda_stream, allocate
        return function(context, *_lend(arguments, device))


def _skip(*_: object) -> None:
    pass


def _lend(arguments: Sequence[object], device: torch.device) -> list[object]:
    lent: list[object] = []
    for argument in arguments:
        if argument is None:  # This is far quicker than asking whether it is a tensor.
            pass
        elif type(argument) is tuple or type(argument) is list:
            argument = _lend(argument, device)
        elif type(argument) is State:
            argument = argument.on(device)
        elif isinstance(argument, Tensor):
            argument = to_dlpack(argument.detach() if argument.requires_grad else argument)
        lent.append(argument)
    return lent


def empty_status(like: Tensor) -> Tensor:
    return like.new_empty(like.shape[0], dtype=torch.int32)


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
    for each, needed in zip(inputs, wanted, strict=True):
        if isinstance(each, list):
            found.append([torch.empty_like(tensor) for tensor in each] if needed else [])
        else:
            found.append(torch.empty_like(each) if needed and each is not None else None)
    return tuple(found)


def distinct(*arguments: Any) -> tuple[Any, ...]:
    """Gives each tensor a view of its own, since Dynamo refuses a `Function` given one twice."""
    if not torch.compiler.is_compiling():
        return arguments
    return tuple([each.view_as(each) if isinstance(each, Tensor) else each for each in arguments])
