"""What Python adds to the loader. tests/data has the rest."""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import wave
from pathlib import Path

import pytest
import torch

import fasttts

COUNT = 23
OPTIONS = {"sample_rate": 8000, "batch_seconds": 0.25}


def samples_of(index):
    return torch.arange(400 + index * 37 % 100, dtype=torch.int16) + 1000 * index


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.numpy().tobytes())


@pytest.fixture
def corpus(tmp_path):
    for index in range(COUNT):
        write_wav(tmp_path / f"{index}.wav", samples_of(index))
    rows = [f"{index}.wav|{index % 3 * 10}|{'é' * (1 + index % 5)}" for index in range(COUNT)]
    (tmp_path / "list.txt").write_text("\n".join(rows), encoding="utf-8")
    return fasttts.Corpus(tmp_path / "list.txt", format="vits")


@pytest.fixture
def data():
    folder = Path(os.environ.get("FASTTTS_TEST_DATA", ""))
    if not (folder / "wav-formats").is_dir():
        pytest.skip("FASTTTS_TEST_DATA has no wav-formats")
    return folder


def indices_of(batches):
    return [batch.indices for batch in batches]


def test_a_corpus_is_a_sequence_that_pickles(corpus, tmp_path):
    assert (len(corpus), corpus.format, corpus.skipped) == (COUNT, "vits", [])
    assert corpus[-1] == fasttts.Clip("22", str(tmp_path / "22.wav"), "ééé", "10")
    assert list(pickle.loads(pickle.dumps(corpus))) == corpus[:]
    with pytest.raises(FileNotFoundError):
        fasttts.Corpus(tmp_path / "absent")


def test_batches_have_their_clips_and_stay_valid(corpus, device):
    loader = fasttts.Loader(corpus, **OPTIONS, device=device, tokens=lambda text: map(ord, text))
    batches = list(loader)
    assert len(batches) == len(loader)
    assert indices_of(loader) != indices_of(batches)
    assert sorted(index for batch in batches for index in batch.indices) == list(range(COUNT))
    for batch in batches:
        clips = [corpus[index] for index in batch.indices]
        expected = [samples_of(index) / 32768 for index in batch.indices]
        assert batch.audio.device == batch.lengths.device == device
        assert torch.equal(batch.audio.cpu(), torch.nn.utils.rnn.pad_sequence(expected, True))
        assert batch.lengths.tolist() == batch.host_lengths == [len(each) for each in expected]
        rows = zip(batch.clip_ids, batch.texts, batch.speakers, strict=True)
        assert list(rows) == [(clip.id, clip.text, clip.speaker) for clip in clips]
        assert batch.speaker_ids.tolist() == [int(clip.speaker) for clip in clips]
        assert batch.tokens.sum(1).tolist() == [ord("é") * len(clip.text) for clip in clips]
        assert batch.token_lengths.tolist() == [len(clip.text) for clip in clips]


