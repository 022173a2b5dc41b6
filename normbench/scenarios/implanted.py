"""Known effects implanted in real samples, to measure per-taxon tests on a user's own table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from normbench.data.dataset import Dataset, Outcome
from normbench.data.table import Floats, Indices, Mask
from normbench.errors import InputError, NotApplicable
from normbench.scenarios.base import Point, Scenario
from normbench.scenarios.cohorts import count_samples_by_study
from normbench.scenarios.grid import GridSettings
from normbench.scenarios.permutation import permute_outcome
from normbench.scenarios.source import CohortSource
from normbench.seeds import derive_seed, make_generator
from normbench.settings import AnyCase, OneOrMore, Settings, SettingValidationError
from normbench.stats.design import Design, make_design
from normbench.stats.peers.taxon_tests import is_relative

Effect = Literal[
    "none", "depth", "richness", "increase", "weak", "both", "bloom", "prevalence", "increase+depth"
]
OBSERVED = "observed"
"""The `effect` of the condition that is the real table with its real outcome."""

_FOLD_CHANGES = {"increase": 6, "weak": 2, "both": 6, "bloom": 6, "increase+depth": 6}
_MAX_DEPTH = 150_000
_MIN_DEPTH_RATIO = 5.0


class ImplantedSource(CohortSource):
    outcome: str = ""
    min_prevalence: float = Field(0.1, ge=0, le=1)

    @model_validator(mode="after")
    def _reject_confounders(self) -> Self:
        if self.confounders:
            raise SettingValidationError(("confounders",), "only the prediction task takes them")
        return self


class ImplantedParameters(Settings):
    effect: AnyCase[Effect] = "increase"
    groups: AnyCase[str] = Field(
        "permuted", pattern=r"^(permuted|([2-9]|[1-9]\d+):([2-9]|[1-9]\d+))$"
    )
    """`permuted` for the real groups' sizes and structure, or CASES:CONTROLS drawn at random."""
    generator: AnyCase[Literal["multinomial", "lognormal"]] = "multinomial"


class ImplantedSettings(GridSettings):
    data: ImplantedSource
    simulation: ImplantedParameters = ImplantedParameters()
    grid: OneOrMore[dict[str, OneOrMore[Any]]] = Field(
        ({"effect": get_args(Effect)},), min_length=1
    )

    @model_validator(mode="after")
    def _require_outcome(self) -> Self:
        groups = {point.parameters["groups"] for point in self.list_points()}
        if not self.data.outcome and "permuted" in groups:
            reason = "give the outcome to permute, or group sizes such as `groups: 50:50`"
            raise SettingValidationError(("data", "outcome"), reason)
        return self


@dataclass(frozen=True)
class ImplantedDataset:
    """A table with its outcome, and which taxa were changed."""

    dataset: Dataset
    differential: Mask | None
    """None for the real outcome, where the truth is unknown."""
    has_targets: bool
    """Whether the changed taxa are common ones, so that sensitivity is meaningful."""
    min_prevalence: float
    iteration: int
    seed: int


def build_design(dataset: Dataset) -> Design:
    assert dataset.outcome is not None
    return make_design(
        dataset.outcome.values, None, dataset.studies, dataset.batches, dataset.subjects
    )


