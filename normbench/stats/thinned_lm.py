"""`thinned_lm`: a linear model on expected log counts after thinning to equal effective depth."""

from dataclasses import dataclass, replace

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.data.values import Values, divide_columns, get_stored, list_entries, to_dense
from normbench.errors import log_notice
from normbench.parallel import map_in_threads
from normbench.progress import track_step
from normbench.stats.design import Design
from normbench.stats.differential import compute_t_p_values
from normbench.stats.linear import LinearModel
from normbench.stats.taxon_test import TaxonResults, TaxonTest
from normbench.stats.thinning import ThinnedCounts

_STRATUM_QUANTILE = 0.1
_GROUP_QUANTILE = 0.25
_MIN_TAXA = 10
_MAX_SHIFT = 5.0
_SHIFT_TOLERANCE = 1e-4
_OUTLIER_T = 2.0
_IMBALANCE_Z = 1.645  # a two-sided test at 0.1
_BLOCK_CELLS = 1 << 17  # a block's temporaries stay in the processor's cache


@dataclass(frozen=True)
class ThinnedLinearModelTest(TaxonTest):
    """`lm` on ``E log(1 + Binomial(c, q))``, with rates q at which the typical taxon is unchanged.

    A sample's rate is ``min(1, D / (N exp(-d x)))``, for its total N, its outcome x, its stratum's
    target depth D and the compositional shift d. docs/testing.md has the steps and assumptions.
    `details` holds the `shift`, and the `shift_error` that is included in the standard errors.

    Parameters
    ----------
    shift : float, optional
        A known d: the log ratio of total loads per unit of the outcome. Estimated by default.

    Examples
    --------
    >>> from normbench.stats.design import make_design
    >>> rng, cases = np.random.default_rng(0), np.arange(40) < 20
    >>> means = np.full((30, 40), 200.0)
    >>> means[0, cases] *= 31  # doubles the total, and so halves every other proportion
    >>> result = ThinnedLinearModelTest().run(rng.poisson(means) * 1.0, make_design(cases))
    >>> round(float(np.exp(result.details["shift"])), 1), int(result.p_value.argmin())
    (2.0, 0)
    """

    shift: float | None = None

    name = "thinned_lm"
    takes = "counts"
    supports = ("covariates", "strata", "continuous", "pairing")
    effect_label = "coefficient of the expected log count"

    def run(self, values: Values, design: Design, tested: Mask | None = None) -> TaxonResults:
        """Unlike other tests, keep repeated samples apart until they have been thinned."""
        counts = convert_to_counts(values)
        design = replace(design, depths=counts.sum(axis=0))
        return self.compute(to_dense(counts if tested is None else counts[tested]), design)

    @track_step("Fitting thinned_lm")
    def compute(self, values: Floats, design: Design) -> TaxonResults:
        model, scale = _ThinnedModel(values, design), float(np.ptp(design.outcome))
        shift, error = _estimate_shift(model) if self.shift is None else (self.shift * scale, 0.0)
        coefficients, errors = model.fit_taxa(shift)
        if error:
            errors = errors * np.hypot(1, error * model.compute_slopes(shift))
        t = coefficients / errors
        p_values = compute_t_p_values(t, model.degrees_of_freedom)
        if design.is_binary:
            p_values = np.maximum(p_values, _compute_separation_probability(values, design))
        details = {"shift": shift / scale, "shift_error": error / scale}
        return TaxonResults(t, coefficients, p_values, errors, details=details)


def convert_to_counts(values: Values) -> Values:
    """Express each sample that is not in integer counts in units of its smallest positive value."""
    stored = get_stored(values)
    if (stored == np.floor(stored)).all():
        return values
    _, columns, entries = list_entries(values)
    minima = np.full(values.shape[1], np.inf)
    np.minimum.at(minima, columns, entries)
    has_fractions = np.bincount(columns, entries != np.floor(entries), len(minima)) > 0
    return divide_columns(values, np.where(has_fractions, minima, 1))


