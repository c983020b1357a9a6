"""The steps of VITS's descendants that are run from a checkout.

Each is the script's own training function, given the device as its rank. That is not 0, so it
does not log. The scripts that read settings as they are imported find them in the working folder.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler

from .job import LOSS_SCALE, Job, OneBatch, Step, cut_down, load, optimizers_of


def settings_of(job: Job, file: str, layers: int = 2, **model: object) -> dict[str, Any]:
    """The trainer's own file of settings, with the job's sizes. `model` applies if it is narrow."""
    settings: dict[str, Any] = json.loads((job.folder / file).read_text("utf-8"))
    settings["train"] |= {"fp16_run": job.mixed, "batch_size": job.batch}
    if job.narrow:
        settings["train"]["segment_size"] = 4 * settings["data"]["hop_length"]
        settings["model"] |= {"hidden_channels": 32, "filter_channels": 64, "n_layers": layers}
        settings["model"] |= {"upsample_initial_channel": 64, "resblock_kernel_sizes": [3]} | model
    return settings


def _write(settings: dict[str, Any]) -> str:
    file = Path("logs/voice/config.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(settings))
    return str(file)


def _sizes(hps: Any) -> tuple[int, int]:
    return hps.data.filter_length // 2 + 1, hps.train.segment_size // hps.data.hop_length


def _recordings(job: Job, hps: Any) -> tuple[Tensor, ...]:
    return job.recordings(hps.data.filter_length, hps.data.hop_length)


def _ready(job: Job, *models: Any) -> tuple[list[Any], list[Any], GradScaler]:
    """The second model is the discriminator of audio."""
    if job.narrow:
        cut_down(models[1].discriminators)
    scaler = GradScaler(job.device.type, LOSS_SCALE, enabled=job.mixed)
    return list(models), optimizers_of(job, models), scaler


class _Parallel(nn.Module):
    """Some scripts reach through DistributedDataParallel's `module`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *given: object, **named: object) -> Any:
        return self.module(*given, **named)


def gpt_sovits(job: Job) -> Step:
    # Its cross-attention has a fixed width.
    settings = settings_of(job, "GPT_SoVITS/configs/s2.json", hidden_channels=192)
    settings["model"]["version"] = "v2"
    settings["train"] |= {"gpu_numbers": os.getenv("CUDA_VISIBLE_DEVICES", "0")}
    settings["train"] |= {"save_every_epoch": 9}
    train = load("s2_train", "--config", _write(settings))
    hps = train.hps
    generator = train.SynthesizerTrn(*_sizes(hps), n_speakers=hps.data.n_speakers, **hps.model)
    # The codebook is frozen, and comes from a pretrained model.
    codebook = generator.quantizer.vq.layers[0]._codebook
    codebook.embed.normal_()
    codebook.inited.fill_(True)
    models, optimizers, scaler = _ready(job, generator, train.MultiPeriodDiscriminator())

    def batch(job: Job) -> OneBatch:
        recordings = _recordings(job, hps)
        return OneBatch([(job.features(768, job.frames), recordings[1], *recordings, *job.text())])

    first = job.device, 1, hps, models, optimizers, None, scaler
    return _step(train, first, job.cycle(batch), None, None), models


def _step(train: Any, first: Any, batches: Iterator[OneBatch], *rest: object) -> Callable[[], Any]:
    """Each script's function takes its loaders between these two groups of arguments."""
    return lambda: train.train_and_evaluate(*first, [next(batches), None], *rest)


def _voice_conversion_batch(job: Job, hps: Any) -> OneBatch:
    recordings, pitch = _recordings(job, hps), job.pitch()
    content, coarse = job.features(768, job.frames).mT.contiguous(), (pitch / 2).long()
    return OneBatch([(content, recordings[1], coarse, pitch, *recordings, job.speakers())])


def rvc(job: Job) -> Step:
    _write(settings_of(job, "configs/v2/32k.json"))
    shutil.copytree(job.folder / "i18n/locale", "i18n/locale")
    options = f"-e voice -sr 32k -v v2 -f0 1 -bs {job.batch} -se 9 -te 9 -l 0 -c 0"
    train = load("train.train", *options.split(), "-g", os.getenv("CUDA_VISIBLE_DEVICES", "0"))
    hps, train.training_is_half = train.hps, job.mixed
    generator = train.RVC_Model_f0(*_sizes(hps), **hps.model, is_half=job.mixed, sr="32k")
    models, optimizers, scaler = _ready(job, generator, train.MultiPeriodDiscriminator())
    first = job.device, 1, hps, models, optimizers, None, scaler
    batches = job.cycle(lambda job: _voice_conversion_batch(job, hps))
    return _step(train, first, batches, None, None, []), models


