"""What a bug report needs to know about the build and the machine."""

import platform
import subprocess

import torch

from fasttts import _native


def facts() -> dict[str, str]:
    built = [f"sm_{a}".removesuffix("-real") for a in _native.cuda_architectures.split()]
    parts = {"audio": _native.has_audio, "programs": _native.has_programs}
    return {
        "SIMD target": _native.simd_target(),
        "CUDA architectures": " ".join(built) or "none: built without nvcc",
        "GPU": _gpus(),
        "NVIDIA driver": _driver(),
        "CUDA of FastTTS": _native.cuda_version or "none",
        "CUDA of PyTorch": torch.version.cuda or "none",
        "Optional parts": ", ".join(name if has else f"no {name}" for name, has in parts.items()),
        "Python": f"{platform.python_version()}, on {platform.platform()}",
    }


def _gpus() -> str:
    if problem := _native.cuda_driver_problem():
        return problem
    if not torch.cuda.is_available():
        count = _native.cuda_device_count()
        return f"{count} found, which this build of PyTorch cannot use" if count else "none found"
    return ", ".join(
        "{} (sm_{}{})".format(torch.cuda.get_device_name(i), *torch.cuda.get_device_capability(i))
        for i in range(torch.cuda.device_count())
    )


def _driver() -> str:
    query = "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"
    try:
        return subprocess.check_output(query, text=True, timeout=30).strip()
    except (OSError, subprocess.SubprocessError):
        return "none found"
