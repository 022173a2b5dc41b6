"""Fitting one candidate to all the cohorts of a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.errors import InputError, NormbenchError, log, log_notice
from normbench.evaluation.importance import summarize_importances
from normbench.evaluation.recommendation import Recommendation, compute_recommendation
from normbench.parallel import use_threads
from normbench.pipeline import Pairing, load_plugins
from normbench.pipeline.candidate import Candidate
from normbench.progress import track_step
from normbench.report.verdict import format_headline
from normbench.scenarios.cohorts import (
    Cohorts,
    CohortSettings,
    derive_training_seed,
    select_training_cohort,
)
from normbench.spec import Spec, load_spec
from normbench.store.experiment import compute_input_checksums
from normbench.store.manifest import get_versions
from normbench.store.reader import Run, open_run
from normbench.tasks.model import Predictor, TrainingSet
from normbench.tasks.prediction import Prediction
from normbench.tasks.scores import THRESHOLD
from normbench.workflows.new_samples import TrainingSummary
from normbench.workflows.predict import ModelCard, TrainedModel

if TYPE_CHECKING:
    import pandas as pd


def train(
    directory: str | Path,
    method: str | None = None,
    plugins: Sequence[str | Path] = (),
    n_jobs: int | None = None,
) -> TrainedModel:
    """Fit a candidate to all the cohorts of a run, as `normbench train` does.

    Parameters
    ----------
    directory : str or Path
        The result directory of `compare`. The run's input files must still exist.
    method : str, optional
        METHOD or METHOD@MODEL; by default the recommended candidate.
    plugins : sequence of paths, optional
    n_jobs : int, optional
        Threads; by default all cores. It changes no result.

    Returns
    -------
    TrainedModel
    """
    with use_threads(n_jobs):
        return Trainer.from_directory(Path(directory), method, plugins).train_model()


class Trainer:
    """A cohort run's data and settings, with one candidate.

    It uses the seed of the run's first iteration, so a study that was held out gets the scores
    that a leave-one-study-out benchmark gives it.
    """

    def __init__(
        self,
        run: Run,
        spec: Spec,
        recommendation: Recommendation,
        method: Any = None,
        scenario: Any = None,
    ) -> None:
        task, settings = spec.make_task(), spec.scenario_settings
        if not (isinstance(task, Prediction) and isinstance(settings, CohortSettings)):
            raise _make_scenario_error(run)
        self._run, self._spec, self._task, self._settings = run, spec, task, settings
        self._scenario, self._recommendation = scenario, recommendation
        self._is_current = True
        self.candidate = self._choose_candidate(method)

    @classmethod
    def from_directory(cls, directory: Path, method: str | None, plugins: Sequence[Any]) -> Self:
        run = open_run(directory)
        if not run.has_cohorts:
            raise _make_scenario_error(run)
        # Other candidates may be Python objects that this process does not know.
        spec = load_spec(directory / "spec.yaml", ["methods=tss"])
        load_plugins(plugins)
        trainer = cls(run, spec, compute_recommendation(run), method)
        checksums = compute_input_checksums(spec, trainer.list_input_files(), directory)
        for name, checksum in checksums.items():
            if run.manifest.inputs.get(name, checksum) != checksum:
                log_notice(f"{Path(name).name} has changed since the run; it is used as it is now.")
                trainer._is_current = False
        return trainer

    def list_input_files(self) -> list[Path]:
        return self._settings.data.list_files()

    def _choose_candidate(self, method: Any) -> Candidate:
        if method is None:
            headline = format_headline(self._run, self._recommendation)
            method = self._recommendation.recommended
            if method is None:
                raise InputError(f"{self._run.directory}: {headline} Name one with `method`.")
            log_notice(headline)
        candidates = [item for item in self._spec.methods if item.label == method]
        candidates = candidates or self._task.expand_candidates([method])
        if len(candidates) != 1:
            raise InputError(f"`method` names {len(candidates)} candidates, and one is needed.")
        return candidates[0]

    def _get_scenario(self) -> Cohorts:
        self._scenario = self._scenario or self._spec.make_scenario()
        return self._scenario

    def _make_predictor(self, dataset: Dataset, pairing: Pairing) -> Predictor:
        cohort = select_training_cohort(dataset, self._settings.design)
        log.info(f"Training {self.candidate.label} on {len(cohort.table.samples)} samples.")
        seed = derive_training_seed(self._spec.seed, 1, list(set(cohort.study_labels)))
        training = TrainingSet(cohort, pairing, seed, self._settings.data.min_prevalence)
        return Predictor(training, self.candidate.method, self._task.get_model(self.candidate))

    def _make_model(self, predictor: Predictor, get_threshold: Callable[[], float]) -> TrainedModel:
        cohort = predictor.training.cohort
        assert cohort.outcome is not None
        summary = TrainingSummary.from_cohort(cohort, self._settings.data.level)
        card = ModelCard(
            candidate=self.candidate.label,
            description=self._task.get_model(self.candidate).description,
            needs_batch=self.candidate.method.needs_batch,
            outcome=cohort.outcome.name,
            levels=cohort.outcome.levels,
            threshold=get_threshold() if cohort.outcome.kind == "binary" else None,
            has_signal=self._recommendation.has_signal,
            sample_count=len(cohort.table.samples),
            study_count=len(set(cohort.study_labels)),
            units=summary.units,
            level=summary.level,
            versions=get_versions(),
        )
        return TrainedModel(card, summary, predictor)

    def predict_samples(self, counts: Any, **options: Any) -> dict[str, Sequence[Any]]:
        """Train with the run's own pairing and the threshold 0.5, and score new samples."""
        pairing = self._task.settings.pairing
        if pairing == "study":
            log_notice("This run has `pairing=study`, so a score can depend on other new samples.")
        dataset = self._settings.data.load_cohorts(for_evaluation=False)
        model = self._make_model(self._make_predictor(dataset, pairing), lambda: THRESHOLD)
        columns = model.compute_predictions(counts, **options)
        if shared := np.intersect1d(columns["sample"], dataset.table.samples).tolist():
            log_notice(
                f"{len(shared)} samples have the ids of training samples, such as {shared[0]!r}. "
                "If they are the same, their scores are far too good."
            )
        return columns

    @cached_property
    def _frozen_predictor(self) -> Predictor:
        if self._task.settings.pairing == "study":
            log_notice(
                "This run has `pairing=study`, which a saved model cannot use. It is trained with "
                "`pairing=frozen`, so its scores may differ from the run's."
            )
            self._task = Prediction(self._task.settings.model_copy(update={"pairing": "frozen"}))
            self._is_current = False
        return self._make_predictor(self._get_scenario().dataset, "frozen")

    def train_model(self) -> TrainedModel:
        predictor = self._frozen_predictor
        model = self._make_model(predictor, lambda: choose_threshold(self._get_held_out_scores()))
        return replace(model, predictor=predictor.to_frozen())

    def get_training_table(self) -> Table:
        """The normalized training table, exactly as the model saw it."""
        return self._frozen_predictor.get_frozen_pairing().training.table

    def _get_held_out_scores(self) -> "pd.DataFrame":
        stored = self._run.read_table("predictions") if self._is_current else None
        if stored is not None and (is_own := stored["method"] == self.candidate.label).any():
            return stored[is_own]
        return self._evaluate_candidate("predictions")

    def get_importances(self) -> "pd.DataFrame":
        """Each taxon's mean importance and direction, the most important first."""
        stored = self._run.read_table("importance") if self._is_current else None
        if stored is None or not (stored["method"] == self.candidate.label).all():
            stored = self._evaluate_candidate("importance")
        return summarize_importances(stored)

    def _evaluate_candidate(self, table: str) -> "pd.DataFrame":
        """Compute a result table that the run lacks for this candidate, on the run's splits."""
        import pandas as pd

        log.info(f"Computing the held-out {table} of {self.candidate.label}.")
        scenario, frames, reason = self._get_scenario(), [], ""
        score = (
            partial(self._task.score_control, table) if table == "importance" else self._task.score
        )
        points = list(scenario.list_points())
        with track_step("Held-out splits", len(points)) as add_progress:
            for point in points:
                results = score(scenario.make_data(point, 1), [self.candidate])
                for cell in results[self.candidate.label]:
                    reason = cell.reason or reason
                    if table in cell.tables:
                        frame = pd.DataFrame(cell.tables[table])
                        frames.append(frame.assign(**point.labels, **cell.part))
                add_progress()
        if not frames:
            raise InputError(f"{self.candidate.label} has no held-out {table}: {reason}")
        return pd.concat(frames, ignore_index=True)


def _make_scenario_error(run: Run) -> NormbenchError:
    return InputError(
        f"{run.directory}: holds scenario {run.manifest.scenario}, which has no cohorts to train "
        "on. Use the result directory of `normbench compare`."
    )


def choose_threshold(predictions: "pd.DataFrame") -> float:
    """The threshold with the best balanced accuracy on held-out scores, averaged over studies.

    >>> import pandas as pd
    >>> choose_threshold(pd.DataFrame({"test": "a", "label": [0, 0, 1], "score": [0.1, 0.2, 0.3]}))
    0.25
    """
    sizes = predictions.groupby(["test", "label"], observed=True)["score"].transform("size")
    weights = np.where(predictions["label"] == 1, -1, 1) / sizes.to_numpy()
    scores, index = np.unique(predictions["score"], return_inverse=True)
    if len(scores) < 2:
        return THRESHOLD
    best = np.bincount(index, weights).cumsum()[:-1].argmax()  # Youden's index at each gap
    return float(scores[best : best + 2].mean())
