"""Runs a script or a module as Python itself would, but with the rules' edits."""

import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import sys
from types import ModuleType, TracebackType
from typing import Any

from fasttts._patch import hook, libraries

_run_module_as_main = vars(runpy)["_run_module_as_main"]
"""This is what `python -m` calls. The public functions take `__main__` away when they return."""
_earlier_mains: list[ModuleType] = []


def become_main(target: str, is_module: bool, arguments: list[str]) -> None:
    """Gives this process the `sys.argv`, `sys.path` and `__main__` that the target expects."""
    main = _new_main("__main__")
    sys.argv[:] = ["-m" if is_module else target, *arguments]
    if is_module:
        return
    has_first_entry = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    path = os.path.join(os.getcwd(), target)
    if pkgutil.get_importer(path):
        sys.path[:has_first_entry] = [path]
        return
    main.__file__ = path
    if has_first_entry:
        sys.path[0] = os.path.dirname(os.path.realpath(path))


def run_main(target: str, is_module: bool) -> None:
    """Runs the target after `become_main`. Python reports an exception, and sets the exit code."""
    main = sys.modules["__main__"]
    try:
        if hasattr(main, "__file__"):
            _execute(main)
        else:
            _run_module_as_main(target if is_module else "__main__", alter_argv=is_module)
    except BaseException:
        _hide_our_frames()
        raise


def import_main(path: str) -> None:
    """Imports the script in a process that `multiprocessing` has started."""
    main = _new_main("__mp_main__")
    main.__file__ = path
    _execute(main)


def _new_main(name: str) -> ModuleType:
    main = ModuleType(name)
    vars(main).update(__builtins__=builtins, __annotations__={})
    _earlier_mains.append(sys.modules["__main__"])
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    return main


def _execute(main: ModuleType) -> None:
    path = str(main.__file__)
    loader = importlib.machinery.SourceFileLoader(main.__name__, path)
    vars(main).update(__loader__=loader, __cached__=None)
    code = hook.edited_code(libraries.script_name(path), path)
    exec(code or compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _hide_our_frames() -> None:
    show = sys.excepthook

    def show_theirs(kind: Any, error: BaseException, frames: TracebackType | None) -> None:
        while frames and frames.tb_frame.f_globals is not globals():
            frames = frames.tb_next
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.excepthook = show
        show(kind, error.with_traceback(frames), frames)

    sys.excepthook = show_theirs
