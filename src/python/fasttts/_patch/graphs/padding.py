"""Finds out whether padding a network's inputs changes its outputs or its gradients.

Both runs are in float32, with no dropout, and with the same noise at each position. They take a
few items of a real batch, among them the longest, which padding affects first.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from fasttts._graphs import copies
from fasttts._graphs.callee import Callee, Gradients
from fasttts._graphs.run import Run
from fasttts._graphs.scope import Scope
from fasttts._patch.check.isolation import Draw, isolated
from fasttts._patch.graphs import axes
from fasttts._patch.graphs.agreement import error_between
from fasttts._patch.graphs.axes import Axes, Cut, Shapes, Sizes

_OUTPUTS, _GRADIENTS = 1e-4, 3e-3
"""The largest relative errors. Rounding can flip a ReLU, which moves a gradient much further."""
_IN_16_BITS = 2e-2
_LEAST_PADDING = 5
_DRAWS = frozenset({"rand", "randn", "randint", "normal", "uniform", "bernoulli", "exponential"})
_RATES = "dropout", "dropout_p", "input_dropout"


class HarmfulError(Exception):
    """Its text is a clause for the report."""


class _SameNoise(TorchDispatchMode):
    """After `rewind`, each draw starts with the numbers that it had in the first run."""

    def __init__(self) -> None:
        super().__init__()
        self._first: list[tuple[Tensor, list[Any]]] = []
        self._again: Any = None

    def rewind(self) -> None:
        self._again = iter(self._first)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, names = func.overloadpacket.__name__, [x.name for x in func._schema.arguments]
        rates = ("p",) if name == "native_dropout" else _RATES
        args = [0.0 if own in rates else each for own, each in zip(names, args, strict=False)]
        result = func(*args, **{k: 0.0 if k in rates else x for k, x in (kwargs or {}).items()})
        # A draw that takes the values of a tensor is left alone, since a copy would hide a change.
        inputs = args[name.endswith(("_like", "_")) :]
        is_noise = name.partition("_")[0] in _DRAWS and not any(map(torch.is_tensor, inputs))
        bounds = [each for each in inputs if isinstance(each, int | float)]
        if is_noise and self._again is None:
            self._first.append((result.clone(), bounds))
        elif is_noise:
            first, first_bounds = next(self._again, (None, None))
            if first is None or bounds != first_bounds:
                raise HarmfulError("its random numbers change with padding")
            copies.corner(result, first.shape).copy_(first)
        return result


def check(
    callee: Callee, inputs: Sequence[Tensor], layout: Axes, bucket: Sizes, cuts: list[Cut] | None
) -> list[Cut]:
    """Returns how the outputs are to be cut, which it finds if `cuts` is None."""
    is_wide = all(x.dtype == torch.float32 for x in callee.parameters if x.is_floating_point())
    autocast = callee.autocast
    with isolated(callee.device), callee.undisturbed():
        callee.autocast = (autocast[0], False) if is_wide else autocast
        try:
            items = [x.float() if is_wide and x.itemsize == 2 and x.is_floating_point() else x
                     for x in _longest_items(inputs, layout)]  # fmt: skip
            return _compare(callee, items, layout, bucket, cuts, is_wide)
        except (HarmfulError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            complaint = f"with padded inputs it raised {type(error).__name__}: {error}"
            raise HarmfulError(complaint.partition("\n")[0]) from error
        finally:
            callee.autocast = autocast


def _longest_items(inputs: Sequence[Tensor], layout: Axes) -> list[Tensor]:
    batched = [each.detach() for each in inputs if each.dim()]
    if len({len(each) for each in batched}) != 1 or len(batched[0]) <= 2:
        return list(inputs)
    ends = [inputs[i].detach().select(axis, -1) for i, axis, _, _ in layout.members]
    marks = [x.float().abs().reshape(len(x), -1).sum(1) for x in ends]
    marks += [x for x in batched if x.dim() == 1 and x.dtype in (torch.int32, torch.int64)]
    chosen = {int(each.argmax()) for each in marks}
    chosen = chosen if len(chosen) > 1 else {*chosen, int(0 in chosen)}
    return [each.detach()[sorted(chosen)] if each.dim() else each for each in inputs]


def _compare(
    callee: Callee,
    inputs: list[Tensor],
    layout: Axes,
    bucket: Sizes,
    cuts: list[Cut] | None,
    is_wide: bool,
) -> list[Cut]:
    shapes = _shapes_of(inputs)
    sizes, noise, state = layout.sizes_of(shapes), _SameNoise(), callee.state()

    def run_at(padded: Sizes) -> Run:
        callee.restore(state)
        given = list(map(copies.padded, inputs, layout.resized(shapes, padded)))
        with noise:
            run = Run(callee, given, Scope())
        noise.rewind()
        return run

    def results(run: Run, upstream: Gradients) -> tuple[list[Tensor], Gradients]:
        """The tensors that it writes to count as outputs."""
        pairs = zip(upstream, run.outputs, strict=True)
        given = [None if g is None else copies.padded(g, x.shape) for g, x in pairs]
        with noise:
            found = run.gradients(given, callee.wanted)
        for index, (gradient, shape) in enumerate(zip(found, shapes, strict=False)):
            found[index] = None if gradient is None else copies.corner(gradient, shape)
        return [*map(copies.corner, run.outputs, own_shapes), *callee.state()[1]], found

    plain, draw = run_at(sizes), Draw(callee.device, widens=False)
    own_shapes = _shapes_of(plain.outputs)
    upstream = [
        draw.like(x, draw.normal(*x.shape) / max(x.numel(), 1) ** 0.5) if x.requires_grad else None
        for x in plain.outputs
    ]
    expected = results(plain, upstream)
    pairs = zip(bucket, sizes, strict=True)
    wider = tuple(end if end - size >= _LEAST_PADDING else end + 8 for end, size in pairs)
    padded = run_at(wider)
    samples = [(sizes, own_shapes), (wider, _shapes_of(padded.outputs))]
    if padded.structure != plain.structure or not _fit_within(own_shapes, samples[1][1]):
        raise HarmfulError("its results change with padding")
    found = results(padded, upstream)
    for are_gradients, limit in enumerate((_OUTPUTS, _GRADIENTS)):
        error = error_between(found[are_gradients], expected[are_gradients], bool(are_gradients))
        if not error <= (limit if is_wide else _IN_16_BITS):
            what = "gradients" if are_gradients else "results"
            raise HarmfulError(f"its {what} change with padding, by {error:.0e}")

    if cuts is None:
        samples += [(x, _shapes_of(run_at(x).outputs)) for x in axes.probes_around(sizes)]
        cuts = axes.cuts_in(samples)
    if cuts is None or any(axes.cut_shapes(own_shapes, cuts, x) != y for x, y in samples):
        raise HarmfulError(
            "the sizes of its outputs change with padding, in a way that is not known"
        )
    return cuts


def _shapes_of(tensors: Sequence[Tensor]) -> Shapes:
    return tuple(tuple(each.shape) for each in tensors)


def _fit_within(inner: Shapes, outer: Shapes) -> bool:
    if list(map(len, inner)) != list(map(len, outer)):
        return False
    return all(map(int.__le__, itertools.chain(*inner), itertools.chain(*outer)))
