"""A loader's speakers, weights and trimming, its copies, and a scan that is interrupted."""

import collections
import copy
import itertools
import pickle
import signal
import time

import pytest
import torch

import fasttts
import test_data
from fasttts._data.progress import Progress
from test_data import COUNT, OPTIONS, indices_of, write_wav

corpus = test_data.corpus


def with_labels(corpus, **labels):
    return [
        clip._replace(**{name: of(index) for name, of in labels.items()})
        for index, clip in enumerate(corpus)
    ]


def speaker_ids(clips, **options):
    batches = fasttts.Loader(clips, **OPTIONS, **options)
    return {s: i for b in batches for s, i in zip(b.speakers, b.speaker_ids.tolist(), strict=True)}


def shares(clips, field, **options):
    loader = fasttts.Loader(clips, **OPTIONS, **options)
    rows = [x for _ in range(20) for batch in loader for x in getattr(batch, field)]
    return {name: count / len(rows) for name, count in collections.Counter(rows).items()}


def test_a_clip_has_a_language_and_is_still_six_members():
    clip = fasttts.Clip("a", "a.wav", language="en")
    assert clip == ("a", "a.wav", "", "", 0.0, None)
    for each in (pickle.loads(pickle.dumps(clip)), clip._replace(text="x"), copy.copy(clip)):
        assert (type(each), each.language) == (fasttts.Clip, "en")
    assert repr(clip).endswith("duration=None, language='en')")


def test_one_odd_speaker_renumbers_no_other(corpus):
    clips = with_labels(corpus, speaker=lambda index: ["2.0", "10", "107", "-1"][index % 4])
    expected = {"2.0": 2, "10": 10, "107": 107, "-1": -1}
    assert speaker_ids(clips) == expected
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert (
            speaker_ids([*clips, fasttts.Clip("", "path", "", "who")], on_error="skip") == expected
        )
    with pytest.raises(ValueError, match='most speakers are numbers, but "1O" is not'):
        speaker_ids([*clips, clips[0]._replace(speaker="1O")])
    with pytest.warns(RuntimeWarning, match="all count as names"):
        speaker_ids(with_labels(corpus, speaker=lambda index: ["Ann", "Bo", "7"][index % 3]))


def test_weights_by_clip_speaker_and_language(corpus):
    clips = with_labels(
        corpus,
        speaker=lambda index: "Ann" if index < 2 else "Bo" if index < 8 else "Cy",
        language=lambda index: "de" if index < 2 else "en",
    )
    for options, expected in [
        ({"balance": "speakers"}, [1 / 3, 1 / 3, 1 / 3]),
        ({"balance": "languages"}, [1 / 2, 1 / 7, 5 / 14]),
        ({"balance": ["speakers", "languages"]}, [1 / 2, 1 / 4, 1 / 4]),
        ({"balance": "speakers", "speaker_weights": {"Cy": 2}}, [1 / 4, 1 / 4, 1 / 2]),
        ({"language_weights": {"de": 4.5}}, [0.3, 0.2, 0.5]),
        ({"weights": lambda clip: int(clip.id) in (0, 2, 3, 9)}, [1 / 4, 1 / 2, 1 / 4]),
    ]:
        found = shares(clips, "speakers", **options)
        assert [found[name] for name in ("Ann", "Bo", "Cy")] == pytest.approx(expected, abs=0.02)
    assert shares(clips, "languages", weights=[1, 1] + [0] * (COUNT - 2)) == {"de": 1}
    for options, message in [
        ({"speaker_weights": {"Anne": 2}}, "'Anne', which is the speaker of no clip"),
        ({"weights": [1]}, "weights for 1"),
        ({"weights": [-1] * COUNT}, "has a weight of -1"),
        ({"weights": [0] * COUNT}, "every weight is 0"),
        ({"balance": "languages"}, "since no clip has one"),
    ]:
        with pytest.raises(ValueError, match=message):
            fasttts.Loader(corpus, **OPTIONS, **options)


