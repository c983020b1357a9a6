"""What the pictures share: colors, the size of text, and how they are saved."""

import io
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BLUE, ORANGE, GRAY, DARK = "#1f6fb4", "#e8710a", "#aab1b9", "#3c434b"
MOST_BYTES = 150_000


def new_figure(width: float, height: float) -> Figure:
    """The sizes are in inches. A user's own settings for matplotlib are ignored."""
    matplotlib.rcdefaults()
    matplotlib.rc("font", size=11)
    matplotlib.rc("figure.constrained_layout", h_pad=0.09, w_pad=0.09)
    return Figure((width, height), dpi=150, facecolor="white", layout="constrained")


def save(figure: Figure, name: str) -> Path:
    """Writes a PNG of 256 colors, which is small and has no date or version in it."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png")
    image = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    path = ROOT / "docs/pictures" / f"{name}.png"
    image.save(path, optimize=True)
    if path.stat().st_size > MOST_BYTES:
        raise RuntimeError(f"{path} has {path.stat().st_size} bytes, which is over {MOST_BYTES}")
    return path
