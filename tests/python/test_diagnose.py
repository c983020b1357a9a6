import collections
import concurrent.futures
import dataclasses
import inspect
import json
import time
import warnings

import pytest
import torch
from torch.utils.data import DataLoader

import fasttts
from fasttts._diagnose import places

# What each makes the host wait for, given x [4,3] and a 0-dimensional s on the device.
CASES = {
    "item": (lambda x, s: x.sum().item(), 1),
    "conversions": (lambda x, s: (float(s), int(s), bool(s > 0), f"{s:.1f}", repr(x)), 5),
    "download and use": (lambda x, s: (x.cpu() + 1).numpy().sum() + x.cpu()[0, 0].item(), 2),
    "to the host": (lambda x, s: (x.to("cpu").sum().item(), torch.ones(1).to("cpu")), 1),
    "a device as text": (lambda x, s: torch.rand(3, device=x.device.type).sum().item(), 1),
    "torch.func": (lambda x, s: torch.vmap(torch.func.grad(lambda row: row.sum()))(x), 0),
    "tolist": (lambda x, s: x.tolist(), 1),
    "a slice's bounds": (lambda x, s: x[s : s + 2], 2),
    "a size": (lambda x, s: (x.nonzero(), x[x > 0], x.masked_select(x > 0)), 3),
    "a masked value": (lambda x, s: x.clone().__setitem__(x > 0, 1.0), 0),
    "integer indices": (lambda x, s: x[s.expand(2)], 0),
    "a list of indices": (lambda x, s: x[[0, 2]], 1),
    "blocking uploads": (lambda x, s: x + torch.rand(3).to(x.device) + torch.ones(3).type_as(x), 2),
    "a constant": (lambda x, s: (torch.tensor([1.0], device=x.device), x.new_tensor([1.0])), 2),
    "a copy": (lambda x, s: x.clone().copy_(torch.ones(4, 3)), 1),
    "upload and read": (lambda x, s: torch.ones(1).to(x.device, non_blocking=True).item(), 1),
    "made on the device": (lambda x, s: x + torch.rand(3, device=x.device) + x.new_ones(3), 0),
    "the host's own": (
        lambda x, s: x[:, : torch.IntTensor([2])[0]] * torch.ones(3).sum().item(),
        0,
    ),
    "a change of type": (lambda x, s: (x.to(torch.half), torch.ones(3).to(torch.half)), 0),
    "one_hot": (lambda x, s: torch.nn.functional.one_hot(s, 3), 0),
    "ours": (lambda x, s: fasttts.compat.vits.maximum_path(x[None], torch.ones_like(x)[None]), 0),
}


@pytest.mark.parametrize("case", CASES)
def test_what_counts_as_a_read(device, case):
    """On a GPU it is PyTorch that counts, so there this checks the rules for the CPU."""
    work, reads = CASES[case]
    x, s = torch.randn(4, 3, device=device), torch.ones((), dtype=torch.long, device=device)
    if device.type == "cuda" and case == "conversions":
        work, reads = lambda x, s: (float(s), int(s), bool(s > 0)), 3
    assert fasttts.diagnose(lambda: work(x, s), steps=2).host_reads == reads


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RAdam, torch.optim.SGD])
def test_a_clean_step_has_none_and_trains_as_it_would_have(device, kind):
    def trained(run):
        torch.manual_seed(0)
        model, x = torch.nn.Linear(3, 2).to(device), torch.randn(4, 3, device=device)
        optimizer = kind(model.parameters())

        def step():
            optimizer.zero_grad()
            model(x).square().mean().backward()
            fasttts.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()

        return run(step), model.weight

    report, weight = trained(fasttts.diagnose)
    assert (report.host_reads, report.reads, report.cause) == (0, [], "none")
    assert torch.equal(weight, trained(lambda step: [step() for _ in range(7)])[1])


def test_reads_are_by_line_and_the_report_ends_with_the_remedy(device):
    weights = [torch.randn(3, device=device, requires_grad=True) for _ in range(5)]

    def total_norm():
        for weight in weights:
            weight.grad.data.norm().item()

    def step():
        x = torch.stack(weights)
        x[x > 0].sum().backward()
        total_norm()

    report = fasttts.diagnose(step)
    line = inspect.getsourcelines(total_norm)[1] + 2
    assert report.reads[0][:3] == (__file__, line, "total_norm")
    assert (report.reads[0].per_step, report.host_reads) == (5, 7)
    assert report.cause == "host reads"
    assert "fasttts.grad_norm" in str(report).splitlines()[-1]
    assert ("No GPU" in str(report)) == (device.type == "cpu")


def test_a_remedy_is_not_guessed_from_a_name(device):
    layer = torch.nn.Linear(3, 3, device=device)
    layer(torch.ones(3, device=device)).sum().backward()

    def clip_and_normalize():
        return [row.norm().item() for row in layer.weight]

    def log_gradient_norm():
        return torch.nn.utils.clip_grad_norm_(layer.parameters(), 1).item()

    def mel_segment_spline_viterbi():
        return layer.weight.sum().item()

    for step in (clip_and_normalize, log_gradient_norm, mel_segment_spline_viterbi):
        report = fasttts.diagnose(step, steps=1)
        assert report.cause == "host reads"
        assert "fasttts." not in report.advice


