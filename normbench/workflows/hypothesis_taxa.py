"""One contrast of `test_differential`: the test, its checks, and the table of taxa."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Mask
from normbench.data.values import Values, divide_columns, is_sparse, take_columns
from normbench.errors import NotApplicable, collect_notices, log_notice
from normbench.pipeline import MethodPipeline
from normbench.progress import track_step
from normbench.report import hypothesis as text
from normbench.stats.design import Design
from normbench.stats.linear import LinearModel
from normbench.stats.meta_analysis import pool_effects
from normbench.stats.taxon_test import TaxonResults, TaxonTest
from normbench.stats.thinned_lm import ThinnedLinearModelTest
from normbench.workflows.hypothesis_input import (
    ABUNDANCE_SCALES,
    HypothesisTestInput,
    HypothesisTestOptions,
    build_design,
    plan_test,
    prepare_input,
)

_CONFOUNDING_LEVEL = 0.05

Columns = dict[str, Any]


def run_contrast(
    dataset: Dataset,
    method: MethodPipeline,
    test: TaxonTest,
    fdr: float,
    options: HypothesisTestOptions,
) -> text.Contrast:
    """Test every taxon against a binary or continuous outcome."""
    selection, design = plan_test(dataset, options, directed=True)
    test.validate_design(design)
    data = prepare_input(dataset, selection, design, method, options)
    result = _run_test(test, data.normalized, data)
    if untested_count := np.isnan(result.statistic).sum():
        log_notice(f"{untested_count} taxa are absent or constant, and were not tested.")
    proportions = divide_columns(data.counts, data.counts.sum(axis=0))
    if test.takes == "counts":
        x, results = data.outcome.values, {test.name: result}
        abundances = data.take_tested(proportions)
        abundances *= np.exp(result.details.get("shift", 0) * (x - x.min()))
    else:
        abundances, results = data.take_tested(data.normalized), {method.label: result}
        if method.label != "tss":
            results["tss"] = _run_test(test, proportions, data)
    abundances = design.average_samples(abundances)
    columns = _build_columns(result, test, data, abundances, method.gives in ABUNDANCE_SCALES)
    columns["significant"] = result.find_discoveries(fdr)
    if isinstance(test, ThinnedLinearModelTest):
        columns |= _check_shift(result, data, fdr)
    elif any(variable.p_value < _CONFOUNDING_LEVEL for variable in data.variables[:2]):
        columns |= _check_support(result, data, fdr)
    studies = sorted(set(selection.studies or ()))
    if len(studies) > 1 and result.standard_error is not None:
        columns |= _pool_studies(test, result, data, selection, options, studies)
    order = np.lexsort((-abs(result.statistic), columns["p_value"], ~columns["significant"]))
    return text.Contrast(
        table=pd.DataFrame(columns).iloc[order].reset_index(drop=True),
        abundances=abundances[order],
        outcome=data.outcome,
        design=design,
        test=test,
        method=method,
        fdr=fdr,
        results=results,
        variables=data.variables,
        studies=studies if "pooled_effect" in columns else [],
        adjust=options.list_adjusted_columns(),
        min_prevalence=options.min_prevalence,
    )


def _run_test(test: TaxonTest, values: Values, data: HypothesisTestInput) -> TaxonResults:
    if not is_sparse(values):
        # Under clr, for example, a taxon without reads would vary with the other taxa alone.
        values = values * (data.design.compute_prevalences(data.counts) > 0)[:, None]
    with track_step(f"Testing with {test.name}"):
        return test.run(values, data.design, data.tested)


def _build_columns(
    result: TaxonResults,
    test: TaxonTest,
    data: HypothesisTestInput,
    abundances: Floats,
    has_ratios: bool,
) -> Columns:
    design, presence = data.design, np.sign(data.take_tested(data.counts))
    means = _compute_means("mean", abundances, design)
    columns = {
        "taxon": np.array(data.taxa, dtype=object)[data.tested],
        "statistic": result.statistic,
        "effect": result.effect,
        "p_value": result.q_value if result.p_value is None else result.p_value,
        "q_value": result.q_value,
        **means,
        **_compute_means("prevalence", design.average_samples(presence), Design(design.outcome)),
    }
    if result.standard_error is not None:
        columns["standard_error"] = result.standard_error
    if design.is_binary:
        case, control = means.values()
        if has_ratios:
            with np.errstate(divide="ignore", invalid="ignore"):
                columns["log2_fold_change"] = np.log2(case) - np.log2(control)
        if test.name in ("welch", "wilcoxon"):
            columns["effect"] = columns.get("log2_fold_change", case - control)
    return columns


def _compute_means(name: str, values: Floats, design: Design) -> Columns:
    """Weight each group as least squares does, so that the means differ by the coefficient."""
    if not design.is_binary:
        return {name: values.mean(axis=1)}
    cases = design.cases
    means = values[:, cases].mean(axis=1), values[:, ~cases].mean(axis=1)
    if design.covariates is not None or design.strata is not None:
        weights = LinearModel(design.outcome, design.covariates, design.blocks).weights
        means = values[:, cases] @ weights[cases], values[:, ~cases] @ -weights[~cases]
    return {f"{name}_case": means[0], f"{name}_control": means[1]}


def _find_agreement(result: TaxonResults, other: TaxonResults, fdr: float) -> Mask:
    return other.find_discoveries(fdr) & (other.effect * result.effect > 0)


def _check_shift(result: TaxonResults, data: HypothesisTestInput, fdr: float) -> Columns:
    """Mark the discoveries that would vanish without the estimated shift."""
    unshifted = _run_test(ThinnedLinearModelTest(shift=0), data.counts, data)
    depends = result.find_discoveries(fdr) & ~_find_agreement(result, unshifted, fdr)
    return {"depends_on_shift": depends, "q_value_unshifted": unshifted.q_value}


def _check_support(result: TaxonResults, data: HypothesisTestInput, fdr: float) -> Columns:
    """Mark the discoveries of another test that thinned_lm does not make."""
    reference = _run_test(ThinnedLinearModelTest(), data.counts, data)
    unsupported = result.find_discoveries(fdr) & ~_find_agreement(result, reference, fdr)
    return {"unsupported": unsupported, "q_value_thinned_lm": reference.q_value}


def _pool_studies(
    test: TaxonTest,
    result: TaxonResults,
    data: HypothesisTestInput,
    selection: Dataset,
    options: HypothesisTestOptions,
    studies: list[str],
) -> Columns:
    """Fit each study by itself, and pool the coefficients with random effects."""
    if isinstance(test, ThinnedLinearModelTest):
        test = replace(test, shift=result.details["shift"])
    effects, errors = np.full((2, len(result.effect), len(studies)), np.nan)
    for index, study in enumerate(studies):
        samples = np.flatnonzero(np.array(selection.studies) == study)
        try:
            with collect_notices():  # the whole table has given them
                design = build_design(selection.take_samples(samples), options)
                subset = replace(data, design=design, counts=take_columns(data.counts, samples))
                fit = _run_test(test, take_columns(data.normalized, samples), subset)
        except NotApplicable as error:
            log_notice(f"The meta-analysis excludes {study!r}: {error}")
        else:
            effects[:, index], errors[:, index] = fit.effect, fit.standard_error
    columns: Columns = pool_effects(effects, errors)._asdict()
    for index, study in enumerate(studies):
        columns[f"effect_{study}"] = effects[:, index]
        columns[f"standard_error_{study}"] = errors[:, index]
    return columns
