"""Writes the `autograd.Function` for `operation`, whose docstring has the rules."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from fasttts._binding import parameters_of
from fasttts._generated import defined, listed
from fasttts._lists import flattened, regrouped, spliced
from fasttts._plain import Function, gradients_by
from fasttts._signature import RESERVED, Signature


def autograd_function(
    signature: Signature,
    plain: Function,
    backward: Function,
    plain_backward: Function | None,
    keeps_saved: bool,
) -> Any:
    if plain_backward is None:
        formula = _derivative(signature, plain)
        formula_takes = ["gradients", "wanted", *signature.arguments]
    else:
        formula, formula_takes = plain_backward, list(parameters_of(plain_backward))
    passes = _Passes(signature, parameters_of(backward), formula_takes)
    source = *passes.forward(), *passes.backward(keeps_saved)
    given = {"_forward": signature.forward, "_backward": backward, "_formula": formula}
    forward_pass, backward_pass = defined(signature.title, ["forward", "backward"], source, **given)

    # Profiles and autograd's errors show this name.
    methods = {"forward": staticmethod(forward_pass), "backward": staticmethod(backward_pass)}
    function: Any = type(signature.title, (torch.autograd.Function,), methods)
    # The method that this replaces only chooses between `backward` and `vjp`.
    function._backward_cls.apply = backward_pass
    return function


class _Passes:
    """The source of the two passes. The forward one saves what either backward function takes."""

    def __init__(
        self, signature: Signature, kernel_takes: dict[str, Any], formula_takes: list[str]
    ) -> None:
        self._signature, self._takes = signature, (list(kernel_takes), formula_takes)
        taken = dict.fromkeys([*kernel_takes, *formula_takes])
        self._saved = [name for name in taken if name in signature.tensors + signature.results]
        self._constants = {n: n for n in taken if n in signature.arguments and n not in self._saved}
        for name in signature.tensors:
            for trait in ("shape", "dtype"):
                if f"{name}_{trait}" in taken:
                    self._constants[f"{name}_{trait}"] = signature.trait_of(name, trait)

        upstream = ["gradient", "gradients", *[f"grad_{name}" for name in signature.visible]]
        if unknown := taken.keys() - {*self._saved, *self._constants, *upstream, *RESERVED}:
            complaint = "which the operation does not have"
            raise TypeError(f"a backward function takes {unknown}, {complaint}")
        # Autograd spends a launch on zeros for each output that has no gradient, even for a status.
        kinds = {name: kind for name, kind in kernel_takes.items() if name in upstream}
        takes_none = bool(kinds) and set(kinds.values()) <= {Tensor | None, list[Tensor | None]}
        takes_first = list(kinds) == ["gradient"] and not signature.returns_lists
        self._needs_zeros = not (takes_none or takes_first)

    def forward(self) -> Iterator[str]:
        own = self._signature
        if own.list_arguments:
            yield f"def forward(ctx, {listed(own.other_arguments)} _lengths, *_flat):"
            yield f"    {listed(own.list_arguments)} = split(_flat, _lengths)"
            yield "    ctx.lengths = _lengths"
        else:
            yield f"def forward(ctx, {listed(own.arguments)}):"
        if self._constants:
            yield f"    ctx.constants = {listed(self._constants.values())}"
        yield f"    {own.returned(own.results)} = {own.call(saves=True)}"
        tensors, lists = own.without_and_with_lists(self._saved)
        yield f"    ctx.save_for_backward({own.spread(tensors + lists)})"
        if lists:
            yield f"    ctx.saved_lengths = {listed(f'len({name})' for name in lists)}"
        if not self._needs_zeros:
            yield "    if not is_dynamo_compiling():"
            yield "        ctx.set_materialize_grads(False)"
        yield f"    return {(own.spread if own.returns_lists else own.returned)(own.visible)}"

    def backward(self, keeps_saved: bool) -> Iterator[str]:
        own = self._signature
        yield "def backward(ctx, *_given):"
        yield "    _needed = ctx.needs_input_grad"
        yield f"    _saved = {'kept(ctx)' if keeps_saved else 'ctx.saved_tensors'}"
        yield "    if _given[0] is None and all(each is None for each in _given):"
        yield "        return (None,) * len(_needed)"
        tensors, lists = own.without_and_with_lists(self._saved)
        if lists:
            yield f"    {listed([*tensors, '*_saved'])} = _saved"
            yield f"    {listed(lists)} = split(_saved, ctx.saved_lengths)"
        else:
            yield f"    ({listed(tensors)}) = _saved"
        if self._constants:
            yield f"    {listed(self._constants)} = ctx.constants"
        yield from self._upstream()

        wants = {name: f"_needed[{place}]" for place, name in enumerate(own.other_arguments)}
        if own.list_arguments:
            yield f"    _of_lists = split(_needed[{len(wants) + 1}:], ctx.lengths)"
            wants |= {name: f"any(_of_lists[{i}])" for i, name in enumerate(own.list_arguments)}
        yield f"    wanted = [{listed(wants[name] for name in own.differentiable)}]"
        yield "    if needs_plain_backward(*_given):"
        yield f"        _found = _formula({listed(self._takes[1])})"
        yield "    else:"
        yield f"        _found = _backward({listed(self._takes[0])})"
        found = [self._gradient_of(name, "None") for name in own.other_arguments]
        if own.list_arguments:
            found.append("None")  # For the lengths
        for index, name in enumerate(own.list_arguments):
            found.append("*" + self._gradient_of(name, f"[None] * ctx.lengths[{index}]"))
        yield f"    return {listed(found)}"

    def _upstream(self) -> Iterator[str]:
        own = self._signature
        if own.returns_lists:
            yield f"    {own.spread(own.visible, 'grad_')} = _given"
            yield f"    gradients = {listed(f'grad_{name}' for name in own.visible)}"
        else:
            yield "    gradients = _given"
            for index, name in enumerate(own.visible):
                if f"grad_{name}" in self._takes[0] + self._takes[1]:
                    yield f"    grad_{name} = _given[{index}]"
        yield "    gradient = gradients[0]"

    def _gradient_of(self, name: str, nothing: str) -> str:
        names = self._signature.differentiable
        if name not in names:
            return nothing
        found = f"_found[{names.index(name)}]" if len(names) > 1 else "_found"
        return f"({found} if wanted[{names.index(name)}] else {nothing})"


def _derivative(signature: Signature, plain: Function) -> Function:
    places = [signature.arguments.index(name) for name in signature.differentiable]
    lists = [signature.arguments.index(name) for name in signature.list_arguments]
    warns = signature.arguments[-1] == "warns_as"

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
