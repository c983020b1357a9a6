"""A call of each public name, for test_transforms.py.

An operation's calls are the examples that it declares. The table here adds the modules and drop-ins
that are built on the operations.
"""

from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from torch import nn

import fasttts
from fasttts._examples import EXAMPLES
from fasttts.compat import glow_tts, hifigan, tacotron2, vits, wavernn

NO_TORCHSCRIPT = "this PyTorch no longer has TorchScript"
needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason=NO_TORCHSCRIPT)

NOT_OPERATIONS = {
    *("Alignment", "Batch", "Clip", "Features", "Patch", "Report", "Status", "__version__"),
    *("BatchPlan", "Corpus", "Loader", "read_audio", "Reducer", "compat", "diagnose", "patch"),
    # These work on `.grad`, and are in test_clip.py.
    *("grad_norm", "clip_grad_norm_", "clip_grad_value_", "compat.vits.clip_grad_value_"),
}


class Call(nn.Module):
    """`function(*inputs)`, or `function(module, *inputs)`, with a tuple as its result."""

    def __init__(self, function, module=None):
        super().__init__()
        self.function, self.module = function, module

    def forward(self, *inputs):
        found = (
            self.function(*inputs) if self.module is None else self.function(self.module, *inputs)
        )
        return tuple(found) if isinstance(found, (tuple, list)) else (found,)


class Case(NamedTuple):
    function: Callable
    inputs: Callable
    """From a size to the tensors. The batch is 2, and every other axis that grows is a length."""
    module: Callable | None = None
    is_drop_in: bool = False
    """It takes float64 and exports to ONNX, as every module does."""
    keeps_operator: bool = False
    """A recording of it needs `import fasttts`."""
    constants: tuple = ()
    """The places of the real inputs that are masks or targets."""

    def call(self):
        torch.manual_seed(1)
        return Call(self.function, self.module and self.module()).eval()


def lengths(most, other):
    return torch.tensor([most, other])


def scores(n):
    return torch.randn(2, 3 * n, n), lengths(3 * n, n), lengths(n, 2)


def masked_scores(n):
    return torch.randn(2, n, 3 * n), torch.ones(2, n, 3 * n)


def audio(n):
    return torch.randn(2, 100 * n), lengths(100 * n, 250)


def tokens(n):
    valid = torch.arange(n) < lengths(n, 3)[:, None]
    return torch.randn(2, 6, n), (valid[:, None, :, None] & valid[:, None, None]).float()


def tacotron2_steps(layer, hidden, memory, history, mask):
    keys = layer.memory_layer(memory)
    context, first = layer(hidden, memory, keys, history, mask)
    return layer(context[:, :4], memory, keys, history + first[:, None], mask)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        return self.layer(x).tanh()


def graphed(decoder, x):
    return fasttts.GraphedDecoder(decoder, inputs=["BTC"], outputs=["BTC"], buckets={"T": [16]})(x)


def search(function):
    return Case(function, masked_scores, keeps_operator=True)


def declared(example):
    def inputs(n):
        return tuple(tensor.detach() for tensor in example.inputs(2, n, 3))

    # An operation with no gradient must still accept inputs that require one.
    learned = [tensor.requires_grad for tensor in example.inputs(2, 6, 3)]
    constants = tuple(place for place, flag in enumerate(learned) if any(learned) and not flag)
    flags = example.is_drop_in, example.keeps_operator
    return Case(example.function, inputs, example.module, *flags, constants)


DECLARED = {name: declared(example) for name, example in EXAMPLES.items()}
BUILT_ON_THEM = {
    "GraphedDecoder": Case(graphed, lambda n: (torch.randn(2, n, 4),), Decoder),
    "MultiHeadAttention": Case(
        lambda layer, x, mask: (layer(x, x, mask), layer(x, x, mask[:, :, :1]), layer(x)),
        tokens,
        lambda: fasttts.MultiHeadAttention(6, 4, 2, window_size=4),
        constants=(1,),
    ),
    "MelSpectrogram/submodules": Case(
        lambda module, x: module.mel_scale(module.spectrogram(x)),
        lambda n: audio(n)[:1],
        EXAMPLES["MelSpectrogram"].module,
    ),
    "compat.glow_tts.mask_from_len": Case(
        lambda like, _, valid: glow_tts.mask_from_len(valid, like.shape[2]), scores
    ),
    "compat.glow_tts.mask_from_lens": Case(glow_tts.mask_from_lens, scores),
    "compat.glow_tts.maximum_path": search(glow_tts.maximum_path),
    "compat.glow_tts.maximum_path_cython": search(glow_tts.maximum_path_cython),
    "compat.glow_tts.maximum_path_numpy": search(glow_tts.maximum_path_numpy),
    "compat.vits.maximum_path": search(lambda x, mask: vits.maximum_path(x.mT, mask.mT)),
    "compat.hifigan.mel_spectrogram": Case(
        lambda x: hifigan.mel_spectrogram(x, 64, 6, 8000, 16, 64, 0, None),
        lambda n: audio(n)[:1],
        is_drop_in=True,
    ),
    "compat.vits.mel_spectrogram_torch": Case(
        lambda x: vits.mel_spectrogram_torch(x, 64, 6, 8000, 16, 50, 0, 4400, center=True),
        lambda n: audio(n)[:1],
        is_drop_in=True,
    ),
    "compat.vits.spectrogram_torch": Case(
        lambda x: vits.spectrogram_torch(x, 64, 8000, 16, 64) ** 2,
        lambda n: audio(n)[:1],
        is_drop_in=True,
    ),
    "compat.vits.spec_to_mel_torch": Case(
        lambda x: vits.spec_to_mel_torch(x, 64, 6, 8000, 0, None),
        lambda n: (1 + torch.rand(2, 33, n),),
        is_drop_in=True,
    ),
    "compat.tacotron2.Attention": Case(
        tacotron2_steps,
        lambda n: (
            torch.randn(2, 4),
            torch.randn(2, n, 6),
            torch.rand(2, 2, n),
            torch.arange(n) >= lengths(n, 3)[:, None],
        ),
        lambda: tacotron2.Attention(4, 6, 4, 3, 3),
    ),
    "compat.wavernn.LSA": Case(
        lambda layer, query, keys: (layer(keys, query, 0), *layer.attend(keys, keys, -query, 1)),
        lambda n: (torch.randn(2, 4), torch.randn(2, n, 4)),
        lambda: wavernn.LSA(4, 3, 3),
    ),
}
CASES = DECLARED | BUILT_ON_THEM
assert len(CASES) == len(DECLARED) + len(BUILT_ON_THEM)
