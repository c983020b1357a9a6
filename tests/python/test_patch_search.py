"""The rule `search`, on small forks in Cython, Numba, NumPy and PyTorch."""

import sys
import warnings

import pytest
import torch

import fasttts
from fasttts._patch.rules.search import cython
from public import needs_torchscript

pytest.importorskip("numpy")

WRAPPER = """
import numpy
import torch
from .built.core import fill

def best_route(likes, cells):
    table = likes.detach().cpu().numpy().astype(numpy.float32)
    route = numpy.zeros(table.shape, numpy.int32)
    rows = cells[:, :, 0].sum(1).cpu().numpy().astype(numpy.int32)
    columns = cells[:, 0].sum(1).cpu().numpy().astype(numpy.int32)
    fill(route, table, rows, columns)
    return torch.from_numpy(route).to(likes)
"""

LOOPS = """
    for f in range(1, frames):
        for t in range(max(0, tokens + f - frames), min(tokens, f + 1)):
            stay = table[f - 1, t] if t < f else never
            move = table[f - 1, t - 1] if t > 0 else never
            table[f, t] += max(stay, move)
    for f in range(frames - 1, -1, -1):
        route[f, at] = 1
        if at > 0 and (at == f or table[f - 1, at] < table[f - 1, at - 1]):
            at -= 1
"""

CYTHON = f"""
cimport cython
from cython.parallel import prange

@cython.boundscheck(False)
cdef inline void one(int[:, ::1] route, float[:, ::1] table,  # A comment (with a bracket
                     int frames, int tokens, float never=-1e9) noexcept nogil:
    cdef:
        int f, t
        float stay, move
    cdef int unused, at = tokens - 1
{LOOPS}
cpdef void fill(int[:, :, ::1] routes, float[:, :, ::1] tables, int[::1] rows, int[::1] columns):
    cdef int item
    for item in prange(routes.shape[0], nogil=True, num_threads=8):
        one(routes[item], tables[item], rows[item], columns[item])
"""

NUMBA = f"""
import numba

@numba.njit("void(int32[:, ::1], float32[:, ::1], int32, int32)")
def one(route, table, frames, tokens):
    never, at = -1e9, tokens - 1
{LOOPS}
@numba.njit
def fill(routes, tables, rows, columns):
    for item in range(len(routes)):
        one(routes[item], tables[item], rows[item], columns[item])
"""

TORCH = """
import torch

PENALTY = 0.0

def best_route(likes, cells):
    likes = likes.detach().float() * cells
    batch, tokens, frames = likes.shape
    totals = torch.full((batch, tokens), -torch.inf, device=likes.device)
    totals[:, 0] = likes[:, 0, 0]
    moves = torch.zeros_like(likes, dtype=torch.long)
    for f in range(1, frames):
        moved = torch.nn.functional.pad(totals, (1, -1), value=-torch.inf)
        moves[:, :, f] = moved > totals
        totals = torch.maximum(moved, totals) + likes[:, :, f] - PENALTY * moves[:, :, f - 1]
    at, items = cells[:, :, 0].sum(1).long() - 1, torch.arange(batch, device=likes.device)
    route = torch.zeros_like(likes)
    for f in reversed(range(frames)):
        route[items, at, f] = cells[:, 0, f].float()
        at = at - moves[items, at, f] * cells[:, 0, f].long()
    return route
"""

TRANSPOSED = CYTHON.replace(
    "routes[item], tables[item], rows[item], columns[item]",
    "routes[item].T, tables[item].T, columns[item], rows[item]",
)


def unbuilt(core=CYTHON, wrapper=WRAPPER):
    return {"__init__.py": wrapper} | ({"core.pyx": core} if core else {})


