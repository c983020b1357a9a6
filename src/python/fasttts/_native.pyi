from collections.abc import Callable
from typing import Any

version: str
cuda_architectures: str
has_audio: bool

def simd_target() -> str: ...
def describe(status: int) -> str: ...

class MelOptions:
    """It has each member of the C++ struct."""

    @staticmethod
    def recipe(name: str) -> MelOptions: ...
    def empty_bands(self) -> int: ...
    def __getattr__(self, name: str) -> Any: ...

# Most of the rest take a context and DLPack capsules, and are reached through `_binding.call`.
def __getattr__(name: str) -> Callable[..., Any]: ...
