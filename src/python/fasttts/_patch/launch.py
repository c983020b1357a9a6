"""`python -m fasttts run`: patches a trainer and its ranks, with no edit to its files."""

import argparse
import atexit
import functools
import json
import multiprocessing.spawn
import multiprocessing.util
import os
import sys
from pathlib import Path

import torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook

from fasttts import _ranks
from fasttts._patch import children, hook, patch, report, script
from fasttts._patch.rules import RULES

_CHOICES = {
    "--only": "the rules to use",
    "--skip": "the rules to leave out",
    "--add": "the rules to use that are off by default",
}
_COMMAND = "FASTTTS_RUN"
"""The environment variable that tells startup/sitecustomize.py about this command."""


def main(given: list[str]) -> None:
    """Takes what follows `run` on the command line."""
    parser = _parser()
    count = 0
    while count < len(given) and given[count].startswith("-") and given[count] not in ("-m", "--"):
        count += 2 if given[count] in _CHOICES else 1
    options = parser.parse_args(given[:count])
    is_module = given[count : count + 1] == ["-m"]
    rest = given[count + (given[count : count + 1] in (["-m"], ["--"])) :]
    if not rest:
        parser.error("give it a script, or -m and a module")
    target, *arguments = rest
    if not is_module and not os.path.exists(target):
        parser.error(f"there is no script {target!r}")

    has_chosen = (options.only, options.skip, options.add) != (None, None, None)
    patch.warns_at_exit = _COMMAND not in os.environ
    _tell_subprocesses(given[:count], target, is_module, arguments)
    script.become_main(target, is_module, options.local_rank + arguments)
    patch.patch(only=options.only, skip=options.skip, add=options.add)
    _begin(options.report, has_chosen)
    if options.report:
        atexit.register(_report_without_a_step)
    try:
        script.run_main(target, is_module)
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            patch.warns_at_exit = False  # The script's own error is the one to read.
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m fasttts run",
        usage="%(prog)s [--only RULES] [--skip RULES] [--add RULES] [--graphs] [--report]"
        " (SCRIPT | -m MODULE) [ARGS ...]",
        description="Runs a trainer with fasttts.patch in force, in each of its ranks and workers.",
        epilog=f"The rules are {', '.join(RULES)}. Separate them with commas.",
        allow_abbrev=False,
    )
    for name, text in _CHOICES.items():
        parser.add_argument(name, type=_rule_names, action="extend", metavar="RULES", help=text)
    parser.add_argument(
        "--graphs",
        action="append_const",
        const="graphs",
        dest="add",
        help="replay the networks as CUDA graphs",
    )
    parser.add_argument("--report", action="store_true", help="print the report at exit")
    # torch.distributed.launch puts this before our arguments, and means it for the script.
    parser.add_argument(
        "--local-rank", type=lambda rank: [f"--local-rank={rank}"], help=argparse.SUPPRESS
    )
    parser.set_defaults(local_rank=[])
    return parser


def _rule_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in RULES:
            message = f"there is no rule {name!r}. The rules are {', '.join(RULES)}."
            raise argparse.ArgumentTypeError(message)
    return names


def _tell_subprocesses(
    options: list[str], target: str, is_module: bool, arguments: list[str]
) -> None:
    """Lightning runs the script again for each rank, and a launcher runs one that it is given."""
    folder = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    earlier = json.loads(os.environ.get(_COMMAND, "{}"))
    named = [target.removesuffix(".__main__") if is_module else os.path.realpath(target)]
    for before, argument in zip([target, *arguments], arguments, strict=False):
        if argument.endswith(".py"):
            named.append(os.path.realpath(argument.rpartition("=")[2]))
        elif before in ("-m", "--module"):
            named.append(argument)
    command = {
        "options": [option for option in options if not option.startswith("--local-rank=")],
        "folder": earlier.get("folder", folder),
        "named": sorted({*named, *earlier.get("named", ())}),
    }
    os.environ[_COMMAND] = json.dumps(command)
    startup = str(Path(__file__).with_name("startup"))
    paths = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *(p for p in paths if p != startup)])


_has_stepped = False


def _begin(wants_report: bool, has_chosen: bool) -> None:
    """Runs after `patch`, in the command's process and in each that `multiprocessing` spawns."""
    patch.commanded = frozenset(hook.selected) if has_chosen else None
    children.on_start.append(functools.partial(_begin, wants_report, has_chosen))
    vars(multiprocessing.spawn)["_fixup_main_from_path"] = script.import_main

    def after_step(*_: object) -> None:
        global _has_stepped
        if not _has_stepped:
            _has_stepped = True
            title = f"fasttts, rank {dist.get_rank()}" if _ranks.has_group() else "fasttts"
            (_report_at_exit if wants_report else _summarize)(title)

    register_optimizer_step_post_hook(after_step)
    os.register_at_fork(after_in_child=lambda: globals().update(_has_stepped=False))


def _summarize(title: str) -> None:
    replaced = sum(place.replaced for place in report.places)
    left = len(report.places) - replaced
    places = "1 place is" if replaced == 1 else f"{replaced} places are"
    _say(f"{title}: {places} replaced, and {left} left. Add --report to list them at exit.")


def _report_at_exit(title: str) -> None:
    """`atexit` misses a forked rank, and RVC's ranks end with `os._exit`."""
    finish = multiprocessing.util.Finalize(None, _report, (title,), exitpriority=0)
    exit_at_once = os._exit

    def report_and_exit(status: int) -> None:
        try:
            finish()  # It runs only once, and only in this process.
        finally:
            exit_at_once(status)

    vars(os)["_exit"] = report_and_exit


def _report_without_a_step() -> None:
    is_used = any(p.calls or p.own_calls for p in report.places if p.rule != "shims")
    if not _has_stepped and (is_used or (patch.warns_at_exit and not children.may_have_trained())):
        _report("fasttts")


def _report(title: str) -> None:
    _say(f"{title}: the report of process {os.getpid()}\n" + patch.listing())


def _say(text: str) -> None:
    """One write keeps the lines of several ranks apart."""
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()
