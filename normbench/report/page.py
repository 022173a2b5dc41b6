"""report.html: one page that needs no other file and no network."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from normbench.evaluation.outcomes import get_signal_metric
from normbench.evaluation.ranking import Ranking
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.io import write_atomically
from normbench.report import heatmaps, ordination, prediction_plots, rank_plots, style, tables
from normbench.report.formatting import (
    describe_unranked,
    format_metric,
)
from normbench.report.paragraph import Paragraph, format_title
from normbench.report.style import Drawing
from normbench.report.verdict import build_verdict
from normbench.store.reader import Run


@dataclass(frozen=True)
class SavedFigure:
    section: str
    stem: str
    caption: str
    svg: Markup


def render_page(
    template_name: str, path: Path, sections: Mapping[str, Iterable[Drawing]], **context: object
) -> Path:
    """Write a page that extends page.html, and its figures (by section) in figures/ beside it."""
    with style.apply_style():
        figures = [
            _save_figure(path.parent, section, *drawing)
            for section, drawings in sections.items()
            for drawing in drawings
        ]
    environment = Environment(
        loader=PackageLoader("normbench.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": _mark_code, "metric": format_metric}
    page = environment.get_template(template_name).render(figures=figures, **context)
    _remove_old_figures(path, figures)
    with write_atomically(path) as file:
        file.write(page.encode())
    return path


def write_page(run: Run, recommendation: Recommendation, rankings: list[Ranking]) -> Path:
    rankings = [ranking for ranking in rankings if len(ranking.rows)]
    return render_page(
        "page.html",
        run.directory / "report.html",
        _draw_sections(run, recommendation, rankings),
        title=format_title(run),
        manifest=run.manifest,
        verdict=build_verdict(run, recommendation),
        cohorts=tables.build_cohort_table(run),
        candidates=tables.build_candidate_table(recommendation),
        observed=tables.build_observed_table(run),
        controls=tables.build_control_table(run, recommendation),
        rankings=[
            (
                ranking.metric.name,
                tables.build_ranking_table(ranking, recommendation),
                describe_unranked(run, list(ranking.rows["method"])),
            )
            for ranking in rankings
        ],
        means=tables.build_means_table(run),
        failures=tables.build_failures_table(run),
        has_failures_file=run.read_table("failures") is not None,
        notices=tables.build_notices_table(run),
        max_row_count=tables.MAX_ROW_COUNT,
        paragraph=Paragraph(run, recommendation),
    )


def _mark_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _draw_sections(
    run: Run, recommendation: Recommendation, rankings: list[Ranking]
) -> dict[str, Iterator[Drawing]]:
    sections = {"gains": rank_plots.draw_gains(recommendation)}
    if run.has_cohorts and get_signal_metric(run):
        sections["performance"] = prediction_plots.draw_performance(run, recommendation)
        sections["taxa"] = prediction_plots.draw_top_taxa(run)
        sections["controls"] = prediction_plots.draw_controls(run, recommendation)
    return sections | {"scores": _draw_scores(run, rankings)}


def _draw_scores(run: Run, rankings: list[Ranking]) -> Iterator[Drawing]:
    best_first = list(rankings[0].rows["method"]) if rankings else []
    if run.manifest.task in ("ordination", "factors"):
        yield from ordination.draw_panels(run)
    for index, ranking in enumerate(rankings):
        if index == 0 or ranking.metric.guard:
            yield from rank_plots.draw_rank_boxes(build_score_matrix(run, ranking.metric))
    if rankings:
        yield from rank_plots.draw_critical_difference(build_score_matrix(run, rankings[0].metric))
    for index, metric in enumerate(run.manifest.metrics):
        yield from heatmaps.draw_heatmap(run, metric, best_first)
        if index == 0:
            yield from heatmaps.draw_train_test_matrices(run, metric, best_first)


def _save_figure(
    directory: Path, section: str, stem: str, caption: str, figure: style.Figure
) -> SavedFigure:
    svg = style.save_figure(figure, directory / "figures" / stem).decode()
    markup = Markup(svg[svg.index("<svg") :])  # matplotlib escapes text
    return SavedFigure(section, stem, caption, markup)


def _remove_old_figures(page: Path, figures: list[SavedFigure]) -> None:
    """Those that the last report drew and this one does not; never a file of the user's."""
    if page.exists():
        old = re.findall(r'<figure id="figure-([\w.+=-]+)"', page.read_text("utf-8", "replace"))
        for stem in set(old) - {figure.stem for figure in figures}:
            for suffix in ("svg", "png"):
                (page.parent / "figures" / f"{stem}.{suffix}").unlink(missing_ok=True)
