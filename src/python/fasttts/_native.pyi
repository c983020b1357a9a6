import enum
from collections.abc import Callable

version: str
cuda_architectures: str

def simd_target() -> str: ...
def describe(status: int) -> str: ...

class Padding(enum.Enum):
    centre = 0
    hifigan = 1

class MelOptions:
    sample_rate: int
    n_fft: int
    win_length: int | None
    hop_length: int
    n_mels: int
    f_min: float
    f_max: float | None
    padding: Padding
    magnitude_epsilon: float
    log_floor: float
    @staticmethod
    def recipe(name: str) -> MelOptions: ...
    def check(self) -> None: ...

# The rest take a context and DLPack capsules, and are reached only through `_binding.call`.
def __getattr__(name: str) -> Callable[..., object]: ...
