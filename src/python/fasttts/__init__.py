"""Alignment search and spectrograms for PyTorch speech trainers, on the CPU or a GPU.

In shapes, B is the batch, F frames, T tokens and N samples. Batches are ragged: padding may hold
anything, and an item's result does not depend on its neighbours. No call waits for the GPU.

A wrong dtype raises `TypeError`, and any other wrong argument `ValueError`. What only the data can
show is reported for each item as a `Status`.
"""

from fasttts import compat
from fasttts._alignment import Alignment, align, dense_path
from fasttts._mel import Mel
from fasttts._native import version as __version__
from fasttts._status import Status

__all__ = ["Alignment", "Mel", "Status", "__version__", "align", "compat", "dense_path"]
