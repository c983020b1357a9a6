import math

import pytest
import torch

import fasttts
import references
from fasttts import Status

LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.mT.contiguous().mT,
    "sliced": lambda x: torch.nn.functional.pad(x, (1, 2, 3, 4))[:, 3:-4, 1:-2],
    "strided": lambda x: x.repeat_interleave(2, dim=2)[:, :, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("ties", ["stay", "move"])
def test_equals_the_recurrence(device, layout, dtype, ties):
    lengths = torch.tensor([[101, 37], [50, 50], [9, 1]], device=device)
    frames, tokens = lengths[:, 0], lengths[:, 1].int()
    scores = torch.randint(-2, 3, (3, 101, 50), device=device).to(dtype)
    scores[~references.mask_of(frames, tokens, scores.shape)] = math.nan
    scores = LAYOUTS[layout](scores).requires_grad_()

    found = fasttts.align(scores, frames, tokens, ties=ties)

    assert [(t.dtype, t.device) for t in found] == [(torch.int32, device)] * 3
    assert found.status.tolist() == [0, 0, 0]
    for item, (f, t) in enumerate(lengths.tolist()):
        expected = references.durations(scores[item, :f, :t], ties == "move")
        assert found.durations[item].tolist() == expected + [0] * (50 - t)
        by_frame = [token for token, count in enumerate(expected) for _ in range(count)]
        assert found.frame_tokens[item].tolist() == by_frame + [-1] * (101 - f)


def test_each_failure_has_its_status(device):
    scores = torch.zeros(6, 6, 3, device=device)
    scores[4, 2, 1] = math.nan
    scores[5, :, 1] = -math.inf
    frames, tokens = torch.tensor([[6, 7, 0, 2, 6, 6], [3] * 6], device=device)
    found = fasttts.align(scores, frames, tokens)
    assert [Status(code).name for code in found.status.tolist()] == [
        *("OK", "BAD_LENGTH", "EMPTY", "TOO_FEW_FRAMES", "BAD_SCORE", "NO_PATH")
    ]
    assert found.durations.tolist() == [[1, 1, 4]] + [[0, 0, 0]] * 5
    assert Status.TOO_FEW_FRAMES.description == "more tokens than frames"


@pytest.mark.parametrize("shape", [(0, 4, 2), (2, 0, 2), (2, 4, 0)])
def test_empty_tensors(device, shape):
    found = fasttts.align(torch.zeros(shape, device=device))
    assert found.status.tolist() == [Status.EMPTY] * shape[0]
    assert fasttts.dense_path(found.frame_tokens, shape[2]).shape == shape


def test_broadcast_scores_and_lengths(device):
    scores = torch.zeros((), device=device).expand(2, 6, 4)
    tokens = torch.tensor(3, device=device).expand(2)
    assert fasttts.align(scores, None, tokens).durations.tolist() == [[1, 1, 4, 0]] * 2


def test_dense_path(device):
    tokens = torch.tensor([[0, 0, 1, -1]], dtype=torch.int32, device=device)
    path = fasttts.dense_path(tokens, 3, dtype=torch.bfloat16)
    assert path.dtype == torch.bfloat16
    assert path.tolist() == [[[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"scores": torch.zeros(2, 6, 3).double()}, TypeError, "scores is torch.float64, but"),
        ({"scores": torch.zeros(6, 3)}, ValueError, r"scores has shape \[6, 3\], but must be \[B,"),
        ({"scores": torch.zeros(2, 6, 3).to_sparse()}, TypeError, "scores is torch.sparse_coo"),
        ({"scores": torch.zeros(1).expand(1, 2**24 + 1, 1)}, ValueError, "frames is 16777217"),
        ({"frame_lengths": [6, 6]}, TypeError, "frame_lengths is list, not a tensor"),
        ({"frame_lengths": torch.ones(2)}, TypeError, "frame_lengths is torch.float32"),
        ({"token_lengths": torch.ones(3).int()}, ValueError, "token_lengths has B = 3, but scores"),
        ({"token_lengths": torch.ones(2).int().to("meta")}, ValueError, "token_lengths is on meta"),
        ({"ties": "left"}, ValueError, "ties is 'left', but must be 'stay' or 'move'"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    with pytest.raises(error, match=message):
        fasttts.align(**({"scores": torch.zeros(2, 6, 3)} | change))


def test_the_raw_operator_guards_memory_too():
    with pytest.raises(ValueError, match=r"frame_lengths has shape \[1\]"):
        torch.ops.fasttts.align(torch.zeros(2, 6, 3), torch.tensor([6]), None, False)
    with pytest.raises(ValueError, match="scores has an unsupported dtype"):
        torch.ops.fasttts.align(torch.zeros(2, 6, 3, dtype=torch.int8), None, None, False)
