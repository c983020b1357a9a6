"""From files to padded batches of samples, on native threads."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts import _native
from fasttts._calling import call
from fasttts._checks import Check
from fasttts._data.arguments import integer, integers, rank_and_world_size, real, require_audio
from fasttts._data.corpus import Clip, OnError, native_clips, text_of, warn_of

Tokens = Callable[[str], Iterable[int]] | Iterable[Iterable[int]]

_STATE_KEYS = "version", "seed", "epoch", "step", "fingerprint"


@dataclasses.dataclass(kw_only=True, eq=False)
class Batch:
    """B clips. The tensors are on the loader's device, and are yours to keep. Padding is zero.

    Attributes:
        audio: [B,N] of float32.
        lengths: [B] of int64, as are the other tensors.
        offsets: [B]: where each crop starts in its clip.
        speaker_ids: [B]: indices into the loader's `speakers`, or the speakers if they are numbers.
        tokens: [B,T], or None if the loader was given none.
        indices: The clips' indices in the corpus.
        host_lengths: `lengths`, readable without waiting for a GPU.
        repeats: How many of the last rows hold clips that also appear elsewhere in the epoch.
    """

    audio: Tensor
    lengths: Tensor
    offsets: Tensor
    speaker_ids: Tensor
    tokens: Tensor | None = None
    token_lengths: Tensor | None = None
    clip_ids: list[str]
    texts: list[str]
    speakers: list[str]
    indices: list[int]
    host_lengths: list[int]
    repeats: int


class LoaderStatistics(NamedTuple):
    """If `consumer_wait_seconds` grows, the trainer is starved."""

    consumer_wait_seconds: float
    producer_wait_seconds: float
    prefetch_bytes: int
    cached_bytes: int


class Loader:
    """Batches of mono samples. Each loop over it is one epoch, and the next loop is the next.

    Every rank has `len(loader)` steps in every epoch. A loop that is left early starts its epoch
    again. Making a loader reads every clip's header.

    Args:
        corpus: A `Corpus`, or any `Clip`s.
        sample_rate: Files at other rates are resampled.
        batch_seconds: The most audio in a rank's batch, padding included.
        seed: With the epoch, it fixes the batches and the crops.
        device: Where the tensors go. None is the CPU. A GPU is fed through pinned memory.
        rank: None is that of the process group, if there is one. So is `world_size`.
        tokens: The ids for each clip, or a function from a text to its ids, called once for each.
        speakers: The speakers' names, in the order of their ids. Give a validation loader the
            training loader's, since by default each numbers the speakers that it has.
        batch_tokens: The most tokens in a rank's batch, padding included. 0 is no limit.
        bucket_width: Clips are shuffled among those at most this fraction shorter. About half of
            it becomes padding.
        shapes: If above 0, every batch has one of this many shapes, as CUDA graphs need.
        shuffle: Without it, the longest clips come first.
        min_seconds: Shorter clips are excluded, and so are those over `max_seconds` or a budget.
        crop_samples: If above 0, a longer clip gives a window of this size, new in each epoch.
        peak: Scales each clip so that this is its largest magnitude.
        on_error: Whether a bad clip raises `ValueError`, or is left out with a warning.
        threads: The number of threads that decode audio.
        prefetch_bytes: The most memory for batches in flight, and as much again on a GPU.
        cache_bytes: Decoded clips are kept until they fill this.

    Attributes:
        excluded: For each good clip that the options rule out, its index and the reason.
        skipped: The same for bad clips. It grows as faults are met that no header shows.
        speakers: The names, by id. It is empty if the speakers are numbers.
        repeats: How many rows of an epoch, over all ranks, are planned to use a clip again.
        shapes: (clips, samples, tokens) for each bucket. Each batch fits within one.
    """

    def __init__(
        self,
        corpus: Iterable[Clip],
        *,
        sample_rate: int,
        batch_seconds: float,
        seed: int = 0,
        device: torch.device | str | int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tokens: Tokens | None = None,
        speakers: Iterable[str] = (),
        batch_tokens: int = 0,
        bucket_width: float = 0.06,
        shapes: int = 0,
        shuffle: bool = True,
        min_seconds: float = 0.0,
        max_seconds: float | None = None,
        crop_samples: int = 0,
        peak: float | None = None,
        on_error: OnError = "stop",
        threads: int = 4,
        prefetch_bytes: int = 2**30,
        cache_bytes: int = 0,
    ) -> None:
        check = Check("Loader")
        require_audio(check)
        check.choice("on_error", on_error, ("stop", "skip"))
        options = _native.LoaderOptions()
        options.rank, options.world_size = rank_and_world_size(check, rank, world_size)
        options.sample_rate = integer(check, "sample_rate", sample_rate, 32)
        options.batch_seconds = real(check, "batch_seconds", batch_seconds)
        options.seed = integer(check, "seed", seed)
        options.batch_tokens = integer(check, "batch_tokens", batch_tokens)
        options.speakers = [str(name) for name in speakers]
        options.bucket_width = real(check, "bucket_width", bucket_width)
        options.shapes = integer(check, "shapes", shapes, 32)
        options.shuffle = bool(shuffle)
        options.min_seconds = real(check, "min_seconds", min_seconds)
        if max_seconds is not None:
            options.max_seconds = real(check, "max_seconds", max_seconds)
        options.crop_samples = integer(check, "crop_samples", crop_samples)
        if peak is not None:
            options.peak = real(check, "peak", peak)
        options.skip(on_error == "skip")
        options.threads = self._threads = integer(check, "threads", threads, 32)
        options.prefetch_bytes = integer(check, "prefetch_bytes", prefetch_bytes)
        options.cache_bytes = integer(check, "cache_bytes", cache_bytes)

        self._device = _device_of(check, device)
        self._clips = native_clips(check, corpus)
        self._has_tokens = tokens is not None
        ids = self._token_ids(check, tokens)
        self._loader: _native.Loader = call(_native.loader, self._device, self._clips, options, ids)
        self._lock = threading.RLock()
        self._generation = 0
        self._just_loaded = False

        self.excluded = {index: text_of(reason) for index, reason in self._loader.excluded()}
        self.skipped: dict[int, str] = {}
        self.speakers: list[str] = self._loader.speakers()
        self.repeats: int = self._loader.plan().repeats()
        self.shapes: list[tuple[int, int, int]] = self._loader.plan().shapes()
        self._max_samples = max(clips * samples for clips, samples, _ in self.shapes)
        warn_of("Loader", "excluded", "clip", list(self.excluded.values()))
        warn_of("Loader", "skipped", "clip", self._newly_skipped())

    def __len__(self) -> int:
        return self._loader.plan().steps()

    def __iter__(self) -> Iterator[Batch]:
        with self._lock:
            # A loop that stops after `len(loader)` batches never sees the end of its epoch, so the
            # next loop has to notice that the epoch is over.
            state = self.state_dict()
            is_over = state["step"] == len(self) and not self._just_loaded
            self.set_epoch(state["epoch"] + is_over)
            self._just_loaded = False
            return self._batches(self._generation)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless `load_state_dict` has just gone to within it."""
        with self._lock:
            self._loader.set_epoch(integer(Check("Loader"), "epoch", epoch))
            self._generation += 1

    def state_dict(self) -> dict[str, int]:
        """The position as five integers. Any rank's state can be loaded on every rank."""
        with self._lock:
            return dict(zip(_STATE_KEYS, self._loader.state(), strict=True))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next loop gives the rest of that epoch, and decodes nothing before it.

        Within an epoch, the clips, budgets and world size must be the same. The seed is taken from
        the state.
        """
        check = Check("Loader.load_state_dict")
        if not isinstance(state, Mapping):
            raise check.error(f"state is {type(state).__name__}, not a dict", TypeError)
        own = self.state_dict()["version"]
        if state.get("version", own) != own:
            raise check.error(f"it has version {state['version']}, but this release reads {own}")
        if missing := [key for key in _STATE_KEYS if key not in state]:
            raise check.error(f"it is not a loader's state: it has no {', '.join(missing)}")
        with self._lock:
            self._loader.restore(*(integer(check, key, state[key]) for key in _STATE_KEYS[1:]))
            self._just_loaded = True
            self._generation += 1

    def statistics(self) -> LoaderStatistics:
        with self._lock:
            return LoaderStatistics(*self._loader.statistics())

    def _batches(self, generation: int) -> Iterator[Batch]:
        while True:
            with self._lock:
                if generation != self._generation:
                    complaint = "this loop was overtaken by another, set_epoch or load_state_dict"
                    raise Check("Loader").error(complaint, RuntimeError)
                batch = self._next()
                warn_of("Loader", "skipped", "clip", self._newly_skipped())
            if batch is None:
                return
            yield batch

    def _next(self) -> Batch | None:
        tensors: dict[str, Any] = {}

        def allocate(clips: int, samples: int, tokens: int) -> list[object]:
            # Every batch takes a block of the largest size, which the allocator can reuse. Blocks
            # whose sizes all differ a little would fragment the heap.
            block = torch.empty(self._max_samples, dtype=torch.float32, device=self._device)
            # The latest block is kept. If all were freed at the end of an epoch, the heap would
            # shrink, and the next epoch would have to page it in again.
            tensors["audio"] = self._latest = block.resize_(clips, samples)
            shapes = {"lengths": [clips], "offsets": [clips], "speaker_ids": [clips]}
            if self._has_tokens:
                shapes |= {"tokens": [clips, tokens], "token_lengths": [clips]}
            for name, shape in shapes.items():
                tensors[name] = torch.empty(shape, dtype=torch.int64, device=self._device)
            return list(tensors.values())

        found = call(_native.next_batch, self._device, self._loader, allocate)
        if found is None:
            return None
        indices, host_lengths, repeats = found
        clips = [self._clips.clip(index) for index in indices]
        return Batch(
            **tensors,
            clip_ids=[text_of(clip[0]) for clip in clips],
            texts=[text_of(clip[2]) for clip in clips],
            speakers=[text_of(clip[3]) for clip in clips],
            indices=indices,
            host_lengths=host_lengths,
            repeats=repeats,
        )

    def _token_ids(self, check: Check, tokens: Tokens | None) -> list[list[int]]:
        if tokens is None:
            return []
        clips = len(self._clips)
        if callable(tokens):
            tokens = [tokens(text_of(self._clips.clip(index)[2])) for index in range(clips)]
        ids = [integers(check, "a clip's tokens", each) for each in tokens]
        if len(ids) != clips:
            raise check.error(f"there are {clips} clips, but tokens for {len(ids)}")
        return ids

    def _newly_skipped(self) -> list[str]:
        new = {index: text_of(reason) for index, reason in self._loader.skipped(len(self.skipped))}
        self.skipped.update(new)
        return list(new.values())


def _device_of(check: Check, given: torch.device | str | int | None) -> torch.device:
    device = torch.device("cpu" if given is None else given)
    check.choice("the type of device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise check.error(f"device is {device}, but PyTorch finds no GPU", RuntimeError)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device
