"""The rule "workers". A patched loader must always give what a stock one does."""

import copy
import gc
import multiprocessing
import os
import pickle

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from public import needs_torchscript

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

DATA = """
import functools, itertools, os, random
from random import uniform
import numpy, torch
from torch.utils.data import DataLoader
from . import config

GAIN = 1
SEEN = {}

@functools.cache
def remembered(index):
    return random.random()

class Clips(torch.utils.data.Dataset):
    offset = 0
    def __init__(self):
        self.clips = [[f"clip{n}.wav", n] for n in range(8)]
        self.epoch, self.table, self.array = 0, torch.zeros(2), numpy.zeros(2)
    def __len__(self):
        return len(self.clips)
    def extra(self, index):
        return 0
    def __getitem__(self, index):
        noise = torch.rand(()).item(), uniform(0, 1), numpy.random.rand()
        state = self.epoch, self.offset, GAIN, config.RATE, self.table.tolist(), self.array.tolist()
        seed = torch.utils.data.get_worker_info().seed
        return self.clips[index], noise, state, seed, self.extra(index), os.environ.get("VOICE")

class Counts(Clips):
    def extra(self, index):
        self.count = getattr(self, "count", 0) + 1
        return self.count

class Caches(Clips):
    def extra(self, index):
        return SEEN.setdefault(index, random.random())

class Remembers(Clips):
    def extra(self, index):
        return remembered(index)

class Draws(Clips):
    def __init__(self, make):
        super().__init__()
        self.draw = make()
    def extra(self, index):
        return float(self.draw())

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter([random.random() for _ in range(4)])

class Collate:
    r = 1
    def __call__(self, items):
        return os.getpid(), items, self.r

class Shuffler:
    def __init__(self, clips):
        self.clips = clips
    def __iter__(self):
        random.shuffle(self.clips)
        return iter(torch.randperm(8).view(4, 2).tolist())

def seed_worker(index):
    numpy.random.seed(torch.initial_seed() % 1000)

def make(dataset=None, **options):
    dataset = Clips() if dataset is None else dataset
    options = {"collate_fn": Collate(), "num_workers": 2, "batch_size": 2} | options
    return DataLoader(dataset, **options)

def with_sampler(shuffles_dataset):
    dataset = Clips()
    sampler = Shuffler(dataset.clips if shuffles_dataset else [1, 2, 3])
    return make(dataset, batch_sampler=sampler, batch_size=1)

def with_closure():
    r = 1
    def change():
        nonlocal r
        r += 1
    loader = make(collate_fn=lambda items: (os.getpid(), items, r))
    loader.change = change
    return loader
"""
FILES = {"data.py": DATA, "config.py": "RATE = 1"}


def epochs(fork, make, between=None, take=list):
    """Three epochs' batches with the random stream after each, and how many workers there were."""
    torch.manual_seed(0)
    fork.random.seed(0)
    loader, seen, workers = make(fork), [], set()
    with pytest.MonkeyPatch.context() as change:
        change.setenv("VOICE", "")
        for _ in range(3):
            batches = take(loader)
            workers |= {batch[0] for batch in batches}
            seen += [batch[1:] for batch in batches], torch.rand(()).item(), fork.random.random()
            if between:
                between(fork, loader)
    return seen, len(workers)


def compare(forks, *arguments, **options):
    expected, _ = epochs(forks.stock(FILES, "data"), *arguments, **options)
    seen, workers = epochs(forks.patched(FILES, "data"), *arguments, **options)
    assert seen == expected
    return workers, forks.place("data.make", "workers")


def last_batch_only(loader):
    """As Lightning does, it holds an iterator that has not raised StopIteration."""
    loader.held = iterator = iter(loader)
    return [next(iterator) for _ in range(len(iterator))]


@pytest.mark.parametrize(
    ("make", "take"),
    [
        (lambda f: f.make(shuffle=True), list),
        (lambda f: f.make(shuffle=True, generator=torch.Generator().manual_seed(1)), list),
        (lambda f: f.make(worker_init_fn=f.seed_worker), list),
        (lambda f: f.make(shuffle=True), lambda loader: [b for b, _ in zip(loader, "ab")]),  # noqa: B905
        (lambda f: f.make(), last_batch_only),
        (lambda f: f.with_sampler(False), list),
    ],
)
def test_kept_workers_give_the_batches_and_noise_of_new_ones(forks, make, take):
    workers, place = compare(forks, make, take=take)
    assert (workers, place.calls, place.own_calls, place.replaced) == (2, 2, 0, True)


@pytest.mark.parametrize(
    ("between", "name"),
    [
        (lambda f, x: setattr(x.dataset, "epoch", x.dataset.epoch + 1), "dataset.epoch"),
        (lambda f, x: f.random.shuffle(x.dataset.clips), "dataset.clips"),
        (lambda f, x: x.dataset.clips[5].append(0), "dataset.clips"),
        (lambda f, x: x.dataset.table.data.add_(1), "dataset.table"),
        (lambda f, x: x.dataset.array.__iadd__(1), "dataset.array"),
        (lambda f, x: setattr(x.collate_fn, "r", x.collate_fn.r + 1), "collate_fn.r"),
        (lambda f, x: setattr(f.Clips, "offset", f.Clips.offset + 1), "Clips.offset"),
        (lambda f, x: setattr(f, "GAIN", f.GAIN + 1), "the global GAIN"),
        (lambda f, x: setattr(f.config, "RATE", f.config.RATE + 1), "the global RATE"),
        (lambda f, x: os.environ.update(VOICE=os.environ["VOICE"] + "a"), "the environment"),
        (lambda f, x: setattr(x, "num_workers", 3 - x.num_workers), "num_workers"),
    ],
)
def test_a_change_between_epochs_restarts_them(forks, between, name):
    _, place = compare(forks, lambda f: f.make(shuffle=True), between)
    assert (place.calls, place.own_calls, place.replaced) == (0, 2, False)
    assert place.reason == f"{name} changed between epochs"


