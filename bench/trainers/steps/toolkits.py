"""The steps of the trainers that are installed as packages."""

import inspect
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.amp.grad_scaler import GradScaler

from .job import LOSS_SCALE, Job, Step, cut_down, load

NARROW_PIPER = {
    "hidden_channels": 32,
    "inter_channels": 32,
    "filter_channels": 64,
    "n_layers": 2,
    "upsample_initial_channel": 32,
    "segment_size": 1024,
}


def espnet(job: Job) -> Step:
    kind = load("espnet2.gan_tts.vits.vits").VITS
    defaults = inspect.signature(kind.__init__).parameters
    generator = dict(defaults["generator_params"].default)
    discriminator = dict(defaults["discriminator_params"].default)
    if job.narrow:
        generator |= {"hidden_channels": 32, "decoder_channels": 32, "segment_size": 8}
        generator |= {"text_encoder_blocks": 1, "posterior_encoder_layers": 2, "flow_flows": 1}
        discriminator["periods"] = [2]
        for part in ("scale", "period"):
            discriminator[f"{part}_discriminator_params"]["max_downsample_channels"] = 128
    model = kind(60, 513, generator_params=generator, discriminator_params=discriminator)
    linear = load("espnet2.tts.feats_extract.linear_spectrogram").LinearSpectrogram()
    parts = [part.to(job.device) for part in (model.generator, model.discriminator)]
    optimizers = [torch.optim.AdamW(part.parameters(), job.rate) for part in parts]
    scaler = GradScaler(job.device.type, LOSS_SCALE, enabled=job.mixed)
    batches = job.cycle(lambda job: (job.text(), job.audio()))
    model.to(job.device)

    def step() -> None:
        text, audio = next(batches)
        for turn in (1, 0):
            with torch.autocast(job.device.type, torch.float16, job.mixed):
                found = model(*text, *linear(*audio), *audio, forward_generator=turn == 0)
            optimizers[turn].zero_grad()
            scaler.scale(found["loss"].sum()).backward()
            scaler.step(optimizers[turn])
            scaler.update()

    return step, [model]


def piper(job: Job) -> Step:
    """Its `training_step`. Lightning's loop cannot take a single step, so its services are ours."""
    own = load("piper.train.vits.lightning")
    rates = {"learning_rate": job.rate, "learning_rate_d": job.rate}
    model = own.VitsModel(job.batch, mos_metric=None, **rates, **NARROW_PIPER if job.narrow else {})
    if job.narrow:
        cut_down(model.model_d.discriminators)
    optimizers = model.to(job.device).configure_optimizers()[0]
    model.optimizers = lambda: optimizers
    model.manual_backward = lambda loss: loss.backward()
    model.log = model.log_dict = lambda *_, **__: None
    batches = job.cycle(lambda job: own.Batch(*job.text(), *job.recordings(1024, 256)))
    return lambda: model.training_step(next(batches), 0), [model]


def coqui_vits(job: Job) -> Step:
    config = load("TTS.tts.configs.vits_config").VitsConfig(lr_gen=job.rate, lr_disc=job.rate)
    if job.narrow:
        layers = {"num_layers_text_encoder": 2, "num_layers_posterior_encoder": 2}
        config.model_args.update(layers | {"hidden_channels": 32, "spec_segment_size": 4})
        config.model_args.update({"upsample_initial_channel_decoder": 32})
        config.model_args.update({"periods_multi_period_discriminator": [2]})
    model = load("TTS.tts.models.vits").Vits(config)
    if job.narrow:
        cut_down(model.disc.nets)

    def batch(job: Job) -> dict[str, Any]:
        (tokens, lengths), (audio, samples) = job.text(), job.audio()
        found = {"tokens": tokens, "token_lens": lengths, "waveform": audio[:, None]}
        return found | {"waveform_rel_lens": samples / samples.max()}

    return _coqui_step(job, model, job.cycle(batch))


def coqui_glow_tts(job: Job) -> Step:
    config = load("TTS.tts.configs.glow_tts_config").GlowTTSConfig(lr=job.rate)
    config.data_dep_init_steps = 0
    if job.narrow:
        config.num_flow_blocks_dec = config.encoder_params["num_layers"] = 2
    model = load("TTS.tts.models.glow_tts").GlowTTS(config)
    return _coqui_step(job, model, job.cycle(_glow_batch))


def _glow_batch(job: Job) -> dict[str, Any]:
    (tokens, lengths), (mels, frames) = job.text(), job.mels()
    stops = torch.zeros(job.batch, job.frames)
    batch = {"token_id": tokens.cpu(), "token_id_lengths": lengths.cpu(), "stop_targets": stops}
    batch |= {"mel": mels.mT.cpu(), "mel_lengths": frames.cpu()}
    unused = "speaker_names linear item_idxs d_vectors speaker_ids attns waveform pitch energy"
    absent = dict.fromkeys([*unused.split(), "language_ids", "audio_unique_names"])
    return batch | absent


def _coqui_step(job: Job, model: Any, batches: Iterator[dict[str, Any]]) -> Step:
    """`Trainer.train_step`, on a rank that is not 0 and a step that is not printed."""
    own, on_gpu = load("trainer"), job.device.type == "cuda"
    model.config.update({"mixed_precision": job.mixed, "print_step": 10**9})
    # The trainer takes a GPU if there is one, and refuses to choose among several.
    with (
        mock.patch("trainer.trainer.setup_torch_training_env", return_value=(on_gpu, int(on_gpu))),
        mock.patch("trainer.trainer.get_experiment_folder_path", return_value=Path("run")),
    ):
        trainer = own.Trainer(
            own.TrainerArgs(rank=1),
            model.config,
            model=model,
            dashboard_logger=mock.Mock(),
            parse_command_line_args=False,
        )
    trainer.total_steps_done = 1
    trainer.keep_avg_train = load("trainer.generic_utils").KeepAverage()
    models: list[nn.Module] = [model]
    return lambda: trainer.train_step(dict(next(batches)), 1, 0, time.time()), models
