"""Figures of a cohort run's recommended candidate: ROC curves, calibration, taxa and controls."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from normbench.data.table import Floats
from normbench.evaluation.controls import (
    NULL_CONTROLS,
    get_scores_by_study,
)
from normbench.evaluation.importance import average_by_study, summarize_importances
from normbench.evaluation.outcomes import (
    CHANCE,
    get_outcome_type,
    get_signal_metric,
    list_score_columns,
)
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.score_matrix import average_present
from normbench.report import style
from normbench.report.formatting import format_control, format_label, format_signal_metric
from normbench.report.heatmaps import measure_max_width
from normbench.report.rank_plots import make_row_axes
from normbench.report.style import Drawing
from normbench.store.reader import Run

MAX_STUDY_COUNT = 30
TOP_TAXON_COUNT = 15
_LABEL_SIZE = 7
_GREY = "#777777"

SeriesDrawer = Callable[[Axes, pd.DataFrame, float, float, str], str]
"""Draws predictions from a panel's left and bottom in a colour, and returns their score's text."""


def draw_performance(run: Run, recommendation: Recommendation) -> Iterator[Drawing]:
    """The recommended candidate beside the baseline."""
    predictions = run.read_table("predictions")
    if predictions is None or recommendation.recommended is None:
        return
    colours = {str(recommendation.baseline): _GREY, recommendation.recommended: style.COLOURS[0]}
    rows = predictions[predictions["method"].isin(colours)]
    rows = rows[rows["iteration"] == rows["iteration"].min()]
    kind, subject = get_outcome_type(run), ""
    if kind == "continuous":
        yield _draw_predicted_values(run, rows, colours)
        yield from _draw_transfer(run, colours)
        return
    series = colours
    if kind == "multiclass":
        rows, series = _split_classes(run, rows[rows["method"] == recommendation.recommended])
        subject = f" Each class is set against the rest, for {recommendation.recommended}."
    yield _draw_roc_curves(run, rows, series, subject)
    yield from _draw_transfer(run, colours)
    yield _draw_calibration(rows, series, subject)


def _split_classes(run: Run, rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """One binary problem for each class, with its name as the `method`; and their colours."""
    levels = run.manifest.details["levels"][: len(style.COLOURS)]
    parts = [
        rows.assign(method=level, label=(rows["label"] == index) * 1.0, score=rows[column])
        for index, (level, column) in enumerate(zip(levels, list_score_columns(run), strict=False))
    ]
    return pd.concat(parts, ignore_index=True), dict(zip(levels, style.COLOURS, strict=False))


def compute_roc_curve(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates. Tied scores give a diagonal.

    >>> x, y = compute_roc_curve(np.array([0, 1, 0, 1]), np.array([0.1, 0.4, 0.4, 0.9]))
    >>> x.tolist(), y.tolist()
    ([0.0, 0.0, 0.5, 1.0], [0.0, 0.5, 1.0, 1.0])
    """
    _, level = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.bincount(level, w).cumsum()) for w in (1 - labels, labels))
    return false / false[-1], true / true[-1]


def _get_chance(run: Run) -> float:
    return CHANCE[str(get_signal_metric(run))]


def _average_scores(run: Run) -> pd.DataFrame:
    """The signal metric, test studies x candidates."""
    scores = pd.DataFrame(run.get_summary_matrix(str(get_signal_metric(run))), columns=run.methods)
    return scores.groupby(run.conditions["test"].to_numpy(str), sort=False).mean()


def _add_legend(figure: style.Figure, colours: dict[str, str]) -> None:
    handles = [Line2D([], [], color=c, label=format_label(name)) for name, c in colours.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)


def _describe_study_limit(count: int) -> str:
    return f" Only the first {MAX_STUDY_COUNT} studies are drawn." * (count > MAX_STUDY_COUNT)


