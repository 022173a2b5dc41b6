"""Rankings and verdicts as plain text."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

from normbench.evaluation.ranking import Ranking, run_friedman_test
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.score_matrix import average_present, build_score_matrix
from normbench.formatting import escape_control_characters, format_count, format_list, format_table
from normbench.report.formatting import (
    describe_friedman_test,
    describe_unranked,
    format_interval,
    format_metric,
    format_number,
)
from normbench.report.tables import build_candidate_table, get_displayed_intervals
from normbench.report.verdict import build_verdict
from normbench.store.reader import Run

TOP_COUNT = 10


def format_ranking(ranking: Ranking, recommendation: Recommendation | None = None) -> str:
    rows, name = ranking.rows, format_metric(ranking.metric.name)
    title = ranking.experiment + (", {} = {}".format(*ranking.level) if ranking.level else "")
    if rows.empty:
        return escape_control_characters(f"{title}: no {name} to rank.")
    columns = {
        "method": list(rows["method"]),
        "mean rank": [f"{rank:.2f}" for rank in rows["mean_rank"]],
        "median rank": [f"{rank:.1f}" for rank in rows["median_rank"]],
        f"mean {name}": [format_number(value) for value in rows["mean_value"]],
    }
    heading, limits = get_displayed_intervals(ranking, recommendation)
    if limits["ci_low"].notna().any():
        columns[heading] = list(map(format_interval, limits["ci_low"], limits["ci_high"]))
    if rows["failures"].any():
        columns["no value in"] = [str(count or "") for count in rows["failures"]]
    title += f": ranked by {name} over {format_count(rows['conditions'].iloc[0], 'condition')}"
    notes = map(_wrap_text, filter(None, _list_notes(ranking)))
    return escape_control_characters("\n".join([title, "", *format_table(columns), *notes]))


def _list_notes(ranking: Ranking) -> Iterator[str]:
    if len(ranking.runs) > 1:
        names = format_list([run.manifest.name for run in ranking.runs])
        yield f"Over the methods common to {names}, each of which weighs the same."
        methods = dict.fromkeys(label for run in ranking.runs for label in run.methods)
        if others := [label for label in methods if label not in set(ranking.rows["method"])]:
            yield f"Not ranked in all of them, so left out: {format_list(others, max_count=10)}."
        if unfinished := [run.manifest.name for run in ranking.runs if not run.manifest.complete]:
            yield f"Unfinished: {format_list(unfinished)}."
    elif ranking.level is None:
        [run] = ranking.runs
        yield describe_unranked(run, list(ranking.rows["method"]))
        if test := run_friedman_test(build_score_matrix(run, ranking.metric)):
            yield describe_friedman_test(run, test)


def _format_means(run: Run) -> str:
    """Each method's mean of every metric: all there is to show of a task that is not ranked."""
    columns = {"method": run.methods}
    for metric in run.manifest.metrics:
        columns[metric.name] = list(
            map(format_number, average_present(run.get_summary_matrix(metric.name), axis=0))
        )
    title = f"{run.manifest.name}: means over {format_count(len(run.conditions), 'condition')}"
    return escape_control_characters("\n".join([title, "", *format_table(columns)]))


def format_run(run: Run, recommendation: Recommendation) -> str:
    """What `run` and `compare` print: the top candidates and the verdict, on one screen."""
    table = _format_top_candidates(run, recommendation) if recommendation.scores else None
    return f"{table or _format_means(run)}\n\n{format_verdict(run, recommendation)}"


def _format_top_candidates(run: Run, recommendation: Recommendation) -> str:
    table = build_candidate_table(recommendation)
    named = [recommendation.recommended, recommendation.recommended_per_sample]
    is_named = table.index.isin([*named, recommendation.baseline])
    # The named candidates are always shown, in place of the last of the others.
    shown = table[is_named | ((~is_named).cumsum() <= TOP_COUNT - is_named.sum())]
    columns = {name: [cell.text for cell in cells] for name, cells in shown.items()}
    notes, rows = ["", "", *columns.pop("note")], format_table(columns)
    width = len(rows[1])
    lines = [f"{row:{width}}  {note}".rstrip() for row, note in zip(rows, notes, strict=True)]
    if len(shown) < len(table):
        lines.append(f"{len(table) - len(shown)} more are in the report.")
    if note := describe_unranked(run, build_score_matrix(run, run.get_metric()).labels):
        lines.append(_wrap_text(note))
    return escape_control_characters("\n".join(lines))


def format_verdict(run: Run, recommendation: Recommendation) -> str:
    verdict = build_verdict(run, recommendation)
    lines = [_wrap_text(f"Verdict: {verdict.headline}"), *map(_wrap_text, verdict.evidence)]
    notes = run.manifest.notes
    if notes and run.spec.get("data"):  # on the user's tables, and logged when they were read
        notes = [f"The report lists {format_count(len(notes), 'note')} on the input."]
    lines += [_wrap_text(f"Note: {text}") for text in (*verdict.warnings, *notes)]
    if verdict.commands:
        lines += ["Next:", *(f"  {command.line}" for command in verdict.commands)]
    return escape_control_characters("\n".join(lines))


def _wrap_text(text: str) -> str:
    """To a terminal's width. In a file or a pipe a sentence keeps to one line, for grep."""
    if not sys.stdout.isatty():
        return text
    return textwrap.fill(
        text,
        min(100, shutil.get_terminal_size().columns),
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
