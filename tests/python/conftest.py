import os
import sys
from pathlib import Path

import pytest
import torch

import steps
from forks import forks  # noqa: F401

# It is loaded only under `./run emulate`.
EMULATOR = sys.modules.get("emulated_torch._back_end")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test by the fixtures that it uses, so that `-m` can choose where it runs."""
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {})
        if "gpu" in item.fixturenames or chosen.get("device") == "gpu":
            item.add_marker("gpu")
        if "emulator" in item.fixturenames:
            item.add_marker("emulator")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def gpu():
    """`./run gpu-check` sets FASTTTS_REQUIRE_GPU, so that there a skip is a failure."""
    if not torch.cuda.is_available():
        (pytest.fail if "FASTTTS_REQUIRE_GPU" in os.environ else pytest.skip)("no GPU")
    return torch.device("cuda", torch.cuda.current_device())


@pytest.fixture
def other_gpu(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    return torch.device("cuda", (gpu.index + 1) % torch.cuda.device_count())


@pytest.fixture
def emulator(gpu):
    if EMULATOR is None:
        pytest.skip("needs the emulator: run it with ./run emulate -m pytest")
    return EMULATOR


@pytest.fixture
def needs_card():
    """A function that skips the test on the emulator, and takes the reason."""
    return lambda reason: EMULATOR and pytest.skip(f"needs a real GPU: {reason}")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return torch.device("cpu") if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(scope="session")
def speech():
    """The first clips of LJ Speech, as float32 tensors."""
    paths = sorted(Path(os.environ.get("FASTTTS_TEST_DATA", "")).glob("ljspeech/wavs/*.wav"))
    if not paths:
        pytest.skip("FASTTTS_TEST_DATA has no ljspeech/wavs")
    return [steps.read_clip(path) for path in paths]
