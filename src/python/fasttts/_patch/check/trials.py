"""Learns a function's layout by checking it in each layout that a real call's sizes allow."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from fasttts._patch.check import proof
from fasttts._patch.check.runs import Arguments, Run, Unsupported, tensors_in
from fasttts._patch.sites import Replacement


def require_no_other_tensor(runs: Iterable[Run]) -> None:
    """A parameter or a buffer may change, and a later call could not notice without reading it."""
    for run in runs:
        known = set(map(id, tensors_in(run.arguments)))
        for operation in run.operations:
            if tensors_in(operation.result) and not known.issuperset(map(id, operation.inputs)):
                raise Unsupported("it also uses a tensor of its module, whose values may change")
            known.update(map(id, tensors_in(operation.result)))


def prove_any(
    site: Replacement, layouts: Iterable[Any], original: Callable[..., Any], given: Arguments
) -> proof.Proven:
    """Checks copies of the site, each with one of these as its `layout`, until one agrees."""
    errors = []
    for layout in layouts:
        trial = copy.copy(site)
        vars(trial).update(layout=layout)
        try:
            return proof.prove(trial, original, given)
        except Unsupported as error:
            errors.append(error)
    # An error from the trainer's own code usually means only that the layout was the wrong one.
    errors.sort(key=lambda error: error.__cause__ is not None)
    raise (
        errors[0] if errors else Unsupported("its tensors have shapes that the rule does not know")
    )
