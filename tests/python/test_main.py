import sys

import torch

import fasttts
from fasttts import __main__, _native


def test_it_describes_the_build_and_passes(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fasttts"])
    assert __main__.main() == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith(f"FastTTS {fasttts.__version__}")
    assert [line.split(":")[0] for line in lines[1:4]] == [
        "SIMD target",
        "CUDA architectures",
        "GPU",
    ]
    assert sum(line.endswith(" ok") for line in lines) >= len(__main__.CHECKS)


def test_it_notices_a_wrong_kernel(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fasttts"])
    monkeypatch.setattr(_native, "dense_path", lambda *given: torch.from_dlpack(given[-1]).zero_())
    assert __main__.main() == 1
    assert "FAILED" in capsys.readouterr().out
