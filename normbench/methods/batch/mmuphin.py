"""MMUPHin's `adjust_batch`: ComBat on the logs of the positive abundances."""

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.errors import NotApplicable
from normbench.methods.batch.combat import shrink_estimates
from normbench.pipeline.base import BatchMethod, Model
from normbench.pipeline.data import MethodInput

_MIN_VARIANCE = 1.5e-8
_MIN_SD = 1e-10  # below this, the values of a batch differ only by rounding


class MMUPHin(BatchMethod):
    """MMUPHin: remove each batch's shift and spread from the positive abundances; zeros stay.

    y = log2 p, after half the smallest positive value is added to every cell. Each taxon's y is
    standardized and corrected as in combat, over the samples that have the taxon (all, with
    `zero_inflation=false`). x = 2^y, rescaled to the sample's total, and rounded if the input holds
    integers. The package has no frozen form; ours standardizes a new batch by the training table.

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[10, 14, 0, 90, 70, 85], [90, 86, 92, 10, 30, 15], [50, 40, 45, 55, 42, 48]]
    >>> normalize_array("mmuphin", counts, batches="aaabbb")[0].tolist()
    [42.0, 50.0, 0.0, 55.0, 36.0, 50.0]
    """

    name = "mmuphin"
    citation = "Ma et al. (2022), Genome Biology 23:208"
    complexity = 4
    takes = ("counts", "proportions")
    gives = "counts"
    uses_covariates = True

    zero_inflation: bool = True

    def normalize(self, data: MethodInput) -> Floats:
        return self.transform_batch(data, {})

    def normalize_to_reference(self, data: MethodInput) -> Floats:
        raise NotApplicable("mmuphin has no frozen form with a `covariate`.")

    def summarize_reference(self, values: Floats) -> Model:
        rows, _, logs = self._compute_logs(values)
        sizes = np.bincount(rows, minlength=len(values))
        mean = np.bincount(rows, logs, len(values)) / np.maximum(sizes, 1)
        squares = np.bincount(rows, (logs - mean[rows]) ** 2, len(values))
        return {"mean": mean, "variance": squares / np.maximum(sizes - 1, 1)}

    def transform_batch(self, data: MethodInput, model: Model) -> Floats:
        """Correct every batch of `data`, to the model's mean and variance if it has them."""
        rows, columns, logs = self._compute_logs(data.values)
        cells = rows * len(data.batches.names) + data.batches.codes[columns]
        sizes = _sum_cells(data, cells, None)
        levels, residuals, eligible = _fit_taxa(data, rows, columns, cells, logs, sizes)
        squares, totals = _sum_cells(data, cells, residuals**2), sizes.sum(axis=1)
        mean = (levels * sizes).sum(axis=1) / np.maximum(totals, 1)
        variance = squares.sum(axis=1) / np.maximum(totals - 1, 1)
        if model:
            mean, variance = model["mean"], model["variance"]
            eligible = variance > _MIN_VARIANCE
        self.report_uncorrected(data, ~eligible, "they occur in one batch or too few samples")
        sd = np.sqrt(np.where(variance > _MIN_VARIANCE, variance, 1))[:, None]
        shifts = (levels - mean[:, None]) / sd
        removed, spreads = _estimate_effects(
            data, shifts, squares / sd**2, sizes * eligible[:, None]
        )
        logs += residuals * (1 / spreads - 1).take(cells)
        logs += (((shifts - removed) / spreads - shifts) * sd).take(cells)
        corrected = np.zeros(data.values.shape)
        corrected[rows, columns] = np.exp2(logs) * (data.values[rows, columns] > 0)
        sums = corrected.sum(axis=0)
        corrected *= data.totals / np.where(sums > 0, sums, 1)
        is_integer = (data.values.take(data.support) % 1 == 0).all()
        return np.rint(corrected, out=corrected) if is_integer else corrected

    def _compute_logs(self, values: Floats) -> tuple[Indices, Indices, Floats]:
        """Return the row, the column and y of each entry that is modelled."""
        rows, columns = np.nonzero((values > 0) | (not self.zero_inflation))
        entries = values[rows, columns]
        offset = entries.min(where=entries > 0, initial=entries.max(initial=1)) / 2
        totals = values.sum(axis=0) + offset * len(values)
        return rows, columns, np.log2((entries + offset) / totals[columns])


def _sum_cells(data: MethodInput, cells: Indices, weights: Floats | None) -> Floats:
    """Sum the entries' weights into a taxa x batches matrix; `cells` are flat indices into it."""
    shape = len(data.taxa), len(data.batches.names)
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(np.float64)


def _fit_taxa(
    data: MethodInput, rows: Indices, columns: Indices, cells: Indices, logs: Floats, sizes: Floats
) -> tuple[Floats, Floats, Mask]:
    """Regress all taxa at once. Return the batch levels, the residuals and the estimable taxa."""
    design = np.hstack([np.empty((len(data.samples), 0)), *data.encode_covariates().values()])
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    variables = np.vstack([logs, design.T[:, columns]])
    means = np.array([_sum_cells(data, cells, item) for item in variables]) / np.maximum(sizes, 1)
    centred = variables - means.reshape(len(means), -1)[:, cells]
    batch_counts = np.count_nonzero(sizes, axis=1)
    eligible = (batch_counts > 1) & (sizes.sum(axis=1) > batch_counts + design.shape[1])
    if not data.covariates:
        return means[0], centred[0], eligible
    products = [[np.bincount(rows, a * b, len(sizes)) for a in centred[1:]] for b in centred]
    moments = np.transpose(products, (2, 0, 1))  # for each taxon, X'y and then X'X
    eligible &= np.linalg.eigvalsh(moments[:, 1:])[:, 0] > 1e-10
    slopes = np.zeros_like(moments[:, 0])
    slopes[eligible] = np.linalg.solve(moments[eligible, 1:], moments[eligible, 0, :, None])[..., 0]
    levels = means[0] - np.einsum("ik,kib->ib", slopes, means[1:])
    return levels, centred[0] - np.einsum("ek,ke->e", slopes[rows], centred[1:]), eligible


def _estimate_effects(
    data: MethodInput, shifts: Floats, squares: Floats, sizes: Floats
) -> tuple[Floats, Floats]:
    """Return g and sqrt(d) as taxa x batches. They are 0 and 1 where the size is 0."""
    removed, variances = np.zeros_like(shifts), np.ones_like(shifts)
    # The package starts from standard deviations, where ComBat has variances.
    deviations = np.sqrt(squares / np.maximum(sizes - 1, 1))
    deviations[deviations < _MIN_SD] = 1
    for code, name in enumerate(data.batches.names):
        cells = np.flatnonzero(sizes[:, code]), code
        if len(cells[0]) < 2:
            raise NotApplicable(
                f"mmuphin needs two taxa that batch {name!r} shares with another batch, each in "
                "more samples than its regression has parameters."
            )
        removed[cells], variances[cells] = shrink_estimates(
            shifts[cells], deviations[cells], squares[cells], sizes[cells], default_variance=1
        )
    return removed, np.sqrt(variances)
