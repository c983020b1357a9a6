"""Real processes on torch.distributed. ranks.py has what they do."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fasttts


def exit_codes(scenario, size, folder, device="cpu", script="ranks.py"):
    command = [sys.executable, Path(__file__).with_name(script), scenario]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([*command, str(rank), str(size), folder, device], env=environment)
        for rank in range(size)
    ]
    try:
        return [rank.wait(timeout=150) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize(
    ("scenario", "size"),
    [
        ("mean", 2),
        ("mean", 3),
        ("mean", 4),
        ("gan", 2),
        ("mismatches", 3),
        ("diagnosis", 2),
        ("order", 3),
        ("subgroups", 3),
        ("later_groups", 3),
        ("replaced", 2),
        ("checkpoints", 2),
    ],
)
def test_ranks(scenario, size, tmp_path):
    assert exit_codes(scenario, size, tmp_path) == [0] * size


@pytest.mark.parametrize("scenario", ["death", "stall"])
def test_the_survivors_get_an_error(scenario, tmp_path):
    assert exit_codes(scenario, 3, tmp_path) == [0, -signal.SIGKILL, 0]


@pytest.mark.parametrize("scenario", ["mean", "gan", "order", "late_error"])
def test_two_gpus(other_gpu, scenario, tmp_path):
    assert exit_codes(scenario, 2, tmp_path, "cuda") == [0, 0]


def test_subgroups_of_gpus_need_no_gloo(emulator, tmp_path):
    assert exit_codes("subgroups", 3, tmp_path, "cuda") == [0, 0, 0]


def test_with_no_process_group_it_does_nothing(device):
    weight = torch.ones(3, device=device, requires_grad=True)
    reducer = fasttts.Reducer([weight])
    with reducer.sync(weight=weight.sum()):
        weight.sum().backward()
    assert weight.grad.tolist() == [1, 1, 1]
    assert reducer.sum({"loss": weight.sum(), "frames": 7}) == {"loss": 3, "frames": 7}
    assert reducer.statistics() == (1, 0, 0)


def test_what_would_let_ranks_drift_apart_is_refused(monkeypatch):
    weights = torch.ones(3, requires_grad=True), torch.ones(3)
    reducer = fasttts.Reducer(weights)
    weights[1].requires_grad_()
    with pytest.raises(RuntimeError, match="requires_grad has changed"), reducer.sync():
        pass
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="call init_process_group first"):
        fasttts.Reducer(weights)


def test_bad_arguments():
    weight = torch.ones(3, requires_grad=True)
    with pytest.raises(ValueError, match="must be of one kind"):
        fasttts.Reducer([weight, weight.detach().half().requires_grad_()])
    with pytest.raises(ValueError, match=r"transport is torch\.int8"):
        fasttts.Reducer([weight], transport=torch.int8)
    for wrong, message in ((-1, "weight is -1"), (weight, r"has shape \[3\]")):
        with pytest.raises(ValueError, match=message), fasttts.Reducer([weight]).sync(wrong):
            pass
