"""Wraps PyTorch's own methods, for the rules that edit no module."""

import functools
from collections.abc import Callable
from typing import Any


class Wrappers:
    def __init__(self) -> None:
        self._installed: dict[tuple[object, str], tuple[Any, Any]] = {}

    def install(self, owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
        """Replaces a function with `wrap(function)`, unless that has been done already."""
        if (owner, name) not in self._installed:
            stock = vars(owner)[name]
            wrapper = functools.wraps(getattr(owner, name))(wrap(getattr(owner, name)))
            self._installed[owner, name] = stock, wrapper
            setattr(owner, name, wrapper)

    def remove(self) -> None:
        """A wrapper that someone else has wrapped stays, so each must know when its rule is off."""
        for (owner, name), (stock, wrapper) in list(self._installed.items()):
            if vars(owner)[name] is wrapper:
                setattr(owner, name, stock)
                del self._installed[owner, name]
