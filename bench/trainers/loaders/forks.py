"""The loaders of VITS's descendants, with noise in place of the features of pretrained models.

Their steps have imported the scripts already.
"""

import importlib.metadata
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from steps.forks import settings_of
from steps.job import Job, load

from .corpus import NotRunError, copy_speech, loader_in, write_list


def gpt_sovits(job: Job) -> Any:
    # Without them its dataset would print the error and give zeros.
    if not (shutil.which("ffmpeg") and any(importlib.metadata.distributions(name="ffmpeg-python"))):
        raise NotRunError("its dataset reads audio with ffmpeg and the package ffmpeg-python")
    train, clips = load("s2_train"), copy_speech(job, 32000, "5-wav32k")
    Path("4-cnhubert").mkdir()
    for clip in clips:
        torch.save(torch.randn(1, 768, clip.samples // 640), f"4-cnhubert/{clip.path.name}.pt")
    rows: list[list[object]] = [[c.path.name, " ".join("a" * len(c.text)), 0, 0] for c in clips]
    write_list(rows, "2-name2text.txt", "\t")
    train.hps.data.exp_dir = "."
    return loader_in(train, lambda: train.run(0, 1, train.hps), "s2_train.SynthesizerTrn")


def _voice_conversion_list(job: Job, rate: int) -> None:
    """Their preprocessing cuts audio into a few seconds, and a frame is 10 ms."""
    rows: list[list[object]] = []
    for clip in copy_speech(job, rate, seconds=4):
        frames = clip.samples * 100 // rate
        pitch = 100 + 200 * np.random.rand(frames)
        files = [f"{clip.path}.{name}.npy" for name in ("content", "coarse", "pitch")]
        features = torch.randn(frames // 2, 768).numpy(), (pitch / 2).astype(int), pitch
        for file, values in zip(files, features, strict=True):
            np.save(file, values)
        rows.append([clip.path, *files, 0])
    write_list(rows, "logs/voice/filelist.txt")


def rvc(job: Job) -> Any:
    train = load("train.train")
    _voice_conversion_list(job, 32000)
    given = 0, 1, train.hps, mock.Mock(), False
    return loader_in(train, lambda: train.run(*given), "train.train.RVC_Model_f0")


def applio(job: Job) -> Any:
    train = load("rvc.train.train")
    _voice_conversion_list(job, 40000)
    given = 0, 1, train.experiment_dir, "", "", 9, False, train.config, job.device, 0
    return loader_in(train, lambda: train.run(*given), "rvc.lib.algorithm.synthesizers.Synthesizer")


def so_vits_svc(job: Job) -> Any:
    train, clips = load("train"), copy_speech(job, 44100)
    for clip in clips:
        frames = clip.samples // 512
        np.save(f"{clip.path}.f0.npy", [100 + 200 * np.random.rand(frames), np.ones(frames)])
        torch.save(torch.randn(1, 768, clip.samples * 50 // 44100), f"{clip.path}.soft.pt")
    settings = settings_of(job, "configs_template/config_template.json")
    hps = train.utils.HParams(**settings | {"spk": {"speaker": 0}}, model_dir=".")
    hps.data.training_files = hps.data.validation_files = write_list([[c.path] for c in clips])
    return loader_in(train, lambda: train.run(0, 1, hps), "train.SynthesizerTrn")


def _vits2(job: Job, file: str, channels: int) -> dict[str, Any]:
    """Each two letters of an English text count as one phoneme."""
    rows: list[list[object]] = []
    for clip in copy_speech(job, 44100):
        count = len(clip.text) // 2
        torch.save(torch.randn(channels, 2 * count + 1), clip.path.with_suffix(".bert.pt"))
        columns = [" ".join(symbol * count) for symbol in "a01"]
        rows.append([clip.path, "speaker", "EN", clip.text, *columns])
    settings, names = settings_of(job, file), write_list(rows)
    settings["data"] |= {"training_files": names, "validation_files": names}
    settings["data"]["spk2id"] = {"speaker": 0}
    os.environ["LOCAL_RANK"] = "0"
    return settings


def melotts(job: Job) -> Any:
    train = load("train")
    hps = train.utils.HParams(**_vits2(job, "melo/configs/config.json", 768), model_dir=".")
    with mock.patch.object(train.utils, "get_hparams", return_value=hps):
        return loader_in(train, train.run, "train.DurationDiscriminator")


def bert_vits2(job: Job) -> Any:
    train = load("train_ms")
    hps = train.utils.HParams(**_vits2(job, "configs/config.json", 1024))
    with (
        mock.patch.object(train.utils, "get_hparams_from_file", return_value=hps),
        mock.patch.object(sys, "argv", ["train_ms.py"]),
    ):
        return loader_in(train, train.run, "train_ms.DurationDiscriminator")
