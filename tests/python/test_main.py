import platform
import sys

import torch

import fasttts
from fasttts import __main__, _about, _native


def test_it_describes_the_build_and_passes(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fasttts"])
    assert __main__.main() == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith(f"FastTTS {fasttts.__version__}")
    facts = {name: fact.strip() for name, _, fact in (line.partition(":") for line in lines)}
    assert facts["SIMD target"] == _native.simd_target()
    assert facts["Python"].startswith(platform.python_version())
    assert facts["CUDA of PyTorch"] == (torch.version.cuda or "none")
    assert all(facts[name] for name in ("CUDA architectures", "GPU", "NVIDIA driver"))
    assert sum(line.endswith(" ok") for line in lines) >= len(__main__.CHECKS)


def test_it_names_every_gpu(gpu):
    named = _about.facts()["GPU"]
    assert named.count(" (sm_") == torch.cuda.device_count()
    assert torch.cuda.get_device_name(gpu) in named


def test_it_gives_the_version_of_the_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert _about.facts()["NVIDIA driver"] == "none found"
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 570.86.15\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert _about.facts()["NVIDIA driver"] == "570.86.15"


def test_it_notices_a_wrong_kernel(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fasttts"])
    monkeypatch.setattr(_native, "dense_path", lambda *given: torch.from_dlpack(given[-1]).zero_())
    assert __main__.main() == 1
    assert "FAILED" in capsys.readouterr().out
