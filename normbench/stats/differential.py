"""The classical two-sided tests, on all taxa at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable
from normbench.parallel import map_in_threads, split_range
from normbench.stats.design import Design
from normbench.stats.linear import (
    LinearModel,
    NuisanceModel,
    compute_squared_norms,
    has_variation,
)
from normbench.stats.ranks import average_ranks
from normbench.stats.taxon_test import TaxonResults, TaxonTest
from normbench.stats.wilcoxon import run_rank_sum, run_signed_rank, run_van_elteren

_BLOCK_CELLS = 1 << 17  # a block's temporaries stay in the processor's cache

RowTest = Callable[[Floats], tuple[Floats, ...]]
"""From rows that vary to their statistics, effects, p-values and any standard errors."""


class LinearModelTest(TaxonTest):
    """Least squares on the outcome, the covariates and an intercept for each stratum or pair.

    The effect is the outcome's coefficient, and t has ``n - rank`` degrees of freedom. Its
    variance is the larger of HC2, which holds under unequal variances, and the classical one,
    which holds where a small group has only zeros. In two equal groups, t is Welch's.

    >>> from normbench.stats.design import make_design
    >>> values = np.array([[1.0, 2.0, 3.0, 7.0, 8.0, 12.0]])
    >>> LinearModelTest().run(values, make_design([0, 0, 0, 1, 1, 1])).statistic.round(3).item()
    4.287
    """

    name = "lm"
    supports = ("covariates", "strata", "continuous", "pairing")
    effect_label = "coefficient"
    citation = "MacKinnon and White (1985), J Econometrics 29:305"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        model = LinearModel(design.outcome, design.covariates, design.blocks)

        def fit_rows(rows: Floats) -> tuple[Floats, ...]:
            coefficients, errors = model.fit_rows(rows)
            t = coefficients / errors
            return t, coefficients, compute_t_p_values(t, model.degrees_of_freedom), errors

        return _apply_to_rows(fit_rows, values, column_count=4)


class WelchTest(TaxonTest):
    """Welch's t test, or the paired t test, as R's t.test. The effect is a difference of means.

    >>> from normbench.stats.design import make_design
    >>> values = np.array([[1.0, 2.0, 3.0, 7.0, 8.0, 12.0], [5.0] * 6])
    >>> WelchTest().run(values, make_design([0, 0, 0, 1, 1, 1])).p_value.round(4).tolist()
    [0.0319, nan]
    """

    name = "welch"
    supports = ("pairing",)
    effect_label = "difference of means"
    citation = "Welch (1947), Biometrika 34:28"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        return _apply_to_rows(_make_group_test(design, _run_welch, _run_one_sample_t), values)


class WilcoxonTest(TaxonTest):
    """The rank-sum or signed-rank test, as R's wilcox.test, with the statistic W or V.

    With strata it is van Elteren's test, with the statistic z.
    """

    name = "wilcoxon"
    supports = ("strata", "pairing")
    effect_label = "rank-biserial correlation"
    citation = "Wilcoxon (1945), Biometrics Bulletin 1:80"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        test = (
            run_rank_sum
            if design.strata is None
            else partial(run_van_elteren, strata=design.strata)
        )
        return _apply_to_rows(_make_group_test(design, test, run_signed_rank), values)


class PearsonTest(TaxonTest):
    """The correlation r, with ``t = r sqrt(df / (1 - r^2))``; partial, given covariates or strata.

    With pairs it is the repeated-measures correlation (Bland and Altman, 1995, BMJ 310:446).
    """

    name = "pearson"
    supports = ("covariates", "strata", "continuous", "pairing")
    effect_label = "correlation"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        return _apply_to_rows(_make_correlation_test(design, on_ranks=False), values)


class SpearmanTest(PearsonTest):
    """`PearsonTest` on the ranks of the values, the outcome and the covariates."""

    name = "spearman"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        return _apply_to_rows(_make_correlation_test(design, on_ranks=True), values)


def compute_t_p_values(t: Floats, degrees_of_freedom: Floats | float) -> Floats:
    """Compute two-sided p-values from Student's distribution."""
    from scipy.special import stdtr

    return 2 * stdtr(degrees_of_freedom, -abs(t))


