"""No operation leaves an item as zeros in silence."""

import contextlib
import warnings

import pytest
import torch
from torch.autograd import forward_ad

import fasttts
from fasttts import _failures

MEL = fasttts.Mel(n_fft=8, hop_length=2, n_mels=2, f_max=None)


def whole(x, *values):
    return torch.tensor(values, device=x.device)


def overrun(x):
    return whole(x, [1] * 6, [1, 1, 1, 1, 1, 2])


def unrolled_alignments(x, **options):
    cell, column = [x.new_ones(shape) for shape in ((4, 12), (4, 1), 4, 4)], x[0, :, :1]
    options |= {"to_query": column, "v": x[0, 0], "filters": x[:1, :2, :3], "projection": column}
    found = fasttts.unroll_attention(x[:, :2], cell, x, x, whole(x, 6, 7), **options)
    return found[1].transpose(0, 1), *found[2:]


# Each takes ones [2,6,6], and its item 1 fails.
CALLS = {
    "expand": lambda x, **o: fasttts.expand(x, overrun(x), 6, **o),
    "average_by_duration": lambda x, **o: fasttts.average_by_duration(x, overrun(x), **o),
    "path_from_durations": lambda x, **o: fasttts.path_from_durations(overrun(x), 6, **o),
    "durations_from_path": lambda x, **o: fasttts.durations_from_path(x, whole(x, 6, 7), **o),
    "slice_segments": lambda x, **o: fasttts.slice_segments(x, whole(x, 2, 3), 4, **o),
    "beta_binomial_prior": lambda x, **o: fasttts.beta_binomial_prior(
        whole(x, 6, 7), whole(x, 3, 3), 6, 3, **o
    ),
    "forward_sum_loss": lambda x, **o: fasttts.forward_sum_loss(x, whole(x, 6, 5), **o),
    "gaussian_scores": lambda x, **o: fasttts.gaussian_scores(x, x, x, whole(x, 6, -1), **o),
    "relative_attention": lambda x, **o: fasttts.relative_attention(
        x, x, x, whole(x, 6, 7), heads=1, **o
    ),
    "xl_attention": lambda x, **o: fasttts.xl_attention(
        *[x[:, None]] * 3, x.flatten(0, 1)[None, :11], whole(x, 6, 7), **o
    ),
    "location_attention": lambda x, **o: fasttts.location_attention(
        x[:, 0], x, x, whole(x, 6, 7), v=x[0, 0], **o
    ),
    "unroll_attention": unrolled_alignments,
    "Mel": lambda x, **o: MEL(x.flatten(1), whole(x, 36, 37), **o),
}
WITH_NO_STATUS = {
    "LocationSequence": lambda x: fasttts.LocationSequence(x, x, whole(x, 6, 7), v=x[0, 0])(
        x[:, 0]
    ),
    "MelLoss": lambda x: fasttts.MelLoss(MEL)(x.flatten(1), x.flatten(1), whole(x, 36, 37)),
}


@contextlib.contextmanager
def collected():
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
        for mailbox in _failures._mailboxes.values():
            mailbox.drain()
    messages += [str(each.message) for each in caught if each.category is RuntimeWarning]


@pytest.mark.parametrize("name", CALLS | WITH_NO_STATUS)
@pytest.mark.parametrize("way", ["kernel", "with a gradient", "plain", "compiled"])
def test_a_failed_item_is_named_unless_the_caller_takes_the_status(device, name, way):
    call = (CALLS | WITH_NO_STATUS)[name]
    x = torch.ones(2, 6, 6, device=device, requires_grad=way != "kernel")
    with collected():  # Those of earlier tests
        pass
    with forward_ad.dual_level() if way == "plain" else contextlib.nullcontext():
        with collected() as messages:
            (torch.compile(call, backend="aot_eager") if way == "compiled" else call)(x)
        (message,) = messages
        assert message.startswith(f"fasttts.{name} returned zeros for item 1: ")
        if name in CALLS:
            with collected() as messages:
                first, *_, status = call(x, return_status=True)
            assert not messages
            assert (first[0].any(), first[1].any(), status[0]) == (True, False, 0)
            assert message.endswith(fasttts.Status(status[1].item()).description)


def test_an_empty_item_is_no_failure(device):
    x = torch.ones(2, 6, 6, device=device)
    with collected() as messages:
        fasttts.relative_attention(x, x, x, whole(x, 6, 0), heads=1)
        fasttts.forward_sum_loss(x, whole(x, 6, 0), whole(x, 6, 0))
    assert not messages
