"""Names the largest cause of an idle GPU, and a remedy that is known to remove that cause."""

import collections
import sys

from fasttts._diagnose.places import Place, short
from fasttts._diagnose.tally import Tally
from fasttts._patch import hook

_MANY_OPERATORS = 2000
"""At several microseconds each, the host needs tens of milliseconds to launch this many."""

_LONG_WAIT = 0.1
"""This is a fraction of a step's time."""

_FOR_NORMS = "Use fasttts.grad_norm or fasttts.clip_grad_norm_, which leave the norm on the device."
_BY_KIND = {
    "scalar": "Keep the value as a tensor, and read it only on the steps that log it.",
    "size": "Keep the shape fixed, with torch.where or masked_fill in place of a boolean index.",
    "download": "Do that work on the device, or only on the steps that need it.",
    "upload": "Make the tensor with device=, or copy it from pinned memory with non_blocking=True.",
    "wait": "Keep values on the device, and shapes fixed, and synchronize only to log.",
}


def advise(
    tally: Tally, norm_reads: set[Place], steps: int, seconds: list[float]
) -> tuple[str, str]:
    """`seconds` are those of data, computing and the all-reduce."""
    data, _, all_reduce = (each / sum(seconds) for each in seconds)
    if data >= max(all_reduce, _LONG_WAIT):
        remedy = "fasttts.Loader, with more threads if it is already, and fasttts.Mel on the GPU"
        return "data", f"waiting for data, {data:.0%} of the step. Use {remedy}."
    if all_reduce >= _LONG_WAIT:
        return "all-reduce", (
            f"waiting for other ranks, {all_reduce:.0%} of the step. If the network is slow, use"
            " fasttts.Reducer with transport=torch.bfloat16. If the ranks' batches differ in size,"
            " use fasttts.Loader."
        )
    if tally.reads:
        return "host reads", _of_reads(tally, norm_reads, steps)
    if sum(work.operators for work in tally.work.values()) >= _MANY_OPERATORS * steps:
        return "operators", _of_operators(tally, steps)
    return "none", "none. The host does not wait, and launches few operators."


def _of_reads(tally: Tally, norm_reads: set[Place], steps: int) -> str:
    by_function: collections.Counter[tuple[str, str]] = collections.Counter()
    for (place, _), count in tally.reads.items():
        by_function[place.file, place.function] += count
    worst, count = by_function.most_common(1)[0]
    place, kind = next(
        key for key, _ in tally.reads.most_common() if (key[0].file, key[0].function) == worst
    )
    if rule := _rule_that_replaces(place):
        remedy = f'Use fasttts.patch(), whose rule "{rule}" recognizes this function.'
    elif place in norm_reads and tally.reads[place, kind] > steps:
        remedy = _FOR_NORMS
    else:
        remedy = _BY_KIND[kind]
    where = f"{place.function} ({short(place.file)}:{place.line})"
    return f"host reads, {count / steps:g} of them in {where}. {remedy}"


def _rule_that_replaces(place: Place) -> str:
    """The rule of `patch` that would change the function around this line, or ""."""
    if hook.finder in sys.meta_path:
        return ""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == place.file:
            edits = hook.edits_for(name, place.file)
            for site, function in edits.sites.items() if edits else ():
                is_used = site.is_listed and site.place.replaced and site.place.rule != "shims"
                if is_used and any(place.line in each.lines for each in function.reached):
                    return site.place.rule
    return ""


def _of_operators(tally: Tally, steps: int) -> str:
    by_module: collections.Counter[str] = collections.Counter()
    for origin, work in tally.work.items():
        by_module[origin.module] += work.operators
    module, count = by_module.most_common(1)[0]
    return (
        f"launching operators, {count / steps:.0f} of them in {module}. Replay them as CUDA"
        " graphs, with fasttts.patch(graphs=True)."
    )
