"""One eager run of a callee, which no hook and no `.grad` of the real parameters can notice."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from fasttts._graphs.callee import Callee, Gradients
from fasttts._graphs.scope import Scope


class Run:
    """A forward pass on new leaves, which share memory with the inputs and the parameters.

    The new leaves have no hooks, and no ties to another stream. A run that `is_connected` uses
    views in their place, so that its gradients can be differentiated.
    """

    def __init__(
        self, callee: Callee, inputs: Sequence[Tensor], scope: Scope, is_connected: bool = False
    ) -> None:
        count, tensors = len(inputs), [*inputs, *callee.parameters]
        with torch.enable_grad(), scope.entered():
            if is_connected:
                self.leaves = [each.view_as(each) for each in tensors]
            else:
                flags = iter(callee.wanted)
                self.leaves = [each.data.requires_grad_(next(flags)) for each in inputs]
                self.leaves += [nn.Parameter(each.data, next(flags)) for each in callee.parameters]
            arguments = [each.clone() for each in self.leaves[:count]]  # It may write to these.
            self.outputs, self.structure = flattened(callee.run(arguments, self.leaves[count:]))
        self._is_connected = is_connected

    def gradients(
        self, upstream: Gradients, wanted: Sequence[bool], keeps_graph: bool = False
    ) -> Gradients:
        """One for each leaf. It is None where eager PyTorch would give none."""
        pairs = [(x, g) for x, g in zip(self.outputs, upstream, strict=True) if g is not None]
        leaves = list(itertools.compress(self.leaves, wanted))
        if not (pairs and leaves):
            return [None] * len(wanted)
        roots, given = zip(*pairs, strict=True)
        creates = self._is_connected and torch.is_grad_enabled()
        with torch.autocast("cuda", enabled=False):
            options: Any = {"create_graph": creates, "allow_unused": True}
            found = iter(
                torch.autograd.grad(roots, leaves, given, keeps_graph or creates, **options)
            )
        return [next(found) if flag else None for flag in wanted]

    def reached(self) -> tuple[list[bool], bool]:
        """Which leaves the outputs depend on, and whether they depend on any other leaf."""
        nodes = [each.grad_fn for each in self.outputs if each.grad_fn]
        seen = set(nodes)
        for node in nodes:
            for following, _ in node.next_functions:
                if following is not None and following not in seen:
                    seen.add(following)
                    nodes.append(following)
        found = {id(node.variable) for node in nodes if hasattr(node, "variable")}
        found |= {id(each) for each in self.outputs if each.requires_grad and each.is_leaf}
        own = [id(each) for each in self.leaves]
        return [each in found for each in own], not found.issubset(own)


class Structure(NamedTuple):
    """Nested arguments or results, with the class `Tensor` in the place of each tensor."""

    spec: Any
    leaves: list[Any]

    def around(self, tensors: Sequence[Tensor]) -> Any:
        rest = iter(tensors)
        leaves = [next(rest) if each is Tensor else each for each in self.leaves]
        return pytree.tree_unflatten(leaves, self.spec)


def flattened(value: Any) -> tuple[list[Tensor], Structure]:
    found, spec = pytree.tree_flatten(value)
    tensors = [each for each in found if isinstance(each, Tensor)]
    return tensors, Structure(spec, [Tensor if isinstance(x, Tensor) else x for x in found])