class _ThinnedModel:
    """The fit of every taxon as a function of the shift over the whole range of the outcome."""

    def __init__(self, counts: Floats, design: Design) -> None:
        assert design.depths is not None
        self._model = LinearModel(design.outcome, design.covariates, design.blocks)
        self.degrees_of_freedom = self._model.degrees_of_freedom
        x = (design.outcome - design.outcome.mean()) / np.ptp(design.outcome)
        strata = np.zeros(len(x), dtype=np.intp) if design.strata is None else design.strata
        depths, self._noise_weights = design.depths, self._model.weights**2
        if units := design.units:
            counts, depths = counts[:, units.members], depths[units.members]
            x, strata = np.repeat(x, units.sizes), np.repeat(strata, units.sizes)
            self._noise_weights = np.repeat(self._noise_weights / units.sizes**2, units.sizes)
            design = replace(design, units=replace(units, members=np.arange(len(x))))
        self._design, self._x, self._strata = design, x, strata
        self._depths, self._counts = np.maximum(depths, 1), ThinnedCounts(counts)
        self._fits: dict[float, Floats] = {}

    def fit_taxa(self, shift: float) -> Floats:
        """Return the coefficients and their standard errors."""
        if shift not in self._fits:
            rates, indices = self._compute_rates(shift), self._counts.indices
            values, noise = self._counts.compute_values(rates), float(self._noise_weights @ rates)
            blocks = np.array_split(indices, min(len(indices), 1 + indices.size // _BLOCK_CELLS))
            fits = map_in_threads(lambda block: self._fit_rows(values[block], noise), blocks)
            self._fits[shift] = np.hstack(fits)
        return self._fits[shift]

    def compute_t(self, shift: float) -> Floats:
        return np.nan_to_num(np.divide(*self.fit_taxa(shift)))

    def compute_slopes(self, shift: float) -> Floats:
        """Differentiate t with respect to the shift."""
        return (self.compute_t(shift + 0.05) - self.compute_t(shift - 0.05)) / 0.1

    def _fit_rows(self, values: Floats, noise: float) -> Floats:
        """No variance is below that of Poisson sampling, even where a group has only zeros.

        Thinning at rate q leaves the fraction q of that variance. For a mean value v it is about
        ``ln 2 exp(-v) (1 - exp(-v))``, exactly so as v goes to 0.
        """
        rows = self._design.average_samples(values)
        coefficients, errors = self._model.fit_rows(rows)
        means = rows.mean(axis=1)
        variance_floor = noise * np.log(2) * np.exp(-means) * -np.expm1(-means)
        return np.array([coefficients, np.maximum(errors, np.sqrt(variance_floor))])

    def _compute_rates(self, shift: float) -> Floats:
        """The target depth is also low enough for each group, which a small one would not set."""
        sizes, is_high = self._depths * np.exp(-shift * self._x), self._x > 0
        targets = np.minimum(
            _compute_group_quantiles(sizes, self._strata, _STRATUM_QUANTILE),
            _compute_group_quantiles(sizes, 2 * self._strata + is_high, _GROUP_QUANTILE),
        )
        lowest = np.full(self._strata.max() + 1, np.inf)
        np.minimum.at(lowest, self._strata, targets)
        return np.minimum(lowest[self._strata] / sizes, 1)


def _compute_group_quantiles(values: Floats, groups: Indices, probability: float) -> Floats:
    """Return, for each value, the quantile of its group."""
    sizes = np.bincount(groups)
    positions = np.cumsum(sizes) - sizes + probability * (sizes - 1)
    return np.interp(positions, np.arange(len(values)), values[np.lexsort((values, groups))])[
        groups
    ]


def _estimate_shift(model: _ThinnedModel) -> tuple[float, float]:
    """Return the shift at which the weighted median t is 0, unless changed taxa displace it.

    A taxon's weight is the slope of its t. The median's error is not reported, since centring on
    it removes about as much variance as it adds.
    """
    from scipy.optimize import brentq

    weights = np.maximum(model.compute_t(0.5) - model.compute_t(-0.5), 1e-6)

    def compute_median(shift: float) -> float:
        t = model.compute_t(shift)
        order = np.argsort(t)
        positions = np.cumsum(weights[order]) - weights[order] / 2
        return float(np.interp(weights.sum() / 2, positions, t[order]))

    brackets = [(-0.5, 0.5), (0.5, 2), (-2, -0.5), (2, _MAX_SHIFT), (-_MAX_SHIFT, -2)]
    for low, high in brackets if len(weights) >= _MIN_TAXA else ():
        if compute_median(low) < 0 <= compute_median(high):
            shift = brentq(compute_median, low, high, xtol=_SHIFT_TOLERANCE)
            t = model.compute_t(shift)
            signs = weights * np.sign(t) * (abs(t) > _OUTLIER_T)
            if abs(signs.sum()) > _IMBALANCE_Z * np.linalg.norm(signs):
                return _find_mode(model, weights, shift)
            return shift, 0.0
    reason = f"with fewer than {_MIN_TAXA} taxa" if len(weights) < _MIN_TAXA else "on this table"
    log_notice(
        f"thinned_lm cannot estimate the compositional shift {reason}, so its effects are changes "
        "in relative abundance."
    )
    return 0.0, 0.0


def _find_mode(model: _ThinnedModel, weights: Floats, start: float) -> tuple[float, float]:
    """Return the nearest maximum of ``sum w exp(-t^2 / 2)``, and its error.

    Taxa that change in one direction pull a median, but their terms in this sum vanish. The
    error adds two parts: the sandwich standard error, and the distance from where one Newton step
    would find the maximum if the taxa near it were unchanged. The latter is large on a flat sum.
    """
    from scipy.optimize import brentq

    def compute_scores(shift: float) -> Floats:
        t = model.compute_t(shift)
        return weights * t * np.exp(-(t**2) / 2)

    def sum_scores(shift: float) -> float:
        return float(compute_scores(shift).sum())

    direction = -np.sign(sum_scores(start))
    step = direction * np.clip(0.5 * weights.sum() / (weights @ weights), 0.02, 0.5)  # 0.5 in t
    shift = start
    while direction * sum_scores(shift + step) < 0 and abs(shift + step) < _MAX_SHIFT:
        shift += step
    if direction * sum_scores(shift + step) <= 0:
        return start, 0.0
    shift = brentq(sum_scores, shift, shift + step, xtol=_SHIFT_TOLERANCE)
    t, slopes = model.compute_t(shift), model.compute_slopes(shift)
    curvature = weights @ (slopes * (1 - t**2) * np.exp(-(t**2) / 2))
    error = np.linalg.norm(compute_scores(shift)) / max(float(curvature), 1e-12)
    null_curvature = (
        weights @ (model.compute_slopes(start) * np.exp(-(model.compute_t(start) ** 2) / 2)) / 2
    )
    expected = start - sum_scores(start) / max(float(null_curvature), 1e-12)
    return shift, min(float(np.hypot(error, shift - expected)), _MAX_SHIFT)


def _compute_separation_probability(counts: Floats, design: Design) -> Floats:
    """For a taxon that only one group has, the probability of that under permutation; else 0.

    It bounds the p-value from below where t, with a few samples, is far from Student's.
    """
    from scipy.special import gammaln

    present, cases = design.average_samples(counts) > 0, design.cases
    blocks = np.zeros(len(cases), dtype=np.intp) if design.blocks is None else design.blocks
    order, sizes = np.argsort(blocks), np.bincount(blocks)
    probabilities = np.zeros(len(counts))
    for group in (cases, ~cases):
        rows = np.flatnonzero(~present[:, ~group].any(axis=1))
        k = np.add.reduceat(present[rows][:, order], np.cumsum(sizes) - sizes, axis=1, dtype=int)
        m = np.bincount(blocks, weights=group)
        logs = gammaln(m + 1) - gammaln(m - k + 1) - gammaln(sizes + 1) + gammaln(sizes - k + 1)
        probabilities[rows] = np.minimum(2 * np.exp(logs.sum(axis=1)), 1)
    return probabilities
