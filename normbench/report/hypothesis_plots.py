"""The figures of `test differential --report`."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from normbench.data.table import Floats
from normbench.report import style
from normbench.report.formatting import format_label
from normbench.report.hypothesis import Contrast
from normbench.report.rank_plots import make_row_axes
from normbench.report.style import Drawing

_PANEL_COUNT = 9
_LABEL_COUNT = 9
_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "no": ("not significant", {"color": "#BBBBBB"}),
    "yes": ("significant", {"color": style.COLOURS[0]}),
    "with shift": (
        "significant only with the shift",
        {"color": style.COLOURS[1], "marker": "s"},
    ),
    "not by thinned_lm": (
        "significant, but not by thinned_lm",
        {"color": style.COLOURS[1], "marker": "s"},
    ),
}


def classify_taxa(table: pd.DataFrame) -> np.ndarray:
    """Say whether each taxon is significant, with any reservation."""
    flags = [table.get(name, False) for name in ("depends_on_shift", "unsupported", "significant")]
    return np.select(flags, ["with shift", "not by thinned_lm", "yes"], "no")


def draw_taxa(contrast: Contrast, suffix: str) -> Iterator[Drawing]:
    top_count = min(contrast.table["statistic"].notna().sum(), _PANEL_COUNT)
    if not top_count:
        return
    caption = f"Each taxon's effect ({contrast.test.name}). Numbers mark the top discoveries."
    if np.isinf(contrast.table["effect"]).any():
        caption += " Infinite effects are drawn at the edge."
    yield f"volcano{suffix}", caption, _draw_volcano(contrast)
    top = contrast.table.head(top_count)
    if contrast.studies:
        caption = (
            f"The top taxa's {contrast.test.effect_label} in each study (±1.96 SE), and the "
            "random-effects estimate with its 95% CI. A study without the taxon has no estimate."
        )
        yield f"forest{suffix}", caption, _draw_forests(contrast, top)
    elif "standard_error" in top:
        caption = "The top taxa's effects, with 95% CIs that are not adjusted for their selection."
        yield f"forest{suffix}", caption, _draw_intervals(contrast, top)
    caption = f"The top taxa's {_describe_values(contrast)}, not adjusted for covariates or strata."
    yield f"abundance{suffix}", caption, _draw_abundances(contrast, top)


def draw_samples(contrast: Contrast, suffix: str) -> Iterator[Drawing]:
    figure = style.make_figure(height=2.6)
    depth, richness = (variable.values for variable in contrast.variables[:2])
    depth = np.log10(depth)
    first, second, third = figure.subplots(1, 3)
    _plot_by_outcome(first, depth, contrast)
    first.set_ylabel("log10 depth")
    _plot_by_outcome(second, richness, contrast)
    second.set_ylabel("richness (taxa present)")
    for code, level in enumerate(contrast.outcome.levels or [""]):
        units = contrast.design.outcome == code if level else slice(None)
        third.scatter(
            depth[units],
            richness[units],
            5,
            alpha=0.5,
            linewidths=0,
            rasterized=True,
            **style.get_group_style(code),
        )
    third.set(xlabel="log10 depth", ylabel="richness")
    caption = (
        "Depth and richness. Either can cause false discoveries if it varies with the outcome."
    )
    yield f"diagnostics{suffix}", caption, figure


def _describe_values(contrast: Contrast) -> str:
    if contrast.test.takes != "counts":
        return f"values after {contrast.method.label}"
    return "relative abundance" + (" after the shift" if contrast.details.get("shift") else "")


def _format_effect_label(contrast: Contrast) -> str:
    label = contrast.test.effect_label
    if contrast.test.name in ("welch", "wilcoxon"):
        label = (
            "log2 fold change" if "log2_fold_change" in contrast.table else "difference of means"
        )
    return f"{label}; positive is up {format_label(contrast.direction)}"


def _draw_volcano(contrast: Contrast) -> Figure:
    table, figure = contrast.table, style.make_figure(height=3.8)
    axes, has_p_values = figure.add_subplot(), table["p_value"].notna().any()
    heights = -np.log10(table["p_value"].clip(1e-300)) if has_p_values else abs(table["statistic"])
    finite = table["effect"][np.isfinite(table["effect"])]
    effects = table["effect"].clip(min(finite, default=0) - 1, max(finite, default=0) + 1)
    classes = classify_taxa(table)
    for name, (label, marker) in _CLASSES.items():
        if (rows := classes == name).any():
            options = {"linewidths": 0, "rasterized": len(table) > 2000, **marker}
            axes.scatter(
                effects[rows], heights[rows], 14, label=f"{label} ({rows.sum()})", **options
            )
    for index, taxon in table.loc[table["significant"], "taxon"].head(_LABEL_COUNT).items():
        point = effects[index], heights[index]
        axes.annotate(str(index + 1), point, (3, 1), textcoords="offset points", fontsize=7)
        axes.plot([], [], " ", label=f"{index + 1}  {format_label(taxon)}")
    axes.axvline(0, color="black", linewidth=0.6, zorder=0)
    axes.set(
        xlabel=_format_effect_label(contrast), ylabel="-log10 p" if has_p_values else "|statistic|"
    )
    figure.legend(loc="outside right upper", handletextpad=0.2, fontsize=7)
    return figure


def _make_panels(
    top: pd.DataFrame, height: float, share_y: bool = False
) -> tuple[Figure, list[Axes]]:
    """Make one titled panel for each taxon."""
    row_count = -(-len(top) // 3)
    figure = style.make_figure(height=0.3 + height * row_count)
    panels = list(figure.subplots(row_count, 3, sharey=share_y, squeeze=False).flat)
    for axes in panels[len(top) :]:
        axes.remove()
    for axes, taxon, q_value in zip(panels, top["taxon"], top["q_value"], strict=False):
        suffix = "" if np.isnan(q_value) else f"\nq = {q_value:.2g}"
        axes.set_title(format_label(taxon) + suffix, fontsize=7)
    return figure, panels[: len(top)]


def _draw_forests(contrast: Contrast, top: pd.DataFrame) -> Figure:
    studies = contrast.studies
    figure, panels = _make_panels(top, 0.8 + 0.12 * (len(studies) + 1), share_y=True)
    for axes, (_, row) in zip(panels, top.iterrows(), strict=True):
        effects, errors = (
            np.array([row[f"{name}_{study}"] for study in studies])
            for name in ("effect", "standard_error")
        )
        axes.errorbar(effects, range(len(studies)), xerr=1.96 * errors, fmt="o", ms=3, lw=0.8)
        margin = row["pooled_ci_high"] - row["pooled_effect"]
        axes.errorbar(row["pooled_effect"], len(studies), xerr=margin, fmt="kD", ms=4, lw=1.5)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.tick_params(labelsize=7)
        if not np.isnan(row["i2"]):
            axes.set_title(f"{axes.get_title()}, I² = {row['i2']:.0%}", fontsize=7)
    panels[0].set_yticks(range(len(studies) + 1), [*map(format_label, studies), "pooled"])
    panels[0].set_ylim(len(studies) + 0.7, -0.7)
    figure.supxlabel(_format_effect_label(contrast), fontsize=8)
    return figure


def _draw_intervals(contrast: Contrast, top: pd.DataFrame) -> Figure:
    figure, axes = make_row_axes(list(top["taxon"]))
    degrees_of_freedom = -np.diff(contrast.design.build_matrix().shape).item()
    margins = stdtrit(degrees_of_freedom, 0.975) * top["standard_error"]
    axes.errorbar(top["effect"], range(len(top)), xerr=margins, fmt="o", ms=4, lw=1)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_xlabel(_format_effect_label(contrast))
    return figure


def _draw_abundances(contrast: Contrast, top: pd.DataFrame) -> Figure:
    figure, panels = _make_panels(top, 1.9)
    is_logarithmic = contrast.method.gives in ("counts", "scaled")
    for axes, values in zip(panels, contrast.abundances, strict=False):
        if is_logarithmic and (positive := values[values > 0]).size:
            # Zeros are drawn in a row of their own, below the logarithmic axis.
            low, high = (
                int(np.floor(np.log10(positive.min()))),
                int(np.ceil(np.log10(positive.max()))),
            )
            step = -(-(high - low) // 4) or 1
            exponents = list(range(low, high + step, step))
            has_zeros = int(positive.size < values.size)
            values = np.log10(np.where(values > 0, values, 10.0 ** (low - step)))
            labels = ["0"] * has_zeros + [f"{10.0**exponent:.0e}" for exponent in exponents]
            axes.set_yticks([low - step] * has_zeros + exponents, labels)
        _plot_by_outcome(axes, values, contrast)
        axes.tick_params(labelsize=7)
    figure.supylabel(format_label(_describe_values(contrast)), fontsize=8)
    return figure


def _plot_by_outcome(axes: Axes, values: Floats, contrast: Contrast) -> None:
    """Plot points over a continuous outcome, or each group's points with its quartiles."""
    x, levels = contrast.design.outcome, contrast.outcome.levels
    points = {"alpha": min(0.8, 8 / np.sqrt(len(x))), "linewidths": 0, "rasterized": True}
    if not levels:
        axes.scatter(x, values, 7, **points)
        axes.set_xlabel(format_label(contrast.outcome.name))
        return
    groups = [values[x == code] for code in (0, 1)]
    for code, group in enumerate(groups):
        jitter = np.arange(len(group)) * 0.618 % 1 - 0.5
        axes.scatter(code + 0.6 * jitter, group, 7, **points, **style.get_group_style(code))
    lines = {"color": "black", "linewidth": 1.5}
    axes.boxplot(
        groups,
        positions=[0, 1],
        widths=0.7,
        whis=0,
        showcaps=False,
        showfliers=False,
        medianprops=lines,
        manage_ticks=False,
    )
    axes.set_xticks([0, 1], [textwrap.fill(format_label(level), 14) for level in levels])
    axes.set_xlim(-0.6, 1.6)
