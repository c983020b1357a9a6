"""The counts of the steps so far."""

import collections

from fasttts._diagnose.origins import Origin
from fasttts._diagnose.places import Place
from fasttts._diagnose.work import Work


class Tally:
    def __init__(self) -> None:
        self.reads: collections.Counter[tuple[Place, str]] = collections.Counter()
        """The reads are counted by their place and kind."""
        self.work: dict[Origin, Work] = collections.defaultdict(Work)

    def add_reads(self, origin: Origin, kind: str, count: int = 1) -> None:
        if count > 0:
            self.reads[origin.place, kind] += count

    def add_work(self, origin: Origin, work: Work) -> None:
        if work.operators > 0:
            self.work[origin] = self.work[origin].plus(work)
