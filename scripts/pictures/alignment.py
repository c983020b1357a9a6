"""A mel spectrogram of synthetic speech, its scores, and the alignment that FastTTS finds."""

import math

import torch
from matplotlib.figure import Figure
from torch import Tensor

import fasttts

from .style import BLUE, DARK, ORANGE, new_figure

RATE, HOP = 22050, 256

SOUNDS = {
    "sil": (0.0, 0.0, (500, 1500, 2500)),
    "sh": (0.0, 0.5, (2600, 3400, 4600)),
    "iy": (1.0, 0.0, (280, 2250, 2900)),
    "s": (0.0, 0.4, (5200, 6400, 7400)),
    "ao": (1.0, 0.0, (590, 880, 2540)),
    "m": (0.3, 0.0, (250, 1100, 2200)),
    "ay": (0.9, 0.0, (720, 1400, 2500)),
    "f": (0.0, 0.06, (1500, 4000, 7000)),
    "ey": (1.0, 0.0, (480, 1950, 2600)),
}
"""For each phoneme: the loudness of the voice and of the noise, and three formants in hertz."""

TOKENS = "sil", "sh", "iy", "s", "ao", "m", "ay", "f", "ey", "s", "sil"
FRAMES = 8, 13, 11, 12, 21, 8, 17, 10, 19, 15, 9
"""How long each token of "she saw my face" is spoken. The search is not told this."""


def _speak(tokens: tuple[str, ...], frames: tuple[int, ...]) -> Tensor:
    """Harmonics of a falling pitch, and noise, both shaped by formants that glide."""
    rows = torch.tensor([(*SOUNDS[name][:2], *SOUNDS[name][2]) for name in tokens])
    held = rows.repeat_interleave(torch.tensor(frames) * HOP, 0).T
    gliding = torch.avg_pool1d(held, 2 * HOP + 1, 1, HOP, count_include_pad=False).double()
    (voice, noise), formants = gliding[:2], gliding[2:, None]

    def tones(hertz: Tensor, width: float) -> Tensor:
        gains = (1 / (1 + ((hertz - formants) / width) ** 2)).sum(0)
        phases = hertz.cumsum(1) / RATE + torch.rand(len(hertz), 1)
        return (gains * torch.sin(2 * math.pi * phases)).sum(0)

    pitch = torch.linspace(190, 130, len(voice))
    harmonics, scattered = torch.arange(1, 41)[:, None], 8000 * torch.rand(400, 1)
    hiss = tones(scattered.expand(-1, len(noise)), 500) / 5
    audio: Tensor = voice * tones(harmonics * pitch, 90) + noise * hiss
    return (0.1 * audio + 1e-3 * torch.randn(len(audio))).float()[None]


def draw() -> Figure:
    torch.manual_seed(0)
    to_mel = fasttts.Mel.recipe("hifigan")
    mel, _ = to_mel(_speak(TOKENS, FRAMES))
    # A trained text encoder would predict these means. Here each sound is spoken alone for them.
    mean_of = {name: to_mel(_speak((name,), (16,)))[0].mean(2) for name in SOUNDS}
    means = torch.stack([mean_of[name] for name in TOKENS], 2)
    scores = fasttts.gaussian_scores(mel, means)
    assert isinstance(scores, Tensor)
    found = fasttts.align(scores)
    durations, frames, rows = found.durations[0], mel.shape[2], range(len(TOKENS))
    ends = durations.cumsum(0)

    figure = new_figure(10, 6.4)
    figure.suptitle('Aligning synthetic speech, "she saw my face"', weight="bold", size=14)
    panels = figure.subplot_mosaic(
        [["mel", "."], ["scores", "durations"]], width_ratios=[5, 1], height_ratios=[2, 3]
    )
    top, below, beside = panels["mel"], panels["scores"], panels["durations"]

    top.imshow(mel[0], "Greys", aspect="auto", origin="lower", extent=(0, frames, 0, 80))
    top.vlines(ends[:-1], 0, 80, ORANGE, lw=1.5)
    top.set_xticks(ends - durations / 2, TOKENS)
    top.tick_params("x", length=0)
    top.set(ylabel="Mel band", yticks=[0, 40, 80])
    top.set_title("The mel spectrogram, cut where the search puts the boundaries", loc="left")

    limits = 0, frames, -0.5, len(TOKENS) - 0.5
    behind = scores[0].T - scores[0].amax(1)  # The colors compare the tokens within a frame.
    shades = (behind / 60).exp()
    below.imshow(shades, "Blues", aspect="auto", origin="lower", extent=limits, vmax=1.15)
    path = found.frame_tokens[0]
    below.stairs(path, range(frames + 1), baseline=None, color=ORANGE, lw=3, label="The best path")
    below.legend(loc="lower center", framealpha=1)
    below.set_yticks(rows, TOKENS)
    below.set(xlabel="Frame", ylabel="Token")
    below.set_title(
        "The scores of frames against tokens (darker fits the frame better)", loc="left"
    )

    beside.bar_label(beside.barh(rows, durations, color=BLUE), padding=3, color=DARK)
    beside.set(ylim=limits[2:], xlim=(0, 1.3 * durations.max()), yticks=[], xlabel="Frames")
    beside.spines[["top", "right"]].set_visible(False)
    beside.set_title("Durations", loc="left")
    return figure
