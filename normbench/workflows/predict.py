"""A trained model: scoring and normalizing new samples, saving and loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_list
from normbench.io.files import wrap_parse_errors
from normbench.models import restore_model
from normbench.models.base import read_array, require_valid_state
from normbench.models.model_file import read_model_file, write_model_file
from normbench.pipeline import load_plugins
from normbench.pipeline.fitted import report_unseen_taxa
from normbench.pipeline.state import from_state, to_state
from normbench.tasks.model import FrozenPredictor, Predictor
from normbench.workflows.new_samples import TrainingSummary, apply_in_id_order

if TYPE_CHECKING:
    import pandas as pd


class ModelCard(BaseModel):
    """The `model` section of model.json. Its field names are part of the file format."""

    candidate: str
    description: str
    needs_batch: bool
    outcome: str
    levels: tuple[str, ...]
    """The control or reference first; none for a continuous outcome."""
    threshold: float | None
    """For a binary outcome only."""
    has_signal: bool | None
    sample_count: int
    study_count: int
    units: str
    level: str | None
    versions: dict[str, str]


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A normalization and a model, fitted to all the cohorts of a run.

    Get one from `load_model`, `train` or `Comparison.train`.

    Attributes
    ----------
    card : ModelCard
        The candidate, outcome, decision threshold, training units and package versions.
    """

    card: ModelCard
    summary: TrainingSummary
    predictor: FrozenPredictor | Predictor

    def __repr__(self) -> str:
        return f"<TrainedModel {self.card.candidate} for {self.card.outcome}>"

    def predict(self, counts: Any, metadata: Any = None, **options: Any) -> "pd.DataFrame":
        """Score new samples, as `normbench predict` does.

        Parameters
        ----------
        counts : DataFrame or path
            A DataFrame has samples in rows. Taxa are matched by name.
        metadata : DataFrame or path, optional
        **options
            `batch` (one metadata column or several; by default the table is one batch),
            `allow_missing_taxa`, `where`, and the options of `read_table`.

        Returns
        -------
        DataFrame
            The columns `sample`, `score`, `call` and `unseen_share`. Several classes have
            `score_LEVEL` each, and a continuous outcome has `prediction` and no call.
        """
        import pandas as pd

        return pd.DataFrame(self.compute_predictions(counts, metadata, **options))

    def compute_predictions(
        self, counts: Any, metadata: Any = None, **options: Any
    ) -> dict[str, Sequence[Any]]:
        new, card = self._load_samples(counts, metadata, options), self.card
        if card.has_signal is False:
            log_notice("This model did not beat chance on held-out samples: do not rely on it.")
        if card.needs_batch:
            log_notice(
                f"{card.candidate} assumes that a new batch has about the outcomes of the training "
                "cohorts; otherwise its predictions are biased."
            )
        scores = apply_in_id_order(self.predictor.score, new)
        return {
            "sample": new.table.samples,
            **_format_scores(scores, card),
            "unseen_share": self.summary.compute_unseen_fractions(new.table).tolist(),
        }

    def normalize_table(self, counts: Any, metadata: Any = None, **options: Any) -> Table:
        """Apply only the normalization. The result has exactly the training taxa."""
        new = self._load_samples(counts, metadata, options)
        report_unseen_taxa(new.table, self.summary.taxa)
        values = apply_in_id_order(self._normalize_values, new)
        return Table(values, self.summary.taxa, new.table.samples, new.table.name)

    def _normalize_values(self, new: Dataset) -> Floats:
        return self.predictor.normalize(new).values

    def _load_samples(self, counts: Any, metadata: Any, options: dict[str, Any]) -> Dataset:
        new = self.summary.load_samples(counts, metadata, **options)
        self.summary.check_units(new, self._normalize_values)
        return new

    def save(self, path: str | Path) -> None:
        """Write the model file, which `load_model` and ``--model`` read without the training data.

        Raises
        ------
        InputError
            If the model or a plugin method holds more than numbers and text.
        """
        predictor = self.predictor
        assert isinstance(predictor, FrozenPredictor)
        arrays = {"prevalence": self.summary.prevalence, "rows": predictor.rows.astype(np.int64)}
        sections = {
            "model": (self.card.model_dump(mode="json"), arrays),
            "normalization": to_state(predictor.pipeline),
            "classifier": predictor.model.to_state(),
        }
        write_model_file(path, sections)
        if not self.card.levels:
            log_notice(f"{path}: a forest's leaves hold training outcomes, without sample ids.")
        if steps := predictor.pipeline.holds_profiles:
            log_notice(
                f"{path}: holds counts of training samples, without their ids, because "
                f"{format_list(steps)} needs them. Share it as you would share those counts."
            )


def _format_scores(scores: Floats, card: ModelCard) -> dict[str, list[Any]]:
    if not card.levels:
        return {"prediction": scores.tolist()}
    if card.threshold is None:
        columns = dict(
            zip((f"score_{level}" for level in card.levels), scores.tolist(), strict=True)
        )
        return columns | {"call": [card.levels[code] for code in scores.argmax(axis=0)]}
    calls = [card.levels[is_case] for is_case in (scores > card.threshold).tolist()]
    return {"score": scores.tolist(), "call": calls}


def load_model(path: str | Path, plugins: Sequence[str | Path] = ()) -> TrainedModel:
    """Read a model file that `normbench train` wrote. No code from the file is executed.

    Parameters
    ----------
    path : str or Path
    plugins : sequence of paths, optional
        The plugin files that define its method, if that is not built in.

    Returns
    -------
    TrainedModel

    Raises
    ------
    InputError
        If the file is damaged, or from a newer normbench.
    """
    load_plugins(plugins)
    sections = read_model_file(path)
    with wrap_parse_errors(str(path), "normbench model file"):
        try:
            return _restore_sections(sections)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def _restore_sections(sections: dict[str, Any]) -> TrainedModel:
    fields, arrays = sections["model"]
    card = ModelCard.model_validate(fields)
    pipeline, model = from_state(*sections["normalization"]), restore_model(*sections["classifier"])
    rows = read_array(arrays, "rows", np.int64, model.taxon_count)
    require_valid_state(0 <= rows.min() <= rows.max() < len(pipeline.taxa), "rows are out of range")
    prevalence = read_array(arrays, "prevalence", np.float64, len(pipeline.taxa))
    summary = TrainingSummary(pipeline.taxa, prevalence, card.units, card.level)
    return TrainedModel(card, summary, FrozenPredictor(pipeline, model, rows))
