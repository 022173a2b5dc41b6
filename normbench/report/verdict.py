"""A recommendation in words, for both the terminal and the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from normbench.evaluation.atlas import get_classifier_name, load_atlas_prior
from normbench.evaluation.outcomes import get_outcome_type
from normbench.evaluation.recommendation import EQUIVALENCE_MARGIN, Recommendation
from normbench.evaluation.score_matrix import ScoreMatrix
from normbench.evaluation.signal import is_borderline
from normbench.evaluation.uncertainty import STUDIES_TO_GENERALIZE
from normbench.formatting import format_count, format_list
from normbench.report.commands import Command, build_commands
from normbench.report.differential import describe_observed
from normbench.report.formatting import (
    format_error_rate,
    format_gain,
    format_interval,
    format_metric,
    format_permutation_result,
    format_score_name,
)
from normbench.report.warnings import list_warnings, warn_undermined
from normbench.store.reader import Run


@dataclass(frozen=True)
class Verdict:
    headline: str
    evidence: list[str]
    warnings: list[str]
    commands: list[Command]
    basis: list[str]
    """What the numbers rest on. The terminal leaves it out."""
    is_undermined: bool


def build_verdict(run: Run, recommendation: Recommendation) -> Verdict:
    label = recommendation.recommended if recommendation.has_signal is not False else None
    matrix = recommendation.scores
    evidence = (
        [*_list_evidence(run, recommendation), *describe_observed(run, label)] if label else []
    )
    return Verdict(
        format_headline(run, recommendation),
        [*evidence, *_describe_permutation_test(run, recommendation)],
        [*list_warnings(run, recommendation)],
        build_commands(run, label) if label else [],
        [*_describe_basis(recommendation, matrix)] if matrix else [],
        not label or not recommendation.controls_error or bool(warn_undermined(run, label)),
    )


def format_headline(run: Run, recommendation: Recommendation) -> str:
    """The choice, after anything that undermines it: no signal, or a control that scores well."""
    label, matrix = recommendation.recommended, recommendation.scores
    if run.get_metric(recommendation.metric).better == "unranked":
        return f"The {run.manifest.task} task is not ranked: judge it by the report's figures."
    if label is None or matrix is None:
        metric = format_metric(recommendation.metric)
        return f"No candidate has a usable {metric}, so none can be recommended."
    if not recommendation.controls_error:
        return (
            f"No candidate controls the {format_error_rate(matrix)} in every condition, so "
            f"distrust their discoveries. The least excess is that of {label}."
        )
    objections = warn_undermined(run, label)
    if recommendation.has_signal is False:
        choice = f"If you proceed regardless, the choice is {label}."
        return " ".join([_describe_no_signal(recommendation), *objections, choice])
    verb = "Subject to that, use" if objections else "Use"
    return " ".join([*objections, f"{verb} {label}: {_justify_choice(recommendation, matrix)}."])


def _describe_no_signal(recommendation: Recommendation) -> str:
    signal = recommendation.signal
    scores = [
        f"{label} has {format_metric(row['metric'])} {row['mean']:z.3f} "
        f"(90% CI {format_interval(row['ci_low'], row['ci_high'])})"
        for label, row in signal[signal["primary"]].iterrows()
    ]
    return (
        "The model should not be used: no candidate is significantly better than chance"
        f"{'; ' if scores else ''}{format_list(scores)}."
    )


def _describe_permutation_test(run: Run, recommendation: Recommendation) -> Iterator[str]:
    if test := recommendation.permutation_test:
        verdict = "The signal is weak" if test.is_significant else "The result is borderline"
        yield f"{verdict}: with the models refitted, {format_permutation_result(test)}."
    elif is_borderline(recommendation.signal) and run.manifest.complete:
        yield (
            "The result is borderline, and this directory lacks the files that decide it. "
            "Running its spec again writes them."
        )


def _justify_choice(recommendation: Recommendation, matrix: ScoreMatrix) -> str:
    candidates, name = recommendation.candidates, format_score_name(matrix)
    row = candidates.loc[recommendation.recommended]
    if len(candidates) == 1:
        return f"it is the only candidate that can be judged (mean {name} {row['mean']:.3f})"
    if matrix.is_error_rate.any():
        return f"it is the simplest of those that best control the {format_error_rate(matrix)}"
    if matrix.metric.guard:
        count = format_count(candidates["eligible"].sum(), "candidate")
        return (
            f"of {count} whose {format_error_rate(matrix)} is nowhere significantly above its "
            f"level, it is the choice on {name} (mean {row['mean']:.3f})"
        )
    if recommendation.recommended == recommendation.baseline:
        return f"no candidate is expected to improve its {name} by over {EQUIVALENCE_MARGIN}"
    interval = format_interval(row["ci_low"], row["ci_high"])
    return (
        f"its {'expected' if interval else 'observed'} gain in {name} over "
        f"{recommendation.baseline} is {format_gain(row['expected_gain'])} "
        f"({f'95% CI {interval}' if interval else 'no CI'})"
    )


def _list_evidence(run: Run, recommendation: Recommendation) -> Iterator[str]:
    label, baseline = recommendation.recommended, recommendation.baseline
    candidates, matrix = recommendation.candidates, recommendation.scores
    if matrix is None or len(candidates) < 2:
        return
    means = candidates["mean"]
    sentence = f"Its mean {format_metric(matrix.metric.name)} was {means[label]:.3f}"
    if label != baseline:
        sentence += f", against {means[baseline]:.3f} for {baseline}"
    if recommendation.probability_better is None:
        yield f"{sentence}. {_explain_missing_intervals(matrix)}"
    elif matrix.metric.guard or matrix.is_error_rate.any():
        yield f"{sentence}."  # the baseline need not be eligible
    elif label == baseline:
        yield f"{sentence}; {_describe_significant(recommendation)}."
    else:
        adjusted = f", adjusted for {len(means) - 1} comparisons," if len(means) > 2 else ""
        percent = round(100 * recommendation.probability_better)
        yield (
            f"{sentence}; the probability that it is better is "
            f"{'over 99' if percent > 99 else percent}%, and a test on this run alone{adjusted} is "
            f"{'' if label in recommendation.significant else 'not '}significant."
        )
    if recommendation.nested_gain is not None:
        yield (
            "Scoring each study with the candidate chosen without it gains "
            f"{format_gain(recommendation.nested_gain)} over {baseline} (the nested gain)."
        )
    if run.manifest.methods[run.methods.index(str(label))].needs_batch:
        is_binary = get_outcome_type(run) == "binary"
        sentence = f"{label} needs a whole batch, and its scores depend on the "
        sentence += "case prevalence there" if is_binary else "distribution of the outcome there"
        if other := recommendation.recommended_per_sample:
            gain = format_gain(candidates.loc[other, "expected_gain"])
            sentence += f"; for single samples use {other} (expected gain {gain})"
        yield f"{sentence}."


def _describe_significant(recommendation: Recommendation) -> str:
    if not (labels := recommendation.significant):
        return "no candidate is significantly better"
    return f"significantly better, by a negligible amount: {format_list(labels, max_count=5)}"


def _explain_missing_intervals(matrix: ScoreMatrix) -> str:
    if not matrix.run.has_cohorts:
        return "A CI needs at least two iterations of every condition."
    if matrix.run.read_table("predictions") is None:
        return "A CI needs predictions.csv.gz, which this directory lacks."
    return "A CI needs at least two subjects of each class in a test study."


def _describe_basis(recommendation: Recommendation, matrix: ScoreMatrix) -> Iterator[str]:
    run = matrix.run
    if len(matrix.labels) > 1 and recommendation.ci_low is not None:
        if recommendation.prior == "atlas" and (atlas := load_atlas_prior(get_outcome_type(run))):
            count = len(atlas.problems)
            yield (
                f"Expected gains combine this run with a prior from {count} problems in human gut "
                "metagenomes. For very different samples, compare with the choice under "
                "`normbench rank --prior none`."
            )
        else:
            yield "Expected gains shrink the observed ones toward their common mean."
        yield (
            f"The recommendation is the simplest candidate within {EQUIVALENCE_MARGIN} of the "
            "highest expected gain. It needs no significant difference. The highest observed "
            f"mean, that of {recommendation.best}, is optimistic: it was selected post hoc among "
            f"{len(matrix.labels)}."
        )
    if recommendation.has_signal is False:
        chance = recommendation.signal["chance"].iloc[0]
        yield (
            f"Chance is {chance:g}. The 90% CIs are simultaneous, so their lower limits are the "
            "one-sided test against it at 5%. Without signal, gains mean nothing."
        )
    if run.has_cohorts and len(matrix.studies) < STUDIES_TO_GENERALIZE:
        yield (
            f"With {format_count(len(matrix.studies), 'test study')}, the CIs of mean scores hold "
            f"on these cohorts only; it takes {STUDIES_TO_GENERALIZE} to speak of others."
        )
    if run.read_table("predictions" if run.has_cohorts else "metrics") is None:
        yield "This directory lacks the large result files, so the CIs of gains are wider."
    if described := run.manifest.details.get("classifier"):
        yield f"A candidate that names no model after @ uses {described}."
        if get_classifier_name(run) == "forest":
            yield "A forest uses only the order of a taxon's values: tss, log and ast nearly tie."
