"""From files to padded batches of samples, on native threads, for PyTorch and for NumPy."""

import abc
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from fasttts import _native
from fasttts._data.arguments import integer, require_audio
from fasttts._data.batch import BatchOf, LoaderStatistics
from fasttts._data.corpus import Clip, OnError, clip_at, native_clips, text_of, warn_of
from fasttts._data.loader_options import Tokens, Weights, options_of, settings_of, token_ids
from fasttts._data.progress import Progress
from fasttts._value_check import ValueCheck

if TYPE_CHECKING:
    import torch

AnyBatch = TypeVar("AnyBatch", bound=BatchOf[Any])
Balanced = Literal["speakers", "languages"]

_STATE_KEYS = "version", "seed", "epoch", "step", "fingerprint"
_NOT_COPIED = "_loader", "_lock", "_latest"


class Feeding(abc.ABC, Generic[AnyBatch]):
    """Decodes clips on background threads, and gives padded batches of mono samples.

    Each loop over the loader is one epoch, and every rank has `len(loader)` steps in every epoch.
    If you leave a loop early, the next loop starts that epoch again. Making a loader reads every
    clip's header.

    Args:
        corpus: A `Corpus`, or any `Clip`s.
        sample_rate: Files at other rates are resampled.
        batch_seconds: The most audio in a rank's batch, padding included.
        seed: With the epoch, it fixes the batches and the crops.
        device: Where the tensors go. None is the CPU. A GPU is fed through pinned memory.
        rank: This process's rank. None takes it from the process group, if there is one.
        world_size: The number of ranks. None takes it from the process group, if there is one.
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
        trim_db: Trims the silence at each clip's ends, as librosa's `trim` does with this `top_db`,
            `trim_frame_length` and `trim_hop_length`. Making the loader then decodes every clip.
        weights: One for each clip, or a function of a `Clip`. An epoch has as many rows as there
            are clips, and each clip's share of them is that of its weight.
        speaker_weights: These multiply the weights of each speaker's clips. Others have 1.
        language_weights: These multiply the weights of each language's clips.
        balance: "speakers", "languages" or both. Each then has the same share of an epoch, times
            any weight.

    Attributes:
        excluded: For each good clip that the options rule out, its index and the reason.
        skipped: For each bad clip, its index and the reason. It grows as decoding finds faults.
        speakers: The names, by id. It is empty if the speakers are numbers.
        repeats: How many rows of an epoch, over all ranks, are planned to use a clip again.
        shapes: (clips, samples, tokens) for each bucket. Each batch fits within one.
    """

    _batch_type: type[AnyBatch]

    def __init__(
        self,
        corpus: Iterable[Clip],
        *,
        sample_rate: int,
        batch_seconds: float,
        seed: int = 0,
        device: "torch.device | str | int | None" = None,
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
        trim_db: float | None = None,
        trim_frame_length: int = 2048,
        trim_hop_length: int = 512,
        weights: Weights | None = None,
        speaker_weights: Mapping[Any, float] | None = None,
        language_weights: Mapping[str, float] | None = None,
        balance: Balanced | Iterable[Balanced] = (),
    ) -> None:
        given, check = locals(), ValueCheck("Loader")
        require_audio(check)
        self._clips = native_clips(check, corpus)
        self._settings = settings_of(check, given, self._clips)
        self._settings["rank"], self._settings["world_size"] = self._ranks(check, rank, world_size)
        self._device = self._device_of(check, device)
        self._tokens = None if tokens is None else token_ids(check, tokens, self._clips)
        self._open(check)
        warn_of("Loader", "excluded", "clip", list(self.excluded.values()))
        warn_of("Loader", "skipped", "clip", self._newly_skipped())
        if sum(name.isdecimal() for name in self.speakers) > 0 and not self._settings["speakers"]:
            complaint = "some speakers are numbers and others are names, so all count as names"
            warnings.warn(f"fasttts.Loader: {complaint}. See its `speakers`.", RuntimeWarning, 2)

    def _open(self, check: ValueCheck) -> None:
        arguments = self._clips, options_of(check, self._settings), self._tokens or []
        with Progress("Loader") as progress:
            self._loader: _native.Loader = self._call(_native.loader, *arguments, progress)
        self._lock = threading.RLock()
        self._generation = 0
        self._just_loaded = False

        self.excluded = {index: text_of(reason) for index, reason in self._loader.excluded()}
        self.skipped: dict[int, str] = {}
        self.speakers: list[str] = self._loader.speakers()
        self.repeats: int = self._loader.plan().repeats()
        self.shapes: list[tuple[int, int, int]] = self._loader.plan().shapes()
        self._max_samples = max(clips * samples for clips, samples, _ in self.shapes)

    def __getstate__(self) -> dict[str, Any]:
        """A copy reads the headers again, and goes on from the same place."""
        kept = {name: each for name, each in vars(self).items() if name not in _NOT_COPIED}
        clips = [clip_at(self._clips, index) for index in range(len(self._clips))]
        return kept | {"_clips": clips, "_position": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check = ValueCheck("Loader")
        vars(self).update(state, _clips=native_clips(check, state["_clips"]))
        self._open(check)
        self._newly_skipped()
        self.load_state_dict(vars(self).pop("_position"))

    def __len__(self) -> int:
        return self._loader.plan().steps()

    def __iter__(self) -> Iterator[AnyBatch]:
        with self._lock:
            # A loop that stops after `len(loader)` batches never sees the end of its epoch, so the
            # next loop has to notice that the epoch is over.
            state = self.state_dict()
            is_over = state["step"] == len(self) and not self._just_loaded
            self.set_epoch(state["epoch"] + is_over)
            self._just_loaded = False
            return self._batches(self._generation)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch, unless `load_state_dict` has just resumed that epoch."""
        with self._lock:
            self._loader.set_epoch(integer(ValueCheck("Loader"), "epoch", epoch))
            self._generation += 1

    def state_dict(self) -> dict[str, int]:
        """Returns the position as five integers. Any rank's state can be loaded on every rank."""
        with self._lock:
            return dict(zip(_STATE_KEYS, self._loader.state(), strict=True))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Resumes at a saved position, so that the next loop gives the rest of that epoch.

        Earlier batches are not decoded. Unless that epoch's batches were all delivered, the clips,
        their order, the weights, the budgets and the world size must be the same as when the state
        was saved. The seed is taken from the state.
        """
        check = ValueCheck("Loader.load_state_dict")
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
        """Returns the time that the trainer and the threads have waited, and the memory in use."""
        with self._lock:
            return LoaderStatistics(*self._loader.statistics())

    def _batches(self, generation: int) -> Iterator[AnyBatch]:
        while True:
            with self._lock:
                if generation != self._generation:
                    complaint = "this loop was overtaken by another, set_epoch or load_state_dict"
                    raise ValueCheck("Loader").error(complaint, RuntimeError)
                batch = self._next()
                warn_of("Loader", "skipped", "clip", self._newly_skipped())
            if batch is None:
                return
            yield batch

    def _next(self) -> AnyBatch | None:
        arrays: dict[str, Any] = {}

        def allocate(clips: int, samples: int, tokens: int) -> list[object]:
            arrays["audio"] = self._empty_audio(clips, samples)
            shapes = {"lengths": [clips], "offsets": [clips], "speaker_ids": [clips]}
            if self._tokens is not None:
                shapes |= {"tokens": [clips, tokens], "token_lengths": [clips]}
            arrays.update({name: self._empty_integers(shape) for name, shape in shapes.items()})
            return list(arrays.values())

        found = self._call(_native.next_batch, self._loader, allocate)
        if found is None:
            return None
        indices, host_lengths, repeats = found
        clips = [self._clips.clip(index) for index in indices]
        return self._batch_type(
            **arrays,
            clip_ids=[text_of(clip[0]) for clip in clips],
            texts=[text_of(clip[2]) for clip in clips],
            speakers=[text_of(clip[3]) for clip in clips],
            languages=[text_of(clip[6]) for clip in clips],
            indices=indices,
            host_lengths=host_lengths,
            repeats=repeats,
        )

    def _newly_skipped(self) -> list[str]:
        new = {index: text_of(reason) for index, reason in self._loader.skipped(len(self.skipped))}
        self.skipped.update(new)
        return list(new.values())

    @abc.abstractmethod
    def _ranks(self, check: ValueCheck, rank: int | None, size: int | None) -> tuple[int, int]: ...
    @abc.abstractmethod
    def _device_of(self, check: ValueCheck, given: Any) -> Any: ...
    @abc.abstractmethod
    def _call(self, function: Callable[..., Any], *arguments: object) -> Any: ...
    @abc.abstractmethod
    def _empty_audio(self, clips: int, samples: int) -> object: ...
    @abc.abstractmethod
    def _empty_integers(self, shape: list[int]) -> object: ...
