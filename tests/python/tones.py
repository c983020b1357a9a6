"""A corpus of 24 clips in LJ Speech's layout, in which each letter is a tone of its own.

As a script, it writes the corpus to the folder that it is given. It needs no other package.
"""

import array
import math
import random
import sys
import wave
from pathlib import Path

SENTENCE = "the old press made a fine book and men read it in good light"
RATE = 22050


def speak(text, chance):
    samples = array.array("h")
    for letter in f" {text} ":
        step = 0 if letter == " " else math.tau * 90 * (ord(letter) - ord("_")) / RATE
        for index in range(chance.randint(1100, 1900)):
            samples.append(round(10000 * math.sin(step * index) + 300 * (chance.random() - 0.5)))
    return samples


def write_corpus(folder):
    (folder / "wavs").mkdir(parents=True)
    chance, rows = random.Random(0), []
    for index in range(24):
        name = f"LJ001-{index + 1:04}"
        text = " ".join(chance.sample(SENTENCE.split(), 4 + index % 3))
        with wave.open(str(folder / "wavs" / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(speak(text, chance))
        rows.append(f"{name}|{text}|{text}\n")
    (folder / "metadata.csv").write_text("".join(rows))


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
