"""What the other tests rely on when their GPU is the emulator's."""

import concurrent.futures
import copy

import pytest
import torch
from torch import nn

pytestmark = pytest.mark.usefixtures("emulator")


def peek(tensor):
    """What another stream sees, without waiting for the one that fills the tensor."""
    with torch.cuda.stream(torch.cuda.Stream(tensor.device)):
        return tensor.tolist()


def zeros(*shape):
    made = torch.zeros(shape, device="cuda")
    torch.cuda.synchronize()
    return made


def test_work_runs_only_when_something_waits_for_it():
    x, side = zeros(2), torch.cuda.Stream()
    x.add_(1)
    assert peek(x) == [0, 0]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert x.tolist() == [1, 1]


def test_pinned_memory_is_read_and_written_late():
    x, pinned = zeros(1), torch.ones(1).pin_memory()
    x.copy_(pinned, non_blocking=True)
    pinned.fill_(2)
    pinned.copy_(x + 1, non_blocking=True)
    assert pinned.item() == 2
    torch.cuda.synchronize()
    assert pinned.item() == 3


def test_devices_are_separate():
    assert torch.cuda.device_count() == 2
    first, second = torch.ones(2, device="cuda:0"), torch.ones(2, device="cuda:1")
    for other in (second, torch.ones(2)):
        with pytest.raises(RuntimeError, match="same device"):
            first + other
    assert (first + second.to(0) + torch.tensor(1)).tolist() == [3, 3]


def test_memory_that_another_stream_still_uses_must_be_recorded():
    def used_on_a_side_stream(records):
        x, side = zeros(2), torch.cuda.Stream()
        with torch.cuda.stream(side):
            y = x + 1
        if records:
            x.record_stream(side)
        del x
        torch.cuda.current_stream().synchronize()
        side.synchronize()
        return y.tolist()

    assert used_on_a_side_stream(True) == [1, 1]
    with pytest.raises(RuntimeError, match="access to freed memory"):
        used_on_a_side_stream(False)


def test_a_capture_runs_nothing_and_a_replay_keeps_its_addresses():
    x, graph = zeros(3), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x.add_(1) * 2
        noise = torch.rand_like(x)
    assert x.tolist() == [0, 0, 0]
    address, drawn = y.data_ptr(), []
    for count in (1, 2):
        graph.replay()
        assert (y.tolist(), y.data_ptr()) == ([2 * count] * 3, address)
        drawn.append(noise.tolist())
    assert drawn[0] != drawn[1]


WAITS = {
    "item": lambda x: x[0].item(),
    "download": lambda x: x.cpu(),
    "upload": lambda x: x.copy_(torch.ones(3)),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "stream": lambda _: torch.cuda.current_stream().synchronize(),
}


@pytest.mark.parametrize("name", [*WAITS, "device"])
def test_a_wait_fails_a_capture(name):
    x, wait = zeros(3), WAITS.get(name, lambda _: torch.cuda.synchronize())
    outer = torch.cuda.stream(torch.cuda.current_stream())
    with (
        outer,
        pytest.raises(RuntimeError, match="captur"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        wait(x)
    assert (x + 1).tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", WAITS)
def test_sync_debug_mode_reports_a_wait_on_any_thread(name):
    x = zeros(3)
    try:
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchronizing CUDA operation"):
            WAITS[name](x)
        torch.cuda.set_sync_debug_mode("error")
        with concurrent.futures.ThreadPoolExecutor(1) as other:
            assert "synchronizing" in str(other.submit(WAITS[name], x).exception())
        x.exp().masked_fill_(x > 0, 1).sum()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_autocast_follows_cudas_rules():
    x = torch.randn(2, 2, device="cuda")
    with torch.autocast("cuda"):
        assert [y.dtype for y in (x @ x, (x @ x).exp())] == [torch.float16, torch.float32]


def test_legacy_types():
    x = torch.cuda.LongTensor([1, 2])
    assert isinstance(x, torch.cuda.LongTensor)
    assert x.type(torch.cuda.HalfTensor).type() == "torch.cuda.HalfTensor"
    assert torch.cuda.FloatTensor(2, 3).shape == (2, 3)


LAYERS = {
    "convolution": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3, groups=2)),
    "batch norm": lambda: nn.BatchNorm1d(4),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0),
    "LSTM": lambda: nn.LSTM(8, 5),
    "GRU": lambda: nn.GRU(8, 5),
}


@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
@pytest.mark.parametrize("name", LAYERS)
def test_pytorchs_layers_give_the_cpus_results(name):
    layer, x = LAYERS[name](), torch.randn(3, 4, 8)

    def results(layer, x):
        output = layer(x)[0]
        return output, torch.autograd.grad(output.sin().sum(), list(layer.parameters()))

    found = results(copy.deepcopy(layer).cuda(), x.cuda())
    torch.testing.assert_close(found, results(layer, x), check_device=False)
