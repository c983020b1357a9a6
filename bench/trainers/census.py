"""Counts what a GPU would do in a step at LJ Speech's usual sizes, stock and patched, on a CPU.

These are counts from `fasttts.diagnose`, and not timings. Convolutions return zeros, since no count
depends on their values and they would take minutes.
"""

import argparse
import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import catalog
import fasttts
import side
import steps
from fasttts._diagnose import work
from fasttts._patch import libraries
from fasttts._patch.check.isolation import checking

SIZES = {
    "vits": (16, 225, 620),
    "piper": (16, 225, 620),
    "espnet": (16, 80, 570),
    "glow_tts": (32, 160, 850),
    "hifigan": (16, 1, 32),
}
"""The batch, the tokens and the frames."""

_WIDENED = {"layer_norm", "exp", "log", "pow", "__pow__", "sum", "cumsum", "softmax", "softplus"}


class _CudasAutocast(TorchFunctionMode):
    """On a GPU autocast runs these functions in float32, and on a CPU it does not."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _WIDENED and torch.is_autocast_enabled("cpu") and args[0].dtype == torch.float16:
            args = args[0].float(), *args[1:]
        if checking.is_active and name.startswith("conv") and _is_half(args[0]):
            # The checks of `patch` need true values, and a CPU is very slow in float16.
            with torch.autocast("cpu", enabled=False):
                return func(*tree_map_only(Tensor, Tensor.float, args), **(kwargs or {})).half()
        return func(*args, **(kwargs or {}))


def _is_half(x: Tensor) -> bool:
    return x.dtype == torch.float16 or torch.is_autocast_enabled("cpu")


class _EmptyConvolutions(TorchDispatchMode):
    """It also adds up the bytes that the convolutions and PyTorch's matrix products move."""

    bytes_moved = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self._result(func, args, kwargs or {})
        if (
            func.namespace == "aten"
            and (found := work.of_operator(func, args, kwargs, result)).flops
        ):
            self.bytes_moved += found.bytes
        return result

    def _result(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func is torch.ops.aten.convolution_backward.default:
            shapes = args[1].shape, args[2].shape, args[0].shape[1:2]
            wanted = zip(shapes, args[10], strict=True)
            return tuple(args[0].new_zeros(shape) if flag else None for shape, flag in wanted)
        if func is torch.ops.aten.convolution.default:
            return args[0].new_zeros(
                func(*tree_map_only(Tensor, lambda x: x.to("meta"), args)).shape
            )
        if func in (torch.ops.aten.mm.default, torch.ops.aten.bmm.default):
            return func(args[0].float(), args[1].float()).to(args[0].dtype)
        return func(*args, **kwargs)


class Counts(NamedTuple):
    report: fasttts.Report
    bytes_moved: float
    """Those outside convolutions and matrix products."""
    saved: int
    """The most bytes that were kept for backward passes at one time, without the parameters."""


@contextlib.contextmanager
def _noting_saved(peak: list[int]) -> Iterator[None]:
    live: dict[int, list[int]] = {}
    weights = {p.data_ptr() for model in side.models() for p in model.parameters()}

    class Saved:
        def __init__(self, tensor: Tensor) -> None:
            self.tensor, storage = tensor.detach(), tensor.untyped_storage()
            self.key = storage.data_ptr()
            live.setdefault(self.key, []).append(0 if self.key in weights else storage.nbytes())
            peak[0] = max(peak[0], sum(sizes[0] for sizes in live.values() if sizes))

        def __del__(self) -> None:
            live[self.key].pop()

    with torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor):
        yield


def _as_on_a_gpu() -> None:
    """VITS asks for CUDA's autocast and scaler, which turn themselves off without a GPU."""
    # The checks of `patch` must not take this file's functions for the trainer's.
    mock.patch.object(libraries, "LIBRARIES", libraries.LIBRARIES | {__name__}).start()
    autocast = functools.partial(torch.autocast, "cpu", torch.float16)
    mock.patch.object(torch.cuda.amp, "autocast", autocast).start()
    mock.patch.object(torch.cuda.amp, "GradScaler", functools.partial(GradScaler, "cpu")).start()


def count() -> Counts:
    with _CudasAutocast(), _EmptyConvolutions() as products:
        report, peak = side.diagnosis(), [0]
        products.bytes_moved = 0
        with _noting_saved(peak):
            side.step()
    return Counts(report, report.bytes_moved - products.bytes_moved, peak[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=SIZES)
    parser.add_argument("--float16", action="store_true", help="only for VITS")
    parser.add_argument("--patched-only", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each diagnosis")
    given = parser.parse_args()
    if given.float16 and given.trainer != "vits":
        parser.error("--float16 is only for VITS")
    # What TorchScript runs on a CPU is not what it would on a GPU, so its functions run as Python.
    os.environ["PYTORCH_JIT"] = "0"
    folder, device = catalog.folder_of(given.trainer), torch.device("cpu")
    job = steps.Job(folder, device, *SIZES[given.trainer], mixed=given.float16)
    for is_patched in (False, True)[given.patched_only :]:
        with side.started(given.trainer, job, is_patched, _as_on_a_gpu) as call:
            report, moved, saved = call(count).result()
        of_optimizer = sum(each.operators for each in report.modules if "Adam" in each.name)
        print(
            f"{'patched' if is_patched else 'stock'}: {report.operators:.0f} operators,"
            f" {of_optimizer:.0f} of them the optimizers';"
            f" {report.host_reads:g} reads; {report.flops / 1e12:.2f} TFLOP;"
            f" {moved / 1e9:.1f} GB moved; {saved / 1e9:.2f} GB kept"
        )
        if given.verbose:
            print(report)


if __name__ == "__main__":
    main()
