"""`patch` on the real trainers. docs/development.md says where they are looked for."""

import importlib
import itertools
from unittest import mock

import pytest
import torch

import absent
import agreement
import catalog
import side
import steps
import waits
from loaders.corpus import NotRunError

# What a patched step still waits for, by function.
READS = {"tacotron2": {"forward": 1}}
# Coqui reads two means from the batch while that is on the host. With no GPU, `diagnose` knows that
# only of a batch that comes from a loader.
READS_OF_HOST_TENSORS = {"coqui_glow_tts": 2}
# Loading an item changes these: they note its length, or keep its audio.
CHANGING_DATASETS = "glow_tts", "tacotron2", "hifigan"
RELEASED = "vits", "glow_tts", "espnet", "wavernn", "tacotron2", "hifigan", "matcha"

# The rules that must serve a step's calls, for the code of each kind that the step has.
RULES = {
    "vits": "search mel attention splines gradient_norm ddp",
    "glow_tts": "search attention gradient_norm",
    "espnet": "search mel attention splines",
    "wavernn": "decoder",
    "tacotron2": "decoder",
    "hifigan": "mel",
    "matcha": "search mel attention",
    "piper": "search mel attention splines",
    "coqui_vits": "search mel attention splines",
    "coqui_glow_tts": "search attention",
    "gpt_sovits": "mel attention gradient_norm",
    "rvc": "mel attention gradient_norm",
    "applio": "mel attention gradient_norm",
    "so_vits_svc": "mel attention gradient_norm",
    "melotts": "search mel attention splines gradient_norm",
    "bert_vits2": "search mel attention splines gradient_norm",
}
FEWER_OPERATORS = {"vits": 3.3, "piper": 3, "espnet": 2.4, "glow_tts": 3, "wavernn": 4}
GAN = "vocoder weights losses discriminator_batch discriminator_gradients"
CONVERSION = f"{GAN} wavenet flows"
LAYERS = {
    **dict.fromkeys(("vits", "espnet", "piper", "coqui_vits"), f"{CONVERSION} layer_norm"),
    **dict.fromkeys(("melotts", "bert_vits2"), f"{CONVERSION} layer_norm"),
    **dict.fromkeys(("glow_tts", "coqui_glow_tts"), "wavenet flows layer_norm weights"),
    **{"hifigan": GAN, "matcha": "layer_norm", "wavernn": "", "tacotron2": ""},
}


def job_for(trainer, device, **options):
    try:
        folder = catalog.folder_of(trainer)
    except LookupError as lack:
        pytest.skip(str(lack))
    return steps.Job(folder, device, batch=3, tokens=21, frames=40, narrow=True, **options)


def reads_of(report):
    found = {}
    for read in report.reads:
        found[read.function] = found.get(read.function, 0) + read.per_step
    return found


def operators_of(report, device):
    """Without cuDNN, as on the emulator, the GRUs in WaveRNN's CBHG run one frame at a time."""
    if device.type == "cpu" or torch.backends.cudnn.is_available():
        return report.operators
    return report.operators - sum(each.operators for each in report.modules if each.name == "CBHG")


def slow_but(*quick):
    slow = [pytest.mark.slow]
    return [pytest.param(name, marks=[] if name in quick else slow) for name in catalog.TRAINERS]


