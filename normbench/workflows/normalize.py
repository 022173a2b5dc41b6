"""Normalizing a table, alone or with parameters learned from a reference table."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from normbench import io
from normbench.data.annotation import is_disabled, require_metadata
from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.data.values import is_sparse
from normbench.errors import InputError, log, log_notice
from normbench.formatting import format_names
from normbench.io.formats.frame import (
    export_values,
    has_sparse_values,
    make_frame,
    make_sparse_like,
)
from normbench.io.provenance import PRESERVED_KEY, read_preserved_covariates, write_sidecar
from normbench.parallel import use_threads
from normbench.pipeline import MethodPipeline, Normalized, Pairing, load_plugins, to_pipeline
from normbench.pipeline.fitted import report_unseen_taxa, restore_order, sort_by_id
from normbench.progress import track_step

if TYPE_CHECKING:
    import pandas as pd

Columns = str | Sequence[str] | None
OutputPath = Path | str | None
Records = tuple[Sequence[str], list[tuple[object, ...]]]
_METHODS_WITH_PROGRESS = ("gmpr", "gmpr_original", "rsim", "combat_seq", "conqur")


def normalize(
    counts: Any,
    metadata: Any = None,
    *,
    sparse: bool | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Any:
    """Normalize a table, as `normbench normalize` does.

    Parameters
    ----------
    counts : DataFrame, path, list of them, or SciPy sparse matrix
        Samples are rows of a DataFrame or a matrix. Several tables are joined on their taxa.
        A matrix's rows are the samples of `metadata`, in order.
    metadata : DataFrame, path or list of them, optional
        One row for each sample id.
    method : str or Method
        A method or chain, such as "rsim" or "tmm+log+bmc".
    model : path or TrainedModel
        In place of `method`: apply the normalization of a model from `train`.
    allow_missing_taxa : bool, default False
        With `model`: the training taxa that `counts` lacks are absent, not filtered out.
    batch : str or list of str, optional
        The metadata column with the batches. Several are nested, with labels like "study/run".
    reference_batch : str, optional
        The batch that the others are mapped to.
    covariate : str or list of str, optional
        Metadata columns whose effects a batch correction preserves. The result must not be used
        to predict or test them, and names them in `attrs["preserved_covariates"]`.
    reference : DataFrame, path or list of them, optional
        Fit the method on this table, then apply it to `counts`.
    reference_where : mapping or str, optional
        Selects the samples of `reference`, in place of `where`; "none" keeps them all.
    pairing : {"frozen", "study"}, default "frozen"
        With `reference`: "study" lets `counts` inform the fit.
    out, reference_out, factors, reference_set : path, optional
        Files for the result, the normalized `reference`, the size factors and the reference set.
    seed : int, default 0
    plugins : list of paths, optional
    sparse : bool, optional
        Whether the result is sparse. By default it is if `counts` is and the method scales.
    n_jobs : int, optional
        The number of threads; by default all cores.
    **table_options
        `where`, `min_depth` and the other options of every command that reads tables.

    Returns
    -------
    DataFrame
        The normalized values, with samples in rows. A sparse matrix gives CSR or an ndarray.

    Examples
    --------
    >>> import pandas as pd
    >>> normalize(pd.DataFrame({"t1": [1], "t2": [3]}, ["a"]), method="tss").loc["a"].tolist()
    [0.25, 0.75]
    """
    import pandas as pd

    with use_threads(n_jobs):
        table, preserved = normalize_tables(counts, metadata, **options)
    if sparse is None:
        sparse = is_sparse(table.matrix) and any(map(has_sparse_values, _to_list(counts)))
    values = export_values(table, sparse)
    if is_sparse(counts):
        return make_sparse_like(counts, values) if sparse else values.copy()
    samples, taxa = pd.Index(table.samples, name="sample"), pd.Index(table.taxa, name="taxon")
    if isinstance(counts, pd.DataFrame):  # labels that are not strings keep their type
        samples, taxa = (
            _restore_labels(samples, counts.index),
            _restore_labels(taxa, counts.columns),
        )
    frame = make_frame(values, samples, taxa)
    if preserved:
        frame.attrs[PRESERVED_KEY] = preserved
    return frame


def _restore_labels(ids: "pd.Index", labels: "pd.Index") -> "pd.Index":
    positions = {str(label): position for position, label in enumerate(labels)}
    return labels[[positions[name] for name in ids]] if positions.keys() >= set(ids) else ids


def normalize_tables(
    counts: Any,
    metadata: Any = None,
    *,
    method: Any = None,
    model: Any = None,
    allow_missing_taxa: bool = False,
    batch: Columns = None,
    reference_batch: str | None = None,
    covariate: Columns = None,
    reference: Any = None,
    reference_where: Any = None,
    pairing: Pairing | None = None,
    out: OutputPath = None,
    reference_out: OutputPath = None,
    factors: OutputPath = None,
    reference_set: OutputPath = None,
    seed: int = 0,
    plugins: Any = None,
    **table_options: Any,
) -> tuple[Table, list[str]]:
    """Run `normalize` without importing pandas. Return the preserved covariates too."""
    sources = [item for group in (counts, reference, metadata, model) for item in _to_list(group)]
    _check_outputs([out, reference_out], [factors, reference_set], sources)
    if reference is None:
        _reject_options(
            "needs `reference`",
            pairing=pairing,
            reference_out=reference_out,
            reference_where=reference_where,
        )
    elif is_sparse(counts) or is_sparse(reference):
        raise InputError(
            "`reference` matches taxa and samples by id, and a sparse matrix has none. Pass sparse "
            "DataFrames, or use `Normalizer`."
        )
    if (method is None) == (model is None):
        raise InputError("Pass either `method=M` or `model=FILE`.")
    load_plugins(_to_list(plugins))
    if model is not None:
        from normbench.workflows.predict import TrainedModel, load_model

        _reject_options(
            "cannot be combined with `model`",
            reference=reference is not None,
            reference_batch=reference_batch,
            covariate=covariate,
            factors=factors,
            reference_set=reference_set,
            seed=seed,
        )
        model = model if isinstance(model, TrainedModel) else load_model(model)
        table_options |= {"batch": batch, "allow_missing_taxa": allow_missing_taxa}
        table = model.normalize_table(counts, metadata, **table_options)
        return table, _write_tables([(table, out)], read_preserved_covariates(counts))
    _reject_options("needs `model`", allow_missing_taxa=allow_missing_taxa)
    pipeline, metadata = to_pipeline(method), io.load_metadata(metadata)
    check_batch_options(pipeline, batch, covariate, reference_batch)
    # The reference alone determines the taxa: a new sample must not lose those rare in its table.
    overrides = {} if reference is None else {"min_total": 0, "min_samples": 0}
    dataset = io.load_dataset(counts, metadata, **table_options | overrides)
    dataset = assign_batches(dataset, pipeline, batch, covariate)
    if reference is None:
        reference_batch = find_reference_batch(dataset, reference_batch)
        with track_normalization(pipeline):
            result, training = pipeline.normalize(dataset, seed, reference_batch), None
        _log_reference_set(result, [dataset.table])
    else:
        if reference_where:
            keeps_all = is_disabled(str(_to_list(reference_where)[0]))
            table_options["where"] = None if keeps_all else reference_where
        train = io.load_dataset(reference, metadata, **table_options)
        train = assign_batches(train, pipeline, batch, covariate)
        with track_normalization(pipeline):
            training, result = _normalize_pair(
                pipeline, train, dataset, pairing, seed, reference_batch
            )
    # Both can refuse the method, so they precede any writing.
    tabulators = (_tabulate_factors, factors), (_tabulate_reference_set, reference_set)
    records = [(tabulate(result, pipeline.label), path) for tabulate, path in tabulators if path]
    for (header, rows), path in records:
        io.write_records(header, rows, path)
    inherited = read_preserved_covariates([*_to_list(counts), *_to_list(reference)])
    preserved = list(dict.fromkeys([*inherited, *(dataset.covariates or ())]))
    outputs = [*([(training.table, reference_out)] if training else []), (result.table, out)]
    return result.table, _write_tables(outputs, preserved)


def track_normalization(pipeline: MethodPipeline) -> AbstractContextManager[object]:
    """Show the elapsed time, unless that would hide a method's own progress."""
    if any(method.name in _METHODS_WITH_PROGRESS for method in pipeline.methods):
        return nullcontext()
    return track_step(f"Normalizing with {pipeline.label}")


