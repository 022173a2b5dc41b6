"""Batch correction by least squares."""

from dataclasses import dataclass

import numpy as np

from normbench.data.table import Floats
from normbench.pipeline.base import ANYTHING, BatchMethod, Model
from normbench.pipeline.data import Batches, MethodInput


@dataclass(frozen=True)
class BatchFit:
    """Each taxon's regression on one indicator for each batch, and the covariates."""

    centred: Floats
    """The values minus their batch's mean; exactly 0 where a taxon is constant in a batch."""
    means: Floats
    levels: Floats
    """Taxa x batches: the indicators' coefficients, which without covariates are the means."""
    residuals: Floats


def fit_batches(data: MethodInput) -> BatchFit:
    centred, means = _centre_batches(data.values, data.batches)
    if not data.covariates:
        return BatchFit(centred, means, means, centred)
    design = np.hstack(list(data.encode_covariates().values()))
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    within, design_means = _centre_batches(design.T, data.batches)
    slopes = centred @ np.linalg.pinv(within)
    return BatchFit(centred, means, means - slopes @ design_means, centred - slopes @ within)


def centre_taxa(values: Floats) -> tuple[Floats, Floats]:
    """Return one batch's centred values, and its means as a column."""
    return _centre_batches(values, Batches(np.zeros(values.shape[1], np.intp), ("all",)))


def _centre_batches(values: Floats, batches: Batches) -> tuple[Floats, Floats]:
    first = values[:, [columns[0] for columns in batches.members]]
    centred = batches.expand_to_samples(first)
    np.subtract(values, centred, out=centred)
    shifts = centred @ batches.to_indicators() / batches.sizes
    centred -= batches.expand_to_samples(shifts)
    return centred, first + shifts


class LogBatchMethod(BatchMethod):
    """A batch method for log values or scores."""

    takes = ANYTHING
    works_on = "log"
    gives = "log"


class BatchMeanCentring(LogBatchMethod):
    """Subtract each taxon's mean within each batch.

    x = log - (mean of log in the sample's batch), as pamr.batchadjust does.

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[1, 4, 5], [7, 4, 3]]
    >>> np.exp(normalize_array("bmc", counts, batches="aab"))[0].round(6).tolist()
    [0.5, 2.0, 1.0]
    """

    name = "bmc"
    citation = "Sims et al. (2008), BMC Medical Genomics 1:42"
    within_batch = True

    def normalize(self, data: MethodInput) -> Floats:
        return _centre_batches(data.values, data.batches)[0]


class Limma(LogBatchMethod):
    """limma's removeBatchEffect: subtract the fitted batch effects.

    x = log - (the batch's level - the unweighted mean of all levels), the levels coming from a
    regression of each taxon on the batches and the covariates to keep.

    >>> from normbench.pipeline import normalize_array
    >>> np.exp(normalize_array("limma", [[1, 4], [7, 4]], batches="ab"))[0].round(6).tolist()
    [0.25, 0.25]
    """

    name = "limma"
    citation = "Ritchie et al. (2015), Nucleic Acids Research 43:e47"
    uses_covariates = True

    def normalize(self, data: MethodInput) -> Floats:
        fit = fit_batches(data)
        return _shift_to_level(fit.levels.mean(axis=1, keepdims=True), fit, data.batches)

    def normalize_to_reference(self, data: MethodInput) -> Floats:
        fit = fit_batches(data)
        return _shift_to_level(fit.levels[:, :1], fit, data.batches)

    def summarize_reference(self, values: Floats) -> Model:
        return {"mean": centre_taxa(values)[1]}

    def transform_batch(self, batch: MethodInput, model: Model) -> Floats:
        return centre_taxa(batch.values)[0] + model["mean"]


def _shift_to_level(level: Floats, fit: BatchFit, batches: Batches) -> Floats:
    # Adding to the centred values keeps a taxon that is constant in two batches tied across them.
    if fit.levels is not fit.means:
        level = batches.expand_to_samples(fit.means - fit.levels + level)
    return np.add(fit.centred, level, out=fit.centred)
