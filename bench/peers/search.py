"""Alignment search against the Glow-TTS Cython code, and on a GPU against Super-MAS."""

import torch

import fasttts
from timing import Bench, sized


def run(bench: Bench) -> None:
    _search(bench, "32x1024x256", 1024, 256, ragged=False)
    _search(bench, "ragged 32x1001x257", 1001, 257, ragged=True)


def ragged_lengths(batch: int, most: int, device: torch.device, ragged: bool) -> torch.Tensor:
    """From all of `most` down to 60% of it, or all of it throughout."""
    return torch.linspace(most, 0.6 * most if ragged else most, batch, device=device).round().long()


def _search(bench: Bench, shape: str, frames: int, tokens: int, *, ragged: bool) -> None:
    lengths = [
        ragged_lengths(sized(32, 2), most, bench.device, ragged) for most in (frames, tokens)
    ]
    in_frames, in_tokens = (
        torch.arange(int(n.max()), device=bench.device) < n[:, None] for n in lengths
    )
    # The peers take [B,T,F].
    mask = (in_tokens[:, :, None] & in_frames[:, None, :]).float()
    value = torch.randn_like(mask) - 4
    scores, scores_mask = value.mT.contiguous(), mask.mT.contiguous()
    path = fasttts.compat.glow_tts.maximum_path(value, mask)
    assert torch.equal(fasttts.compat.vits.maximum_path(scores, scores_mask), path.mT)
    for layout in (scores, value.mT):
        assert torch.equal(fasttts.align(layout, *lengths).durations, path.sum(2).int())

    works = {
        "align [B,F,T]": lambda: fasttts.align(scores, *lengths),
        "align [B,T,F]": lambda: fasttts.align(value.mT, *lengths),
        "vits drop-in": lambda: fasttts.compat.vits.maximum_path(scores, scores_mask),
        "glow_tts drop-in": lambda: fasttts.compat.glow_tts.maximum_path(value, mask),
    }
    if cython := bench.peer("monotonic_alignment_search"):
        assert torch.equal(cython.maximum_path(value, mask), path)
        for name, work in works.items():
            target = "" if ragged else bench.on_cpu("15x" if name.startswith("align") else "3x")
            peer = {"Cython": lambda: cython.maximum_path(value, mask)}
            bench.compare(f"{name}, {shape}", work, peer, target)

    if bench.on_gpu and (super_mas := bench.peer("super_monotonic_align")):
        # It overwrites its input. Its time does not depend on the values, so one copy serves.
        scratch = value.clone()
        assert torch.equal(super_mas.maximum_path(scratch, mask), path)
        for name, work in works.items():
            peer = {"Super-MAS": lambda: super_mas.maximum_path(scratch, mask)}
            bench.compare(f"{name}, {shape}", work, peer, "10x" if name.startswith("align") else "")
