"""The report's title, and a methods paragraph for the reader to adapt for a paper."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from normbench.evaluation.outcomes import get_outcome_type
from normbench.evaluation.ranking import run_friedman_test
from normbench.evaluation.recommendation import EQUIVALENCE_MARGIN, Recommendation
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.formatting import format_count, format_list
from normbench.report.differential import describe_implantation
from normbench.report.formatting import (
    format_error_rate,
    format_metric,
    format_permutation_result,
    format_score_name,
    format_signal_metric,
)
from normbench.report.tables import get_study_counts
from normbench.store.reader import Run

PREDICTION_STUDY = (
    "Wang, Sun and Luan (2024), Scientific Reports 14:7024: the design of the cross-study "
    "prediction benchmark."
)
COMPOSITIONAL_STUDY = (
    "Yuan and Wang (2023), PLOS Computational Biology 19:e1011447: the design of the "
    "compositional benchmarks."
)
RANK_TESTS = "Demšar (2006), Journal of Machine Learning Research 7:1-30."
DELONG = "DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837-845."
DUNNETT = "Dunnett (1955), Journal of the American Statistical Association 50:1096-1121."
SMYTH = "Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3."

_COHORT_ERRORS = (
    " with a candidate-by-study term and the subjects' sampling error (influence functions{}, "
    "inflated for the training sets)"
)
_PRIORS = {
    "atlas": "a prior estimated from multi-study problems in human gut metagenomes",
    "exchangeable": "an exchangeable prior",
}
_FILTERS = {
    "min_depth": "samples with a depth under {:g}",
    "min_taxa": "samples with fewer than {} taxa",
    "min_total": "taxa with a total under {:g}",
    "min_samples": "taxa present in fewer than {:g} samples",
    "min_prevalence": "taxa with a prevalence under {:g} in the training set",
}
_CONTROLS = {
    "shuffled": "permuted labels",
    "depth": "a model of depth and richness alone",
    "batch": "a model of the batch alone",
    "confounder": "a model of {} alone",
    "within": "cross-validation within each study",
    "cases_10": "test batches subsampled to 10% and 90% cases",
}
_DESIGNS = {
    "pairwise": "training on each study and testing on each of the others",
    "loso": "testing on each study after training on all the others",
    "within": "stratified cross-validation inside each study",
}
_SCENARIOS = {
    "population": "studies drawn from populations that differ",
    "batch": "studies with a batch effect in the training data",
    "disease_model": "studies whose disease taxa differ",
    "compositional": "tables with unequal sampling fractions",
}
_PAIRINGS = {
    "frozen": "Each method was learned on the training table alone and applied to the test table.",
    "study": "Methods that normalize two tables jointly saw the test table, but not its labels.",
}


def format_title(run: Run) -> str:
    source = _get_outcome_details(run)
    if not source.get("outcome"):
        return run.manifest.name
    verb = "Predicting" if run.manifest.task == "prediction" else "Testing taxa for"
    levels = [_format_levels(source[key]) for key in ("case", "control") if source.get(key)]
    if get_outcome_type(run) == "multiclass":
        return f"{verb} {source['outcome']}: {format_list(source['levels'], max_count=8)}"
    return f"{verb} {source['outcome']}" + (f": {' against '.join(levels)}" if levels else "")


def _get_outcome_details(run: Run) -> dict[str, Any]:
    """The first releases recorded the outcome in the spec only."""
    return (run.spec.get("data") or {}) | run.manifest.details


def _format_levels(levels: object) -> str:
    return ", ".join(map(str, levels)) if isinstance(levels, list) else str(levels)


class Paragraph:
    """Its text, and the references that the text cites by number."""

    def __init__(self, run: Run, recommendation: Recommendation) -> None:
        self.run, self.recommendation = run, recommendation
        self.references: list[str] = []
        sentences = chain(
            self._describe_cohorts() if run.has_cohorts else self._describe_simulation(),
            self._describe_candidates(),
            self._describe_scoring(),
            self._describe_decision(),
            self._describe_controls(),
        )
        self.text = " ".join(sentences)

    def _add_citations(self, *sources: str) -> str:
        sources = tuple(filter(None, sources))
        self.references += [source for source in sources if source not in self.references]
        numbers = [str(self.references.index(source) + 1) for source in sources]
        return f" [{', '.join(numbers)}]" if numbers else ""

    def _describe_candidates(self) -> Iterator[str]:
        manifest = self.run.manifest
        study = PREDICTION_STUDY if manifest.task == "prediction" else COMPOSITIONAL_STUDY
        versions = dict(manifest.versions)
        tool = f"normbench {versions.pop('normbench', '')}".strip()
        libraries = format_list([f"{name} {version}" for name, version in versions.items()])
        design = "" if manifest.scenario == "implanted" else ", following a published design"
        yield (
            f"We compared {format_count(len(manifest.methods), 'candidate')} with {tool}"
            f"{libraries and f' ({libraries})'}{design and design + self._add_citations(study)}:"
        )
        labels = [item.label + self._add_citations(*item.citations) for item in manifest.methods]
        yield f"{format_list(labels, max_count=len(labels))}."
        named = {label.rpartition("@")[2] for label in self.run.methods if "@" in label}
        if named:
            follows = "model" if manifest.task == "prediction" else "test"
            yield f"A candidate is a normalization, followed after @ by its {follows}."
        for name, model in manifest.details.get("models", {}).items():
            if name in named:
                citation = self._add_citations(model.get("citation") or "")
                yield f"The model {name} was {model['description']}{citation}."
        if classifier := manifest.details.get("classifier"):
            yield f"Where no model is named, it was {classifier}."

    def _describe_cohorts(self) -> Iterator[str]:
        run, source = self.run, _get_outcome_details(self.run)
        studies = [str(name) for name in run.conditions["test"].unique()]
        samples = ""
        if len(counts := get_study_counts(run)):
            studies = [str(name) for name in counts["study"]]
            *totals, (_, subjects) = counts.iloc[:, 1:].sum().items()
            nouns = {"cases": "case samples", "controls": "control samples", "samples": "samples"}
            parts = [f"{total:,} {nouns.get(name, f'{name} samples')}" for name, total in totals]
            samples = f"{format_list(parts)} of {subjects:,} subjects in "
        names = format_list(studies, max_count=len(studies))
        yield f"The data were {samples}{format_count(len(studies), 'study')} ({names})."
        if source.get("outcome") and source.get("case"):
            yield f"Cases had {source['outcome']} = {_format_levels(source['case'])}."
        filters = [text.format(source[key]) for key, text in _FILTERS.items() if source.get(key)]
        if filters:
            yield f"We excluded {format_list(filters)}."
        if design := _DESIGNS.get(run.spec.get("design", "")):
            yield f"Models were scored by {design}, and never on a training subject."

    def _describe_simulation(self) -> Iterator[str]:
        run = self.run
        if run.manifest.scenario == "implanted":
            yield describe_implantation(run)
            return
        data = _SCENARIOS.get(run.manifest.scenario, f"the scenario {run.manifest.scenario}")
        varied = [column for column in run.conditions if run.conditions[column].nunique() > 1]
        yield (
            f"The data were {data}, in {format_count(len(run.conditions), 'condition')}"
            f"{f' (varying {format_list(varied)})' if varied else ''}."
        )

    def _describe_scoring(self) -> Iterator[str]:
        manifest = self.run.manifest
        if pairing := _PAIRINGS.get(manifest.details.get("pairing", "")):
            yield pairing
        names = format_list([format_metric(metric.name) for metric in manifest.metrics])
        iterations = format_count(manifest.iterations, "iteration")
        if get_outcome_type(self.run) == "multiclass":
            yield "AUC and AUPRC are means of one class against the rest, over those in a test set."
        yield f"We measured {names}, with {iterations} and seed {manifest.seed}."

    def _describe_decision(self) -> Iterator[str]:
        run, result, matrix = self.run, self.recommendation, self.recommendation.scores
        if matrix is None:
            return
        if matrix.metric.guard and not matrix.is_error_rate.all():
            yield (
                f"Candidates whose {format_error_rate(matrix)} was significantly above its "
                "nominal level in any condition (one-sided, Bonferroni) were not eligible."
            )
        if result.ci_low is not None:
            errors = _COHORT_ERRORS.format(self._add_citations(DELONG)) if run.has_cohorts else ""
            yield (
                f"Gains in {format_score_name(matrix)} over {result.baseline} were estimated with "
                f"a hierarchical model{errors}, under {_PRIORS[str(result.prior)]}. We chose the "
                f"simplest candidate within {EQUIVALENCE_MARGIN} of the highest posterior mean, "
                f"{result.recommended}, whose expected gain was {result.expected_gain:.3f} (95% "
                f"credible interval {result.ci_low:.3f} to {result.ci_high:.3f}). Each candidate "
                f"was tested against {result.baseline} one-sidedly with Dunnett's adjustment"
                f"{self._add_citations(DUNNETT)} and moderated variances"
                f"{self._add_citations(SMYTH)}, at a family-wise level of 0.05."
            )
        if result.nested_gain is not None:
            yield (
                "When each study was scored by the candidate chosen without it, the mean gain was "
                f"{result.nested_gain:.3f}."
            )
        if result.has_signal is not None:
            yield self._describe_signal()
        if run_friedman_test(build_score_matrix(run, run.get_metric())):
            yield f"The Friedman-Nemenyi test{self._add_citations(RANK_TESTS)} is descriptive."

    def _describe_signal(self) -> str:
        result, signal = self.recommendation, self.recommendation.signal
        text = f"Each mean {format_signal_metric(self.run)} was tested against chance one-sidedly"
        if signal["by_permutation"].all():
            text += (
                ", with its variance under permuted labels and the correlation between test sets "
                "that train each other's models"
            )
        text += ", at a family-wise level of 0.05"
        primary = list(signal.index[signal["primary"]])
        if primary and len(primary) < len(signal):
            text += (
                f" ({format_list(primary)}, prespecified, {'each ' * (len(primary) > 1)}had the "
                "weight of all other candidates together)"
            )
        if not (test := result.permutation_test):
            count = "at least one" if result.has_signal else "none"
            return f"{text}; {count} was significantly higher."
        return (
            f"{text}. That was borderline, so a permutation test decided, for which "
            f"{format_list(test.labels)} {'were' if len(test.labels) > 1 else 'was'} refitted to "
            "outcomes permuted by subject within each study and batch: "
            f"{format_permutation_result(test)}, which is "
            f"{'' if test.is_significant else 'not '}significant."
        )

    def _describe_controls(self) -> Iterator[str]:
        checks = self.run.read_table("checks")
        names = set() if checks is None else set(checks["check"])
        confounders = format_list(self.run.manifest.details.get("confounders") or [])
        controls = [text.format(confounders) for name, text in _CONTROLS.items() if name in names]
        if controls:
            yield f"The controls were {format_list(controls)}."
        if self.run.read_table("importance") is not None:
            name = format_signal_metric(self.run)
            yield f"A taxon's importance is the loss in held-out {name} when it is permuted."
