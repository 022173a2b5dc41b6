"""Train a model on one normalized table, and score it on others."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from normbench.data.dataset import Dataset, Outcome
from normbench.data.table import Floats, Table, concatenate_tables
from normbench.errors import InputError, NotApplicable
from normbench.models import MODELS, Classifier, FittedModel, Model, compute_importances
from normbench.pipeline import Pairing, parse_method
from normbench.pipeline.candidate import Candidate
from normbench.scenarios.splits import Splits, split_folds
from normbench.settings import AnyCase, Settings
from normbench.stats.ranks import average_ranks
from normbench.tasks import controls
from normbench.tasks.base import CellResult, Control, Metric, Selection, Task, capture_errors
from normbench.tasks.candidates import expand_candidates
from normbench.tasks.model import Predictor, TrainingSet
from normbench.tasks.scores import METRICS_BY_OUTCOME_TYPE, compute_outcome_metrics, correlate_ranks

Results = Mapping[str, list[CellResult]]
Fits = list[tuple[FittedModel, Floats, TrainingSet]]
"""For each split: the fitted model, the test values that it scores, and its training set."""
Recorder = Callable[[CellResult, list[Dataset], Fits, Splits], None]

_CASE_PREVALENCES = {"cases_10": 0.1, "cases_90": 0.9}
_FEATURE_CONTROLS = ("depth", "batch", "confounder")


class PredictionSettings(Settings):
    classifier: Classifier = Classifier()
    pairing: AnyCase[Pairing] = "study"
    shuffle_labels: bool = False
    test_case_share: float | None = Field(None, gt=0, lt=1)


class Prediction(Task[PredictionSettings, Splits]):
    settings_type = PredictionSettings

    def __init__(self, settings: PredictionSettings) -> None:
        super().__init__(settings)
        self.revision = 2 if settings.shuffle_labels else 0  # shuffled within studies and batches
        self.set_outcome_type("binary")

    def set_outcome_type(self, outcome_type: str) -> None:
        if self.settings.test_case_share and outcome_type != "binary":
            raise InputError(f"`test_case_share` needs a binary outcome, not a {outcome_type} one.")
        self._outcome_type = outcome_type
        self.metrics = tuple(
            Metric(name, "lower" if name in ("rmse", "mae") else "higher")
            for name in METRICS_BY_OUTCOME_TYPE[outcome_type]
        )

    def expand_candidates(self, items: Sequence[Any]) -> list[Candidate]:
        return expand_candidates(items, self.settings.classifier)

    def get_model(self, candidate: Candidate) -> Model:
        estimator = candidate.estimator
        return estimator if isinstance(estimator, Model) else self.settings.classifier.make_model()

    def compile_kernels(self) -> None:
        self.settings.classifier.make_model().compile_kernels(self._outcome_type)

    def get_details(self) -> Mapping[str, Any]:
        classifier = self.settings.classifier
        names = {
            "classifier": classifier.make_model().description,
            "classifier_name": classifier.name,
        }
        models = {  # not by `find_model`, whose validation imports scikit-learn
            name: {"description": model(classifier).description, "citation": model.citation}
            for name, model in MODELS.items()
        }
        return self.settings.model_dump() | names | {"models": models}

    def score(self, data: Splits, candidates: Sequence[Candidate]) -> Results:
        if self.settings.shuffle_labels:
            data = controls.shuffle_labels(data)
        if self.settings.test_case_share:
            data = controls.thin_test_cohorts(data, self.settings.test_case_share)
        results = {}
        if data.cross_validated and len(set(data.splits[0].train.batch_labels)) < 2:
            reason = "within one study there are no batches; name a batch column"
            skipped = [CellResult(part, status="skipped", reason=reason) for part in data.parts]
            results = {item.label: skipped for item in candidates if item.method.needs_batch}
        applicable = [item for item in candidates if item.label not in results]
        results |= self._fit_candidates(data, applicable, _record_predictions)
        return {item.label: results[item.label] for item in candidates}

    def _fit_candidates(
        self, data: Splits, candidates: Sequence[Candidate], record: Recorder
    ) -> dict[str, list[CellResult]]:
        trainings = [
            TrainingSet(split.train, self.settings.pairing, split.seed, data.min_prevalence)
            for split in data.splits
        ]
        results = {}
        for candidate in sorted(candidates, key=lambda item: item.method.label):
            results[candidate.label] = cells = [CellResult(part) for part in data.parts]
            with capture_errors(*cells):
                model = self.get_model(candidate)
                predictors = [Predictor(item, candidate.method, model) for item in trainings]
                study = data.cross_validated if candidate.method.needs_batch else None
                for index, cell in enumerate(cells):
                    tests = [split.tests[index] for split in data.splits]
                    with capture_errors(cell):
                        pairs = zip(predictors, tests, strict=True)
                        record(cell, tests, [_fit_split(*pair, study) for pair in pairs], data)
        return results

    def plan_controls(self, selection: Selection) -> Sequence[Control]:
        if self.settings.shuffle_labels or self.settings.test_case_share:  # a control itself
            return ()
        labels = (selection.recommended or selection.best,)
        planned = [Control(name, labels) for name in ("shuffled", "within", "importance")]
        planned += [Control(name) for name in _FEATURE_CONTROLS]
        if selection.best_batch and self._outcome_type == "binary":
            planned += [Control(name, (selection.best_batch,)) for name in _CASE_PREVALENCES]
        return planned

    def score_control(self, name: str, data: Splits, candidates: Sequence[Candidate]) -> Results:
        if name in _CASE_PREVALENCES:
            return self.score(controls.thin_test_cohorts(data, _CASE_PREVALENCES[name]), candidates)
        if name == "importance":
            return self._fit_candidates(data, candidates, _record_importances)
        if name in _FEATURE_CONTROLS:
            return {name: _score_features(name, data)} if name in data.control_features else {}
        baseline = Candidate(parse_method("tss"))
        candidates = list({item.label: item for item in (baseline, *candidates)}.values())
        if name == "shuffled":
            return self.score(controls.shuffle_labels(data), candidates)
        return {} if data.cross_validated else self._cross_validate_tests(data, candidates)

    def _cross_validate_tests(self, data: Splits, candidates: Sequence[Candidate]) -> Results:
        """Score each test study by cross-validation within it, to set beside the transfer score."""
        results: dict[str, list[CellResult]] = defaultdict(list)
        for part, study in zip(data.parts, data.splits[0].tests, strict=True):
            folds = split_folds(study, data.splits[0].seed)
            if any(not np.ptp(fold.train.get_outcome().values) for fold in folds):
                folds = []  # one subject in a class: its cells are skipped
            within = Splits(folds, [part], data.min_prevalence, cross_validated=study)
            cells = self._fit_candidates(within, candidates, _record_predictions)
            for label in cells:
                results[label] += cells[label]
        return results


def _fit_split(
    predictor: Predictor, test: Dataset, study: Dataset | None
) -> tuple[FittedModel, Floats, TrainingSet]:
    """A fold is too small to estimate batch effects, so it is normalized with its whole `study`."""
    model, values = predictor.prepare_scoring(study or test)
    if study:
        values = values[:, np.isin(study.table.samples, test.table.samples)]
    return model, values, predictor.training


def _score_features(name: str, data: Splits) -> list[CellResult]:
    cells, features = [CellResult(part) for part in data.parts], data.control_features[name]
    for index, cell in enumerate(cells):
        pairs = [(split.train, split.tests[index]) for split in data.splits]
        with capture_errors(cell):
            scores = [controls.score_features(*pair, features) for pair in pairs]
            outcome = _concatenate_outcomes([test for _, test in pairs])
            cell.values = compute_outcome_metrics(outcome, np.hstack(scores))
    return cells


def _concatenate_outcomes(tests: list[Dataset]) -> Outcome:
    values = np.array([value for test in tests for value in test.get_outcome().values])
    if len(set(values)) < 2:
        raise NotApplicable("too few subjects with different outcomes are left to train and test")
    return replace(tests[0].get_outcome(), values=values)


def _record_predictions(cell: CellResult, tests: list[Dataset], fits: Fits, data: Splits) -> None:
    outcome = _concatenate_outcomes(tests)
    scores = np.hstack([model.predict_scores(values) for model, values, _ in fits])
    cell.values = compute_outcome_metrics(outcome, scores)
    if not data.keep_predictions:
        return
    labels = outcome.values.astype(int) if outcome.levels else outcome.values
    columns = {"label": labels, "score": scores}
    if outcome.kind == "multiclass":
        columns["score"] = scores[labels.astype(int), np.arange(len(labels))]
        columns |= {f"score_{code}": row for code, row in enumerate(scores)}
    cell.tables["predictions"] = {
        "sample": [sample for test in tests for sample in test.table.samples],
        "subject": [subject for test in tests for subject in test.subject_ids],
        **{name: column.tolist() for name, column in columns.items()},
    }


def _record_importances(cell: CellResult, tests: list[Dataset], fits: Fits, data: Splits) -> None:
    """Each taxon's loss in the held-out metric when it is permuted, and its own association."""
    tables = []
    for test, (model, values, training) in zip(tests, fits, strict=True):
        if np.ptp(test.get_outcome().values):
            losses = compute_importances(model, values, test.get_outcome(), training.seed)
            taxa = training.cohort.table.take_taxa(training.rows).taxa
            tables.append(Table(losses[:, None], taxa, ("importance",)))
    if not tables:
        raise NotApplicable("importances need held-out samples with different outcomes")
    losses_by_split = concatenate_tables(tables, "importance")
    counts = concatenate_tables([test.table for test in tests], "held out")
    proportions = counts.reindex_taxa(losses_by_split.taxa).values / counts.totals
    cell.tables["importance"] = {
        "taxon": list(losses_by_split.taxa),
        "importance": losses_by_split.values.mean(axis=1).tolist(),
        "effect": _compute_effects(proportions, _concatenate_outcomes(tests)).tolist(),
    }


def _compute_effects(proportions: Floats, outcome: Outcome) -> Floats:
    """Spearman's r or, for classes, the AUC - 0.5 of all others against the reference."""
    if not outcome.levels:
        return correlate_ranks(proportions, outcome.values)
    ranks, cases = average_ranks(proportions), outcome.values > 0
    if cases.all():
        return np.zeros(len(ranks))
    return (ranks[:, cases].mean(axis=1) - ranks[:, ~cases].mean(axis=1)) / len(cases)
