"""What a loader gives."""

import dataclasses
from typing import Generic, NamedTuple, TypeVar

Array = TypeVar("Array")


@dataclasses.dataclass(kw_only=True, eq=False)
class BatchOf(Generic[Array]):
    """A batch of B clips, padded with zeros. Its tensors are on the loader's device.

    The loader never reuses them, so you can keep them.

    Attributes:
        audio: The samples, as float32 `[B,N]`.
        lengths: The number of samples in each row, as int64 `[B]`. The tensors below are int64 too.
        offsets: Where each row starts in its clip, after trimming and cropping, as `[B]`.
        speaker_ids: Each clip's index in the loader's `speakers`, as `[B]`. Speakers that are
            numbers are their own ids.
        tokens: The token ids, as `[B,T]`, or None if the loader was given no `tokens`.
        token_lengths: The number of tokens of each clip, as `[B]`, or None.
        clip_ids: Each clip's id.
        texts: Each clip's text.
        speakers: Each clip's speaker, as the list names it.
        languages: Each clip's language, or "".
        indices: The clips' indices in the corpus.
        host_lengths: `lengths` as a list, which can be read without waiting for a GPU.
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
    """Waits and memory use. If `consumer_wait_seconds` grows, the trainer is waiting for data."""

    consumer_wait_seconds: float
    producer_wait_seconds: float
    prefetch_bytes: int
    cached_bytes: int
