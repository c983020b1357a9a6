"""What the trainers compute, written the slow way. It shares no code with the package."""

import numpy as np
import pytest
import torch


def durations(scores, move=False):
    """For one item's [F,T] scores."""
    q = scores.detach().cpu().float().numpy().copy()
    q[0, 1:] = -np.inf
    for f in range(1, len(q)):
        q[f] += np.maximum(q[f - 1], np.r_[np.float32(-np.inf), q[f - 1, :-1]])
    result = [0] * q.shape[1]
    t = q.shape[1] - 1
    for f in range(len(q) - 1, -1, -1):
        result[t] += 1
        if t > 0 and (q[f - 1, t - 1] >= q[f - 1, t] if move else q[f - 1, t - 1] > q[f - 1, t]):
            t -= 1
    return result


def log_mel(clip, pad, f_max, epsilon, n_fft=1024, hop=256, window=1024, center=False):
    """One clip in float64, with librosa's bank."""
    librosa = pytest.importorskip("librosa")
    bank = librosa.filters.mel(sr=22050, n_fft=n_fft, n_mels=80, fmax=f_max, dtype=np.float64)
    padded = torch.nn.functional.pad(clip.cpu().double()[None], (pad, pad), mode="reflect")[0]
    hann = torch.hann_window(window, dtype=torch.float64)
    bins = torch.stft(padded, n_fft, hop, window, hann, center=center, return_complex=True)
    magnitude = (bins.abs().square() + epsilon).sqrt() if epsilon else bins.abs()
    return (torch.from_numpy(bank) @ magnitude).clamp(min=1e-5).log()


def assert_mel_close(actual, expected):
    assert actual.shape == expected.shape
    error = (actual.cpu().double() - expected).abs()
    assert error.max() <= 2e-3
    assert error.mean() <= 1e-5


def mask_of(frames, tokens, shape):
    """[B,F,T] of bool."""
    in_frames = torch.arange(shape[1], device=frames.device) < frames[:, None]
    in_tokens = torch.arange(shape[2], device=frames.device) < tokens[:, None]
    return in_frames[:, :, None] & in_tokens[:, None, :]