def _apply_to_rows(row_test: RowTest, values: Floats, column_count: int = 3) -> TaxonResults:
    """Apply `row_test` block by block. Constant rows get NaN."""
    results = np.full((column_count, len(values)), np.nan)

    def test_block(rows: slice) -> None:
        block = np.asarray(values[rows], dtype=np.float64)
        tested = np.flatnonzero(has_variation(block))
        results[:, rows.start + tested] = row_test(block[tested])

    blocks = split_range(len(values), _BLOCK_CELLS // values.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        map_in_threads(test_block, blocks, "Testing taxa")
    return TaxonResults(*results)


def _make_group_test(
    design: Design, two_sample_test: Callable[..., tuple[Floats, ...]], one_sample_test: RowTest
) -> RowTest:
    is_case = design.cases
    if min(is_case.sum(), (~is_case).sum()) < 2:
        raise NotApplicable("the test needs two groups of at least two samples each.")
    if design.pairs is None:
        return partial(two_sample_test, is_case=is_case)
    order = np.lexsort((is_case, design.pairs))
    return lambda rows: one_sample_test(rows[:, order[1::2]] - rows[:, order[::2]])


def _run_welch(rows: Floats, is_case: Mask) -> tuple[Floats, Floats, Floats]:
    cases, controls = rows.compress(is_case, axis=1), rows.compress(~is_case, axis=1)
    case_mean, case_variance = _estimate_mean(cases)
    control_mean, control_variance = _estimate_mean(controls)
    difference, variance = case_mean - control_mean, case_variance + control_variance
    fraction = np.where(variance > 0, case_variance / variance, 0.5)
    inverse = fraction**2 / (cases.shape[1] - 1) + (1 - fraction) ** 2 / (controls.shape[1] - 1)
    t = difference / np.sqrt(variance)
    return t, difference, compute_t_p_values(t, 1 / inverse)


def _run_one_sample_t(differences: Floats) -> tuple[Floats, Floats, Floats]:
    mean, variance = _estimate_mean(differences)
    t = mean / np.sqrt(variance)
    return t, mean, compute_t_p_values(t, differences.shape[1] - 1)


def _estimate_mean(rows: Floats) -> tuple[Floats, Floats]:
    """Return each row's mean, and the variance of that mean."""
    size = rows.shape[1]
    mean = rows.mean(axis=1)
    return mean, compute_squared_norms(rows - mean[:, None]) / (size * (size - 1))


def _make_correlation_test(design: Design, on_ranks: bool) -> RowTest:
    outcome, covariates, blocks = design.outcome, design.covariates, design.blocks
    if on_ranks and covariates is not None:
        covariates = average_ranks(covariates, axis=0)
    nuisance = NuisanceModel(len(outcome), covariates, blocks)
    degrees_of_freedom = len(outcome) - nuisance.rank - 1

    def standardize_rows(rows: Floats) -> Floats:
        """Scale the residuals to unit length; NaN where they are only rounding error."""
        rows = average_ranks(rows) if on_ranks else rows
        centred = rows - rows.mean(axis=-1, keepdims=True)
        residuals = nuisance.compute_residuals(centred) if nuisance.rank > 1 else centred
        norms = compute_squared_norms(residuals)
        norms = np.where(norms > 1e-20 * compute_squared_norms(centred), norms, np.nan)
        return residuals / np.sqrt(norms)[..., None]

    target = standardize_rows(outcome)
    if degrees_of_freedom < 1 or not has_variation(outcome) or np.isnan(target).any():
        raise NotApplicable(
            "a correlation needs an outcome that varies beyond what any covariates explain, "
            "and at least three more samples than covariate terms."
        )

    def correlate_rows(rows: Floats) -> tuple[Floats, Floats, Floats]:
        r = np.clip(standardize_rows(rows) @ target, -1, 1)
        t = r * np.sqrt(degrees_of_freedom / (1 - r * r))
        return t, r, compute_t_p_values(t, degrees_of_freedom)

    return correlate_rows
