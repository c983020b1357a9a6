"""Builds the `autograd.Function` for `operation`, whose docstring has the rules.

Names are turned into positions once, at import. A call then only indexes tuples that it finds in
closures, which takes little time, and which Dynamo can trace in every version of PyTorch.
"""

import typing
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fasttts._binding import parameters_of, returns_of
from fasttts._lists import flattened, is_list, regrouped, spliced, unspliced
from fasttts._plain import Function, gradients_by, needs_plain_backward

_TENSOR_TYPES = Tensor, Tensor | None, list[Tensor], list[Tensor | None]
_CONSTANT_TYPES = int, float, bool, str, torch.dtype, int | None, float | None
_UPSTREAM = "gradient", "gradients"
_RESERVED = *_UPSTREAM, "wanted"


class Signature:
    """The names of what a forward function takes and returns."""

    def __init__(
        self, forward: Function, outputs: Sequence[str], differentiable: Sequence[str]
    ) -> None:
        types = {name: kind for name, kind in parameters_of(forward).items() if name != "saves"}
        self.forward, self.outputs, self.differentiable = forward, outputs, differentiable
        self.arguments = list(types)
        self.tensors = [name for name in types if types[name] in _TENSOR_TYPES]
        self.results = [name.removeprefix("_") for name in outputs]

        returns = returns_of(forward)
        kinds = typing.get_args(returns) if typing.get_origin(returns) is tuple else (returns,)
        named = {**types, **dict(zip(self.results, kinds, strict=False))}
        self.lists = [name for name in named if is_list(named[name])]
        self.list_places = tuple([self.place(name) for name in types if is_list(types[name])])
        self.returns_list = is_list(returns)
        hidden = [place for place, name in enumerate(outputs) if name[0] == "_"]
        # For each visible output, whether it is a list. It is empty if none is.
        layout = tuple([is_list(kind) for place, kind in enumerate(kinds) if place not in hidden])
        self.layout = layout if any(layout) else ()
        if sum(layout) > 1:
            raise TypeError("an operation can return only one list")

        for name in types.keys() - self.tensors:
            if types[name] not in _CONSTANT_TYPES:  # A tensor inside it would get no gradient.
                raise TypeError(f"an operation cannot take {name}: {types[name]}")
        if others := set(differentiable) - set(self.tensors):
            raise TypeError(f"{others} must be among an operation's tensor arguments")
        if clashes := {*types, *self.results} & set(_RESERVED):
            raise TypeError(f"{clashes} would have two meanings in a backward function")

    def place(self, name: str) -> int:
        """The position of an argument."""
        return self.arguments.index(name)

    def with_saves(self, saves: bool) -> Function:
        """The forward function, with `saves` filled in if it takes that."""
        forward, names = self.forward, list(parameters_of(self.forward))
        if "saves" not in names:
            return forward
        place = names.index("saves")
        return lambda *arguments: forward(*arguments[:place], saves, *arguments[place:])

    def visible(self) -> Function:
        """A function that drops those of the results which are for the backward pass alone."""
        hidden = tuple([place for place, name in enumerate(self.outputs) if name[0] == "_"][::-1])

        def visible(results: Sequence[Tensor]) -> Any:
            kept = list(results)
            for place in hidden:
                kept.pop(place)
            return kept[0] if len(kept) == 1 else tuple(kept)

        return visible

    def without_gradient(self) -> Function:
        """The function that runs when no gradient is needed."""
        forward, visible = self.with_saves(False), self.visible()
        if list(self.outputs) == self.results:
            return forward
        return lambda *arguments: visible(forward(*arguments))


