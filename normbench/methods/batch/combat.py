"""ComBat with parametric priors, as in sva."""

from dataclasses import replace

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.errors import log_notice
from normbench.methods.batch.linear import LogBatchMethod, centre_taxa, fit_batches
from normbench.pipeline.base import Model
from normbench.pipeline.data import Batches, MethodInput

_TOLERANCE = 1e-4
_MAX_ITERATIONS = 1000


class Combat(LogBatchMethod):
    """ComBat: remove each batch's shift and spread, shrunk across the taxa.

    With z the standardized log values, x = (z - g) / sqrt(d), put back on the log scale; g and d
    are the empirical Bayes estimates of the batch's mean and variance of z. `mean_only` keeps
    d = 1, as a batch of one sample forces. Taxa that are constant in a batch stay unchanged.

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[1, 2, 3, 10, 20, 30], [9, 7, 8, 8, 9, 7], [5, 5, 6, 6, 4, 5]]
    >>> before = normalize_array("log", counts)[0]
    >>> after = normalize_array("combat", counts, batches="aaabbb")[0]
    >>> bool(after.std() < before.std() / 2)
    True
    """

    name = "combat"
    citation = "Johnson et al. (2007), Biostatistics 8:118"
    complexity = 4
    uses_covariates = True
    reference_batch = "optional"

    mean_only: bool = False

    def normalize(self, data: MethodInput) -> Floats:
        return self.transform_batch(data, {})

    def summarize_reference(self, values: Floats) -> Model:
        centred, mean = centre_taxa(values)
        return {"mean": mean, "variance": np.square(centred).mean(axis=1)}

    def transform_batch(self, data: MethodInput, model: Model) -> Floats:
        """Correct every batch of `data`, to the model's mean and variance if it has them."""
        batches = data.batches
        rows = _find_varying_taxa(data)
        fit = fit_batches(replace(data, matrix=data.values[rows]))
        squares = np.square(fit.residuals) @ batches.to_indicators()
        centre, variance = _compute_standardization(fit.levels, squares, batches)
        if model:
            centre, variance = model["mean"][rows], model["variance"][rows]
        # No spread is left in a reference of one sample, or where the covariates explain all.
        usable = variance > 1e-20 * np.square(fit.centred).mean(axis=1)
        if usable.sum() < 2:
            log_notice(
                f"combat left {data.name} unchanged: fewer than two taxa vary in every batch."
            )
            return data.values
        rows, sd = rows[usable], np.sqrt(variance[usable, None])
        uncorrected = np.bincount(rows, minlength=len(data.taxa)) == 0
        self.report_uncorrected(data, uncorrected, "they are absent from a batch or constant in it")
        shifts = (fit.levels - centre)[usable] / sd
        removed, spreads = self._estimate_effects(shifts, squares[usable] / sd**2, batches)
        # x = residual / sqrt(d) + the rest, written as a change so that the reference gets none.
        change = fit.residuals[usable] * batches.expand_to_samples(1 / spreads - 1)
        change += batches.expand_to_samples(((shifts - removed) / spreads - shifts) * sd)
        corrected = data.values.copy()
        corrected[rows] += change
        return corrected

    def _estimate_effects(
        self, shifts: Floats, squares: Floats, batches: Batches
    ) -> tuple[Floats, Floats]:
        """g and sqrt(d), as taxa x batches."""
        single = [name for name, size in zip(batches.names, batches.sizes, strict=True) if size < 2]
        if single and not self.mean_only:
            log_notice(f"combat corrects only the means, since batch {single[0]!r} has one sample.")
        removed, variances = np.zeros_like(shifts), np.ones_like(shifts)
        for code, size in enumerate(batches.sizes):
            if code == batches.reference:
                continue
            means = shifts[:, code]
            if single or self.mean_only:
                spread = means.var(ddof=1)
                removed[:, code] = (spread * means + means.mean()) / (spread + 1)
            else:
                removed[:, code], variances[:, code] = shrink_estimates(
                    means, squares[:, code] / (size - 1), squares[:, code], size
                )
        return removed, np.sqrt(variances)


def _find_varying_taxa(data: MethodInput) -> Indices:
    """The rows that vary within every batch of two or more samples."""
    rows = np.arange(len(data.taxa))
    for columns in sorted(data.batches.members, key=len):
        if len(columns) > 1:
            block = data.values.take(columns, axis=1)
            rows = rows[(block != block[:, :1]).any(axis=1)[rows]]
    return rows


def _compute_standardization(
    levels: Floats, squares: Floats, batches: Batches
) -> tuple[Floats, Floats]:
    """Each taxon's centre and variance: the reference batch's, or else those of all samples."""
    sizes = batches.sizes
    if batches.reference is None:
        return levels @ sizes[:, None] / sizes.sum(), squares.sum(axis=1) / sizes.sum()
    reference = batches.reference
    return levels[:, [reference]], squares[:, reference] / sizes[reference]


def shrink_estimates(
    means: Floats, variances: Floats, squares: Floats, size: Floats, default_variance: float = 0
) -> tuple[Floats, Floats]:
    """One batch's posterior means and variances, by sva's iteration and its stopping rule."""
    centre, spread = means.mean(), means.var(ddof=1)
    prior_mean, prior_variance = variances.mean(), variances.var(ddof=1) or default_variance
    if not prior_mean:
        return means, np.ones_like(means)
    g, d = means, variances
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(_MAX_ITERATIONS):
            new_g = (size * spread * means + d * centre) / (size * spread + d)
            residual_squares = squares + size * (means - new_g) ** 2
            # The inverse gamma posterior times `prior_variance`, which can be 0.
            new_d = (prior_mean**3 + prior_variance * (prior_mean + residual_squares / 2)) / (
                prior_mean**2 + prior_variance * (size / 2 + 1)
            )
            # sva divides by g, not |g|, so a negative g never delays the stop.
            moving = (np.abs(new_g - g) / g > _TOLERANCE) | (np.abs(new_d - d) / d > _TOLERANCE)
            g, d = new_g, new_d
            if not moving.any():
                break
    return g, d
