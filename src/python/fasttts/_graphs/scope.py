"""What code inside a captured pass leaves for its replays to do, since its Python will not run."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


class Skippable(Protocol):
    """Decides for one call whether some parameters can go without their gradients."""

    def skips(self) -> bool: ...
    def note_penalty(self) -> None: ...


@dataclasses.dataclass
class Scope:
    """One run of a forward pass, which is watched, rehearsed or captured."""

    constants: dict[Hashable, Tensor] = dataclasses.field(default_factory=dict)
    """A rehearsal uploads these, and the capture that follows it copies them on the device."""
    statuses: list[tuple[str, Tensor, Any]] = dataclasses.field(default_factory=list)
    """The arguments of each call of `_failures.report`."""
    skippable: list[tuple[list[Tensor], Callable[[list[Tensor]], Skippable | None]]] = (
        dataclasses.field(default_factory=list)
    )
    """Groups of parameters, each with a function that is given the group for every call."""
    is_real: bool = False
    """Whether the run is the trainer's own call, on its own parameters."""
    _uploads: int = 0

    def constant(self, contents: Hashable, upload: Callable[[], Tensor]) -> Tensor:
        self._uploads += 1
        key = self._uploads, contents
        if key not in self.constants:
            with _disable_current_modes():
                self.constants[key] = upload()
        return self.constants[key].clone()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        outer, current.scope = current.scope, self
        try:
            yield
        finally:
            current.scope = outer


class _Current(threading.local):
    scope: Scope | None = None


current = _Current()
