"""What the package shows to type checkers, and what importing it loads."""

import inspect
import re
import subprocess
import sys
import typing

import pytest
import torch

import fasttts

# Python 3.10 does not keep overloads, so there only the implementations are checked.
overloads_of = getattr(typing, "get_overloads", lambda _: [])
PUBLIC_SPECIAL_METHODS = "__call__", "__enter__", "__getitem__", "__iter__", "__len__", "__next__"


def public_objects(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from public_objects(member)
        elif callable(member):
            yield f"{module.__name__}.{name}", member


def functions_of(member):
    """A function itself, or the public methods and properties that we wrote for a class."""
    if not inspect.isclass(member):
        return [member]
    names = [n for n in dir(member) if not n.startswith("_") or n in PUBLIC_SPECIAL_METHODS]
    found = [getattr(member, name, None) for name in names]
    found = [each.fget if isinstance(each, property) else each for each in found]
    written = [each for each in found if inspect.isfunction(each) or inspect.ismethod(each)]
    return [each for each in written if each.__module__.startswith("fasttts.")]


def vague_returns(member):
    return [
        f"{function.__qualname__} -> {returned}"
        for function in functions_of(member)
        for form in (function, *overloads_of(function))
        if re.search(r"\bAny\b", returned := str(form.__annotations__.get("return", "Any")))
    ]


PUBLIC = dict(public_objects(fasttts))


@pytest.mark.parametrize("name", PUBLIC)
def test_nothing_public_returns_any(name):
    member = PUBLIC[name]
    assert not vague_returns(member)
    if inspect.isclass(member) and issubclass(member, torch.nn.Module):
        # PyTorch annotates `Module.__call__` as returning Any.
        assert "__call__ = forward" in inspect.getsource(member)


def test_the_search_for_any_reaches_methods_and_finds_it():
    names = {function.__name__ for function in functions_of(fasttts.Mel)}
    assert names == {"extra_repr", "features", "forward", "frames", "from_linear", "recipe"}
    assert "fasttts.compat.wavernn.LSA" in PUBLIC

    def nested() -> tuple[typing.Any, int]: ...

    assert vague_returns(nested)
    assert vague_returns(lambda: None)


def run(script):
    prelude = """
import sys, fasttts
def loaded():
    return {name for name in ("_patch", "_diagnose") if f"fasttts.{name}" in sys.modules}
assert not loaded()
"""
    subprocess.run([sys.executable, "-c", prelude + script], check=True)


def test_patch_and_diagnose_load_on_first_use():
    run("""
assert set(fasttts.__all__) <= set(dir(fasttts))
assert not hasattr(fasttts, "patches") and not loaded()
assert fasttts.patch.__name__ == "patch" and loaded() == {"_patch"}
from fasttts import *
assert loaded() == {"_patch", "_diagnose"}
assert (patch, Patch, diagnose, Report) == (
    fasttts.patch, fasttts.Patch, fasttts.diagnose, fasttts.Report)
assert len(dir(fasttts)) == len(set(dir(fasttts)))
""")


def test_pickles_find_the_classes_before_their_first_use():
    run("""
import pickle
assert pickle.loads(b"cfasttts._patch.patch\\nPatch\\n.") is fasttts.Patch
assert pickle.loads(b"cfasttts._diagnose.report\\nReport\\n.") is fasttts.Report
""")
