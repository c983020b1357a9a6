"""A small network for the tests of `patch(graphs=True)`, and its eager twin."""

import textwrap

import torch

from fasttts._patch.graphs.nesting import Level, nesting

SOURCE = """
import itertools, os, random, time, types
import torch
from torch import nn
from torch.nn import functional as F
import fasttts

SCALE = 1.0
SETTINGS = types.SimpleNamespace(inner={{"scale": 1.0}})
{top}

class Net(nn.Module):
    factor = 1.0

    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(4, 4, 3, padding=1)
        self.second = nn.Conv1d(4, 4, 3, padding=1)
        self.head, self.unused = nn.Linear(4, 1), nn.Linear(4, 1)
        self.drop, self.scale = nn.Dropout(0), 1.0
{init}

    def forward(self, x, lengths, gain=1.0):
        mask = (torch.arange(x.shape[2], device=x.device) < lengths[:, None])[:, None]
        h = self.drop(self.first(x * mask).tanh()) * mask * gain
{line}
        y = self.second(h) * mask
        return {{"y": y, "more": (self.head(y.sum(2) / lengths[:, None]), lengths + 1, None)}}
"""


def source(line="", init="", top=""):
    line, init = (textwrap.indent(textwrap.dedent(each), " " * 8) for each in (line, init))
    return SOURCE.format(line=line, init=init, top=textwrap.dedent(top))


def batch(frames, device, items=3):
    x = torch.randn(items, 4, frames).to(device).requires_grad_()
    lengths = [frames // 2, frames, frames - 3, 1, 2][:items]
    return x, torch.tensor(lengths).to(device)


def loss_of(result):
    return result["y"].float().square().mean() + result["more"][0].float().mean()


def eagerly(function, *arguments):
    return nesting.call(Level.CLOSED, function, *arguments)


class Twins:
    """Two equal networks, each from its own copy of the source. Only `graphed` is replayed."""

    def __init__(self, forks, device, text=None, **parts):
        self.forks, self.device = forks, device
        self.modules = forks.both(text or source(**parts), graphs=True)
        self.eager, self.graphed = self.both = [each.Net().to(device) for each in self.modules]
        self.graphed.load_state_dict(self.eager.state_dict())
        self.optimizers = [torch.optim.SGD(each.parameters(), 0.01) for each in self.both]

    @property
    def place(self):
        return self.forks.place(f"{self.modules[1].__name__}.Net", "graphs")

    def compare(self, use, frames, items=3, tolerance=1e-5):
        """Calls `use(network, x, lengths)` for both, and compares all that it has computed."""
        x, lengths = batch(frames, self.device, items)

        def outcome(network, optimizer):
            own = x.detach().clone().requires_grad_()
            optimizer.zero_grad()
            result = use(network, own, lengths)
            gradients = [p.grad for p in network.parameters()]
            optimizer.step()
            return result, own.grad, gradients, network.state_dict()

        expected = eagerly(outcome, self.eager, self.optimizers[0])
        found = outcome(self.graphed, self.optimizers[1])
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
        return found[0]

    def train(self, sizes, use=None, **options):
        return [self.compare(use or step, frames, **options) for frames in sizes]


def step(network, *inputs):
    result = network(*inputs)
    loss_of(result).backward()
    return result