def test_a_gpu_is_fed_with_no_host_wait_even_during_a_capture(corpus, gpu):
    expected = [batch.audio for batch in fasttts.Loader(corpus, **OPTIONS)]
    loader = fasttts.Loader(corpus, **OPTIONS, device=gpu, threads=1)
    found, spare = [], torch.zeros(1, device=gpu)
    for batch in loader:
        found.append(batch.audio)
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            spare += 1
    loader.set_epoch(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.cuda._sleep(50_000_000)
        found += [batch.audio for batch in loader]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close([audio.cpu() for audio in found], 2 * expected, rtol=0, atol=0)


def test_a_loop_left_early_starts_its_epoch_again(corpus):
    loader = fasttts.Loader(corpus, **OPTIONS)
    abandoned = iter(loader)
    first = next(abandoned).indices
    whole = indices_of(loader)
    assert (whole[0], len(whole), loader.state_dict()["epoch"]) == (first, len(loader), 1)
    with pytest.raises(RuntimeError, match="overtaken"):
        next(abandoned)


def test_a_loop_that_counts_its_batches_also_ends_its_epoch(corpus):
    counted, plain = (fasttts.Loader(corpus, **OPTIONS) for _ in range(2))
    for _ in range(3):
        assert indices_of(itertools.islice(counted, len(counted))) == indices_of(plain)


def test_named_speakers_can_keep_their_ids_in_a_subset(corpus):
    clips = [clip._replace(speaker=f"p{clip.speaker}") for clip in corpus]
    names = fasttts.Loader(clips, **OPTIONS).speakers
    assert names == ["p0", "p10", "p20"]
    subset = fasttts.Loader(clips[2:3], **OPTIONS, speakers=names)
    assert next(iter(subset)).speaker_ids.tolist() == [2]
    with pytest.raises(ValueError, match='speakers lacks "p20"'):
        fasttts.Loader(clips, **OPTIONS, speakers=names[:2])


def test_a_launchers_ranks_are_not_ignored(corpus, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="no process group yet"):
        fasttts.Loader(corpus, **OPTIONS)
    assert len(fasttts.Loader(corpus, **OPTIONS, world_size=1)) > 0


@pytest.mark.parametrize("sets_epoch", [False, True])
def test_resuming_from_a_checkpoint(corpus, sets_epoch):
    def run(loader, first_epoch):
        for epoch in range(first_epoch, 3):
            if sets_epoch:
                loader.set_epoch(epoch)
            for batch in loader:
                yield batch.indices, json.dumps(loader.state_dict())

    steps = list(run(fasttts.Loader(corpus, **OPTIONS, seed=9), 0))
    for done, (_, stored) in enumerate(steps, 1):
        state, resumed = json.loads(stored), fasttts.Loader(corpus, **OPTIONS)
        resumed.load_state_dict(state)
        assert list(run(resumed, state["epoch"])) == steps[done:]


def test_a_state_of_version_1_opens(corpus):
    loader = fasttts.Loader(corpus, **OPTIONS)
    state = {"version": 1, "seed": 7, "epoch": 3, "step": 2, "fingerprint": 5076015855982592900}
    loader.load_state_dict(state)
    assert next(iter(loader)).indices == [11, 19, 14, 6]
    for wrong, message in (
        (state | {"version": 2}, "it has version 2"),
        ({"epoch": 3}, "it has no version, seed, step"),
        (state | {"fingerprint": 1}, "another plan"),
    ):
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(wrong)


def test_what_is_left_out_is_warned_of_once(corpus, tmp_path):
    (tmp_path / "3.wav").unlink()
    with pytest.raises(ValueError, match=r"3\.wav does not exist"):
        fasttts.Loader(corpus, **OPTIONS)
    with pytest.warns(RuntimeWarning) as caught:
        loader = fasttts.Loader(corpus, **OPTIONS, on_error="skip", min_seconds=0.0501)
    assert (len(caught), list(loader.excluded), list(loader.skipped)) == (2, [0], [3])
    (tmp_path / "5.wav").write_bytes(b"")
    with pytest.warns(RuntimeWarning, match=r"5\.wav is empty") as caught:
        epochs = [indices_of(loader) for _ in range(2)]
    assert (len(caught), list(loader.skipped)) == (1, [3, 5])
    assert [len(epoch) for epoch in epochs] == [len(loader)] * 2


def test_a_file_name_that_is_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.wav")
    write_wav(path, samples_of(0))
    corpus = fasttts.Corpus(tmp_path)
    assert corpus[0].path == str(path)
    assert next(iter(fasttts.Loader(corpus[:], **OPTIONS))).clip_ids == [path.stem]
    path.write_bytes(b"")
    with pytest.raises(ValueError, match=r"caf\\xe9.wav is empty"):
        fasttts.read_audio(path)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"sample_rate": 22050.0}, TypeError, "sample_rate is float, not an int"),
        ({"batch_seconds": "9"}, TypeError, "batch_seconds is str"),
        ({"batch_seconds": -1}, ValueError, "batch_seconds is -1"),
        ({"seed": 2**64}, ValueError, "must fit in 64 bits"),
        ({"world_size": 2}, ValueError, "there is no rank or process group"),
        ({"rank": 1}, ValueError, "rank is 1"),
        ({"tokens": [[1]]}, ValueError, "there are 23 clips, but tokens for 1"),
        ({"tokens": list}, TypeError, "one of a clip's tokens is str"),
        ({"on_error": "ignore"}, ValueError, "on_error is 'ignore'"),
        ({"device": "meta"}, ValueError, "the type of device is 'meta'"),
    ],
)
def test_bad_arguments(corpus, change, kind, message):
    with pytest.raises(kind, match=message):
        fasttts.Loader(corpus, **OPTIONS | change)


