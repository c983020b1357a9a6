"""The package as users install it: built with no torch in sight, and used outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {"CUDAARCHS": "80"}
WITHOUT_CUDA = "--config-settings=cmake.define.FASTTTS_CUDA=OFF"


def run(*command, cwd=None, check=True, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT | variables, text=True, capture_output=True
    )
    assert (result.returncode == 0) == check, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of its own, with the files as they are now."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture
def python(tmp_path):
    venv.create(tmp_path / "env", with_pip=True, symlinks=True)
    return tmp_path / "env/bin/python"


def self_check(python):
    packages = str(Path(torch.__file__).parents[1])
    report = run(python, "-m", "fasttts", cwd=python.parent, PYTHONPATH=packages)
    assert " ok" in report
    return report


def test_a_wheel_built_from_the_source_distribution(checkout, python, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, checkout)
    run(python, "-m", "pip", "install", "--no-deps", *tmp_path.glob("*.whl"))
    assert ("sm_80" if shutil.which("nvcc") else "without nvcc") in self_check(python)
    assert {"py.typed", "_native.pyi"} <= {p.name for p in tmp_path.glob("env/**/fasttts/*")}


def test_a_git_url_without_cuda(checkout, python):
    run(python, "-m", "pip", "install", "--no-deps", WITHOUT_CUDA, f"git+file://{checkout}")
    assert "without nvcc" in self_check(python)


def test_a_missing_library_is_named(checkout, python):
    hidden = "--config-settings=cmake.define.CMAKE_IGNORE_PATH=/usr/include"
    install = (python, "-m", "pip", "install", "--no-deps", WITHOUT_CUDA, hidden, checkout)
    assert "install libhwy-dev" in " ".join(run(*install, check=False).split())
