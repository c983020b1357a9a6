"""`patch(graphs=True)` on the real trainers, against their patched eager steps."""

import dataclasses
import functools

import numpy
import pytest

import catalog
import replays
import side
from test_trainers import job_for

pytestmark = pytest.mark.slow

# The classes that must be replayed, and the reasons that others must give.
REPLAYED = {
    "vits": "SynthesizerTrn MultiPeriodDiscriminator",
    "espnet": "HiFiGANGenerator HiFiGANMultiScaleMultiPeriodDiscriminator PosteriorEncoder",
    "wavernn": "Decoder",
    "tacotron2": "Decoder",
    "glow_tts": "FlowGenerator",
    "hifigan": "Generator MultiPeriodDiscriminator MultiScaleDiscriminator",
    "piper": "SynthesizerTrn MultiPeriodDiscriminator",
    "melotts": "Generator MultiPeriodDiscriminator DurationDiscriminator",
    "rvc": "SynthesizerTrnMs768NSFsid MultiPeriodDiscriminatorV2",
}
EAGER = {
    "wavernn": ("Encoder", "its results change with padding"),
    "melotts": ("SynthesizerTrn", "it reads self.current_mas_noise_scale, which changes"),
}
STEPS = dict.fromkeys(("vits", "espnet", "wavernn"), 20)
RATE = 2e-5
"""At 1e-4 the narrow VITS oscillates, and a change to its weights' last bits grows to 1e-4."""


def varied_job(trainer, gpu, **options):
    if catalog.speech() is None:
        pytest.skip("FASTTTS_TEST_DATA has no ljspeech")
    job = job_for(trainer, gpu, speech=catalog.speech(), batches=12, varies=True, **options)
    return dataclasses.replace(job, batch=2)


def started(trainer, job, has_graphs):
    return side.started(trainer, job, True, functools.partial(replays.use_sgd, RATE, has_graphs))


@pytest.mark.parametrize("trainer", REPLAYED)
def test_graphed_training_on_speech_of_varying_lengths_has_the_eager_updates(gpu, trainer):
    job, count = varied_job(trainer, gpu), STEPS.get(trainer, 10)
    with started(trainer, job, False) as eager, started(trainer, job, True) as graphed:
        expected, found = (x.result() for x in [c(replays.train, count) for c in (eager, graphed)])
        places = [each for each in graphed(side.places).result() if each.rule == "graphs"]
    for ours, theirs in zip(found.updates, expected.updates, strict=True):
        error, size = numpy.linalg.norm(ours - theirs), numpy.linalg.norm(theirs)
        print(f"{trainer}: updates within {error / size:.1e}; launches {found.replays}")
        assert error <= 1e-4 * size > 0
    assert not any(expected.replays)
    assert all(found.replays[8:]), found.replays
    steady = {place.name.rpartition(".")[2] for place in places if place.calls >= count - 8}
    assert steady >= set(REPLAYED[trainer].split()), places
    if trainer in EAGER:
        name, reason = EAGER[trainer]
        assert any(p.name.endswith(name) and p.reason.startswith(reason) for p in places), places


@pytest.mark.parametrize("mixed", [False, True])
def test_a_steady_vits_step_issues_few_operators(gpu, mixed):
    job = dataclasses.replace(varied_job("vits", gpu, mixed=mixed), batches=2)
    with side.started("vits", job, True, replays.turn_on) as graphed:
        for _ in range(6):
            graphed(side.step).result()
        operators, launches = graphed(replays.issued).result()
        reads = graphed(side.diagnosis).result().host_reads
    assert (launches, reads) == (6, 0)
    assert operators + launches <= 300