class Implanted(Scenario[ImplantedSettings, ImplantedDataset | None]):
    """Assigns groups at random, changes the cases' abundances, and draws new reads."""

    settings_type = ImplantedSettings
    tasks = ("differential",)

    def __init__(self, settings: ImplantedSettings, seed: int) -> None:
        super().__init__(settings, seed)
        source = settings.data
        dataset = source.load_cohorts() if source.outcome else source.read_dataset()
        dataset.table.require_reads()
        table = dataset.table.drop_absent_taxa()
        table = table.with_values(table.values)
        self.dataset = replace(dataset, table=table, metadata=None)
        self.is_relative = is_relative(table.values, table.totals)
        self.depths = table.totals
        if self.is_relative:  # the smallest proportion stands for one read
            self.depths = self.depths / np.where(table.values > 0, table.values, np.inf).min(axis=0)
        self.depth_ratio = _MIN_DEPTH_RATIO
        if source.outcome:
            medians = [np.median(self.depths[mask]) for mask in (dataset.cases, ~dataset.cases)]
            self.depth_ratio = max(self.depth_ratio, float(max(medians) / min(medians)))
        self._validate_samples()

    def list_points(self) -> Sequence[Point]:
        points = self.settings.list_points()
        if not self.settings.data.outcome:
            return points
        return [*points, Point({"effect": OBSERVED}, {"effect": OBSERVED})]

    def list_input_files(self) -> Sequence[Path]:
        return self.settings.data.list_files()

    def get_details(self) -> Mapping[str, Any]:
        source, outcome = self.settings.data, self.dataset.outcome
        points = [point.parameters for point in self.settings.list_points()]
        details = {
            "samples": len(self.dataset.table.samples),
            "taxa": len(self.dataset.table.taxa),
            "depth_ratio": self.depth_ratio,
            "min_prevalence": source.min_prevalence,
            "conditions": {key: list(dict.fromkeys(p[key] for p in points)) for key in points[0]},
        }
        if outcome is not None:
            details |= {"outcome": outcome.name, "studies": count_samples_by_study(self.dataset)}
            details |= dict(zip(("control", "case"), outcome.levels, strict=True))
        return details

    def make_data(self, point: Point, iteration: int) -> ImplantedDataset | None:
        """The real table exists once, so its later iterations have no data."""
        effect, min_prevalence = point.parameters["effect"], self.settings.data.min_prevalence
        if effect == OBSERVED:
            observed = ImplantedDataset(self.dataset, None, False, min_prevalence, 1, self.seed)
            return observed if iteration == 1 else None
        seed = derive_seed(self.seed, "implanted", iteration, point.parameters)
        rng = make_generator(seed, "implanted data")
        dataset, samples = self._assign_groups(point.parameters["groups"], rng)
        depths = np.minimum(self.depths[samples] / 2, _MAX_DEPTH)
        if "depth" in effect:
            depths[dataset.cases] /= self.depth_ratio
        if point.parameters["generator"] == "lognormal":
            abundances = self._lognormal_model.draw_abundances(len(samples), rng)
            abundances, changed = implant_effect(effect, abundances, dataset.cases, rng, spread=0.5)
        else:
            abundances = dataset.table.values / dataset.table.totals
            abundances, changed = implant_effect(effect, abundances, dataset.cases, rng)
        counts = _draw_reads(abundances, depths, rng)
        table = dataset.table.with_values(
            counts / counts.sum(axis=0) if self.is_relative else counts
        )
        has_targets = bool(changed.any()) and effect != "richness"
        return ImplantedDataset(
            replace(dataset, table=table), changed, has_targets, min_prevalence, iteration, seed
        )

    @cached_property
    def _lognormal_model(self) -> "LognormalModel":
        return LognormalModel(self.dataset.table.values / self.dataset.table.totals)

    def _assign_groups(self, groups: str, rng: Generator) -> tuple[Dataset, Indices]:
        """Return the labelled samples, and their indices in the real table."""
        table = self.dataset.table
        if groups == "permuted":
            outcome = permute_outcome(self.dataset, rng)
            return replace(self.dataset, outcome=outcome), np.arange(len(table.samples))
        sizes = [int(size) for size in groups.split(":")]
        samples = rng.choice(len(table.samples), sum(sizes), replace=False)
        outcome = Outcome("group", np.repeat([1.0, 0.0], sizes), ("control", "case"))
        return Dataset(table.take_samples(samples), outcome=outcome), samples

    def _validate_samples(self) -> None:
        table = self.dataset.table
        for groups in sorted({point.parameters["groups"] for point in self.settings.list_points()}):
            if groups == "permuted":
                design = build_design(self.dataset)
                if min(design.cases.sum(), (~design.cases).sum()) < 2:
                    raise InputError(f"{table.name}: each group needs at least two subjects.")
                blocks = design.blocks
                if (
                    blocks is not None
                    and not (np.bincount(blocks, design.cases) % np.bincount(blocks)).any()
                ):
                    raise InputError(
                        f"{table.name}: no study or batch has both cases and controls."
                    )
            elif sum(map(int, groups.split(":"))) > len(table.samples):
                raise InputError(
                    f"{table.name}: has {len(table.samples)} samples, too few for groups {groups}."
                )


