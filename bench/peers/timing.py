"""Times FastTTS in turn with a peer, and prints the ratio."""

import ctypes
import importlib
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

Work = Callable[[], object]


def require_close(ours: Sequence[Tensor], theirs: Sequence[Tensor], tolerance: float) -> None:
    for found, expected in zip(ours, theirs, strict=True):
        error = (found - expected).float().norm() / expected.float().norm()
        if not error <= tolerance:
            raise AssertionError(f"the results differ by {error}")


class Bench:
    """On the CPU it uses one thread. On a GPU it times with events, from a cold L2 cache."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.on_gpu = device.type == "cuda"
        self._flush = torch.empty(512 << 20 if self.on_gpu else 0, dtype=torch.uint8, device=device)

    def peer(self, name: str) -> ModuleType | None:
        try:
            return importlib.import_module(name)
        except ImportError:
            print(f"not run: {name} is not installed")
            return None

    def seconds(self, work: Work) -> float:
        if not self.on_gpu:
            began = time.perf_counter()
            work()
            return time.perf_counter() - began
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._flush.zero_()
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def compare(
        self, name: str, ours: Work, peers: Mapping[str, Work], target: str = "", rounds: int = 15
    ) -> None:
        """`peers` are arrangements of one peer, and the fastest counts. Check results first."""
        works = [ours, *peers.values()]
        warm_up = 2
        times = [[self.seconds(work) for work in works] for _ in range(warm_up + rounds)]
        own, *others = (statistics.median(column[warm_up:]) for column in zip(*times, strict=True))
        best, peer = min(zip(others, peers, strict=True))
        row = f"{name:44}{own * 1e3:9.3f} ms {best / own:7.2f}x  {peer} ({best * 1e3:.3f} ms)"
        print(row + (f"; target {target}" if target else ""), flush=True)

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
