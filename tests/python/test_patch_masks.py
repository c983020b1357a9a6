"""The rule "masks", on small forks."""

import pytest
import torch

import fasttts

FORK = """
import torch

def length_mask(counts, size=None):
    steps = torch.arange(size or counts.max().item(), device=counts.device)
    return steps < counts[:, None]

class Encoder(torch.nn.Module):
    def layer(self, x):
        return 2 * x.transpose(1, 2)

    def forward(self, x, counts):
        keep = length_mask(counts).unsqueeze(1).to(x.dtype)
        return self.layer(x) * keep

def silenced(x, counts):
    return x.masked_fill(~length_mask(counts)[:, None], 0)
"""


def batch(device, *counts, size=None, channels=4):
    x = torch.randn(len(counts), size or max(counts), channels, device=device)
    return x, torch.tensor(counts, device=device)


@pytest.mark.parametrize(
    "mask",
    [
        "steps < counts[:, None]",
        "(steps >= counts[:, None]).float()",
        "steps < torch.where(counts == 0, len(steps), counts)[:, None]",
    ],
)
def test_a_mask_takes_its_size_from_the_right_axis(forks, device, mask):
    stock, patched = (
        m.Encoder() for m in forks.both(FORK.replace("steps < counts[:, None]", mask))
    )
    # In the first two batches there are as many channels as steps.
    for counts in ((4, 2), (1, 4), (6, 3), (2, 9, 0)):
        given = batch(device, *counts)
        assert torch.equal(patched(*given), stock(*given))
    assert forks.place("Encoder.forward", "masks").calls == 4
    assert fasttts.diagnose(lambda: patched(*given), steps=1).host_reads == 0


def test_extra_padding_is_masked_where_the_original_fails(forks, device):
    stock, patched = forks.both(FORK)
    x, counts = batch(device, 3, 5, size=7)
    with pytest.raises(RuntimeError):
        stock.silenced(x.mT, counts)
    found = patched.silenced(x.mT, counts)
    assert torch.equal(found[..., :5], stock.silenced(x.mT[..., :5], counts))
    assert not found[..., 5:].any()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("steps < counts[:, None]", "steps <= counts[:, None]", "plain mask"),
        ("steps < counts[:, None]", "steps < counts[:, None].clamp(max=1000)", "plain mask"),
        ("x.transpose(1, 2)", "x.transpose(1, 2)[..., :5]", "not the size"),
    ],
)
def test_another_mask_or_size_is_left(forks, device, old, new, reason):
    stock, patched = (module.Encoder() for module in forks.both(FORK.replace(old, new)))
    given = batch(device, 5, 2, size=10 if ":5" in new else 5)
    assert torch.equal(patched(*given), stock(*given))
    place = forks.place("Encoder.forward", "masks")
    assert not place.replaced
    assert reason in place.reason


@pytest.mark.parametrize(
    "ending",
    [
        "return self.layer(x), keep",
        "x = x[:, : keep.size(2)]; return self.layer(x) * keep",
        "x = x[:, : max(counts)]; return self.layer(x) * keep",
    ],
)
def test_a_mask_that_need_not_fit_the_input_is_not_touched(forks, ending):
    stock, patched = (
        module.Encoder()
        for module in forks.both(FORK.replace("return self.layer(x) * keep", ending))
    )
    for size in (5, 5, 5, 8):
        given = batch("cpu", 5, 2, size=size)
        torch.testing.assert_close(patched(*given), stock(*given), rtol=0, atol=0)


def test_an_ignored_longest_length_is_read_only_on_demand(forks, device):
    text = """
        class Model:
            def unpack(self, text, counts):
                longest = counts.max().item()
                return text, longest

            def forward(self, inputs):
                text, longest = inputs
                return text
    """
    model, given = forks.patched(text).Model(), batch(device, 3, 5, size=7)
    assert fasttts.diagnose(lambda: model.unpack(*given), steps=1).host_reads == 0
    longest = model.unpack(*given)[1]
    assert longest == 5
    assert longest + 1 == 6
    assert len(range(longest)) == 5
    assert f"{longest}" == "5"
    model = forks.patched(text.replace("return text\n", "return text[:, :longest]\n")).Model()
    assert type(model.unpack(*given)[1]) is int
