"""One panel per method, from a compositional run's first iteration: PCoA plots and factors."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from normbench.report.style import PAGE_WIDTH, Drawing, apply_style, get_group_style, make_figure
from normbench.store.reader import Run

MAX_CONDITIONS = 12
_COLUMNS = 4
_DOTS: dict[str, Any] = {"s": 5, "linewidths": 0, "alpha": 0.8, "rasterized": True}

Panel = Callable[[Axes, str, pd.DataFrame], None]


def draw_panels(run: Run) -> Iterator[Drawing]:
    """The panels of the tasks `ordination` and `factors`; nothing for other tasks."""
    draw = {"ordination": _draw_ordinations, "factors": _draw_factors}.get(run.manifest.task)
    points = run.read_table(run.manifest.task) if draw else None
    if draw is None or points is None or points.empty:
        return
    condition, _ = run.locate_rows(points)
    numbers = np.unique(condition[condition >= 0])
    cut = f" Only the first {MAX_CONDITIONS} conditions are drawn."
    for number in numbers[:MAX_CONDITIONS]:
        labels = run.conditions.iloc[number]
        where = ", ".join(f"{key} {value}" for key, value in labels.items())
        for stem, caption, drawn in draw(run, number, points[condition == number]):
            note = cut if len(numbers) > MAX_CONDITIONS else ""
            yield f"{stem}_{number + 1}", f"{caption} Iteration 1 of {where}.{note}", drawn


def _draw_ordinations(run: Run, condition: int, points: pd.DataFrame) -> Iterator[Drawing]:
    metrics = run.read_table("metrics")
    if metrics is None:
        return
    first = metrics[(run.locate_rows(metrics)[0] == condition) & (metrics["iteration"] == 1)]
    scores = first.set_index(["method", "metric"])["value"].to_dict()
    colourings = {"y": "group" if points["y"].nunique() <= 2 else "y", "depth": "depth"}
    if points["covariate"].notna().all():
        colourings["covariate"] = "covariate"
    for column, name in colourings.items():
        caption = (
            f"PCoA after each method, coloured by {name}. Above a panel is the proportion of the "
            "variance that each variable explains; on its axes, theirs."
        )
        yield f"ordination_{name}", caption, _plot_ordination(points, scores, column, name)


@apply_style()
def _plot_ordination(
    points: pd.DataFrame, scores: Mapping[Any, float], column: str, name: str
) -> Figure:
    scale = (LogNorm if column == "depth" else Normalize)(*points[column].agg(["min", "max"]))

    def draw_panel(axes: Axes, method: str, rows: pd.DataFrame) -> None:
        if name == "group":
            _scatter_groups(axes, rows["axis1"], rows["axis2"], rows["y"])
        else:
            axes.scatter(rows["axis1"], rows["axis2"], c=rows[column], norm=scale, **_DOTS)
        explained = [
            f"{term} {scores[method, f'{term}_r2']:.1%}"
            for term in ("group", "depth", "covariate")
            if (method, f"{term}_r2") in scores
        ]
        _set_title(axes, method, ", ".join(explained))
        across, up = (scores.get((method, f"axis{k}_share"), np.nan) for k in (1, 2))
        axes.set(xlabel=f"PCo 1 ({across:.1%})", ylabel=f"PCo 2 ({up:.1%})", xticks=[], yticks=[])

    drawn = _make_panels(points, draw_panel)
    if name == "group":
        _add_group_legend(drawn)
    else:
        drawn.colorbar(drawn.axes[0].collections[0], ax=drawn.axes, label=name, shrink=0.6)
    return drawn


def _draw_factors(run: Run, condition: int, points: pd.DataFrame) -> Iterator[Drawing]:
    caption = (
        "Each sample's size factor, scaled to the mean true fraction, against its true fraction. "
        "A method is biased where the two groups lie apart."
    )
    if "fraction_value" in points:  # `fraction` is then a condition column
        points = points.assign(fraction=points["fraction_value"])
    yield "factors", caption, _plot_factors(points)


@apply_style()
def _plot_factors(points: pd.DataFrame) -> Figure:
    drawn = _make_panels(points, partial(_draw_factor_panel, low=points["fraction"].min()))
    drawn.supxlabel("true fraction", fontsize="medium")
    drawn.supylabel("estimated fraction", fontsize="medium")
    _add_group_legend(drawn)
    return drawn


def _draw_factor_panel(axes: Axes, method: str, rows: pd.DataFrame, low: float) -> None:
    _scatter_groups(axes, rows["fraction"], rows["estimate"], rows["group"])
    axes.axline((low, low), slope=1, color="black", linewidth=0.6)
    _set_title(axes, method)


def _make_panels(points: pd.DataFrame, panel: Panel) -> Figure:
    methods = list(points.groupby("method", observed=True, sort=False))
    columns = min(_COLUMNS, len(methods))
    rows = -(-len(methods) // columns)
    drawn = make_figure(PAGE_WIDTH * (columns + 1) / (_COLUMNS + 1), 0.5 + 1.9 * rows)
    for number, (method, of_method) in enumerate(methods, start=1):
        panel(drawn.add_subplot(rows, columns, number), str(method), of_method)
    return drawn


def _set_title(axes: Axes, *lines: str) -> None:
    axes.set_title("\n".join(fill(line, 30) for line in lines), fontsize=7)


def _scatter_groups(axes: Axes, x: pd.Series, y: pd.Series, groups: pd.Series) -> None:
    for group in (1, 2):
        style = get_group_style(group - 1) | _DOTS
        axes.scatter(x[groups == group], y[groups == group], label=f"group {group}", **style)


def _add_group_legend(drawn: Figure) -> None:
    handles = drawn.axes[0].get_legend_handles_labels()
    drawn.legend(*handles, loc="outside upper center", ncols=2, markerscale=2)
