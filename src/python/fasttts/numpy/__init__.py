"""Mel recipes, audio, corpora, the loader and the search, on NumPy arrays and without torch.

It is for trainers in TensorFlow and JAX. Everything runs on the CPU, and has no gradients. The
shapes, options and results are those of the same names in `fasttts`.
"""

from fasttts._data.corpus import Clip, Corpus
from fasttts._status import Status
from fasttts.numpy._data import Batch, Loader, read_audio, trim
from fasttts.numpy._mel import Features, Mel
from fasttts.numpy._search import Alignment, align

__all__ = [
    "Alignment",
    "Batch",
    "Clip",
    "Corpus",
    "Features",
    "Loader",
    "Mel",
    "Status",
    "align",
    "read_audio",
    "trim",
]
