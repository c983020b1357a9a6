"""The rule "ddp", in real processes. ddp_ranks.py has what they do."""

import pytest

from test_reducer import exit_codes


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("scenario", ["updates", "gan", "counts"])
def test_the_wrapper_gives_the_stock_results(request, device, scenario, size, tmp_path):
    if device.type == "cuda" and size > 1:
        request.getfixturevalue("other_gpu")
    assert exit_codes(scenario, size, tmp_path, device.type, "ddp_ranks.py") == [0] * size


@pytest.mark.parametrize(("scenario", "size"), [("gan", 3), ("left_alone", 2), ("mistakes", 2)])
def test_ranks(scenario, size, tmp_path):
    assert exit_codes(scenario, size, tmp_path, script="ddp_ranks.py") == [0] * size
