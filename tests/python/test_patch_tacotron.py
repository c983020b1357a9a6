"""The rule "tacotron", on small decoders that have the checkpoint keys of the real ones."""

import copy
import io
import warnings

import pytest
import torch

import fasttts

MASKED = """
import torch
from torch import nn

def padding_mask(counts):
    return torch.arange(counts.max().item(), device=counts.device) >= counts[:, None]

class Where(nn.Module):
    def __init__(self):
        super().__init__()
        self.location_conv = nn.Sequential(nn.Conv1d(2, 4, 5, padding=2, bias=False))
        self.location_dense = nn.Linear(4, 8, bias=False)

    def forward(self, past):
        return self.location_dense(self.location_conv(past).mT)

class Focus(nn.Module):
    def __init__(self):
        super().__init__()
        self.query_layer, self.memory_layer = nn.Linear(6, 8), nn.Linear(6, 8)
        self.v, self.location_layer = nn.Linear(8, 1, bias=False), Where()
        self.floor, self.heat = -float("inf"), 1.0

    def forward(self, state, values, keys, past, padding):
        summed = keys + self.query_layer(state)[:, None] + self.location_layer(past)
        energy = self.v(summed.tanh())[..., 0] / self.heat
        if padding is not None:
            energy = energy.masked_fill(padding, self.floor)
        share = energy.softmax(1)
        return (share[..., None] * values).sum(1), share

class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.prenet, self.focus = nn.Linear(3, 6), Focus()

    def begin(self, values, padding):
        return self.focus.memory_layer(values), padding

    def forward(self, values, frames, counts):
        fed = self.prenet(frames.transpose(0, 1))
        keys, padding = self.begin(values, padding_mask(counts))
        past, heard, made = values.new_zeros(len(values), 2, values.size(1)), 0, []
        for step in range(fed.size(0)):
            heard, share = self.focus(fed[step] + heard, values, keys, past, padding)
            past = torch.stack([share, past[:, 1] + share], 1)
            made.append(heard)
        return torch.stack(made, 1)
"""

STATEFUL = """
import torch
from torch import nn

class Smooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 4, 5, padding=2, bias=False)
        self.L, self.W, self.v = nn.Linear(4, 8), nn.Linear(6, 8), nn.Linear(8, 1, bias=False)

    def restart(self, keys):
        self.total = keys.new_zeros(keys.shape[:2])
        self.last = keys.new_zeros(keys.shape[:2])

    def forward(self, keys, state, step):
        if step == 0: self.restart(keys)
        past = self.L(self.conv(torch.stack([self.total, self.last], 1)).mT)
        energy = self.v((keys + past + self.W(state)[:, None]).tanh())[..., 0]
        share = energy.sigmoid() / energy.sigmoid().sum(1, keepdim=True)
        self.last = share
        self.total = self.total + share
        return share[:, None]

class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("r", torch.tensor(2))
        self.first, self.keys, self.smooth = nn.Linear(3, 6), nn.Linear(6, 8), Smooth()

    def once(self, values, keys, state, step):
        share = self.smooth(keys, state, step)
        heard = (share @ values)[:, 0]
        return heard, heard[:, : self.r]

    def forward(self, values, frames, counts):
        keys, heard, made = self.keys(values), 0, []
        for step, frame in enumerate(frames.unbind(1)):
            heard, part = self.once(values, keys, self.first(frame) + heard, step)
            made.append(part)
        return torch.stack(made, 1)
"""

LAYERS = {MASKED: "Focus", STATEFUL: "Smooth"}
both_kinds = pytest.mark.parametrize("text", LAYERS, ids=LAYERS.values())


def decoders(forks, text, device):
    stock, patched = (module.Decoder().to(device) for module in forks.both(text))
    patched.load_state_dict(stock.state_dict())
    return stock, patched


def batch(device):
    values = torch.randn(2, 7, 6, device=device, requires_grad=True)
    return values, torch.randn(2, 4, 3, device=device), torch.tensor([7, 3], device=device)