def _draw_panels(
    rows: pd.DataFrame, colours: dict[str, str], draw_series: SeriesDrawer, limits: Sequence[float]
) -> style.Figure:
    """A unit square for each study, all on one Axes: separate ones take seconds to lay out."""
    studies = list(rows.groupby("test", observed=True, sort=False))[:MAX_STUDY_COUNT]
    row_count = -(-len(studies) // 5)
    column_count = -(-len(studies) // row_count)
    size = min(2.2, (style.PAGE_WIDTH - 0.5) / column_count)
    figure = style.make_figure(max(4.5, 0.5 + size * column_count), 0.5 + 1.15 * size * row_count)
    axes = figure.add_subplot(aspect="equal")
    axes.set_axis_off()
    axes.set(xlim=(-0.2, 1.25 * column_count - 0.15), ylim=(1.3 - 1.5 * row_count, 1.25))
    for index, (study, of_study) in enumerate(studies):
        left, bottom = 1.25 * (index % column_count), -1.5 * (index // column_count)
        _draw_unit_frame(axes, left, bottom, format_label(str(study)), limits)
        for line, (label, colour) in enumerate(colours.items()):
            text = draw_series(axes, of_study[of_study["method"] == label], left, bottom, colour)
            y = bottom + 0.05 + 0.12 * line
            axes.text(left + 0.98, y, text, ha="right", color=colour, size=_LABEL_SIZE)
    _add_legend(figure, colours)
    return figure


def _draw_unit_frame(
    axes: Axes, left: float, bottom: float, title: str, limits: Sequence[float]
) -> None:
    axes.plot(left + np.array([0, 0, 1]), bottom + np.array([1, 0, 0]), color="black", lw=0.7)
    axes.plot([left, left + 1], [bottom, bottom + 1], color="#BBBBBB", lw=0.6, ls=":")
    axes.text(left + 0.5, bottom + 1.05, fill(title, 22), ha="center", size=_LABEL_SIZE)
    low, high = (f"{limit:.3g}" for limit in limits)
    for text, x, y in ((low, -0.02, -0.1), (high, 1.02, -0.1), (high, -0.02, 0.96)):
        axes.text(left + x, bottom + y, text, ha="right", size=6)


def _describe_panels(run: Run) -> str:
    count = run.conditions["test"].nunique()
    notes = {
        " Each training study is drawn, and the number is their mean.": len(run.conditions) > count,
        " Only the first iteration is drawn.": run.manifest.iterations > 1,
    }
    return "".join(note for note in notes if notes[note]) + _describe_study_limit(count)


def _draw_roc_curves(run: Run, rows: pd.DataFrame, colours: dict[str, str], note: str) -> Drawing:
    def draw_curves(axes: Axes, own: pd.DataFrame, left: float, bottom: float, colour: str) -> str:
        fits = [fit for _, fit in own.groupby("train", observed=True) if fit["label"].nunique() > 1]
        curves = [compute_roc_curve(*fit[["label", "score"]].to_numpy().T) for fit in fits]
        for x, y in curves:
            axes.plot(left + x, bottom + y, color=colour, lw=1.2 if len(curves) < 2 else 0.6)
        return f"AUC {np.mean([np.trapezoid(y, x) for x, y in curves]):.2f}" if curves else ""

    figure = _draw_panels(rows, colours, draw_curves, (0, 1))
    figure.supxlabel("1 - specificity", fontsize="medium")
    figure.supylabel("sensitivity", fontsize="medium")
    caption = "ROC curves in each test study, from samples that the model was not trained on."
    return "roc", caption + note + _describe_panels(run), figure


def _draw_predicted_values(run: Run, rows: pd.DataFrame, colours: dict[str, str]) -> Drawing:
    values = rows[["label", "score"]].to_numpy()
    low, high = values.min(), values.max()

    def draw_points(axes: Axes, own: pd.DataFrame, left: float, bottom: float, colour: str) -> str:
        x, y = (own[["label", "score"]].to_numpy().T - low) / (high - low)
        axes.scatter(left + x, bottom + y, 4, colour, alpha=0.6, lw=0, rasterized=True)
        fits = own.groupby("train", observed=True)[["label", "score"]].corr("spearman")
        return f"\N{GREEK SMALL LETTER RHO} {fits['score'].iloc[::2].mean():z.2f}"

    figure = _draw_panels(rows, colours, draw_points, (low, high))
    outcome = format_label(run.manifest.details.get("outcome", "value"))
    figure.supxlabel(f"observed {outcome}", fontsize="medium")
    figure.supylabel("predicted", fontsize="medium")
    caption = (
        "Predicted against observed values in each test study, from samples that the model was not "
        "trained on, with Spearman's correlation. The diagonal is a perfect fit. "
        "Predictions from a weak signal stay near the training mean."
    )
    return "predictions", caption + _describe_panels(run), figure


def _draw_transfer(run: Run, colours: dict[str, str]) -> Iterator[Drawing]:
    within, across = get_scores_by_study(run, "within"), _average_scores(run)
    if not (labels := [label for label in colours if label in within]):
        return
    studies = list(across.index[:MAX_STUDY_COUNT])
    figure, axes = make_row_axes(studies, 0.12 + 0.11 * len(labels))
    axes.axvline(_get_chance(run), color="black", linewidth=0.8)
    for index, label in enumerate(labels):
        y = np.arange(len(studies)) + 0.32 * (index - (len(labels) - 1) / 2)
        inside, outside = within[label].reindex(studies), across.loc[studies, label]
        colour, name = colours[label], format_label(label)
        axes.hlines(y, inside, outside, color=colour, linewidth=0.8)
        axes.plot(outside, y, "o", color=colour, ms=4.5, label=f"{name}, across studies")
        axes.plot(inside, y, "o", color=colour, ms=4.5, mfc="white", label=f"{name}, within")
    axes.set_xlabel(format_signal_metric(run))
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "Each study's score when the model is trained on other studies (filled) and when it is "
        "cross-validated within that study (open). A much higher score within a study is signal "
        "that does not transfer, or confounding in that study."
    )
    yield "within-study", caption + _describe_study_limit(len(across)), figure


def _draw_calibration(rows: pd.DataFrame, colours: dict[str, str], note: str) -> Drawing:
    figure = style.make_figure(6.0, 3.2)
    pooled, by_study = figure.subplots(1, 2)
    for label, colour in colours.items():
        own = rows[rows["method"] == label]
        bin_count = int(np.clip(own["sample"].nunique() // 25, 2, 10))
        bins = np.ceil(own["score"].rank(pct=True) * bin_count)
        for axes, groups, line in ((pooled, bins, "-"), (by_study, own["test"], "none")):
            means = own.groupby(groups, observed=True)[["score", "label"]].mean()
            axes.plot(means["score"], means["label"], "o", color=colour, ms=4, ls=line, lw=1)
    for axes, title in ((pooled, "By quantile of the score"), (by_study, "By test study")):
        axes.plot([0, 1], [0, 1], color="#BBBBBB", lw=0.8, ls=":", zorder=0)
        axes.set(title=title, xlabel="mean score", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    pooled.set_ylabel("observed proportion")
    _add_legend(figure, colours)
    caption = (
        "Calibration of the held-out scores. On the diagonal, a score equals the observed "
        "proportion. Off it, scores may still rank samples well but are not probabilities."
    )
    return "calibration", caption + note, figure


def draw_top_taxa(run: Run) -> Iterator[Drawing]:
    table = run.read_table("importance")
    if table is None or table.empty:
        return
    top = summarize_importances(table).head(TOP_TAXON_COUNT).query("importance > 0")
    if top.empty:
        return
    name, chance = format_signal_metric(run), _get_chance(run)
    label, total = table["method"].iloc[0], int(top["studies"].iloc[0])
    effects = average_by_study(table, "taxon", "effect")[top["taxon"]].T.iloc[:, :MAX_STUDY_COUNT]
    studies, rows = [format_label(study) for study in effects], np.arange(len(effects))
    # The last two ranks identify a lineage.
    taxa = [
        format_label(";".join(taxon.replace("|", ";").split(";")[-2:])) for taxon in effects.index
    ]
    grid_width = max(0.24 * len(studies), 0.8)
    width = measure_max_width(taxa, 8) + grid_width + 3.4
    figure = style.make_figure(width, 0.4 + measure_max_width(studies, 8) + 0.2 * max(len(rows), 8))
    bars, grid = figure.subplots(1, 2, sharey=True, width_ratios=[1.8, grid_width])
    bars.barh(rows, top["importance"], 0.7, color=_GREY)
    bars.set_yticks(rows, taxa)
    bars.set(xlabel=f"loss in {name} when permuted", ylim=(len(rows) - 0.5, -0.5))
    bars.locator_params("x", nbins=4)
    limit = max(0.1, np.nanmax(np.abs(effects.to_numpy()), initial=0))
    colours = {"cmap": style.DIVERGING, "vmin": chance - limit, "vmax": chance + limit}
    mesh = grid.pcolormesh(
        np.arange(len(studies) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        effects + chance,
        **colours,
    )
    for row, column in np.argwhere(np.abs(effects.to_numpy()) > 0):
        effect = effects.iloc[row, column]
        colour = "white" if abs(effect) > 0.55 * limit else "black"
        sign = "+" if effect > 0 else "\N{MINUS SIGN}"
        grid.text(
            column, row, sign, ha="center", va="center_baseline", color=colour, size=_LABEL_SIZE
        )
    for row, count in enumerate(top["agreeing_studies"]):
        grid.text(
            len(studies) - 0.3, row, f"{count}/{total}", va="center_baseline", size=_LABEL_SIZE
        )
    grid.set_xticks(range(len(studies)), studies, rotation=90)
    for axes in (bars, grid):
        axes.tick_params(axis="y", length=0)
    figure.colorbar(
        mesh, ax=grid, shrink=0.7, pad=0.12 / grid_width, label=f"{name} of the taxon alone"
    )
    caption = (
        f"The most important taxa of {label}: the mean loss in held-out {name} when each is "
        f"permuted, and its direction in each test study (+ is higher {_describe_direction(run)}), "
        "with the number of studies that agree with the mean direction. Correlated taxa mask each "
        "other's importance."
    )
    yield "top-taxa", caption + _describe_study_limit(total), figure


def _describe_direction(run: Run) -> str:
    kind = get_outcome_type(run)
    if kind == "multiclass":
        return f"outside {run.manifest.details['levels'][0]}"
    return "in cases" if kind == "binary" else "at higher values of the outcome"


def draw_controls(run: Run, recommendation: Recommendation) -> Iterator[Drawing]:
    if (label := recommendation.recommended) is None:
        return
    series = {
        format_control(name, method): scores
        for name in NULL_CONTROLS
        for method, scores in get_scores_by_study(run, name).items()
    }
    if not series:
        return
    series = {label: _average_scores(run)[label]} | series
    figure, axes = make_row_axes(list(series), 0.26)
    axes.axvline(_get_chance(run), color="black", linewidth=0.8)
    for row, scores in enumerate(series.values()):
        colour = _GREY if row else style.COLOURS[0]
        axes.plot(scores, np.full(len(scores), row), "o", color=colour, ms=4, alpha=0.6, mew=0)
        axes.plot(average_present(scores.to_numpy(), 0), row, "|", color="black", ms=13, mew=1.8)
    axes.set_xlabel(format_signal_metric(run))
    caption = (
        "The recommended candidate and the controls, on the same splits. A point is a test study, "
        "a bar the mean, and the vertical line chance."
    )
    yield "controls", caption, figure
