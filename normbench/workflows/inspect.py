"""`inspect`: what is read from a table, how far apart its studies are, and what corrects that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from normbench import io
from normbench.data import annotation
from normbench.data.dataset import Covariate, Dataset
from normbench.data.repeats import find_subject_column
from normbench.data.values import Values, divide_columns
from normbench.errors import InputError, collect_notices, log_notice
from normbench.formatting import format_names
from normbench.parallel import multiply_matrices, use_threads
from normbench.report.inspection import PERMUTATION_COUNT, Inspection, StudyDistances

if TYPE_CHECKING:
    from normbench.pipeline import MethodPipeline
    from normbench.report.batch_effects import BatchComparison

_MAX_STUDY_COUNT, _MAX_OUTCOME_LEVELS = 200, 20
_MEASURE_COLUMNS = ["distance", "study_r2", "outcome_r2", "study_auc", "effect_correlation"]
_RECORD_FILES = ("batch_effects.csv", "batch_diagnostics.csv", "reference_batches.csv")


def inspect(
    counts: Any,
    metadata: Any = None,
    *,
    study: str | None = None,
    outcome: str | None = None,
    method: Any = None,
    corrected: Any = None,
    covariate: str | Sequence[str] | None = None,
    reference_batch: str | None = None,
    subject: str | None = None,
    out: Path | str | None = None,
    seed: int = 0,
    plugins: Sequence[Path | str] | None = None,
    n_jobs: int | None = None,
    **table_options: Any,
) -> Inspection:
    """Describe a table, measure its batch effects, and compare corrections of them.

    Parameters
    ----------
    counts, metadata : path, DataFrame or a sequence of them
        DataFrames have samples in rows. `metadata` is optional if `counts` holds its own.
    study : str, optional
        The metadata column of studies or batches. All further parameters need it.
    outcome : str, optional
        The column whose effect must survive: groups, or a continuous variable.
    method : str, Method or a sequence of them, optional
        The corrections to run.
    corrected : path, DataFrame, a sequence of them or a mapping from labels, optional
        Tables that any tool has corrected: abundances, logarithms or scores.
    covariate : str or sequence of str, optional
        Columns for the methods that can preserve them. The outcome among them adds the
        overcorrection control.
    reference_batch : str, optional
        The study that methods move the others onto. By default each of the largest is tried.
    subject : str, optional
        The column of subjects, of which the classifier gets one sample each. Detected by default.
    out : path, optional
        The directory for batch_effects.csv, the report and the figures.
    seed : int
        The seed of all random draws.
    plugins : sequence of paths, optional
        Files that define methods.
    n_jobs : int, optional
        The number of threads, by default one for each core. Results do not depend on it.
    **table_options
        `where`, `min_depth` and the other options of reading a table.

    Returns
    -------
    Inspection
        With `batch_effects`, `recommendation` and `reference_batches`.
    """
    directory = None if out is None else Path(out)
    is_comparison = bool(outcome or method or corrected is not None or directory)
    if not study and (is_comparison or covariate or reference_batch or subject):
        raise InputError("Batch effects are measured between studies: pass `study=COLUMN`.")
    if directory:
        _check_directory(directory, [*map(io.list_sources, (counts, metadata, corrected))])
    with use_threads(n_jobs):
        with collect_notices() as notices:
            dataset = io.load_dataset(counts, metadata, **table_options)
        if not study:
            return Inspection(dataset, notices)
        selected = _assign_studies(dataset, study, outcome)
        comparison = None
        versions: dict[str, tuple[str, Values]] = {}
        if is_comparison:
            options = _format_input_options(counts, metadata, table_options, seed, plugins)
            comparison, versions = _compare_corrections(
                selected,
                outcome,
                method,
                corrected,
                covariate,
                reference_batch,
                subject,
                seed,
                plugins,
                options,
            )
            selected = comparison.dataset
        if not versions:  # depth would otherwise be mistaken for a difference in composition
            proportions = divide_columns(selected.table.matrix, selected.table.totals)
            versions = {"As read: Bray-Curtis distance on proportions": ("bray", proportions)}
        distances = [
            _measure_studies(title, *version, selected.study_labels, seed)
            for title, version in versions.items()
        ]
    if comparison and directory:
        _write_files(comparison, distances, directory)
    return Inspection(dataset, notices, distances, comparison, directory)


def _check_directory(directory: Path, sources: Sequence[Sequence[Any]]) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: `out` names a directory, and this is a file.")
    if (directory / "run.json").exists():
        raise InputError(f"{directory}: this holds a run, whose report.html would be replaced.")
    for name in _RECORD_FILES:
        io.check_output(directory / name, [item for group in sources for item in group], True)


def _assign_studies(dataset: Dataset, study: str, outcome: str | None) -> Dataset:
    """Make the studies the batches, and leave out the samples without an outcome."""
    from normbench.stats.distances import check_distance_memory

    metadata, samples = annotation.require_metadata(dataset, "study"), dataset.table.samples
    studies = metadata.get_values(study, samples)
    if (study_count := len(set(studies))) > _MAX_STUDY_COUNT:
        raise InputError(
            f"`study` names a column with {study_count} levels, and at most {_MAX_STUDY_COUNT} can "
            "be compared.\nName the column of studies or batches, not of samples or subjects."
        )
    dataset.table.require_reads()
    check_distance_memory(dataset.table.name, len(samples))
    column = metadata.find_column(study)
    dataset = replace(dataset, studies=studies, batches=studies, batch_column=column)
    if not outcome:
        return dataset
    values = np.array(metadata.get_values(outcome, samples, missing_ok=True))
    if len(set(values) - {""}) < 2:
        raise InputError(f"{metadata.name}: the outcome {outcome!r} needs at least two values.")
    if (is_missing := values == "").any():
        names = format_names(np.array(samples)[is_missing])
        log_notice(f"Left out {is_missing.sum()} samples without a value of {outcome!r}: {names}.")
    return dataset.take_samples(~is_missing)


def _read_outcome(dataset: Dataset, column: str) -> Covariate:
    """Return levels, or numbers if there are more than two distinct ones."""
    metadata, samples = annotation.require_metadata(dataset, "outcome"), dataset.table.samples
    values = metadata.get_covariate(column, samples)
    if isinstance(values, np.ndarray):
        return values if len(set(values)) > 2 else metadata.get_values(column, samples)
    if len(set(values)) > _MAX_OUTCOME_LEVELS:
        raise InputError(
            f"{metadata.name}: the outcome {column!r} has {len(set(values))} levels, and at most "
            f"{_MAX_OUTCOME_LEVELS} can be compared."
        )
    return values


def _compare_corrections(
    dataset: Dataset,
    outcome: str | None,
    method: Any,
    corrected: Any,
    covariate: str | Sequence[str] | None,
    reference_batch: str | None,
    subject: str | None,
    seed: int,
    plugins: Sequence[Path | str] | None,
    input_options: list[str] | None,
) -> tuple["BatchComparison", dict[str, tuple[str, Values]]]:
    """Also return the uncorrected and the best corrected values, by title, with their metric."""
    from normbench.evaluation.batch_effects import centre_logs
    from normbench.pipeline import expand_methods, load_plugins
    from normbench.report.batch_effects import BatchComparison
    from normbench.workflows.batch_effects import CorrectionRunner, load_corrected

    load_plugins(io.list_sources(plugins))
    pipelines = [item for item in expand_methods(io.list_sources(method)) if item.label != "none"]
    metadata = annotation.require_metadata(dataset, "study")
    outcome = outcome and metadata.find_column(outcome)
    dataset, tables = load_corrected(dataset, corrected, outcome)
    names = [*map(metadata.find_column, io.list_sources(covariate))]
    covariates = {name: metadata.get_covariate(name, dataset.table.samples) for name in names}
    subject = subject or _detect_subjects(dataset)
    dataset = annotation.assign_subjects(replace(dataset, covariates=covariates), subject)
    reference = reference_batch and metadata.find_level(dataset.batch_column, reference_batch)
    values = _read_outcome(dataset, outcome) if outcome else None
    runner = CorrectionRunner(dataset, values, tables, reference, seed)
    corrections = runner.evaluate_all(pipelines)
    options = {
        pipeline.label: [*input_options, *_format_method_options(pipeline, dataset, reference)]
        for pipeline in pipelines
        if input_options
    }
    confounding = runner.evaluator.confounding if outcome else np.nan
    comparison = BatchComparison(
        dataset, outcome, values, confounding, corrections, runner.skips, options
    )
    if runner.best is None:
        return comparison, {}
    best, logs = runner.best
    versions = {"Before normalizing": runner.evaluator.uncorrected, f"After {best.label}": logs}
    return comparison, {
        f"{title}: Aitchison distance": ("euclidean", centre_logs(logs))
        for title, logs in versions.items()
    }


def _detect_subjects(dataset: Dataset) -> str:
    """A column with only a few groups in each study holds batches, not subjects."""
    if dataset.metadata and (evidence := find_subject_column(dataset, False)):
        column = evidence[0]
        ids = dataset.metadata.get_values(column, dataset.table.samples, missing_ok=True)
        if all(ids) and len(set(ids)) >= 10 * len(set(dataset.study_labels)):
            log_notice(f"The classifier gets one sample of each {column!r} (see `subject`).")
            return column
    return "none"


def _format_input_options(
    counts: Any, metadata: Any, table_options: Mapping[str, Any], seed: int, plugins: Any
) -> list[str] | None:
    """Return the arguments with which `normalize` reads the same input; None for DataFrames."""
    tables = io.list_sources(counts)
    if not all(isinstance(item, str | Path) for item in [*tables, *io.list_sources(metadata)]):
        return None
    rules = io.parse_where(table_options.get("where")).items()
    where = [f"{column}={annotation.join_levels(levels)}" for column, levels in rules]
    options = {
        "metadata": metadata,
        "plugin": plugins,
        "seed": seed,
        **table_options,
        "where": where,
    }
    arguments = [*map(str, tables)]
    for name, values in options.items():
        for value in filter(None, io.list_sources(values)):
            arguments += [f"--{name.replace('_', '-')}", str(value)][: 1 if value is True else 2]
    return arguments


def _format_method_options(
    pipeline: "MethodPipeline", dataset: Dataset, reference: str | None
) -> list[str]:
    arguments = ["--method", pipeline.label]
    if pipeline.uses_batch:
        arguments += ["--batch", dataset.batch_column]
    for name in (dataset.covariates or ()) if pipeline.uses_covariates else ():
        arguments += ["--covariate", name]
    if reference and pipeline.uses_reference_batch:
        arguments += ["--reference-batch", reference]
    return arguments


def _write_files(
    comparison: "BatchComparison", distances: Sequence[StudyDistances], directory: Path
) -> None:
    from normbench.report.inspection_page import save_studies_figure, write_report

    measures = comparison.tabulate_measures()
    tables = [measures[["method", *_MEASURE_COLUMNS]], measures.drop(columns=_MEASURE_COLUMNS)]
    for name, table in zip(_RECORD_FILES, [*tables, comparison.tabulate_references()], strict=True):
        io.write_records([*table], table.itertuples(index=False), directory / name)
    save_studies_figure(distances, directory / "studies")
    write_report(comparison, directory)


def _measure_studies(
    title: str, metric: str, values: Values, studies: Sequence[str], seed: int
) -> StudyDistances:
    from normbench.seeds import make_generator
    from normbench.stats.distances import centre_distances, compute_distances
    from normbench.stats.ordination import compute_pcoa
    from normbench.stats.permanova import run_permanova

    distance_matrix = compute_distances(values, metric)
    names, codes, sizes = np.unique(studies, return_inverse=True, return_counts=True)
    diagonal = np.eye(len(names), dtype=bool)
    indicators = diagonal[codes].astype(float)
    sums = indicators.T @ multiply_matrices(distance_matrix, indicators)
    pair_counts = np.outer(sizes, sizes) - np.diag(sizes)
    centred = centre_distances(distance_matrix)
    coordinates, explained_variance = compute_pcoa(centred)
    test = None
    if 1 < len(names) < len(studies):
        generator = make_generator(seed, "permanova")
        test = run_permanova(centred, studies, PERMUTATION_COUNT, generator)
    with np.errstate(invalid="ignore"):
        return StudyDistances(
            title=title,
            studies=names.tolist(),
            codes=codes,
            coordinates=coordinates,
            explained_variance=explained_variance,
            test=test,
            mean_distances=sums / pair_counts,
            mean_within=sums[diagonal].sum() / pair_counts[diagonal].sum(),
            mean_between=sums[~diagonal].sum() / pair_counts[~diagonal].sum(),
        )
