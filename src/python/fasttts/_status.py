import enum

from fasttts import _native


class Status(enum.IntEnum):
    """The outcome for one item of a batch. The numbers are stable, and more may be added."""

    OK = 0
    BAD_LENGTH = 1
    EMPTY = 2
    TOO_FEW_FRAMES = 3
    BAD_SCORE = 4
    NO_PATH = 5
    BAD_DURATION = 6
    BAD_OFFSET = 7

    @property
    def description(self) -> str:
        """A phrase that completes "item 3: ..."."""
        return _native.describe(self.value)
