"""Word times from a pretrained recogniser, by CTC forced alignment. They are model-labelled."""

import json
import re
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from corpora import SAMPLE_RATE, Clip, Word

MODEL = "facebook/wav2vec2-base-960h"
MODEL_RATE = 16000
FRAME_SECONDS = 0.02
WORD = r"[A-Z']+"


def ctc_path(scores: NDArray[np.float32], labels: list[int]) -> NDArray[np.int64]:
    """The best state of each frame. State 2i + 1 is label i, and even states are the blank, 0."""
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    skip_cost = np.where(states != np.roll(states, 2), 0, np.inf)
    best = np.r_[0, np.full(len(states) - 1, -np.inf)]
    steps = []
    for frame in scores:
        before = np.r_[-np.inf, -np.inf, best]
        choices = np.stack([best, before[1:-1], before[:-2] - skip_cost])
        steps.append(choices.argmax(0))
        best = choices.max(0) + frame[states]
    path = [len(states) - 2 + best[-2:].argmax()]
    for step in steps[:0:-1]:
        path.append(path[-1] - step[path[-1]])
    return np.array(path[::-1])


def recognized_words(clips: list[Clip]) -> list[list[Word]]:
    """A word lasts from the first frame of its first letter to the last frame of its last."""
    import torch
    import transformers

    processor = transformers.Wav2Vec2Processor.from_pretrained(MODEL)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL).eval()
    vocabulary = processor.tokenizer.get_vocab()
    found = []
    for clip in clips:
        words = re.findall(WORD, clip.text.upper())
        samples = soxr.resample(clip.samples.astype(np.float32), SAMPLE_RATE, MODEL_RATE)
        inputs = processor(samples, sampling_rate=MODEL_RATE, return_tensors="pt")
        with torch.inference_mode():
            scores = model(inputs.input_values).logits.log_softmax(-1)
        spelling = "|".join(words)
        path = ctc_path(scores[0].numpy(), [vocabulary[letter] for letter in spelling])
        times = []
        for word in re.finditer(r"[^|]+", spelling):
            start, end = np.searchsorted(path, [2 * word.start() + 1, 2 * word.end()])
            times.append(Word(word[0], start * FRAME_SECONDS, end * FRAME_SECONDS))
        found.append(times)
    return found


def with_reference(clips: list[Clip], cache: Path) -> list[Clip]:
    """The clips with their words. The recogniser runs only if `cache` does not exist."""
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps(recognized_words(clips)))
    return [
        clip._replace(words=tuple(Word(*word) for word in words))
        for clip, words in zip(clips, json.loads(cache.read_text()), strict=True)
    ]
