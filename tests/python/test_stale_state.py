"""A module computes from what its tensors hold now, however they came to hold it."""

import copy
import gc
import warnings
import weakref
from pathlib import Path

import pytest
import torch
from torch.nn.utils import prune

import fasttts
from fasttts import _calling
from fasttts.compat import tacotron2, wavernn


def rebind(tensor, values):
    tensor.data = values


WRITES = {
    "in place": lambda tensor, values: tensor.detach().copy_(values),
    "through data": lambda tensor, values: tensor.data.copy_(values),
    "other memory": rebind,
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@each_write
@pytest.mark.parametrize("name", ["spectrogram.window", "mel_scale.fb"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_mel_spectrogram_follows_its_buffers(device, write, name, is_compiled):
    options = {"n_fft": 64, "n_mels": 5, "normalized": True}
    theirs = pytest.importorskip("torchaudio").transforms.MelSpectrogram(**options)
    ours, audio = fasttts.MelSpectrogram(**options).to(device), torch.randn(2, 300)
    call = torch.compile(ours, backend="aot_eager", fullgraph=True) if is_compiled else ours
    call(audio.to(device))
    write(ours.get_buffer(name), theirs.get_buffer(name).uniform_().to(device, copy=True))
    torch.testing.assert_close(call(audio.to(device)).cpu(), theirs(audio), rtol=1e-4, atol=0)


def test_mel_spectrogram_follows_its_submodules_and_can_learn_its_tables(device):
    kinds = fasttts.MelSpectrogram, pytest.importorskip("torchaudio").transforms.MelSpectrogram
    audio, found = torch.randn(2, 300, device=device), []
    for kind in kinds:
        module = kind(n_fft=64, n_mels=5).to(device)
        module.spectrogram.center = False
        results = [module(audio)]
        with module.spectrogram.register_forward_hook(lambda *given: given[2] + 1):
            results.append(module(audio))
        for table in list(module.buffers())[::-1]:
            table.requires_grad_()
            results += torch.autograd.grad(module(audio).sum(), table)
        found.append(results)
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


def test_buffers_on_a_gpu_are_never_read_and_may_change_before_the_backward_pass(gpu):
    module = fasttts.MelSpectrogram(n_fft=64, n_mels=5).to(gpu)
    audio = torch.randn(2, 300, device=gpu, requires_grad=True)

    def step():
        loss = module(audio).sum()
        for buffer in module.buffers():  # As `DistributedDataParallel` does.
            buffer.copy_(buffer.clone())
        loss.backward()

    assert fasttts.diagnose(step).host_reads == 0


class Tacotron2:
    def __init__(self, device):
        self.layer = tacotron2.Attention(4, 7, 4, 3, 5).to(device)
        shapes = (1, 4), (1, 6, 7), (1, 6, 4), (1, 2, 6)
        self.inputs = [torch.rand(shape, device=device) for shape in shapes]
        self.inputs.append(torch.arange(6, device=device)[None] >= 2)
        self.convolution = self.layer.location_layer.location_conv.conv

    def step(self, layer):
        return layer(*self.inputs)[1]


class WaveRnn:
    def __init__(self, device):
        self.layer = wavernn.LSA(4, 5, 3).to(device)
        self.inputs = [torch.rand(shape, device=device) for shape in ((1, 6, 4), (1, 4))]
        self.convolution = self.layer.conv

    def step(self, layer):
        layer.cumulative = layer.attention = self.inputs[0][..., 0].detach()
        return layer(*self.inputs, 1)


each_decoder = pytest.mark.parametrize("kind", [Tacotron2, WaveRnn])


@each_decoder
@each_write
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_decoder_follows_every_tensor(device, kind, write, mode):
    with mode():
        decoder = kind(device)
        for tensor in (*decoder.inputs, *decoder.layer.parameters()):
            before = decoder.step(decoder.layer)
            # A GPU's memory cannot be read without waiting, so this is seen from the next pass.
            if before.is_cuda and before.requires_grad and write is WRITES["through data"]:
                before.sum().backward()
            write(tensor, changed(tensor))
            fresh = copy.deepcopy(decoder.layer)
            assert torch.equal(decoder.step(decoder.layer), decoder.step(fresh))


def changed(tensor):
    return torch.zeros_like(tensor) if tensor.dtype == torch.bool else torch.rand_like(tensor)


@each_decoder
def test_a_decoder_follows_freezing_pruning_and_a_change_of_mode(kind):
    decoder = kind("cpu")
    weight = decoder.convolution.weight.requires_grad_(False)
    with torch.inference_mode():
        decoder.step(decoder.layer)
    decoder.step(decoder.layer)
    weight.requires_grad_()
    assert torch.autograd.grad(decoder.step(decoder.layer)[..., 0].sum(), weight)[0].any()

    expected = copy.deepcopy(decoder.layer)
    prune.identity(decoder.convolution, "weight")  # A hook then makes `weight` in each call.
    for layer in (decoder.layer, expected):
        next(p for p in layer.parameters() if p.dim() == 3).detach().mul_(3)
    torch.testing.assert_close(decoder.step(decoder.layer), decoder.step(expected))


@each_decoder
def test_a_decoder_uses_a_bias_that_its_convolution_was_given(kind):
    decoder = kind("cpu")
    decoder.convolution.bias = torch.nn.Parameter(torch.ones(3))
    weights = decoder.step(decoder.layer)
    assert torch.autograd.grad(weights[..., 0].sum(), decoder.convolution.bias)[0].any()


def test_a_decoder_with_more_filters_than_the_kernel_takes():
    keys, query = torch.randn(1, 6, 4), torch.randn(1, 4)
    assert wavernn.LSA(4, filters=128)(keys, query, 0).sum().item() == pytest.approx(1)
    weights = tacotron2.Attention(4, 4, 4, 128, 31)(query, keys, keys, keys.mT[:, :2], None)[1]
    assert weights.sum().item() == pytest.approx(1)


def test_a_plan_lasts_until_its_module_and_its_backward_passes_have_ended(device):
    module = fasttts.Mel(n_fft=64, hop_length=16, n_mels=3, bank=torch.rand(3, 33))
    audio = torch.randn(1, 200, device=device, requires_grad=True)
    plan, loss = weakref.ref(module._plan), module(audio)[0].sum()
    del module
    loss.backward()
    del loss
    assert plan() is None


def test_the_plans_of_functions_are_bounded(device):
    audio = torch.randn(1, 200, device=device)
    for fmin in range(150):
        fasttts.compat.hifigan.mel_spectrogram(audio, 32, 2, 8000, 16, 32, fmin, None)
    gc.collect()
    states = [each for each in gc.get_objects() if type(each) is _calling.State]
    assert len(states) < 130
    assert len(_calling._retired) <= 1


def test_a_plan_that_a_graph_uses_outlives_its_module(gpu):
    def made():
        return fasttts.Mel(n_fft=64, hop_length=16, n_mels=3, bank=torch.rand(3, 33))

    module, audio, graph = made(), torch.randn(1, 200, device=gpu), torch.cuda.CUDAGraph()
    expected = module(audio)[0]
    with torch.cuda.graph(graph):
        found = module(audio)[0]
        del module
    made()(audio)
    graph.replay()
    assert torch.equal(found, expected)


def test_modules_that_the_first_release_pickled():
    """The file has each module, its arguments, and what that release gave for them."""
    stored = torch.load(Path(__file__).with_name("released") / "modules.pt", weights_only=False)
    for module, arguments, expected in stored.values():
        module.load_state_dict(module.state_dict())
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            torch.testing.assert_close(module(*arguments), expected)
