"""Replacements for functions of jaywalnut310/glow-tts, which Matcha-TTS and Coqui also use."""

from torch import Tensor

from fasttts.compat import _maximum_path

__all__ = ["maximum_path"]


def maximum_path(value: Tensor, mask: Tensor) -> Tensor:
    """`monotonic_align.maximum_path`: the one-hot path, with the shape and dtype of `value * mask`.

    Both arguments are [B,T,F]. Lengths are counted in the mask's first row and column. An item that
    cannot be aligned gets zeros and a `RuntimeWarning`, which on a GPU comes from a later call.
    """
    return _maximum_path.search("glow_tts", "value", value, mask, "BTF")