def batch(device="cpu", frames_last=False):
    """Scores, their mask and their path."""
    lengths = torch.tensor([23, 9, 4], device=device), torch.tensor([8, 9, 2], device=device)
    scores = 50 * torch.randn(3, 23, 9).to(device)
    rows, columns = (torch.arange(n.max(), device=device) < n[:, None] for n in lengths)
    path = fasttts.dense_path(fasttts.align(scores, *lengths).frame_tokens, 9)
    found = scores, (rows[..., None] & columns[:, None]).float(), path
    return [each.mT.contiguous() if frames_last else each for each in found]


@pytest.mark.parametrize("frames_last", [False, True])
@pytest.mark.parametrize("has_source", [True, False])
def test_an_unbuilt_search_is_replaced_in_either_layout(forks, device, frames_last, has_source):
    fork = forks.patched(unbuilt(has_source and (TRANSPOSED if frames_last else CYTHON)))
    square = torch.ones(1, 3, 3, device=device)  # It says nothing about the layout.
    assert torch.equal(fork.best_route(square, square)[0].cpu(), torch.eye(3))
    scores, mask, path = batch(device, frames_last)
    found = fork.best_route(scores, mask)
    assert torch.equal(found, path)
    assert found.is_contiguous()
    place = forks.place("best_route")
    assert (place.replaced, place.calls, place.own_calls) == (True, 2, 0)
    assert ("core.pyx, run as Python" if has_source else "wrapper alone") in place.check
    assert fasttts.diagnose(lambda: fork.best_route(scores, mask)).host_reads == 0


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("at] < table", "at] <= table", "differs"),
        ("max(stay, move)", "max(stay, move, table[f - 1, max(t - 2, 0)])", "differs"),
        ("at] < table", "at] + 1e-6 < table", "tiny scores"),
        ("-1e9", "-1e4", "very negative"),
        ("if t < f else", "if t < f < 2000 else", "has a limit"),
        ("routes.shape[0]", "min(routes.shape[0], 16)", "has a limit"),
        ("    fill(", "    table = numpy.clip(table, -1e7, 1e7)\n    fill(", "has a limit"),
        ("max(stay, move)", "max(stay, move) + rand()", "NameError"),
        ("max(stay, move)", "<float>max(stay, move)", "could not be run as Python"),
        ("    route =", "    table += numpy.random.rand(*table.shape)\n    route =", "random"),
        ("likes.detach()", "likes.detach().clamp(min=-50)", "differs"),
        ("likes.detach()", "likes.detach().nan_to_num()", "nan_to_num"),
        ("    route =", "    print(table.mean())\n    route =", "side effect"),
        (".to(likes)", ".to(likes) + 0 * likes.clamp(-1, 1)", "gradient"),
    ],
)
def test_an_unbuilt_search_that_differs_must_be_built(forks, old, new, reason):
    assert old in CYTHON + WRAPPER
    fork = forks.patched(unbuilt(CYTHON.replace(old, new), WRAPPER.replace(old, new)))
    error = pytest.raises(ImportError, match=f"Build the trainer's Cython module .*{reason}")
    with pytest.warns(UserWarning, match=reason), error:
        fork.best_route(*batch()[:2])
    assert not forks.place("best_route").replaced


@pytest.mark.parametrize(
    ("old", "new"), [("rows, columns)", "rows, columns, 0.5)"), ("likes.detach()", "likes.abs()")]
)
def test_a_wrapper_with_no_source_must_do_nothing_else(forks, old, new):
    fork = forks.patched(unbuilt(None, WRAPPER.replace(old, new)))
    with pytest.warns(UserWarning, match="left"), pytest.raises(ImportError, match="Build"):
        fork.best_route(*batch()[:2])


def test_other_import_errors_are_kept(forks):
    with pytest.raises(ModuleNotFoundError, match="built"):
        forks.patched(unbuilt(), skip="search")
    with pytest.raises(ModuleNotFoundError, match="absent_package"):
        forks.patched(unbuilt() | {"built/core.py": "import absent_package"}, skip=())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_every_type_is_served(forks, device, dtype):
    scores, mask, _ = batch(device)
    found = forks.patched(unbuilt()).best_route(scores.to(dtype), mask)
    expected = fasttts.compat.vits.maximum_path(scores.to(dtype), mask)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("how", ["compile", pytest.param("trace", marks=needs_torchscript)])
