"""Feeds tf.data from our loader, checks it against two trainers' own features, and times both."""

import argparse
import dataclasses
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import originals
from fasttts.numpy import Clip, Corpus, Loader, Mel

BATCH = 32
"""Both trainers' batch size. Our batches have about as much audio."""


@dataclasses.dataclass
class Trainer:
    recipe: str
    outputs: tuple[str, ...]
    own: Callable[[], Callable[[str], Any]]
    options: dict[str, Any]
    samples: int = 0
    """If above 0, each clip is cut or padded to this length."""


TRAINERS = (
    Trainer("tacotron", ("mel", "linear"), originals.tacotron, {"sample_rate": 22050}),
    Trainer(
        "deep_vc",
        ("mfcc", "linear", "mel"),
        originals.deep_vc,
        {"sample_rate": 16000, "trim_frame_length": 400, "trim_hop_length": 80},
        samples=32000,
    ),
)


def tacotron_dataset(folder: Path) -> tf.data.Dataset:
    loader = Loader(Corpus(folder), sample_rate=22050, batch_seconds=200, trim_db=60)
    to_features = Mel.recipe("tacotron")

    def batches() -> Iterator[tuple[Any, ...]]:
        for batch in loader:
            found = to_features.features(batch.audio, batch.lengths, outputs=("mel", "linear"))
            assert found.mel is not None
            assert found.linear is not None
            yield batch.texts, found.mel.swapaxes(1, 2), found.linear.swapaxes(1, 2)

    frames = tf.TensorSpec([None, None, None], tf.float32)
    signature = tf.TensorSpec([None], tf.string), frames, frames
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(2)


def ours(trainer: Trainer, clips: list[Clip]) -> Any:
    loader = Loader(clips, batch_seconds=6.5 * BATCH, trim_db=60, threads=2, **trainer.options)
    mel = Mel.recipe(trainer.recipe)

    def batches() -> Iterator[tuple[Any, ...]]:
        for batch in loader:
            audio, lengths = batch.audio, batch.lengths
            if trainer.samples:
                audio = audio[:, : trainer.samples]
                audio = np.pad(audio, [(0, 0), (0, trainer.samples - audio.shape[1])])
                lengths = np.full_like(lengths, trainer.samples)
            found = mel.features(audio, lengths, outputs=trainer.outputs)
            features = (getattr(found, name).swapaxes(1, 2) for name in trainer.outputs)
            yield batch.indices, found.frame_lengths, *features

    numbers, features = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None] * 3, tf.float32)
    signature = numbers, numbers, *[features] * len(trainer.outputs)
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(2)


def theirs(trainer: Trainer, clips: list[Clip], function: Callable[[str], Any], calls: int) -> Any:
    """Their queues are gone from TensorFlow, so tf.data calls their function in their place."""

    def load(path: bytes) -> list[Any]:
        return [each.astype(np.float32, copy=False) for each in function(path.decode())]

    kinds = [tf.float32] * len(trainer.outputs)
    paths = tf.data.Dataset.from_tensor_slices([str(clip.path) for clip in clips])
    loaded = paths.map(lambda path: tuple(tf.numpy_function(load, [path], kinds)), calls)
    return loaded.padded_batch(BATCH, ([None, None],) * len(kinds)).prefetch(2)


def check(trainer: Trainer, clips: list[Clip], function: Callable[[str], Any]) -> None:
    seen, errors = [], dict.fromkeys(trainer.outputs, 0.0)
    for indices, lengths, *features in list(ours(trainer, clips).as_numpy_iterator()):
        for row, index in enumerate(indices):
            seen.append(index)
            expected = function(str(clips[index].path))
            for name, found, wanted in zip(trainer.outputs, features, expected, strict=True):
                if lengths[row] != len(wanted):
                    raise AssertionError(f"{lengths[row]} frames, and not {len(wanted)}")
                error = np.linalg.norm(found[row, : len(wanted)] - wanted) / np.linalg.norm(wanted)
                errors[name] = np.maximum(errors[name], error)
    print(f"{trainer.recipe}:", ", ".join(f"{n} within {e:.0e}" for n, e in errors.items()))
    if sorted(seen) != list(range(len(clips))) or not np.max([*errors.values()]) < 1e-3:
        raise AssertionError("our features are not the trainer's")


def seconds(dataset: Any) -> float:
    began = time.perf_counter()
    for _ in dataset:
        pass
    return time.perf_counter() - began


def compare(trainer: Trainer, clips: list[Clip], function: Callable[[str], Any]) -> None:
    sides = [ours(trainer, clips), *(theirs(trainer, clips, function, n) for n in (1, 2, 4))]
    epochs = [[seconds(side) for side in sides] for _ in range(4)][1:]
    own, *others = map(statistics.median, zip(*epochs, strict=True))
    rates = f"{len(clips) / own:.0f} clips per second, against {len(clips) / min(others):.0f}"
    print(f"  {rates}: {min(others) / own:.1f}x; target 5x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="take no timings")
    only_checks = parser.parse_args().check
    speech = Path(os.environ.get("FASTTTS_TEST_DATA", ""), "ljspeech")
    if not speech.is_dir():
        print("not run: FASTTTS_TEST_DATA has no ljspeech")
        return
    clips = list(Corpus(speech))
    if sum(len(texts) for texts, _, _ in tacotron_dataset(speech)) != len(clips):
        raise AssertionError("the manual's dataset does not have each clip once")
    for trainer in TRAINERS:
        try:
            function = trainer.own()
        except LookupError as lack:
            print(f"not run: the comparison for {trainer.recipe}, since {lack}")
            if sum(len(batch[0]) for batch in ours(trainer, clips)) != len(clips):
                raise AssertionError("an epoch does not have each clip once") from None
            continue
        check(trainer, clips, function)
        if not only_checks:
            compare(trainer, 8 * clips, function)
    if "torch" in sys.modules:
        raise AssertionError("torch has been imported")


if __name__ == "__main__":
    main()
