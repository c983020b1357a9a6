"""Log-mel spectrograms against torchaudio, and on a GPU against flashmel."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

import fasttts
from timing import Bench

SETTINGS = {
    "sample_rate": 22050,
    "n_fft": 1024,
    "hop_length": 256,
    "n_mels": 80,
    "f_max": 8000.0,
    "power": 1.0,
    "norm": "slaney",
    "mel_scale": "slaney",
}


def run(bench: Bench) -> None:
    audio = torch.rand(32, 6 * 22050, device=bench.device) - 0.5
    ours = fasttts.Mel.recipe("tacotron2")

    peers = {}
    if torchaudio := bench.peer("torchaudio"):
        peers["torchaudio"] = torchaudio.transforms.MelSpectrogram(**SETTINGS).to(bench.device)
    if bench.on_gpu and (flashmel := bench.peer("flashmel")):
        peers["flashmel"] = flashmel.MelSpectrogram(**SETTINGS)

    for name, peer in peers.items():
        torch.testing.assert_close(ours(audio)[0], _log_mels(peer, audio, 32)[0], rtol=0, atol=2e-3)
        # On a CPU, a few clips at a time keeps the peer's temporaries in the cache.
        arrangements = {
            f"{name}, {clips} at a time": functools.partial(_log_mels, peer, audio, clips)
            for clips in (1, 2, 4, 8, 32)
        }
        bench.compare("mel, 32 clips of 6 s", lambda: ours(audio), arrangements, bench.on_cpu("3x"))


@torch.inference_mode()
def _log_mels(transform: Callable[[Tensor], Tensor], audio: Tensor, clips: int) -> list[Tensor]:
    return [transform(part).clamp_(min=1e-5).log_() for part in audio.split(clips)]
