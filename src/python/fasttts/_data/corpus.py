"""Lists of clips, and their audio."""

import errno
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, overload

from fasttts import _native
from fasttts._data.arguments import integer, real, require_audio
from fasttts._data.progress import Progress
from fasttts._value_check import ValueCheck

OnError = Literal["stop", "skip"]
AnyPath = str | os.PathLike[str]
Columns = str | Sequence[str | None] | Mapping[str, str]


class _ClipTuple(NamedTuple):
    id: str
    path: AnyPath
    text: str = ""
    speaker: str = ""
    offset: float = 0.0
    duration: float | None = None


class Clip(_ClipTuple):
    """An audio file with its id, text, speaker and language.

    With `offset` and `duration`, in seconds, it is a part of the file. It is also a named tuple of
    six members, which leave out `language`.
    """

    language: str = ""

    def __new__(
        cls,
        id: str,
        path: AnyPath,
        text: str = "",
        speaker: str = "",
        offset: float = 0.0,
        duration: float | None = None,
        language: str = "",
    ) -> "Clip":
        clip = super().__new__(cls, id, path, text, speaker, offset, duration)
        if language:
            clip.language = language
        return clip

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + (
            f", language={self.language!r})" if self.language else ")"
        )

    def _replace(self, **changes: Any) -> "Clip":
        language = changes.pop("language", self.language)
        return Clip(*super()._replace(**changes), language)

    __replace__ = _replace


class Corpus(Sequence[Clip]):
    """Reads a list of clips, and is a sequence of `Clip`s in that order. It decodes no audio.

    Args:
        list_path: The list, in UTF-8 or UTF-16. A folder stands for its usual list, such as
            `metadata.csv`, or else for the audio files below it.
        format: "ljspeech", "vits", "styletts2", "piper", "gpt_sovits", "kss", "jsut", "aishell3",
            "aishell3_pinyin", "coqui", "common_voice", "audiofolder", "table", "nemo", "lhotse",
            "kaldi", "text_files" or "paths". It may be left out if exactly one format fits the
            list.
        columns: For any other delimited list, what each column holds, such as
            `["path", None, "text"]`. The fields are id, path, text, speaker, language, offset and
            duration. If the list has a header or is JSON, give its names for them instead:
            `{"path": "file", "text": "sentence"}`.
        root: The folder that relative paths start from, if not the format's usual one.
        on_error: Whether a bad row raises `ValueError`, with its file, line and cause, or is left
            out, with a warning and a note in `skipped`.

    Attributes:
        format: The format that was given or recognized.
        skipped: A message for each row or recording that was left out.
    """

    def __init__(
        self,
        list_path: AnyPath,
        format: str | None = None,
        *,
        columns: Columns = (),
        root: AnyPath | None = None,
        on_error: OnError = "stop",
    ) -> None:
        check = ValueCheck("Corpus")
        require_audio(check)
        check.choice("on_error", on_error, ("stop", "skip"))
        if not os.path.exists(list_path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(list_path))
        strings = os.fsencode(list_path), str(format or "").encode(), os.fsencode(root or "")
        options = on_error == "skip", _columns(check, () if columns is None else columns)
        with Progress("Corpus") as progress:
            self._clips = _native.read_corpus(*strings, *options, progress)
        self.format = self._clips.format()
        self.skipped = [text_of(row) for row in self._clips.skipped()]
        warn_of("Corpus", "skipped", "row", self.skipped)
        for warning in self._clips.warnings():
            warnings.warn(f"fasttts.Corpus: {text_of(warning)}", RuntimeWarning, stacklevel=2)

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
        return clip_at(self._clips, chosen)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_clips": list(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _clips=native_clips(ValueCheck("Corpus"), state["_clips"]))


def decoded(
    source: AnyPath | Clip, sample_rate: int | None, peak: float | None
) -> tuple[bytearray, int]:
    """The float32 samples for `read_audio`, and their rate."""
    check = ValueCheck("read_audio")
    require_audio(check)
    clip = source if isinstance(source, Clip) else Clip("", source)
    rate = 0 if sample_rate is None else integer(check, "sample_rate", sample_rate, 32)
    peak = None if peak is None else real(check, "peak", peak)
    return _native.read_audio(os.fsencode(clip.path), clip.offset, clip.duration, rate, peak)


def clip_at(clips: "_native.Corpus", index: int) -> Clip:
    name, path, text, speaker, offset, duration, language = clips.clip(index)
    strings = text_of(name), os.fsdecode(path), text_of(text), text_of(speaker)
    return Clip(*strings, offset, duration, text_of(language))


def _columns(check: ValueCheck, columns: Columns) -> list[str]:
    if isinstance(columns, Mapping):
        return [f"{field}={name}" for field, name in columns.items()]
    if isinstance(columns, str):
        return columns.replace("|", ",").split(",")
    if not isinstance(columns, Sequence):
        raise check.error(f"columns is {type(columns).__name__}, not a list or a dict", TypeError)
    return [str(each or "_") for each in columns]


def native_clips(check: ValueCheck, clips: Iterable[Clip]) -> "_native.Corpus":
    if isinstance(clips, Corpus):
        return clips._clips
    held = _native.Corpus()
    for clip in clips:
        if not isinstance(clip, Clip):
            raise check.error(f"corpus holds {type(clip).__name__}, not fasttts.Clip", TypeError)
        name, text, speaker, language = (
            str(each).encode(errors="surrogateescape")
            for each in (clip.id, clip.text, clip.speaker, clip.language)
        )
        path = os.fsencode(os.path.abspath(clip.path))
        held.append((name, path, text, speaker, clip.offset, clip.duration, language))
    return held


def text_of(encoded: bytes) -> str:
    return encoded.decode(errors="surrogateescape")


def warn_of(owner: str, attribute: str, noun: str, reasons: Sequence[str]) -> None:
    if reasons:
        more = f", and {len(reasons) - 3} more {noun}s" if len(reasons) > 3 else ""
        message = f"fasttts.{owner} {attribute}: {'; '.join(reasons[:3])}{more}"
        warnings.warn(f"{message}. See its `{attribute}`.", RuntimeWarning, stacklevel=3)
