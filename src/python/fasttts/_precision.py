"""PyTorch's setting for TF32 in matrix products, which our own products follow."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._plain import constant_when_compiled

_backends: Any = torch.backends

# From PyTorch 2.9 every way to change the setting shows in `fp32_precision`, and reading
# `allow_tf32` raises an error if the program has used the newer way.
_HAS_FP32_PRECISION = hasattr(_backends.cudnn, "conv")


@constant_when_compiled
def _read_setting() -> bool:
    """`torch.compile` guards on this setting by itself, and compiles again when it changes."""
    matmul = _backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if _HAS_FP32_PRECISION else matmul.allow_tf32)


# Dynamo in PyTorch 2.4 stores such a constant among the caller's globals, under the name in its
# `def`. If callers knew the function by that name, the constant would replace it.
allows_tf32 = _read_setting


def attends_in_tf32(q: Tensor, k: Tensor, v: Tensor) -> bool:
    """Attention asks once for both passes, since the backward pass must find the same scores."""
    return q.is_cuda and torch.float32 in (q.dtype, k.dtype, v.dtype) and allows_tf32()


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Turns it off for products and convolutions, so that a check can have a tight tolerance."""
    with contextlib.ExitStack() as undo:
        try:
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
            undo.callback(setattr, _backends.cudnn, "allow_tf32", _backends.cudnn.allow_tf32)
            _backends.cudnn.allow_tf32 = False
        except RuntimeError:  # The program uses the settings of PyTorch 2.9, which cannot be mixed.
            for owner in (_backends.cuda.matmul, _backends.cudnn.conv):
                undo.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
                owner.fp32_precision = "ieee"
        yield
