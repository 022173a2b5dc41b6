"""The blocks of a spec that say where a table comes from, and how its samples are labelled."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from normbench.data import annotation
from normbench.data.dataset import Dataset, OutcomeType
from normbench.data.memory import check_dense_memory
from normbench.data.repeats import resolve_identical_samples
from normbench.errors import InputError
from normbench.formatting import suggest_name
from normbench.io import load_dataset
from normbench.io.datasets import DATASETS, fetch_dataset
from normbench.io.provenance import reject_preserved_outcome
from normbench.settings import AnyCase, InputFile, Integer, OneOrMore, Settings


class Source(Settings):
    """`counts` with optional `metadata`, or a public `dataset`; then which samples to keep."""

    dataset: AnyCase[str] | None = None
    counts: OneOrMore[InputFile] = ()
    metadata: InputFile | None = None
    where: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    min_depth: float = Field(0, ge=0)
    min_taxa: Integer = Field(0, ge=0)
    min_total: float = Field(0, ge=0)
    min_samples: Integer = Field(0, ge=0)
    samples_in_rows: bool = False
    sheet: str | None = None
    level: str | None = None
    decimal: AnyCase[Literal["point", "comma"]] | None = None
    rename_duplicates: bool = False

    @field_validator("dataset")
    @classmethod
    def _validate_dataset(cls, name: str | None) -> str | None:
        if name is not None and name not in DATASETS:
            raise ValueError(f"unknown dataset {name!r}. {suggest_name(name, DATASETS)}")
        return name

    @model_validator(mode="after")
    def _require_one_origin(self) -> Self:
        if bool(self.dataset) == bool(self.counts):
            raise ValueError("give either `counts` or `dataset`")
        return self

    def list_files(self) -> list[Path]:
        counts, metadata = self._locate_files()
        return [*counts, *([metadata] if metadata else [])]

    def read_dataset(self) -> Dataset:
        """The selected samples, of which some may have no reads."""
        options = set(Source.model_fields) - {"dataset", "counts", "metadata"}
        return load_dataset(*self._locate_files(), **self.model_dump(include=options))

    def _locate_files(self) -> tuple[list[Path], Path | None]:
        if not self.dataset:
            return [*self.counts], self.metadata
        directory = fetch_dataset(self.dataset)
        return [directory / "counts.tsv.gz"], self.metadata or directory / "samples.tsv"


def _join_levels(value: Any) -> Any:
    return annotation.join_levels([*map(str, value)]) if isinstance(value, list | tuple) else value


class CohortSource(Source):
    """The `data` block. Its further keys name columns and levels of the metadata."""

    outcome: str
    outcome_type: AnyCase[OutcomeType] | None = None
    case: Annotated[str | None, BeforeValidator(_join_levels)] = None
    control: Annotated[str | None, BeforeValidator(_join_levels)] = None
    study: str | None = None
    subject: str | None = None
    batch: str | None = None
    min_prevalence: float = Field(0, ge=0, le=1)
    confounders: OneOrMore[str] = ()
    drop_identical: bool = False

    def load_cohorts(self, for_evaluation: bool = True) -> Dataset:
        """Every labelled sample, with taxa and samples sorted so that no file layout matters.

        `for_evaluation` refuses whatever would leak across a split; training alone needs no check.
        """
        reject_preserved_outcome(self.counts, self.outcome)
        dataset = annotation.assign_outcome(
            self.read_dataset(), self.outcome, self.outcome_type, self.case, self.control
        )
        dataset.table.require_reads()
        check_dense_memory(dataset.table.name, dataset.table.matrix, "a benchmark")
        table = dataset.table.take_taxa(np.argsort(dataset.table.taxa))
        dataset = replace(dataset, table=table).take_samples(np.argsort(table.samples))
        default = None if for_evaluation else "none"
        dataset = self._assign_batches(annotation.assign_studies(dataset, self.study or default))
        dataset = annotation.assign_subjects(dataset, self.subject or default)
        if len(self.counts) > 1 and not self.study:
            raise InputError("With several tables, pass `study=COLUMN`, or `study=none` to pool.")
        if for_evaluation or self.drop_identical:
            dataset = resolve_identical_samples(dataset, self.drop_identical)
        return dataset

    def _assign_batches(self, dataset: Dataset) -> Dataset:
        """Batches are nested in studies, since two studies may both have a `run1`."""
        samples = dataset.table.samples
        studies = dataset.study_labels
        if not self.batch:
            return replace(dataset, studies=studies, batches=studies)
        metadata = annotation.require_metadata(dataset, "batch")
        if metadata.find_column(self.batch) == metadata.find_column(self.outcome):
            raise InputError(
                f"Batch column {self.batch!r} is the outcome: test labels would reach the methods."
            )
        pairs = zip(studies, metadata.get_values(self.batch, samples), strict=True)
        return replace(dataset, studies=studies, batches=tuple(map("/".join, pairs)))
