"""The rules that put fused layers into a trainer's modules, by rewriting the graph of a call."""

import functools

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.fusion.site import Fused
from fasttts._patch.rules.layers import (
    channels_last,
    discriminators,
    flows,
    layer_norm,
    losses,
    vocoder,
    wavenet,
    weights,
)
from fasttts._patch.rules.layers.discriminators import pairs
from fasttts._patch.source import Function

# A rule that takes a larger part of a graph comes before one that would take a piece of it.
_FUSIONS = (
    *(losses.FUSION, flows.FUSION, wavenet.FUSION, layer_norm.FUSION, *discriminators.FUSIONS),
    *(vocoder.FUSION, weights.FUSION, channels_last.FUSION),
)


def _may_have_layers(function: Function) -> bool:
    is_nested = function.name.count(".") > bool(function.owner)
    is_loss = "loss" in function.name.lower() and not function.is_method
    is_forward = function.is_method and function.name.endswith(".forward")
    can_offer = function.parameters and function.calls.isdisjoint({"locals", "vars"})
    return bool((is_forward or is_loss) and can_offer and not is_nested)


def _find(edits: Edits) -> None:
    """All these rules share one site in each function, which the first of them adds."""
    if edits.rule == pairs.RULE:
        pairs.find(edits)
    if any(type(site) is Fused for site in edits.sites):
        return
    functions = filter(_may_have_layers, edits.source.functions)
    for function in [each for each in functions if not edits.is_replaced(each)]:
        edits.replace(function, Fused())


def _start(name: str, is_on: bool) -> None:
    names = {each.name for each in Fused.fusions if each.name != name} | {name if is_on else ""}
    Fused.fusions = tuple(each for each in _FUSIONS if each.name in names)


RULES = [Rule(each.name, rb"def forward|[lL]oss", _find, is_general=True) for each in _FUSIONS]
STARTERS = {each.name: functools.partial(_start, each.name) for each in _FUSIONS}
