"""Shows how far a long scan has come."""

import sys
import time


class Progress:
    """Native code calls it ten times a second. A scan of under `delay` seconds prints nothing."""

    delay = 2.0

    def __init__(self, owner: str) -> None:
        self._owner, self._due, self._width = owner, time.monotonic() + self.delay, 0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)

    def __call__(self, things: str, done: int, total: int) -> None:
        if sys.stderr is None or time.monotonic() < self._due:
            return
        line = f"fasttts.{self._owner}: read {done:,}{f' of {total:,}' if total else ''} {things}"
        if sys.stderr.isatty():
            self._width = max(self._width, len(line))
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        else:  # A log gets a line now and then.
            self._due = time.monotonic() + 10
            print(line, file=sys.stderr, flush=True)
