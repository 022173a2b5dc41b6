"""Every method's value in every condition: heatmaps and train-by-test matrices."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from normbench.data.table import Floats, Mask
from normbench.evaluation.score_matrix import average_present, build_score_matrix
from normbench.report import style
from normbench.report.formatting import (
    MAX_METHOD_COUNT,
    describe_truncation,
    format_conditions,
    format_label,
    format_metric,
    group_by_family,
)
from normbench.report.style import Drawing
from normbench.store.reader import Run
from normbench.tasks.base import Metric

MAX_CONDITION_COUNT = 72
MAX_STUDY_COUNT = 40
MAX_MATRIX_CELL_COUNT = 3500
ROW_HEIGHT = 0.135
COLUMN_WIDTH = 0.21
GAP = 0.07


LABEL_SIZE = 7
NUMBER_SIZE = 6
PAD = 0.06
LEGEND_HEIGHT = 0.45
SCALE_LENGTH = 1.6
_SCALE_STEPS = 32


class HeatmapCanvas:
    """A figure whose coordinates are inches from its top left corner.

    Matplotlib's axes, automatic layout and one text object for each cell would take most of a
    minute for a report; here there are no axes, and all the cells' numbers are two paths.
    """

    def __init__(self, width: float, height: float, colours: ScalarMappable) -> None:
        self.figure = Figure(figsize=(width, height))
        self.colours = colours
        self._inches = Affine2D().scale(1, -1).translate(0, height) + self.figure.dpi_scale_trans
        self._numbers: dict[str, list[tuple[str, float, float]]] = defaultdict(list)

    def draw_text(self, x: float, y: float, text: str, align: str, **style: Any) -> None:
        style = {"size": LABEL_SIZE, "va": "center_baseline", "rotation_mode": "anchor", **style}
        self.figure.text(x, y, text, ha=align, transform=self._inches, **style)

    def draw_line(self, xs: Floats, ys: Floats) -> None:
        self.figure.add_artist(Line2D(xs, ys, color="black", linewidth=0.6, transform=self._inches))

    def draw_cells(self, xs: Floats, ys: Floats, values: Floats) -> None:
        """Colour the cells between these edges."""
        colours = self.colours.to_rgba(values).reshape(-1, 4)
        mesh = QuadMesh(np.dstack(np.meshgrid(xs, ys)), transform=self._inches, antialiased=False)
        mesh.set(facecolor=colours, edgecolor=colours, linewidth=0.1)
        self.figure.add_artist(mesh)

    def add_numbers(
        self, xs: Floats, ys: Floats, values: Floats, starred: Mask | None = None
    ) -> None:
        """Write each cell's value in it, in black or white, whichever shows better."""
        dark = self.colours.to_rgba(values)[..., :3] ** 2.2 @ [0.2126, 0.7152, 0.0722] < 0.18
        xs, ys = compute_midpoints(xs), compute_midpoints(ys)
        for row, column in np.argwhere(~np.isnan(values)).tolist():
            star = "*" if starred is not None and starred[row, column] else ""
            text = format_cell_value(values[row, column]) + star
            self._numbers["white" if dark[row, column] else "black"].append(
                (text, xs[column], ys[row])
            )

    def finish_figure(self, left: float, label: str) -> Figure:
        """Draw the numbers, and the colour scale along the bottom."""
        for colour, numbers in self._numbers.items():
            self._draw_numbers(numbers, colour)
        self._draw_scale(left, label)
        return self.figure

    def _draw_numbers(self, numbers: list[tuple[str, float, float]], colour: str) -> None:
        outlines = PathCollection(
            [_make_text_path(text) for text, _, _ in numbers],
            offsets=[offset for _, *offset in numbers],
            offset_transform=self._inches,
            transform=self.figure.dpi_scale_trans,
            facecolors=colour,
            linewidths=0,
            snap=False,
        )
        self.figure.add_artist(outlines)

    def _draw_scale(self, left: float, label: str) -> None:
        top = self.figure.get_figheight() - LEGEND_HEIGHT + 0.14
        low, high = self.colours.get_clim()
        edges = np.linspace(low, high, _SCALE_STEPS + 1)
        xs = left + np.linspace(0, SCALE_LENGTH, len(edges))
        self.draw_cells(xs, top + np.array([0, 0.09]), compute_midpoints(edges)[None])
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high):
            if low <= tick <= high:
                self.draw_text(np.interp(tick, edges, xs), top + 0.19, f"{tick:z.6g}", "center")
        self.draw_text(xs[-1] + 2 * PAD, top + 0.045, label, "left")