@pytest.mark.parametrize("options", [{}, {"crop_samples": 300, "cache_bytes": 10**6}])
def test_trimmed_clips_are_planned_and_cropped_by_what_is_left(tmp_path, options):
    sound = torch.arange(1000, 1400, dtype=torch.int16)
    write_wav(tmp_path / "a.wav", torch.nn.functional.pad(sound, (4000, 3000)))
    trimming = {"trim_db": 40, "trim_frame_length": 20, "trim_hop_length": 20}
    (batch,) = fasttts.Loader(fasttts.Corpus(tmp_path), **OPTIONS, **trimming, **options)
    first, length = batch.offsets.item(), batch.lengths.item()
    assert length == options.get("crop_samples", 420)
    assert 4000 <= first <= 4420 - length
    assert torch.equal(batch.audio[0], fasttts.read_audio(tmp_path / "a.wav")[0][first:][:length])


def test_a_state_knows_the_order_of_cropped_clips_and_survives_a_move(corpus, tmp_path):
    loader = fasttts.Loader(corpus, **OPTIONS, crop_samples=300)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), indices_of(batches)
    with pytest.raises(ValueError, match="order of the clips"):
        fasttts.Loader(corpus[::-1], **OPTIONS, crop_samples=300).load_state_dict(state)
    (tmp_path / "moved").symlink_to(tmp_path)
    moved = fasttts.Loader(fasttts.Corpus(tmp_path / "moved/list.txt"), **OPTIONS, crop_samples=300)
    moved.load_state_dict(state)
    assert indices_of(moved) == rest


def test_a_cropping_loader_resumes_from_a_state_of_the_first_release(corpus):
    loader = fasttts.Loader(corpus, **OPTIONS, crop_samples=300, seed=7)
    loader.set_epoch(3)
    expected = indices_of(loader)[2:]
    state = {"version": 1, "seed": 7, "epoch": 3, "step": 2, "fingerprint": 7162744972512187758}
    loader.load_state_dict(state)
    assert indices_of(loader) == expected


def test_a_state_after_an_epochs_last_batch_opens_with_any_plan(corpus):
    loader = fasttts.Loader(corpus, **OPTIONS)
    list(itertools.islice(loader, len(loader)))
    other = fasttts.Loader(corpus[:9], sample_rate=8000, batch_seconds=0.1)
    other.load_state_dict(loader.state_dict())
    assert indices_of(other) == []
    assert other.state_dict()["epoch"] == 1


def test_a_plan_and_a_loader_can_be_pickled_and_copied(corpus):
    plan = fasttts.BatchPlan(range(1, 100), 300, weights=range(1, 100), seed=3)
    plan.set_epoch(2, first_step=1)
    assert list(pickle.loads(pickle.dumps(plan))) == list(copy.deepcopy(plan)) == list(plan)

    loader = fasttts.Loader(corpus, **OPTIONS, tokens=lambda text: map(ord, text), trim_db=60)
    batches = iter(loader)
    next(batches)
    copied = pickle.loads(pickle.dumps(loader))
    for ours, theirs in zip(copied, batches, strict=True):
        assert torch.equal(ours.audio, theirs.audio)
        assert torch.equal(ours.tokens, theirs.tokens)


def test_a_long_scan_shows_progress_and_can_be_interrupted(tmp_path, monkeypatch, capsys):
    """It would take minutes, so no fine timing is needed to see that it has stopped."""
    write_wav(tmp_path / "a.wav", torch.ones(10**6, dtype=torch.int16))
    monkeypatch.setattr(Progress, "delay", 0)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    began = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_REAL, 1)
        with pytest.raises(KeyboardInterrupt):
            fasttts.Loader(
                [fasttts.Clip("", tmp_path / "a.wav")] * 10**4,
                sample_rate=22050,
                batch_seconds=200,
                trim_db=60,
            )
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - began < 20
    assert " of 10,000 clips" in capsys.readouterr().err
