"""Alignment, spectrograms, attention, layers, data and gradients for PyTorch speech trainers.

In shapes, B is the batch, C channels, F frames, T tokens and N samples. Batches are ragged:
padding may hold anything, and an item's result does not depend on its neighbours. No call waits
for the GPU.

A wrong dtype raises `TypeError`, and any other wrong argument `ValueError`. What only the data can
show is reported for each item as a `Status`.
"""

import ctypes as _ctypes
import importlib as _importlib
import sys as _sys
import typing as _typing

from fasttts._after_torch import AfterTorch as _AfterTorch

# `fasttts.numpy` must not import torch. So until the program imports torch or uses one of these
# names, they are left out. Then this file runs again.
_is_whole = _sys.modules.get("torch") is not None


def _complete() -> None:
    _importlib.import_module("torch")
    if not _is_whole:
        _importlib.reload(_sys.modules[__name__])


if _typing.TYPE_CHECKING or _is_whole:
    from fasttts import compat
    from fasttts._alignment.durations import (
        average_by_duration,
        durations_from_path,
        expand,
        path_from_durations,
    )
    from fasttts._alignment.forward_sum import forward_sum_loss
    from fasttts._alignment.gaussian import gaussian_align, gaussian_scores
    from fasttts._alignment.prior import beta_binomial_prior
    from fasttts._alignment.search import Alignment, align, dense_path
    from fasttts._alignment.segments import slice_segments
    from fasttts._attention.location import LocationSequence, location_attention
    from fasttts._attention.multi_head import MultiHeadAttention
    from fasttts._attention.relative import relative_attention
    from fasttts._attention.unroll import unroll_attention, unroll_cell
    from fasttts._attention.xl import xl_attention
    from fasttts._data.audio import read_audio
    from fasttts._data.corpus import Clip, Corpus
    from fasttts._data.loader import Batch, Loader
    from fasttts._data.plan import BatchPlan
    from fasttts._gradients.clip import clip_grad_norm_, clip_grad_value_, grad_norm
    from fasttts._gradients.reducer import Reducer
    from fasttts._graphs.decoder import GraphedDecoder
    from fasttts._layers.act_norm import act_norm
    from fasttts._layers.affine_coupling import affine_coupling
    from fasttts._layers.depthwise import depthwise_conv1d
    from fasttts._layers.gan import discriminator_loss, feature_matching_loss, generator_loss
    from fasttts._layers.gate import wavenet_gate
    from fasttts._layers.invertible_conv import invertible_conv
    from fasttts._layers.kl import kl_loss
    from fasttts._layers.layer_norm import channel_layer_norm
    from fasttts._layers.leaky_relu import bias_leaky_relu
    from fasttts._layers.residual import wavenet_residual
    from fasttts._layers.spline import rational_quadratic_spline
    from fasttts._layers.weight_norm import weight_norm
    from fasttts._native import version as __version__
    from fasttts._spectrogram import examples as _spectrogram_examples  # noqa: F401
    from fasttts._spectrogram.losses import MelLoss, MultiResolutionSTFTLoss
    from fasttts._spectrogram.mel import Features, Mel
    from fasttts._spectrogram.torchaudio import MelSpectrogram
    from fasttts._status import Status


_sys.meta_path[:] = [each for each in _sys.meta_path if not isinstance(each, _AfterTorch)]
if not _is_whole:
    _sys.meta_path.insert(0, _AfterTorch(_complete))
    # Our module would load the system's, which is too old for a conda environment's other packages.
    _ctypes.CDLL("libstdc++.so.6")

if _typing.TYPE_CHECKING:
    from fasttts import numpy as numpy
    from fasttts._diagnose.diagnose import diagnose
    from fasttts._diagnose.report import Report
    from fasttts._patch.patch import Patch, patch
else:
    # Most programs use none of these names, so their modules are imported on first use.
    _LAZY_MODULES = {
        "diagnose": "fasttts._diagnose.diagnose",
        "Report": "fasttts._diagnose.report",
        "patch": "fasttts._patch.patch",
        "Patch": "fasttts._patch.patch",
    }

    def __getattr__(name: str) -> object:
        if name == "numpy":
            return _importlib.import_module("fasttts.numpy")
        if name in __all__ and not _is_whole:
            _complete()
            return getattr(_sys.modules[__name__], name)
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(_LAZY_MODULES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Alignment",
    "Batch",
    "BatchPlan",
    "Clip",
    "Corpus",
    "Features",
    "GraphedDecoder",
    "Loader",
    "LocationSequence",
    "Mel",
    "MelLoss",
    "MelSpectrogram",
    "MultiHeadAttention",
    "MultiResolutionSTFTLoss",
    "Patch",
    "Reducer",
    "Report",
    "Status",
    "__version__",
    "act_norm",
    "affine_coupling",
    "align",
    "average_by_duration",
    "beta_binomial_prior",
    "bias_leaky_relu",
    "channel_layer_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "compat",
    "dense_path",
    "depthwise_conv1d",
    "diagnose",
    "discriminator_loss",
    "durations_from_path",
    "expand",
    "feature_matching_loss",
    "forward_sum_loss",
    "gaussian_align",
    "gaussian_scores",
    "generator_loss",
    "grad_norm",
    "invertible_conv",
    "kl_loss",
    "location_attention",
    "patch",
    "path_from_durations",
    "rational_quadratic_spline",
    "read_audio",
    "relative_attention",
    "slice_segments",
    "unroll_attention",
    "unroll_cell",
    "wavenet_gate",
    "wavenet_residual",
    "weight_norm",
    "xl_attention",
]
