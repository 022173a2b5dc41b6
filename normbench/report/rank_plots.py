"""Figures that compare the methods: gains over the baseline, ranks, critical difference."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from normbench.evaluation.ranking import run_friedman_test
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.score_matrix import ScoreMatrix
from normbench.formatting import format_count
from normbench.report import style
from normbench.report.formatting import (
    MAX_METHOD_COUNT,
    describe_friedman_test,
    describe_truncation,
    format_error_rate,
    format_label,
    format_metric,
    format_score_name,
    group_by_family,
)
from normbench.report.heatmaps import measure_max_width
from normbench.report.style import Drawing

ROW_HEIGHT = 0.17
"""Inches for one method."""
MIN_BOX_SIZE = 8
"""The quartiles of fewer values mean little, and the heatmap shows each one."""


def make_row_axes(labels: Sequence[str], row_height: float = ROW_HEIGHT) -> tuple[Figure, Axes]:
    figure = style.make_figure(height=0.9 + row_height * max(len(labels), 3))
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), [format_label(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#E8E8E8")
    axes.set_axisbelow(True)
    return figure, axes


def draw_gains(recommendation: Recommendation) -> Iterator[Drawing]:
    matrix, baseline = recommendation.scores, recommendation.baseline
    if matrix is None or recommendation.ci_low is None or recommendation.has_signal is False:
        return
    table = recommendation.candidates.head(MAX_METHOD_COUNT)
    figure, axes = make_row_axes(list(table.index))
    axes.axvline(0, color="black", linewidth=0.8)
    rows, eligible, significant = np.arange(len(table)), table["eligible"], table["significant"]
    kinds = {
        "expected gain; significantly better": (significant, style.COLOURS[5]),
        "expected gain": (eligible & ~significant, style.COLOURS[0]),
        f"{format_error_rate(matrix)} too high": (~eligible, style.COLOURS[7]),
    }
    for kind, (mask, colour) in kinds.items():
        if len(part := table[mask]):
            axes.hlines(rows[mask], part["ci_low"], part["ci_high"], color=colour, linewidth=1.3)
            axes.plot(part["expected_gain"], rows[mask], "o", color=colour, ms=4, label=kind)
    axes.plot(table["observed_gain"], rows, "x", color="black", ms=3.5, mew=0.7, label="observed")
    for tick, label in zip(axes.get_yticklabels(), table.index, strict=True):
        tick.set_fontweight("bold" if label == recommendation.recommended else "normal")
    name = format_score_name(matrix)
    axes.set_xlabel(f"gain in {name} over {format_label(str(baseline))} (right is better)")
    figure.legend(loc="outside upper center", ncols=4)
    caption = (
        f"Each candidate's expected gain in {name} over {baseline} with its 95% CI, and the "
        "observed gain. The recommended candidate is in bold. Significance is by a one-sided test "
        "that is adjusted for all the comparisons and uses no prior, so the CIs may differ."
    )
    yield "gains", caption + describe_truncation(len(table), len(matrix.labels)), figure


def draw_rank_boxes(matrix: ScoreMatrix) -> Iterator[Drawing]:
    if len(matrix.methods) < 2 or len(matrix.conditions) < MIN_BOX_SIZE:
        return
    order = np.argsort(matrix.ranks.mean(axis=0), kind="stable")[:MAX_METHOD_COUNT]
    labels, ranks = [matrix.labels[index] for index in order], matrix.ranks[:, order]
    figure, axes = make_row_axes(labels)
    rows = np.arange(len(labels))
    minimum, lower, median, upper, maximum = np.quantile(ranks, [0, 0.25, 0.5, 0.75, 1], axis=0)
    axes.hlines(rows, minimum, maximum, color="#555555", linewidth=0.7, zorder=1)
    legend = []
    for index, (family, members) in enumerate(group_by_family(matrix.run).items()):
        if (own := np.isin(labels, members)).any():
            properties = {
                "facecolor": style.get_group_style(index)["color"],
                "alpha": 1,
                "linewidth": 0,
            }
            axes.barh(rows[own], (upper - lower)[own], 0.65, lower[own], **properties)
            legend.append(Patch(label=family, **properties))
    axes.vlines(median, rows - 0.38, rows + 0.38, color="black", linewidth=1.3)
    axes.plot(ranks.mean(axis=0), rows, "D", markersize=3.5, color="black", mfc="white", mew=0.6)
    axes.set_xlim(0.5, len(matrix.methods) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    name = format_metric(matrix.metric.name)
    axes.set_xlabel(f"rank on {name} (1 is best)")
    figure.legend(handles=legend, loc="outside upper center", ncols=min(len(legend), 5))
    caption = (
        f"Ranks on {name} over {format_count(len(ranks), 'condition')}. Boxes span the "
        "quartiles and whiskers the range; a bar is the median, a diamond the mean."
    )
    caption += describe_truncation(len(labels), len(matrix.methods))
    yield f"ranks-{matrix.metric.name}", caption, figure


def draw_critical_difference(matrix: ScoreMatrix) -> Iterator[Drawing]:
    test = run_friedman_test(matrix)
    if test is None or len(test.mean_ranks) > MAX_METHOD_COUNT:
        return
    labels = sorted(test.mean_ranks, key=test.mean_ranks.__getitem__)
    ranks = np.array([test.mean_ranks[label] for label in labels])
    groups = find_cliques(ranks, test.critical_difference)
    count, half = len(labels), -(-len(labels) // 2)
    first_line = 0.2 + 0.07 * len(groups)  # y is in inches below the axis
    depth, headroom = first_line + ROW_HEIGHT * half, 0.55
    names = [
        f"{format_label(label)} ({rank:.1f})" for label, rank in zip(labels, ranks, strict=True)
    ]
    side = measure_max_width(names, 8) + 0.2
    width = max(style.PAGE_WIDTH, 2 * side + 3)

    figure = Figure(figsize=(width, depth + headroom))
    axes = figure.add_axes((side / width, 0, 1 - 2 * side / width, depth / (depth + headroom)))
    axes.set(xlim=(1, count), ylim=(depth, 0), yticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.xaxis.tick_top()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    overhang = 0.02 * (count - 1)
    for index, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        on_left = index < half
        y = first_line + ROW_HEIGHT * (index if on_left else count - 1 - index)
        x = 1 - overhang if on_left else count + overhang
        axes.plot([rank, rank, x], [0, y, y], color="#555555", linewidth=0.6, clip_on=False)
        axes.text(x, y, f" {name} ", ha="right" if on_left else "left", va="center_baseline")
    bar: dict[str, Any] = {"color": style.COLOURS[0], "linewidth": 2.5, "clip_on": False}
    for level, ends in enumerate(groups):
        axes.plot(ranks[list(ends)], [0.1 + 0.07 * level] * 2, **bar)
    axes.plot([1, 1 + test.critical_difference], [-0.3, -0.3], solid_capstyle="butt", **bar)
    axes.text(1, -0.38, f"critical difference: {test.critical_difference:.2f} ranks")
    caption = (
        f"Mean ranks on {format_metric(matrix.metric.name)} (1 is best). A bar joins methods that "
        f"are closer than the critical difference. {describe_friedman_test(matrix.run, test)}"
    )
    yield "critical-difference", caption, figure


def find_cliques(ranks: np.ndarray, distance: float) -> list[tuple[int, int]]:
    """The first and last index of each longest run of sorted ranks within this distance.

    >>> find_cliques(np.array([1.0, 1.5, 2.4, 4.0]), 1)
    [(0, 1), (1, 2)]
    """
    reach = np.searchsorted(ranks, ranks + distance, side="right") - 1
    return [
        (first, int(last))
        for first, last in enumerate(reach)
        if last > first and (first == 0 or last > reach[first - 1])
    ]
