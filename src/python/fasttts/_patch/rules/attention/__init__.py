"""Self-attention of the kind that VITS and Glow-TTS have, with any scale, window and band, and
Transformer-XL's as ESPnet has it."""

import ast
import re

from fasttts._patch import libraries
from fasttts._patch.check import audit
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.attention import finding
from fasttts._patch.rules.attention.encoders import Encoder
from fasttts._patch.rules.attention.layers import Layer
from fasttts._patch.rules.attention.xl import XlLayer
from fasttts._patch.source import Function

_CALL = "_fasttts_call"
_NO_METHOD = "it has no method that only attends, given projected queries, keys, values and a mask"


def _find(edits: Edits) -> None:
    source = edits.source
    if not (
        re.search(rb"emb_rel_k|conv_q", source.text)
        or libraries.is_trainer(source.module, source.path)
    ):
        return
    layers = [function for function in source.functions if finding.is_layer(function)]
    # A method that only hands its arguments to the layer proper is not a second layer.
    layers = [each for each in layers if not any(inner in layers for inner in each.reached[1:])]
    sites = {function: Layer() for function in layers}
    for function, site in sites.items():
        edits.replace(function, site)
    for function in source.functions:
        if function in sites or not function.is_method:
            continue
        if finding.is_xl_layer(function):
            edits.replace(function, XlLayer())
            continue
        for mask in dict.fromkeys(finding.masks_in(function, bool(layers))):
            _tag(edits, function, mask)
        if not sites.keys().isdisjoint(function.reached):
            continue
        if finding.is_other_layer(function):
            edits.leave(function, _NO_METHOD)
        elif layers and not getattr(function.node, "decorator_list", ()):
            for node, name in finding.repeats_in(function):
                edits.rewrite(function, sites[layers[0]], node, f"_site.repeated(_, {name.id})")


def _tag(edits: Edits, function: Function, mask: ast.expr) -> None:
    node = function.node
    assert isinstance(node, ast.FunctionDef)
    collected = {each.arg for each in (node.args.vararg, node.args.kwarg) if each}
    if any(isinstance(each, ast.Name) and each.id in collected for each in function.nodes):
        edits.leave(function, "it uses *args or **kwargs")
    elif reason := audit.side_effect_in([function]):  # The check would repeat it.
        edits.leave(function, reason)
    else:
        site, first = Encoder(function), node.body[ast.get_docstring(node) is not None]
        edits.rewrite(function, site, first, f"{_CALL} = {', '.join(function.parameters)},\n_")
        edits.rewrite(function, site, mask, f"_site.tagged(_, {_CALL})")


RULE = Rule("attention", rb"(?i)softmax|att(n|ention)", _find)
