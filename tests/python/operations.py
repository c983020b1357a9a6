"""Small calls for the tests that apply to every operation.

They are the example that each operation declares, and some combinations that no one example shows:
one operation feeding another, transposed memory, shared arguments and drop-ins.
"""

import functools

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import fasttts
from fasttts._examples import EXAMPLES
from fasttts.compat import glow_tts, hifigan, vits

_mel = fasttts.Mel.recipe("hifigan")


def _search(scores, frames, tokens):
    found = fasttts.align(scores.mT, frames, tokens)
    return *found, fasttts.dense_path(found.frame_tokens, scores.shape[1])


def _drop_ins(scores):
    mask = torch.ones_like(scores)
    return vits.maximum_path(scores.mT, mask.mT), glow_tts.maximum_path(scores, mask)


def _hifigan(audio):
    return (hifigan.mel_spectrogram(audio, 1024, 80, 22050, 256, 1024, 0, None),)


_deep_vc = fasttts.Mel.recipe("deep_vc", n_fft=400)
_mel_loss = fasttts.MelLoss(_mel)
_stft_loss = fasttts.MultiResolutionSTFTLoss((171, 64), (30, 16), (150, 64))
_torchaudio = fasttts.MelSpectrogram(n_mels=20)


def _spectrograms(audio, lengths):
    found = _deep_vc.features(audio, lengths, outputs=("mel", "linear", "mfcc"))
    stft = torch.view_as_real(_mel.features(audio, outputs=["stft"]).stft)
    stored = vits.spec_to_mel_torch(found.linear + 1, 400, 20, 16000, 0, None)
    target = audio.flip(0)
    losses = _mel_loss(audio, target, lengths), *_stft_loss(audio, target)
    return found.mel, found.mfcc, stft, stored, _torchaudio(audio), *losses


def _block(frames, mean, log_std, frame_lengths, token_lengths):
    lengths = frame_lengths, token_lengths
    size = frames.shape[2], mean.shape[2]
    prior = fasttts.beta_binomial_prior(*lengths, *size, log=True)
    scores = fasttts.gaussian_scores(frames, mean, log_std, *lengths, prior=prior)
    durations = fasttts.gaussian_align(frames, mean, None, *lengths).durations
    path = fasttts.path_from_durations(durations, size[0])
    return (
        fasttts.forward_sum_loss(scores, *lengths),
        fasttts.expand(mean.mT.contiguous().mT, durations, size[0]),
        fasttts.average_by_duration(frames, durations, *lengths),
        fasttts.slice_segments(frames, token_lengths, 4),
        fasttts.durations_from_path(path),
    )


def _block_inputs(n):
    gaussians = torch.randn(2, 5, n), torch.rand(2, 5, n)
    return torch.randn(2, 5, 3 * n), *gaussians, _lengths(3 * n, n), _lengths(n, 2)


def _attention(x, tables, lengths):
    options = {"rel_keys": tables[:1], "rel_values": tables, "band_limit": 5}
    channels_first = fasttts.relative_attention(x, x.flip(0), x, lengths, heads=2, **options)
    q = x.unflatten(1, (2, 8)).mT.contiguous()
    return channels_first, fasttts.relative_attention(q, q, q.flip(1), causal=True)


def _location(query, keys, filters, lengths):
    weights = {"v": query[0], "filters": filters, "projection": keys[0, :3].mT}
    history = keys[..., :2].mT
    once = fasttts.location_attention(query, keys, keys.cos(), lengths, history=history, **weights)
    attend = fasttts.LocationSequence(keys, keys, lengths, normalize="sigmoid", **weights)
    return *once, *attend(attend(query, history)[0], history)


def _location_inputs(n):
    return torch.randn(2, 8), torch.randn(2, 3 * n, 8), torch.randn(3, 2, 5), _lengths(3 * n, n)


def _shared(x, lengths):
    """Each operation is given one tensor for two of its arguments."""
    q, square, durations = x[:, None], x[..., :4], torch.ones_like(x[:, 0], dtype=torch.long)
    return (
        fasttts.relative_attention(q, q, q, rel_keys=x[0, :3], rel_values=x[0, :3]),
        fasttts.gaussian_scores(x, x, x, lengths, lengths),
        fasttts.forward_sum_loss(square, lengths, lengths),
        fasttts.average_by_duration(x, durations, lengths, lengths),
        fasttts.slice_segments(x, lengths, 0, lengths),
        *fasttts.location_attention(x[:, 0], x, x, v=x[0, 0]),
    )


def _lengths(*values):
    return torch.tensor(values)


def _declared(example):
    modules = () if example.module is None else (example.module().eval(),)

    def call(*inputs):
        found = example.function(*modules, *inputs)
        return (found,) if isinstance(found, torch.Tensor) else tuple(found)

    return call, functools.partial(example.inputs, 2, channels=8), False


# name: (the call, its arguments for a size n, whether to require a gradient of every real one)
COMBINATIONS = {
    "search": (
        _search,
        lambda n: (torch.randn(2, n, 3 * n), _lengths(3 * n, n), _lengths(n, 2)),
        False,
    ),
    "maximum_path": (_drop_ins, lambda n: (torch.randn(2, n, 3 * n),), False),
    "block": (_block, _block_inputs, True),
    "mel": (_mel, lambda n: (torch.randn(2, 300 * n), _lengths(300 * n, 700)), True),
    "spectrograms": (
        _spectrograms,
        lambda n: (torch.randn(2, 300 * n), _lengths(300 * n, 700)),
        True,
    ),
    "attention": (
        _attention,
        lambda n: (torch.randn(2, 16, 3 * n), torch.randn(2, 5, 8), _lengths(3 * n, n)),
        True,
    ),
    "location": (_location, _location_inputs, True),
    "shared": (_shared, lambda n: (torch.rand(2, n, 8), _lengths(4, 2)), True),
    "hifigan": (_hifigan, lambda n: (torch.randn(2, 300 * n),), True),
}
OPERATIONS = {name: _declared(example) for name, example in EXAMPLES.items()} | COMBINATIONS
assert len(OPERATIONS) == len(EXAMPLES) + len(COMBINATIONS)


def arguments(name, device, size=7):
    _, make, differentiable = OPERATIONS[name]
    return [
        t.detach()
        .to(device)
        .requires_grad_(t.requires_grad or (differentiable and t.is_floating_point()))
        for t in make(size)
    ]


def results(function, inputs):
    """The outputs, and then the gradients of their squares."""
    outputs = list(function(*inputs))
    losses = [output.square().sum() for output in outputs if output.requires_grad]
    if losses:
        outputs += torch.autograd.grad(losses, [t for t in inputs if t.requires_grad])
    return [output.detach() for output in outputs]


def operator_calls(name, device):
    """Our operators that the operation reaches, forward and backward, with their arguments."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "fasttts":
                calls.append((operator, args))
            return operator(*args, **(kwargs or {}))

    inputs = arguments(name, device)
    with Recorder():
        results(OPERATIONS[name][0], inputs)
    assert calls
    return [(call, tree_map_only(torch.Tensor, torch.Tensor.detach, args)) for call, args in calls]