def test_the_plan_alone_is_a_batch_sampler(corpus):
    lengths = torch.tensor([len(samples_of(index)) for index in range(COUNT)])
    plan = fasttts.BatchPlan(lengths, 2000, seed=3, rank=1, world_size=2)
    loader = fasttts.Loader(corpus, **OPTIONS, seed=3, rank=1, world_size=2)
    plan.set_epoch(4)
    loader.set_epoch(4)
    sampled = torch.utils.data.DataLoader(range(COUNT), batch_sampler=plan, collate_fn=list)
    assert list(sampled) == indices_of(loader)
    assert (len(sampled), plan[-1]) == (len(loader), list(plan)[-1])
    plan.set_epoch(4, first_step=2)
    assert list(sampled) == list(sampled)[2:]


def run_script(corpus, script, **options):
    folder = os.path.dirname(corpus[0].path)
    prelude = f"import fasttts, os, torch\ncorpus = fasttts.Corpus({folder!r})\n"
    command = [sys.executable, "-c", f"{prelude}options = {OPTIONS}\n{script}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_ranks_come_from_the_process_group(corpus, tmp_path):
    script = f"""
store, rank = "file://{tmp_path}/store", int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
print([batch.indices for batch in fasttts.Loader(corpus, **options)])
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""
    environments = [os.environ | {"RANK": rank, "GLOO_SOCKET_IFNAME": "lo"} for rank in "01"]
    ranks = [run_script(corpus, script, env=environment) for environment in environments]
    first, second = (
        json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks
    )
    assert len(first) == len(second)
    assert sorted(index for batch in first + second for index in batch) == list(range(COUNT))


def test_a_running_loader_survives_a_fork_an_interrupt_and_exit(corpus):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
loader = fasttts.Loader(corpus, **options)
batches = iter(loader)
next(batches)
child = os.fork()
rest = [batch.indices for batch in batches]
if child != 0:
    os.wait()
print(rest, flush=True)
while child != 0:
    list(loader)
"""
    process = run_script(corpus, script, stderr=subprocess.DEVNULL)
    try:
        assert process.stdout.readline() == process.stdout.readline() != ""
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    finally:
        process.kill()


@pytest.mark.filterwarnings("ignore:Chunk|Reached EOF|Incomplete chunk")
def test_odd_wav_files_match_scipy_or_are_refused_by_name(data):
    wavfile = pytest.importorskip("scipy.io.wavfile")
    refusals = ("early-eof", "incomplete", "36bit", "45bit", "53bit", "5S-64bit")
    for path in sorted((data / "wav-formats").glob("*.wav")):
        if any(part in path.name for part in refusals):
            with pytest.raises(ValueError, match=path.name):
                fasttts.read_audio(path)
            continue
        found, rate = fasttts.read_audio(path)
        if "ulaw" in path.name:  # SciPy cannot read it, and Python's own table can.
            audioop = pytest.importorskip("audioop")
            linear = bytearray(audioop.ulaw2lin(path.read_bytes()[-10:-1], 2))
            assert torch.equal(found, torch.frombuffer(linear, dtype=torch.int16) / 32768)
            continue
        # One header has a wrong block size, and the same samples as its neighbour.
        stated, stored = wavfile.read(str(path).replace("-inconsistent", ""))
        expected = torch.tensor(stored.astype(float)).view(len(stored), -1).mean(1)
        if stored.dtype.kind != "f":
            expected = expected / 2 ** (8 * stored.itemsize - 1) - int(stored.dtype.kind == "u")
        assert rate == stated
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-7)


def test_real_clips_match_soundfile(data, speech):
    corpus = fasttts.Corpus(data / "ljspeech/metadata.csv", format="ljspeech")
    for batch in fasttts.Loader(corpus, sample_rate=22050, batch_seconds=40):
        for audio, length, index in zip(batch.audio, batch.lengths, batch.indices, strict=True):
            assert torch.equal(audio[:length], speech[index])
