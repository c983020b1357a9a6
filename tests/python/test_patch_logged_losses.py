"""The rule "logged_losses", on small forks."""

import pytest
import torch

import fasttts

HINGE = """
import torch

SEEN = []

def hinge(scores, given=None):
    total, parts = 0, []
    for score in scores:
        part = torch.relu(1 - score).mean()
        total = total + part
        parts.append(part.item())
    return total, parts
"""


@pytest.mark.parametrize(
    "spelling",
    ["parts.append(part.item())", "parts += [part.detach().cpu().item()]"],
)
def test_losses_that_are_only_collected_stay_on_the_device(forks, device, spelling):
    stock, patched = forks.both(HINGE.replace("parts.append(part.item())", spelling))
    scores = torch.randn(3, 5, device=device).half().requires_grad_()
    (total, parts), (expected, numbers) = patched.hinge(scores), stock.hinge(scores)
    assert total == expected
    assert [part.item() for part in parts] == numbers
    assert all(p.device == scores.device and p.grad_fn is None and p.dim() == 0 for p in parts)
    assert forks.place("hinge", "logged_losses").calls == 3
    assert fasttts.diagnose(lambda: patched.hinge(scores), steps=1).host_reads == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("part.item())", "2 * part.item())"),
        ("parts.append(part.item())", "parts.append(1 if part.item() else 0)"),
        ("parts.append", "SEEN.append"),
        ("parts.append", "given.append"),
        ("total, parts = 0, []", "total, parts = 0, SEEN"),
        ("return total, parts", "return total / max(parts), parts"),
        ("return total, parts", "return total, parts[0]"),
        ("return total, parts", "return parts"),
        ("return total, parts", "return part.shape, parts"),
        ("return total, parts", "total.backward(); return total, parts"),
    ],
)
def test_a_number_that_is_used_is_still_read(forks, old, new):
    forks.patched(HINGE.replace(old, new))
    assert not [place for place in forks.report.places if place.rule == "logged_losses"]


def test_a_logged_loss_does_not_follow_a_later_write(forks, device):
    patched = forks.patched("""
        def losses(x):
            loss = x.sum()
            logs = dict(first=loss.item(), count=x.argmax().item())
            loss += 10
            logs["both"] = loss.item()
            return {"loss": loss, "logs": logs}
    """)
    result = patched.losses(torch.tensor([1.0, 2.0], device=device))
    result["loss"] /= 2
    assert result["logs"] == {"first": 3, "count": 1, "both": 13}
    assert [type(each) for each in result["logs"].values()] == [torch.Tensor, int, torch.Tensor]


def test_a_dictionary_of_losses_is_read_at_once(forks, device):
    stock, patched = forks.both("""
        def numbers(losses):
            found = {}
            for name, loss in losses.items():
                if isinstance(loss, float):
                    found[name] = loss
                else:
                    found[name] = loss.detach().item()
            return found
    """)
    x = torch.rand(3, device=device, requires_grad=True)
    losses = {"a": x[0], "rate": 0.5, "b": x[1].bfloat16(), "c": x[2].double() / 3}
    assert list(patched.numbers(losses).items()) == list(stock.numbers(losses).items())
    reports = [fasttts.diagnose(lambda m=m: m.numbers(losses), steps=1) for m in (stock, patched)]
    assert [report.host_reads for report in reports] == [3, 1]


@pytest.mark.parametrize(
    "test",
    [
        "isinstance(norm, torch.Tensor) and (torch.isnan(norm) or torch.isinf(norm))",
        "not norm.isfinite()",
    ],
)
def test_a_norm_that_is_not_finite_is_replaced_with_no_read(forks, device, test):
    stock, patched = forks.both(
        f"import torch\ndef shown(norm):\n    if {test}:\n        norm = 7\n    return norm"
    )
    for value in (2.5, torch.nan, torch.inf, -torch.inf):
        norm = torch.tensor(value, device=device)
        assert patched.shown(norm) == stock.shown(norm)
    assert fasttts.diagnose(lambda: patched.shown(norm)).host_reads == 0
