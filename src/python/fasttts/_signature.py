"""The names in a declared operation, and the expressions that its generated code is made of."""

import collections.abc
import typing
from collections.abc import Sequence

import torch
from torch import Tensor

from fasttts._binding import parameters_of, returns_of
from fasttts._generated import listed
from fasttts._lists import is_list
from fasttts._plain import Function

RESERVED = "ctx", "gradient", "gradients", "wanted"
_TENSOR_TYPES = Tensor, Tensor | None, list[Tensor], list[Tensor | None]
_CONSTANT_TYPES = int, float, bool, str, torch.dtype, int | None, float | None
_REST = "*_rest"


class Signature:
    """What a forward function takes and returns."""

    def __init__(
        self, forward: Function, outputs: Sequence[str], differentiable: Sequence[str]
    ) -> None:
        types = {name: kind for name, kind in parameters_of(forward).items() if name != "saves"}
        self.forward, self.differentiable = forward, differentiable
        self.title = forward.__name__.title().replace("_", "")
        self.arguments = list(types)
        self.tensors = [name for name in types if types[name] in _TENSOR_TYPES]
        self.list_arguments = [name for name in types if is_list(types[name])]
        self.other_arguments = [name for name in types if name not in self.list_arguments]

        returns = returns_of(forward)
        kinds = typing.get_args(returns) if typing.get_origin(returns) is tuple else (returns,)
        self.results = [name.removeprefix("_") for name in outputs]
        self.results += [f"_result{place}" for place in range(len(outputs), len(kinds))]
        if typing.get_origin(returns) is collections.abc.Sequence:
            self.results.append(_REST)
        self.visible = [name for name in self.results if f"_{name}" not in outputs]
        self._kinds = {**types, **dict(zip(self.results, kinds, strict=False))}
        self.returns_lists = self.without_and_with_lists(self.visible)[1]

        if len(self.returns_lists) > 1:
            raise TypeError("an operation can return only one list")
        for name in types.keys() - self.tensors:
            if types[name] not in _CONSTANT_TYPES:  # A tensor inside it would get no gradient.
                raise TypeError(f"an operation cannot take {name}: {types[name]}")
        if others := set(differentiable) - set(self.tensors):
            raise TypeError(f"{others} must be among an operation's tensor arguments")
        if clashes := {*types, *self.results} & set(RESERVED):
            raise TypeError(f"{clashes} would have two meanings in a backward function")

    def without_and_with_lists(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        lists = [name for name in names if is_list(self._kinds.get(name))]
        return [name for name in names if name not in lists], lists

    def call(self, saves: bool) -> str:
        given = (str(saves) if name == "saves" else name for name in parameters_of(self.forward))
        return f"_forward({listed(given)})"

    def returned(self, names: Sequence[str]) -> str:
        """One value alone, and several as a tuple."""
        return names[0] if len(names) == 1 and names[0] != _REST else listed(names)

    def spread(self, names: Sequence[str], prefix: str = "") -> str:
        """A tuple that has the elements of the lists, since autograd looks inside no list."""
        return listed("*" * is_list(self._kinds.get(name)) + prefix + name for name in names)

    def flat_arguments(self) -> str:
        """The arguments of the `Function`. Any lists come last, after their lengths."""
        if not self.list_arguments:
            return listed(self.arguments)
        lengths = listed(f"len({name})" for name in self.list_arguments)
        return self.spread([*self.other_arguments, f"({lengths})", *self.list_arguments])

    def any_of(self, names: Sequence[str], test: str) -> str:
        """Whether any tensor in these arguments passes a test such as "requires_grad"."""
        tests = [
            f"any([_each is not None and _each.{test} for _each in {name}])"
            if name in self.list_arguments
            else f"({name} is not None and {name}.{test})"
            for name in names
        ]
        return " or ".join(tests) or "False"

    def trait_of(self, name: str, trait: str) -> str:
        if name in self.list_arguments:
            return f"[None if _each is None else _each.{trait} for _each in {name}]"
        return f"None if {name} is None else {name}.{trait}"
