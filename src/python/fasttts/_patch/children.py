"""Carries a patch into the processes that `multiprocessing` starts. A forked one has it already."""

import functools
import multiprocessing.forkserver
import multiprocessing.spawn
import os
import sys
from collections.abc import Callable
from typing import Any

from fasttts._patch import hook
from fasttts._patch.pickled_call import Call
from fasttts._patch.rules import RULES

on_start: list[Callable[[], object]] = []
"""A new process calls these before it imports the script. They are pickled."""
_has_started_one = False
_IMPORT_SECONDS = 0.25
"""No process imports torch in less time than this."""


def is_child() -> bool:
    """A new process has no `parent_process` yet while it imports the script."""
    is_starting = getattr(multiprocessing.current_process(), "_inheriting", False)
    return is_starting or multiprocessing.parent_process() is not None


def may_have_trained() -> bool:
    """Whether this process has had children that could have done the training."""
    return _has_started_one or os.times().children_user > _IMPORT_SECONDS


@functools.cache
def reach(patch: Callable[..., object]) -> None:
    """Makes each new process call `patch` first, with the rules that are selected at its start."""
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_patch(name: str) -> dict[str, Any]:
        data = prepare(name)
        if hook.finder in sys.meta_path:
            _note_child()
            left_out = sorted(set(RULES) - hook.selected)
            # The child unpickles this before it imports the script. It may need our path first.
            data["fasttts"] = [
                Call(multiprocessing.spawn.prepare, {"sys_path": data["sys_path"]}),
                Call(functools.partial(patch, only=sorted(hook.selected), skip=left_out)),
                *map(Call, on_start),
            ]
        return data

    multiprocessing.spawn.get_preparation_data = prepare_with_patch
    os.register_at_fork(after_in_parent=_note_child)
    # The newest Pythons import the script in the fork server, where nothing has been patched.
    preloaded = vars(multiprocessing.forkserver)["_forkserver"]._preload_modules
    multiprocessing.forkserver.set_forkserver_preload([n for n in preloaded if n != "__main__"])


def _note_child() -> None:
    global _has_started_one
    _has_started_one = True
