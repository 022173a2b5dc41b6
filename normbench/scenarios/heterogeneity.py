"""The three simulated scenarios: studies that differ in population, batch or disease taxa."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from normbench.data.dataset import Dataset, Outcome
from normbench.data.table import Floats, Mask
from normbench.errors import InputError
from normbench.scenarios.simulation import (
    DiseaseTaxa,
    OnePopulationSettings,
    Replicate,
    Simulation,
    SimulationSettings,
    StudyParameters,
    make_study,
)
from normbench.seeds import make_generator
from normbench.settings import Integer, SettingValidationError

_VARIANCE_ACROSS_TAXA = 0.01


class _PopulationParameters(StudyParameters):
    ep: float = Field(0.1, ge=0, le=1)


class _PopulationSettings(SimulationSettings):
    simulation: _PopulationParameters = _PopulationParameters()

    @model_validator(mode="after")
    def _check_templates(self) -> Self:
        if bool(self.templates.train) != bool(self.templates.test):
            reason = "give both `train` and `test`, or neither to use the built-in pair"
            raise SettingValidationError(("templates",), reason)
        return self


class Population(Simulation):
    """The training template is ep x train + (1 - ep) x test; the disease is the same in both."""

    settings_type = _PopulationSettings
    train_keys = ("ep",)

    def get_eligible_taxa(self) -> Mask:
        return (self.templates.train > 0) & (self.templates.test > 0)

    def draw_training_study(self, replicate: Replicate, disease: DiseaseTaxa) -> Dataset:
        mixed = replicate["ep"] * self.templates.train + (1 - replicate["ep"]) * self.templates.test
        return self.draw_study(replicate, "train", mixed, disease, self.train_keys)


class _BatchParameters(StudyParameters):
    sev_mean: float = Field(0, ge=0, le=1e12)
    sev_var: float = Field(1, gt=0, le=1e6)


class _BatchSettings(OnePopulationSettings):
    simulation: _BatchParameters = _BatchParameters()


class BatchEffect(Simulation):
    """A training count c becomes m + g + (c - m) sqrt(d), rounded and clipped at 0.

    m is the taxon's mean at the sample's outcome. Each taxon draws g from a normal distribution
    with mean `sev_mean`, and d from an inverse gamma with mean `sev_var`.
    """

    settings_type = _BatchSettings
    train_keys = ("sev_mean", "sev_var")

    def draw_training_study(self, replicate: Replicate, disease: DiseaseTaxa) -> Dataset:
        study = super().draw_training_study(replicate, disease)
        assert study.outcome is not None
        counts = self._apply_batch_effect(study.table.values, study.outcome, replicate)
        name = replicate.get_study_name("train", self.train_keys)
        return make_study(counts, study.table.taxa, study.outcome, name)

    def _apply_batch_effect(self, counts: Floats, outcome: Outcome, replicate: Replicate) -> Floats:
        rng = make_generator(self.seed, "batch effect", replicate.get_identity(self.train_keys))
        per_taxon = (len(counts), 1)
        shift = rng.normal(replicate["sev_mean"], _VARIANCE_ACROSS_TAXA**0.5, per_taxon)
        shape = 2 + replicate["sev_var"] ** 2 / _VARIANCE_ACROSS_TAXA
        variance_factor = replicate["sev_var"] * (shape - 1) / rng.standard_gamma(shape, per_taxon)
        means = _fit_means(counts, outcome)
        return np.round(np.maximum(means + shift + (counts - means) * np.sqrt(variance_factor), 0))


def _fit_means(counts: Floats, outcome: Outcome) -> Floats:
    """Each taxon's group means, or its least-squares line on a continuous outcome."""
    if outcome.kind == "continuous":
        y = outcome.values - outcome.values.mean()
        return np.asarray(counts.mean(axis=1, keepdims=True) + np.outer(counts @ y / (y @ y), y))
    cases = outcome.values == 1
    return np.where(cases, *(counts[:, g].mean(axis=1, keepdims=True) for g in (cases, ~cases)))


class _DiseaseParameters(StudyParameters):
    overlap: Integer = Field(2, ge=0)


class _DiseaseSettings(OnePopulationSettings):
    simulation: _DiseaseParameters = _DiseaseParameters()


class DiseaseModel(Simulation):
    """The test study keeps `overlap` disease taxa, half of each direction, and draws the rest."""

    settings_type = _DiseaseSettings
    test_keys = ("overlap",)

    def check_parameters(self, parameters: Mapping[str, Any]) -> None:
        super().check_parameters(parameters)
        requested, overlap = parameters["disease_taxa"], parameters["overlap"]
        count = requested if isinstance(requested, int) else len(requested)
        if overlap > count:
            raise InputError(f"overlap: {overlap} is more than the {count} disease taxa.")
        if 2 * count - overlap > self.get_eligible_taxa().sum():
            raise InputError(f"overlap: at {overlap}, the template has too few other taxa to draw.")

    def select_test_taxa(self, replicate: Replicate, disease: DiseaseTaxa) -> DiseaseTaxa:
        overlap, requested = replicate["overlap"], replicate["disease_taxa"]
        rng = make_generator(self.seed, "overlap", replicate.iteration, requested, overlap)
        directions = (disease.enriched, disease.depleted)
        unused = np.setdiff1d(np.flatnonzero(self.get_eligible_taxa()), np.concatenate(directions))
        replacements = iter(rng.permutation(unused))
        changed = []
        for rows, kept in zip(directions, (overlap - overlap // 2, overlap // 2), strict=True):
            shuffled = rng.permutation(rows)
            shuffled[kept:] = [next(replacements) for _ in shuffled[kept:]]
            changed.append(shuffled)
        return DiseaseTaxa(*changed)
