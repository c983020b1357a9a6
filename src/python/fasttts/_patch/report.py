"""What `patch` has done so far in this process."""

import dataclasses
from collections.abc import Iterable


@dataclasses.dataclass
class Place:
    """One function that one rule has recognized.

    Attributes:
        name: The function's module and name, such as "commons.slice_segments".
        rule: The rule's name, for `only` and `skip`.
        file: The source file that holds the function.
        line: The function's line in that file.
        effect: What the replacement does.
        replaced: Whether the replacement is in use, or is waiting for its first call and check.
        calls: How many calls in this process ran the replacement.
        own_calls: How many calls in this process ran the trainer's own code.
        reason: Why the function was left alone, or why some calls ran the trainer's own code.
        check: How the replacement was checked, once it has been.
    """

    name: str
    rule: str
    file: str
    line: int
    effect: str
    replaced: bool = True
    calls: int = 0
    own_calls: int = 0
    reason: str = ""
    check: str = ""

    def __str__(self) -> str:
        title = f"{self.name} [{self.rule}]" if self.rule else self.name
        if not self.replaced:
            calls = self.calls + self.own_calls
            return f"{title}: {self.reason}" + (f" ({_counted(calls)})" if calls else "")
        notes = [_counted(self.calls) if self.calls else "not called yet", self.check]
        if self.own_calls:
            notes.append(f"its own code ran in {_counted(self.own_calls)}, since {self.reason}")
        return f"{title}: {self.effect} ({'; '.join(filter(None, notes))})"


def _counted(calls: int) -> str:
    return "1 call" if calls == 1 else f"{calls:,} calls"


@dataclasses.dataclass
class Patch:
    """The report of `patch`. It stays current as modules are imported and functions are called.

    Attributes:
        trainer: The name that was given to `patch`, or "".
        replaced: Maps a function's name, such as "commons.slice_segments", to what its replacement
            does. It includes functions that have not been called and checked yet.
        left: Maps a function's name to the reason why it was left alone.
        places: One record for each pair of function and rule, with the fields `name`, `rule`,
            `file`, `line`, `effect`, `replaced`, `calls`, `own_calls`, `reason` and `check`.
    """

    trainer: str
    replaced: dict[str, str] = dataclasses.field(default_factory=dict)
    left: dict[str, str] = dataclasses.field(default_factory=dict)
    places: list[Place] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"fasttts.patch({repr(self.trainer) if self.trainer else ''})"]
        named = {place.name for place in self.places}
        for title, entries in (("Replaced", self.replaced), ("Left", self.left)):
            found = [str(p) for p in self.places if p.replaced == (entries is self.replaced)]
            found += [f"{name}: {text}" for name, text in entries.items() if name not in named]
            lines += [f"{title}:"] * bool(found) + [f"  {line}" for line in found]
        if len(lines) == 1:
            lines.append("No rule has recognized any code in the modules imported so far.")
        return "\n".join(lines)


places: list[Place] = []
"""Every place in this process. All reports show the same ones."""
reports: dict[str, Patch] = {}


def add(new: Iterable[Place]) -> None:
    """Adds places. Each supersedes an earlier record of itself that no call has reached."""
    new = list(new)
    keys = {(place.name, place.rule) for place in new}
    places[:] = [p for p in places if p.calls or p.own_calls or (p.name, p.rule) not in keys]
    places.extend(new)
    refresh()


def refresh() -> None:
    """Brings every report up to date. It is needed only when a place is added or changes sides."""
    replaced = _joined((place.name, place.effect) for place in places if place.replaced)
    left = _joined((place.name, place.reason) for place in places if not place.replaced)
    for report in reports.values():
        report.places[:] = places
        for entries, current in ((report.replaced, replaced), (report.left, left)):
            entries.clear()
            entries.update(current)


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    texts: dict[str, dict[str, None]] = {}
    for name, text in pairs:
        texts.setdefault(name, {})[text] = None
    return {name: "; ".join(each) for name, each in texts.items()}