@pytest.mark.parametrize("trainer", slow_but("espnet", "piper"))
def test_a_patched_step_has_the_same_numbers_and_fewer_reads(device, trainer):
    job = job_for(trainer, device)
    with side.started(trainer, job, False) as stock, side.started(trainer, job, True) as patched:
        # Some rules watch the first steps before they take effect.
        questions = side.checkpoint, side.numbers, side.diagnosis, side.numbers
        pending = [[call(question) for question in questions] for call in (stock, patched)]
        before, after = ([each.result() for each in answers] for answers in pending)
        places = patched(side.places).result()
    assert after[0] == before[0]
    for index in (1, 3):
        agreement.errors_of(after[index], before[index]).require_small()
    needed = set(RULES[trainer].split())
    assert set(LAYERS.get(trainer, CONVERSION).split()) <= {p.rule for p in places if p.calls}
    if trainer != "coqui_glow_tts":  # It trains with RAdam.
        needed.add("optimizer")
    assert needed <= {place.rule for place in places if place.calls}, places
    # GPT-SoVITS's cross-attention has the class of its self-attention, and is not replaced.
    own = [place for place in places if place.rule in needed and place.own_calls]
    assert [place.reason[:28] for place in own] == ["it served as cross-attention"] * (
        trainer == "gpt_sovits"
    )
    fewer = FEWER_OPERATORS.get(trainer, 1)
    assert operators_of(after[2], device) * fewer < operators_of(before[2], device)
    assert after[2].host_reads < before[2].host_reads
    on_the_host = READS_OF_HOST_TENSORS.get(trainer, 0) if device.type == "cpu" else 0
    assert after[2].host_reads - on_the_host <= max(4, 0.02 * before[2].host_reads), str(after[2])
    if trainer in RELEASED and (device.type == "cpu" or trainer not in READS):
        assert reads_of(after[2]) == READS.get(trainer, {}), str(after[2])
    if "fasttts.patch(" not in before[2].advice:
        assert trainer not in ("vits", "espnet"), before[2].advice
    elif trainer in RELEASED:
        assert not any(f" in {function} (" in before[2].advice for function in reads_of(after[2]))
    assert "fasttts.patch" not in after[2].advice.replace("fasttts.patch(graphs=True)", "")


@pytest.mark.slow
@pytest.mark.parametrize("trainer", catalog.TRAINERS)
def test_a_patched_loader_keeps_its_workers(trainer):
    job = job_for(trainer, torch.device("cpu"), speech=catalog.speech())
    with side.started(trainer, job, True) as patched:
        try:
            found = patched(waits.measure, trainer, job, True).result()
        except NotRunError as reason:
            pytest.skip(str(reason))
        places = [place for place in patched(side.places).result() if place.rule == "workers"]
    assert len({len(epoch) for epoch in found.batches}) == 1
    assert len(found.batches[0]) >= 3
    restarts = found.workers_started - found.workers
    assert restarts == sum(place.own_calls for place in places), places
    assert restarts == 0 or trainer in CHANGING_DATASETS, places


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["espnet", "vits"])
def test_a_patched_vits_trains_on_a_gpu_as_it_does_on_the_cpu(gpu, trainer):
    if catalog.speech() is None:
        pytest.skip("FASTTTS_TEST_DATA has no ljspeech")

    def trained(device, mixed):
        job = job_for(trainer, device, mixed=mixed, speech=catalog.speech(), batches=2, rate=2e-4)
        with side.started(trainer, job, True) as call:
            losses = torch.tensor([call(side.losses).result() for _ in range(5)])
            return losses / (steps.LOSS_SCALE if mixed else 1), call(side.diagnosis).result()

    expected, supposed = trained(torch.device("cpu"), False)
    assert (expected[4] < 0.95 * expected[0]).all(), "it must learn from the first batch"
    for mixed, tolerance in ((False, 1e-3), (True, 2e-2)):
        losses, report = trained(gpu, mixed)
        torch.testing.assert_close(losses, expected, rtol=tolerance, atol=0)
        # On a GPU `diagnose` has its waits from sync-debug mode.
        assert report.on_gpu
        assert report.host_reads == sum(READS.get(trainer, {}).values()), str(report)
        if not mixed:
            assert reads_of(report) == READS.get(trainer, {})
            assert (report.operators, report.flops) == (supposed.operators, supposed.flops)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["vits", "glow_tts"])
def test_in_mixed_precision_not_even_the_scaler_reads(device, trainer):
    with side.started(trainer, job_for(trainer, device, mixed=True), True) as patched:
        report = patched(side.diagnosis).result()
    assert report.host_reads == 0, str(report)


def espnets_features():
    package, found = "espnet2.tts.feats_extract", []
    audio = torch.randn(2, 5000, generator=torch.Generator().manual_seed(0)) / 10
    for options in (
        {},
        {"center": False, "win_length": 800},
        {"n_fft": 511, "htk": True, "log_base": None},
    ):
        mel = importlib.import_module(f"{package}.log_mel_fbank").LogMelFbank(n_mels=20, **options)
        linear = importlib.import_module(f"{package}.linear_spectrogram").LinearSpectrogram()
        linear.stft = mel.stft
        for lengths in (torch.tensor([5000, 3333]), None):
            found += [module(audio, lengths) for module in (mel, linear)]
    return [[None if each is None else each.numpy() for each in pair] for pair in found]


