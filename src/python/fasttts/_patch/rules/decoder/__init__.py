"""The teacher-forced loop of a Tacotron's decoder."""

import ast

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.decoder.loop import Loop
from fasttts._patch.rules.decoder.tacotron2 import Tacotron2
from fasttts._patch.rules.decoder.wavernn import WaveRnn
from fasttts._patch.source import Function


def _loop_in(function: Function) -> Loop | None:
    if not (function.is_method and function.name.endswith(".forward")):
        return None
    if not any(isinstance(node, ast.For | ast.While) for node in function.nodes):
        return None
    keys = {name for each in function.reached for name in each.attributes}
    if keys >= {"prenet", "attention_rnn", "attention_layer", "decoder_rnn"}:
        return Tacotron2()
    if keys >= {"encoder_proj", "decoder", "post_proj", "r"}:
        return WaveRnn()
    return None


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        site = _loop_in(function)
        if site and len(function.parameters) == 4:
            edits.replace(function, site)
        elif site:
            edits.leave(function, "its arguments are not those that the rule knows")


RULE = Rule("decoder", rb"decoder_rnn|res_rnn1", _find)
