"""Adds up the time of `with` blocks as the device sees it, and never waits for the device."""

import collections
import time

import torch


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._seconds = 0.0
        self._events: collections.deque[torch.cuda.Event] = collections.deque()

    def __enter__(self) -> None:
        self._mark(-1)

    def __exit__(self, *_: object) -> None:
        self._mark(1)
        self.seconds()

    def seconds(self) -> float:
        """The total time of the blocks that the device has finished."""
        while len(self._events) >= 2 and self._events[1].query():
            start, stop = self._events.popleft(), self._events.popleft()
            self._seconds += start.elapsed_time(stop) / 1e3
        return self._seconds

    def _mark(self, sign: int) -> None:
        if self._device.type == "cpu":
            self._seconds += sign * time.perf_counter()
        else:
            self._events.append(torch.cuda.Event(enable_timing=True))
            self._events[-1].record(torch.cuda.current_stream(self._device))
