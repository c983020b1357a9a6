"""Linear and mel spectrograms of audio, and mel spectrograms of linear ones.

The rule finds short functions that make a Fourier transform or apply a bank. Every size, constant
and table then comes from a recorded run of the function itself.
"""

import ast
import re

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.mel import torchaudio_modules
from fasttts._patch.rules.mel.replacement import Spectrogram, side_effect_in
from fasttts._patch.source import Function

_SPECTRAL = re.compile(r"stft|spec(?!ial|if|tral_norm)|mel(?!o)|fourier|magnitude", re.IGNORECASE)
"""Only its name can suggest what a function from another module does."""
_COMPRESSES = re.compile(r"db|log|compress|normalize", re.IGNORECASE)
_PACKAGES = frozenset({"torch", "torchaudio", "numpy", "scipy", "librosa", "math"})
_MAGNITUDES = "sqrt", "abs", "norm", "vector_norm", "pow", "square", "hypot"
_LOGARITHMS = "log", "log2", "log10", "log1p"
_OTHER_WORK = re.compile(
    r"istft|angle|atan2|.*loss|backward|load.*|save.*|read.*|open|.*relu|softmax|conv2d|numpy"
    r"|rfft|interpolate|__init__|register_buffer"
)


def _calls_in(function: Function) -> list[tuple[ast.Call, str]]:
    """Each call that it reaches, with its full name. That of a tensor's method is ""."""
    found = []
    for each in function.reached:
        own = each.parameters[:1] if each.is_method else []
        for node in each.nodes:
            if isinstance(node, ast.Call):
                root = ast.unparse(node.func).partition(".")[0]
                is_named = root in (*own, *each.source.imports) or isinstance(node.func, ast.Name)
                found.append((node, each.source.name_of(node.func) if is_named else ""))
    return found


def _is_one_formula(function: Function) -> bool:
    """Whether it returns a value, and has no loop, loss, file or layer of a network."""
    if not any(isinstance(node, ast.Return) and node.value for node in function.nodes):
        return False
    # A helper that only builds a table may do any of these.
    for each in (function, *(each for each in function.reached if each.reaches("stft"))):
        if any(isinstance(node, ast.For | ast.While | ast.ListComp) for node in each.nodes):
            return False
        if any(_OTHER_WORK.fullmatch(name) for name in each.calls):
            return False
    # A function that takes two spectrograms compares them.
    called = [function.source.called_by(node) for node in function.nodes]
    transforms = (each for each in function.reached[1:] if each.reaches("stft"))
    if any(called.count(each.name.rpartition(".")[2]) > 1 for each in transforms):
        return False
    return len(function.parameters) > function.is_method


def _has_operator(function: Function, kind: type) -> bool:
    return any(isinstance(node, kind) for each in function.reached for node in each.nodes)


def _applies_a_bank(function: Function) -> bool:
    """Whether it multiplies by a matrix on the left, in a module that speaks of mels."""
    for each in function.reached if b"mel" in function.source.text.lower() else ():
        for node in each.nodes:
            match node:
                case ast.BinOp(left, ast.MatMult()) | ast.Call(ast.Attribute(left, "matmul"), [_]):
                    pass
                case ast.Call(args=[left, _]) if each.source.called_by(node) in ("matmul", "mm"):
                    pass
                case _:
                    continue
            if getattr(left, "id", "") not in each.parameters[: each.is_method + 1]:
                return True
    return False


def _forms_of(function: Function) -> tuple[bool, ...]:
    """Whether it may take audio (True) or a spectrogram (False), with the likelier one first."""
    calls = _calls_in(function)
    own = {each.name.rpartition(".")[2] for each in function.reached}
    instance = f"{function.parameters[0]}." if function.is_method else "?"
    outside = [
        (node, name)
        for node, name in calls
        if "." in name and name.partition(".")[0] not in _PACKAGES
        if name.rpartition(".")[2] not in own
    ]
    helpers = [(node, name) for node, name in outside if _SPECTRAL.search(name)]
    members = [name for _, name in outside if name.startswith(instance)]
    if not all(_SPECTRAL.search(name) or _COMPRESSES.search(name) for name in members):
        return ()
    # Only ESPnet's pair is known, whose second is the number of frames from the transform.
    returned = [node.value for node in function.nodes if isinstance(node, ast.Return)]
    takes_lengths = any(name.startswith(instance) and len(n.args) == 2 for n, name in helpers)
    for value in returned:
        if isinstance(value, ast.Dict | ast.List) or (
            isinstance(value, ast.Tuple) and not (len(value.elts) == 2 and takes_lengths)
        ):
            return ()

    has_magnitude = function.reaches(*_MAGNITUDES) or _has_operator(function, ast.Pow)
    has_bank = _applies_a_bank(function)
    names = {name for _, name in calls}
    packages = {name.partition(".")[0] for name in names}
    is_torch = "torch" in packages or ("numpy" not in packages and b"torch" in function.source.text)
    if "torch.stft" in names or ("torch.nn.functional.conv1d" in names and has_bank):
        return (True,) if has_magnitude or helpers else ()
    if any(name.endswith(".stft") and name.partition(".")[0] in _PACKAGES for name in names):
        return ()
    if any("stft" in name.lower() for _, name in helpers) and (has_bank or has_magnitude):
        return (True,) if is_torch else ()
    if has_bank and (function.reaches(*_LOGARITHMS) or outside):
        text = " ".join(ast.unparse(each.node) for each in function.reached)
        is_spectral = _SPECTRAL.search(text) or any("librosa" in name for name in names)
        return (False, True)[: 1 + bool(outside)] if is_spectral and is_torch else ()
    is_wrapper = len(helpers) == len(calls) == 2 and helpers[0][1] != helpers[1][1]
    return (True,) if is_wrapper and not function.is_method else ()


def _find(edits: Edits) -> None:
    holders = torchaudio_modules.holders_in(edits.source)
    for function in edits.source.functions:
        if _is_one_formula(function) and (forms := _forms_of(function)):
            if reason := side_effect_in(function.reached):
                edits.leave(function, reason)
            else:
                edits.replace(function, Spectrogram(forms, int(function.is_method)))
        elif holders:
            torchaudio_modules.replace_calls(edits, function, holders)


RULE = Rule("mel", rb"stft|STFT|[mM]el|MEL|[sS]pec", _find)
