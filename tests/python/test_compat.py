import warnings

import pytest
import torch

import references
from fasttts import _failures
from fasttts.compat import glow_tts, hifigan, vits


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
        transposed = glow_tts.maximum_path(scores.mT, mask)
        assert (transposed.dtype, transposed.is_contiguous()) == ((scores.mT * mask).dtype, True)
        assert torch.equal(transposed.float(), path.mT.float())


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
            mailbox.post(_failures.Statuses("maximum_path", torch.tensor(status)))
        assert not caught
        event.done = True
        mailbox.post(_failures.Statuses("maximum_path", torch.tensor([0])))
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


def test_the_search_packages_arguments(device):
    package = pytest.importorskip("monotonic_alignment_search")
    value, tokens, frames = torch.randn(2, 9, 20), torch.tensor([9, 4]), torch.tensor([20, 11])
    given = value.to(device)
    mask = glow_tts.mask_from_lens(given, tokens, frames)
    assert torch.equal(mask.cpu(), references.mask_of(tokens, frames, value.shape).float())
    assert torch.equal(glow_tts.mask_from_len(tokens), mask[:, :, 0].bool().cpu())
    expected = package.maximum_path(value, mask.cpu(), "numpy")
    for found in (
        glow_tts.maximum_path(given, mask, "numpy", max_neg_val=-1e9),
        glow_tts.maximum_path(given, mask, implementation="cython"),
        glow_tts.maximum_path(given, mask, topology="1-step-alt"),
        glow_tts.maximum_path_numpy(given, mask, max_neg_val=-1e9),
    ):
        assert torch.equal(found.cpu(), expected)
    assert torch.equal(glow_tts.maximum_path(given)[0].cpu(), expected[0])
    with pytest.raises(ValueError, match="topology is '2-step', but must be"):
        glow_tts.maximum_path(given, mask, topology="2-step")

    # The Cython code leaves its totals in the scores that it is given.
    totals = (value * mask.cpu()).numpy()
    package.core.maximum_path_c(
        expected.int().numpy(), totals, tokens.int().numpy(), frames.int().numpy()
    )
    assert (glow_tts.maximum_path(given, mask, output_scores=True)[1] == totals).all()


def test_glow_tts_multiplies_by_a_mask_with_holes(device):
    package = pytest.importorskip("monotonic_alignment_search")
    value, mask = torch.randn(4, 9, 30), torch.ones(4, 9, 30)
    mask[:, 1:, 1:].bernoulli_(0.5)
    found = glow_tts.maximum_path(value.to(device), mask.to(device))
    assert torch.equal(found.cpu(), package.maximum_path(value, mask))


@pytest.mark.filterwarnings("ignore:.*(catch no bin|Empty filters)")
@pytest.mark.parametrize(("n_fft", "fmax"), [(1024, 16000), (8192, None), (128, None)])
def test_the_mel_drop_ins_take_a_high_fmax_a_long_fft_and_a_long_hop(device, n_fft, fmax):
    y, sizes = torch.rand(1, 9000) - 0.5, (n_fft, 80, 22050, 256, n_fft, 0, fmax)
    margin = (n_fft - 256) // 2
    for function, epsilon in ((hifigan.mel_spectrogram, 1e-9), (vits.mel_spectrogram_torch, 1e-6)):
        expected = references.log_mel(y[0], margin, fmax, epsilon, n_fft, 256, n_fft)
        references.assert_mel_close(function(y.to(device), *sizes)[0], expected)
    linear = vits.spectrogram_torch(y.to(device), n_fft, 22050, 256, n_fft)
    references.assert_mel_close(vits.spec_to_mel_torch(linear, *sizes[:3], 0, fmax)[0], expected)
