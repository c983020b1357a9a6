"""examples/train_aligner, as users run it."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
import torch

import fasttts
from test_data import write_wav

PROGRAM = Path(fasttts.__file__).parents[2] / "bin/train_aligner"
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="train_aligner is not built")


def command(out, *flags):
    return [PROGRAM, "--out", out, "--batch-seconds", "20", *map(str, flags)]


def run(out, *flags):
    return subprocess.run(command(out, *flags), capture_output=True, text=True, timeout=300)


def losses_of(result):
    assert result.returncode == 0, result.stderr
    return [float(loss) for loss in re.findall(r"loss ([^\s,]+)", result.stdout)]


@pytest.mark.parametrize("flags", [(), ("--cpu", "--ranks", 2)])
def test_killed_and_resumed_it_ends_with_the_same_bits(tmp_path, flags):
    flags = *flags, "--steps", 60, "--save-every", 3, "--log-every", 1
    whole = run(tmp_path / "whole", *flags)
    if "need a build with Gloo" in whole.stderr:
        pytest.skip("it was built without Gloo")
    assert losses_of(whole)[-1] < losses_of(whole)[0]
    for step in (5, 17):
        with subprocess.Popen(command(tmp_path / "cut", *flags), stdout=subprocess.PIPE) as process:
            next(line for line in process.stdout if int(re.findall(rb"\d+", line)[0]) >= step)
            process.kill()
            process.stdout.read()  # It ends once every rank has gone.
    assert re.search(r"Resuming .* after step [1-5]\d", run(tmp_path / "cut", *flags).stderr)
    first, second = ((tmp_path / name / "checkpoint").read_bytes() for name in ("whole", "cut"))
    assert first == second


def test_its_loss_falls_on_speech(speech, tmp_path):
    corpus = Path(os.environ["FASTTTS_TEST_DATA"], "ljspeech/metadata.csv")
    losses = losses_of(run(tmp_path, "--corpus", corpus, "--steps", 100, "--trace"))
    assert losses[-1] < losses[0] - 0.4
    events = json.loads((tmp_path / "trace-0.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {"data", "compute", "all-reduce", "other"}


def test_version_1_is_read_and_anything_else_is_refused_and_kept(tmp_path):
    body = b"7\nfasttts-loader 1 0 2 0 0.\n" + struct.pack("<f", 0.25) * 250080
    digest = 0xCBF29CE484222325
    for byte in body:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    good = f"fasttts-aligner 1 {digest}\n".encode() + body
    for contents, message in (
        (good.replace(b"aligner 1", b"aligner 2"), "has version 2"),
        (good[:-1], "is cut short or damaged"),
        (good[:-1] + b"!", "is cut short or damaged"),
        (good.replace(b"\n7\n", b"\n3\n"), "is cut short or damaged"),
        (b"", "is not this trainer's checkpoint"),
    ):
        (tmp_path / "checkpoint").write_bytes(contents)
        result = run(tmp_path, "--steps", 8)
        assert result.returncode == 1
        assert message in result.stderr
        assert (tmp_path / "checkpoint").read_bytes() == contents
    (tmp_path / "checkpoint").write_bytes(good)
    assert run(tmp_path, "--steps", 8).stdout.startswith("step 8: ")


def test_an_error_on_a_rank_ends_them_all(tmp_path):
    result = run(tmp_path, "--cpu", "--ranks", 2, "--corpus", tmp_path / "absent.csv")
    assert result.returncode == 1
    assert "absent.csv" in result.stderr or "Gloo" in result.stderr


def test_texts_that_are_all_too_long_are_an_error(tmp_path):
    run(tmp_path, "--steps", 1)
    (corpus := tmp_path / "synthetic/long.csv").write_text("chords-1|" + "ab" * 500)
    result = run(tmp_path / "long", "--corpus", corpus, "--format", "ljspeech")
    assert result.returncode == 1
    assert "no clip of a step can be aligned" in result.stderr


def test_another_budget_is_taken_after_an_epoch_and_within_one_only_on_request(tmp_path):
    for index in range(4):
        write_wav(tmp_path / f"{index}.wav", torch.arange(4000, dtype=torch.int16))
    (tmp_path / "list").write_text("".join(f"{index}.wav|ab c\n" for index in range(4)))

    def train(out, seconds, steps, *flags):
        given = "--corpus", tmp_path / "list", "--batch-seconds", seconds, "--steps", steps
        arguments = [PROGRAM, "--cpu", "--out", tmp_path / out, *map(str, given), *flags]
        return subprocess.run(arguments, capture_output=True, text=True, timeout=300)

    for out, steps in (("whole", 2), ("half", 1)):  # An epoch has two steps.
        assert losses_of(train(out, 1, steps))
    assert losses_of(train("whole", 2, 3))
    assert "add --next-epoch" in train("half", 2, 3).stderr
    assert losses_of(train("half", 2, 3, "--next-epoch"))