def _write_tables(outputs: list[tuple[Table, OutputPath]], preserved: list[str]) -> list[str]:
    """Write the tables that have a path, with their record of `preserved`, and return it."""
    for table, path in outputs:
        if path:
            io.write_table(table, path)
            write_sidecar(Path(path), preserved)
    if preserved:
        log_notice(
            f"The output must not be used to predict or test {format_names(preserved)}: batch "
            "correction writes its covariates into the values, so even random labels would be "
            "predictable. Give compare and test the uncorrected table, with `batch`."
        )
    return preserved


def _reject_options(reason: str, **options: Any) -> None:
    for name, value in options.items():
        if value:
            raise InputError(f"`{name}` {reason}.")


def check_batch_options(
    pipeline: MethodPipeline, batch: Columns, covariate: Columns, reference_batch: str | None
) -> None:
    """Refuse the options that `pipeline` cannot honour, and name those without an effect."""
    label = pipeline.label
    if reference_batch and not batch:
        raise InputError("`reference_batch` names a level, so it needs `batch=COLUMN`.")
    if covariate and not pipeline.uses_covariates:
        raise InputError(f"{label} takes no `covariate`; `normbench methods` shows which do.")
    if batch and not pipeline.uses_batch:
        log_notice(f"{label} does not use batches, so `batch` has no effect.")
    elif reference_batch and not pipeline.uses_reference_batch:
        log_notice(f"{label} adjusts every batch, so `reference_batch` has no effect.")


