"""The loaders of the papers' own repositories, and of WaveRNN.

Texts go through `basic_cleaners`, since the English ones need packages that have stand-ins.
"""

import json
import pickle
import types
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from steps.job import Job, load

from .corpus import NotRunError, copy_speech, loader_in, write_list


def _settings(job: Job, file: str) -> Any:
    hps = load("utils").HParams(**json.loads((job.folder / file).read_text()), model_dir=".")
    hps.data.training_files = hps.data.validation_files = _text_list(job)
    hps.train.batch_size = job.batch
    return hps


def _text_list(job: Job) -> str:
    return write_list([[clip.path, clip.text] for clip in copy_speech(job, 22050)])


def vits(job: Job) -> Any:
    train, hps = load("train"), _settings(job, "configs/ljs_base.json")
    return loader_in(train, lambda: train.run(0, 1, hps), "train.SynthesizerTrn")


def glow_tts(job: Job) -> Any:
    train, hps = load("train"), _settings(job, "configs/base.json")
    hps.data.text_cleaners, hps.data.cmudict_path = ["basic_cleaners"], None
    return loader_in(train, lambda: train.train_and_eval(0, 1, hps), "models.FlowGenerator")


def tacotron2(job: Job) -> Any:
    settings = load("hparams").create_hparams()
    settings.training_files = settings.validation_files = _text_list(job)
    settings.batch_size, settings.text_cleaners = job.batch, ["basic_cleaners"]
    return load("train").prepare_dataloaders(settings)[0]


def hifigan(job: Job) -> Any:
    train, settings = load("train"), job.settings("config_v1.json")
    settings.batch_size, settings.num_gpus = job.batch, 1
    names = write_list([[clip.path.stem] for clip in copy_speech(job, 22050)])
    options = types.SimpleNamespace(input_training_file=names, input_validation_file=names)
    vars(options).update(input_wavs_dir="speaker", input_mels_dir=None)
    vars(options).update(checkpoint_path=".", fine_tuning=False)
    # It makes its models before its loader, and the step has its own.
    model = mock.Mock()
    model.return_value.to.return_value = torch.nn.Linear(1, 1)
    parts = {"MultiPeriodDiscriminator": model, "MultiScaleDiscriminator": model}
    with mock.patch.multiple(train, Generator=model, **parts):
        return loader_in(train, lambda: train.train(0, options, settings), "train.SummaryWriter")


def matcha(job: Job) -> Any:
    raise NotRunError("its dataset calls espeak for each item, and phonemizer has a stand-in")


def wavernn(job: Job) -> Any:
    settings = load("utils").hparams
    settings.configure(job.folder / "hparams.py")
    settings.tts_cleaner_names = ["basic_cleaners"]
    clips = {clip.path.stem: clip for clip in copy_speech(job, 22050)}
    frames = {name: clip.samples // settings.hop_length for name, clip in clips.items()}
    Path("mel").mkdir()
    for name, count in frames.items():
        np.save(f"mel/{name}.npy", torch.rand(80, count).numpy())
    Path("dataset.pkl").write_bytes(pickle.dumps(list(frames.items())))
    Path("text_dict.pkl").write_bytes(pickle.dumps({n: clip.text for n, clip in clips.items()}))
    # `patch` knows the package `utils` for a trainer's because it lies beside the script.
    with mock.patch("__main__.__file__", str(job.folder / "train_tacotron.py"), create=True):
        return load("utils.dataset").get_tts_datasets(Path(), job.batch, 2)[0]
