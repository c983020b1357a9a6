"""One training step of each trainer, from its own code, on real speech or on noise.

VITS's and Glow-TTS's are their training functions, given the device as their rank. That is not 0,
so they do not log. The others' loops cannot be called alone, so those steps are the model's passes
and the optimizer's.
"""

import dataclasses
import importlib
import inspect
import itertools
import json
import types
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.nn import functional

RATE = 1e-9
"""The learning rate is so low that rounding in a GAN's first update cannot change its second."""

LOSS_SCALE = 8.0
"""The loss scale for float16. It is low enough that no step overflows and is skipped."""

Step = tuple[Callable[[], object], list[nn.Module]]


@dataclasses.dataclass
class Job:
    """The models have their trainers' sizes, or if `narrow` fewer channels and layers.

    `speech` is a corpus in LJ Speech's layout, whose clips are cut to the job's sizes. The two
    VITS steps go through `batches` different batches in turn, and learn at `rate`.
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

    def lengths(self, most: int) -> Tensor:
        return torch.linspace(most, 0.7 * most, self.batch).long()

    def padded(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """On the device, with zeros after each length on the last axis."""
        lengths = self.lengths(values.shape[-1])
        valid = torch.arange(values.shape[-1]) < lengths.view(-1, *[1] * (values.dim() - 1))
        return (values * valid).to(self.device), lengths.to(self.device)

    def text(self, index: int = 0) -> tuple[Tensor, Tensor]:
        if self.speech is None:
            return self.padded(torch.randint(1, 60, (self.batch, self.tokens)))
        texts = [torch.tensor([1 + ord(c) % 59 for c in row[-1]]) for row in self._rows(index)]
        return self.padded(_fitted(texts, self.tokens))

    def audio(self, index: int = 0) -> tuple[Tensor, Tensor]:
        if self.speech is None:
            return self.padded(0.1 * torch.randn(self.batch, 256 * self.frames))
        clips = [read_clip(self.speech / "wavs" / f"{row[0]}.wav") for row in self._rows(index)]
        return self.padded(_fitted(clips, 256 * self.frames))

    def _rows(self, index: int) -> list[list[str]]:
        assert self.speech is not None
        lines = (self.speech / "metadata.csv").read_text("utf-8").splitlines()
        first = index * self.batch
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


class _OneBatch(list[Any]):
    sampler = batch_sampler = types.SimpleNamespace(set_epoch=lambda _: None)


def _import(name: str) -> Any:
    return importlib.import_module(name)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def vits(job: Job) -> Step:
    train, settings = _import("train"), job.settings("configs/ljs_base.json")
    settings.train.fp16_run = job.mixed
    if job.narrow:
        vars(settings.model).update(hidden_channels=32, n_layers=2, upsample_initial_channel=32)
        settings.train.segment_size = 1024
    segment = settings.train.segment_size // 256
    generator = train.SynthesizerTrn(60, 513, segment, **vars(settings.model))
    models = [model.to(job.device) for model in (generator, train.MultiPeriodDiscriminator())]
    optimizers = [torch.optim.AdamW(model.parameters(), job.rate) for model in models]
    scaler = train.GradScaler(init_scale=LOSS_SCALE, enabled=job.mixed)

    def batch(index: int) -> _OneBatch:
        audio, samples = job.audio(index)
        linear = _import("mel_processing").spectrogram_torch(audio, 1024, 22050, 256, 1024)
        return _OneBatch([(*job.text(index), linear, samples // 256, audio[:, None], samples)])

    batches = itertools.cycle([batch(index) for index in range(job.batches)])

    def step() -> None:
        rest = [None, None], scaler, [next(batches), None], None, None
        train.train_and_evaluate(job.device, 1, settings, models, optimizers, *rest)

    return step, models


def glow_tts(job: Job) -> Step:
    train, settings = _import("train"), job.settings("configs/base.json")
    settings.train.fp16_run = job.mixed
    if job.narrow:
        vars(settings.model).update(n_blocks_dec=2, n_layers_enc=2, block_length=9)
    model = train.models.FlowGenerator(60, out_channels=80, **vars(settings.model)).to(job.device)
    optimizer = train.commons.Adam(model.parameters(), "noam", 192, lr=RATE)
    if job.mixed:
        model, optimizer._optim = train.amp.initialize(model, optimizer._optim, opt_level="O1")
    batches = _OneBatch([(*job.text(), *job.mels())])
    return lambda: train.train(job.device, 1, settings, model, optimizer, batches, None, None), [
        model
    ]


def espnet(job: Job) -> Step:
    kind = _import("espnet2.gan_tts.vits.vits").VITS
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
    linear = _import("espnet2.tts.feats_extract.linear_spectrogram").LinearSpectrogram()
    parts = [part.to(job.device) for part in (model.generator, model.discriminator)]
    optimizers = [torch.optim.AdamW(part.parameters(), job.rate) for part in parts]
    scaler = GradScaler(job.device.type, LOSS_SCALE, enabled=job.mixed)
    batches = itertools.cycle([(job.text(index), job.audio(index)) for index in range(job.batches)])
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


def wavernn(job: Job) -> Step:
    sizes = 256, 60, 128, 256, 80, 80, 128, 16, 512, 8, 4, 0.5, -3.4
    model = _import("models.tacotron").Tacotron(*sizes).to(job.device)
    model.r = 2
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    text, mels = job.text()[0], job.mels()[0]

    def step() -> None:
        first, second, _ = model(text, mels)
        _descend(optimizer, functional.l1_loss(first, mels) + functional.l1_loss(second, mels))

    return step, [model]


def tacotron2(job: Job) -> Step:
    settings = _import("hparams").create_hparams()
    if job.narrow:
        settings.attention_rnn_dim = settings.decoder_rnn_dim = settings.postnet_embedding_dim = 64
    model = _import("model").Tacotron2(settings).to(job.device)
    loss = _import("loss_function").Tacotron2Loss()
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    audio = job.audio()[0].cpu()[:, :-256]
    mels, frames = job.padded(_import("layers").TacotronSTFT().mel_spectrogram(audio))
    batch = *job.text(), mels, (mels[:, 0] == 0).float(), frames

    def step() -> None:
        inputs, targets = model.parse_batch(batch)
        _descend(optimizer, loss(model(inputs), targets))

    return step, [model]


def hifigan(job: Job) -> Step:
    own, settings = _import("models"), job.settings("config_v1.json")
    if job.narrow:
        settings.upsample_initial_channel = 32
    generator = own.Generator(settings).to(job.device)
    discriminators = nn.ModuleList([own.MultiPeriodDiscriminator(), own.MultiScaleDiscriminator()])
    optimizers = [
        torch.optim.AdamW(m.to(job.device).parameters(), RATE) for m in (generator, discriminators)
    ]

    def mel_of(audio: Tensor) -> Any:
        return _import("meldataset").mel_spectrogram(
            audio[:, 0], 1024, 80, 22050, 256, 1024, 0, None
        )

    real = job.audio()[0][:, None, : 1024 if job.narrow else settings.segment_size]
    mel = mel_of(real)

    def step() -> None:
        made = generator(mel)
        losses = [
            own.discriminator_loss(*discriminator(real, made.detach())[:2])[0]
            for discriminator in discriminators
        ]
        _descend(optimizers[1], losses[0] + losses[1])
        loss = 45 * functional.l1_loss(mel, mel_of(made))
        for discriminator in discriminators:
            _, logits, *maps = discriminator(real, made)
            loss = loss + own.generator_loss(logits)[0] + own.feature_loss(*maps)
        _descend(optimizers[0], loss)

    return step, [generator, discriminators]


def matcha(job: Job) -> Step:
    space = types.SimpleNamespace
    shape = {"n_feats": 80, "n_channels": 192, "filter_channels": 768, "n_heads": 2}
    layers = space(
        **shape, n_layers=2 if job.narrow else 6, kernel_size=3, p_dropout=0.1, prenet=True
    )
    durations = space(filter_channels_dp=256, kernel_size=3, p_dropout=0.1)
    encoder = space(encoder_type="", encoder_params=layers, duration_predictor_params=durations)
    decoder = {"channels": [64 if job.narrow else 256] * 2, "num_heads": 2, "act_fn": "snakebeta"}
    kind = _import("matcha.models.matcha_tts").MatchaTTS
    model = kind(60, 1, 64, 80, encoder, decoder, space(solver="euler"), None, None).to(job.device)
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    audio, samples = job.audio()
    mels = _import("matcha.utils.audio").mel_spectrogram(audio, 1024, 80, 22050, 256, 1024, 0, 8000)
    batch = *job.text(), mels, samples // 256
    return lambda: _descend(optimizer, torch.stack(model(*batch)[:3]).sum()), [model]
