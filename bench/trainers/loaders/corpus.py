"""Copies the test speech, and takes the loader out of a training script."""

import contextlib
import itertools
import re
import traceback
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from torch.nn import functional

from steps import Job, read_clip

BATCHES = 4
"""The corpus is repeated or cut to this many batches."""


class NotRunError(Exception):
    """Says why a trainer's loader cannot be run."""


class Clip(NamedTuple):
    path: Path
    text: str
    samples: int


def copy_speech(job: Job, rate: int, folder: str = "speaker", seconds: int = 10) -> list[Clip]:
    """The clips are stretched to `rate`, and cut to `seconds`. Texts keep letters and spaces."""
    if job.speech is None:
        raise NotRunError("FASTTTS_TEST_DATA has no ljspeech")
    Path(folder).mkdir(parents=True, exist_ok=True)
    lines = (job.speech / "metadata.csv").read_text("utf-8").splitlines()
    clips = []
    for index, line in zip(range(BATCHES * job.batch), itertools.cycle(lines)):
        name, *_, text = line.split("|")
        audio = read_clip(job.speech / "wavs" / f"{name}.wav")[None, None, : seconds * 22050]
        audio = functional.interpolate(audio, audio.numel() * rate // 22050, mode="linear")
        path = Path(folder, f"{index}.wav").absolute()
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((audio * 32767).short().numpy().tobytes())
        clips.append(Clip(path, re.sub("[^a-z ]", "", text.lower()).strip(), audio.numel()))
    return clips


def write_list(rows: list[list[object]], file: str = "list.txt", separator: str = "|") -> str:
    Path(file).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return file


class _StopError(Exception):
    pass


def loader_in(script: Any, run: Callable[[], object], stop_at: str) -> Any:
    """Runs the script's own set-up until it calls `stop_at`, and gives its `train_loader`.

    So the loader has the script's arguments, and is made where `patch` would find it. The script
    is the only rank, and joins no process group.
    """
    ranks = mock.Mock(get_rank=lambda: 0, get_world_size=lambda: 1)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(script, "dist", ranks, create=True))
        stack.enter_context(mock.patch("torch.cuda.set_device"))
        stack.enter_context(mock.patch(stop_at, side_effect=_StopError))
        for name in ("get_logger", "check_git_hash"):
            if hasattr(getattr(script, "utils", None), name):
                stack.enter_context(mock.patch.object(script.utils, name))
        try:
            run()
        except _StopError as stop:
            scopes = [frame.f_locals for frame, _ in traceback.walk_tb(stop.__traceback__)]
            return next(scope["train_loader"] for scope in scopes if "train_loader" in scope)
    raise AssertionError(f"{script.__name__} never called {stop_at}")
