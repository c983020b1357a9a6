"""How the parts fit together. The areas and the CMake components are read from the source tree."""

import re
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from .style import BLUE, DARK, GRAY, ORANGE, ROOT, new_figure

OURS, OTHERS, TESTS = ("#e6f0f9", BLUE), ("#f3f4f6", GRAY), ("#fdf0e3", ORANGE)
"""The fill and the edge of each kind of box."""


def _areas() -> list[str]:
    return sorted({path.stem for path in ROOT.glob("include/fasttts/*.hpp")} - {"fasttts"})


def _subpackages() -> list[str]:
    names = {path.parent.name.lstrip("_") for path in ROOT.glob("src/python/fasttts/*/__init__.py")}
    return sorted(names - {"patch"})


def _components(folder: str) -> list[str]:
    text = (ROOT / folder / "CMakeLists.txt").read_text()
    names = re.findall(r"^\s*fasttts_add_component\((\w+)", text, re.MULTILINE)
    if not names:
        raise LookupError(f"{folder}/CMakeLists.txt adds no component")
    return [f"FastTTS::{name}" for name in names]


def _box(
    axes: Axes,
    across: tuple[float, float],
    top: float,
    colors: tuple[str, str],
    title: str,
    note: str = "",
    members: Sequence[str] = (),
) -> None:
    """It is 5 units high with only a title, 8 with a note, and 13 with members too."""
    (left, right), height = across, 5 + 3 * bool(note) + 5 * bool(members)
    fill, edge = colors
    outline = "round,pad=0,rounding_size=0.8"
    axes.add_patch(FancyBboxPatch((left, top), right - left, height, outline, fc=fill, ec=edge))
    middle = (left + right) / 2
    axes.text(middle, top + 2.6, title, ha="center", va="center", weight="bold")
    axes.text(middle, top + 5.7, note, ha="center", va="center", size=9.5, color=DARK)
    # Each member's width follows the length of its name.
    unit = (right - left - 1) / max(1, sum(len(name) + 3 for name in members))
    x = left + 1
    for name in members:
        width = unit * (len(name) + 3) - 1
        axes.add_patch(FancyBboxPatch((x, top + 8.2), width, 3.6, outline, fc="w", ec=edge, lw=0.6))
        axes.text(x + width / 2, top + 10.05, name, ha="center", va="center", size=9)
        x += width + 1


def _arrow(axes: Axes, x: float, top: float, bottom: float, label: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": DARK, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (x, bottom), (x, top), arrowprops=style)
    axes.text(x + 1, (top + bottom) / 2, label, va="center", size=9, color=DARK, style="italic")


def draw() -> Figure:
    figure = new_figure(10, 8)
    axes = figure.add_subplot(xlim=(-0.5, 100.5), ylim=(85.5, -0.5))
    axes.set_axis_off()

    _box(axes, (0, 42), 0, OTHERS, "An existing trainer, such as Piper")
    _box(axes, (46, 78), 0, OTHERS, "Your own PyTorch code")
    _box(axes, (81, 100), 0, OTHERS, "Your C++ code")
    _arrow(axes, 21, 5, 9.5, "is edited at import by")
    _arrow(axes, 62, 5, 22)
    _arrow(axes, 93, 5, 39.5)

    _box(axes, (0, 42), 9.5, OURS, "patch", "finds slow code, and checks each replacement")
    _arrow(axes, 21, 17.5, 22)
    _box(axes, (0, 87), 22, OURS, "The PyTorch package", "src/python/", _subpackages())
    _arrow(axes, 43.5, 35, 39.5, "nanobind and DLPack")

    note = "include/fasttts/, the CMake component FastTTS::core, with these areas:"
    _box(axes, (0, 100), 39.5, OURS, "The C++ headers", note, _areas())
    _arrow(axes, 24, 52.5, 57, "Cpu{threads}")
    _arrow(axes, 76, 52.5, 57, "Cuda{stream}")

    note = "{}/, in these CMake components:"
    _box(axes, (0, 48), 57, OURS, "The CPU back end", note.format("src"), _components("src"))
    cuda = _components("kernels")
    _box(axes, (52, 100), 57, OURS, "The CUDA back end", note.format("kernels"), cuda)
    _arrow(axes, 24, 70, 77, "SIMD, with Highway")
    _arrow(axes, 58, 70, 77, "built by nvcc")
    _arrow(axes, 82, 70, 77, "built as host C++")

    _box(axes, (0, 48), 77, OTHERS, "A CPU", "the instruction set is chosen at run time")
    _box(axes, (52, 74), 77, OTHERS, "An NVIDIA GPU", "not yet tested")
    _box(axes, (77, 100), 77, TESTS, "The emulator", "tests/emulator/")
    return figure
