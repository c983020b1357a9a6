"""Counts a step that runs on a GPU, where PyTorch itself reports the waits."""

import collections
from typing import Any

from torch import Tensor

from fasttts._diagnose import places, waits, work
from fasttts._diagnose.origins import Origin, Origins, running_node
from fasttts._diagnose.tally import Tally
from fasttts._diagnose.tensors import tensors_in


class OnGpu:
    def __init__(self, origins: Origins) -> None:
        self.tally = Tally()
        self.is_used = False
        self._origins = origins
        self._delayed: collections.deque[Origin] = collections.deque()
        """PyTorch reports the waits of a backward pass only when the pass has ended. These are the
        origins of those that its operators are known to make."""

    def note_wait(self) -> None:
        is_late = self._delayed and running_node() is None
        origin = self._delayed.popleft() if is_late else self._origins.current()
        self.tally.add_reads(origin, "wait")

    def note_operator(
        self, origin: Origin, operator: Any, arguments: Any, options: dict[str, Any], result: object
    ) -> None:
        if running_node() is None:
            self._delayed.clear()
        if all(map(_is_on_host, tensors_in((arguments, options, result)))):
            return
        self.is_used = True
        self.tally.add_work(origin, work.of_operator(operator, arguments, options, result))
        _, count = waits.of_operator(operator, arguments, options, _is_on_host)
        if count > 0 and places.current() is None:
            self._delayed += [origin] * count


def _is_on_host(tensor: Tensor) -> bool:
    return not tensor.is_cuda
