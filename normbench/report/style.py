"""The look of every figure: print-sized type, colour-blind-safe colours, text as typed.

Draw inside `styled()`, on a `figure()`; pyplot and its global state are never used.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from normbench.io import write_atomically

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
"""Okabe and Ito's palette, with grey in place of its yellow, which is faint on paper."""
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SEQUENTIAL = "viridis"
DIVERGING = "PuOr_r"
MISSING = "#DDDDDD"
PAGE_WIDTH = 7.2
"""Inches across a journal's page. Type is sized for figures printed at their own size."""

Drawing = tuple[str, str, Figure]
"""A file stem, a caption and the figure."""

_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a study may be named $a_b$
    "svg.fonttype": "none",
    "svg.hashsalt": "normbench",
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "image.cmap": SEQUENTIAL,
    "savefig.dpi": 200,
}


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply the style, whatever the user's matplotlibrc says. Also works as a decorator."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The SVG keeps such characters as text, for the viewer's fonts to draw.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def make_figure(width: float = PAGE_WIDTH, height: float = 4.0) -> Figure:
    """An empty figure, in inches, that makes room for its labels."""
    return Figure(figsize=(width, height), layout="constrained")


def get_group_style(index: int) -> dict[str, Any]:
    """A colour and a marker; no two of the first 56 groups share both."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


@apply_style()
def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write STEM.png and STEM.svg, and return the SVG."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(stem.with_name(f"{stem.name}.png")) as file:
        figure.savefig(file, format="png", pil_kwargs={"compress_level": 3})
    figure.set_layout_engine(None)  # the layout is settled: do not solve it again
    svg = BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    with write_atomically(stem.with_name(f"{stem.name}.svg")) as file:
        file.write(svg.getvalue())
    return svg.getvalue()
