"""Two CUDA devices for a CPU build of PyTorch, on the emulator. docs/emulator.md describes them.

`torch.cuda` stays PyTorch's own code. This package supplies what a CUDA build has beneath it.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Hook:
    """Acts at three moments of `import torch`, so a process that has no use for it pays nothing."""

    def find_spec(self, name: str, *arguments: Any) -> ModuleSpec | None:
        if name == "torch.cuda":
            importlib.import_module("emulated_torch.binding").supply()
        if name != "torch":
            return None
        others = (
            finder.find_spec(name, *arguments) for finder in sys.meta_path if finder is not self
        )
        spec: Any = next(filter(None, others))
        spec.loader.exec_module = _with_back_end(spec.loader.exec_module)
        return spec  # type: ignore[no-any-return]


def _with_back_end(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def execute_torch(module: ModuleType) -> None:
        # PyTorch looks for its back ends only once, while it is imported.
        importlib.import_module("emulated_torch._back_end")
        execute(module)
        importlib.import_module("emulated_torch.operators")
        importlib.import_module("emulated_torch.legacy_types")
        if module.distributed.is_available():
            # DistributedDataParallel's statistics need a timer that only a CUDA build has.
            module.distributed.Logger.set_runtime_stats_and_log = lambda _: None

    return execute_torch


def install() -> None:
    sys.meta_path.insert(0, _Hook())