def require_same(stock, patched, given, tolerance=1e-4):
    outcomes = []
    for decoder in (stock, patched):
        made = decoder(*given)
        variables = [given[0], *decoder.parameters()]
        outcomes.append([made, *torch.autograd.grad(made.float().square().sum(), variables)])
    torch.testing.assert_close(*outcomes, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (MASKED, "", ""),
        (MASKED, '-float("inf")', "-1e4"),
        (MASKED, "energy.softmax(1)", "energy.sigmoid() / energy.sigmoid().sum(1)[:, None]"),
        (STATEFUL, "", ""),
        (STATEFUL, "energy.sigmoid() / energy.sigmoid().sum(1, keepdim=True)", "energy.softmax(1)"),
        (STATEFUL, "[self.total, self.last]", "[self.last, self.total]"),
    ],
    ids=lambda each: LAYERS.get(each, each),
)
def test_a_decoder_is_fused_and_reads_nothing(forks, device, text, old, new):
    stock, patched = decoders(forks, text.replace(old, new), device)
    for _ in range(2):
        require_same(stock, patched, given := batch(device))
    assert forks.place(LAYERS[text]).calls == 8
    assert all(place.calls and not place.own_calls for place in forks.report.places)
    assert fasttts.diagnose(lambda: patched(*given).sum().backward(), steps=1).host_reads == 0


@pytest.mark.parametrize(
    ("text", "old", "new", "reason"),
    [
        (MASKED, '-float("inf")', "-30.0", "masks with"),
        (MASKED, "1.0", "1.5", "differ"),
        (MASKED, "(past).mT", "(past.clamp(max=50)).mT", "clamp"),
        (MASKED, ">= counts[:, None]", "< 7 - counts[:, None]", "each item's end"),
        (MASKED, "new_zeros", "new_ones", "zero on padding"),
        (STATEFUL, "self.total + share", "0.9 * self.total + share", "differ"),
        (STATEFUL, "[self.total, self.last]", "[self.total.clamp(max=50), self.last]", "clamp"),
        (STATEFUL, "self.last = share", "self.last = share.detach()", "gradients"),
        (STATEFUL, "self.last = share", "self.last = self.extra = share", "state"),
        (STATEFUL, "self.last = share", "self.last = share if step < 5000 else -share", "tests"),
    ],
    ids=lambda each: LAYERS.get(each, each),
)
def test_other_behaviour_is_left(forks, device, text, old, new, reason):
    stock, patched = decoders(forks, text.replace(old, new), device)
    with pytest.warns(UserWarning, match=reason):
        require_same(stock, patched, batch(device))
    assert forks.place(LAYERS[text]).calls == 0


def test_a_later_change_of_temperature_is_followed(forks, device):
    stock, patched = decoders(forks, MASKED, device)
    require_same(stock, patched, batch(device))
    stock.focus.heat = patched.focus.heat = 0.5
    with pytest.warns(UserWarning, match="differ"):
        require_same(stock, patched, batch(device))


def test_r_follows_a_checkpoint(forks, device):
    stock, patched = decoders(forks, STATEFUL, device)
    assert patched(*batch(device)).shape[2] == 2
    patched.load_state_dict(stock.state_dict() | {"r": torch.tensor(5)})
    assert patched(*batch(device)).shape[2] == 5


@both_kinds
def test_other_ways_of_calling(forks, device, text):
    stock, patched = decoders(forks, text, device)
    given = batch(device)
    with torch.autocast(device.type, torch.bfloat16):
        require_same(stock, patched, given, 0.1)
    assert forks.place(LAYERS[text]).calls == 4
    with torch.inference_mode():
        torch.testing.assert_close(patched(*given), stock(*given))


@both_kinds
def test_a_used_decoder_can_be_pickled_copied_and_widened(forks, text):
    stock, patched = decoders(forks, text, "cpu")
    with torch.no_grad():
        patched(*(given := batch("cpu")))
    torch.save(patched, file := io.BytesIO())
    assert b"fasttts" not in file.getvalue()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wide = given[0].double(), given[1].double(), given[2]
        require_same(stock.double(), copy.deepcopy(patched).double(), wide, 1e-9)


def test_a_graphed_decoder_pads_the_memory(forks, device):
    stock, patched = decoders(forks, MASKED, device)
    graphed = fasttts.GraphedDecoder(
        patched, inputs=["BTM", "BFC", "B"], outputs=["BFM"], buckets={"T": [10], "F": [5]}
    )
    for _ in range(2):
        given = batch(device)
        found, expected = graphed(*given), stock(*given)
        torch.testing.assert_close(found, expected)
        slopes = [torch.autograd.grad(each.sum(), given[0]) for each in (found, expected)]
        torch.testing.assert_close(*slopes)
    assert forks.place("Focus").own_calls == 0
