"""Keeps a `DataLoader`'s workers from one epoch to the next, while new ones would be the same.

Loaders are made in the training script and iterated by libraries, so this rule edits no module. It
wraps two methods of `DataLoader`.
"""

import os
import sys
import types
from typing import Any

from torch.utils import data

from fasttts._patch.callers import Origin, Sites, is_trainers, origin_of
from fasttts._patch.edits import Rule
from fasttts._patch.rules.workers import epochs
from fasttts._patch.sites import Site
from fasttts._patch.wrappers import Wrappers

RULE = Rule("workers", rb"(?!)", lambda edits: None)

_ORIGIN = "_fasttts_origin"
_MAX_LOADERS = 4
"""At most so many earlier loaders from one line keep their workers, in case none is ever freed."""
_sites = Sites(RULE.name, "keeps the workers of the loader of line {line} alive")
_origins: dict[type, Origin] = {}
"""Lightning makes a loader again to change its sampler. The dataset's class leads to the first."""
_used_once: set[Site] = set()
_is_on = False
_wrappers = Wrappers()


def start(is_selected: bool) -> None:
    global _is_on
    _is_on = is_selected
    if is_selected:
        _wrappers.install(data.DataLoader, "__init__", _noting_origin)
        _wrappers.install(data.DataLoader, "_get_iterator", _keeping_workers)
        return
    _wrappers.remove()
    epochs.release_all()
    _sites.stop()
    for state in (_origins, _used_once):
        state.clear()


def _noting_origin(stock: Any) -> Any:
    def initialize(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        is_ours = _is_on and "persistent_workers" not in options
        if is_ours and self.num_workers > 0 and (origin := _origin_of(self, sys._getframe(1))):
            vars(self)[_ORIGIN] = origin

    return initialize


def _origin_of(loader: Any, frame: types.FrameType) -> Origin | None:
    """Where a loader was made, or None if neither that code nor the dataset is a trainer's."""
    while frame.f_back and frame.f_code.co_argcount:  # These are subclasses and wrappers.
        if frame.f_locals.get(frame.f_code.co_varnames[0]) is not loader:
            break
        frame = frame.f_back
    origin, kind = origin_of(frame), type(loader.dataset)
    if is_trainers(frame.f_globals):
        _origins[kind] = origin
        return origin
    return _origins.get(kind, origin) if _has_trainers_class(loader.dataset) else None


def _has_trainers_class(dataset: Any) -> bool:
    if type(dataset) is data.Subset:
        return _has_trainers_class(dataset.dataset)
    if type(dataset) is data.ConcatDataset:
        return any(map(_has_trainers_class, dataset.datasets))
    return is_trainers(getattr(sys.modules.get(type(dataset).__module__), "__dict__", {}))


def _keeping_workers(stock: Any) -> Any:
    def get_iterator(self: Any) -> Any:
        origin = vars(self).get(_ORIGIN)
        if not _is_on or origin is None or self.num_workers == 0 or self.persistent_workers:
            return stock(self)
        site = _sites.at(origin)
        if isinstance(self.dataset, data.IterableDataset | data.MapDataPipe):
            site.decline("its dataset is iterable or a DataPipe, and may hold a position")
            return stock(self)
        _forget_old_loaders(site, id(self))
        keeper = epochs.keepers.get(id(self))
        if keeper is None:
            keeper = epochs.keepers[id(self)] = epochs.Keeper(self, site)
            if site in _used_once:
                keeper.epochs = 1
                site.decline("a new loader is made for each epoch")
                return stock(self)
        return keeper.iterator(self, stock)

    return get_iterator


def _forget_old_loaders(site: Site, current: int) -> None:
    others = [k for key, k in epochs.keepers.items() if k.site is site and key != current]
    for keeper in [each for each in others if each.workers is not None][:-_MAX_LOADERS]:
        keeper.release()
    for key, keeper in list(epochs.keepers.items()):
        if not keeper.finalizer.still_active():
            del epochs.keepers[key]
            (_used_once.add if keeper.epochs == 1 else _used_once.discard)(keeper.site)


os.register_at_fork(after_in_child=epochs.keepers.clear)