def format_cell_value(value: float) -> str:
    """A number in about three characters.

    >>> [format_cell_value(value) for value in (0.754, 1.0, -0.2, 12.3, -0.001)]
    ['.75', '1.0', '-.20', '12', '.00']
    """
    if abs(value) < 0.995:
        return f"{value:z.2f}".replace("0.", ".")
    return f"{value:.1f}" if abs(value) < 9.95 else f"{value:.0f}"


def compute_midpoints(edges: Floats) -> Floats:
    return (edges[:-1] + edges[1:]) / 2


def measure_max_width(texts: list[str], size: float = LABEL_SIZE) -> float:
    """In inches."""
    font = FontProperties(size=size)
    widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts)
    return max(widths, default=0) / 72 * 1.04  # hinting widens text a little


@cache
def _make_text_path(text: str) -> Path:
    """In inches, centred on the origin."""
    path = TextPath((0, 0), text, size=NUMBER_SIZE)
    centre = np.array([measure_max_width([text], NUMBER_SIZE) / 2, 0.36 * NUMBER_SIZE / 72])
    return Path(np.asarray(path.vertices) / 72 - centre, path.codes)


def draw_heatmap(run: Run, metric: Metric, best_first: list[str]) -> Iterator[Drawing]:
    values = run.get_summary_matrix(metric.name)
    scored = {
        label for label, column in zip(run.methods, values.T, strict=True) if _has_value(column)
    }
    kept = [label for label in dict.fromkeys([*best_first, *run.methods]) if label in scored]
    kept = kept[:MAX_METHOD_COUNT]
    if not kept:
        return
    groups = {
        name: [m for m in members if m in kept] for name, members in group_by_family(run).items()
    }
    groups = {name: members for name, members in groups.items() if members}
    names, values, starred, note = _select_rows(run, values, _find_excess_error(run, metric))

    left = measure_max_width(names) + 2 * PAD
    top = measure_max_width([format_label(label) for label in kept]) + 0.2 + 2 * PAD
    column = max(COLUMN_WIDTH + 0.05 * starred.any(), min(0.45, 4.5 / len(kept)))
    ys = top + (ROW_HEIGHT if len(names) > 24 else 0.19) * np.arange(len(names) + 1)
    spans = [
        max(column * len(members), measure_max_width([name])) + GAP
        for name, members in groups.items()
    ]
    columns = [run.methods.index(label) for label in kept]
    colours = _make_colour_scale(metric, values[:, columns])
    canvas = HeatmapCanvas(left + max(sum(spans), 2.5), ys[-1] + LEGEND_HEIGHT, colours)
    for y, name in zip(compute_midpoints(ys), names, strict=True):
        canvas.draw_text(left - PAD, y, name, "right")
    for (family, members), start in zip(groups.items(), np.cumsum([left, *spans]), strict=False):
        xs = start + column * np.arange(len(members) + 1)
        columns = [run.methods.index(label) for label in members]
        canvas.draw_text(start, 0.1, family, "left")
        canvas.draw_line(xs[[0, -1]], np.array([0.2, 0.2]))
        for x, label in zip(compute_midpoints(xs), members, strict=True):
            canvas.draw_text(x, top - PAD, format_label(label), "left", rotation=90)
        canvas.draw_cells(xs, ys, values[:, columns])
        canvas.add_numbers(xs, ys, values[:, columns], starred[:, columns])

    name = format_metric(metric.name)
    caption = f"Mean {name} of each method in each condition.{note}"
    caption += describe_truncation(len(kept), len(scored))
    if any(np.isnan(values[:, run.methods.index(label)]).any() for label in kept):
        caption += " Grey cells have no value."
    if starred.any():
        caption += " A star marks a power that does not count: the error rate is too high."
    yield f"heatmap-{metric.name}", caption, canvas.finish_figure(left, f"mean {name}")


def _has_value(values: Floats) -> bool:
    return not np.isnan(values).all()


def _find_excess_error(run: Run, metric: Metric) -> Mask:
    has_excess_error = np.zeros((len(run.conditions), len(run.methods)), dtype=bool)
    if metric.guard:
        matrix = build_score_matrix(run, metric)
        has_excess_error[np.ix_(matrix.conditions, matrix.methods)] = matrix.has_excess_error
    return has_excess_error


