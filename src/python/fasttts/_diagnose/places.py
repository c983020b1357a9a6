"""Which line of the user's code is running."""

import contextlib
import inspect
import os
import warnings
from typing import NamedTuple

import torch

_FOLDERS = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)
_FILES = contextlib.__file__, warnings.__file__, inspect.getfile(warnings.catch_warnings.__enter__)


class Place(NamedTuple):
    file: str
    line: int
    function: str


def current() -> Place:
    """The innermost that is neither PyTorch's nor ours."""
    frame = inspect.currentframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(_FOLDERS) and file not in _FILES:
            return Place(file, frame.f_lineno or 0, frame.f_code.co_name)
        frame = frame.f_back
    return Place("autograd", 0, "backward")
