"""The page and figures of `inspect --study`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from normbench import __version__
from normbench.data.table import Floats, Indices
from normbench.evaluation.batch_effects import MAX_SUBSET_SIZE, Correction
from normbench.report import style
from normbench.report.batch_effects import HEADINGS, BatchComparison, format_measure
from normbench.report.inspection import StudyDistances
from normbench.report.page import render_page
from normbench.report.tables import make_number_cells, make_text_cells

_MAX_LEGEND_ENTRIES = 56  # as many as there are styles
_MAX_ANNOTATED_STUDIES = 10
_LAYERS = 8


def save_studies_figure(views: Sequence[StudyDistances], stem: Path) -> None:
    style.save_figure(_draw_studies(views), stem)


def write_report(comparison: BatchComparison, directory: Path) -> Path:
    measures, studies = comparison.tabulate_measures(), comparison.tabulate_studies()
    study_cells = {
        f"{name} ": make_number_cells(studies[name], "{:.6g}".format) for name in studies
    }
    outcome = f" and {comparison.outcome_name}" if comparison.outcome_name else ""
    return render_page(
        "inspection.html",
        directory / "report.html",
        {"measures": _draw_scores(comparison), "ordination": _draw_ordinations(comparison)},
        title=f"Batch effects: {comparison.dataset.batch_column}{outcome}",
        comparison=comparison,
        studies=pd.DataFrame({"study": make_text_cells(studies.index), **study_cells}),
        measures=_make_cells(measures[["method", *HEADINGS]].dropna(axis=1, how="all")),
        references=_make_cells(
            comparison.tabulate_references().fillna({"reference_batch": "(none)"})
        ),
        subset_size=MAX_SUBSET_SIZE,
        version=__version__,
    )


def _make_cells(table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        HEADINGS.get(name, name.replace("_", " ").replace("r2", "R2")): (
            make_number_cells(values, partial(format_measure, name))
            if values.dtype == float
            else make_text_cells(values)
        )
        for name, values in table.items()
    }
    return pd.DataFrame(columns)


def _draw_scores(comparison: BatchComparison) -> Iterator[style.Drawing]:
    if comparison.recommended is None:
        return
    figure = style.make_figure(height=3.8)
    axes = figure.subplots()
    grid = np.linspace(0, 1, 101)
    contours = axes.contour(grid, grid, np.outer(grid, grid), [0.2, 0.4, 0.6, 0.8], colors="0.8")
    axes.clabel(contours, fmt="score %.1f", fontsize=6.5, colors="0.45")
    for index, item in enumerate(comparison.corrections):
        note = " (recommended)" * (item is comparison.recommended)
        note += " (creates effects)" * item.is_overcorrecting
        axes.plot(
            item.measures.removal,
            item.measures.preservation,
            ls="",
            ms=7 if index else 11,
            mew=1.3,
            fillstyle="none",
            label=f" {_shorten_label(item.label)}{note}",  # matplotlib hides a leading underscore
            **style.get_group_style(index),
        )
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.05))
    axes.set(xlabel="Removal of the study effect", ylabel="Preservation of the outcome's effect")
    figure.legend(loc="outside right upper", ncols=1 + len(comparison.corrections) // 22)
    yield "removal-preservation", "Removal against preservation. Top right is best.", figure


def _shorten_label(label: str) -> str:
    return label if len(label) <= 30 else f"...{label[-27:]}"


def _draw_ordinations(comparison: BatchComparison) -> Iterator[style.Drawing]:
    variables = {"study": comparison.dataset.study_labels, "outcome": comparison.outcome}
    for kind, values in variables.items():
        if values is not None:
            name = comparison.outcome_name if kind == "outcome" else "study"
            caption = f"PCoA of the Aitchison distance, by {name}. Each panel has its own axes."
            caption += " R² is measured within studies." * (kind == "outcome")
            yield f"pcoa-{kind}", caption, _draw_panels(comparison.corrections, kind, values)


def _draw_panels(
    corrections: Sequence[Correction], kind: str, values: Floats | Sequence[str]
) -> Figure:
    column_count = min(len(corrections), 3)
    row_count = -(-len(corrections) // column_count)
    levels, codes = np.unique(values, return_inverse=True)
    is_continuous = isinstance(values, np.ndarray)
    height = (2.1 if column_count == 3 else 3.2) * row_count
    figure = _make_figure(height, [] if is_continuous else levels.tolist())
    panels = figure.subplots(row_count, column_count, squeeze=False).ravel()
    for axes, item in zip(panels, corrections, strict=False):
        if is_continuous:
            size = np.clip(150 / np.sqrt(len(codes)), 2, 20)
            points = axes.scatter(*item.coordinates.T, size, values, lw=0, rasterized=True)
        else:
            _draw_samples(axes, item.coordinates, codes, 150)
        _label_axes(axes, item.explained_variance)
        r2 = format_measure("_r2", getattr(item.measures, f"{kind}_r2"))
        axes.set(title=f"{_shorten_label(item.label)}: R² {r2}", xticks=[], yticks=[])
    for axes in panels[len(corrections) :]:
        axes.set_visible(False)
    if is_continuous:
        figure.colorbar(points, ax=panels.tolist(), shrink=1 / row_count, label=kind)
    return figure


def _make_figure(height: float, labels: Sequence[str]) -> Figure:
    """Return a figure with a legend of these groups below `height` inches of panels."""
    labels = [f" {label}" for label in labels[:_MAX_LEGEND_ENTRIES]]
    if not labels:
        return style.make_figure(height=height)
    column_count = min(len(labels), max(1, 100 // (max(map(len, labels)) + 7)))
    figure = style.make_figure(height=height + 0.2 * -(-len(labels) // column_count))
    handles = [Line2D([], [], ls="", ms=5, **style.get_group_style(i)) for i in range(len(labels))]
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count, handletextpad=0)
    return figure


@style.apply_style()
def _draw_studies(views: Sequence[StudyDistances]) -> Figure:
    labels = [f"{number} {name}" for number, name in enumerate(views[0].studies, 1)]
    figure = _make_figure(3.3 * len(views), labels)
    for (left, right), view in zip(
        figure.subplots(len(views), 2, squeeze=False), views, strict=True
    ):
        _draw_samples(left, view.coordinates, view.codes, 250)
        _label_axes(left, view.explained_variance)
        test = view.test and f"\nPERMANOVA R² = {view.test.r2:.2%}, p = {view.test.p_value:.3f}"
        left.set_title(view.title + (test or ""))
        _draw_means(right, view)
    return figure


def _draw_samples(axes: Axes, coordinates: Floats, codes: Indices, scale: float) -> None:
    """Draw in interleaved layers, so that the last group does not hide the others."""
    size = np.clip(scale / np.sqrt(len(codes)), 2, 20)
    layer_count = _LAYERS if codes.max() < _MAX_LEGEND_ENTRIES and len(codes) > 100 else 1
    for layer in range(layer_count):
        for code in range(codes.max() + 1):
            x, y = coordinates[codes == code][layer::layer_count].T
            options: dict[str, Any] = style.get_group_style(code) | {
                "ms": size**0.5,
                "mew": 0,
                "alpha": 0.8,
            }
            axes.plot(x, y, ls="", rasterized=len(codes) > 500, **options)


def _label_axes(axes: Axes, explained_variance: Floats) -> None:
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_xlabel(f"PCoA 1 ({explained_variance[0]:.1%})")
    axes.set_ylabel(f"PCoA 2 ({explained_variance[1]:.1%})")


def _draw_means(axes: Axes, view: StudyDistances) -> None:
    count = len(view.studies)
    image = axes.imshow(view.mean_distances, extent=(0.5, count + 0.5, count + 0.5, 0.5))
    axes.set(title="Mean distance", xlabel="study", ylabel="study", facecolor=style.MISSING)
    axes.spines[:].set_visible(False)
    ticks = range(1, count + 1, -(-count // 15))
    axes.set(xticks=ticks, yticks=ticks)
    axes.figure.colorbar(image, ax=axes, shrink=0.8)
    if count > _MAX_ANNOTATED_STUDIES:
        return
    low, high = image.get_clim()
    for (row, column), mean in np.ndenumerate(view.mean_distances):
        if not np.isnan(mean):
            colour = "black" if mean > low + 0.55 * (high - low) else "white"
            text = f"{mean:.2f}" if mean < 10 else f"{mean:.0f}"
            axes.text(column + 1, row + 1, text, ha="center", va="center", size=6.5, color=colour)
