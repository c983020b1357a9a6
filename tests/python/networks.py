"""The source of small networks for the tests of the layers' rules, and ways to compare two."""

import collections

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

HEAD = """
import math
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import spectral_norm, weight_norm

SLOPE = 0.1

def conv(inputs, outputs, width=1, **options):
    return weight_norm(nn.Conv1d(inputs, outputs, width, padding=width // 2, **options))
"""

WAVENET = (
    HEAD
    + """
def gated(x, speaker, count):
    total = x + speaker
    return torch.sigmoid(total[:, count[0] :]) * total[:, : count[0], :].tanh()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = nn.ModuleList(conv(8, 16, 3) for _ in range(3))
        self.mix = nn.ModuleList(conv(8, n) for n in (16, 16, 8))
        self.voice, self.drop = conv(4, 48), nn.Dropout(0.0)

    def forward(self, x, mask, speaker=None):
        skips, count = torch.zeros_like(x), torch.IntTensor([8])
        voice = None if speaker is None else self.voice(speaker)
        for i, (wide, mix) in enumerate(zip(self.wide, self.mix)):
            h = wide(x)
            own = torch.zeros_like(h) if voice is None else voice[:, 16 * i : 16 * (i + 1)]
            h = mix(self.drop(gated(h, own, count)))
            if i + 1 < len(self.wide):
                x = (x + h[:, :8]) * mask
                h = h[:, 8:]
            skips = skips + h
        return skips * mask
"""
)

NORM = """
class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
        self.eps = 1e-5

    def forward(self, x):
        return F.layer_norm(x.transpose(1, -1), [8], self.gain, self.shift, self.eps).mT
"""

SEPARABLE = (
    HEAD
    + NORM
    + """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(8, 8, 3, groups=8, dilation=d, padding=d), Norm(), nn.GELU(),
                nn.Conv1d(8, 8, 1), Norm(), nn.GELU(), nn.Dropout(0.0),
            )
            for d in (1, 3)
        )

    def forward(self, x, mask):
        for step in self.steps:
            x = x + step(x * mask)
        return x * mask
"""
)

SPELLED_OUT = (
    HEAD
    + """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(8, 8, 3, padding=1), nn.Conv1d(8, 8, 1)
        self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
        self.drop = nn.Dropout(0.0)

    def norm(self, x):
        mean = x.mean(1, keepdim=True)
        scale = torch.rsqrt(torch.mean((x - mean).square(), dim=1, keepdim=True) + 1e-4)
        return self.shift.view(1, -1, 1) + (x - mean) * scale * self.gain.view(1, -1, 1)

    def forward(self, x, mask):
        x = self.norm(self.first(x).relu()) * mask
        return self.norm(x + self.drop(self.second(x)))
"""
)

VOCODER = (
    HEAD
    + """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = weight_norm(nn.ConvTranspose1d(8, 8, 4, 2, 1))
        self.pairs = nn.ModuleList(nn.ModuleList([conv(8, 8, 3), conv(8, 8, 5)]) for _ in range(2))
        self.last = nn.Conv1d(8, 1, 3)

    def forward(self, x, mask):
        x = self.up(x * mask)
        for first, second in self.pairs:
            y = F.leaky_relu(first(F.leaky_relu(x, SLOPE)), SLOPE, inplace=True)
            y = second(y)
            y += x
            x = y
        return self.last(F.pad(x.relu(), [1, 1])).tanh()
"""
)

GLOW = (
    HEAD
    + """
class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.logs, self.shift = (nn.Parameter(torch.zeros(1, 8, 1)) for _ in range(2))
        self.is_ready = True

    def forward(self, x, mask):
        if not self.is_ready:
            self.shift.data.copy_(-x.mean((0, 2), keepdim=True))
            self.is_ready = True
        return mask * (x * self.logs.exp() + self.shift), mask.sum([1, 2]) * self.logs.sum()

class Mix(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(4))

    def forward(self, x, mask):
        b, c, t = x.shape
        x = x.view(b, 2, c // 4, 2, t).transpose(2, 3).contiguous().view(b, 4, c // 4, t)
        y = F.conv2d(x, self.weight.view(4, 4, 1, 1)).view(b, 2, 2, c // 4, t)
        y = y.transpose(2, 3).contiguous().view(b, c, t)
        return y * mask, self.weight.logdet() * (c / 4) * mask.sum([1, 2])

class Couple(nn.Module):
    def __init__(self, is_bounded):
        super().__init__()
        self.net, self.is_bounded = nn.Conv1d(4, 8, 1), is_bounded

    def forward(self, x, mask):
        kept, x = x.chunk(2, 1)
        shift, logs = self.net(kept).split(4, dim=1)
        logs = (torch.sigmoid(logs + 2) + 1e-6).log() if self.is_bounded else logs
        return torch.cat([kept, (logs.exp() * x + shift) * mask], 1), (logs * mask).sum([1, 2])

class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Conv1d(4, 4, 1)

    def forward(self, x, mask):
        kept, x = torch.split(x, [4, 4], 1)
        shift = self.net(kept) * mask
        logs = torch.zeros_like(shift)
        return torch.cat([kept, shift + x * logs.exp() * mask], 1).flip(1), logs.sum([1, 2])

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList([Scale(), Mix(), Couple(False), Couple(True), Shift()])

    def forward(self, x, mask):
        total = 0
        for step in self.steps:
            x, term = step(x, mask)
            total += term
        return x, total
"""
)

