"""The sizes and the data of a training step, and what the trainers' steps have in common."""

import dataclasses
import importlib
import itertools
import json
import sys
import types
import wave
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional

RATE = 1e-9
"""The learning rate is so low that rounding in a GAN's first update cannot change its second."""

LOSS_SCALE = 8.0
"""The loss scale for float16. It is low enough that no step overflows and is skipped."""

Batch = TypeVar("Batch")
Step = tuple[Callable[[], object], list[nn.Module]]


@dataclasses.dataclass
class Job:
    """The models have their trainers' sizes, or if `narrow` fewer channels and layers.

    `speech` is a corpus in LJ Speech's layout, whose clips are cut to the job's sizes. The steps go
    through `batches` different batches in turn. If the job `varies`, the sizes are upper limits,
    and each batch is shorter in step with its clips. Most trainers learn at `rate`.
    """

    folder: Path
    device: torch.device
    batch: int
    tokens: int
    frames: int
    narrow: bool = False
    mixed: bool = False
    speech: Path | None = None
    batches: int = 1
    rate: float = RATE
    seed: int = 0
    varies: bool = False
    index: int = 0
    """Which of the batches its data is."""

    def cycle(self, make: Callable[["Job"], Batch]) -> Iterator[Batch]:
        """Calls `make` with a job for each batch, and goes through the results without end."""
        return itertools.cycle([make(self._at(index)) for index in range(self.batches)])

    def _at(self, index: int) -> "Job":
        job = dataclasses.replace(self, index=index)
        if not self.varies:
            return job
        shares = [(index * 0.618) % 1] * 2
        if self.speech is not None:  # LJ Speech has up to 187 characters, and 10.1 s at 22,050 Hz.
            shares[0] = max(len(row[-1]) for row in job._rows()) / 187
            shares[1] = max(map(len, job._clips())) / 222_705
        job.tokens = round(self.tokens * (0.3 + 0.7 * shares[0]))
        job.frames = 2 * round(self.frames / 2 * (0.3 + 0.7 * shares[1]))
        return job

    def lengths(self, most: int) -> Tensor:
        return torch.linspace(most, 0.7 * most, self.batch).long()

    def padded(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """On the device, with zeros after each length on the last axis."""
        lengths = self.lengths(values.shape[-1])
        valid = torch.arange(values.shape[-1]) < lengths.view(-1, *[1] * (values.dim() - 1))
        return (values * valid).to(self.device), lengths.to(self.device)

    def text(self) -> tuple[Tensor, Tensor]:
        if self.speech is None:
            return self.padded(torch.randint(1, 60, (self.batch, self.tokens)))
        texts = [torch.tensor([1 + ord(c) % 59 for c in row[-1]]) for row in self._rows()]
        return self.padded(_fitted(texts, self.tokens))

    def audio(self, hop: int = 256) -> tuple[Tensor, Tensor]:
        if self.speech is None:
            return self.padded(0.1 * torch.randn(self.batch, hop * self.frames))
        return self.padded(_fitted(self._clips(), hop * self.frames))

    def recordings(self, n_fft: int, hop: int) -> tuple[Tensor, ...]:
        """Linear spectrograms, their frames, audio of one channel, and its samples."""
        audio, samples = self.audio(hop)
        padded = functional.pad(audio.cpu(), [(n_fft - hop) // 2] * 2, "reflect")
        window = torch.hann_window(n_fft)
        linear = torch.stft(padded, n_fft, hop, n_fft, window, center=False, return_complex=True)
        return *self.padded(linear.abs()), audio[:, None], samples

    def features(self, channels: int, length: int) -> Tensor:
        """Noise in place of a pretrained model's features."""
        return self.padded(torch.randn(self.batch, channels, length))[0]

    def pitch(self) -> Tensor:
        """In hertz for each frame, and zero where it is unvoiced."""
        shape = self.batch, self.frames
        return self.padded((100 + 200 * torch.rand(shape)) * (torch.rand(shape) < 0.8))[0]

    def speakers(self) -> Tensor:
        return torch.arange(self.batch).to(self.device)

    def _clips(self) -> list[Tensor]:
        assert self.speech is not None
        return [read_clip(self.speech / "wavs" / f"{row[0]}.wav") for row in self._rows()]

    def _rows(self) -> list[list[str]]:
        assert self.speech is not None
        lines = (self.speech / "metadata.csv").read_text("utf-8").splitlines()
        first = self.index * self.batch
        return [lines[row % len(lines)].split("|") for row in range(first, first + self.batch)]

    def mels(self) -> tuple[Tensor, Tensor]:
        return self.padded(torch.randn(self.batch, 80, self.frames))

    def settings(self, file: str) -> Any:
        text = (self.folder / file).read_text()
        return json.loads(text, object_hook=lambda members: types.SimpleNamespace(**members))


def read_clip(path: Path) -> Tensor:
    with wave.open(str(path)) as file:
        samples = bytearray(file.readframes(file.getnframes()))
    return torch.frombuffer(samples, dtype=torch.int16) / 32768


def _fitted(sequences: list[Tensor], size: int) -> Tensor:
    """Each clip is cut to the size, or repeated up to it."""
    return torch.stack([each[torch.arange(size) % len(each)] for each in sequences])


class OneBatch(list[Any]):
    sampler = batch_sampler = types.SimpleNamespace(set_epoch=lambda _: None)


def load(name: str, *arguments: object) -> Any:
    """Imports a trainer's module. Some scripts read their command line as they are imported."""
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        return importlib.import_module(name)


def cut_down(discriminators: Any) -> None:
    """Keeps two of a list of HiFi-GAN's discriminators, and two layers of each.

    No setting makes them smaller, and they would be most of a narrow step.
    """
    del discriminators[2:]
    for each in discriminators:
        del each.convs[2:]
        kind = nn.Conv2d if isinstance(each.conv_post, nn.Conv2d) else nn.Conv1d
        each.conv_post = kind(each.convs[-1].out_channels, 1, 1)


def optimizers_of(job: Job, models: Sequence[nn.Module]) -> list[torch.optim.Optimizer]:
    """Moves the models to the device too."""
    return [torch.optim.AdamW(model.to(job.device).parameters(), job.rate) for model in models]


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
