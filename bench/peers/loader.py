"""From files to batched mels: the loader against a DataLoader, on the same cores and batches.

Each arrangement runs in a process of its own, so that its memory can be told apart.
"""

import concurrent.futures
import functools
import multiprocessing
import os
import re
import statistics
import tempfile
import time
import wave
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

import fasttts
from timing import EMULATED, Bench, sized

RATE = 22050
BATCH_SECONDS, CLIPS, EPOCHS = sized((100, 480, 6), (10, 2, 2))
CORES = min(4, len(os.sched_getaffinity(0)))
MEL = {"sample_rate": RATE, "n_fft": 1024, "hop_length": 256, "n_mels": 80}

Epoch = Callable[[int], Iterable[Tensor]]
Arrangement = Callable[[list[Path], torch.device], Epoch]


class Result(NamedTuple):
    speed: float
    """Audio-seconds per second."""
    added_bytes: int
    whole_bytes: int
    first_wait: float
    """For an epoch's first batch, when each step also takes 20 ms on a GPU."""
    other_wait: float
    total: float
    """A sum over the square roots of an epoch's mels, to check that the work is the same."""


def run(bench: Bench) -> None:
    if bench.peer("soundfile") is None or bench.peer("torchaudio") is None:
        return
    with tempfile.TemporaryDirectory() as folder:
        files = sorted(
            Path(os.environ.get("FASTTTS_TEST_DATA", folder)).glob("ljspeech/wavs/*.wav")
        )
        print(f"loader, on {CORES} cores and {'real' if files else 'synthetic'} clips")
        files = files or _write_noise(Path(folder))
        files = [files[index % len(files)] for index in range(CLIPS)]
        arrangements: dict[str, Arrangement] = {"fasttts.Loader": _ours}
        for workers in sorted({0, CORES // 2, CORES}):
            arrangements[f"DataLoader, {workers} workers"] = functools.partial(_theirs, workers)
        results = {name: _apart(made, files, bench.device) for name, made in arrangements.items()}

    ours, *peers = results.values()
    for result in peers:
        torch.testing.assert_close(result.total, ours.total, rtol=1e-5, atol=0)
    if EMULATED:
        print("  rehearsed")
        return
    for name, result in results.items():
        print(
            f"  {name:24}{result.speed:7.0f} audio-s/s; memory {result.added_bytes / 1e6:.0f} MB"
            f" added, {result.whole_bytes / 1e6:.0f} MB in all; a step waits"
            f" {result.other_wait * 1e3:.1f} ms, and an epoch's first {result.first_wait * 1e3:.1f}"
        )
    best = max(peers)
    print(
        f"  {ours.speed / best.speed:.2f}x the fastest, target 3x;"
        f" {ours.added_bytes / best.added_bytes:.2f} of its added memory, target 0.25"
    )


def _write_noise(folder: Path) -> list[Path]:
    files = [folder / f"{index}.wav" for index in range(24)]
    for index, path in enumerate(files):
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(os.urandom(2 * RATE * (6 + index) // 6 * 2))
    return files


def _ours(files: list[Path], device: torch.device) -> Epoch:
    clips = [fasttts.Clip(path.stem, path) for path in files]
    loader = fasttts.Loader(
        clips, sample_rate=RATE, batch_seconds=BATCH_SECONDS, device=device, threads=CORES // 2 or 1
    )
    mel = fasttts.Mel.recipe("torchaudio", **MEL)

    def epoch(number: int) -> Iterator[Tensor]:
        loader.set_epoch(number)
        return (mel(batch.audio, batch.lengths)[0] for batch in loader)

    return epoch


def _theirs(workers: int, files: list[Path], device: torch.device) -> Epoch:
    import soundfile
    import torchaudio

    transform = torchaudio.transforms.MelSpectrogram(**MEL)

    def collate(paths: list[Path]) -> Tensor:
        clips = (torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths)
        return torch.nn.utils.rnn.pad_sequence([transform(clip).T for clip in clips], True).mT

    plan = fasttts.BatchPlan([soundfile.info(p).frames for p in files], BATCH_SECONDS * RATE)
    loader: Iterable[Tensor] = torch.utils.data.DataLoader(
        files,  # type: ignore[arg-type]
        batch_sampler=plan,
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers > 0 else None,
        pin_memory=device.type == "cuda",
    )

    def epoch(number: int) -> Iterator[Tensor]:
        plan.set_epoch(number)
        return (mels.to(device, non_blocking=True) for mels in loader)

    return epoch


def _apart(arrangement: Arrangement, files: list[Path], device: torch.device) -> Result:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure, arrangement, files, device).result()


def _memory() -> int:
    """The memory of this process and its children, with each shared page counted once."""
    processes = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    texts = (Path(f"/proc/{process}/smaps_rollup").read_text() for process in processes)
    return sum(1024 * int(re.findall(r"^Pss:\s*(\d+)", text, re.MULTILINE)[0]) for text in texts)


def _measure(arrangement: Arrangement, files: list[Path], device: torch.device) -> Result:
    import soundfile
    import torchaudio  # noqa: F401 (so that neither side is charged for an import)

    torch.set_num_threads(CORES)
    torch.zeros(1, device=device)
    seconds = sum(soundfile.info(path).duration for path in files)
    before = _memory()
    epoch = arrangement(files, device)

    speeds = []
    for number in range(EPOCHS):
        began = time.perf_counter()
        for mels in epoch(number):
            last = mels[0, 0, 0]
        last.item()
        speeds.append(seconds / (time.perf_counter() - began))

    peak = max(_memory() for _ in epoch(EPOCHS))
    waits: list[list[float]] = []
    for number in range(EPOCHS + 1, 2 * EPOCHS):
        waits.append([])
        began = time.perf_counter()
        for _ in epoch(number):
            waits[-1].append(time.perf_counter() - began)
            time.sleep(0.02)
            began = time.perf_counter()
    first = statistics.median(each[0] for each in waits)
    other = statistics.median(wait for each in waits for wait in each[1:])
    total = sum(mels.double().sqrt().sum().item() for mels in epoch(0))
    return Result(statistics.median(speeds[1:]), peak - before, peak, first, other, total)
