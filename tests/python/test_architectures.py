"""Which GPUs a build from source compiles for, when nvidia-smi gives various reports."""

import os
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake/Architectures.cmake"
ALL = "75-real;80-real;86-real;90-real;100;120"


@pytest.mark.parametrize(
    ("toolkit", "nvidia_smi", "expected"),
    [
        ("13.0", "echo 9.0", "90"),
        ("13.0", "echo 8.9", "86"),
        ("13.0", "echo 12.0; echo 8.6; echo 8.6; echo 10.3", "86;100;120"),
        ("13.0", "echo 6.1; echo 8.0", "80"),
        ("13.0", "echo 7.0", ALL),
        ("12.4", "echo 7.0", "70"),
        ("12.4", "echo 12.0", "90"),
        ("12.4", "echo No devices were found; exit 6", "70-real;75-real;80-real;86-real;90"),
        ("13.0", "echo 'NVML library version: 580.9'; exit 18", ALL),
        ("13.0", "echo '[N/A]'", ALL),
        ("13.0", "exit 127", ALL),
    ],
)
def test_the_default(toolkit, nvidia_smi, expected, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "choose.cmake").write_text(
        f'include("{MODULE}")\nfasttts_default_architectures(chosen)\nmessage("${{chosen}}")\n'
    )
    result = subprocess.run(
        ["cmake", f"-DCMAKE_CUDA_COMPILER_VERSION={toolkit}", "-P", tmp_path / "choose.cmake"],
        env=os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.strip()) == (0, expected)
