"""Running the corrections that `inspect` compares, with their controls."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normbench import io
from normbench.data.dataset import Covariate, Dataset
from normbench.data.memory import get_available_memory
from normbench.data.table import Floats, Indices, Table
from normbench.errors import InputError, collect_notices, log_notice
from normbench.evaluation.batch_effects import (
    BatchEvaluator,
    Correction,
    Measures,
    compute_principal_axes,
)
from normbench.formatting import format_names
from normbench.io.provenance import read_preserved_covariates
from normbench.parallel import get_thread_count, map_in_threads, use_threads
from normbench.pipeline import MethodPipeline
from normbench.progress import track_step
from normbench.stats.linear import compute_basis, compute_residuals, make_design_columns

_MAX_REFERENCE_COUNT = 8
_TABLE_COPIES = 16  # that a correction and its measures may hold at once


class _Job(NamedTuple):
    run: Callable[[], None]
    is_thread_safe: bool
    """The plugin contract does not require it."""


def load_corrected(
    dataset: Dataset, sources: Any, outcome_name: str | None
) -> tuple[Dataset, dict[str, Table]]:
    """Read corrected tables by label, and restrict them and `dataset` to their common samples."""
    if not isinstance(sources, Mapping):
        listed = io.list_sources(sources)
        names = [str(item) if isinstance(item, str | Path) else "corrected" for item in listed]
        labels = [
            f"{name} {n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)
        ]
        sources = dict(zip(labels, listed, strict=True))
    tables = {}
    for label, source in sources.items():
        table = io.load_table(source, dataset.metadata, allow_negative=True)
        table = tables[label] = io.match_taxa(table, dataset.table.taxa)
        io.check_shared_taxa(dataset.table, table)
        if outcome_name in read_preserved_covariates(source):
            log_notice(
                f"{label} was corrected with {outcome_name!r} as a covariate, which can inflate "
                "its outcome R2. Only a `method` can be run again for the overcorrection control."
            )
        is_present = np.isin(dataset.table.samples, table.samples)
        if 2 * is_present.sum() < len(is_present):
            raise InputError(
                f"{label} has only {is_present.sum()} of the {len(is_present)} samples of "
                f"{dataset.table.name}. Its ids are like "
                f"{format_names(table.samples, max_count=3)}."
            )
        if not is_present.all():
            missing = dataset.table.take_samples(~is_present).samples
            log_notice(f"Left out the samples that {label} lacks: {format_names(missing)}.")
            dataset = dataset.take_samples(is_present)
    for label, table in tables.items():
        columns = {sample: column for column, sample in enumerate(table.samples)}
        tables[label] = table.take_samples([columns[sample] for sample in dataset.table.samples])
    return dataset, tables


def _is_built_in(pipeline: MethodPipeline) -> bool:
    modules = [type(method).__module__ for method in pipeline.methods]
    return all(module.startswith("normbench.methods.") for module in modules)


@dataclass
class CorrectionRunner:
    """`dataset.batches` are the studies. Every table is measured on the same taxa."""

    dataset: Dataset
    outcome: Covariate | None
    corrected: Mapping[str, Table]
    reference_batch: str | None
    seed: int

    def __post_init__(self) -> None:
        dataset, table = self.dataset, self.dataset.table.drop_absent_taxa()
        shared = set(table.taxa).intersection(*(other.taxa for other in self.corrected.values()))
        self.taxa = [taxon for taxon in table.taxa if taxon in shared]
        if len(self.taxa) < 2:
            raise InputError(f"{table.name}: log-ratios need two taxa that every table has.")
        if missing_count := len(table.taxa) - len(self.taxa):
            log_notice(
                f"The measures leave out {missing_count} of {len(table.taxa)} taxa, which a "
                "corrected table lacks."
            )
        counts, covariates = table.reindex_taxa(self.taxa).values, dataset.covariates or {}
        self.evaluator = BatchEvaluator(
            counts,
            dataset.study_labels,
            self.outcome,
            [*covariates.values()],
            dataset.subjects,
            self.seed,
        )
        self.skips: dict[str, str] = {}
        self.best: tuple[Correction, Floats] | None = None
        """The best correction other than `none`, with its logarithms."""
        self._best_key: tuple[bool, float, int] | None = None
        self._lock = threading.Lock()

    def evaluate_all(self, pipelines: Sequence[MethodPipeline]) -> list[Correction]:
        """Return `none`, the methods that apply, then the corrected tables."""
        sources: list[tuple[str, MethodPipeline | Table]] = [(p.label, p) for p in pipelines]
        sources += self.corrected.items()
        results: dict[int, Correction | InputError] = {}
        screenings: dict[tuple[int, str | None], Measures] = {}

        def evaluate_source(index: int) -> None:
            results[index] = self._evaluate_source(index, *sources[index])

        def screen_reference(index: int, reference: str | None) -> None:
            with collect_notices(), suppress(InputError):  # such as a reference too small
                screenings[index, reference] = self._screen_reference(pipelines[index], reference)

        is_safe = [*map(_is_built_in, pipelines), *[True] * len(self.corrected)]
        references = [
            (i, name) for i, p in enumerate(pipelines) for name in self._list_references(p)
        ]
        jobs = [_Job(partial(evaluate_source, i), is_safe[i]) for i in range(len(sources))]
        jobs += [_Job(partial(screen_reference, i, name), is_safe[i]) for i, name in references]
        with track_step("Comparing corrections", 1 + len(jobs)) as add_progress:
            axes = compute_principal_axes(self.evaluator.uncorrected)
            corrections = [Correction("none", self.evaluator.baseline, "abundances", *axes)]
            add_progress()
            self._run_jobs(jobs, add_progress)
        for index, result in sorted(results.items()):
            if isinstance(result, Correction):
                keys = [key for key in references if key[0] == index and key in screenings]
                result.references.update({key[1]: screenings[key] for key in keys})
                corrections.append(result)
            elif len(sources) == 1:
                raise result
            else:
                self.skips[sources[index][0]] = str(result).partition("\n")[0]
        return corrections

    def _run_jobs(self, jobs: Sequence[_Job], add_progress: Callable[[], None]) -> None:
        """Run as many at once as fit in memory, and give their notices in a fixed order."""

        def run_job(job: _Job) -> list[str]:
            with collect_notices() as notices:
                job.run()
            add_progress()
            return notices

        capacity = get_available_memory() // (_TABLE_COPIES * self.evaluator.counts.nbytes)
        with use_threads(max(1, min(get_thread_count(), capacity))):
            notices = map_in_threads(run_job, [job for job in jobs if job.is_thread_safe])
        notices += [run_job(job) for job in jobs if not job.is_thread_safe]
        for notice in (notice for group in notices for notice in group):
            log_notice(notice)

    def _evaluate_source(
        self, index: int, label: str, source: MethodPipeline | Table
    ) -> Correction | InputError:
        """Return the error of a method that does not apply. The lowest `index` wins a tie."""
        try:
            table = (
                source
                if isinstance(source, Table)
                else self._normalize(source, self.dataset, self.reference_batch)
            )
        except InputError as error:
            return error.with_traceback(None)  # whose frames hold tables
        scale, logs = self._convert_to_logs(self.evaluator, table)
        measures = self.evaluator.measure_logs(logs)
        correction = Correction(label, measures, scale, *compute_principal_axes(logs))
        if not isinstance(source, Table) and self._needs_control(source):
            correction = self._add_control(correction, source)
        key = (not correction.is_overcorrecting, measures.score, -index)
        with self._lock:
            if self._best_key is None or key > self._best_key:
                self.best, self._best_key = (correction, logs), key
        return correction

    @cached_property
    def _subset(self) -> tuple[Dataset, BatchEvaluator]:
        samples = self.evaluator.subset
        return self.dataset.take_samples(samples), self.evaluator.take_samples(samples)

    def _screen_reference(self, pipeline: MethodPipeline, reference: str | None) -> Measures:
        dataset, evaluator = self._subset
        table = self._normalize(pipeline, dataset, reference)
        return evaluator.measure_logs(self._convert_to_logs(evaluator, table)[1])

    def _convert_to_logs(self, evaluator: BatchEvaluator, table: Table) -> tuple[str, Floats]:
        return evaluator.convert_to_logs(table.reindex_taxa(self.taxa).values)

    def _normalize(
        self, pipeline: MethodPipeline, dataset: Dataset, reference: str | None
    ) -> Table:
        visible = Dataset(
            dataset.table,
            dataset.batches if pipeline.uses_batch else None,
            dataset.covariates if pipeline.uses_covariates else None,
            batch_column=dataset.batch_column,
        )
        reference = reference if pipeline.uses_reference_batch else None
        return pipeline.normalize(visible, self.seed, reference).table

    def _list_references(self, pipeline: MethodPipeline) -> list[str | None]:
        """List the default and the largest studies, unless the user has chosen one."""
        if self.reference_batch or not (pipeline.needs_batch and pipeline.uses_reference_batch):
            return []
        names, sizes = np.unique(self.dataset.study_labels, return_counts=True)
        largest = names[np.argsort(-sizes, kind="stable")[:_MAX_REFERENCE_COUNT]].tolist()
        is_optional = all(method.reference_batch != "required" for method in pipeline.methods)
        return [None] * is_optional + largest

    def _find_outcome_covariates(self) -> list[str]:
        """Find the covariates that determine the outcome, under any name or coding."""
        if self.outcome is None:
            return []
        outcome = make_design_columns(self.outcome).T
        names = []
        for name, values in (self.dataset.covariates or {}).items():
            basis = compute_basis(len(values), make_design_columns(values))
            if compute_residuals(outcome, basis).var(axis=1).sum() <= 1e-9 * outcome.var(1).sum():
                names.append(name)
        return names

    def _needs_control(self, pipeline: MethodPipeline) -> bool:
        return pipeline.uses_covariates and bool(self._find_outcome_covariates())

    def _add_control(self, correction: Correction, pipeline: MethodPipeline) -> Correction:
        order: Indices = self.evaluator.permute_samples()
        shuffled = self.dataset.take_samples(order).covariates or {}
        covariates = {**(self.dataset.covariates or {})}
        covariates |= {name: shuffled[name] for name in self._find_outcome_covariates()}
        with collect_notices():
            dataset = replace(self.dataset, covariates=covariates)
            table = self._normalize(pipeline, dataset, self.reference_batch)
        logs = self._convert_to_logs(self.evaluator, table)[1]
        return self.evaluator.add_control(correction, logs, order)
