"""Real cohorts: train on some subjects, and test on others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from normbench.data.annotation import require_metadata
from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.scenarios.base import Point, Scenario
from normbench.scenarios.permutation import permute_outcome
from normbench.scenarios.source import CohortSource
from normbench.scenarios.splits import Split, Splits, split_folds, take_cohort
from normbench.seeds import derive_seed, make_generator
from normbench.settings import AnyCase, Settings

Design = Literal["pairwise", "loso", "within"]


class CohortSettings(Settings):
    data: CohortSource
    design: AnyCase[Design | Literal["auto"]] = "pairwise"


def derive_training_seed(seed: int, iteration: int, studies: Sequence[str]) -> int:
    """It depends on the training studies alone, so `predict` can repeat a benchmark's model."""
    return derive_seed(seed, "learning", iteration, sorted(studies))


def select_studies(dataset: Dataset, names: Sequence[str]) -> Dataset:
    return take_cohort(dataset, np.isin(dataset.study_labels, names), ", ".join(names))


def list_testable_studies(dataset: Dataset) -> list[str]:
    """The studies in which the outcome varies."""
    studies, values = np.array(dataset.study_labels), dataset.get_outcome().values
    return [name for name in sorted(set(dataset.study_labels)) if np.ptp(values[studies == name])]


def select_training_cohort(dataset: Dataset, design: str) -> Dataset:
    """All the samples that the design trains on: only `loso` uses a study with one class."""
    is_loso = design == "loso"
    names = sorted(set(dataset.study_labels)) if is_loso else list_testable_studies(dataset)
    return select_studies(dataset, names)


def count_samples_by_study(dataset: Dataset) -> list[dict[str, Any]]:
    """Each study's name, its samples in each class, and its subjects."""
    studies, subjects = np.array(dataset.study_labels), np.array(dataset.subject_ids)
    outcome = dataset.get_outcome()
    groups = {level: outcome.values == code for code, level in enumerate(outcome.levels)}
    if outcome.kind == "binary":
        groups = {"cases": dataset.cases, "controls": ~dataset.cases}
    groups = groups or {"samples": np.ones(len(studies), dtype=bool)}
    return [
        {"study": name}
        | {key: int(members[studies == name].sum()) for key, members in groups.items()}
        | {"subjects": len(set(subjects[studies == name]))}
        for name in sorted(set(dataset.study_labels))
    ]


