"""Changes a trainer's modules as they are imported. Its files are never written to."""

import ast
import dataclasses
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType

from fasttts._checks import Check
from fasttts._patch import parts
from fasttts._patch.change import Change, Trainer
from fasttts._patch.trainers import TRAINERS


@dataclasses.dataclass
class Patch:
    """What `patch` did. Both are keyed by the trainer's names, such as "commons.slice_segments".

    Attributes:
        replaced: What each now does.
        left: Why each was left alone.
    """

    trainer: str
    replaced: dict[str, str] = dataclasses.field(default_factory=dict)
    left: dict[str, str] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"fasttts.patch({self.trainer!r})"]
        for title, entries in (("Replaced", self.replaced), ("Left", self.left)):
            lines += [f"{title}:"] * bool(entries)
            lines += [f"  {name}: {text}" for name, text in entries.items()]
        return "\n".join(lines)


def patch(name: str) -> Patch:
    """Swaps FastTTS's operations into a stock trainer. Call it before the trainer's own imports.

    It imports nothing of the trainer, and changes no file. Checkpoints load both ways. A function
    whose code is not a version that it knows is left alone, with a warning.

    Args:
        name: "vits", "glow_tts", "espnet", "wavernn", "tacotron2", "hifigan" or "matcha".
    """
    Check("patch").choice("name", name, list(TRAINERS))
    if name in _hook.patches:
        return _hook.patches[name]
    trainer, report = TRAINERS[name], Patch(name)
    for module in dict.fromkeys(change.module for change in trainer.changes):
        path = _file_of(module)
        if path is None:
            _leave(report, trainer, module, "its module was not found on sys.path")
        elif module in sys.modules:
            _leave(report, trainer, module, "it was already imported: call patch first")
        else:
            _matching_changes(report, trainer, module, ast.parse(path.read_bytes(), path))
    _warn(report, list(report.left))
    if trainer.prepare is not None:
        report.replaced |= trainer.prepare()
    report.left |= trainer.needs_source_edit
    _hook.patches[name] = report
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)
    return report


def _file_of(module: str) -> Path | None:
    """Finds a module's source without importing its packages, which `find_spec` would do."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It is in `sys.modules`, with no spec.
        return None
    if spec is None:
        return None
    places = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
    if not rest:
        files = [Path(spec.origin or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _leave(report: Patch, trainer: Trainer, module: str, reason: str) -> None:
    report.left |= {change.name: reason for change in trainer.changes if change.module == module}


def _matching_changes(
    report: Patch, trainer: Trainer, module: str, tree: ast.Module
) -> list[Change]:
    """Returns the changes that suit this source, and notes in the report which do not."""
    changes = []
    for change in trainer.changes:
        if change.module != module:
            continue
        if change.suits(tree):
            changes.append(change)
            report.left.pop(change.name, None)
            report.replaced[change.name] = change.effect
        else:
            version = change.version_in(tree)
            report.replaced.pop(change.name, None)
            report.left[change.name] = (
                f"its code is not a version that is recognised ({version})"
                if version
                else "its module does not define it"
            )
    return changes


def _warn(report: Patch, names: Sequence[str]) -> None:
    if names:
        reasons = "".join(f"\n  {name}: {report.left[name]}" for name in names)
        warnings.warn(f"fasttts.patch({report.trainer!r}) left alone:{reasons}", stacklevel=3)


class _Hook(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.patches: dict[str, Patch] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not any(c.module == name for each in self.patches for c in TRAINERS[each].changes):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    """Compiles the edited source. It ignores cached bytecode, which is the unpatched code's."""

    def get_code(self, name: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        changes = []
        # The versions are checked again, since `sys.path` may have changed.
        for report in _hook.patches.values():
            promised = list(report.replaced)
            changes += _matching_changes(report, TRAINERS[report.trainer], name, tree)
            _warn(report, [each for each in promised if each in report.left])
        for change in {change.name: change for change in changes}.values():
            change.apply(tree)
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["_fasttts"] = parts
        super().exec_module(module)


_hook = _Hook()
