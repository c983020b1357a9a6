"""Lists of clips, and their audio."""

import errno
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, overload

import torch
from torch import Tensor

from fasttts import _native
from fasttts._checks import Check
from fasttts._data.arguments import integer, real, require_audio

OnError = Literal["stop", "skip"]
AnyPath = str | os.PathLike[str]


class Clip(NamedTuple):
    """A file, or with `offset` and `duration` in seconds, a part of one."""

    id: str
    path: AnyPath
    text: str = ""
    speaker: str = ""
    offset: float = 0.0
    duration: float | None = None


class Corpus(Sequence[Clip]):
    """The clips of a list, in its order. It opens no audio.

    Args:
        list_path: The list, in UTF-8 or UTF-16. A folder stands for its `wav.scp` or
            `metadata.csv`, or else for the audio files below it.
        format: "ljspeech", "vits", "styletts2", "piper", "coqui", "nemo", "kaldi" or "paths".
            Without it, a list that has only one reading is recognised.
        root: The folder that relative paths start from, if not the format's usual one.
        on_error: Whether a bad row raises `ValueError`, with its file, line and cause, or is left
            out, with a warning and a note in `skipped`.
    """

    def __init__(
        self,
        list_path: AnyPath,
        format: str | None = None,
        *,
        root: AnyPath | None = None,
        on_error: OnError = "stop",
    ) -> None:
        check = Check("Corpus")
        require_audio(check)
        check.choice("on_error", on_error, ("stop", "skip"))
        if not os.path.exists(list_path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(list_path))
        strings = os.fsencode(list_path), str(format or "").encode(), os.fsencode(root or "")
        self._clips = _native.read_corpus(*strings, on_error == "skip")
        self.format = self._clips.format()
        self.skipped = [text_of(row) for row in self._clips.skipped()]
        warn_of("Corpus", "skipped", "row", self.skipped)

    def __len__(self) -> int:
        return len(self._clips)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Clip]: ...
    def __getitem__(self, index: int | slice) -> Clip | list[Clip]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        name, path, text, speaker, offset, duration = self._clips.clip(chosen)
        strings = text_of(name), os.fsdecode(path), text_of(text), text_of(speaker)
        return Clip(*strings, offset, duration)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_clips": list(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _clips=native_clips(Check("Corpus"), state["_clips"]))


def read_audio(
    source: AnyPath | Clip, sample_rate: int | None = None, *, peak: float | None = None
) -> tuple[Tensor, int]:
    """The mean of a file's channels as float32 [N], and its rate.

    The format is known by content. A file that is missing, cut short, undecodable or not finite
    raises `ValueError`, which names it.

    Args:
        source: A path, or a clip.
        sample_rate: To resample to, with soxr. None keeps the file's.
        peak: Scales the samples so that this is their largest magnitude.
    """
    check = Check("read_audio")
    require_audio(check)
    clip = source if isinstance(source, Clip) else Clip("", source)
    rate = 0 if sample_rate is None else integer(check, "sample_rate", sample_rate, 32)
    peak = None if peak is None else real(check, "peak", peak)
    samples, rate = _native.read_audio(
        os.fsencode(clip.path), clip.offset, clip.duration, rate, peak
    )
    return torch.frombuffer(samples, dtype=torch.float32), rate


def native_clips(check: Check, clips: Iterable[Clip]) -> "_native.Corpus":
    if isinstance(clips, Corpus):
        return clips._clips
    held = _native.Corpus()
    for clip in clips:
        if not isinstance(clip, Clip):
            raise check.error(f"corpus holds {type(clip).__name__}, not fasttts.Clip", TypeError)
        name, text, speaker = (
            str(each).encode(errors="surrogateescape")
            for each in (clip.id, clip.text, clip.speaker)
        )
        path = os.fsencode(os.path.abspath(clip.path))
        held.append((name, path, text, speaker, clip.offset, clip.duration))
    return held


def text_of(encoded: bytes) -> str:
    return encoded.decode(errors="surrogateescape")


def warn_of(owner: str, attribute: str, noun: str, reasons: Sequence[str]) -> None:
    if reasons:
        more = f", and {len(reasons) - 3} more {noun}s" if len(reasons) > 3 else ""
        message = f"fasttts.{owner} {attribute}: {'; '.join(reasons[:3])}{more}"
        warnings.warn(f"{message}. See its `{attribute}`.", RuntimeWarning, stacklevel=3)
