"""Waits for the program to import torch."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterTorch:
    """On `sys.meta_path`, it calls `finish` as soon as torch has been imported.

    A program may import this package, then torch, and then load an exported model that needs our
    operators, without ever naming one of our functions.
    """

    def __init__(self, finish: Callable[[], object]) -> None:
        self._finish, self._is_searching = finish, False

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and hasattr(spec.loader, "__dict__"):
            self._follow(spec.loader)
        return spec

    def _follow(self, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            # If one of our modules is importing torch, the others cannot import that one yet.
            ours = (each for name, each in list(sys.modules.items()) if name.startswith("fasttts."))
            if not any(getattr(each.__spec__, "_initializing", False) for each in ours):
                self._finish()

        loader.exec_module = exec_module
