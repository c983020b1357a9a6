"""Whole loops of cells, against PyTorch's own cells in float64."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import fasttts


def stepwise(cell, inputs, masks, attention=None):
    hidden = inputs.new_zeros(inputs.shape[1], cell.hidden_size)
    kept, context, states, alignments = hidden, hidden[:, :0], [], []
    if attention:
        keys, memory, lengths, to_query, v, filters, projection, normalize = attention
        context, history = torch.zeros_like(memory[:, 0]), torch.zeros_like(keys[..., :2].mT)
        valid = torch.arange(keys.shape[1]) < lengths[:, None]
    for step, given in enumerate(inputs):
        given = torch.cat([given, context], 1)
        is_gru = isinstance(cell, nn.GRUCell)
        fresh, kept = (cell(given, hidden), kept) if is_gru else cell(given, (hidden, kept))
        if "zoneout" in masks:
            fresh = torch.where(masks["zoneout"][step] == 1, hidden, fresh)
        hidden = fresh * masks["dropout"][step] if "dropout" in masks else fresh
        if attention:
            located = functional.conv1d(history, filters, padding="same").mT @ projection.T
            energies = (keys + located + (hidden @ to_query.T)[:, None]).tanh() @ v
            shares = valid * (energies.exp() if normalize == "softmax" else energies.sigmoid())
            alignments.append(shares / shares.sum(1, keepdim=True))
            context = (alignments[-1][..., None] * memory).sum(1)
            history = torch.stack([alignments[-1], history[:, 1] + alignments[-1]], 1)
        states.append(torch.cat([hidden, context], 1))
    return [torch.stack(each) for each in (states, alignments) if each]


def masks_for(kind, *shape):
    flags = (torch.rand(shape) < 0.3).float()
    return {"dropout": {kind: (1 - flags) * 1.25}, "zoneout": {kind: flags}, None: {}}[kind]


def with_gradients(outputs, variables):
    generator = torch.Generator().manual_seed(1)
    upstream = [torch.randn(each.shape, generator=generator).to(each) for each in outputs]
    return [*outputs, *torch.autograd.grad(outputs, variables, upstream)]


def require_close(found, expected, dtype):
    tolerance = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}[dtype]
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.cpu().double() - theirs).abs().max() <= tolerance * theirs.abs().max()


def wide(tensor):
    return tensor.detach().cpu().double().requires_grad_(tensor.requires_grad)


CASES = [
    (nn.LSTMCell, "dropout", 24, torch.float32),
    (nn.LSTMCell, "zoneout", 16, torch.float16),
    (nn.LSTMCell, None, 5, torch.float16),
    (nn.GRUCell, "zoneout", 7, torch.float32),
    (nn.GRUCell, "dropout", 16, torch.bfloat16),
]


@pytest.mark.parametrize(("kind", "mask", "units", "dtype"), CASES)
def test_a_cell_alone(device, kind, mask, units, dtype):
    cell, masks = kind(6, units).to(dtype), masks_for(mask, 5, 3, units)
    inputs = torch.randn(3, 5, 6).to(device, dtype).transpose(0, 1).requires_grad_()
    peer, given = copy.deepcopy(cell).double(), wide(inputs)
    expected = with_gradients(stepwise(peer, given, masks), [given, *peer.parameters()])

    moved = {name: each.to(device) for name, each in masks.items()}
    hidden = fasttts.unroll_cell(inputs, cell.to(device).parameters(), **moved)
    assert hidden.dtype == dtype
    require_close(with_gradients([hidden], [inputs, *cell.parameters()]), expected, dtype)


def attention_inputs(units, device, dtype=torch.float32):
    shapes = (5, 3, 6), (3, 11, 8), (3, 11, 16), (8, units), (8,), (3, 2, 5), (8, 3)
    return [(torch.randn(shape) / 2).to(device, dtype).requires_grad_() for shape in shapes]


def attend(cell, tensors, lengths, **options):
    inputs, keys, memory, *weights = tensors
    options |= dict(zip(("to_query", "v", "filters", "projection"), weights, strict=True))
    return fasttts.unroll_attention(inputs, cell.parameters(), keys, memory, lengths, **options)


@pytest.mark.parametrize(("kind", "mask", "units", "dtype"), CASES)
def test_a_cell_with_attention(device, kind, mask, units, dtype):
    cell, masks = kind(6 + 16, units).to(dtype), masks_for(mask, 5, 3, units)
    peer, normalize = copy.deepcopy(cell).double(), "sigmoid" if kind is nn.GRUCell else "softmax"
    tensors, lengths = attention_inputs(units, device, dtype), torch.tensor([11, 1, 6])
    given = [wide(each) for each in tensors]
    outputs = stepwise(peer, given[0], masks, (*given[1:3], lengths, *given[3:], normalize))
    expected = with_gradients(outputs, [*given, *peer.parameters()])

    with torch.no_grad():
        tensors[1][1, 1:] = tensors[2][2, 6:] = torch.nan
    moved = {name: each.to(device) for name, each in masks.items()}
    found = attend(cell.to(device), tensors, lengths.to(device), normalize=normalize, **moved)
    assert [each.dtype for each in found] == [dtype, torch.float32]
    require_close(with_gradients(found, [*tensors, *cell.parameters()]), expected, dtype)


def test_only_the_alignments_are_used_and_the_cell_is_frozen(device):
    cell, tensors = nn.LSTMCell(22, 8).to(device), attention_inputs(8, device)
    states, alignments = attend(cell, tensors, None)
    loss = alignments.square().sum()
    expected = torch.autograd.grad(loss + 0 * states.sum(), tensors[:2])
    loss = attend(cell.requires_grad_(False), tensors, None)[1].square().sum()
    torch.testing.assert_close(torch.autograd.grad(loss, tensors[:2]), expected, rtol=0, atol=0)


def test_threads_do_not_change_the_results():
    cell, inputs, found = nn.LSTMCell(4, 256), torch.randn(3, 8, 4), []
    was = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(fasttts.unroll_cell(inputs, cell.parameters()))
    finally:
        torch.set_num_threads(was)
    assert torch.equal(*found)


@pytest.mark.parametrize(
    ("cell", "shape", "options", "message"),
    [
        (nn.LSTMCell(4, 3, bias=False), (2, 2, 4), {}, "there are 2 parameters"),
        (nn.RNNCell(4, 3), (2, 2, 4), {}, r"must be \[4H, H\] or \[3H, H\]"),
        (nn.GRUCell(4, 3), (2, 2, 5), {}, "takes 4 channels, but is given 5"),
        (nn.GRUCell(4, 3), (0, 2, 4), {}, "the number of steps is 0"),
        (nn.GRUCell(4, 3), (2, 2, 4), {"dropout": torch.ones(2, 2, 4)}, "dropout has H = 4"),
        (nn.GRUCell(4, 3), (2, 2, 4), dict.fromkeys(["dropout", "zoneout"], 1), "not both"),
    ],
)
def test_a_wrong_argument_is_named(cell, shape, options, message):
    with pytest.raises(ValueError, match=message):
        fasttts.unroll_cell(torch.ones(shape), cell.parameters(), **options)
