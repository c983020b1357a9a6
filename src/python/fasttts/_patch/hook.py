"""Edits a trainer's modules as they are imported. Its files are never written to."""

import importlib.abc
import importlib.machinery
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType

from fasttts._patch import libraries, report
from fasttts._patch.check import runs
from fasttts._patch.edits import Edits
from fasttts._patch.fusion import functions
from fasttts._patch.rules import OFF_BY_DEFAULT, RULES
from fasttts._patch.sites import Site
from fasttts._patch.source import Source

selected = set(RULES) - OFF_BY_DEFAULT
"""The names of the rules that are turned on."""
sites: list[Site] = []


def edits_for(module: str, path: str) -> Edits | None:
    """What the selected rules would do to a module, or None if they would do nothing."""
    if not libraries.may_be_edited(module, path):
        return None
    try:
        text = Path(path).read_bytes()
        rules = [RULES[name] for name in RULES if re.search(RULES[name].hint, text)]
        if selected.isdisjoint(rule.name for rule in rules):
            return None
        edits = Edits(Source(module, path, text))
    except (OSError, SyntaxError, ValueError):  # The import will report it.
        return None
    for rule in sorted(rules, key=lambda rule: rule.is_general):
        # Code that is not about speech may need a shim too.
        is_speech = any(site.place.rule != "shims" for site in edits.sites)
        if rule.name in selected and (
            not rule.is_general or is_speech or libraries.is_trainer(module, path)
        ):
            edits.find(rule)
    return edits if edits.sites else None


def edited_code(module: str, path: str) -> CodeType | None:
    """The code of a module with its edits, which are added to the report. None means no edits."""
    try:
        edits = edits_for(module, path)
        if edits is None:
            return None
        code = edits.compiled()
    except Exception as error:  # A rule's fault must not stop a trainer that runs without it.
        warnings.warn(f"fasttts.patch left {module} alone, after {error!r}", stacklevel=2)
        return None
    runs.texts[path] = edits.source.text
    sites.extend(edits.sites)
    functions.edited[path] = edits.source
    report.add(site.place for site in edits.sites if site.is_listed)
    return code


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] in libraries.LIBRARIES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        loader = getattr(spec, "loader", None)
        is_plain = type(loader) is importlib.machinery.SourceFileLoader
        if spec and spec.origin and is_plain and libraries.may_be_edited(name, spec.origin):
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    """Edited code is never cached, since an unpatched run would load it."""

    def get_code(self, name: str) -> CodeType | None:
        return edited_code(name, self.path) or super().get_code(name)


finder = _Finder()
