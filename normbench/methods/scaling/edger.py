"""edgeR's exact test, which scales libraries by TMM."""

import numpy as np

from normbench.data.table import Floats
from normbench.errors import NotApplicable
from normbench.pipeline import normalize_array
from normbench.stats.design import Design
from normbench.stats.peers.taxon_tests import CountTest
from normbench.stats.taxon_test import TaxonResults


class EdgerTest(CountTest):
    """calcNormFactors, estimateCommonDisp, estimateTagwiseDisp and exactTest, with defaults.

    Counts are negative binomial, with a dispersion per taxon that is shrunk toward that of taxa
    of similar abundance. At equal library sizes, the cases' sum given a taxon's total is then
    beta-binomial. The statistic is the signed normal quantile of the p-value.

    >>> counts = np.array([[10, 12, 80, 90], [20, 22, 21, 19], [30, 29, 31, 30], [5, 6, 5, 6.0]])
    >>> EdgerTest().run(counts, Design(np.array([0, 0, 1, 1.0]))).find_discoveries(0.1).tolist()
    [True, False, False, False]
    """

    name = "edger"
    effect_label = "log2 fold change"
    citation = "Robinson and Smyth (2008), Biostatistics 9:321"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        from scipy.special import ndtri

        from normbench.stats.peers.edger import run_exact_test

        self.require_counts(values, design)
        values, design = self.drop_empty_samples(values, design)
        if values.sum(axis=1).max() <= 5:
            raise NotApplicable("edger needs a taxon with more than 5 reads.")
        sizes = compute_tmm_sizes(values)
        effects, p_values, _, dispersion = run_exact_test(values, design.cases, sizes)
        z = -np.sign(effects) * ndtri(np.maximum(p_values / 2, 1e-300))
        return TaxonResults(z, effects, p_values, details={"common_dispersion": dispersion})


def compute_tmm_sizes(counts: Floats) -> Floats:
    """Compute effective library sizes: each sample's total times its TMM factor."""
    return 1e6 * counts.sum(axis=0) / normalize_array("tmm", counts).sum(axis=0)
