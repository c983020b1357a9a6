import contextlib
import copy
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

import fasttts
from fasttts._graphs import capture

EXAMPLE = str(Path(__file__).parents[2] / "examples/tacotron_decoder.py")
example = runpy.run_path(EXAMPLE)


class Rerunner:
    """Stands in for CUDA graphs: a replay does the work again, into the first run's tensors."""

    records = 0

    def __init__(self, device):
        pass

    serves = staticmethod(torch.is_tensor)

    def rehearse(self, work):
        with torch.random.fork_rng():
            work()

    def record(self, work):
        Rerunner.records += 1
        results = work()

        def replay():
            with torch.enable_grad():
                found = work()
            for static, fresh in zip(results, found, strict=True):
                if static is not None:
                    static.copy_(fresh)

        return replay, results


@pytest.fixture(params=["eager", "stand-in", "gpu"])
def place(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setattr(capture, "Recorder", Rerunner)
        monkeypatch.setattr(Rerunner, "records", 0)
    return request.getfixturevalue("gpu") if request.param == "gpu" else torch.device("cpu")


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


def test_padded_and_replayed_calls_match_plain_ones_as_the_weights_change(place):
    decoder = example["Decoder"](16, 32, dropout=0).to(place)
    decode = example["graphed"](decoder, tokens=[6, 9], frames=[4, 7])
    batches = [batch(*sizes, place) for sizes in [(5, 3), (9, 7), (6, 4), (7, 5), (3, 7)]]
    for _ in range(2):
        found = trained(decode, decoder, batches)
        torch.testing.assert_close(found, trained(decoder, decoder, batches), rtol=1e-4, atol=1e-4)
        torch.optim.SGD(decoder.parameters(), 1e-3).step()
    if capture.Recorder is Rerunner:
        assert Rerunner.records == 2 * 3


def test_modes_and_moved_parameters_are_captured_again(place):
    decoder = example["Decoder"](16, 32).to(place)
    decode = example["graphed"](decoder, tokens=[6], frames=[4])
    inputs = batch(6, 4, place)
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


def test_a_call_is_differentiated_before_the_next(place):
    decode = example["graphed"](example["Decoder"](16, 32).to(place), tokens=[6], frames=[4])
    first, second = (decode(*batch(6, 4, place))[0] for _ in range(2))
    replays = place.type == "cuda" or capture.Recorder is Rerunner
    refusal = pytest.raises(RuntimeError, match="only before the next call")
    with refusal if replays else contextlib.nullcontext():
        first.sum().backward()
    second.sum().backward()


def test_a_model_with_an_lstm_keeps_its_weights_and_can_be_copied(place):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.LSTM(4, 4, batch_first=True)

        def forward(self, x):
            return self.layer(x.mul_(2))[0]

    model = Model().to(place)
    decode = fasttts.GraphedDecoder(model, inputs=["BFC"], outputs=["BFC"], buckets={"F": [4]})
    x = torch.randn(2, 3, 4, device=place, requires_grad=True)
    found = trained(decode, model, [(x,)])
    assert not model.layer._weights_have_changed()
    twin, decode_twin = copy.deepcopy((model, decode))
    torch.testing.assert_close(trained(decode_twin, twin, [(x,)]), found)
    with pytest.raises(TypeError, match="DataParallel would not run in a replay"):
        fasttts.GraphedDecoder(torch.nn.DataParallel(model), inputs=[], outputs=[], buckets={})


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
