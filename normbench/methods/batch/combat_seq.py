"""ComBat-seq: batch correction of counts with a negative-binomial model."""

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable
from normbench.formatting import format_names
from normbench.pipeline.base import BatchMethod
from normbench.pipeline.data import MethodInput


class ComBatSeq(BatchMethod):
    """Move each count to the same quantile of a batch-free negative binomial.

    Each taxon gets a mean and a dispersion per batch. The batch-free distribution has the
    batches' average log mean and average dispersion. Every batch moves. Counts of 0 and 1 stay,
    as do those in the top 0.01% of their distribution and the taxa that some batch lacks. One
    categorical covariate can be preserved.

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[10, 14, 8, 90, 70, 85], [90, 86, 92, 10, 30, 15]]
    >>> values = normalize_array("combat_seq", counts, batches="aaabbb")
    >>> values[0].reshape(2, 3).mean(axis=1).round(-1).tolist()
    [30.0, 30.0]
    """

    name = "combat_seq"
    citation = "Zhang, Parmigiani and Johnson (2020), NAR Genomics and Bioinformatics 2:lqaa078"
    complexity = 5
    gives = "counts"
    needs_counts = "whole"
    uses_covariates = True
    has_frozen_form = False

    def normalize(self, data: MethodInput) -> Floats:
        from normbench.methods.batch.combat_seq_model import adjust_counts

        conditions, usable = self.encode_groups(data), _find_usable_taxa(data)
        self.report_uncorrected(data, ~usable, "they are absent from a batch")
        values = data.values.copy()
        values[usable] = adjust_counts(values[usable], data.batches.codes, conditions)
        return values


def _find_usable_taxa(data: MethodInput) -> Mask:
    """The taxa with reads in every batch, once they are known to be enough."""
    from normbench.methods.batch.combat_seq_model import MIN_READS

    names = np.array(data.batches.names)
    if (single := data.batches.sizes < 2).any():
        raise NotApplicable(
            "combat_seq needs two or more samples in every batch, and there is only one in "
            f"{format_names(names[single])}."
        )
    totals = data.values @ data.batches.to_indicators()
    usable = np.asarray(totals.all(axis=1))
    if (empty := ~data.values[usable].any(axis=0)).any():
        raise NotApplicable(
            "combat_seq uses only the taxa that occur in every batch, and these samples have no "
            f"reads in them: {data.format_samples(empty)}."
        )
    if (too_few := totals[usable].max(axis=0) < MIN_READS).any():
        raise NotApplicable(
            f"combat_seq needs a taxon that occurs in every batch and has {MIN_READS} reads in "
            f"{format_names(names[too_few])}."
        )
    return usable