def test_the_first_call_may_be_compiled_or_traced(forks, how):
    search = forks.patched(unbuilt()).best_route
    if how == "compile":
        search = torch.compile(search, backend="eager", fullgraph=True)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            search = torch.jit.trace(search, tuple(batch()[:2]), check_trace=False)
    scores, mask, path = batch()
    assert torch.equal(search(scores, mask), path)
    assert "core.pyx" in forks.place("best_route").check


def test_a_search_in_pytorch_is_replaced_until_a_setting_changes_it(forks):
    stock, fork = forks.both(TORCH)
    scores, mask, path = batch(frames_last=True)
    assert torch.equal(fork.best_route(scores, mask), path)
    assert fork.best_route(scores.half(), mask.half()).dtype == torch.float32
    stock.PENALTY = fork.PENALTY = 40.0
    with pytest.warns(UserWarning, match="its path differs"):
        assert torch.equal(fork.best_route(scores, mask), stock.best_route(scores, mask))
    place = forks.place("best_route")
    assert (place.calls, place.own_calls) == (2, 1)


def test_a_search_that_reads_a_stored_tensor_is_left(forks):
    fork = forks.patched(TORCH.replace("PENALTY = 0.0", "PENALTY = torch.zeros(())"))
    with pytest.warns(UserWarning, match="a stored tensor"):
        fork.best_route(*batch(frames_last=True)[:2])


def test_the_source_of_a_build_is_searched_for_limits(forks):
    core = CYTHON.replace("routes.shape[0]", "min(routes.shape[0], 16)")
    fork = forks.patched(unbuilt(core))
    file = forks.folder / fork.__name__ / "core.pyx"
    fork.fill = cython.executed(cython.translated(file), file)["fill"]  # It stands for the build.
    scores, mask, path = (each.repeat(6, 1, 1) for each in batch())
    with pytest.warns(UserWarning, match="of core.pyx has a limit"):
        found = fork.best_route(scores, mask)
    assert torch.equal(found[:16], path[:16])
    assert not found[16:].any()


def test_numba_compiles_only_if_the_trainers_own_search_runs(forks):
    pytest.importorskip("numba")
    wrapper = WRAPPER.replace(
        "from .built.core import fill",
        "import warnings\ntry:\n from .built.core import fill\nexcept ImportError:\n"
        " from .slow import fill\n warnings.warn('Numba is slow')",
    )
    scores, mask, path = batch()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        fork = forks.patched({"__init__.py": wrapper, "slow.py": NUMBA})
        assert torch.equal(fork.best_route(scores, mask), path)
    one = sys.modules[f"{fork.__name__}.slow"].one
    assert "_compiled" not in vars(one)
    assert "Numba" in forks.place("best_route").check

    fasttts.patch(skip="search")
    with pytest.warns(UserWarning, match="Numba is slow|turned its rule off") as caught:
        assert torch.equal(fork.best_route(scores, mask), path)
    assert any("Numba is slow" in str(each.message) for each in caught)
    assert len(one.signatures) == 1


def test_a_built_search_is_compared_with_its_build(forks, device):
    core = pytest.importorskip("monotonic_alignment_search.core")
    kernel = core.maximum_path_c
    line = "from monotonic_alignment_search.core import maximum_path_c as fill"
    stock, fork = forks.both(WRAPPER.replace("from .built.core import fill", line))
    scores, mask, _ = batch(device, frames_last=True)
    assert torch.equal(fork.best_route(scores, mask), stock.best_route(scores, mask))
    assert forks.place("best_route").check == f"it agreed with the original on {scores.device}"
    assert core.maximum_path_c is kernel is fork.fill
