"""ConQuR: batch correction of counts by matching quantiles."""

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.errors import NotApplicable
from normbench.pipeline.base import BatchMethod, Model
from normbench.pipeline.data import Batches, MethodInput
from normbench.seeds import make_generator


class ConQuR(BatchMethod):
    """Move each count to the same quantile of its taxon in the reference batch.

    A count's level is read off a curve of 199 quantiles, and the count becomes the reference
    curve's value at that level. Without covariates the curves are the batches' own quantiles
    (the package's simple matching). With them, each sample has its own pair of curves, from a
    logistic regression for presence and quantile regressions for the jittered positive counts;
    `interplt` then smooths the step from zero to the positive counts.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("conqur", [[1, 5, 9, 300, 100, 200]], batches="aaabbb").tolist()
    [[1.0, 5.0, 9.0, 9.0, 1.0, 5.0]]
    """

    name = "conqur"
    citation = "Ling et al. (2022), Nature Communications 13:5418"
    complexity = 5
    gives = "counts"
    needs_counts = "whole"
    uses_covariates = True
    reference_batch = "required"

    interplt: bool = False

    def normalize(self, data: MethodInput) -> Floats:
        from normbench.methods.batch.conqur_matching import match_conditional, match_marginal

        batches = _encode_batches(data.batches)
        if not data.covariates:
            if self.interplt:
                raise NotApplicable("conqur:interplt=true needs a covariate: pass `covariate`.")
            return match_marginal(data.values, batches)
        data.encode_covariates()  # refuses a confounded design
        covariates = [
            values.astype(np.float64)
            if isinstance(values, np.ndarray)
            else np.unique(values, return_inverse=True)[1]
            for values in data.covariates.values()
        ]
        jitter = make_generator(data.seed, "conqur").random(data.values.shape)
        matched, fitted = match_conditional(data.values, batches, covariates, jitter, self.interplt)
        self.report_uncorrected(data, ~fitted, "too few samples have them to fit the regression")
        return matched

    def summarize_reference(self, values: Floats) -> Model | None:
        from normbench.methods.batch.conqur_matching import compute_quantile_curves

        return None if self.interplt else {"quantiles": compute_quantile_curves(values)}

    def transform_batch(self, batch: MethodInput, model: Model) -> Floats:
        from normbench.methods.batch.conqur_matching import match_batch

        return match_batch(batch.values, model["quantiles"])

    def compile_kernels(self) -> None:
        """Only simple matching: a run has no covariates."""
        from normbench.methods.batch.conqur_matching import match_marginal

        match_marginal(np.ones((2, 4)), np.array([0, 0, 1, 1]))


def _encode_batches(batches: Batches) -> Indices:
    """Each sample's batch number: 0 for the reference, then by name, as R orders levels."""
    reference = batches.with_default_reference().reference
    order = sorted(range(len(batches.names)), key=lambda k: (k != reference, batches.names[k]))
    return np.argsort(order)[batches.codes]
