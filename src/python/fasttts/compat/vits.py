"""Replacements for functions of jaywalnut310/vits."""

from torch import Tensor

from fasttts.compat import _maximum_path

__all__ = ["maximum_path"]


def maximum_path(neg_cent: Tensor, mask: Tensor) -> Tensor:
    """`monotonic_align.maximum_path`: the one-hot path, with the shape and dtype of `neg_cent`.

    Both arguments are [B,F,T]. Lengths are counted in the mask's first row and column. An item that
    cannot be aligned gets zeros and a `RuntimeWarning`, which on a GPU comes from a later call.
    """
    return _maximum_path.search("vits", "neg_cent", neg_cent, mask, "BFT")
