"""What old trainers need in order to run with today's libraries.

Each shim is an edit to the trainer's module. No library is changed, so no other code can tell.
"""

import ast
import importlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from fasttts._patch import libraries
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.shims import apex_imports
from fasttts._patch.rules.shims.calls import KEYWORDS_ONLY, LIBROSA, Shim
from fasttts._patch.source import Function, Source

_BUILTINS = "bool", "int", "float", "complex", "object", "str"
_NUMPY = {"float_": "float64", "complex_": "complex128", "long": "int64", "unicode_": "str_"}
_NUMPY |= {"Inf": "inf", "Infinity": "inf", "infty": "inf", "NaN": "nan", "NAN": "nan"}
_NUMPY |= {"product": "prod", "cumproduct": "cumprod", "alltrue": "all", "sometrue": "any"}
_NUMPY |= {"round_": "round", "trapz": "trapezoid", "row_stack": "vstack"}
_WINDOWS = (
    "kaiser",
    "hann",
    "hamming",
    "blackman",
    "blackmanharris",
    "bartlett",
    "gaussian",
    "tukey",
)
_HPARAMS = "tensorflow.contrib.training.HParams"


class _Edit(NamedTuple):
    library: str
    code: str
    nodes: dict[str, Any]


def _wrapped(library: str, method: str, call: ast.Call) -> _Edit:
    """Gives the function to a method of `Shim`, as the first of its arguments."""
    return _Edit(library, f"_site.bound({method!r}, _)", {"_target": call.func})


def _for_call(call: ast.Call, function: Function, aliases: dict[str, str]) -> _Edit | None:
    source, keywords = function.source, {each.arg for each in call.keywords}
    name = source.name_of(call.func)
    name = aliases.get(name, name)
    last = name.rpartition(".")[2]
    if name in ("torch.stft", "torch.functional.stft") and "return_complex" not in keywords:
        is_given = None in keywords and b"return_complex" in source.text
        return None if is_given else _wrapped("PyTorch", "stft", call)
    if name in ("torch.istft", "torch.functional.istft"):
        return _wrapped("PyTorch", "istft", call)
    if name.startswith("torch.optim.lr_scheduler.") and "verbose" in keywords:
        return _wrapped("PyTorch", "without_verbose", call)
    if name == "torch.load" and "weights_only" not in keywords:
        restores = "load_state_dict" in function.calls or "checkpoint" in function.name.lower()
        if restores and libraries.is_trainer(source.module, source.path):
            return _wrapped("torch.load", "load", call)
    if name == "numpy.fromstring":
        return _wrapped("NumPy", "fromstring", call)
    if isinstance(call.func, ast.Attribute) and call.func.attr == "tostring_rgb":
        return _Edit("Matplotlib", "_site.tostring_rgb(_canvas)", {"_canvas": call.func.value})
    if name == "librosa.output.write_wav":
        code = "_site.bound('write_wav', __import__('librosa'))"
        return _Edit("librosa", code, {"_target": call.func})
    # Another module may have imported it, as `librosa_mel_fn` for example.
    if "librosa" in name and (last in LIBROSA or last.startswith("librosa")):
        is_spread = any(isinstance(each, ast.Starred) for each in call.args)
        if is_spread or len(call.args) > (last not in KEYWORDS_ONLY):
            return _wrapped("librosa", "librosa", call)
    return None


def _for_attribute(node: ast.Attribute, source: Source) -> _Edit | None:
    owner, name = source.name_of(node.value), node.attr
    if owner == "numpy" and (name in _BUILTINS or name in _NUMPY) and _has_left_numpy(name):
        new = f"__import__('builtins').{name}" if name in _BUILTINS else f"_owner.{_NUMPY[name]}"
        return _Edit("NumPy", f"_site.counted({new})", {"_owner": node.value})
    if owner == "scipy.signal" and name in _WINDOWS:
        return _Edit("SciPy", f"_site.counted(_owner.windows.{name})", {"_owner": node.value})
    if f"{owner}.{name}" == _HPARAMS:
        return _Edit("TensorFlow", f"_site.counted(_site.{_HPARAMS})", {})
    if (owner, name) == ("tensorflow", "logging") and b"HParams" in source.text:
        return _Edit("TensorFlow", "_site.tensorflow.logging", {})
    return None


