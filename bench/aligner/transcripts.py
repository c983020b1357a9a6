"""The mistakes that transcripts have. Each takes a corpus and a row, and returns a wrong text."""

from collections.abc import Callable
from functools import partial

from corpora import Clip

Mistake = Callable[[list[Clip], int], str]


def one_word(clips: list[Clip], row: int) -> str:
    return clips[row].text.split()[0]


def first_half(clips: list[Clip], row: int) -> str:
    words = clips[row].text.split()
    return " ".join(words[: len(words) // 2])


def with_next_text(clips: list[Clip], row: int) -> str:
    return f"{clips[row].text} {clips[(row + 1) % len(clips)].text}"


def swapped(clips: list[Clip], row: int) -> str:
    """The text of the clip whose own is nearest in length."""
    others = [clip.text for clip in clips if clip.text != clips[row].text]
    return min(others, key=lambda text: abs(len(text) - len(clips[row].text)))


def _place(row: int, room: int) -> int:
    """At the start, in the middle and at the end, in turn."""
    return room * (row % 3) // 2


def without_words(count: int, clips: list[Clip], row: int) -> str:
    words = clips[row].text.split()
    count = min(count, len(words) - 1)
    start = _place(row, len(words) - count)
    return " ".join(words[:start] + words[start + count :])


def with_words(count: int, clips: list[Clip], row: int) -> str:
    words = clips[row].text.split()
    added = " ".join(clip.text for clip in clips[row + 1 :] + clips[:row]).split()[:count]
    start = _place(row, len(words))
    return " ".join(words[:start] + added + words[start:])


MISTAKES: dict[str, Mistake] = {
    "Only the first word": one_word,
    "Only the first half": first_half,
    "The next clip's text is added": with_next_text,
    "Another clip's text of like length": swapped,
    "Five words are missing": partial(without_words, 5),
    "Five words are added": partial(with_words, 5),
    "One word is missing": partial(without_words, 1),
    "One word is added": partial(with_words, 1),
}
