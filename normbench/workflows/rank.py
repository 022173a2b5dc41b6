"""Evaluate runs: rank them, recommend a candidate, and write their reports."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from normbench.errors import log_notice
from normbench.evaluation.ranking import Ranking, concatenate_rankings, rank_all_metrics, rank_runs
from normbench.evaluation.recommendation import Recommendation, compute_recommendation
from normbench.io import format_records, write_atomically, write_records
from normbench.report.terminal import format_ranking, format_verdict
from normbench.report.warnings import warn_unfinished
from normbench.store.reader import Run, find_runs, open_run

RECOMMENDATION_FILE = "recommendation.json"


def rank_directories(
    directories: Sequence[Path],
    metric: str | None = None,
    by: str | None = None,
    prior: str | None = None,
    output_format: str = "table",
) -> str:
    """Rank every run under `directories`, as `table` (with verdicts), `csv` or `json`."""
    has_verdicts = output_format == "table" and by is None
    rankings = rank_runs(_open_runs(directories, warn=not has_verdicts), metric, by)
    if output_format == "csv":
        return format_records(*_to_records(rankings))
    if output_format == "json":
        return concatenate_rankings(rankings).to_json(orient="records", indent=2) + "\n"
    sections = []
    for ranking in rankings:
        if not has_verdicts or len(ranking.runs) > 1:
            sections.append(format_ranking(ranking))
            continue
        [run] = ranking.runs
        recommendation = compute_recommendation(run, ranking.metric.name, prior)
        sections += [format_ranking(ranking, recommendation), format_verdict(run, recommendation)]
        if metric is None and prior is None:
            _add_missing_recommendation(run, recommendation)
    return "\n".join(f"{section}\n" for section in sections)


def rebuild_reports(directory: Path) -> Iterator[Path]:
    """Write the report of every run under `directory` again, and yield its path."""
    from normbench.report.page import write_page  # matplotlib is slow to import

    for run in _open_runs([directory], warn=True):
        recommendation = compute_recommendation(run)
        if run.manifest.complete:
            _write_recommendation(run, recommendation)
        yield write_page(run, recommendation, rank_all_metrics(run))


def write_ranks(run: Run) -> list[Ranking]:
    """Write ranks.csv, for every metric."""
    rankings = rank_all_metrics(run)
    write_records(*_to_records(rankings), run.directory / "ranks.csv")
    return rankings


def write_evaluation(run: Run, recommendation: Recommendation) -> None:
    """Write a complete run's recommendation.json, ranks.csv, report.html and figures."""
    from normbench.report.page import write_page

    _write_recommendation(run, recommendation)
    write_page(run, recommendation, write_ranks(run))


def _write_recommendation(run: Run, recommendation: Recommendation) -> None:
    with write_atomically(run.directory / RECOMMENDATION_FILE) as file:
        file.write(json.dumps(recommendation.to_dict(), indent=1).encode() + b"\n")


def _add_missing_recommendation(run: Run, recommendation: Recommendation) -> None:
    """For a run of an earlier release. Ranking must also work in a read-only directory."""
    manifest, path = run.manifest, run.directory / RECOMMENDATION_FILE
    if manifest.complete and not manifest.published and not path.exists():
        try:
            _write_recommendation(run, recommendation)
        except OSError as error:
            log_notice(f"{path}: not written: {error.strerror}.")


def _open_runs(directories: Sequence[Path], warn: bool) -> list[Run]:
    """Unfinished runs are first brought up to date from their checkpoints."""
    runs = []
    for directory in find_runs(directories):
        run = open_run(directory)
        if not run.manifest.complete:
            from normbench.store.directory import ResultDirectory

            ResultDirectory(directory).refresh_results(write_ranks)
            run = open_run(directory)
        for warning in warn_unfinished(run) if warn else ():
            log_notice(f"{directory}: {warning}")
        runs.append(run)
    return runs


def _to_records(rankings: Sequence[Ranking]) -> tuple[list[str], list[list[object]]]:
    table = concatenate_rankings(rankings)
    rounded = table.select_dtypes(float).map("{:.10g}".format, na_action="ignore")
    return list(table), table.assign(**rounded).to_numpy().tolist()
