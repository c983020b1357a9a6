"""Times FastTTS in turn with a peer, and prints the ratio."""

import ctypes
import importlib
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import torch
from torch import Tensor

Work = Callable[[], object]
Size = TypeVar("Size")

EMULATED = "emulated_torch" in sys.modules
"""On the emulator the run is only a rehearsal: the sizes are small, and no time is printed."""


def sized(real: Size, rehearsed: Size) -> Size:
    return rehearsed if EMULATED else real


def show(name: str, figures: str) -> None:
    print(f"{name:44}{'rehearsed' if EMULATED else figures}", flush=True)


def require_close(ours: Sequence[Tensor], theirs: Sequence[Tensor], tolerance: float) -> None:
    for found, expected in zip(ours, theirs, strict=True):
        error = (found - expected).float().norm() / expected.float().norm()
        if not error <= tolerance:
            raise AssertionError(f"the results differ by {error}")


class Bench:
    """On the CPU it uses one thread. On a GPU each call starts with a cold L2 cache."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.on_gpu = device.type == "cuda"
        self._flush = torch.empty(
            sized(512 << 20, 1) * self.on_gpu, dtype=torch.uint8, device=device
        )

    def peer(self, name: str) -> ModuleType | None:
        try:
            return importlib.import_module(name)
        except ImportError:
            print(f"not run: {name} is not installed")
            return None

    def seconds(self, work: Work) -> tuple[float, ...]:
        """The whole call's time. On a GPU the host's and the device's follow it.

        The whole time runs from an idle GPU until the work has ended, and the host's until the call
        returns. For the device's, a second call is queued while the GPU is kept busy.
        """
        self._wait_with_cold_cache()
        began = time.perf_counter()
        work()
        host = time.perf_counter() - began
        if not self.on_gpu:
            return (host,)
        torch.cuda.synchronize()
        whole = time.perf_counter() - began

        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._wait_with_cold_cache()
        torch.cuda._sleep(int(4e9 * min(host, 0.05)))  # Twice the host's time, at 2 GHz.
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return whole, host, float(start.elapsed_time(stop)) / 1e3

    def _wait_with_cold_cache(self) -> None:
        if self.on_gpu:
            self._flush.zero_()
            torch.cuda.synchronize()

    def compare(
        self, name: str, ours: Work, peers: Mapping[str, Work], target: str = "", rounds: int = 15
    ) -> None:
        """`peers` are arrangements of one peer, and the fastest counts. Check results first."""
        works, warm_up = [ours, *peers.values()], sized(2, 0)
        times = [[self.seconds(work) for work in works] for _ in range(warm_up + sized(rounds, 1))]
        own, *others = (
            [1e3 * statistics.median(kind) for kind in zip(*column[warm_up:], strict=True)]
            for column in zip(*times, strict=True)
        )
        best, peer = min(zip(others, peers, strict=True))
        row = f"{own[0]:9.3f} ms {best[0] / own[0]:7.2f}x  {peer} ({best[0]:.3f} ms)"
        show(name, row + (f"; target {target}" if target else ""))
        for kind, mine, theirs in zip(("host", "device"), own[1:], best[1:], strict=False):
            ratio = theirs / mine if mine else float("nan")
            show(f"  on the {kind}", f"{mine:9.3f} ms {ratio:7.2f}x  ({theirs:.3f} ms)")

    def peak_bytes(self, work: Work) -> int:
        """Above what was in use before. On the CPU it is resident memory, NumPy's included."""
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            work()
            return torch.cuda.max_memory_allocated() - before

        def resident(field: str) -> int:
            return 1024 * int(
                re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
            )

        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = resident("VmRSS")
        work()
        return resident("VmHWM") - before

    def on_cpu(self, target: str) -> str:
        """For a target that holds only there."""
        return "" if self.on_gpu else target