SPLINE_FLOW = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Conv1d(4, 4 * 14, 1)

    def forward(self, x, mask):
        kept, x = x.chunk(2, 1)
        b, c, t = x.shape
        h = (self.net(kept) * mask).reshape(b, c, -1, t).permute(0, 1, 3, 2)
        y, log_slope = warp(x, h[..., :5] / 2.0, h[..., 5:10] / 2.0, h[..., 10:], 1.5)
        return (torch.cat([kept, y], 1) * mask).flip(1), (log_slope * mask).sum([1, 2])
"""

GAN = (
    HEAD
    + """
class Period(nn.Module):
    def __init__(self, period):
        super().__init__()
        sizes, shape = [(1, 4), (4, 8), (8, 1)], [(3, 1), (2, 1), (1, 0)]
        self.convs = nn.ModuleList(weight_norm(nn.Conv2d(*n, *shape)) for n in sizes)
        self.period = period

    def forward(self, x):
        if x.size(2) % self.period:
            x = F.pad(x, (0, self.period - x.size(2) % self.period), "reflect")
        x, maps = x.view(len(x), 1, -1, self.period), []
        for each in self.convs[:-1]:
            maps.append(x := F.leaky_relu(each(x), SLOPE))
        return self.convs[-1](x).flatten(1), maps

class Whole(nn.Module):
    def __init__(self, norm=weight_norm):
        super().__init__()
        self.first, self.last = norm(nn.Conv1d(1, 8, 5, 2)), norm(nn.Conv1d(8, 1, 3))

    def forward(self, x):
        x = F.leaky_relu(self.first(x), SLOPE)
        return self.last(x).flatten(1), [x]

class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([Period(3), Whole()])

    def forward(self, real, made):
        found = [[part(x) for part in self.parts] for x in (real, made)]
        return [[each[kind] for each in side] for kind in (0, 1) for side in found]

def critic_loss(real, made):
    terms = [(1 - x.float()).pow(2).mean() for x in real] + [(x.float() ** 2).mean() for x in made]
    return sum(terms), terms

def voice_loss(made):
    return sum(F.mse_loss(x, torch.ones_like(x)) for x in made)

def matching_loss(real, made):
    pairs = [pair for lists in zip(real, made) for pair in zip(*lists)]
    return 2 * sum((a.float().detach() - b.float()).abs().mean() for a, b in pairs)

def prior_loss(z, logs_q, mean, logs, mask):
    terms = logs - logs_q - 0.5
    terms += 0.5 * (z - mean) ** 2 * torch.exp(-2.0 * logs)
    return (terms * mask).sum() / mask.sum()

def both_ways(discriminator, real, made):
    of_made = discriminator(made)
    with torch.no_grad():
        of_real = discriminator(real)
    return of_made, of_real
"""
)


def twins(modules, device, name="Net"):
    """The class of each module, with the same weights. None of those is zero."""
    found = []
    for module in modules:
        torch.manual_seed(0)
        found.append(getattr(module, name)())
        for parameter in found[-1].parameters():
            parameter.data.add_(0.1 * torch.randn_like(parameter))
    return [each.to(device) for each in found]


def sequences(device, batch=3, length=11):
    """The padding is not zero, and the trainers' convolutions read it."""
    mask = torch.arange(length) < torch.linspace(length, length // 2, batch).view(-1, 1, 1)
    return torch.randn(batch, 8, length).to(device).requires_grad_(), mask.float().to(device)


def outcome(function, *given, order=1):
    """The results, and their derivatives up to this order.

    As in a gradient penalty, only the inputs' gradients are differentiated again.
    """
    tensors = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor)]
    owners = [x for x in (function, *given) if isinstance(x, torch.nn.Module)]
    inputs = [x for x in tensors if x.requires_grad]
    variables = inputs + [p for m in owners for p in m.parameters()]
    found = [function(*given)]
    for index in range(order):
        latest = tree_leaves(found[-1])[: len(inputs) if index else None]
        roots = [x for x in latest if x is not None and x.requires_grad]
        loss = sum(x.float().sin().sum() for x in roots)
        options = {"create_graph": index + 1 < order, "allow_unused": True}
        found.append(torch.autograd.grad(loss, variables, **options))
    return tree_map_only(torch.Tensor, torch.Tensor.detach, found)


def assert_same(stock, fork, *given, order=1, tolerance=2e-4):
    expected, found = (outcome(each, *given, order=order) for each in (stock, fork))
    for ours, theirs in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        size = 0 if theirs is None else theirs.abs().max().item()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * (size + 0.1))


def operators_in(step):
    """The names of the operators that a call runs, as a counter."""
    found = collections.Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            found[function.overloadpacket.__name__] += 1
            if function is torch.ops.aten.convolution_backward.default:
                found["weight gradients"] += arguments[10][1]
            return function(*arguments, **options or {})

    with Counting():
        step()
    return found