class Cohorts(Scenario[CohortSettings, Splits]):
    """`pairwise` trains on each study, `loso` on all but one, `within` cross-validates in each.

    Its `settings` have the design and the outcome's levels filled in from the data.
    """

    settings_type = CohortSettings
    tasks = ("prediction",)
    replicates = "subjects"

    def __init__(self, settings: CohortSettings, seed: int) -> None:
        dataset = settings.data.load_cohorts()
        self._outcome = dataset.get_outcome()
        self.outcome_type = self._outcome.kind
        self._studies = sorted(set(dataset.study_labels))
        self._names = list_testable_studies(dataset)
        super().__init__(self._fill_settings(settings), seed)
        self._control_features = _encode_control_features(dataset, settings.data)
        self.dataset = replace(dataset, metadata=None)  # workers get no other columns
        self._validate_design()
        if self.settings.design == "within" and settings.data.batch:
            self.revision = 2  # folds are stratified by batch

    def _fill_settings(self, settings: CohortSettings) -> CohortSettings:
        default = {1: "within", 2: "pairwise"}.get(len(self._names), "loso")
        if default == "pairwise" and len(self._studies) > 2:
            default = "loso"  # in which studies with one class can train
        design = default if settings.design == "auto" else settings.design
        data = settings.data.model_copy(
            update=self._get_sides() or {"outcome_type": self.outcome_type}
        )
        return settings.model_copy(update={"design": design, "data": data})

    def _get_sides(self) -> dict[str, str]:
        is_binary = self.outcome_type == "binary"
        return (
            dict(zip(("control", "case"), self._outcome.levels, strict=True)) if is_binary else {}
        )

    def list_points(self) -> Sequence[Point]:
        return [self._make_point(name) for name in self._names]

    def _make_point(self, name: str) -> Point:
        is_loso = self.settings.design == "loso"
        others = [other for other in (self._studies if is_loso else self._names) if other != name]
        others_label = "others"
        while others_label in self._studies:
            others_label = f"all {others_label}"
        label, train, tests = {
            "pairwise": (name, [name], others),
            "loso": (others_label, others, [name]),
            "within": (name, [name], [name]),
        }[self.settings.design]
        return Point({"train": label}, {"train": train}, [{"test": test} for test in tests])

    def make_data(self, point: Point, iteration: int) -> Splits:
        return self._split_dataset(self.dataset, point, iteration)

    def make_permuted_data(self, point: Point, iteration: int) -> Splits:
        rng = make_generator(self.seed, "permuted outcome", iteration)
        dataset = replace(self.dataset, outcome=permute_outcome(self.dataset, rng))
        return replace(self._split_dataset(dataset, point, iteration), keep_predictions=False)

    def _split_dataset(self, dataset: Dataset, point: Point, iteration: int) -> Splits:
        names = point.parameters["train"]
        train = select_studies(dataset, names)
        seed = derive_training_seed(self.seed, iteration, names)
        is_within = self.settings.design == "within"
        if is_within:
            splits = split_folds(train, seed)
        else:
            tests = [select_studies(dataset, [str(part["test"])]) for part in point.parts]
            splits = [Split(train, [_exclude_subjects(test, train) for test in tests], seed)]
        return Splits(
            splits,
            point.parts,
            self.settings.data.min_prevalence,
            keep_predictions=True,
            cross_validated=train if is_within else None,
            control_features=self._control_features,
        )

    def list_input_files(self) -> Sequence[Path]:
        return self.settings.data.list_files()

    def get_details(self) -> Mapping[str, Any]:
        data = self.settings.data
        return {
            "outcome": data.outcome,
            "outcome_type": self.outcome_type,
            "levels": list(self._outcome.levels),
            **self._get_sides(),
            "design": self.settings.design,
            "batch": data.batch,
            "confounders": list(data.confounders),
            "studies": count_samples_by_study(self.dataset),
        }

    def _validate_design(self) -> None:
        self._report_one_class_studies()
        if self.settings.design == "within":
            self._require_enough_subjects()
        elif len(self._names) < 2:
            raise InputError(
                f"Design {self.settings.design} needs two or more studies that can be tested, and "
                f"has only {format_names(self._names)}. Pass `study=COLUMN`, or `design=within`."
            )
        else:
            self._check_shared_subjects()

    def _report_one_class_studies(self) -> None:
        values, levels = self._outcome.values, self._outcome.levels
        problems = []
        for name in self._studies:
            present = np.unique(values[np.array(self.dataset.study_labels) == name])
            absent = [level for code, level in enumerate(levels) if code not in present]
            if name not in self._names:
                only = levels[int(present[0])] if levels else f"{present[0]:g}"
                problems.append(f"{name!r} has only {only!r}")
            elif absent:
                log_notice(
                    f"Study {name!r} has no {format_names(absent)}, so its metrics average over "
                    "its other classes."
                )
        if not self._names:
            raise InputError(
                f"{self._outcome.name!r} varies within no study, so none can be tested: "
                f"{'; '.join(problems)}.\nThe outcome is then confounded with the study. Give "
                "samples that were collected together one study name."
            )
        if problems:
            role = "trained on, but not tested" if self.settings.design == "loso" else "left out"
            log_notice(f"A study with one outcome is {role}: {'; '.join(problems)}.")

    def _require_enough_subjects(self) -> None:
        studies, subjects = np.array(self.dataset.study_labels), np.array(self.dataset.subject_ids)
        for name in self._names:
            for code, level in enumerate(self._outcome.levels):
                if len(set(subjects[(studies == name) & (self._outcome.values == code)])) == 1:
                    raise InputError(
                        f"Study {name!r} has only one subject with {level!r}, so it cannot be "
                        "cross-validated. Leave it out with `where`."
                    )

    def _check_shared_subjects(self) -> None:
        studies, subjects = np.array(self.dataset.study_labels), np.array(self.dataset.subject_ids)
        shared: set[str] = set()
        for point in self.list_points():
            is_trained = np.isin(subjects, subjects[np.isin(studies, point.parameters["train"])])
            for name in (str(part["test"]) for part in point.parts):
                repeated = sorted(set(subjects[(studies == name) & is_trained].tolist()))
                shared.update(repeated)
                if len(set(self._outcome.values[(studies == name) & ~is_trained])) < 2:
                    raise InputError(
                        f"Study {name!r} cannot be tested: without the subjects that other studies "
                        f"have too ({format_names(repeated)}) its outcome is constant.\n"
                        "If these are different subjects, make their ids unique across studies."
                    )
        if shared:
            log_notice(
                f"{len(shared)} subjects are in more than one study "
                f"({format_names(sorted(shared))}). Where they are trained on, they are left out "
                "of the test study."
            )


def _exclude_subjects(test: Dataset, train: Dataset) -> Dataset:
    is_trained = np.isin(test.subject_ids, train.subject_ids)
    return take_cohort(test, ~is_trained) if is_trained.any() else test


def _encode_control_features(dataset: Dataset, source: CohortSource) -> dict[str, Table]:
    """What each control's model sees. A batch label that studies share is one feature."""
    table = dataset.table
    # Rounded, or the rounding errors in the totals of proportions would be a feature.
    features = {"depth": np.log([table.totals, table.richness]).round(3)}
    if source.batch:
        labels = require_metadata(dataset, "batch").get_values(source.batch, table.samples)
        features["batch"] = np.unique(labels)[:, None] == np.array(labels)
    if source.confounders:
        features["confounder"] = np.vstack([_encode_column(dataset, c) for c in source.confounders])
    return {
        name: Table(values.astype(float), ("",) * len(values), table.samples)
        for name, values in features.items()
    }


def _encode_column(dataset: Dataset, column: str) -> Floats:
    """A row for a continuous variable, or for each level. A missing value becomes the mean."""
    metadata, samples = require_metadata(dataset, "confounders"), np.array(dataset.table.samples)
    if dataset.outcome and metadata.find_column(column) == dataset.outcome.name:
        raise InputError(f"`confounders` names the outcome itself, {column!r}.")
    is_known = np.array(metadata.get_values(column, samples.tolist(), missing_ok=True)) != ""
    if not is_known.any():
        raise InputError(f"{metadata.name}: the confounder {column!r} has no value in any sample.")
    if not is_known.all():
        log_notice(f"{(~is_known).sum()} samples have no {column!r}; its control uses the mean.")
    values = np.asarray(metadata.get_covariate(column, samples[is_known].tolist()))
    known = values[None] if values.dtype.kind == "f" else np.unique(values)[:, None] == values
    features = np.tile(known.mean(axis=1, keepdims=True), len(samples))
    features[:, is_known] = known
    return features