def autograd_function(
    signature: Signature,
    plain: Function,
    backward: Function,
    plain_backward: Function | None,
    keeps_saved: bool,
) -> type[torch.autograd.Function]:
    kernel_takes = list(parameters_of(backward))
    if plain_backward is None:
        formula = _derivative(signature, plain)
        formula_takes = ["gradients", "wanted", *signature.arguments]
    else:
        formula, formula_takes = plain_backward, list(parameters_of(plain_backward))
    taken = dict.fromkeys(kernel_takes + formula_takes)

    # The forward pass finds what it saves in `(*arguments, *results)`.
    sources = {name: place for place, name in enumerate(signature.arguments + signature.results)}
    tensors = [name for name in taken if name in signature.tensors + signature.results]
    constants = [name for name in taken if name in sources and name not in tensors]
    traits = [(n, t) for n in signature.tensors for t in ("shape", "dtype") if f"{n}_{t}" in taken]
    tensor_places = tuple([sources[name] for name in tensors])
    constant_places = tuple([sources[name] for name in constants])
    trait_places = tuple([(signature.place(name), trait) for name, trait in traits])
    saved_lists = tuple([index for index, name in enumerate(tensors) if name in signature.lists])
    lists, layout, returns_list = signature.list_places, signature.layout, signature.returns_list

    # The backward pass lines up what its two functions may take, in this order.
    upstream = [f"grad_{name}" for name in signature.outputs if name[0] != "_"]
    known = [*tensors, *constants, *[f"{n}_{t}" for n, t in traits], *_RESERVED, *upstream]
    if unknown := taken.keys() - known:
        raise TypeError(f"a backward function takes {unknown}, which the operation does not have")
    kernel_places = tuple([known.index(name) for name in kernel_takes])
    formula_places = tuple([known.index(name) for name in formula_takes])
    gradient_places = tuple([signature.place(name) for name in signature.differentiable])

    kernel, visible = signature.with_saves(True), signature.visible()
    count, names_outputs = len(signature.arguments), bool(signature.outputs)
    # Autograd spends a launch on zeros for each output that has no gradient, even for a status.
    kinds = {n: kind for n, kind in parameters_of(backward).items() if n in (*_UPSTREAM, *upstream)}
    takes_none = bool(kinds) and set(kinds.values()) <= {Tensor | None, list[Tensor | None]}
    needs_no_zeros = takes_none or (list(kinds) == ["gradient"] and not layout)

    def forward_pass(ctx: Any, *arguments: Any) -> Any:
        if lists:  # The last argument has their lengths.
            ctx.lengths = arguments[-1]
            arguments = tuple(regrouped(arguments[:-1], lists, arguments[-1]))
        values, results = arguments, kernel(*arguments)
        if names_outputs:
            results = (results,) if returns_list or isinstance(results, Tensor) else results
            values, results = (*arguments, *results), visible(results)
        saved = [values[place] for place in tensor_places]
        if saved_lists:
            saved, ctx.saved_lengths = flattened(saved, saved_lists)
        ctx.save_for_backward(*saved)
        constants = [values[place] for place in constant_places]
        for place, trait in trait_places:
            constants.append(_trait_of(values[place], trait))
        ctx.constants = tuple(constants)
        if needs_no_zeros and not torch.compiler.is_compiling():
            ctx.set_materialize_grads(False)
        return spliced(results) if layout else results

    def backward_pass(ctx: Any, *given: Tensor | None) -> Any:
        needed = ctx.needs_input_grad
        if keeps_saved and not torch.compiler.is_compiling():
            saved = ctx.kept = getattr(ctx, "kept", None) or ctx.saved_tensors
        else:
            saved = ctx.saved_tensors
        if given[0] is None and all(each is None for each in given):
            return (None,) * len(needed)
        gradients = unspliced(given, layout) if layout else given
        grad_arguments: list[Any] = [None] * count
        if saved_lists:
            saved = regrouped(saved, saved_lists, ctx.saved_lengths)
        if lists:
            needed = regrouped(needed[:-1], lists, ctx.lengths)
            for place in lists:
                grad_arguments[place] = [None] * len(needed[place])
                needed[place] = any(needed[place])
        wanted = [needed[place] for place in gradient_places]
        values = (*saved, *ctx.constants, gradients[0], gradients, wanted, *gradients)
        if needs_plain_backward(*given):
            found = formula(*[values[place] for place in formula_places])
        else:
            found = backward(*[values[place] for place in kernel_places])
        for index, place in enumerate(gradient_places):
            if wanted[index]:
                grad_arguments[place] = found if len(wanted) == 1 else found[index]
        return (*flattened(grad_arguments, lists)[0], None) if lists else tuple(grad_arguments)

    # Profiles and autograd's errors show this name.
    title = signature.forward.__name__.removesuffix(".default").title().replace("_", "")
    methods = {"forward": staticmethod(forward_pass), "backward": staticmethod(backward_pass)}
    return type(title, (torch.autograd.Function,), methods)


def _trait_of(value: Any, trait: str) -> Any:
    if isinstance(value, list):
        return [_trait_of(each, trait) for each in value]
    return None if value is None else getattr(value, trait)


def _derivative(signature: Signature, plain: Function) -> Function:
    places = [signature.place(name) for name in signature.differentiable]
    warns, lists = signature.arguments[-1] == "warns_as", signature.list_places

    def plain_backward(gradients: Sequence[Tensor | None], wanted: list[bool], *saved: Any) -> Any:
        needed: list[Any] = [
            place in places and wanted[places.index(place)] for place in range(len(saved))
        ]
        for place in lists:
            needs = [each is not None and each.requires_grad for each in saved[place]]
            needed[place] = needs if needed[place] else [False] * len(needs)
        # The forward pass has already warned of any failed item.
        flat, lengths = flattened((*saved[:-1], "") if warns else saved, lists)

        def formula(*arguments: Any) -> Any:
            return spliced(plain(*regrouped(arguments, lists, lengths)))

        found = gradients_by(formula, flat, flattened(needed, lists)[0], spliced(gradients))
        found = regrouped(found, lists, lengths)
        return found[places[0]] if len(places) == 1 else [found[place] for place in places]

    return plain_backward