def _select_rows(run: Run, values: Floats, starred: Mask) -> tuple[list[str], Floats, Mask, str]:
    """The conditions that have values, or as many as fit a page, with a note on what was done."""
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    note = ""
    if run.has_cohorts and len(rows) > MAX_CONDITION_COUNT:
        test, studies = pd.factorize(run.conditions["test"])
        if len(studies) <= MAX_CONDITION_COUNT:
            means = np.array(
                [average_present(values[test == i], axis=0) for i in range(len(studies))]
            )
            note = " Rows are test studies, averaged over the training studies."
            return (
                [format_label(study) for study in studies],
                means,
                np.zeros(means.shape, bool),
                note,
            )
    if len(rows) > MAX_CONDITION_COUNT:
        note = f" Of {len(rows):,} conditions, {MAX_CONDITION_COUNT} evenly spaced ones are shown."
        rows = rows[np.linspace(0, len(rows) - 1, MAX_CONDITION_COUNT).astype(int)]
    return format_conditions(run, rows), values[rows], starred[rows], note


def _make_colour_scale(metric: Metric, values: Floats) -> ScalarMappable:
    """Brighter is better; a signed metric is white at zero."""
    low, high = np.nanmin(values), np.nanmax(values)
    name = style.SEQUENTIAL + ("_r" if metric.better == "lower" else "")
    if metric.better == "nearer_zero":
        name, high = style.DIVERGING, max(-low, high)
        low = -high
    if low == high:
        low, high = low - 0.05, high + 0.05
    return ScalarMappable(Normalize(low, high), colormaps[name].with_extremes(bad=style.MISSING))


def draw_train_test_matrices(run: Run, metric: Metric, best_first: list[str]) -> Iterator[Drawing]:
    """One matrix for each method, if studies were trained on one at a time."""
    if not run.has_cohorts or not best_first:
        return
    train, test = (run.conditions[column].astype(str) for column in ("train", "test"))
    studies = pd.Index(pd.unique(pd.concat([train, test])))
    count = len(studies)
    if (train == test).all() or train.nunique() < 2 or count > MAX_STUDY_COUNT:
        return
    labels = best_first[: min(MAX_METHOD_COUNT, MAX_MATRIX_CELL_COUNT // count**2)]
    matrices = np.full((len(labels), count, count), np.nan)
    values = run.get_summary_matrix(metric.name)[:, [run.methods.index(label) for label in labels]]
    matrices[:, studies.get_indexer(train), studies.get_indexer(test)] = values.T

    names = [format_label(study) for study in studies]
    margin = measure_max_width(names) + 0.2 + 2 * PAD
    cell = max(0.18, 0.8 / count)
    panel_width = (
        max(cell * count, measure_max_width([format_label(label) for label in labels], 8)) + 2 * GAP
    )
    panel_height = cell * count + 0.26
    columns = int(np.clip((style.PAGE_WIDTH - margin) // panel_width, 1, len(labels)))
    bottom = panel_height * -(-len(labels) // columns)
    width = margin + max(panel_width * columns, 2.5)
    canvas = HeatmapCanvas(
        width, bottom + margin + LEGEND_HEIGHT, _make_colour_scale(metric, matrices)
    )
    for index, (label, matrix) in enumerate(zip(labels, matrices, strict=True)):
        row, column = divmod(index, columns)
        xs = margin + column * panel_width + cell * np.arange(count + 1)
        ys = row * panel_height + 0.26 + cell * np.arange(count + 1)
        canvas.draw_text(xs[0], ys[0] - 0.1, format_label(label), "left", size=8)
        canvas.draw_cells(xs, ys, matrix)
        canvas.add_numbers(xs, ys, matrix)
        for x, y, name in zip(compute_midpoints(xs), compute_midpoints(ys), names, strict=True):
            if column == 0:
                canvas.draw_text(margin - PAD, y, name, "right")
            if index + columns >= len(labels):
                canvas.draw_text(x, ys[-1] + PAD, name, "right", rotation=90)
    canvas.draw_text(0.1, bottom / 2 + 0.13, "training study", "center", rotation=90, size=8)
    canvas.draw_text(
        margin + panel_width * columns / 2, bottom + margin - 0.1, "test study", "center", size=8
    )

    name = format_metric(metric.name)
    caption = f"Mean {name} when training on one study (row) and testing on another (column)."
    caption += describe_truncation(len(labels), len(best_first))
    yield "train-by-test", caption, canvas.finish_figure(margin, f"mean {name}")
