"""`fasttts.patch`, and the warnings about a patch that has no effect."""

import atexit
import importlib.util
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

from fasttts._checks import Check
from fasttts._patch import children, hook, report
from fasttts._patch.report import Patch, Place
from fasttts._patch.rules import OFF_BY_DEFAULT, RULES, STARTERS
from fasttts._patch.rules.shims import apex_imports
from fasttts._patch.trainers import TRAINERS

__all__ = ["Patch", "patch"]

_NOT_IMPORTED = "its module has not been imported"
_COMMON = "uploads", "indices"
"""Almost any code moves a tensor or slices in a loop, so these rules are no sign of a trainer."""
_USUAL = {"shims", "optimizer", "ddp"}

commanded: frozenset[str] | None = None
"""The rules that `python -m fasttts run` was told to use, which the script cannot change."""
warns_at_exit = True


def patch(
    name: str | None = None,
    *,
    only: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    add: str | Iterable[str] | None = None,
    graphs: bool | None = None,
) -> Patch:
    """Swaps FastTTS's operations into a trainer. Call it before the trainer's own imports.

    Rules recognize functions by what they do, in any module. Each replacement is compared with the
    trainer's own code on its first call, and is left out with a warning if it differs. No file is
    changed, and stock and patched runs load each other's checkpoints. Processes that
    `multiprocessing` starts afterward are patched too.

    A call with none of `only`, `skip` and `add` keeps the rules that an earlier call chose.

    Args:
        name: The trainer's name: "vits", "glow_tts", "espnet", "wavernn", "tacotron2", "hifigan",
            "matcha", "piper" or "coqui". The same rules apply without it. With it, the report is
            filled in at once from the trainer's files.
        only: The rules to use, by name. The rule "shims" is used unless `skip` names it.
        skip: The rules to leave out.
        add: The rules to use that are off by default, such as "channels_last".
        graphs: Whether to replay the networks as CUDA graphs, which is the rule "graphs". It is off
            unless this call or an earlier one has turned it on.

    Returns:
        The report of what is replaced and what is left alone. It stays current, so you can print it
        at any time.
    """
    if name is not None:
        Check("patch").choice("name", name, list(TRAINERS))
    if not isinstance(graphs, bool | None):
        raise Check("patch").error(f"graphs is {graphs!r}, but must be True or False", TypeError)
    if (only, skip, add, graphs) != (None, None, None, None):
        rules = hook.selected
        if (only, skip, add) != (None, None, None):
            usual = set(RULES) - OFF_BY_DEFAULT
            kept = usual if only is None else _rule_names("only", only) | {"shims"}
            rules = (kept | _rule_names("add", add or ())) - _rule_names("skip", skip or ())
        _select(rules if graphs is None else rules | {"graphs"} if graphs else rules - {"graphs"})
    is_new = (name or "") not in report.reports
    found = report.reports.setdefault(name or "", Patch(name or ""))
    if hook.finder not in sys.meta_path:
        _note_earlier_imports()
        sys.meta_path.insert(0, hook.finder)
        _watch_first_step()
        children.reach(patch)
    for rule, start in STARTERS.items():
        start(rule in hook.selected)
    if name and is_new:
        _preview(name)
        if TRAINERS[name].uses_apex and "shims" in hook.selected:
            apex_imports.supply()
    report.refresh()
    return found


def _rule_names(argument: str, given: str | Iterable[str]) -> set[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        Check("patch").choice(f"a name in {argument}", name, list(RULES))
    return set(names)


def _select(rules: set[str]) -> None:
    if commanded is not None and rules != commanded:
        message = "fasttts.patch keeps the rules that the command line chose"
        warnings.warn(message, stacklevel=3)
        return
    hook.selected = rules
    for site in hook.sites:
        if site.place.rule not in rules and site.can_stop:
            site.stop("a later call of patch turned its rule off")


def _places_in(module: str, path: str) -> list[Place]:
    edits = hook.edits_for(module, path)
    return [site.place for site in edits.sites if site.is_listed] if edits else []


def _note_earlier_imports() -> None:
    late = []
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and path.endswith(".py") and not name.endswith("main__"):
            places = _places_in(name, path)
            late += places if any(place.rule not in _COMMON for place in places) else []
    for place in late:
        place.replaced, place.reason = False, "it was already imported: call patch first"
    report.add(late)
    _warn_of(late, "came after the trainer's imports, and left alone")


def _preview(trainer: str) -> None:
    """Reports what will be replaced in a known trainer's modules, without importing them."""
    missing = []
    for module in TRAINERS[trainer].modules:
        if module in sys.modules:
            continue
        if path := _file_of(module):
            places = _places_in(module, str(path))
            for place in places:
                place.check = _NOT_IMPORTED
            report.add(places)
        else:
            reason = "its module was not found on sys.path"
            missing.append(Place(module, "", "", 0, "", replaced=False, reason=reason))
    advice = TRAINERS[trainer].advice.items()
    report.add([*missing, *(Place(n, "", "", 0, "", False, reason=text) for n, text in advice)])
    _warn_of(missing, f"was given {trainer!r}, and left alone")


def _file_of(module: str) -> Path | None:
    """Finds a module's source without importing its packages, which `find_spec` would do."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It is in `sys.modules`, with no spec.
        return None
    if spec is None:
        return None
    places = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
    if not rest:
        files = [Path(spec.origin or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _warn_of(places: list[Place], what: str) -> None:
    if places:
        reasons = "".join(f"\n  {place.name}: {place.reason}" for place in places)
        warnings.warn(f"fasttts.patch {what}:{reasons}", stacklevel=4)


def listing() -> str:
    """The report without its title."""
    return str(next(iter(report.reports.values()))).partition("\n")[2]


def _watch_first_step() -> None:
    """Whether anything was replaced is known at the first optimizer step, or else at exit."""
    is_settled = False

    def settle(*step: object) -> None:
        nonlocal is_settled
        if is_settled or (not step and (children.may_have_trained() or not warns_at_exit)):
            return
        is_settled = True
        for place in report.places:
            if place.check == _NOT_IMPORTED:
                place.replaced, place.reason = False, _NOT_IMPORTED
        report.refresh()
        # Almost any code has an optimizer, a wrapper or a call that needs a shim.
        usual = {"shims"} if hook.selected <= _USUAL else _USUAL
        useful = (
            p for p in report.places if p.rule not in usual and (p.calls or p.rule not in _COMMON)
        )
        if not any(place.replaced for place in useful):
            warnings.warn(f"fasttts.patch has replaced nothing.\n{listing()}", stacklevel=1)

    register_optimizer_step_post_hook(settle)
    if not children.is_child():
        atexit.register(settle)
