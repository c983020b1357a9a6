"""The operations around the search, against the way that trainers write them in PyTorch."""

import math

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts
import references
from fasttts import Status

FRAMES, TOKENS = [83, 40, 7], [33, 21, 7]


def ragged(lengths, channels=20):
    """[B,C,L], with NaN for padding."""
    values = torch.randn(len(lengths), channels, max(lengths))
    return values.where(torch.arange(max(lengths)) < torch.tensor(lengths)[:, None, None], math.nan)


def ragged_cells():
    mask = references.mask_of(torch.tensor(FRAMES), torch.tensor(TOKENS), (3, 83, 33))
    return torch.randn(mask.shape).where(mask, math.nan)


def corner(tensor, *sizes):
    return tensor[tuple(slice(size) for size in sizes)]


def compare(device, ours, theirs, inputs, sizes_of, tolerance=1e-5):
    """`theirs(item, *corners)` takes one item's valid `sizes_of(frames, tokens)`, in float64."""
    leaves = [t.to(device, copy=True).requires_grad_() for t in inputs]
    wide = [t.double().requires_grad_() for t in inputs]
    actual = ours(*leaves)
    expected = torch.zeros(actual.shape, dtype=torch.float64)
    weights = torch.full(actual.shape, math.nan)
    for item, lengths in enumerate(zip(FRAMES, TOKENS, strict=True)):
        corners = [corner(t[item], *s) for t, s in zip(wide, sizes_of(*lengths), strict=True)]
        result = theirs(item, *corners)
        result.backward(corner(weights[item], *result.shape).normal_().double())
        corner(expected[item], *result.shape).copy_(result.detach())
    actual.backward(weights.to(device))
    found = [t.detach().cpu().double() for t in (actual, *[t.grad for t in leaves])]
    wanted = [expected, *[t.grad for t in wide]]
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.fixture
def lengths(device):
    return torch.tensor([FRAMES, TOKENS], device=device)


@pytest.fixture
def durations(lengths):
    """With nonsense for padding."""
    found = fasttts.align(torch.randn(3, 83, 33, device=lengths.device), *lengths).durations
    return found.where(found > 0, -5)


def path_of(durations, item):
    own = durations[item, : TOKENS[item]].cpu()
    return torch.eye(len(own), dtype=torch.float64).repeat_interleave(own, dim=0)


@pytest.mark.parametrize("unit_variance", [False, True])
def test_gaussian_scores(device, lengths, unit_variance):
    def ours(frames, mean, log_std, prior):
        if unit_variance:
            return fasttts.gaussian_scores(frames, mean + 0 * log_std, None, *lengths, prior=prior)
        return fasttts.gaussian_scores(frames, mean, log_std, *lengths, prior=prior)

    def theirs(_, frames, mean, log_std, prior):
        std = (log_std * (not unit_variance)).exp()
        normal = torch.distributions.Normal(mean[:, None], std[:, None])
        return normal.log_prob(frames[:, :, None]).sum(0) + prior

    inputs = ragged(FRAMES), ragged(TOKENS), ragged(TOKENS) / 4, ragged_cells()
    compare(device, ours, theirs, inputs, lambda f, t: [(20, f), (20, t), (20, t), (f, t)], 2e-4)


def test_gaussian_align_and_its_noise(device, lengths):
    inputs = ragged(FRAMES).to(device), ragged(TOKENS).to(device).half(), None, *lengths
    clean = fasttts.gaussian_scores(*inputs)
    torch.manual_seed(1)
    noisy = fasttts.gaussian_scores(*inputs, noise_scale=torch.tensor(9.0, device=device))
    assert (noisy - clean)[0].std().item() == pytest.approx(9, rel=0.05)
    assert not torch.equal(noisy, fasttts.gaussian_scores(*inputs, noise_scale=9))
    torch.manual_seed(1)
    found = fasttts.gaussian_align(*inputs, noise_scale=9, ties="move")
    torch.testing.assert_close(found, fasttts.align(noisy, *lengths, ties="move"))
    assert not torch.equal(found.durations, fasttts.gaussian_align(*inputs).durations)


@pytest.mark.parametrize("channels_last", [False, True])
def test_expand(device, lengths, durations, channels_last):
    def ours(values):
        values = values.mT.contiguous().mT if channels_last else values
        expanded = fasttts.expand(values, durations, 90, lengths[1])
        assert (expanded.mT if channels_last else expanded).is_contiguous()
        return expanded

    def theirs(item, values):
        return values @ path_of(durations, item).T

    compare(device, ours, theirs, [ragged(TOKENS)], lambda _, t: [(20, t)])


@pytest.mark.parametrize("skip_zeros", [False, True])
def test_average_by_duration(device, lengths, durations, skip_zeros):
    def ours(values):
        return fasttts.average_by_duration(values, durations, *lengths, skip_zeros=skip_zeros)

    def theirs(item, values):
        path = path_of(durations, item)
        counts = ((values != 0) | (not skip_zeros)).double() @ path
        return (values @ path / counts.clamp(min=1)).where(counts > 0, 0)

    compare(device, ours, theirs, [ragged(FRAMES).relu()], lambda f, _: [(20, f)])