def test_espnets_features_of_a_padded_batch():
    job = job_for("espnet", torch.device("cpu"))
    with side.started("espnet", job, False) as stock, side.started("espnet", job, True) as patched:
        expected, found = stock(espnets_features), patched(espnets_features)
        torch.testing.assert_close(found.result(), expected.result(), rtol=1e-4, atol=5e-6)
        places = [p for p in patched(side.places).result() if p.rule == "mel"]
    # Without centering, a very short clip has a negative number of frames, at which the mask of
    # ESPnet's mel wraps around. The check sees that, and leaves that one call to ESPnet.
    assert {p.name.split(".")[-2]: (p.calls, p.own_calls) for p in places} == {
        "LogMelFbank": (5, 1),
        "LinearSpectrogram": (6, 0),
    }


@pytest.mark.parametrize("options", [{}, {"fmin": 40, "fmax": 7600}, {"fmin": 1200, "htk": True}])
def test_the_stand_ins_for_absent_packages_equal_the_packages(options):
    librosa, signal = pytest.importorskip("librosa"), pytest.importorskip("scipy.signal")
    options = {"sr": 22050, "n_fft": 1024, "n_mels": 80, **options}
    torch.testing.assert_close(
        absent.mel(**options), librosa.filters.mel(**options), rtol=1e-5, atol=1e-8
    )
    torch.testing.assert_close(
        absent.pad_center(absent.get_window("hann", 801), 1024),
        librosa.util.pad_center(signal.get_window("hann", 801), size=1024),
    )


def test_the_stand_in_for_reading_audio_equals_the_package(tmp_path):
    soundfile, path = pytest.importorskip("soundfile"), tmp_path / "noise.wav"
    soundfile.write(path, torch.rand(100).numpy() - 0.5, 32000)
    torch.testing.assert_close(absent.read_floats(path), soundfile.read(path, dtype="float32"))


def tacotron_outcomes(trainer):
    """Results and gradients with fixed masks, through the alignments too, in several settings."""

    def flags(like, p):
        generator = torch.Generator().manual_seed(like.shape[-1])
        return (torch.rand(like.shape[-2:], generator=generator) < p).to(like)

    def dropout(x, p=0.5, training=True):
        return x * (1 - flags(x, p)) / (1 - p) if training else x

    (model,), found = side.models(), []
    device = next(model.parameters()).device
    torch.manual_seed(0)
    text, mels = torch.randint(1, 60, (2, 9)).to(device), torch.randn(2, 80, 23).to(device)
    lengths = torch.tensor([[9, 4], [23, 11]]).to(device)
    with (
        mock.patch("torch.nn.functional.dropout", dropout),
        mock.patch.object(torch.Tensor, "bernoulli_", lambda x, p: x.copy_(flags(x, p))),
    ):
        for r, evaluates in ((7, False), (20, False), (5, True)):
            if trainer == "wavernn":
                model.r = r
                outputs = model(text, mels, evaluates)
            else:
                outputs = model.train(not evaluates)((text, lengths[0], mels, 9, lengths[1]))
            # The postnet's result is compared but not differentiated. Rounding can flip one of its
            # ReLUs, which moves the stock model's own gradients by 3e-3 from one device to another.
            decoded = outputs[0], *outputs[2:]
            loss = sum(each.sin().mean() for each in decoded) + outputs[-1].square().sum()
            gradients = torch.autograd.grad(loss, list(model.decoder.parameters()))
            found.append([each.detach().cpu().numpy() for each in (*outputs, *gradients)])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["tacotron2", "wavernn"])
def test_a_tacotrons_loop_with_masks_at_any_r(device, trainer):
    job = job_for(trainer, device)
    with side.started(trainer, job, False) as stock, side.started(trainer, job, True) as patched:
        pending = [call(tacotron_outcomes, trainer) for call in (stock, patched)]
        expected, found = (each.result() for each in pending)
        (place,) = [each for each in patched(side.places).result() if each.rule == "decoder"]
    assert (place.calls, place.own_calls) == (3, 0), place
    for ours, theirs in zip(itertools.chain(*found), itertools.chain(*expected), strict=True):
        assert abs(ours - theirs).max() <= 1e-3 * abs(theirs).max()
