"""`fasttts-align` and `fasttts-features`, which run the C++ programs inside the Python module."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from fasttts import _native, _programs

pytestmark = pytest.mark.skipif(not _native.has_programs, reason="the programs are not built")


def command(name, *arguments, then=""):
    script = f"import sys, fasttts._programs as p\nsys.argv[0] = 'fasttts-{name}'\n"
    return [
        sys.executable,
        "-c",
        f"{script}status = p.{name}()\n{then}\nsys.exit(status)",
        *arguments,
    ]


def run(*arguments, **options):
    return subprocess.run(command(*arguments, **options), capture_output=True, errors="replace")


def test_they_agree_on_a_corpus_whose_path_is_not_utf8(tmp_path):
    out = tmp_path / os.fsdecode(b"caf\xe9 voice")
    no_torch = "assert 'torch' not in sys.modules"
    aligned = run("align", "--cpu", "--out", out, then=no_torch)
    assert aligned.returncode == 0, aligned.stderr
    assert "Mean boundary error: " in aligned.stdout

    corpus = "--corpus", out / "synthetic/metadata.csv", "--format", "ljspeech"
    extracted = run("features", *corpus, "--recipe", "tacotron2", "--out", out, then=no_torch)
    assert extracted.returncode == 0, extracted.stderr
    clips = [json.loads(line) for line in (out / "durations.jsonl").read_text().splitlines()]
    assert clips
    for clip in clips:
        assert np.load(out / "mel" / f"{clip['id']}.npy").shape == (sum(clip["durations"]), 80)


@pytest.mark.parametrize("name", ["align", "features"])
def test_help_and_errors(name):
    helped = run(name, "--help")
    assert helped.returncode == 0
    assert f"fasttts-{name} [OPTIONS]" in helped.stdout
    recipe = ["--recipe", "vits"] * (name == "features")
    failed = run(name, "--corpus", "absent.csv", *recipe)
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith("Error: ")
    assert "absent.csv" in failed.stderr.splitlines()[-1]


def test_an_interrupt_ends_the_program(tmp_path):
    with subprocess.Popen(
        command("align", "--cpu", "--out", tmp_path),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith(b"Aligning")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        assert b"KeyboardInterrupt" not in process.stderr.read()


def test_a_build_without_them_names_the_packages(monkeypatch):
    monkeypatch.setattr(_native, "has_programs", False)
    with pytest.raises(SystemExit, match="apt-get install libcli11-dev"):
        _programs.align()