def test_paths_there_and_back(lengths, durations):
    path = fasttts.path_from_durations(durations, 83, lengths[1], dtype=torch.bfloat16)
    assert torch.equal(path[1, :40, :21].cpu().double(), path_of(durations, 1))
    assert torch.equal(fasttts.durations_from_path(path), durations.clamp(min=0))


def test_slice_segments(device, lengths):
    offsets = [51, 3, 0]
    compare(
        device,
        lambda x: fasttts.slice_segments(x, torch.tensor(offsets, device=device), 32, lengths[0]),
        lambda item, x: x[:, offsets[item] : offsets[item] + 32],
        [ragged(FRAMES)],
        lambda f, _: [(20, f)],
    )


@pytest.mark.parametrize(("convention", "fewer"), [("nemo", 1), ("coqui", 0), ("jets", 0)])
def test_prior(lengths, convention, fewer):
    stats = pytest.importorskip("scipy.stats")
    prior = fasttts.beta_binomial_prior(*lengths, 83, 33, scale=0.5, convention=convention)
    expected = torch.zeros(3, 83, 33)
    for item, (f, t) in enumerate(zip(FRAMES, TOKENS, strict=True)):
        i = torch.arange(1.0, f + 1)[:, None].double().numpy()
        pmf = stats.betabinom(t - fewer, i / 2, (f + 1 - i) / 2).pmf(range(t))
        expected[item, :f, :t] = torch.from_numpy(pmf)
    torch.testing.assert_close(prior.cpu(), expected, rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("blank", [-1.0, 2.5, None])
def test_forward_sum_loss(device, lengths, blank):
    def theirs(_, scores):
        frames, tokens = scores.shape
        if blank is None:
            totals = torch.nn.functional.pad(scores[0, :1], (0, tokens - 1), value=-1e9)
            for row in scores[1:]:
                moved = torch.nn.functional.pad(totals[:-1], (1, 0), value=-1e9)
                totals = row + torch.logaddexp(totals, moved)
            return -totals[-1]
        logs = torch.nn.functional.pad(scores, (1, 0), value=blank).log_softmax(1)
        targets = torch.arange(1, tokens + 1)[None]
        return torch.nn.functional.ctc_loss(logs[:, None], targets, [frames], [tokens])

    def ours(scores):
        return fasttts.forward_sum_loss(scores, *lengths, blank_score=blank)

    compare(device, ours, theirs, [ragged_cells()], lambda f, t: [(f, t)])


def test_activation_checkpointing_and_changes_in_place(device):
    def block(frames, mean, prior):
        scores = fasttts.gaussian_scores(frames, mean, prior=prior)
        durations = fasttts.align(scores).durations
        return scores.sum() + fasttts.expand(mean.mT.contiguous().mT, durations, 9).mul_(2).sum()

    shapes = (2, 3, 9), (2, 3, 4), (2, 9, 4)
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    found = torch.autograd.grad(checkpoint(block, *inputs, use_reentrant=False), inputs)
    torch.testing.assert_close(found, torch.autograd.grad(block(*inputs), inputs))


def test_bad_values_are_reported(device):
    values = torch.ones(3, 2, 4, device=device, dtype=torch.float16, requires_grad=True)
    durations = torch.tensor([[1, 1, 1, 1], [1, -1, 1, 1], [1, 1, 1, 2]], device=device)
    offsets, frames = torch.tensor([[2, 3, -1], [2, 0, 1]], device=device)
    outcomes = {
        Status.BAD_DURATION: fasttts.expand(values, durations, 4, return_status=True),
        Status.BAD_OFFSET: fasttts.slice_segments(values, offsets, 2, return_status=True),
    }
    for reason, (result, status) in outcomes.items():
        assert status.tolist() == [Status.OK, reason, reason]
        (gradient,) = torch.autograd.grad(result.sum(), values)
        assert result.any(2).all(1).tolist() == gradient.any(2).all(1).tolist() == [1, 0, 0]
    loss, status = fasttts.forward_sum_loss(values.mT, frames, return_status=True)
    assert status.tolist() == [Status.OK, Status.EMPTY, Status.TOO_FEW_FRAMES]
    assert (loss > 0).tolist() == [True, False, False]


def test_errors_name_the_argument():
    values, durations = torch.zeros(2, 5, 3), torch.ones(2, 3, dtype=torch.int64)
    with pytest.raises(TypeError, match=r"durations is torch\.float32"):
        fasttts.expand(values, durations.float(), 9)
    with pytest.raises(TypeError, match="frames is Tensor, not an int"):
        fasttts.expand(values, durations, durations.sum(1).max())
    with pytest.raises(ValueError, match="mean has C = 4, but frames has 5"):
        fasttts.gaussian_scores(values, values[:, :4])
    with pytest.raises(ValueError, match=r"noise_scale has shape \[2\], but must be \[\]"):
        fasttts.gaussian_align(values, values, noise_scale=torch.ones(2))
    with pytest.raises(ValueError, match="scale is -1, but must be from"):
        fasttts.beta_binomial_prior(durations[0], durations[0], 3, 3, scale=-1)
