"""The base of the three simulated prediction scenarios (Wang, Sun and Luan, 2024)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainValidator, field_validator

from normbench.data.dataset import Dataset, Outcome
from normbench.data.table import Floats, Indices, Mask, Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names, suggest_name
from normbench.io import write_records, write_table
from normbench.scenarios.base import Point, Scenario, format_slug
from normbench.scenarios.grid import GridSettings
from normbench.scenarios.source import Source
from normbench.scenarios.splits import Split, Splits
from normbench.scenarios.templates import load_templates
from normbench.seeds import derive_seed, make_generator
from normbench.settings import AnyCase, Integer, Settings

MAX_GROUP_SIZE = 50_000
Keys = tuple[str, ...]


def _parse_disease_taxa(value: Any) -> int | list[str]:
    if isinstance(value, list | tuple):
        names = [str(name) for name in value]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise ValueError(f"{format_names(repeated)} is listed twice")
        return names
    if not str(value).isdecimal():
        raise ValueError(f"expected a number of taxa or a list of names (found {value})")
    return int(value)


class StudyParameters(Settings):
    """How a study is drawn from a template."""

    ed: float = Field(1.04, gt=0, le=1e6)
    controls: Integer = Field(50, ge=2, le=MAX_GROUP_SIZE)
    cases: Integer = Field(50, ge=2, le=MAX_GROUP_SIZE)
    depth: Integer = Field(1_000_000, ge=1, le=10**12)
    concentration: float = Field(1e6, ge=1e-3, le=1e15)
    disease_taxa: Annotated[Any, PlainValidator(_parse_disease_taxa)] = 10


class TemplateSources(Settings):
    train: Source | None = None
    test: Source | None = None


class SimulationSettings(GridSettings):
    templates: TemplateSources = TemplateSources()
    outcome_type: AnyCase[Literal["binary", "continuous"]] = "binary"


class OnePopulationSettings(SimulationSettings):
    @field_validator("templates")
    @classmethod
    def _drop_train_template(cls, templates: TemplateSources) -> TemplateSources:
        if templates.train and not templates.test:
            raise ValueError("this scenario draws both studies from `test`; name that one")
        if templates.train:
            log_notice("templates.train is not used: this scenario draws both studies from `test`.")
        return TemplateSources(test=templates.test)


@dataclass(frozen=True)
class DiseaseTaxa:
    """The row indices of the taxa that are enriched and depleted in cases."""

    enriched: Indices
    depleted: Indices


@dataclass(frozen=True)
class Replicate:
    """One iteration at one grid point."""

    point: Point
    iteration: int

    def __getitem__(self, key: str) -> Any:
        return self.point.parameters[key]

    def get_identity(self, own_keys: Keys) -> Mapping[str, Any]:
        """Return the values that determine a study: the common parameters and `own_keys`."""
        keys = (*StudyParameters.model_fields, *own_keys)
        return {key: self[key] for key in keys} | {"iteration": self.iteration}

    def get_study_name(self, role: str, own_keys: Keys) -> str:
        """Equal tables get equal names, whichever grid point they were drawn for."""
        identity = self.get_identity(own_keys)
        varied = {key: value for key, value in self.point.labels.items() if key in identity}
        return f"{role}_{format_slug(varied, self.iteration)}"


class Simulation(Scenario[SimulationSettings, Splits]):
    """Draws a training and a test study, independently of each other."""

    tasks = ("prediction",)
    train_keys: Keys = ()
    """The scenario's own parameters that the training study depends on."""
    test_keys: Keys = ()

    def __init__(self, settings: SimulationSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.outcome_type = settings.outcome_type
        self.templates = load_templates(settings.templates.train, settings.templates.test)
        self._rows = {taxon: row for row, taxon in enumerate(self.templates.taxa)}
        for point in self.list_points():
            self.check_parameters(point.parameters)

    def draw_training_study(self, replicate: Replicate, disease: DiseaseTaxa) -> Dataset:
        return self.draw_study(replicate, "train", self.templates.test, disease, ())

    def select_test_taxa(self, replicate: Replicate, disease: DiseaseTaxa) -> DiseaseTaxa:
        """Return the test study's disease taxa, given those of the training study."""
        return disease

    def get_eligible_taxa(self) -> Mask:
        """Return which taxa may be disease taxa."""
        return self.templates.test > 0

    def check_parameters(self, parameters: Mapping[str, Any]) -> None:
        requested = parameters["disease_taxa"]
        if isinstance(requested, int):
            available = int(self.get_eligible_taxa().sum())
            if requested > available:
                raise InputError(
                    f"disease_taxa: {requested} are requested, but the templates have {available}."
                )
            return
        for taxon in (taxon for taxon in requested if taxon not in self._rows):
            hint = suggest_name(taxon, self._rows)
            raise InputError(f"disease_taxa: the templates have no taxon {taxon!r}. {hint}")

    def list_points(self) -> Sequence[Point]:
        return self.settings.list_points()

    def make_data(self, point: Point, iteration: int) -> Splits:
        replicate = Replicate(point, iteration)
        disease = self._select_disease_taxa(replicate)
        train = self.draw_training_study(replicate, disease)
        test_disease = self.select_test_taxa(replicate, disease)
        test = self.draw_study(replicate, "test", self.templates.test, test_disease, self.test_keys)
        seed = derive_seed(self.seed, "learning", replicate.get_identity(self.train_keys))
        truth = [*self._list_truth(train, disease), *self._list_truth(test, test_disease)]
        return Splits([Split(train, [test], seed)], disease_taxa=truth)

    def draw_study(
        self, replicate: Replicate, role: str, template: Floats, disease: DiseaseTaxa, keys: Keys
    ) -> Dataset:
        """Each sample is Multinomial(depth, Dirichlet(concentration x its mean proportions)).

        For an outcome y, those are `template` with the disease taxa multiplied or divided by ed^y.
        """
        rng = make_generator(self.seed, role, replicate.get_identity(keys))
        outcome = self._draw_outcome(replicate, role, keys)
        present = np.flatnonzero(template)
        proportions = []
        for y, samples in groupby(outcome.values):
            means = template.copy()
            means[disease.enriched] *= replicate["ed"] ** y
            means[disease.depleted] /= replicate["ed"] ** y
            alpha = replicate["concentration"] * means[present] / means[present].sum()
            proportions.append(rng.dirichlet(alpha, len(list(samples))))
        counts = rng.multinomial(replicate["depth"], np.vstack(proportions))
        taxa = tuple(self.templates.taxa[row] for row in present)
        name = replicate.get_study_name(role, keys)
        return make_study(np.array(counts.T, float, order="C"), taxa, outcome, name)

    def _draw_outcome(self, replicate: Replicate, role: str, keys: Keys) -> Outcome:
        """0 for controls and 1 for cases or, if continuous, uniform between the two."""
        sizes = replicate["controls"], replicate["cases"]
        if self.outcome_type == "binary":
            return Outcome("condition", np.repeat([0.0, 1.0], sizes), ("control", "case"))
        rng = make_generator(self.seed, "phenotype", role, replicate.get_identity(keys))
        return Outcome("phenotype", rng.random(sum(sizes)))

    def _select_disease_taxa(self, replicate: Replicate) -> DiseaseTaxa:
        requested = replicate["disease_taxa"]
        if isinstance(requested, int):
            rng = make_generator(self.seed, "disease taxa", replicate.iteration, requested)
            rows = rng.choice(np.flatnonzero(self.get_eligible_taxa()), requested, replace=False)
        else:
            rows = np.array([self._rows[taxon] for taxon in requested], dtype=np.intp)
        return DiseaseTaxa(*np.array_split(rows, 2))

    def _list_truth(self, study: Dataset, disease: DiseaseTaxa) -> list[tuple[str, str, str]]:
        return [
            (study.table.name, self.templates.taxa[row], direction)
            for direction, rows in vars(disease).items()
            for row in rows
        ]

    def list_input_files(self) -> Sequence[Path]:
        sources = (self.settings.templates.train, self.settings.templates.test)
        return list(
            dict.fromkeys(path for source in sources if source for path in source.list_files())
        )

    def export_data(self, data: Splits, directory: Path) -> None:
        studies = {"train": data.splits[0].train, "test": data.splits[0].tests[0]}
        samples = []
        for role, study in studies.items():
            write_table(study.table, directory / f"{role}.tsv")
            assert study.outcome is not None
            outcome = study.outcome
            for sample, y in zip(study.table.samples, outcome.values.tolist(), strict=True):
                value = outcome.levels[int(y)] if outcome.levels else y
                samples.append((sample, study.table.name, value))
        write_records(("sample", "study", outcome.name), samples, directory / "samples.tsv")
        write_records(("study", "taxon", "direction"), data.disease_taxa, directory / "truth.tsv")

    def write_index(self, exported: Sequence[Path], directory: Path) -> None:
        """One metadata file for all studies, so that any of them can be compared."""
        lines = (
            line
            for replicate in exported
            for line in (replicate / "samples.tsv").read_bytes().splitlines(True)
        )
        (directory / "samples.tsv").write_bytes(b"".join(dict.fromkeys(lines)))

    def get_notes(self) -> Sequence[str]:
        notes = []
        if self.settings.templates.test is None:
            notes.append("The templates are the built-in, synthetic ones, not real populations.")
        if any(point.parameters["concentration"] > 1e4 for point in self.list_points()):
            notes.append(
                "At this concentration the simulated subjects are nearly identical, so the gaps "
                "between methods are far larger than on real cohorts."
            )
        return notes


def make_study(counts: Floats, taxa: tuple[str, ...], outcome: Outcome, name: str) -> Dataset:
    """A simulated study: one batch, and one sample from each subject."""
    samples = tuple(f"{name}_{number + 1:03}" for number in range(counts.shape[1]))
    table = Table(counts, taxa, samples, name).drop_absent_taxa()
    studies = (name,) * len(samples)
    return Dataset(table, studies, outcome=outcome, studies=studies, subjects=samples)
