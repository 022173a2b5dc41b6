"""LinDA, RDB, ANCOM and ANCOM-BC as per-taxon tests. edgeR's needs TMM, so it is in methods/."""

from dataclasses import replace
from functools import cache

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable, log_notice
from normbench.stats.design import Design
from normbench.stats.differential import compute_t_p_values
from normbench.stats.peers import ancom, linda, rdb
from normbench.stats.peers.regression import Regression
from normbench.stats.taxon_test import TaxonResults, TaxonTest

_LARGEST_RELATIVE_TOTAL = 101
_ANCOM_MIN_PREVALENCE = 0.1


class CountTest(TaxonTest):
    """A published test that normalizes the counts of the tested taxa by itself."""

    takes = "counts"
    complexity = 3

    def compile_kernels(self) -> None:
        counts = np.arange(1.0, 25).reshape(4, 6) ** 2 % 23 + 1
        self.run(counts, Design(np.repeat([0.0, 1], 3)))

    def require_counts(self, values: Floats, design: Design) -> None:
        if is_relative(values, design.depths):
            raise NotApplicable(f"{self.name} needs counts of reads, not relative abundances.")

    def drop_empty_samples(self, values: Floats, design: Design) -> tuple[Floats, Design]:
        """Drop the samples with no reads in the tested taxa, and require two for each group."""
        keep = np.asarray(values.any(axis=0))
        if not keep.all():
            log_notice(f"{self.name} excluded samples that have no reads in the tested taxa.")
            names = ("outcome", "covariates", "strata", "pairs", "depths")
            arrays = {name: getattr(design, name) for name in names}
            kept = {name: array[keep] for name, array in arrays.items() if array is not None}
            values, design = values[:, keep], replace(design, **kept)
        group_sizes = np.unique(design.outcome, return_counts=True)[1]
        if len(group_sizes) < 3 and (len(group_sizes) < 2 or group_sizes.min() < 2):
            raise NotApplicable(f"{self.name} needs two groups of at least two samples each.")
        return values, design


def is_relative(values: Floats, depths: Floats | None) -> bool:
    """Whether some sample holds fractions that add up to no more than percentages do."""
    depths = values.sum(axis=0) if depths is None else depths
    return bool((values[:, depths <= _LARGEST_RELATIVE_TOTAL] % 1).any())


class LindaTest(CountTest):
    """LinDA with the defaults of the R package LinDA.

    Each taxon's log2 count, centred within samples, is regressed on the design, and the mode of
    the coefficients is subtracted. Zeros are imputed in proportion to depth if log depth depends
    on the design (p <= 0.1); otherwise 0.5 is added to all counts. Pairs are fixed effects.

    >>> counts = np.array([[10, 12, 80, 90], [20, 22, 21, 19], [30, 29, 31, 30], [5, 6, 5, 6.0]])
    >>> LindaTest().run(counts, Design(np.array([0, 0, 1, 1.0]))).effect.round().tolist()
    [3.0, -0.0, 0.0, 0.0]
    """

    name = "linda"
    supports = ("covariates", "strata", "continuous", "pairing")
    effect_label = "log2 fold change"
    citation = "Zhou et al. (2022), Genome Biology 23:95"
    zeros: linda.ZeroHandling = "adaptive"
    winsorize = False

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        if len(values) < 2:
            raise NotApplicable(f"{self.name} needs two or more taxa.")
        values, design = self.drop_empty_samples(values, design)
        options = (self.zeros, self.winsorize, is_relative(values, design.depths))
        regression = Regression(design.build_matrix())
        effects, errors, bias = linda.fit_linda(values, regression, *options)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(errors > 1e-12, effects / errors, np.nan)
        p_values = compute_t_p_values(t, regression.degrees_of_freedom)
        return TaxonResults(t, effects, p_values, errors, details={"bias": bias})


class MicrobiomeStatLindaTest(LindaTest):
    """LinDA as MicrobiomeStat 1.1 to 1.3 run it: winsorized at 0.97, with the pseudo-count."""

    name = "linda_microbiomestat"
    zeros = "pseudo_count"
    winsorize = True


