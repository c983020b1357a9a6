"""Harder corpora, made from clips of LJ Speech so that their word times stay known."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal
import soundfile
import soxr
from numpy.typing import NDArray

SAMPLE_RATE = 22050


class Word(NamedTuple):
    word: str
    start: float
    end: float


class Clip(NamedTuple):
    id: str
    text: str
    samples: NDArray[np.float64]
    speaker: str = ""
    words: tuple[Word, ...] = ()


class Voice(NamedTuple):
    """Playing a clip faster raises its pitch and its formants, as a shorter throat does."""

    speed: float = 1
    band: tuple[float, float] | None = None  # Of a first-order band-pass filter, in Hz
    gain: float = 1


THREE_VOICES = (Voice(), Voice(0.8, (50, 1500), 0.5), Voice(1.2, (700, 10000)))
FOUR_VOICES = (
    Voice(1.25, (100, 2500)),
    Voice(0.85, (1000, 6000), 0.3),
    Voice(1.1, gain=0.1),
    Voice(0.75),
)


def read_ljspeech(folder: Path, count: int) -> list[Clip]:
    rows = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()[:count]]
    return [Clip(row[0], row[-1], soundfile.read(folder / f"wavs/{row[0]}.wav")[0]) for row in rows]


def write_corpus(clips: list[Clip], folder: Path) -> Path:
    """Returns a list in Piper's format."""
    (folder / "wavs").mkdir(parents=True)
    rows = []
    for clip in clips:
        soundfile.write(folder / f"wavs/{clip.id}.wav", clip.samples, SAMPLE_RATE, "FLOAT")
        rows.append("|".join(filter(None, [clip.id, clip.speaker, clip.text])) + "\n")
    (folder / "metadata.csv").write_text("".join(rows))
    return folder / "metadata.csv"


def _retimed(clip: Clip, time: Callable[[float], float]) -> Clip:
    return clip._replace(words=tuple(Word(w.word, time(w.start), time(w.end)) for w in clip.words))


def with_room_tone(clips: list[Clip], seconds: float, level: float) -> list[Clip]:
    """Puts white noise, with a standard deviation of `level`, before and after each clip."""
    random = np.random.default_rng(0)

    def pad(clip: Clip) -> Clip:
        before, after = random.normal(0, level, (2, round(seconds * SAMPLE_RATE)))
        padded = clip._replace(samples=np.concatenate([before, clip.samples, after]))
        return _retimed(padded, lambda time: time + seconds)

    return [pad(clip) for clip in clips]


def with_noise(clips: list[Clip], decibels: float) -> list[Clip]:
    """Adds white noise that is `decibels` below each clip."""
    random = np.random.default_rng(1)

    def add(clip: Clip) -> Clip:
        level = clip.samples.std() * 10 ** (-decibels / 20)
        return clip._replace(samples=clip.samples + random.normal(0, level, len(clip.samples)))

    return [add(clip) for clip in clips]


def with_voices(clips: list[Clip], voices: Sequence[Voice]) -> list[Clip]:
    """Gives the clips to the voices in turn."""

    def speak(clip: Clip, index: int) -> Clip:
        speed, band, gain = voices[index]
        samples = gain * soxr.resample(clip.samples, SAMPLE_RATE * speed, SAMPLE_RATE)
        if band is not None:
            sections = scipy.signal.butter(1, band, "bandpass", fs=SAMPLE_RATE, output="sos")
            samples = scipy.signal.sosfilt(sections, samples)
        spoken = clip._replace(samples=samples, speaker=f"voice{index}")
        return _retimed(spoken, lambda time: time / speed)

    return [speak(clip, row % len(voices)) for row, clip in enumerate(clips)]


def unnamed(clips: list[Clip]) -> list[Clip]:
    return [clip._replace(speaker="") for clip in clips]
