"""Each fault is planted in the product, and an ordinary test must then fail on the emulator."""

import os
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

import test_torch
from fasttts import _calling, _failures

WRONG = "not equal|freed memory"
LOADER_TEST = "test_a_gpu_is_fed_with_no_host_wait_even_during_a_capture"


@pytest.fixture
def plant(emulator, monkeypatch):
    """Replaces members of `torch._C`, for the module that calls our kernels and no other."""

    def replace(**members):
        compiled = types.SimpleNamespace(**vars(torch._C) | members)
        faulty = types.SimpleNamespace(**vars(torch) | {"_C": compiled})
        monkeypatch.setattr(_calling, "torch", faulty)
        # A misplaced kernel leaves its status unwritten, and that garbage would be reported later.
        monkeypatch.setattr(_failures, "report", lambda *_: None)

    yield replace
    # Work that is still queued on the wrong stream would otherwise fail a later test.
    for device in range(torch.cuda.device_count()):
        while not drains(device):
            pass


def drains(device):
    try:
        torch.cuda.synchronize(device)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("name", ["align", "mel", "attention"])
def test_passing_the_wrong_stream(plant, gpu, name):
    plant(_cuda_getCurrentRawStream=lambda gpu: torch.cuda.default_stream(gpu).cuda_stream)
    with pytest.raises((AssertionError, RuntimeError), match=WRONG):
        test_torch.test_a_side_stream_with_no_host_wait(gpu, name)


def test_dropping_the_device_guard(plant, gpu, other_gpu):
    class EveryDevice:
        def __eq__(self, _):
            return True

    plant(_cuda_getDevice=EveryDevice)
    # The work still runs on the right stream, but leaves the wrong GPU as the current one.
    with pytest.raises(AssertionError, match="assert 1 == 0"):
        test_torch.test_a_gpu_that_is_not_the_current_one(gpu, other_gpu, "align")


def test_reusing_a_staging_slot_early(emulator):
    fault = Path(emulator.__file__).parents[1] / "libearly_release.so"
    test = f"{Path(__file__).with_name('test_data.py')}::{LOADER_TEST}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    found = subprocess.run(
        command, env=os.environ | {"LD_PRELOAD": str(fault)}, capture_output=True
    )
    assert b"1 failed" in found.stdout
    assert b"not equal" in found.stdout
