"""Keeps a `DataLoader`'s workers from one epoch to the next, while new ones would be the same.

Loaders are made in the training script and iterated by libraries, so this rule edits no module. It
wraps two methods of `DataLoader`.
"""

import functools
import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from torch.utils import data

from fasttts._patch import libraries, report
from fasttts._patch.edits import Rule
from fasttts._patch.rules.workers import epochs
from fasttts._patch.sites import Site

RULE = Rule("workers", rb"(?!)", lambda edits: None)

Origin = tuple[str, str, int]
"""The name, file and line of the function that made a loader."""

_ORIGIN = "_fasttts_origin"
_MAX_LOADERS = 4
"""At most so many earlier loaders from one line keep their workers, in case none is ever freed."""
_sites: dict[Origin, Site] = {}
_origins: dict[type, Origin] = {}
"""Lightning makes a loader again to change its sampler. The dataset's class leads to the first."""
_used_once: set[Site] = set()
_is_on = False
_stock: dict[str, Any] = {}
_wrappers: dict[str, Any] = {}


def start(is_selected: bool) -> None:
    global _is_on
    _is_on = is_selected
    if is_selected:
        for name, wrap in (("__init__", _noting_origin), ("_get_iterator", _keeping_workers)):
            if name not in _stock:
                _stock[name] = getattr(data.DataLoader, name)
                _wrappers[name] = functools.wraps(_stock[name])(wrap(_stock[name]))
                setattr(data.DataLoader, name, _wrappers[name])
        return
    for name in list(_stock):
        if getattr(data.DataLoader, name) is _wrappers[name]:  # Another's wrapper may be over it.
            setattr(data.DataLoader, name, _stock.pop(name))
    epochs.release_all()
    for site in _sites.values():
        site.stop("a later call of patch turned its rule off")
    for state in (_sites, _origins, _used_once):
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
    code, kind = frame.f_code, type(loader.dataset)
    function = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
    name = f"{_module_of(frame.f_globals)}.{function}".removesuffix(".<module>")
    origin = name, code.co_filename, frame.f_lineno
    if _is_trainers(frame.f_globals):
        _origins[kind] = origin
        return origin
    return _origins.get(kind, origin) if _has_trainers_class(loader.dataset) else None


def _module_of(names: Mapping[str, Any]) -> str:
    name = str(getattr(names.get("__spec__"), "name", names.get("__name__")))
    is_script = name in ("__main__", "__mp_main__")
    return libraries.script_name(names.get("__file__", name)) if is_script else name


def _is_trainers(names: Mapping[str, Any]) -> bool:
    name, path = _module_of(names), names.get("__file__")
    is_library = not path or name.partition(".")[0] in libraries.LIBRARIES
    return not is_library and libraries.is_trainer(name, str(path))


def _has_trainers_class(dataset: Any) -> bool:
    if type(dataset) is data.Subset:
        return _has_trainers_class(dataset.dataset)
    if type(dataset) is data.ConcatDataset:
        return any(map(_has_trainers_class, dataset.datasets))
    return _is_trainers(getattr(sys.modules.get(type(dataset).__module__), "__dict__", {}))


def _keeping_workers(stock: Any) -> Any:
    def get_iterator(self: Any) -> Any:
        origin = vars(self).get(_ORIGIN)
        if not _is_on or origin is None or self.num_workers == 0 or self.persistent_workers:
            return stock(self)
        site = _site_of(origin)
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


def _site_of(origin: Origin) -> Site:
    if origin not in _sites:
        name, file, line = origin
        site = _sites[origin] = Site(f"keeps the workers of the loader of line {line} alive")
        site.place = report.Place(name, RULE.name, file, line, site.effect)
        report.places.append(site.place)  # One function may make several, so none is superseded.
        report.refresh()
    return _sites[origin]


def _forget_old_loaders(site: Site, current: int) -> None:
    others = [k for key, k in epochs.keepers.items() if k.site is site and key != current]
    for keeper in [each for each in others if each.workers is not None][:-_MAX_LOADERS]:
        keeper.release()
    for key, keeper in list(epochs.keepers.items()):
        if not keeper.finalizer.still_active():
            del epochs.keepers[key]
            (_used_once.add if keeper.epochs == 1 else _used_once.discard)(keeper.site)


os.register_at_fork(after_in_child=epochs.keepers.clear)
