"""Which line of the user's code is running."""

import contextlib
import inspect
import linecache
import os
import warnings
from typing import NamedTuple

import torch

_FOLDERS = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)
_FILES = contextlib.__file__, warnings.__file__, inspect.getfile(warnings.catch_warnings.__enter__)
_ENGINE = torch.autograd.graph._engine_run_backward.__code__


class Place(NamedTuple):
    file: str
    line: int
    function: str


def current() -> Place | None:
    """The innermost line that is neither PyTorch's nor ours.

    In a backward pass it is None, unless the pass has called a hook or a function of the user's.
    """
    in_backward = torch._C._current_autograd_node() is not None
    frame = inspect.currentframe()
    while frame is not None and not (in_backward and frame.f_code is _ENGINE):
        file = frame.f_code.co_filename
        if not file.startswith(_FOLDERS) and file not in _FILES:
            return Place(file, frame.f_lineno or 0, frame.f_code.co_name)
        frame = frame.f_back
    return None


def spells_cpu() -> bool:
    """Whether the source of the call in progress says "cpu" literally, and not by a variable."""
    frame = inspect.currentframe()
    inside = os.path.dirname(__file__) + os.sep, torch.overrides.__file__
    while frame is not None and frame.f_code.co_filename.startswith(inside):
        frame = frame.f_back
    if frame is None:
        return False
    found = inspect.getframeinfo(frame, 0)
    last = getattr(getattr(found, "positions", None), "end_lineno", None) or found.lineno
    text = "".join(linecache.getlines(found.filename)[found.lineno - 1 : last])
    return '"cpu"' in text or "'cpu'" in text if text else "cpu" in frame.f_code.co_consts


def short(file: str) -> str:
    """The path from the current folder, or for an installed package from its site-packages."""
    return file.removeprefix(os.getcwd() + os.sep).rpartition(f"site-packages{os.sep}")[2]
