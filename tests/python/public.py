"""A call of each public operation, for test_transforms.py. A new public name must be added here."""

from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from torch import nn

import fasttts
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

    def call(self):
        torch.manual_seed(1)
        return Call(self.function, self.module and self.module()).eval()


def lengths(most, other):
    return torch.tensor([most, other])


def scores(n):
    return torch.randn(2, 3 * n, n), lengths(3 * n, n), lengths(n, 2)


def masked_scores(n):
    return torch.randn(2, n, 3 * n), torch.ones(2, n, 3 * n)


def gaussians(n):
    return torch.randn(2, 4, 3 * n), torch.randn(2, 4, n), torch.rand(2, 4, n), *scores(n)[1:]


def durations(n):
    return torch.randint(0, 4, (2, n))


def audio(n):
    return torch.randn(2, 100 * n), lengths(100 * n, 250)


def audio_pair(n):
    """The target is far louder, so no small change of the prediction meets a kink of |x - y|."""
    return torch.randn(2, 100 * n), 1e4 * torch.randn(2, 100 * n), lengths(100 * n, 250)


def tokens(n):
    valid = torch.arange(n) < lengths(n, 3)[:, None]
    return torch.randn(2, 6, n), (valid[:, None, :, None] & valid[:, None, None]).float()


def step_inputs(n):
    shared = torch.randn(2, n, 4), torch.randn(2, n, 6), lengths(n, 3)
    weights = torch.randn(4), torch.randn(3, 2, 3) / 2, torch.randn(4, 3) / 2
    return torch.randn(2, 4), torch.rand(2, 2, n), *shared, *weights


def one_step(query, history, keys, memory, valid, v, filters, projection):
    weights = {"v": v, "filters": filters, "projection": projection}
    return fasttts.location_attention(query, keys, memory, valid, history=history, **weights)


def two_steps(query, history, keys, memory, valid, v, filters, projection):
    weights = {"v": v, "filters": filters, "projection": projection}
    attend = fasttts.LocationSequence(keys, memory, valid, normalize="sigmoid", **weights)
    context, first = attend(query, history)
    return attend(context[:, :4], history + first[:, None])


def tacotron2_steps(layer, hidden, memory, history, mask):
    keys = layer.memory_layer(memory)
    context, first = layer(hidden, memory, keys, history, mask)
    return layer(context[:, :4], memory, keys, history + first[:, None], mask)


def attention(q, k, v, valid, rel_keys, rel_values):
    tables = {"rel_keys": rel_keys, "rel_values": rel_values}
    options = {"heads": 2, "proximal_bias": True, "band_limit": 3}
    return fasttts.relative_attention(q, k, v, valid, **tables, **options)


def every_feature(module, samples, valid):
    found = module.features(samples, valid, outputs=("mel", "linear", "mfcc"))
    stored = module.from_linear(found.linear + 1, found.frame_lengths).mel
    return *module(samples, valid), found.linear, found.mfcc, stored


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        return self.layer(x).tanh()


def graphed(decoder, x):
    return fasttts.GraphedDecoder(decoder, inputs=["BTC"], outputs=["BTC"], buckets={"T": [16]})(x)


SMALL = {"n_fft": 64, "hop_length": 16, "n_mels": 6}


def called(module, *inputs):
    return module(*inputs)


def search(function):
    return Case(function, masked_scores, keeps_operator=True)


CASES = {
    "align": Case(fasttts.align, scores, keeps_operator=True),
    "average_by_duration": Case(
        fasttts.average_by_duration, lambda n: (torch.randn(2, 4, 3 * n), durations(n))
    ),
    "beta_binomial_prior": Case(
        lambda like, *sizes: fasttts.beta_binomial_prior(*sizes, like.shape[1], like.shape[2]),
        scores,
    ),
    "dense_path": Case(
        lambda given: fasttts.dense_path(given.int(), given.shape[1]), lambda n: (durations(n),)
    ),
    "durations_from_path": Case(fasttts.durations_from_path, scores),
    "expand": Case(
        lambda values, given, valid: fasttts.expand(values, given, 3 * given.shape[1], valid),
        lambda n: (torch.randn(2, 4, n), durations(n), lengths(n, 3)),
    ),
    "forward_sum_loss": Case(
        lambda *given: (
            fasttts.forward_sum_loss(*given),
            fasttts.forward_sum_loss(*given, blank_score=None),
        ),
        scores,
        keeps_operator=True,
    ),
    "gaussian_align": Case(fasttts.gaussian_align, gaussians, keeps_operator=True),
    "gaussian_scores": Case(
        lambda prior, *given: fasttts.gaussian_scores(*given, prior=prior),
        lambda n: (scores(n)[0], *gaussians(n)),
    ),
    "path_from_durations": Case(
        lambda given: fasttts.path_from_durations(given, 3 * given.shape[1]),
        lambda n: (durations(n),),
    ),
    "slice_segments": Case(
        lambda values, offsets, valid: fasttts.slice_segments(values, offsets, 4, valid),
        lambda n: (torch.randn(2, 4, n), lengths(1, 0), lengths(n, 3)),
    ),
    "relative_attention": Case(
        attention,
        lambda n: (
            *(torch.randn(2, 6, n) for _ in "qkv"),
            lengths(n, 3),
            torch.randn(5, 3),
            torch.randn(2, 5, 3),
        ),
    ),
    "location_attention": Case(one_step, step_inputs),
    "LocationSequence": Case(two_steps, step_inputs),
    "GraphedDecoder": Case(graphed, lambda n: (torch.randn(2, n, 4),), Decoder),
    "MultiHeadAttention": Case(
        lambda layer, x, mask: (layer(x, x, mask), layer(x, x, mask[:, :, :1]), layer(x)),
        tokens,
        lambda: fasttts.MultiHeadAttention(6, 4, 2, window_size=4),
    ),
    "Mel": Case(
        every_feature,
        audio,
        lambda: fasttts.Mel.recipe(
            "deep_vc", win_length=50, n_mfcc=4, clip_max=None, magnitude_epsilon=0.1, **SMALL
        ),
    ),
    "MelLoss": Case(called, audio_pair, lambda: fasttts.MelLoss(fasttts.Mel(power=2, **SMALL))),
    "MultiResolutionSTFTLoss": Case(
        called, audio_pair, lambda: fasttts.MultiResolutionSTFTLoss((64, 50), (32, 25), (64, 40))
    ),
    "MelSpectrogram": Case(
        lambda module, x: (module(x), module.mel_scale(module.spectrogram(x))),
        lambda n: audio(n)[:1],
        lambda: fasttts.MelSpectrogram(win_length=50, normalized=True, **SMALL),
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
