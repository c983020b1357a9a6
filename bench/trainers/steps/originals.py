"""The steps of the papers' own repositories, and of WaveRNN's Tacotron.

VITS's and Glow-TTS's are their training functions, given the device as their rank. That is not 0,
so they do not log. VITS's networks are in its own wrappers, in a world of one rank. The others'
loops cannot be called alone, so those steps are the model's passes and the optimizer's.
"""

import types
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .job import LOSS_SCALE, RATE, Job, OneBatch, Step, cut_down, descend, load, optimizers_of
from .one_rank import join_alone


def vits(job: Job) -> Step:
    train, settings = load("train"), job.settings("configs/ljs_base.json")
    settings.train.fp16_run = job.mixed
    if job.narrow:
        vars(settings.model).update(hidden_channels=32, n_layers=2, upsample_initial_channel=32)
        settings.train.segment_size = 1024
    segment = settings.train.segment_size // 256
    generator = train.SynthesizerTrn(60, 513, segment, **vars(settings.model))
    models = [generator, train.MultiPeriodDiscriminator()]
    if job.narrow:
        cut_down(models[1].discriminators)
    optimizers = optimizers_of(job, models)
    join_alone(job.device)
    device_ids = [job.device] if job.device.type == "cuda" else None
    wrapped = [train.DDP(model, device_ids=device_ids) for model in models]
    scaler = train.GradScaler(init_scale=LOSS_SCALE, enabled=job.mixed)

    def batch(job: Job) -> OneBatch:
        audio, samples = job.audio()
        linear = load("mel_processing").spectrogram_torch(audio, 1024, 22050, 256, 1024)
        return OneBatch([(*job.text(), linear, samples // 256, audio[:, None], samples)])

    batches = job.cycle(batch)

    def step() -> None:
        rest = [None, None], scaler, [next(batches), None], None, None
        train.train_and_evaluate(job.device, 1, settings, wrapped, optimizers, *rest)

    return step, models


def glow_tts(job: Job) -> Step:
    train, settings = load("train"), job.settings("configs/base.json")
    settings.train.fp16_run = job.mixed
    if job.narrow:
        vars(settings.model).update(n_blocks_dec=2, n_layers_enc=2, block_length=9)
    model = train.models.FlowGenerator(60, out_channels=80, **vars(settings.model)).to(job.device)
    optimizer = train.commons.Adam(model.parameters(), "noam", 192, lr=RATE)
    if job.mixed:
        model, optimizer._optim = train.amp.initialize(model, optimizer._optim, opt_level="O1")
    batches = job.cycle(lambda job: OneBatch([(*job.text(), *job.mels())]))

    def step() -> None:
        train.train(job.device, 1, settings, model, optimizer, next(batches), None, None)

    return step, [model]


def wavernn(job: Job) -> Step:
    banks, units = (2, 64) if job.narrow else (16, 512)
    sizes = 256, 60, 128, 256, 80, 80, 128, banks, units, 8, 4, 0.5, -3.4
    model = load("models.tacotron").Tacotron(*sizes).to(job.device)
    model.r = 2
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    batches = job.cycle(lambda job: (job.text()[0], _mels_of(job)))

    def step() -> None:
        text, mels = next(batches)
        first, second, _ = model(text, mels)
        descend(optimizer, functional.l1_loss(first, mels) + functional.l1_loss(second, mels))

    return step, [model]


def _mels_of(job: Job) -> Tensor:
    """WaveRNN's own features need librosa. These have the same range, from -4 to 4."""
    if job.speech is None or not job.varies:
        return job.mels()[0]
    return job.recordings(512, 256)[0][:, :80].clamp(1e-3).log().clamp(-4, 4)


def tacotron2(job: Job) -> Step:
    settings = load("hparams").create_hparams()
    if job.narrow:
        settings.attention_rnn_dim = settings.decoder_rnn_dim = settings.postnet_embedding_dim = 64
    model = load("model").Tacotron2(settings).to(job.device)
    loss = load("loss_function").Tacotron2Loss()
    optimizer = torch.optim.Adam(model.parameters(), RATE)

    def batch(job: Job) -> tuple[Tensor, ...]:
        audio = job.audio()[0].cpu()[:, :-256]
        mels, frames = job.padded(load("layers").TacotronSTFT().mel_spectrogram(audio))
        return *job.text(), mels, (mels[:, 0] == 0).float(), frames

    batches = job.cycle(batch)

    def step() -> None:
        inputs, targets = model.parse_batch(next(batches))
        descend(optimizer, loss(model(inputs), targets))

    return step, [model]


def hifigan(job: Job) -> Step:
    own, settings = load("models"), job.settings("config_v1.json")
    if job.narrow:
        settings.upsample_initial_channel = 32
    generator = own.Generator(settings).to(job.device)
    discriminators = nn.ModuleList([own.MultiPeriodDiscriminator(), own.MultiScaleDiscriminator()])
    for each in discriminators if job.narrow else ():
        cut_down(each.discriminators)
    optimizers = [
        torch.optim.AdamW(m.to(job.device).parameters(), RATE) for m in (generator, discriminators)
    ]

    def mel_of(audio: Tensor) -> Any:
        return load("meldataset").mel_spectrogram(audio[:, 0], 1024, 80, 22050, 256, 1024, 0, None)

    real = job.audio()[0][:, None, : 1024 if job.narrow else settings.segment_size]
    mel = mel_of(real)

    def step() -> None:
        made = generator(mel)
        losses = [
            own.discriminator_loss(*discriminator(real, made.detach())[:2])[0]
            for discriminator in discriminators
        ]
        descend(optimizers[1], losses[0] + losses[1])
        loss = 45 * functional.l1_loss(mel, mel_of(made))
        for discriminator in discriminators:
            _, logits, *maps = discriminator(real, made)
            loss = loss + own.generator_loss(logits)[0] + own.feature_loss(*maps)
        descend(optimizers[0], loss)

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
    kind = load("matcha.models.matcha_tts").MatchaTTS
    model = kind(60, 1, 64, 80, encoder, decoder, space(solver="euler"), None, None).to(job.device)
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    audio, samples = job.audio()
    mels = load("matcha.utils.audio").mel_spectrogram(audio, 1024, 80, 22050, 256, 1024, 0, 8000)
    batch = *job.text(), mels, samples // 256
    return lambda: descend(optimizer, torch.stack(model(*batch)[:3]).sum()), [model]