def implant_effect(
    effect: str, abundances: Floats, cases: Mask, rng: Generator, spread: float = 0.0
) -> tuple[Floats, Mask]:
    """Change the cases' abundances, and return them with the changed taxa.

    Each taxon's log fold change is multiplied by a uniform number within `spread` of 1.
    """
    targets = _select_targets(effect, abundances, rng)
    changed, factors = np.zeros(len(abundances), dtype=bool), np.ones(abundances.shape)
    changed[targets] = True
    if effect in _FOLD_CHANGES:
        powers = rng.uniform(1 - spread, 1 + spread, (len(targets), 1))
        if effect == "both":
            powers[1::2] *= -1
        factors[np.ix_(targets, cases)] = _FOLD_CHANGES[effect] ** powers
    else:
        factors[np.ix_(targets, cases)] = rng.random((len(targets), cases.sum())) < 0.5
    factors *= abundances
    return np.where(factors.any(axis=0), factors, abundances), changed  # no sample is emptied


def _select_targets(effect: str, abundances: Floats, rng: Generator) -> Indices:
    if effect in ("none", "depth"):
        return np.empty(0, dtype=np.intp)
    prevalences = np.count_nonzero(abundances, axis=1) / abundances.shape[1]
    if effect == "richness":
        return np.flatnonzero(prevalences < 0.1)
    common = np.flatnonzero(prevalences >= 0.2)
    if len(common) < 2:
        raise NotApplicable("an effect needs two or more taxa that are in 20% of the samples.")
    if effect == "bloom":
        descending = np.argsort(-abundances[common].sum(axis=1), kind="stable")
        return common[descending[: max(1, len(common) // 10)]]
    return rng.choice(common, max(1, len(common) // 5), replace=False)


def _draw_reads(abundances: Floats, depths: Floats, rng: Generator) -> Floats:
    counts = np.zeros(abundances.shape)
    for column, (sample, depth) in enumerate(zip(abundances.T, depths, strict=True)):
        rows = np.flatnonzero(sample > 0)
        counts[rows, column] = rng.multinomial(
            max(1, int(depth)), sample[rows] / sample[rows].sum()
        )
    return counts


class LognormalModel:
    """Zero-inflated log-normal abundances, whose Gaussian copula follows the real table.

    A taxon is present where its latent normal variable is in the top `prevalence`, and that
    variable's quantile within this range is the quantile of its log abundance.
    """

    def __init__(self, proportions: Floats) -> None:
        from scipy.special import ndtri

        from normbench.stats.ranks import average_ranks

        logs = np.log(np.where(proportions > 0, proportions, np.nan))
        self.prevalences = (proportions > 0).mean(axis=1)
        self.means, self.deviations = np.nanmean(logs, axis=1), np.nanstd(logs, axis=1)
        scores = ndtri((average_ranks(proportions) - 0.5) / proportions.shape[1])
        scores -= scores.mean(axis=1, keepdims=True)
        self.loadings = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-9)

    def draw_abundances(self, sample_count: int, rng: Generator) -> Floats:
        from scipy.special import ndtr, ndtri

        latent = self.loadings @ rng.standard_normal((self.loadings.shape[1], sample_count))
        rows, columns = np.nonzero(latent > -ndtri(self.prevalences)[:, None])
        scores = -ndtri(
            np.clip(ndtr(-latent[rows, columns]) / self.prevalences[rows], 1e-9, 1 - 1e-9)
        )
        abundances = np.zeros(latent.shape)
        abundances[rows, columns] = np.exp(self.means[rows] + self.deviations[rows] * scores)
        abundances[self.prevalences.argmax(), ~abundances.any(axis=0)] = 1  # no sample is empty
        return abundances / abundances.sum(axis=0)