def test_a_wait_in_the_backward_pass_has_the_line_that_caused_it(device):
    x = torch.randn(5, device=device, requires_grad=True)

    def hook(gradient):
        gradient.sum().item()

    def select():
        return x[x > 0]

    def step():
        chosen = select()
        chosen.register_hook(hook)
        chosen.sum().backward()

    reads = fasttts.diagnose(step).reads
    assert [(read.function, read.per_step) for read in reads] == [("select", 2), ("hook", 1)]


@pytest.mark.parametrize("kind", ["device", "stream", "event"])
def test_synchronizing_is_a_wait(gpu, kind):
    x, event = torch.ones(1, device=gpu), torch.cuda.Event()
    synchronize = torch.cuda.synchronize

    def step():
        x.add_(1)
        event.record()
        waiters = {"stream": torch.cuda.current_stream(), "event": event}
        synchronize() if kind == "device" else waiters[kind].synchronize()

    assert [(read.function, read.per_step) for read in fasttts.diagnose(step).reads] == [
        ("step", 1)
    ]


def test_the_host_and_its_other_threads_are_not_counted_on_a_gpu(gpu):
    x, counter = torch.ones(3, device=gpu), torch.zeros(())

    def step():
        counter.add_(1).item()
        torch.zeros(3, device=gpu)
        with concurrent.futures.ThreadPoolExecutor(1) as loader:
            loader.submit(x.cpu).result()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = fasttts.diagnose(step)
    assert (report.on_gpu, report.host_reads, report.operators) == (True, 0, 1)
    assert torch.cuda.get_sync_debug_mode() == 0


def test_timed_steps_wait_for_a_gpu_that_is_not_the_current_one(gpu, other_gpu):
    done, landed, seen = torch.zeros((), device=other_gpu), torch.zeros((), pin_memory=True), []
    stream = torch.cuda.Stream(other_gpu)
    torch.cuda.synchronize(other_gpu)

    def step():
        seen.append(landed.item())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            landed.copy_(done.add_(1), non_blocking=True)

    fasttts.diagnose(step)
    torch.cuda.synchronize(other_gpu)
    assert seen[:5] == [0, 1, 2, 3, 4]


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        time.sleep(0.03)
        return torch.full((3,), OUTSIDE.item())


OUTSIDE = torch.ones(())


@pytest.mark.parametrize("drawn_by", ["diagnose", "the step"])
def test_waiting_for_data(drawn_by, tmp_path):
    def step(batch=None):
        batch = next(iter(DataLoader(Slow()))) if batch is None else batch
        batch.sum().item()
        batch.to(OUTSIDE.device)
        time.sleep(0.002)

    batches = DataLoader(Slow()) if drawn_by == "diagnose" else None
    report = fasttts.diagnose(step, batches, trace=tmp_path / "trace.json")
    assert report.data_seconds >= 0.03
    assert report.compute_seconds >= 0.002
    assert [(read.kind, read.per_step) for read in report.reads] == [("upload", 1)]
    assert report.cause == "data"
    assert "fasttts.Loader" in report.advice
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {"data", "compute"}


def test_workers_that_have_run_ahead_do_not_hide_a_slow_dataset():
    clips = torch.utils.data.ConcatDataset([Slow()] * 20)
    batches = DataLoader(clips, num_workers=2, multiprocessing_context="fork")
    calls = []

    def step(batch):
        time.sleep(0.001 if calls else 0.3)
        calls.append(batch)

    report = fasttts.diagnose(step, batches)
    assert len(calls) == 1 + 4 + 4 + 3
    assert report.cause == "data"


def test_a_size_that_a_module_keeps_outside_its_buffers_is_on_the_host():
    class Halves(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.half_size = torch.IntTensor([2])
            self.register_buffer("calls", torch.IntTensor([1]))

        def forward(self, x):
            return x * self.half_size.item() * self.calls.item()

    module = Halves()
    assert fasttts.diagnose(lambda: module(OUTSIDE)).host_reads == 1


def test_batches_of_any_kind_are_on_the_host():
    kind = dataclasses.make_dataclass("Kind", ["parts"])
    batches = [kind(collections.UserDict(x=[torch.ones(2)]))]
    report = fasttts.diagnose(lambda batch: batch.parts["x"][0].to(OUTSIDE.device), batches)
    assert [read.kind for read in report.reads] == ["upload"]


def test_a_compiled_step_is_still_compiled_afterwards():
    runs = []

    def backend(graph, _):
        return lambda *inputs: runs.append(1) or graph(*inputs)

    compiled = torch.compile(lambda x: x.exp() + 1, backend=backend)
    assert fasttts.diagnose(lambda: compiled(OUTSIDE)).operators == 2
    runs.clear()
    compiled(OUTSIDE)
    assert runs == [1]


def test_errors_leave_nothing_behind():
    before, calls = dict(vars(DataLoader)), []

    def step():
        calls.append(1)
        if len(calls) == 3:
            raise KeyError

    with pytest.raises(KeyError):
        fasttts.diagnose(step, steps=1)
    assert dict(vars(DataLoader)) == before
    assert not torch.overrides.has_torch_function([OUTSIDE])
    with pytest.raises(ValueError, match="batches ran out, and at least 7 are needed"):
        fasttts.diagnose(print, iter([1, 2]))
    with pytest.raises(TypeError, match="step is Tensor, not a function"):
        fasttts.diagnose(OUTSIDE)


def test_a_path_is_shown_from_the_current_folder_or_from_site_packages(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert places.short(f"{tmp_path}/vits/models.py") == "vits/models.py"
    assert places.short("/env/lib/site-packages/piper/models.py") == "piper/models.py"
    assert places.short("/home/anna/vits/models.py") == "/home/anna/vits/models.py"
