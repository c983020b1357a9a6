from collections.abc import Callable
from typing import Any

version: str
cuda_architectures: str
has_audio: bool
max_fft: int
max_head_size: int
max_mels: int
max_window: int
tensors_per_launch: int

def simd_target() -> str: ...
def cuda_driver_problem() -> str: ...
def describe(status: int) -> str: ...

class MelOptions:
    """It has each member of the C++ struct."""

    @staticmethod
    def recipe(name: str) -> MelOptions: ...
    def empty_bands(self) -> int: ...
    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: Any) -> None: ...

# Most of the rest take a context and DLPack capsules, and are reached through `_binding.call`.
def __getattr__(name: str) -> Callable[..., Any]: ...
