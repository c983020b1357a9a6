"""Finds the trainer's line that has called PyTorch, for the rules that edit no module."""

import sys
import types
from collections.abc import Mapping
from typing import Any

from fasttts._patch import libraries, report
from fasttts._patch.sites import Site

Origin = tuple[str, str, int]
"""The name, file and line of a function."""


def origin_of(frame: types.FrameType) -> Origin:
    code = frame.f_code
    function = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
    name = f"{_module_of(frame.f_globals)}.{function}".removesuffix(".<module>")
    return name, code.co_filename, frame.f_lineno


def is_trainers(names: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is a trainer's."""
    name, path = _module_of(names), names.get("__file__")
    is_library = not path or name.partition(".")[0] in libraries.LIBRARIES
    return not is_library and libraries.is_trainer(name, str(path))


def _module_of(names: Mapping[str, Any]) -> str:
    name = str(getattr(names.get("__spec__"), "name", names.get("__name__")))
    is_script = name in ("__main__", "__mp_main__")
    return libraries.script_name(names.get("__file__", name)) if is_script else name


class Sites:
    """A rule's sites, one for each line of the trainer. `effect` may contain "{line}"."""

    def __init__(self, rule: str, effect: str) -> None:
        self._rule, self._effect = rule, effect
        self._sites: dict[Origin, Site] = {}

    def at(self, origin: Origin) -> Site:
        if origin not in self._sites:
            name, file, line = origin
            site = self._sites[origin] = Site(self._effect.format(line=line))
            site.place = report.Place(name, self._rule, file, line, site.effect)
            report.places.append(site.place)  # One function may have several: none is superseded.
            report.refresh()
        return self._sites[origin]

    def of_caller(self) -> Site | None:
        """The site of the innermost running line that is a trainer's, if there is one."""
        frame: types.FrameType | None = sys._getframe(1)
        while frame and not is_trainers(frame.f_globals):
            frame = frame.f_back
        return self.at(origin_of(frame)) if frame else None

    def stop(self) -> None:
        for site in self._sites.values():
            site.stop("a later call of patch turned its rule off")
        self._sites.clear()
