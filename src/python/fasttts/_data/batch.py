"""What a loader gives."""

import dataclasses
from typing import Generic, NamedTuple, TypeVar

Array = TypeVar("Array")


@dataclasses.dataclass(kw_only=True, eq=False)
class BatchOf(Generic[Array]):
    """B clips. The tensors are on the loader's device, and are yours to keep. Padding is zero.

    Attributes:
        audio: [B,N] of float32.
        lengths: [B] of int64, as are the other tensors.
        offsets: [B]: where each row starts in its clip, after trimming and cropping.
        speaker_ids: [B]: indices into the loader's `speakers`, or the speakers if they are numbers.
        tokens: [B,T], or None if the loader was given none.
        indices: The clips' indices in the corpus.
        host_lengths: `lengths`, readable without waiting for a GPU.
        repeats: How many of the last rows hold clips that also appear elsewhere in the epoch.
    """

    audio: Array
    lengths: Array
    offsets: Array
    speaker_ids: Array
    tokens: Array | None = None
    token_lengths: Array | None = None
    clip_ids: list[str]
    texts: list[str]
    speakers: list[str]
    indices: list[int]
    host_lengths: list[int]
    repeats: int
    languages: list[str] = dataclasses.field(default_factory=list)


class LoaderStatistics(NamedTuple):
    """If `consumer_wait_seconds` grows, the trainer is starved."""

    consumer_wait_seconds: float
    producer_wait_seconds: float
    prefetch_bytes: int
    cached_bytes: int
