"""The inputs on which a layer is compared with the kernel."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import handle_torch_function, has_torch_function

from fasttts._patch.check.isolation import Draw, isolated
from fasttts._patch.check.runs import Arguments, Run, Unsupported, observe, tensors_in
from fasttts._patch.check.settings import Settings
from fasttts._patch.rules.attention import masks, reading
from fasttts._patch.rules.attention.copies import FixedDropout, parameters_of, replica

SKIPPED = nn.Dropout, nn.Softmax
"""The kernel does the work of these submodules. Any other is still called."""
LENGTH = 37
"""It is longer than both sides of the widest window."""
_LONGEST = 1100
_LIMITS = frozenset({"triu", "tril", "lt", "le", "gt", "ge", "clamp", "mod", "floor_divide"})


def probe(
    given: Arguments, draw: Draw, time_axis: int, lengths: list[int], scale: float = 1.0
) -> Arguments:
    """The first item is the longest. The layer is a copy with random parameters of its own."""
    layer, *inputs, mask = given[:5]
    copy = replica(layer, lambda tensor: tensor.detach().to(draw.dtype(tensor)))
    for name, table in parameters_of(layer).items():
        if table is not None:
            copy._parameters[name] = draw.like(table, draw.normal(*table.shape), has_gradient=True)
    name_children(copy)
    shape = [len(lengths), *inputs[0].shape[1:]]
    shape[time_axis] = lengths[0]
    inputs = [draw.like(each, scale * draw.normal(*shape), has_gradient=True) for each in inputs]
    if (tag := masks.tag_of(mask)) and (form := tag.form):
        counts = torch.tensor(lengths, device=mask.device) if form.hides_keys else None
        items = (len(lengths), *mask.shape[1:-2]) if form.hides_keys else mask.shape[:-2]
        mask = draw.like(mask, form.dense(counts, (*items, lengths[0], lengths[0]), mask.device))
        masks.attach(mask, masks.Tag(form, counts))
    return copy, *inputs, mask, *given[5:]


def name_children(copy: nn.Module) -> None:
    """Makes each call of a submodule show in a record under that submodule's name."""
    for name, child in copy._modules.items():
        if type(child) is nn.Dropout:
            vars(child)["forward"] = functools.partial(dropout, name)
        elif child is not None and type(child) not in SKIPPED:
            vars(child)["forward"] = functools.partial(submodule, name, child.forward)


def dropout(name: str, values: Tensor) -> Any:
    """Is recorded with the name of its submodule, and drops nothing."""
    if has_torch_function([values]):
        return handle_torch_function(dropout, [values], name, values)
    return values.clone()


def submodule(name: str, forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Is recorded as one operation. What it does need not be known, since we call it too."""
    if has_torch_function(tensors := tensors_in(arguments)):
        return handle_torch_function(submodule, tensors, name, forward, *arguments, **options)
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return forward(*arguments, **options)
    finally:
        sys.settrace(tracer)


def _first_run(original: Callable[..., Any], given: Arguments, time_axis: int) -> Run | None:
    """Runs the layer at a length that no axis has, and returns None if that fails."""
    q: Tensor = given[1]
    length = next(size for size in range(LENGTH, LENGTH + 5) if size not in q.shape)
    with isolated(q.device), FixedDropout(0), contextlib.suppress(Exception):
        arguments = probe(given, Draw(q.device, widens=False), time_axis, [length])
        run = observe(original, arguments, Settings(arguments))
        if reading.scores_of(run)[1].shape[-2:] == (length, length):
            return run
    return None


def time_axis_of(original: Callable[..., Any], given: Arguments) -> int:
    """If neither axis works, the check will fail on the usual one and say why."""
    is_usual = given[1].dim() == 4 or _first_run(original, given, 2)
    return 2 if is_usual or not _first_run(original, given, 1) else 1


def reach_of(original: Callable[..., Any], given: Arguments, time_axis: int) -> int:
    """The largest number that could be a band, or another limit on positions."""
    run = _first_run(original, given, time_axis)
    if run is None:
        return 0
    state = vars(given[0])
    read = (state.get(name) for function, _ in run.calls for name in function.attributes)
    numbers: list[float] = [each for each in read if type(each) is int and each < _LONGEST]
    for operation in (each for each in run.operations if each.name in _LIMITS):
        options = *operation.arguments, *operation.options.values()
        if not operation.inputs[0].requires_grad:
            numbers += [abs(each) for each in options if isinstance(each, int | float)]
    return int(min(max(numbers, default=0), _LONGEST))


def require_within_reach(reach: int) -> None:
    if reach >= _LONGEST:
        raise Unsupported(
            f"it has a band or limit of {_LONGEST} or more, which is too far to check"
        )
