"""Spectrograms against torchaudio and a bare FFT chain, and on a GPU against flashmel."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import fasttts
from timing import Bench, sized

Transform = Callable[[Tensor], Tensor]


def run(bench: Bench) -> None:
    torchaudio = bench.peer("torchaudio")
    flashmel = bench.peer("flashmel") if bench.on_gpu else None
    speech_sizes = (400, 160), (800, 200), (1200, 300), (1280, 320)
    for n_fft, hop in ((512, 128), (1024, 256), (2048, 512), *speech_sizes):
        _forward(bench, torchaudio, flashmel, n_fft, hop)
    _losses(bench)


def _settings(n_fft: int, hop: int) -> dict[str, Any]:
    return {"sample_rate": 22050, "n_fft": n_fft, "hop_length": hop, "n_mels": 80, "f_max": 8000.0}


def _peer_module(bench: Bench, make: Any, n_fft: int, hop: int) -> Any:
    module = make(**_settings(n_fft, hop), power=1.0, norm="slaney", mel_scale="slaney")
    return module.to(bench.device) if isinstance(module, torch.nn.Module) else module


def _forward(bench: Bench, torchaudio: Any, flashmel: Any, n_fft: int, hop: int) -> None:
    audio = torch.rand(sized((32, 6 * 22050), (2, 8192)), device=bench.device) - 0.5
    ours = fasttts.Mel(**_settings(n_fft, hop))
    tables = _peer_module(bench, fasttts.MelSpectrogram, n_fft, hop)

    def chain(clips: Tensor) -> Tensor:
        """cuFFT on a GPU, with nothing around it but the window and the bank."""
        padded = torch.nn.functional.pad(clips, (n_fft // 2, n_fft // 2), mode="reflect")
        bins = torch.fft.rfft(padded.unfold(1, n_fft, hop) * tables.spectrogram.window)
        mel: Tensor = bins.abs() @ tables.mel_scale.fb
        return mel.mT

    target = "8x" if bench.on_gpu else "4.5x" if n_fft == 400 else "3x"
    peers: dict[str, tuple[Transform, str]] = {}
    if torchaudio:
        peers["torchaudio"] = (
            _peer_module(bench, torchaudio.transforms.MelSpectrogram, n_fft, hop),
            target,
        )
    peers["FFT chain"] = chain, ""
    if flashmel:
        peers["flashmel"] = _peer_module(bench, flashmel.MelSpectrogram, n_fft, hop), "1x"
    for name, (peer, aim) in peers.items():
        torch.testing.assert_close(ours(audio)[0], _log_mels(peer, audio, 32)[0], rtol=0, atol=2e-3)
        # On a CPU, a few clips at a time keeps the peer's temporaries in the cache.
        arrangements = {
            f"{name}, {clips} at a time": functools.partial(_log_mels, peer, audio, clips)
            for clips in (1, 2, 8, 32)
        }
        bench.compare(
            f"mel {n_fft}/{hop}, 32 clips of 6 s", lambda: ours(audio), arrangements, aim, 5
        )


@torch.inference_mode()
def _log_mels(transform: Transform, audio: Tensor, clips: int) -> list[Tensor]:
    return [transform(part).clamp_(min=1e-5).log_() for part in audio.split(clips)]


def _magnitudes(bench: Bench, n_fft: int, length: int, hop: int) -> Transform:
    """The calls that torchaudio's `Spectrogram` makes, for a machine that lacks it."""
    window = torch.hann_window(length, device=bench.device)
    return lambda x: torch.stft(x, n_fft, hop, length, window, return_complex=True).abs()


def _losses(bench: Bench) -> None:
    prediction, target = torch.rand(2, sized(64, 1), 8192, device=bench.device) - 0.5
    prediction = prediction.clone().requires_grad_()
    bank = _peer_module(bench, fasttts.MelSpectrogram, 1024, 256).mel_scale.fb
    all_sizes = (1024, 1024, 256), (1024, 600, 120), (2048, 1200, 240), (512, 240, 50)
    linear, *resolutions = (_magnitudes(bench, *sizes) for sizes in all_sizes)
    by_mel, by_stft = fasttts.MelLoss(fasttts.Mel()), fasttts.MultiResolutionSTFTLoss()

    def mel_chain(x: Tensor, y: Tensor) -> Tensor:
        found, wanted = ((linear(each).mT @ bank).clamp(min=1e-5).log() for each in (x, y))
        return torch.nn.functional.l1_loss(found, wanted)

    def stft_chain(x: Tensor, y: Tensor) -> Tensor:
        losses = []
        for magnitudes in resolutions:
            found, wanted = magnitudes(x).clamp(min=1e-7**0.5), magnitudes(y).clamp(min=1e-7**0.5)
            losses.append(
                (found - wanted).norm() / wanted.norm() + (found / wanted).log().abs().mean()
            )
        return torch.stack(losses).mean()

    def step(loss: Callable[[Tensor, Tensor], Any]) -> list[Tensor]:
        value = loss(prediction, target)
        return [value, *torch.autograd.grad(value, prediction)]

    cases: dict[str, tuple[Callable[[Tensor, Tensor], Any], Any, str]] = {
        "mel loss": (by_mel, mel_chain, bench.on_cpu("3x")),
        "STFT loss": (lambda x, y: sum(by_stft(x, y)), stft_chain, ""),
    }
    for name, (ours, theirs, aim) in cases.items():
        # A sign that flips on a rounding error moves a few samples, so compare in norm.
        for found, expected in zip(step(ours), step(theirs), strict=True):
            assert (found - expected).norm() <= 1e-2 * expected.norm()
        peer = {"torch chain": functools.partial(step, theirs)}
        bench.compare(f"{name} and gradient, 64x8192", functools.partial(step, ours), peer, aim, 9)
