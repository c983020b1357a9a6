"""A way to run a function in a process that does no more than unpickle a message."""

from collections.abc import Callable
from typing import Any


class Call:
    """Unpickling this makes the call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call
