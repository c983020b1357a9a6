"""The rule "uploads", on small forks."""

from unittest import mock

import pytest
import torch

import fasttts
from public import needs_torchscript

HEAD = """
import torch
import torch as th
from torch import nn, ones

def triangle(size):
    return torch.ones(size, size).tril()
"""


def fork(expression):
    return f"{HEAD}\ndef step(x):\n    return {expression}\n"


def seeded(function, *arguments):
    torch.manual_seed(3)
    return function(*arguments)


@pytest.mark.parametrize(
    "expression",
    [
        "torch.zeros(x.size(0), 2).to(device=x.device, dtype=x.dtype)",
        "th.full((2,), 0.1, dtype=th.float16).to(x)",
        "ones(*x.shape).type_as(x)",
        "torch.arange(1, 7, 2).to(x.device, x.dtype)",
        "torch.FloatTensor([[range(1, 4)]]).to(x.device)",
        "torch.empty(3, 1).uniform_(0.8, 1.2).to(x.device)",
        "torch.rand(3, generator=torch.Generator().manual_seed(1)).to(x)",
        "triangle(x.size(1)).type_as(x)",
        "torch.tensor([0.5], device=x.device, requires_grad=True)",
        "torch.tensor(3, device=x.device)",
    ],
)
def test_an_upload_gives_the_same_tensor_with_no_wait(forks, device, expression):
    stock, patched = forks.both(fork(expression))
    x = torch.ones(2, 3, dtype=torch.float64, device=device)
    found, expected = seeded(patched.step, x), seeded(stock.step, x)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert (found.requires_grad, found.is_leaf) == (expected.requires_grad, expected.is_leaf)
    assert forks.place("step", "uploads").calls == 1
    assert fasttts.diagnose(lambda: stock.step(x), steps=1).host_reads == 1
    assert fasttts.diagnose(lambda: patched.step(x), steps=1).host_reads == 0


@needs_torchscript
def test_noise_is_drawn_by_the_trainers_own_call(forks, device):
    patched, x = forks.patched(fork("torch.randn(2, 5).to(x)")), torch.ones(1, device=device)
    with mock.patch("torch.randn", wraps=torch.randn) as randn:
        patched.step(x)
        patched.step(torch.float64)
        torch.jit.trace(lambda x: x + patched.step(x), x, check_trace=False)
    assert [call.kwargs for call in randn.call_args_list] == [{"device": x.device}, {}, {}]
    place = forks.place("step")
    assert (place.calls, place.own_calls) == (1, 1)


def test_a_tensor_that_requires_gradients_is_still_made_on_the_host(forks, device):
    stock, patched = forks.both(fork("torch.ones(2, requires_grad=True).to(x.device)"))
    x = torch.ones(1, device=device)
    assert patched.step(x).is_leaf == stock.step(x).is_leaf == (device.type == "cpu")
    assert forks.place("step").calls == 0


def test_initial_weights_come_from_the_hosts_generator(forks, device):
    text = f"""{HEAD}
def noise(device):
    return torch.randn(4).to(device)

class Model(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.first = nn.Parameter(torch.randn(4).to(device))
        self.second = nn.Parameter(noise(device))

    def shuffle(self, device):
        self.first.data.copy_(torch.rand(4).to(device))
        self.second.data = torch.rand(4).to(device)
"""
    weights = []
    for module in forks.both(text):
        with (
            mock.patch("torch.randn", wraps=torch.randn) as randn,
            mock.patch("torch.rand", wraps=torch.rand) as rand,
        ):
            model = seeded(module.Model, device)
            weights.append([each.clone() for each in model.parameters()])
            model.shuffle(device)
            weights[-1] += model.parameters()
        assert [call.kwargs for call in randn.call_args_list + rand.call_args_list] == [{}] * 4
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    "expression", ["torch.ones(2).to(x.dtype)", "torch.ones(2).to('cpu')", "x.exp().to(x.device)"]
)
def test_what_is_no_upload_is_not_reported(forks, expression):
    forks.patched(fork(expression))
    assert not [place for place in forks.report.places if place.rule == "uploads"]


@pytest.mark.parametrize("how", ["compile", pytest.param("script", marks=needs_torchscript)])
def test_edited_code_can_be_scripted_and_compiled(forks, how):
    body = "x + torch.ones(3).to(x.device) + triangle(x.size(0)).to(x)[1]"
    text = fork(f"{body} + torch.tensor(2.0, device=x.device)").replace("(size):", "(size: int):")
    step, x = forks.patched(text).step, torch.zeros(3)
    if how == "compile":
        step = torch.compile(step, backend="eager", fullgraph=True)
    else:
        step = torch.jit.script(step)
    assert step(x).tolist() == [4, 4, 3]


def test_a_function_in_which_another_rule_replaces_one_expression(forks):
    pytest.importorskip("torchaudio")
    patched = forks.patched("""
        import torch
        import torchaudio

        front = torchaudio.transforms.Spectrogram(64)

        def step(wave):
            return front(wave) * torch.FloatTensor([2]).to(wave)
        """)
    patched.step(torch.randn(2, 900))
    assert [forks.place("step", rule).calls for rule in ("mel", "uploads")] == [1, 1]


def test_a_module_that_each_step_makes_for_a_device(forks, device):
    stock, patched = forks.both("""
        import torch

        class Bank(torch.nn.Module):
            def __init__(self, device):
                super().__init__()
                taps, noise = torch.arange(4).float().to(device), torch.randn(4).to(device)
                self.register_buffer("taps", taps + noise)
        """)
    assert torch.equal(seeded(patched.Bank, device).taps, seeded(stock.Bank, device).taps)
    assert forks.place("Bank.__init__", "uploads").calls == 2
