"""The rule "indices", on small forks."""

import pytest
import torch

import fasttts

FORK = """
import torch

class Model(torch.nn.Module):
    def forward(self, mels, counts, starts):
        cut, sizes = torch.zeros_like(mels[..., :4]), []
        kept = []
        for i, (mel, start) in enumerate(zip(mels, starts)):
            size = 4 + (counts[i] - 4).clamp(None, 0)
            kept.append(size)
            first, last = start, start + size
            cut[i, :, :size] = mel[:, first:last]
        kept = torch.LongTensor(kept)
        return cut, kept, sizes
"""
LAST = "cut[i, :, :size] = mel[:, first:last]"


def batch(device):
    counts, starts = (torch.tensor(each, device=device) for each in ([9, 3, 7, 5], [5, 0, 2, 1]))
    return torch.arange(72.0, device=device).view(4, 2, 9), counts, starts


def test_each_vector_is_read_once(forks, device):
    stock, patched = (module.Model() for module in forks.both(FORK))
    given = batch(device)
    torch.testing.assert_close(patched(*given), stock(*given))
    assert forks.place("forward", "indices").calls == 2
    assert fasttts.diagnose(lambda: patched(*given)).host_reads == 2


@pytest.mark.parametrize(
    ("line", "reads"),
    [
        ("sizes.append(size)", 1),
        ("sizes.append(torch.stack([first, mel.argmax()]))", 1),
        ("start += 1", 1),
        ("starts[-1] = 0", 1),
        ("sizes.append(int(first / 3))", 1),
        ("counts[-1] -= 1", 5),
    ],
)
def test_an_element_with_another_use_stays_on_its_device(forks, device, line, reads):
    stock, patched = (m.Model() for m in forks.both(FORK.replace(LAST, f"{LAST}; {line}")))
    torch.testing.assert_close(patched(*batch(device)), stock(*batch(device)))
    assert sum(place.calls for place in forks.report.places if place.rule == "indices") == reads


def test_a_loop_over_numbers_is_reported_as_left(forks):
    stock, patched = (m.Model() for m in forks.both(FORK.replace("counts[i]", "counts.min()")))
    mels, counts, starts = batch("cpu")
    given = mels, counts, starts.tolist()
    torch.testing.assert_close(patched(*given), stock(*given))
    assert "other than a vector of integers" in forks.report.left["fork2.Model.forward"]
