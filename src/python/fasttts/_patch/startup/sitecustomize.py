"""Starts a rank again under `python -m fasttts run`, which has put this folder on PYTHONPATH.

Every Python that the trainer starts imports this, so it must be quick, and any version must parse
it. It cannot import FastTTS, which would import torch.
"""

import os
import sys


def _is_trainer(target: str, is_module: bool, folder: str, named: "list[str]") -> bool:
    """The command named it, or it lies under the command's script and imports torch anyway."""
    import re

    if is_module:
        return target != "fasttts" and target.removesuffix(".__main__") in named
    path = os.path.realpath(target)
    if path in named:
        return True
    if not path.startswith(os.path.join(folder, "")) or not path.endswith(".py"):
        return False
    try:
        with open(path, "rb") as file:
            return re.search(rb"(?m)^(import|from) torch\b", file.read()) is not None
    except OSError:  # Python will report it.
        return False


def _restart_if_trainer() -> None:
    given = getattr(sys, "orig_argv", [])
    start = len(given) - len(sys.argv)
    if start < 1 or sys.argv[0] in ("", "-", "-c") or "FASTTTS_RUN" not in os.environ:
        return
    is_module = sys.argv[0] == "-m"
    if is_module and given[start - 1] != "-m":
        return
    import importlib.util
    import json

    command = json.loads(os.environ["FASTTTS_RUN"])
    if not _is_trainer(given[start], is_module, command["folder"], command["named"]):
        return
    if importlib.util.find_spec("fasttts") is None:
        message = f"fasttts: {given[start]} is not patched, since {sys.executable} lacks FastTTS."
        print(message, file=sys.stderr)
        return
    flags, rest = given[1 : start - is_module], given[start - is_module :]
    ours = ["-m", "fasttts", "run", *command["options"]]
    os.execv(sys.executable, [sys.executable, *flags, *ours, *rest])


_restart_if_trainer()

# This file hides any other of its name. If there is none, `site` ignores the error.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_this_module = sys.modules.pop(__name__)
__import__(__name__)
