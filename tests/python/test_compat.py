import warnings

import pytest
import torch

import references
from fasttts.compat import _failures, glow_tts, hifigan, vits


def test_paths_equal_the_cython_code_on_1000_ragged_cases(device):
    cython = pytest.importorskip("monotonic_alignment_search")
    for case in range(1000):
        most = int(torch.randint(1, 300 if case % 50 == 0 else 40, ()))
        tokens = torch.randint(1, most + 1, (3,))
        frames = tokens + torch.randint(0, 60, (3,))
        shape = (3, int(frames.max()), int(tokens.max()))
        mask = references.mask_of(frames, tokens, shape).float()
        # Whole numbers and rounded halves tie often.
        scores = [torch.randn(shape), torch.randn(shape).round(), (torch.randn(shape) - 500).half()]
        scores = scores[case % 3].float()
        value, value_mask = scores.mT.contiguous(), mask.mT.contiguous()
        expected = cython.maximum_path(value, value_mask).to(device)
        assert torch.equal(glow_tts.maximum_path(value.to(device), value_mask.to(device)), expected)
        assert torch.equal(vits.maximum_path(scores.to(device), mask.to(device)), expected.mT)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_dtypes_follow_the_originals(device, dtype):
    scores = torch.randn(1, 301, 257, device=device, dtype=dtype, requires_grad=True)
    path = vits.maximum_path(scores, torch.ones_like(scores))
    assert (path.dtype, path.requires_grad, path.is_contiguous()) == (dtype, False, True)
    # Summing a bfloat16 mask would lose the 257th token.
    assert path.float().sum(1)[0].tolist() == references.durations(scores[0])
    for mask in (torch.ones(1, 257, 301, device=device), torch.ones_like(scores.mT).bool()):
        turned = glow_tts.maximum_path(scores.mT, mask)
        assert (turned.dtype, turned.is_contiguous()) == ((scores.mT * mask).dtype, True)
        assert torch.equal(turned.float(), path.mT.float())


def test_a_failed_item_warns_with_its_reason(device):
    frames, tokens = torch.tensor([[6, 2], [3, 3]], device=device)
    mask = references.mask_of(frames, tokens, (2, 6, 3)).float()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        path = vits.maximum_path(torch.zeros_like(mask), mask)
        for _ in range(2):
            assert path.sum((1, 2)).tolist() == [6, 0]
            vits.maximum_path(mask[:1], mask[:1])
    assert [(w.category, str(w.message).partition(" for ")[2]) for w in caught] == [
        (RuntimeWarning, "item 1: more tokens than frames")
    ]


def test_the_mailbox_loses_nothing_while_the_gpu_is_behind():
    class Event:
        done = True

        def query(self):
            return self.done

        def record(self):
            self.done = False

        def synchronize(self):
            self.done = True

    event = Event()
    mailbox = _failures.Mailbox(torch.zeros(3, dtype=torch.int32), event)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for status in ([0, 3], [0, 0, 0, 0, 2], [5]):
            mailbox.post(torch.tensor(status))
        assert not caught
        event.done = True
        mailbox.post(torch.tensor([0]))
        assert len(caught) == 1
        mailbox.drain()
    assert [str(w.message).partition(" for ")[2] for w in caught] == [
        "item 1: more tokens than frames",
        "item 4: no frames or no tokens",
        "item 0: no path has a finite score",
    ]


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("fmax", [8000, None])
def test_hifigan_mel_spectrogram(device, center, fmax):
    y = torch.rand(2, 8192) - 0.5
    mel = hifigan.mel_spectrogram(y.to(device), 2048, 80, 22050, 275, 1100, 0, fmax, center=center)
    for clip, found in zip(y, mel, strict=True):
        expected = references.log_mel(clip, 886, fmax, 1e-9, 2048, 275, 1100, center)
        references.assert_mel_close(found, expected)


def test_errors_name_the_argument():
    with pytest.raises(ValueError, match=r"mask has shape \[2, 1, 6, 3\], but must be \[B, F, T\]"):
        vits.maximum_path(torch.zeros(2, 6, 3), torch.ones(2, 1, 6, 3))
    with pytest.raises(ValueError, match="mask has T = 6, but value has 3"):
        glow_tts.maximum_path(torch.zeros(2, 3, 6), torch.ones(2, 6, 3))
