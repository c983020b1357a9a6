"""Attention uses TF32 exactly when PyTorch's own products may. The Gaussian scores then allow it,
but cuBLAS may keep to float32 for a small product, which the emulator's cuBLAS never does."""

import subprocess
import sys

import pytest
import torch

import fasttts
from conftest import EMULATOR
from fasttts._precision import allows_tf32
from fasttts._self_check import CHECKS
from test_patch_attention import batch, counts, models


@pytest.fixture
def tf32(gpu):
    """A function that turns the setting on or off."""
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs sm_80")
    before = torch.get_float32_matmul_precision()
    yield lambda is_on: torch.set_float32_matmul_precision("high" if is_on else "highest")
    torch.set_float32_matmul_precision(before)


def relative(q, k, v):
    return fasttts.relative_attention(q, k, v, rel_keys=k[0, 0, :9])


def xl(q, k, v):
    return fasttts.xl_attention(q, k, v, torch.cat([k[0], v[0, :, 1:]], 1))


def gaussian(frames, mean, log_std):
    return fasttts.gaussian_scores(frames[0], mean[0], log_std[0] / 4)


def leaves(device):
    values = torch.randn(3, 1, 2, 20, 32, generator=torch.Generator().manual_seed(0))
    return [each.to(device).requires_grad_() for each in values]


def outcome(function, inputs, between=lambda: None):
    """The output and the gradients. `between` is called between the two passes."""
    output = function(*inputs)
    between()
    upstream = torch.arange(output.numel()).cos().view(output.shape).to(output)
    found = output, *torch.autograd.grad(output, inputs, upstream)
    return [each.detach().cpu() for each in found]


def errors(found, expected):
    return [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]


def are_equal(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("function", [relative, xl, gaussian])
def test_the_error_follows_the_setting(function, gpu, tf32):
    tf32(False)
    full, on_cpu = outcome(function, leaves(gpu)), outcome(function, leaves("cpu"))
    assert max(errors(full, on_cpu)) < 5e-6
    tf32(True)
    least = 0 if function is gaussian and EMULATOR is None else 2e-5
    assert all(least <= error < 3e-3 for error in errors(outcome(function, leaves(gpu)), full))
    assert are_equal(outcome(function, leaves("cpu")), on_cpu)
    tf32(False)
    assert are_equal(outcome(function, leaves(gpu)), full)


@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.parametrize("function", [relative, xl])
def test_attention_keeps_the_precision_of_its_forward_pass(function, is_on, gpu, tf32):
    tf32(is_on)
    expected = outcome(function, leaves(gpu))
    assert are_equal(outcome(function, leaves(gpu), lambda: tf32(not is_on)), expected)


def test_gaussian_align_follows_the_setting(gpu, tf32, emulator):
    """The second token's mean is nearer to the middle frame, by less than TF32 can tell."""
    frames = torch.ones(1, 64, 3, device=gpu)
    mean = torch.tensor([0.5, 0.5 + 2**-13], device=gpu).expand(1, 64, 2)
    for is_on, durations in ((False, [1, 2]), (True, [2, 1])):
        tf32(is_on)
        assert fasttts.gaussian_align(frames, mean).durations[0].tolist() == durations


@pytest.mark.parametrize("function", [relative, xl, gaussian])
def test_compiled_code_follows_the_setting(function, gpu, tf32):
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for is_on in (False, True):
        tf32(is_on)
        assert are_equal(outcome(compiled, leaves(gpu)), outcome(function, leaves(gpu)))


def test_checks_are_made_without_it(forks, gpu, tf32):
    tf32(True)
    CHECKS["gaussian_scores"](gpu)
    _, patched = models(forks, gpu)
    patched(*batch(gpu))
    assert counts(forks) == (2, 0), forks.report
    assert allows_tf32()


SETTINGS = """
import torch
from fasttts._precision import allows_tf32, without_tf32

matmul = torch.backends.cuda.matmul
compiled = torch.compile(lambda x: x + allows_tf32(), backend="eager", fullgraph=True)

def expect(is_on):
    assert allows_tf32() == is_on == bool(compiled(torch.zeros(())))

def expect_on():
    expect(True)
    with without_tf32():
        expect(False)
    expect(True)

expect(False)
if hasattr(torch.backends, "fp32_precision"):
    torch.backends.fp32_precision = "tf32"
    expect_on()
    torch.backends.fp32_precision = "none"
    matmul.fp32_precision = "ieee"
    expect(False)
    matmul.fp32_precision = "tf32"
    expect_on()
matmul.allow_tf32 = True
expect_on()
matmul.allow_tf32 = False
expect(False)
torch.set_float32_matmul_precision("medium")
expect_on()
if hasattr(torch.backends, "fp32_precision"):
    matmul.fp32_precision = "ieee"
    expect(False)
"""


def test_every_way_to_change_the_setting():
    """It takes a process of its own, since PyTorch cannot undo a mix of the old and new ways."""
    subprocess.run([sys.executable, "-c", SETTINGS], check=True)
