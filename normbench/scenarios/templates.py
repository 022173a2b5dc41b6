"""A population's mean proportions: from real controls, or built in."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from normbench.data.table import Floats, Table, concatenate_tables
from normbench.scenarios.source import Source

# Mean proportions in the controls of FengQ_2015 and GuptaA_2019 (curatedMetagenomicData), for
# the species that the shipped scenarios use as disease taxa.
_NAMED_TAXA = {
    "Bacteroides_sp_CAG_530": (9.1e-5, 8.4e-4),
    "Ruminococcus_torques": (1.2e-2, 5.7e-4),
    "Haemophilus_pittmaniae": (1.7e-6, 2.3e-5),
    "Faecalibacterium_prausnitzii": (5.0e-2, 2.1e-2),
    "Ruthenibacterium_lactatiformans": (3.0e-3, 3.9e-4),
    "Parasutterella_excrementihominis": (2.6e-4, 4.0e-4),
    "Veillonella_dispar": (2.3e-5, 3.3e-5),
    "Enterobacter_mori": (5.8e-7, 7.5e-5),
    "Veillonella_atypica": (8.9e-5, 2.2e-4),
    "Oscillibacter_sp_CAG_241": (2.0e-3, 1.1e-3),
    "Eubacterium_ventriosum": (2.0e-3, 2.9e-4),
    "Sellimonas_intestinalis": (1.0e-3, 0.0),
    "Megamonas_funiformis": (6.6e-5, 1.2e-3),
    "Butyricimonas_synergistica": (3.8e-5, 1.4e-4),
    "Prevotella_copri": (3.7e-4, 0.47),
    "Firmicutes_bacterium_CAG_238": (4.0e-4, 3.5e-5),
    "Parabacteroides_johnsonii": (8.5e-5, 0.0),
    "Veillonella_sp_T11011_6": (1.4e-6, 0.0),
    "Firmicutes_bacterium_CAG_95": (3.1e-4, 5.2e-5),
    "Solobacterium_moorei": (3.4e-6, 0.0),
}
_SHARED, _TEST_ONLY, _TRAIN_ONLY = 154, 314, 29
_TEST_CAP = 0.08
_CORRELATION = 0.3


@dataclass(frozen=True)
class Templates:
    """Two populations on the same taxa. Each vector sums to 1."""

    taxa: tuple[str, ...]
    train: Floats
    test: Floats


def load_templates(train: Source | None, test: Source | None) -> Templates:
    """Pool each source's samples. Without `test`, return the built-in templates."""
    if test is None:
        return make_builtin_templates()
    both = concatenate_tables([_pool_samples(s) for s in (test, train) if s], "templates")
    return Templates(both.taxa, train=both.values[:, -1], test=both.values[:, 0])


def _pool_samples(source: Source) -> Table:
    table = source.read_dataset().table.drop_absent_taxa()
    table.require_reads()
    reads = table.matrix.sum(axis=1)[:, None]
    return Table(reads / reads.sum(), table.taxa, (table.name,))


@cache
def make_builtin_templates() -> Templates:
    """Build deterministic synthetic counterparts of the two real populations.

    The synthetic taxa are log-normal, with the real populations' counts of shared and private
    species, their proportions of the reads and their standard deviations.
    """
    named_test, named_train = np.array(list(_NAMED_TAXA.values())).T
    is_shared = named_train > 0
    shared = _compute_normal_quantiles(_SHARED - int(is_shared.sum()))
    test_only = _compute_normal_quantiles(_TEST_ONLY - int((~is_shared).sum()))
    test = [
        named_test,
        _make_log_normal(shared, 1.22, 0.921 - named_test[is_shared].sum(), _TEST_CAP),
        _make_log_normal(test_only, 1.13, 0.079 - named_test[~is_shared].sum(), _TEST_CAP),
        np.zeros(_TRAIN_ONLY),
    ]
    train = [
        named_train,
        _make_log_normal(_permute_with_correlation(shared), 1.12, 0.954 - named_train.sum()),
        np.zeros(len(test_only)),
        _make_log_normal(_compute_normal_quantiles(_TRAIN_ONLY), 1.0, 0.046),
    ]
    synthetic_count = len(shared) + len(test_only) + _TRAIN_ONLY
    taxa = (*_NAMED_TAXA, *(f"Synthetic_{n + 1:03}" for n in range(synthetic_count)))
    return Templates(taxa, train=_concatenate_rounded(train), test=_concatenate_rounded(test))


def _compute_normal_quantiles(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)])


def _permute_with_correlation(quantiles: Floats) -> Floats:
    """Permute `quantiles` so that they correlate by about `_CORRELATION` with the input."""
    scattered = np.arange(1, len(quantiles) + 1) * (5**0.5 - 1) / 2 % 1
    noise = quantiles[scattered.argsort().argsort()]
    mixed = _CORRELATION * quantiles + (1 - _CORRELATION**2) ** 0.5 * noise
    return quantiles[mixed.argsort().argsort()]


def _make_log_normal(quantiles: Floats, sd: float, total: float, cap: float = 1.0) -> Floats:
    proportions = 10 ** (sd * quantiles)
    for _ in range(200):  # redistribute the excess over `cap` to the other taxa
        proportions = np.minimum(proportions * total / proportions.sum(), cap)
    return proportions


def _concatenate_rounded(pieces: list[Floats]) -> Floats:
    """Rounding hides the last bits, in which maths libraries differ."""
    return np.array([float(f"{proportion:.8e}") for proportion in np.concatenate(pieces)])
