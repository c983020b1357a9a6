"""Every operation under the parts of PyTorch that trainers use."""

import concurrent.futures
import functools
import os
import subprocess
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import fasttts
from fasttts import _binding
from fasttts._examples import EXAMPLES
from operations import OPERATIONS, arguments, operator_calls, results

each_operation = pytest.mark.parametrize("name", OPERATIONS)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_every_operator_is_reached_by_an_example():
    reached = {call.name() for name in EXAMPLES for call, _ in operator_calls(name, "cpu")}
    assert {name.removeprefix("fasttts::") for name in _binding.costs.keys() - reached} == {
        "clip_gradients",  # It works on `.grad`: see test_clip.py.
        "dropout_factors",  # Only a plain formula calls it: see test_wavenet.py.
        "maximum_path",  # It is a drop-in's, and among the combinations.
        "maximum_path_and_durations",  # Only `patch` calls it: see test_patch_search.py.
        "relative_attention_tf32",  # These two need a GPU: see test_tf32.py.
        "relative_attention_tf32_backward",
        "spectrogram_table",  # Only a compiled transform calls it: see test_transforms.py.
    }


@each_operation
def test_activation_checkpointing(device, name):
    function, inputs = OPERATIONS[name][0], arguments(name, device)
    recomputed = functools.partial(checkpoint, function, use_reentrant=False)
    assert_same(results(recomputed, inputs), results(function, inputs))


@each_operation
def test_autocast_changes_nothing(device, name):
    function, inputs = OPERATIONS[name][0], arguments(name, device)
    with torch.autocast(device.type, torch.bfloat16):
        found = results(function, inputs)
    assert_same(found, results(function, inputs))


@each_operation
def test_inference_mode(device, name):
    function, inputs = OPERATIONS[name][0], arguments(name, device)
    with torch.inference_mode():
        found = function(*[t.clone() for t in inputs])
    assert_same(found, function(*inputs))


@each_operation
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile_with_changing_shapes(device, name, backend, needs_card):
    if device.type == "cuda" and backend == "inductor":
        needs_card("Inductor's GPU kernels are Triton's")
    function = OPERATIONS[name][0]
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for size in (7, 9, 12):
        inputs = arguments(name, device, size)
        with torch._dynamo.config.patch(error_on_recompile=size == 12):
            torch.testing.assert_close(results(compiled, inputs), results(function, inputs))


@each_operation
def test_opcheck_of_every_operator_reached(device, name):
    for operator, args in operator_calls(name, device):
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


@each_operation
def test_a_side_stream_with_no_host_wait(gpu, name):
    function, inputs = OPERATIONS[name][0], arguments(name, gpu)
    expected = results(function, inputs)
    late = [torch.zeros_like(t, requires_grad=t.requires_grad) for t in inputs]
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            # A kernel on any other stream would see zeros, or else be too late for the clones.
            torch.cuda._sleep(50_000_000)
            for copy, tensor in zip(late, inputs, strict=True):
                copy.detach().copy_(tensor.detach())
            found = [each.clone() for each in results(function, late)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    assert_same(found, expected)


@each_operation
def test_a_captured_graph_follows_its_inputs(gpu, name):
    function = OPERATIONS[name][0]
    results(function, arguments(name, gpu))
    inputs, fresh = arguments(name, gpu), arguments(name, gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = results(function, inputs)
    for tensor, value in zip(inputs, fresh, strict=True):
        tensor.detach().copy_(value.detach())
    graph.replay()
    assert_same(found, results(function, fresh))


@each_operation
def test_a_gpu_that_is_not_the_current_one(gpu, other_gpu, name):
    function, inputs = OPERATIONS[name][0], arguments(name, gpu)
    other = [t.detach().to(other_gpu).requires_grad_(t.requires_grad) for t in inputs]
    torch.cuda.synchronize(other_gpu)
    with torch.cuda.stream(torch.cuda.Stream(other_gpu)), torch.cuda.device(gpu):
        found = [t.to(gpu) for t in results(function, other)]
        device_after = torch.cuda.current_device()
    assert_same(found, results(function, inputs))
    assert device_after == gpu.index


def test_lengths_left_on_the_host_are_named(gpu):
    with pytest.raises(ValueError, match="frame_lengths is on cpu, but scores is on cuda"):
        fasttts.align(torch.zeros(1, 6, 3, device=gpu), torch.tensor([6]))


@each_operation
def test_python_threads(name):
    function, inputs = OPERATIONS[name][0], arguments(name, "cpu", 40)
    expected = function(*inputs)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: function(*inputs), range(40)):
            assert_same(found, expected)


def test_forked_dataloader_workers():
    module, clips = fasttts.Mel(), torch.randn(4, 40000)
    expected = module(clips)[0]

    def collate(batch):
        torch.set_num_threads(2)
        return module(batch[0][None])[0]

    loader = torch.utils.data.DataLoader(
        clips, collate_fn=collate, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert_same(torch.cat(list(loader)), expected)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_cpu_work_follows_the_number_of_threads():
    script = """
import os, torch, fasttts
scores = torch.zeros(8, 6, 3)
for threads in (1, 3):
    torch.set_num_threads(threads)
    before = len(os.listdir("/proc/self/task"))
    fasttts.align(scores)
    print(len(os.listdir("/proc/self/task")) - before)
"""
    started = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert started.split() == ["0", "2"]
