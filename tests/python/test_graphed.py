import concurrent.futures
import contextlib
import copy
import gc
import re
import runpy
import sys
import warnings
from pathlib import Path

import pytest
import torch

import fasttts

EXAMPLE = str(Path(__file__).parents[2] / "examples/tacotron_decoder.py")
example = runpy.run_path(EXAMPLE)


def batch(tokens, frames, device):
    memory = torch.randn(3, tokens, 16, device=device, requires_grad=True)
    lengths = torch.tensor([tokens, 2, 0], device=device)
    return memory, torch.randn(3, frames, 80, device=device), lengths


def trained(decode, decoder, batches):
    """Outputs, and gradients that are accumulated over all the batches."""
    decoder.zero_grad()
    kept = []
    for memory, *rest in batches:
        memory.grad = None
        outputs = decode(memory, *rest)
        sum(output.float().square().sum() for output in outputs).backward()
        kept += [*outputs, memory.grad]
    return kept + [parameter.grad for parameter in decoder.parameters()]


def test_padded_and_replayed_calls_match_plain_ones_as_the_weights_change(device):
    decoder = example["Decoder"](16, 32, dropout=0).to(device)
    decode = example["graphed"](decoder, tokens=[6, 9], frames=[4, 7])
    batches = [batch(*sizes, device) for sizes in [(5, 3), (9, 7), (6, 4), (7, 5), (3, 7)]]
    for _ in range(2):
        found = trained(decode, decoder, batches)
        torch.testing.assert_close(found, trained(decoder, decoder, batches), rtol=1e-4, atol=1e-4)
        torch.optim.SGD(decoder.parameters(), 1e-3).step()


def test_modes_and_moved_parameters_are_captured_again(device):
    decoder = example["Decoder"](16, 32).to(device)
    decode = example["graphed"](decoder, tokens=[6], frames=[4])
    inputs = batch(6, 4, device)
    assert not torch.equal(decode(*inputs)[0], decode(*inputs)[0]), "dropout must change"
    decoder.eval()
    decoder.v.requires_grad_(False)
    for change in (lambda: None, lambda: setattr(decoder.v, "data", -decoder.v)):
        change()
        torch.testing.assert_close(
            trained(decode, decoder, [inputs]), trained(decoder, decoder, [inputs])
        )
    with torch.no_grad():
        torch.testing.assert_close(decode(*inputs), decoder(*inputs))


def test_autocast_sees_new_weights_on_each_replay(gpu):
    decoder = example["Decoder"](16, 32, dropout=0).to(gpu)
    decode = torch.autocast("cuda")(example["graphed"](decoder, tokens=[6], frames=[4]).__call__)
    batches = [batch(6, 4, gpu)]
    for _ in range(2):
        expected = trained(torch.autocast("cuda")(decoder.forward), decoder, batches)
        torch.testing.assert_close(
            trained(decode, decoder, batches), expected, rtol=1e-2, atol=1e-2
        )
        torch.optim.SGD(decoder.parameters(), 1e-2).step()


def test_a_parameter_that_only_an_unused_output_reaches_gets_no_gradient(device):
    decoder = example["Decoder"](16, 32, dropout=0).to(device)
    decode = example["graphed"](decoder, tokens=[6], frames=[4])
    inputs = batch(5, 3, device)
    for used in (2, 2, 0, 0, 2):
        found = []
        for call in (decode, decoder):
            decoder.zero_grad()
            call(*inputs)[used].square().sum().backward()
            found.append([parameter.grad for parameter in decoder.parameters()])
        assert used == 0 or any(each is None for each in found[1])
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_a_replay_takes_as_many_operators_for_many_parameters_as_for_one(gpu):
    def operators(layers):
        model = torch.nn.Sequential(*[torch.nn.Conv1d(2, 2, 1) for _ in range(layers)]).to(gpu)
        decode = fasttts.GraphedDecoder(model, inputs=["BCF"], outputs=["BCF"], buckets={"F": [4]})
        x = torch.ones(1, 2, 3, device=gpu)
        return fasttts.diagnose(lambda: (model.zero_grad(), decode(x).sum().backward())).operators

    assert operators(20) == operators(1)


def test_a_replay_warns_of_a_failed_item(gpu):
    offsets = torch.zeros(2, dtype=torch.int64, device=gpu)
    decode = graphed_scale(gpu, lambda x: fasttts.slice_segments(x.expand(2, 1, -1), offsets, 2))
    x = torch.ones(4, device=gpu)
    decode(x)
    offsets[1] = 3
    with pytest.warns(RuntimeWarning, match="slice_segments returned zeros for item 1"):  # noqa: PT031
        for _ in range(3):  # The host does not wait, so a later call gives the warning.
            decode(x)
            torch.cuda.synchronize()
        offsets[1] = 0
        for _ in range(2):
            decode(x)
            torch.cuda.synchronize()


