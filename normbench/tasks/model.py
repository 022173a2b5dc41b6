"""A normalization and a model fitted together: one cell of a benchmark, or a trained model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Indices, Table
from normbench.errors import NotApplicable
from normbench.models import FittedModel, Model, TrainingContext
from normbench.pipeline import MethodPipeline, Pairing
from normbench.pipeline.fitted import FittedPipeline
from normbench.pipeline.pairing import FrozenPairing, PairNormalizer


class TrainingSet:
    """One training cohort. Its predictors share the seed, normalizations and trees."""

    def __init__(
        self, cohort: Dataset, pairing: Pairing, seed: int, min_prevalence: float = 0.0
    ) -> None:
        self.cohort, self.pairing, self.seed = cohort, pairing, seed
        self._min_prevalence = min_prevalence
        self._latest: tuple[MethodPipeline, PairNormalizer] | None = None

    @cached_property
    def rows(self) -> Indices:
        """The rows of a normalized table that the model sees."""
        table = self.cohort.table
        rows = np.flatnonzero((table.values > 0).mean(axis=1) >= self._min_prevalence)
        if not len(rows):
            raise NotApplicable(f"no taxon of {table.name} reaches min_prevalence")
        return rows

    @cached_property
    def context(self) -> TrainingContext:
        cohort = self.cohort
        subjects, groups = np.unique(cohort.subject_ids, return_inverse=True)
        return TrainingContext(
            cohort.get_outcome(),
            groups if len(subjects) < len(groups) else None,
            self.seed,
            cohort.study_labels,
            np.count_nonzero(cohort.table.values, axis=1)[self.rows],
        )

    def fit_normalizer(self, method: MethodPipeline) -> PairNormalizer:
        """Only the latest is kept, so fit the candidates of one method in succession."""
        if self._latest is None or self._latest[0] != method:
            self._latest = method, method.fit(self.cohort, self.pairing, self.seed)
        return self._latest[1]


@dataclass(frozen=True)
class FrozenPredictor:
    """Needs no training data, so it can be saved."""

    pipeline: FittedPipeline
    model: FittedModel
    rows: Indices

    def normalize(self, test: Dataset) -> Table:
        return self.pipeline.transform(test).table

    def score(self, test: Dataset) -> Floats:
        return self.model.predict_scores(_take_rows(self.normalize(test), self.rows))


class Predictor:
    """Scores test tables, refitting the model only where one changes the training output."""

    def __init__(self, training: TrainingSet, method: MethodPipeline, model: Model) -> None:
        self.training, self._model = training, model
        self.normalizer = training.fit_normalizer(method)
        self._fitted: tuple[Table, FittedModel] | None = None

    def _fit_model(self, output: Table) -> FittedModel:
        if self._fitted is None or self._fitted[0] is not output:
            values = _take_rows(output, self.training.rows)
            self._fitted = output, self._model.fit(self.training.context, values)
        return self._fitted[1]

    def prepare_scoring(self, test: Dataset) -> tuple[FittedModel, Floats]:
        """The fitted model, and the values of `test` that it scores."""
        train_output, test_output = self.normalizer.transform_pair(test)
        return self._fit_model(train_output), _take_rows(test_output, self.training.rows)

    def normalize(self, test: Dataset) -> Table:
        return self.normalizer.transform_pair(test)[1]

    def score(self, test: Dataset) -> Floats:
        model, values = self.prepare_scoring(test)
        return model.predict_scores(values)

    def get_frozen_pairing(self) -> FrozenPairing:
        assert isinstance(self.normalizer, FrozenPairing)
        return self.normalizer

    def to_frozen(self) -> FrozenPredictor:
        pairing = self.get_frozen_pairing()
        model = self._fit_model(pairing.training.table)
        return FrozenPredictor(pairing.fitted, model, self.training.rows)


def _take_rows(table: Table, rows: Indices) -> Floats:
    return table.values if len(rows) == len(table.taxa) else table.values[rows]
