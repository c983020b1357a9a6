"""Small forks for the tests of `patch`, each imported from its own files."""

import atexit
import importlib
import sys
import textwrap

import pytest

import fasttts
from fasttts._patch import hook, patch, report
from fasttts._patch.rules import OFF_BY_DEFAULT, RULES, STARTERS


class Forks:
    """Writes a fork's files, and imports them stock or patched."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def write(self, files):
        """Writes a new package, and returns its name. A single text is its `__init__.py`."""
        self.count += 1
        name = f"fork{self.count}"
        files = {"__init__.py": files} if isinstance(files, str) else files
        # The package's other file marks it as a speech trainer, for the general rules.
        for path, text in {
            "__init__.py": "",
            "gan.py": "class DiscriminatorP: ...",
            **files,
        }.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        return name

    def stock(self, files, module=""):
        """Imports a copy of the fork that `patch` does not see."""
        finders = sys.meta_path[:]
        sys.meta_path[:] = [finder for finder in finders if finder is not hook.finder]
        try:
            found = importlib.import_module(f"{self.write(files)}.{module}".rstrip("."))
        finally:
            sys.meta_path[:] = finders
        return found

    def patched(self, files, module="", **options):
        with pytest.MonkeyPatch.context() as change:  # A stock copy may have been imported.
            change.setattr(patch, "_note_earlier_imports", lambda: None)
            self.report = fasttts.patch(**options)
        return importlib.import_module(f"{self.write(files)}.{module}".rstrip("."))

    def both(self, files, module="", **options):
        return self.stock(files, module), self.patched(files, module, **options)

    def place(self, name, rule=None):
        """The latest place whose name ends with this one."""
        found = [p for p in report.places if p.name.endswith(name) and rule in (None, p.rule)]
        assert found, f"{name} is not in the report:\n{self.report}"
        return found[-1]


@pytest.fixture
def forks(tmp_path, monkeypatch):
    """Gives `Forks`, and afterward undoes all that `patch` has done."""
    watchers = []
    register = patch.register_optimizer_step_post_hook
    monkeypatch.setattr(
        patch, "register_optimizer_step_post_hook", lambda f: watchers.append((f, register(f)))
    )
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(hook, "selected", set(RULES) - OFF_BY_DEFAULT)
    monkeypatch.syspath_prepend(tmp_path)
    # Other tests have imported searches and spectrograms, which `patch` would report as late.
    earlier, places_in = set(sys.modules), patch._places_in
    monkeypatch.setattr(
        patch, "_places_in", lambda name, path: [] if name in earlier else places_in(name, path)
    )
    yield Forks(tmp_path)
    for function, handle in watchers:
        handle.remove()
        atexit.unregister(function)
    for start in STARTERS.values():
        start(False)
    for state in (hook.sites, report.places, report.reports):
        state.clear()
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
