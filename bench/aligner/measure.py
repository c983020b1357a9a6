"""Measures the forced aligner's word times and warnings. docs/forced-aligner.md has the method."""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from corpora import (
    FOUR_VOICES,
    THREE_VOICES,
    Clip,
    read_ljspeech,
    unnamed,
    with_noise,
    with_room_tone,
    with_voices,
    write_corpus,
)
from reference import WORD, with_reference
from transcripts import MISTAKES, Mistake

Row = dict[str, Any]

# Each run has a mistake in every eighth clip, and the runs together reach every clip.
RUNS = 8


def align(program: Path, clips: list[Clip]) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        corpus = write_corpus(clips, Path(name))
        command = [str(program), "--corpus", str(corpus), "--format", "piper", "--out", name]
        subprocess.run(command, check=True, capture_output=True)
        lines = (Path(name) / "durations.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def conditions(clips: list[Clip]) -> Iterator[tuple[str, list[Clip]]]:
    three, four = with_voices(clips, THREE_VOICES), with_voices(clips, FOUR_VOICES)
    yield "Clean", clips
    yield "Room tone", with_room_tone(clips, 0.5, 5e-4)
    yield "Three voices, named", three
    yield "Three voices, unnamed", unnamed(three)
    yield "Four other voices, named", four
    yield "Four other voices, unnamed", unnamed(four)
    yield "2 s of digital silence", with_room_tone(clips, 2, 0)
    yield "1 s of louder room tone", with_room_tone(clips, 1, 5e-3)
    yield "Noise at 20 dB", with_noise(with_room_tone(clips, 0.5, 0), 20)
    yield "Noise at 10 dB", with_noise(with_room_tone(clips, 0.5, 0), 10)
    yield "The last half of the clips", clips[len(clips) // 2 :]
    yield "The last quarter of the clips", clips[-len(clips) // 4 :]


def middles(clip: Clip, row: Row) -> Iterator[tuple[float, float, float]]:
    """Each word's start and end, and its middle by the reference, which splits "forty-two"."""
    reference = iter(clip.words)
    for word in row["words"]:
        parts = [next(reference) for _ in re.findall(WORD, word["word"].upper())]
        yield word["start"], word["end"], (parts[0].start + parts[-1].end) / 2
    assert next(reference, None) is None


def measure_times(program: Path, clips: list[Clip]) -> None:
    print("| Corpus | Words | Missed | Mean distance of middles | Median score | Warnings |")
    for name, corpus in conditions(clips):
        rows = align(program, corpus)
        words = [word for pair in zip(corpus, rows, strict=True) for word in middles(*pair)]
        missed = sum(not start <= middle <= end for start, end, middle in words) / len(words)
        distance = sum(abs((start + end) / 2 - middle) for start, end, middle in words) / len(words)
        score = sorted(row["score"] for row in rows)[len(rows) // 2]
        warnings = sum("warning" in row for row in rows)
        print(
            f"| {name} | {len(words)} | {missed:.1%} | {1000 * distance:.0f} ms "
            f"| {score:.2f} | {warnings} |",
            flush=True,
        )


def count_warnings(program: Path, clips: list[Clip], mistake: Mistake) -> tuple[int, int]:
    """How many wrong texts are warned of or skipped, and how many right ones."""
    caught = false_alarms = 0
    for run in range(RUNS):
        wrong = {clips[row].id: mistake(clips, row) for row in range(run, len(clips), RUNS)}
        rows = align(program, [c._replace(text=wrong.get(c.id, c.text)) for c in clips])
        named = {clip.id for clip in clips} - {row["id"] for row in rows if "warning" not in row}
        caught += len(named & wrong.keys())
        false_alarms += len(named - wrong.keys())
    return caught, false_alarms


def measure_warnings(program: Path, clips: list[Clip]) -> None:
    voices = with_room_tone(unnamed(with_voices(clips, FOUR_VOICES)), 0.5, 5e-4)
    print("| Mistake | Clean: caught | False alarms | Four voices: caught | False alarms |")
    for name, mistake in MISTAKES.items():
        counts = [n for corpus in (clips, voices) for n in count_warnings(program, corpus, mistake)]
        print(f"| {name} |", *(f"{count} |" for count in counts), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["times", "warnings"])
    parser.add_argument("ljspeech", type=Path, help="the folder with metadata.csv and wavs/")
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--program", type=Path, default="build/demo/bin/forced_aligner")
    parser.add_argument("--cache", type=Path, default="build/aligner", help="for reference times")
    arguments = parser.parse_args()
    clips = read_ljspeech(arguments.ljspeech, arguments.clips)
    if arguments.measure == "times":
        cache = arguments.cache / f"reference-{len(clips)}.json"
        measure_times(arguments.program, with_reference(clips, cache))
    else:
        measure_warnings(arguments.program, clips)


if __name__ == "__main__":
    main()
