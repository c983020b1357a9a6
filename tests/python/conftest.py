import os
from pathlib import Path

import pytest
import torch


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


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return torch.device("cpu") if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(scope="session")
def speech():
    """The first clips of LJ Speech, as float32 tensors."""
    soundfile = pytest.importorskip("soundfile")
    paths = sorted(Path(os.environ.get("FASTTTS_TEST_DATA", "")).glob("ljspeech/wavs/*.wav"))
    if not paths:
        pytest.skip("FASTTTS_TEST_DATA has no ljspeech/wavs")
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths]
