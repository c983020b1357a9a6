"""Calls of a `Spectrogram` or `MelSpectrogram` from torchaudio that a trainer has stored.

The module stays torchaudio's own, and so does its state. Only the trainer's call is edited.
"""

import ast
import re
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._patch.check import proof
from fasttts._patch.check.runs import Arguments
from fasttts._patch.compiling import is_compiling
from fasttts._patch.edits import Edits
from fasttts._patch.rules.mel.replacement import Spectrogram
from fasttts._patch.source import Function, Source
from fasttts._plain import is_unchanged

_CLASS = re.compile(r"torchaudio\.transforms\.(\w+\.)?(Mel)?Spectrogram")
_MAX_MODULES = 64
"""A call that has met more modules than this makes a new one each time, and each needs a check."""


class ModuleCall(Spectrogram):
    """The arguments are the module and the audio."""

    effect = "fuses the spectrogram that it takes from torchaudio"

    def __init__(self, function: Function) -> None:
        super().__init__((True,), 1)
        self.function = function

    def called(self, module: Any, audio: Any) -> Any:
        if is_compiling():
            return module(audio)
        if not _CLASS.fullmatch(f"{type(module).__module__}.{type(module).__name__}"):
            result = self.decline("what it calls is not one of torchaudio's spectrograms")
        elif not all(is_unchanged(each, type(each)) for each in module.modules()):
            result = self.decline("its spectrogram has a hook")
        else:
            result = self(module, audio)
        return module(audio) if result is NotImplemented else result

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        """A check does not see which attributes a library reads, so all of them are compared."""
        values = (value for each in arguments[0].modules() for value in vars(each).values())
        options = [each for each in values if isinstance(each, int | float | str | None)]
        return *super().kind_of(arguments), *options

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        dtype = getattr(given[1], "dtype", None)

        def call(module: nn.Module, audio: Tensor) -> Any:
            """A module that was cast to 16 bits with its audio must follow a probe to float32."""
            tables = {n: x.to(audio.dtype) for n, x in module.named_buffers() if x.dtype == dtype}
            return torch.func.functional_call(module, tables, audio)

        return super().check(call, given)

    def _why_no_more(self, arguments: Arguments) -> str:
        if len(self._checks) >= _MAX_MODULES:
            return "it makes a new spectrogram module for each call"
        return super()._why_no_more(arguments)


def _holder_of(node: ast.AST) -> str:
    """The text of `self.to_mel`, or of `cache` for `cache[key]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return ast.unparse(node)


def _makes_magnitudes(source: Source, node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and _CLASS.fullmatch(source.name_of(node.func))):
        return False
    return "power=None" not in map(ast.unparse, node.keywords)


def holders_in(source: Source) -> set[str]:
    """The attributes, containers and globals to which a module assigns such a spectrogram."""
    found = set()
    for function in (source.top, *source.functions) if b"torchaudio" in source.text else ():
        for node in function.nodes:
            match node:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    is_kept = function is source.top or not isinstance(target, ast.Name)
                    if is_kept and any(_makes_magnitudes(source, each) for each in ast.walk(value)):
                        found.add(_holder_of(target))
    return found


def replace_calls(edits: Edits, function: Function, holders: set[str]) -> None:
    site = ModuleCall(function)
    for node in function.nodes:
        match node:
            case ast.Call(module, [audio], []) if not isinstance(audio, ast.Starred):
                if _holder_of(module) in holders:
                    code = "_site.called(module, audio)"
                    edits.rewrite(function, site, node, code, module=module, audio=audio)