def _script_decorators(source: Source) -> list[tuple[ast.AST, _Edit]]:
    """A function that was scripted for speed can run as Python. A call of `torch.jit.script` is
    left to fail, since it is for an export that needs a real script."""
    return [
        (node, _Edit("PyTorch", "_site.counted", {}))
        for function in source.functions
        for node in getattr(function.node, "decorator_list", ())
        if source.name_of(node) == "torch.jit.script" and not hasattr(torch.jit, "script")
    ]


def _has_left_numpy(name: str) -> bool:
    try:
        return name not in vars(importlib.import_module("numpy"))
    except ImportError:
        return False


def _for_import(node: ast.ImportFrom) -> _Edit | None:
    names = [ast.unparse(each) for each in node.names]
    if node.module == "scipy.signal" and any(each.name in _WINDOWS for each in node.names):
        modules = [node.module + ".windows" * (each.name in _WINDOWS) for each in node.names]
        lines = [
            f"from {module} import {name}" for module, name in zip(modules, names, strict=True)
        ]
        return _Edit("SciPy", "\n".join([*lines, "_site.count()"]), {})
    if [f"{node.module}.{each.name}" for each in node.names] == [_HPARAMS]:
        name = node.names[0].asname or "HParams"
        return _Edit("TensorFlow", f"{name} = _site.counted(_site.{_HPARAMS})", {})
    return None


def _nodes_in(source: Source) -> Iterator[tuple[ast.AST, Function]]:
    """Every node with the function around it, even those of class bodies and default values."""
    functions = {function.node: function for function in source.functions}
    found: list[tuple[ast.AST, Function]] = [(source.tree, source.top)]
    for node, function in found:
        inner = functions.get(node, function)  # type: ignore[call-overload]
        found += [(each, inner) for each in ast.iter_child_nodes(node)]
        yield node, function


def _find(edits: Edits) -> None:
    source, nodes = edits.source, list(_nodes_in(edits.source))
    aliases = {
        source.name_of(node.targets[0]): source.name_of(node.value)
        for node, _ in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute | ast.Name)
        if source.name_of(node.value).startswith(("librosa.", "torch.stft", "torch.istft"))
    }
    aliases.pop("", None)
    found: dict[Function, list[tuple[ast.AST, _Edit]]] = {}
    if decorators := _script_decorators(source):
        found[source.top] = decorators
    for node, function in nodes:
        edit = None
        if isinstance(node, ast.Call):
            edit = _for_call(node, function, aliases)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            edit = _for_attribute(node, source)
        elif isinstance(node, ast.ImportFrom):
            edit = _for_import(node)
        if edit:
            found.setdefault(function, []).append((edit.nodes.get("_target", node), edit))
    for function, changes in found.items():
        names = dict.fromkeys(edit.library for _, edit in changes)
        site = Shim(f"runs with today's {' and '.join(names)}")
        for node, edit in changes:
            edits.rewrite(function, site, node, edit.code, **edit.nodes)
        if "TensorFlow" in names:
            site.place.effect = "needs no TensorFlow 1"
            _drop_tensorflow(edits, function, site, [node for node, _ in nodes])


def _drop_tensorflow(edits: Edits, function: Function, site: Shim, nodes: list[ast.AST]) -> None:
    """Removes its import, if the module uses nothing of it that has no stand-in."""
    names = [edits.source.name_of(n) for n in nodes if isinstance(n, ast.Name | ast.Attribute)]
    if names.count("tensorflow") == names.count(_HPARAMS) + names.count("tensorflow.logging"):
        for node in nodes:
            if isinstance(node, ast.Import) and [each.name for each in node.names] == [
                "tensorflow"
            ]:
                edits.rewrite(function, site, node, "pass")


_HINT = "|".join(
    [
        r"stft|librosa|tostring_rgb|fromstring|HParams|scipy|verbose|load_state_dict|checkpoint",
        r"@[\w.]*script\b",
        rf"\.({'|'.join([*_BUILTINS, *_NUMPY])})\b(?!\(\))",
    ]
)
RULE = Rule("shims", _HINT.encode(), _find)


def start(is_selected: bool) -> None:
    if apex_imports.finder in sys.meta_path:
        sys.meta_path.remove(apex_imports.finder)
    if is_selected:
        sys.meta_path.append(apex_imports.finder)