def applio(job: Job) -> Step:
    _write(settings_of(job, "rvc/configs/40000.json"))
    options = f"voice 9 9 None None 0 {job.batch} 40000 no no no no HiFi-GAN no"
    train = load("rvc.train.train", *options.split())
    hps, train.train_dtype = train.config, torch.float16 if job.mixed else torch.float32
    kind = load("rvc.lib.algorithm.synthesizers").Synthesizer
    generator = kind(*_sizes(hps), **hps.model, use_f0=True, sr=hps.data.sample_rate)
    discriminator = load("rvc.lib.algorithm.discriminators").MultiPeriodDiscriminator()
    models, optimizers, scaler = _ready(job, generator, discriminator)
    batches = job.cycle(lambda job: _voice_conversion_batch(job, hps))
    rest: Any = None, [], False, 9, job.device, job.device, None, nn.L1Loss(), scaler
    return _step(train, (job.device, 1, hps, models, optimizers), batches, *rest), models


def so_vits_svc(job: Job) -> Step:
    train = load("train")
    hps = train.utils.HParams(**settings_of(job, "configs_template/config_template.json"))
    generator = _Parallel(train.SynthesizerTrn(*_sizes(hps), **hps.model))
    models, optimizers, scaler = _ready(job, generator, train.MultiPeriodDiscriminator())

    def batch(job: Job) -> OneBatch:
        (linear, frames, audio, _), pitch = _recordings(job, hps), job.pitch()
        content, speakers = job.features(768, job.frames), job.speakers()[:, None]
        voiced = (pitch > 0).float()
        return OneBatch([(content, pitch, linear, audio, speakers, frames, voiced, None)])

    first = job.device, 1, hps, models, optimizers, [None] * 2, scaler
    return _step(train, first, job.cycle(batch), None, None), models


def _vits2(job: Job, train: Any, file: str, berts: list[int]) -> tuple[Any, list[Any], Any]:
    """What MeloTTS and Bert-VITS2 share. The speaker enters each encoder at its third layer."""
    hps = train.utils.HParams(**settings_of(job, file, 3, n_layers_trans_flow=3, n_flow_layer=2))
    noise = {"mas_noise_scale_initial": 0.01, "noise_scale_delta": 2e-6}
    generator = train.SynthesizerTrn(
        len(train.symbols), *_sizes(hps), n_speakers=hps.data.n_speakers, **noise, **hps.model
    )
    width = hps.model.hidden_channels
    durations = train.DurationDiscriminator(width, width, 3, 0.1, hps.model.gin_channels)

    def batch(job: Job) -> OneBatch:
        text, lengths = job.text()
        features = [job.features(channels, job.tokens) for channels in berts]
        others = job.speakers(), text % 4, text % 2
        return OneBatch([(text, lengths, *_recordings(job, hps), *others, *features)])

    models = [_Parallel(generator), train.MultiPeriodDiscriminator(), durations]
    return hps, models, job.cycle(batch)


def melotts(job: Job) -> Step:
    train = load("train")
    hps, models, batches = _vits2(job, train, "melo/configs/config.json", [1024, 768])
    models, optimizers, scaler = _ready(job, *models)
    first = job.device, 1, hps, models, optimizers, [None] * 3, scaler
    return _step(train, first, batches, None, None), models


class _NoWavLM(nn.Module):
    """WavLM needs pretrained weights, so its discriminator and its three losses are left out."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, *_: Tensor) -> Tensor:
        return 0 * self.weight

    generator = discriminator = forward


def bert_vits2(job: Job) -> Step:
    shutil.copy(job.folder / "default_config.yml", "config.yml")
    Path("bert").mkdir()
    Path("bert/bert_models.json").write_text("{}")  # It downloads those that are listed.
    train, wavlm = load("train_ms"), _NoWavLM()
    hps, models, batches = _vits2(job, train, "configs/config.json", [1024] * 3)
    models, optimizers, scaler = _ready(job, *models, wavlm)
    first = job.device, job.device, 1, hps, [*models, wavlm], optimizers, [None] * 4, scaler
    return _step(train, first, batches, None, None), models
