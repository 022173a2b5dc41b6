"""From tables and options to the design and the values that a hypothesis test receives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from normbench import io
from normbench.data import annotation
from normbench.data.dataset import Dataset, Outcome
from normbench.data.memory import check_table_memory
from normbench.data.table import Floats, Mask, Table
from normbench.data.values import Values, is_sparse, to_dense
from normbench.errors import InputError, NotApplicable, collect_notices, log, log_notice
from normbench.formatting import format_names
from normbench.io.provenance import reject_preserved_outcome
from normbench.pipeline import MethodPipeline, load_plugins
from normbench.report.hypothesis import SampleVariable, format_design
from normbench.stats.design import Design, make_design
from normbench.stats.linear import (
    compute_basis,
    compute_residuals,
    has_variation,
    is_continuous,
    make_design_columns,
)
from normbench.stats.taxon_test import find_test
from normbench.workflows.normalize import (
    assign_batches,
    check_batch_options,
    find_reference_batch,
    track_normalization,
)

ABUNDANCE_SCALES = ("counts", "scaled")
"""The kinds of output that can be summed, and compared by their ratio."""


@dataclass(frozen=True)
class HypothesisTestOptions:
    """The options that both tests share. `normbench.test_differential` documents them."""

    outcome: str
    min_prevalence: float
    case: annotation.Levels = None
    control: annotation.Levels = None
    study: str | None = None
    subject: str | None = None
    adjust: str | Sequence[str] | None = None
    subset: Any = None
    batch: str | None = None
    reference_batch: str | None = None
    covariate: str | Sequence[str] | None = None
    taxonomy: Path | None = None
    sum_by: str | None = None
    seed: int = 0
    plugins: Sequence[Path | str] | None = None

    def list_adjusted_columns(self) -> list[str]:
        return [self.adjust] if isinstance(self.adjust, str) else list(self.adjust or ())


@dataclass(frozen=True)
class HypothesisTestInput:
    """Matrices are taxa x tested samples, after `sum_by` and before the prevalence filter."""

    outcome: Outcome
    design: Design
    taxa: tuple[str, ...]
    counts: Values
    normalized: Values
    tested: Mask
    """The taxa that pass the prevalence filter."""
    variables: list[SampleVariable]
    """Depth, richness and, for methods that have size factors, their ratio to depth."""

    def take_tested(self, values: Values) -> Floats:
        """Return the tested rows as a dense array."""
        return to_dense(values[self.tested])


def load_input(
    counts: Any, metadata: Any, keywords: dict[str, Any]
) -> tuple[Dataset, HypothesisTestOptions]:
    """Split `keywords` into test and table options, and load the plugins and the tables."""
    names = {field.name for field in fields(HypothesisTestOptions)} & keywords.keys()
    options = HypothesisTestOptions(**{name: keywords.pop(name) for name in names})
    load_plugins(options.plugins or [])
    dataset = io.load_dataset(counts, metadata, **keywords)
    dataset.table.require_reads()
    reject_preserved_outcome(counts, options.outcome)
    return dataset, options


def plan_test(
    dataset: Dataset, options: HypothesisTestOptions, directed: bool
) -> tuple[Dataset, Design]:
    """Select the tested samples and make their design. A `directed` test needs a control level."""
    metadata = annotation.require_metadata(dataset, "outcome")
    column = metadata.find_column(options.outcome)
    adjust = [*map(metadata.find_column, options.list_adjusted_columns())]
    if column in adjust:
        raise InputError(f"`adjust` names the outcome itself, {column!r}.")
    table = metadata.select_samples(dataset.table, io.parse_where(options.subset))
    for name in (column, *adjust):
        table = _drop_missing(table, metadata, name)
    dataset = _assign_outcome(replace(dataset, table=table), column, options, directed)
    dataset = annotation.assign_studies(dataset, options.study)
    if options.batch is not None:
        dataset = replace(
            dataset, batches=metadata.get_values(options.batch, dataset.table.samples)
        )
    _check_strata(dataset)
    dataset = annotation.assign_subjects(dataset, options.subject, across_studies=False)
    design = build_design(dataset, options)
    assert dataset.outcome is not None
    log.info(f"Testing {format_design(dataset.outcome, design)}.")
    return dataset, design


def build_design(dataset: Dataset, options: HypothesisTestOptions) -> Design:
    metadata, outcome, samples = dataset.metadata, dataset.outcome, dataset.table.samples
    assert metadata is not None and outcome is not None
    covariates = [
        make_design_columns(metadata.get_covariate(name, samples))
        for name in options.list_adjusted_columns()
    ]
    design = make_design(
        outcome.values,
        np.hstack(covariates) if covariates else None,
        dataset.studies,
        dataset.batches,
        dataset.subjects,
        categorical=bool(outcome.levels),
    )
    _require_replicates(outcome, design)
    return design


def list_contrasts(dataset: Dataset, options: HypothesisTestOptions) -> list[HypothesisTestOptions]:
    """Without `case`, split an outcome of several groups into each one against the control."""
    metadata = annotation.require_metadata(dataset, "outcome")
    column = metadata.find_column(options.outcome)
    with collect_notices():  # `plan_test` gives them
        table = metadata.select_samples(dataset.table, io.parse_where(options.subset))
        samples = _drop_missing(table, metadata, column).samples
        levels = sorted(set(metadata.get_values(column, samples)))
        if options.case is not None or len(levels) < 3:
            return [options]
        if options.control is None and is_continuous(metadata.get_covariate(column, samples)):
            return [options]
    controls = annotation.find_levels(metadata, column, options.control)
    if not controls and len(controls := [*filter(annotation.is_control_level, levels)]) != 1:
        raise InputError(
            f"{column!r} has {len(levels)} levels: {format_names(levels)}.\nPass `control=LEVEL` "
            "to test each other level against it, and `case=LEVEL` for one contrast."
        )
    cases = [level for level in levels if level not in controls]
    return [replace(options, case=level, control=controls) for level in cases] or [options]


def prepare_input(
    dataset: Dataset,
    selection: Dataset,
    design: Design,
    method: MethodPipeline,
    options: HypothesisTestOptions,
) -> HypothesisTestInput:
    """Normalize all of `dataset`, take the samples of `selection`, sum taxa and filter them."""
    assert selection.outcome is not None
    table, grouping = dataset.table, _make_grouping(dataset.table, method, options)
    dataset = _assign_batches(dataset, selection, method, options)
    reference = options.reference_batch
    if reference not in (dataset.batches or ()):  # STUDY/BATCH is not a level of the metadata
        reference = find_reference_batch(dataset, reference)
    with track_normalization(method):
        normalized = method.normalize(dataset, options.seed, reference)
    index = {sample: column for column, sample in enumerate(table.samples)}
    columns = [index[sample] for sample in selection.table.samples]
    summed = grouping.sum_taxa(selection.table)
    factors = None if method.label == "none" else normalized.factors
    ratios = None if factors is None else (factors / table.totals)[columns]
    return HypothesisTestInput(
        selection.outcome,
        design,
        summed.taxa,
        summed.matrix,
        grouping.sum_taxa(normalized.table.take_samples(columns)).matrix,
        _filter_taxa(summed, design, options.min_prevalence),
        list(_describe_samples(selection.table, ratios, selection.outcome, design)),
    )


def _describe_samples(
    table: Table, factor_ratios: Floats | None, outcome: Outcome, design: Design
) -> Iterator[SampleVariable]:
    variables = [
        ("Depth", ",.0f", table.totals),
        ("Richness", ",.0f", table.richness.astype(float)),
    ]
    if factor_ratios is not None:
        label = "Factor-to-total ratio, relative to its median"
        variables.append((label, ".3g", factor_ratios / np.median(factor_ratios)))
    test = find_test("wilcoxon" if outcome.levels else "spearman")
    for label, number_format, values in variables:
        variable = SampleVariable(label, number_format, design.average_samples(values))
        if outcome.kind != "multiclass":
            result = test.run(values[None], replace(design, covariates=None))
            assert result.p_value is not None
            variable = replace(variable, correlation=result.effect[0], p_value=result.p_value[0])
        yield variable


def _drop_missing(table: Table, metadata: io.Metadata, column: str) -> Table:
    """An empty cell means that the value is unknown, but a missing row may be a mistyped id."""
    is_known = np.array(metadata.get_values(column, table.samples, missing_ok=True)) != ""
    if is_known.all():
        return table
    missing = table.take_samples(~is_known).samples
    if not is_known.any() or metadata.find_unlisted(missing):
        metadata.get_values(column, table.samples)  # raises, naming them
    log_notice(f"Excluded {len(missing)} samples with no {column!r}: {format_names(missing)}.")
    return table.take_samples(is_known)


def _assign_outcome(
    dataset: Dataset, column: str, options: HypothesisTestOptions, directed: bool
) -> Dataset:
    metadata, samples = annotation.require_metadata(dataset, "outcome"), dataset.table.samples
    levels, codes = np.unique(metadata.get_values(column, samples), return_inverse=True)
    if options.case is None and options.control is None:
        if len(levels) > 2 and is_continuous(values := metadata.get_covariate(column, samples)):
            return replace(dataset, outcome=Outcome(column, np.asarray(values)))
        if len(levels) > 1 and not directed:
            return replace(
                dataset, outcome=Outcome(column, codes.astype(float), tuple(levels.tolist()))
            )
    return annotation.assign_binary_outcome(dataset, column, options.case, options.control)


def _check_strata(dataset: Dataset) -> None:
    """Name the studies and batches with one value of the outcome, and refuse if all have one."""
    assert dataset.outcome is not None
    name, values = dataset.outcome.name, dataset.outcome.values
    for noun, labels in (("study", dataset.studies), ("batch", _get_nested_batches(dataset))):
        if labels is None:
            continue
        strata, codes = np.unique(labels, return_inverse=True)
        constant = strata[[np.ptp(values[codes == code]) == 0 for code in range(len(strata))]]
        if len(constant) == len(strata):
            raise InputError(
                f"each {noun} has one value of {name!r}, so {noun} and outcome cannot be told "
                f"apart: {format_names(constant)}."
            )
        if len(constant):
            log_notice(
                f"A {noun} with one value of {name!r} adds no information on its effect: "
                f"{format_names(constant, max_count=30)}."
            )


def _get_nested_batches(dataset: Dataset) -> Sequence[str] | None:
    """Equal batch labels in different studies are different batches."""
    if dataset.batches is None or dataset.studies is None:
        return dataset.batches
    pairs = list(zip(dataset.studies, dataset.batches, strict=True))
    if len(set(pairs)) == len(set(dataset.batches)):
        return dataset.batches
    return [f"{study}/{batch}" for study, batch in pairs]


def _require_replicates(outcome: Outcome, design: Design) -> None:
    noun = "samples" if design.units is None else "subjects"
    sizes = [np.sum(design.outcome == code) for code in range(len(outcome.levels))]
    if small := [level for level, size in zip(outcome.levels, sizes, strict=True) if size < 2]:
        raise NotApplicable(
            f"{outcome.name!r} has fewer than two {noun} in {len(small)} of its {len(sizes)} "
            f"groups: {format_names(small)}.\nA test needs replicates. Choose groups with `case` "
            "and `control`, or with `subset`."
        )
    if len(design.outcome) < 3 or not has_variation(design.outcome):
        raise NotApplicable(f"a test needs three or more {noun} that differ in {outcome.name!r}.")


def _make_grouping(
    table: Table, method: MethodPipeline, options: HypothesisTestOptions
) -> io.Grouping:
    if options.sum_by is None:
        if options.taxonomy:
            raise InputError("`taxonomy` needs a rank, such as `sum_by=phylum`.")
        return io.Grouping()
    if method.gives not in ABUNDANCE_SCALES:
        kind = "logarithms" if method.gives == "log" else "scores"
        raise InputError(
            f"`sum_by` cannot add the {kind} that {method.label} gives: their sum is not an "
            "abundance.\nUse a scaling method, such as tss, tmm or rsim."
        )
    return io.group_by_rank(table, options.taxonomy, options.sum_by)


def _assign_batches(
    dataset: Dataset, selection: Dataset, method: MethodPipeline, options: HypothesisTestOptions
) -> Dataset:
    """Give a batch correction its batches, and the covariates that it preserves."""
    batch = options.batch if method.uses_batch or options.reference_batch else None
    check_batch_options(method, batch, options.covariate, options.reference_batch)
    dataset = assign_batches(dataset, method, batch, options.covariate)
    if _is_outcome_determined(list(dataset.covariates or ()), selection):
        raise InputError(
            f"`covariate` would make the batch correction preserve {options.outcome!r}, the "
            "outcome being tested.\nThat writes the outcome into the values, and p-values come "
            "out too small. Correct without it."
        )
    if dataset.batches is None:
        return dataset
    batches = _get_nested_batches(annotation.assign_studies(dataset, options.study or "none"))
    return replace(dataset, batches=batches)


def _is_outcome_determined(columns: list[str], dataset: Dataset) -> bool:
    """Also under another name or coding, such as `disease` for `condition`."""
    metadata, samples, outcome = dataset.metadata, dataset.table.samples, dataset.outcome
    assert metadata is not None and outcome is not None
    y = make_design_columns(outcome.values.astype(str) if outcome.levels else outcome.values).T
    y = y - y.mean(axis=1, keepdims=True)
    predictors = [make_design_columns(metadata.get_covariate(name, samples)) for name in columns]
    residuals = compute_residuals(y, compute_basis(len(samples), *predictors))
    return bool(np.linalg.norm(residuals) < 1e-6 * np.linalg.norm(y))


def _filter_taxa(table: Table, design: Design, min_prevalence: float) -> Mask:
    tested = design.find_prevalent_taxa(table.matrix, min_prevalence)
    if not tested.any():
        raise InputError(f"no taxon reaches `min_prevalence={min_prevalence:g}`. Lower it.")
    if is_sparse(table.matrix):
        advice = f"Raise `min_prevalence`, which is {min_prevalence:g}."
        check_table_memory(table.name, int(tested.sum()), len(table.samples), "the test", advice)
    if not tested.all():
        log_notice(
            f"Excluded {np.sum(~tested)} of {len(tested)} taxa with a prevalence under "
            f"{min_prevalence:g} (`min_prevalence`)."
        )
    return tested
