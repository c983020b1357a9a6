"""The operators, FLOPs and bytes that `diagnose` reports are a GPU's, with or without one."""

import functools

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import fasttts
from operations import OPERATIONS, operator_calls


def counts(step):
    report = fasttts.diagnose(step, steps=1)
    return report.operators, report.flops, report.bytes_moved


def test_operators_leave_out_views_and_include_backward(device):
    x = torch.randn(3, device=device)
    assert fasttts.diagnose(lambda: (x + 1).view(3, 1).t().exp()).operators == 2
    leaf = x.clone().requires_grad_()
    assert fasttts.diagnose(lambda: torch.autograd.grad(leaf.exp(), leaf, x)).operators == 2
    report = fasttts.diagnose(lambda: [x + 1 for _ in range(2000)], steps=1)
    assert (report.cause, report.operators) == ("operators", 2000)


def test_bytes_are_the_inputs_and_outputs(device):
    x, row = torch.ones(10, 10, device=device), torch.ones(10, device=device).half()
    assert counts(lambda: x + row.expand(10, 10)) == (1, 0, 400 + 20 + 400)
    assert counts(lambda: x.mul_(1)) == (1, 0, 400 + 400)
    assert counts(lambda: torch.zeros_like(x)) == (1, 0, 400)
    assert counts(lambda: torch._foreach_neg_([x, row])) == (1, 0, 2 * 420)


@pytest.mark.parametrize("layer", [nn.Linear, nn.Conv1d, nn.ConvTranspose1d])
def test_flops_equal_pytorchs_count(device, layer):
    model = (layer(7, 5) if layer is nn.Linear else layer(6, 4, 3, 2)).to(device)
    x = torch.randn(2, 6, 7, device=device, requires_grad=True)

    def step():
        (model(x).mT @ model(x)).sum().backward()

    with FlopCounterMode(display=False) as peer:
        step()
    assert counts(step)[1] == peer.get_total_flops() > 0


def test_a_grouped_convolution_takes_as_many_flops_for_each_gradient(device):
    model = nn.Conv1d(6, 6, 3, groups=6, device=device)
    x = torch.randn(2, 6, 7, device=device, requires_grad=True)
    assert counts(lambda: model(x).sum().backward())[1] == 3 * 2 * (2 * 6 * 5) * 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4, bias=False)

    def forward(self, x):
        return self.layer(x).exp()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(), Block())

    def forward(self, x):
        return self.blocks(x).tanh()


def test_work_is_by_module_and_the_backward_pass_follows_the_forward_one(device):
    model, x = Network().to(device), torch.randn(3, 4, device=device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def step():
        loss = model(x).sum()
        found = torch.autograd.grad(loss, list(model.parameters()))
        for parameter, gradient in zip(model.parameters(), found, strict=True):
            parameter.grad = gradient
        optimizer.step()

    report = fasttts.diagnose(step)
    assert [module[:3] for module in report.modules] == [
        ("Block", 4 + 5, 5 * 2 * 3 * 4 * 4),
        ("Network", 1 + 1, 0),
        ("step", 2, 0),
        ("SGD", 1, 0),
    ]
    assert sum(module.bytes_moved for module in report.modules) == report.bytes_moved
    assert "Block" in str(report)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm = nn.GRUCell(4, 6), nn.LSTMCell(6, 5)

    def forward(self, frames):
        hidden, state = frames.new_zeros(3, 6), (frames.new_zeros(3, 5),) * 2
        for frame in frames:
            hidden = self.gru(frame, hidden)
            state = self.lstm(nn.functional.dropout(hidden, 0.1), state)
        return state[0]


def recurrent_step(device, make_optimizer):
    torch.manual_seed(0)
    model, frames = Recurrent().to(device), torch.randn(5, 3, 4, device=device)
    optimizer = make_optimizer(model.parameters())

    def step():
        optimizer.zero_grad()
        model(frames).sum().backward()
        optimizer.step()

    return step, model


@pytest.mark.parametrize(
    "optimizer",
    [torch.optim.AdamW, torch.optim.NAdam, lambda given: torch.optim.Adam(given, foreach=False)],
)
def test_cells_dropout_and_optimizers_count_the_same_with_no_gpu(gpu, optimizer):
    real, supposed = (
        fasttts.diagnose(recurrent_step(device, optimizer)[0]) for device in (gpu, "cpu")
    )
    assert (real.on_gpu, supposed.on_gpu) == (True, False)
    assert [row[:3] for row in supposed.modules] == [row[:3] for row in real.modules]


def test_counting_as_a_gpu_would_leaves_the_training_as_it_was():
    step, counted = recurrent_step("cpu", torch.optim.RAdam)
    fasttts.diagnose(step)
    step, plain = recurrent_step("cpu", torch.optim.RAdam)
    for _ in range(7):
        step()
    torch.testing.assert_close(counted.state_dict(), plain.state_dict(), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM, nn.RNN])
def test_recurrent_layers_are_one_operator_each_way(layer):
    model, x = layer(4, 6, 2, bidirectional=True), torch.randn(50, 3, 4)
    matrices = sum(weight.numel() for weight in model.parameters() if weight.dim() == 2)

    def step():
        output = model(x)[0]
        torch.autograd.grad(output, list(model.parameters()), output)

    # One more makes the first state.
    assert counts(step)[:2] == (3 + (layer is nn.LSTM), 3 * 2 * 150 * matrices)


def assert_launches_are_counted(emulator, step):
    step()
    assert counts(step)[0] == len(emulator.launches_of(step))


@pytest.mark.parametrize("name", OPERATIONS)
def test_our_operators_count_as_their_launches(emulator, name):
    for operator, given in operator_calls(name, "cuda"):
        assert_launches_are_counted(emulator, functools.partial(operator, *given))


@pytest.mark.parametrize("channels", [32, 40, 160])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_attention_counts_a_launch_for_packing_only_where_it_packs(emulator, channels, dtype):
    q = torch.randn(1, 2, 5, channels, device="cuda", dtype=dtype)
    assert_launches_are_counted(emulator, lambda: fasttts.relative_attention(q, q, q))


@pytest.mark.parametrize("count", [1, 250, 251])
def test_clipping_counts_a_launch_for_each_list(emulator, count):
    parameters = [torch.ones(2, device="cuda", requires_grad=True) for _ in range(count)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    assert_launches_are_counted(emulator, lambda: fasttts.grad_norm(parameters))
    assert_launches_are_counted(emulator, lambda: fasttts.clip_grad_norm_(parameters, 1))


def test_our_flops_are_those_of_the_plain_formulas():
    q, mean = torch.randn(2, 2, 9, 8, requires_grad=True), torch.randn(2, 2, 5)
    pairs = [
        (lambda: fasttts.relative_attention(q, q, q), lambda: (q @ q.mT).softmax(-1) @ q),
        (lambda: fasttts.gaussian_scores(q[..., 0], mean), lambda: q[..., 0].mT @ mean),
    ]
    for pair in pairs:
        ours, plain = (counts(lambda f=f: f().sum().backward())[1] for f in pair)
        assert ours == plain > 0
