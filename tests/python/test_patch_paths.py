"""The rule `paths`, in the layouts of VITS and Glow-TTS."""

import warnings

import pytest
import torch

TOKENS_FIRST = """
import torch

def spans(lengths, cells):
    ends = lengths.cumsum(-1).flatten(1)
    begun = torch.arange(cells.shape[2], device=ends.device) < ends[..., None]
    begun = begun.to(cells.dtype)
    return (begun - torch.nn.functional.pad(begun, (0, 0, 1, -1))) * cells
"""
FRAMES_FIRST = TOKENS_FIRST.replace("))) * cells", "))).mT[:, None] * cells")


@pytest.mark.parametrize("frames", [5, 12])
@pytest.mark.parametrize("text", [TOKENS_FIRST, FRAMES_FIRST], ids=["Glow-TTS", "VITS"])
def test_paths_and_gradients_agree(forks, device, text, frames):
    stock, fork = forks.both(text)
    lengths = torch.tensor([[1.5, 0, 1, 19, 2], [0, 0.3, 0.3, 2, 1]], device=device)
    cells = torch.rand(2, 5, frames, device=device)
    if text is FRAMES_FIRST:
        lengths, cells = lengths[:, None], cells.mT[:, None].contiguous()
    for given in (lengths.requires_grad_(), lengths.long()):
        found, expected = (each.spans(given, cells.requires_grad_()) for each in (fork, stock))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
        assert found.is_contiguous()
        gradients = [
            torch.autograd.grad(each.sum(), (lengths, cells), allow_unused=True)
            for each in (found, expected)
        ]
        torch.testing.assert_close(*gradients, rtol=0, atol=0)
    place = forks.place("spans", "paths")
    assert (place.calls, place.own_calls) == (2, 0)


def test_sums_in_16_bits_are_rounded_as_the_trainers_are(forks):
    stock, fork = forks.both(TOKENS_FIRST.replace("device=ends", "dtype=ends.dtype, device=ends"))
    given = torch.full((1, 90), 7.0).bfloat16(), torch.ones(1, 90, 640).bfloat16()
    assert torch.equal(fork.spans(*given), stock.spans(*given))
    assert forks.place("spans", "paths").calls == 1


@pytest.mark.parametrize(
    "new", ["lengths.round()", "lengths.clamp(max=5000)", "(lengths + 1e-3)", "lengths.long()"]
)
def test_other_durations_are_left(forks, new):
    stock, fork = forks.both(TOKENS_FIRST.replace("lengths.cumsum", f"{new}.cumsum"))
    given = torch.tensor([[1.0, 2.6, 1.0]]), torch.ones(1, 3, 6)
    with pytest.warns(UserWarning, match="left .*spans alone"):
        assert torch.equal(fork.spans(*given), stock.spans(*given))
    assert not forks.place("spans", "paths").replaced


def test_it_can_be_compiled_and_traced(forks):
    stock, fork = forks.both(FRAMES_FIRST)
    given = torch.tensor([[[1.0, 2.0, 4.0]]]), torch.ones(1, 1, 6, 3)
    compiled = torch.compile(fork.spans, backend="eager", fullgraph=True)
    assert torch.equal(compiled(*given), stock.spans(*given))
    if hasattr(torch.jit, "trace"):
        assert "fasttts::" not in str(torch.jit.trace(fork.spans, given).graph)


@pytest.mark.parametrize(
    ("ends", "is_replaced"),
    [
        ("totals(lengths)", True),
        ("lengths.float()\n    ends = ends.cumsum(-1)", True),
        ("(lengths * (lengths < 9000)).cumsum(-1)", False),
    ],
)
def test_an_edited_sum_of_durations(forks, ends, is_replaced):
    helper = "def totals(x):\n    return x.cumsum(-1)"
    stock, fork = forks.both(TOKENS_FIRST.replace("lengths.cumsum(-1)", ends) + helper)
    given = torch.tensor([[2.0, 1, 9999]]), torch.ones(1, 3, 7)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert torch.equal(fork.spans(*given), stock.spans(*given))
    assert forks.place("spans", "paths").replaced == is_replaced