def from_torch():
    generator = torch.Generator().manual_seed(0)
    return lambda: torch.rand((), generator=generator)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda f: f.make(f.Counts()), "dataset.count changes in the workers"),
        (lambda f: f.make(f.Caches()), "the global SEEN changes in the workers"),
        (lambda f: f.make(f.Remembers()), "the global remembered changes in the workers"),
        (lambda f: f.make(f.Draws(lambda: f.random.Random(0).random)), "dataset.draw changes"),
        (lambda f: f.make(f.Draws(lambda: f.numpy.random.default_rng(0).random)), "draw changes"),
        (lambda f: f.make(f.Draws(from_torch)), "generator in from_torch"),
        (lambda f: f.make(f.Draws(lambda: (n for n in range(99)).__next__)), "cannot be compared"),
        (lambda f: f.with_sampler(True), "dataset.clips changed"),
        (lambda f: f.make(f.Stream()), "its dataset is iterable"),
    ],
)
def test_a_dataset_that_changes_itself_gets_new_workers(forks, make, reason):
    workers, place = compare(forks, make)
    assert (workers, place.calls, place.replaced) == (6, 0, False)
    assert reason in place.reason


def test_a_spectrograms_cached_window_is_no_change(forks):
    extra = """
WINDOWS = {}

def magnitudes(audio, size):
    if size not in WINDOWS:
        WINDOWS[size] = torch.hann_window(size)
    return torch.stft(audio, size, window=WINDOWS[size], return_complex=True).abs()

Clips.extra = lambda self, index: magnitudes(torch.ones(1, 200), 64).shape
"""
    fork = forks.patched(FILES | {"data.py": DATA + extra}, "data")
    assert epochs(fork, lambda f: f.make())[1] == 2


@needs_torchscript
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_a_scripted_function_is_no_change(forks):
    extra = """
@torch.jit.script
def doubled(index: int):
    return 2 * index

Clips.extra = lambda self, index: doubled(index)
"""
    fork = forks.patched(FILES | {"data.py": DATA + extra}, "data")
    assert epochs(fork, lambda f: f.make())[1] == 2


def test_a_closure_is_compared(forks):
    _, place = compare(forks, lambda f: f.with_closure(), lambda f, loader: loader.change())
    assert place.reason.startswith("r in with_closure")


def test_they_are_kept_again_after_one_change(forks):
    workers, place = compare(forks, lambda f: f.make(), lambda f, x: setattr(f, "GAIN", 2))
    assert (workers, place.calls, place.own_calls, place.replaced) == (4, 1, 1, True)


def test_two_iterators_at_once_have_their_own_workers(forks):
    def take(loader):
        return [batch for pair in zip(loader, loader, strict=True) for batch in pair]

    _, place = compare(forks, lambda f: f.make(shuffle=True), take=take)
    assert (place.calls, place.own_calls) == (2, 3)
    assert "another iterator" in place.reason


def test_a_loader_for_each_epoch_is_left(forks):
    fork = forks.patched(FILES, "data")
    assert [sum(1 for _ in fork.make()) for _ in range(3)] == [4, 4, 4]
    assert forks.report.left == {f"{fork.__name__}.make": "a new loader is made for each epoch"}


def test_other_loaders_are_not_touched(forks, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/vision.py").write_text(
        "import torch\ndef make(data): return torch.utils.data.DataLoader(data, num_workers=1)"
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    fork, library = forks.patched(FILES, "data"), __import__("vision")
    for loader in (fork.make(persistent_workers=False), library.make(TensorDataset(torch.ones(2)))):
        assert type(iter(loader)).__name__ == "_MultiProcessingDataLoaderIter"
    assert not forks.report.places
    iter(library.make(torch.utils.data.Subset(fork.Clips(), [0])))
    assert [place.name for place in forks.report.places] == ["vision.make"]


def test_workers_end_with_their_loader_or_the_rule(forks):
    stock, before = DataLoader.__init__, set(multiprocessing.active_children())
    fork = forks.patched(FILES, "data")
    first, second = fork.make(), fork.make()
    assert len(list(first)) == len(list(second)) == 4
    assert len(pickle.loads(pickle.dumps(first))) == len(copy.deepcopy(first)) == 4
    assert len(set(multiprocessing.active_children()) - before) == 4
    del first
    gc.collect()
    assert len(set(multiprocessing.active_children()) - before) == 2
    running = iter(second)
    forks.patched(FILES, "data", skip="workers")
    assert len(list(running)) == 4
    assert set(multiprocessing.active_children()) <= before
    assert DataLoader.__init__ is stock


def test_a_worker_that_has_ended_is_replaced(forks):
    loader = forks.patched(FILES, "data").make()
    iter(loader)._shutdown_workers()
    assert len(list(loader)) == 4
    assert forks.place("data.make").reason == "its workers had ended"


def test_an_unknown_way_of_seeding_restarts_them(forks, monkeypatch):
    monkeypatch.setattr(
        "fasttts._patch.rules.workers.processes._seed", lambda *_: torch.manual_seed(0)
    )
    _, place = compare(forks, lambda f: f.make())
    assert "seeds its workers in a way" in place.reason


@pytest.mark.slow
def test_spawned_workers_are_kept(forks):
    workers, place = compare(
        forks, lambda f: f.make(shuffle=True, num_workers=1, multiprocessing_context="spawn")
    )
    assert (workers, place.calls) == (1, 2)
