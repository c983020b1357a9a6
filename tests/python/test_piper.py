"""Piper as its users train it: from its command line, and for long enough to learn."""

import dataclasses
import functools
import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import pytest
import torch

import catalog
import fasttts
import side
import steps
from fasttts._patch.rules import layers
from steps.toolkits import NARROW_PIPER

pytestmark = pytest.mark.slow

# Piper's wheel lacks its compiled search, so the stock run is given one.
STOCK = (
    "import runpy, stock, sys; stock.revive('piper');"
    " runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)
# Piper's export is written for the tracing exporter, which is not the default since PyTorch 2.9.
EXPORT = """
import functools, torch
from piper.train import export_onnx
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
export_onnx.main()
"""
LAUNCHERS = {"stock": ["-c", STOCK], "patched": ["-m", "fasttts", "run", "-m"]}


@pytest.fixture
def job():
    if catalog.speech() is None:
        pytest.skip("FASTTTS_TEST_DATA has no ljspeech")
    try:
        folder = catalog.folder_of("piper")
    except LookupError as lack:
        pytest.skip(str(lack))
    return steps.Job(folder, torch.device("cpu"), 2, 21, 40, narrow=True, speech=catalog.speech())


class CommandLine:
    def __init__(self, job, folder):
        self.job, self.folder = job, folder
        paths = [job.folder, Path(side.__file__).parent, *filter(None, [os.getenv("PYTHONPATH")])]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        self.environment |= {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}

    def run(self, kind, *arguments):
        command = [sys.executable, *LAUNCHERS[kind], *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def fit(self, kind, epochs, *more):
        """An epoch is two batches. It returns the checkpoint."""
        speech, root = self.job.speech, self.folder / f"{kind}-{epochs}"
        data = {"csv_path": speech / "metadata.csv", "audio_dir": speech / "wavs", "batch_size": 2}
        data |= {"voice_name": "lj", "espeak_voice": "en-us", "config_path": "voice.json"}
        data |= {"cache_dir": f"{kind}-cache"}
        trainer = {"accelerator": "cpu", "default_root_dir": root, "max_epochs": epochs}
        trainer |= {"limit_train_batches": 2, "limit_val_batches": 0, "log_every_n_steps": 1}
        trainer |= {"logger": "CSVLogger", "logger.save_dir": root}
        groups = {"data": data, "trainer": trainer, "model": NARROW_PIPER | {"mos_metric": "none"}}
        options = [f"--{group}.{k}={v}" for group, each in groups.items() for k, v in each.items()]
        self.run(kind, "piper.train", "fit", "--seed_everything=0", *options, *more)
        (checkpoint,) = root.rglob("last.ckpt")
        return checkpoint

    def export(self, kind, checkpoint):
        voice = self.folder / f"{kind}.onnx"
        options = "--checkpoint", checkpoint, "--output-file", voice
        (self.folder / "export_voice.py").write_text(EXPORT)
        self.run(kind, "export_voice", *options)
        return voice

    def speak(self, voice):
        """With Piper's own program, which needs neither PyTorch nor FastTTS."""
        audio = voice.with_suffix(".wav")
        shutil.copy(self.folder / "voice.json", f"{voice}.json")
        options = "-m", voice, "-f", audio
        quiet = "--noise-scale=0", "--noise-w-scale=0"
        self.run("stock", "piper", *options, *quiet, "--", "Printing differs from most arts.")
        with wave.open(str(audio)) as file:
            assert file.getframerate() == 22050
        return steps.read_clip(audio)


def state_of(checkpoint):
    return torch.load(checkpoint, weights_only=False, mmap=True)


def test_it_trains_resumes_and_exports_a_voice(job, tmp_path):
    pytest.importorskip("jsonargparse")
    piper = CommandLine(job, tmp_path)
    first = {kind: piper.fit(kind, 1) for kind in LAUNCHERS}
    for kind, other in (("stock", "patched"), ("patched", "stock")):
        resumed = piper.fit(kind, 2, "--ckpt_path", first[other])
        before, after = state_of(first[other]), state_of(resumed)
        assert list(after["state_dict"]) == list(before["state_dict"])
        # A run that began again would have started epoch 0, and logged its steps.
        (log,) = (tmp_path / f"{kind}-2").rglob("metrics.csv")
        assert len(log.read_text().splitlines()) == 1 + 2
        for optimizer in after["optimizer_states"]:
            assert {each["step"].item() for each in optimizer["state"].values()} == {4}
        # Two steps of Adam move a weight, but by little more than twice the learning rate.
        weights = before["state_dict"].items()
        moved = torch.stack([(after["state_dict"][k] - old).abs().max() for k, old in weights])
        assert 1e-4 < moved.max() < 1e-3
    expected, found = (piper.speak(piper.export(kind, resumed)) for kind in LAUNCHERS)
    assert len(expected) > 22050 / 4
    assert expected.std() > 1e-3
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-3)


def test_it_converges_as_the_stock_trainer_does(job):
    """A seed sets the first weights, the noise and the dropout."""

    every_rule = functools.partial(fasttts.patch, add="channels_last")

    def curves(patched, seed):
        each = dataclasses.replace(job, batches=12, rate=2e-4, seed=seed)
        with side.started("piper", each, patched, every_rule if patched else None) as call:
            losses = torch.tensor(call(side.train, 200).result())
            if patched:
                served = {place.rule for place in call(side.places).result() if place.calls >= 199}
                assert served >= {"search", "mel", "attention", "splines", "slicing", "optimizer"}
                assert served >= {rule.name for rule in layers.RULES}
        # The generator's loss and the discriminator's, as means of 20 steps.
        return losses.T.reshape(2, 10, 20).mean(2)

    stock, other_seed, patched = curves(False, 0), curves(False, 1), curves(True, 0)
    print(stock, other_seed, patched, sep="\n")
    for generator, discriminator in (stock, other_seed, patched):
        assert generator[-1] < 0.7 * generator[0]
        assert discriminator[-1] < 0.7 * discriminator[0]
    assert ((patched - stock).norm(dim=1) <= (other_seed - stock).norm(dim=1)).all()