def test_a_call_is_differentiated_before_the_next(device):
    decode = example["graphed"](example["Decoder"](16, 32).to(device), tokens=[6], frames=[4])
    first, second = (decode(*batch(6, 4, device))[0] for _ in range(2))
    replays = device.type == "cuda"
    refusal = pytest.raises(RuntimeError, match="only before the next call")
    with refusal if replays else contextlib.nullcontext():
        first.sum().backward()
    second.sum().backward()


def test_a_model_with_an_lstm_keeps_its_weights_and_can_be_copied(device):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.LSTM(4, 4, batch_first=True)

        def forward(self, x):
            return self.layer(x.mul_(2))[0]

    model = Model().to(device)
    decode = fasttts.GraphedDecoder(model, inputs=["BFC"], outputs=["BFC"], buckets={"F": [4]})
    x = torch.randn(2, 3, 4, device=device, requires_grad=True)
    found = trained(decode, model, [(x,)])
    assert not model.layer._weights_have_changed()
    twin, decode_twin = copy.deepcopy((model, decode))
    torch.testing.assert_close(trained(decode_twin, twin, [(x,)]), found)
    with pytest.raises(TypeError, match="DataParallel would not run in a replay"):
        fasttts.GraphedDecoder(torch.nn.DataParallel(model), inputs=[], outputs=[], buckets={})


class Scale(torch.nn.Module):
    """Calls `action` each time that its Python runs."""

    def __init__(self, action):
        super().__init__()
        self.weight, self.action = torch.nn.Parameter(torch.full((), 2.0)), action

    def forward(self, x):
        self.action(x)
        return x * self.weight


def graphed_scale(gpu, action):
    module = Scale(action).to(gpu)
    return fasttts.GraphedDecoder(module, inputs=["F"], outputs=["F"], buckets={"F": [2, 4]})


def test_each_bucket_is_captured_once_and_a_replay_runs_no_python(gpu):
    captures = []
    decode = graphed_scale(gpu, lambda _: captures.append(torch.cuda.is_current_stream_capturing()))
    for size in (1, 4, 2, 3, 1):
        x = torch.rand(size, device=gpu)
        assert torch.equal(decode(x), 2 * x)
    assert captures == [False, False, True, True]


@pytest.mark.parametrize("wait", [torch.Tensor.tolist, lambda _: torch.cuda.synchronize()])
def test_a_decoder_that_waits_is_refused_before_any_capture(gpu, wait):
    x = torch.ones(2, device=gpu)
    with pytest.raises(RuntimeError, match="the decoder called a synchronizing CUDA operation"):
        graphed_scale(gpu, wait)(x)
    assert torch.cuda.get_sync_debug_mode() == 0
    assert graphed_scale(gpu, id)(x).tolist() == [2, 2]


def test_a_loaders_thread_may_wait_while_a_decoder_warms_up(gpu):
    stream = torch.cuda.Stream()

    def upload():
        with torch.cuda.stream(stream):
            torch.ones(2).to(gpu)

    with concurrent.futures.ThreadPoolExecutor(1) as loader, warnings.catch_warnings():
        warnings.simplefilter("error")
        decode = graphed_scale(gpu, lambda _: loader.submit(upload).result())
        assert decode(torch.ones(2, device=gpu)).tolist() == [2, 2]


def test_an_old_graph_is_not_collected_during_a_capture(gpu):
    x = torch.ones(2, device=gpu)
    old = [graphed_scale(gpu, id)]
    old[0](x)

    def make_garbage(_):
        if torch.cuda.is_current_stream_capturing():
            cycle = [old.pop()]
            cycle.append(cycle)
            del cycle
            [[] for _ in range(10 * gc.get_threshold()[0])]

    assert graphed_scale(gpu, make_garbage)(x).tolist() == [2, 2]
    assert gc.isenabled()


def test_a_decoder_on_a_gpu_that_is_not_the_current_one(gpu, other_gpu):
    x = torch.ones(3, device=other_gpu, requires_grad=True)
    graphed_scale(other_gpu, id)(x).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]
    assert torch.cuda.current_device() == gpu.index


def test_padding_is_zero_and_steps_of_several_frames_are_cut_in_proportion():
    class Pairs(torch.nn.Module):
        def forward(self, x):
            self.seen = x
            return x.unflatten(1, (-1, 2)).sum(2)

    module = Pairs()
    decode = fasttts.GraphedDecoder(
        module, inputs=["BF"], outputs=["BF"], buckets={"F": [12, 8], "B": [2]}
    )
    assert decode(torch.ones(1, 5)).tolist() == [[2, 2, 1]]
    assert module.seen.tolist() == [[1] * 5 + [0] * 3, [0] * 8]
    with pytest.raises(ValueError, match="F is 13, but its largest bucket is 12"):
        decode(torch.ones(1, 13))
    with pytest.raises(ValueError, match=r"input 0 has shape \[13\], but must be \[B, F\]"):
        decode(torch.ones(13))
    with pytest.raises(ValueError, match="'T', which is not an axis of any input"):
        fasttts.GraphedDecoder(module, inputs=["BF"], outputs=["BF"], buckets={"T": [8]})


@pytest.mark.slow
def test_the_example_learns(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [EXAMPLE])
    example["main"]()
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < 0.5 * losses[0]
