"""Chooses the padded sizes at which a network is captured, from the sizes that it is given."""

import collections
import math

from fasttts._patch.graphs.axes import Sizes

MAX_GRAPHS = 32
"""A network has at most this many forward graphs."""
_SPARE = 8
"""So many are kept for sizes that no bucket covers."""
_PATIENCE = 8
"""Sizes share a larger bucket this many times before they get a closer one."""


def rounded_up(size: int) -> int:
    """There are four steps from one power of two to the next, so the padding is 10% on average."""
    step = max(8, 1 << max(size.bit_length() - 3, 0))
    return -(-size // step) * step


class Buckets:
    def __init__(self) -> None:
        self.made: set[Sizes] = set()
        self._requests: collections.Counter[Sizes] = collections.Counter()

    def choose(self, sizes: Sizes, room: int) -> Sizes | None:
        """Returns a bucket, which is new only if there is `room` for more graphs, or else None."""
        closest = tuple(map(rounded_up, sizes))
        if closest in self.made:
            return closest
        self._requests[closest] += 1
        covering = [
            bucket
            for bucket in self.made
            if all(own <= size <= 2 * own for own, size in zip(closest, bucket, strict=True))
        ]
        if covering and (self._requests[closest] <= _PATIENCE or room <= _SPARE):
            return min(covering, key=math.prod)
        return closest if room > 0 else None