def assign_batches(
    dataset: Dataset, pipeline: MethodPipeline, batch: Columns, covariate: Columns = None
) -> Dataset:
    """Set the batches and covariates that `pipeline` receives."""
    samples, covariates = dataset.table.samples, {}
    for name in _to_list(covariate):
        metadata = require_metadata(dataset, "covariate")
        covariates[metadata.find_column(name)] = metadata.get_covariate(name, samples)
    dataset = replace(dataset, covariates=covariates)
    if not batch:
        return dataset
    metadata = require_metadata(dataset, "batch")
    columns = list(dict.fromkeys(map(metadata.find_column, _to_list(batch))))
    if not pipeline.uses_batch:
        return dataset
    levels = zip(*(metadata.get_values(column, samples) for column in columns), strict=True)
    return replace(dataset, batches=tuple(map("/".join, levels)), batch_column="/".join(columns))


def find_reference_batch(dataset: Dataset, name: str | None) -> str | None:
    """Return the batch label as the metadata spells it, or None if there are no batches."""
    if name is None or dataset.batches is None:
        return None
    metadata = require_metadata(dataset, "batch")
    if dataset.batch_column in metadata.columns:
        return metadata.find_level(dataset.batch_column, str(name))
    return {label.casefold(): label for label in dataset.batches}.get(name.casefold(), name)


def _normalize_pair(
    pipeline: MethodPipeline,
    train: Dataset,
    new: Dataset,
    pairing: Pairing | None,
    seed: int,
    reference_batch: str | None,
) -> tuple[Normalized, Normalized]:
    new = replace(new, table=io.match_taxa(new.table, train.table.taxa))
    io.check_shared_taxa(train.table, new.table)
    units = io.infer_units(train.table), io.infer_units(new.table)
    if units[0] != units[1]:
        log_notice(
            f"{train.table.name} holds {units[0]} and {new.table.name} {units[1]}: unless the "
            "method starts from proportions, their results cannot be compared."
        )
    reference_batch = find_reference_batch(train, reference_batch)
    if pairing in (None, "frozen"):
        fitted, training = pipeline.fit_transform(sort_by_id(train), seed, reference_batch)
        training = restore_order(training, train.table, restore_samples=True)
        result = restore_order(fitted.transform(new), train.table, restore_samples=False)
    else:  # the R packages' results, which it reproduces, depend on the order in the files
        training, result = pipeline.fit(train, pairing, seed, reference_batch).normalize_pair(new)
    report_unseen_taxa(new.table, result.table.taxa)
    reported = {*result.table.taxa, *new.table.taxa}
    if absent := [taxon for taxon in train.table.taxa if taxon not in reported]:
        log_notice(f"{train.table.name}: left out the taxa without reads: {format_names(absent)}.")
    _log_reference_set(result, [train.table, new.table])
    return training, result


def _check_outputs(tables: list[OutputPath], records: list[OutputPath], sources: list[Any]) -> None:
    inputs = [source for source in sources if isinstance(source, str | Path)]
    for path in tables:
        io.check_output(path, inputs)
    for path in records:
        io.check_output(path, inputs, records=True)
    paths = [Path(path).resolve() for path in (tables[0] or "-", *tables[1:], *records) if path]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"{path.name}: two outputs cannot have the same path.")


def _to_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _tabulate_factors(result: Normalized, label: str) -> Records:
    if result.factors is None or result.reported_factors is None:
        raise InputError(f"`factors` needs a method that scales samples, unlike {label}.")
    columns = result.table.samples, result.reported_factors.tolist(), result.factors.tolist()
    return ("sample", "factor", "divisor"), list(zip(*columns, strict=True))


def _tabulate_reference_set(result: Normalized, label: str) -> Records:
    members, scores = result.reference_set, result.reference_scores
    if members is None:
        raise InputError(f"`reference_set` needs rsim or spikein; {label} has no such set.")
    scores = np.full(len(members), np.nan) if scores is None else scores
    columns = result.table.taxa, scores.tolist(), members.astype(int).tolist()
    return ("taxon", "M", "reference"), list(zip(*columns, strict=True))


def _log_reference_set(result: Normalized, tables: Sequence[Table]) -> None:
    """Log the size of an estimated set, its proportion of each table's reads, and pi0."""
    if result.reference_set is None or result.pi0 is None:
        return
    members = {result.table.taxa[row] for row in np.flatnonzero(result.reference_set)}
    coverage = []
    for table in tables:
        reads = table.matrix.sum(axis=1)
        fraction = reads[[taxon in members for taxon in table.taxa]].sum() / reads.sum()
        coverage.append(f"{fraction:.1%} of the reads of {table.name}")
    log.info(
        f"The reference set has {len(members)} of {len(result.reference_set)} taxa, with "
        f"{' and '.join(coverage)}; pi0 = {result.pi0:.3f}."
    )