class RdbTest(CountTest):
    """RDB in its FDR mode. It has no p-values.

    Taxa with a large Welch statistic on proportions are rejected, on the side opposite to the
    median statistic. The other taxa are renormalized, and this repeats until none is rejected.
    The effect is the statistic after renormalizing over the taxa not rejected at level 0.1.

    >>> counts = np.random.default_rng(1).poisson(100, (20, 40)).astype(float)
    >>> counts[3, 20:] *= 9
    >>> bool(RdbTest().run(counts, Design(np.repeat([0.0, 1], 20))).find_discoveries(0.1)[3])
    True
    """

    name = "rdb"
    effect_label = "renormalized Welch statistic"
    citation = "Wang (2023), Biometrika 110:169"
    controls_fdr = True

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        values, design = self.drop_empty_samples(values, design)
        moments = rdb.compute_moments(values, design.cases)
        reject = cache(lambda level: rdb.find_rejections(moments, level, self.controls_fdr))
        statistics = rdb.compute_adjusted_statistics(moments, reject(0.1))
        return TaxonResults(statistics, statistics, reject=reject)


class FamilywiseRdbTest(RdbTest):
    """RDB in the R package's default mode, where the level is a family-wise error rate."""

    name = "rdb_fwer"
    controls_fdr = False


class _LogCountTest(CountTest):
    """A test of ln(count + 1) for the taxa in at least 10% of samples, as the R package filters."""

    def prepare_logs(self, values: Floats, design: Design) -> tuple[Floats, Mask, Regression]:
        self.require_counts(values, design)
        prevalent = np.count_nonzero(values, axis=1) / values.shape[1] >= _ANCOM_MIN_PREVALENCE
        if prevalent.sum() < 2:
            raise NotApplicable(f"{self.name} needs two or more taxa in at least 10% of samples.")
        return np.log1p(values[prevalent]), prevalent, Regression(design.build_matrix())


def _expand_rows(values: Floats, rows: Mask) -> Floats:
    expanded = np.full(len(rows), np.nan)
    expanded[rows] = values
    return expanded


class AncomTest(_LogCountTest):
    """ANCOM, as `ANCOMBC::ancom` with the BH adjustment. It has no p-values.

    A taxon's W counts its log ratios with the m - 1 others that depend on the outcome at the
    level. It is rejected if W > 0.7 (m - 1). The statistic is W at level 0.1, and the effect is
    the median coefficient of those log ratios, itself included. Memory is linear in m.

    >>> counts = np.array([[10, 12, 80, 90], [20, 22, 21, 19], [30, 29, 31, 30], [5, 6, 5, 6.0]])
    >>> AncomTest().run(counts, Design(np.array([0, 0, 1, 1.0]))).statistic.tolist()
    [3.0, 1.0, 1.0, 1.0]
    """

    name = "ancom"
    supports = ("covariates", "strata", "continuous", "pairing")
    effect_label = "natural-log fold change against the median taxon"
    citation = "Mandal et al. (2015), Microbial Ecology in Health and Disease 26:27663"
    cutoff = 0.7

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        logs, rows, regression = self.prepare_logs(values, design)

        @cache
        def compute_w(level: float) -> Floats:
            return _expand_rows(ancom.count_rejected_ratios(logs, regression, level), rows)

        coefficients = logs @ regression.contrast
        return TaxonResults(
            compute_w(0.1),
            _expand_rows(coefficients - np.median(coefficients), rows),
            reject=lambda level: compute_w(level) > self.cutoff * (len(logs) - 1),
        )


class StrictAncomTest(AncomTest):
    """ANCOM with the cutoff W > 0.9 (m - 1)."""

    name = "ancom_strict"
    cutoff = 0.9


class AncombcTest(_LogCountTest):
    """ANCOM-BC, with the BH adjustment where the R package defaults to Holm's.

    ln(count + 1) is regressed on the design, with a sandwich variance. The bias of all taxa is
    the mean of the unchanged component in a mixture of three normal distributions.

    >>> counts = np.random.default_rng(1).poisson(1000, (20, 40)).astype(float)
    >>> counts[:, 20:] *= 2
    >>> round(AncombcTest().run(counts, Design(np.repeat([0.0, 1], 20))).details["bias"], 1)
    0.7
    """

    name = "ancombc"
    supports = ("covariates", "strata", "continuous")
    effect_label = "natural-log fold change"
    citation = "Lin and Peddada (2020), Nature Communications 11:3514"

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        from normbench.stats.peers.ancombc import fit_ancombc

        logs, rows, regression = self.prepare_logs(values, design)
        effects, errors, bias = fit_ancombc(logs, regression)
        effects, errors = _expand_rows(effects, rows), _expand_rows(errors, rows)
        z = effects / errors
        return TaxonResults(z, effects, compute_t_p_values(z, np.inf), errors, None, {"bias": bias})
