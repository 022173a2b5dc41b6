"""The interface of per-taxon tests, and their registry."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.data.values import Values, to_dense
from normbench.errors import InputError, NotApplicable
from normbench.formatting import suggest_name
from normbench.stats.design import Design

# Name -> "module:Class" in normbench, imported on first use.
BUILT_IN = {
    "thinned_lm": "stats.thinned_lm:ThinnedLinearModelTest",
    "lm": "stats.differential:LinearModelTest",
    "welch": "stats.differential:WelchTest",
    "wilcoxon": "stats.differential:WilcoxonTest",
    "pearson": "stats.differential:PearsonTest",
    "spearman": "stats.differential:SpearmanTest",
    "linda": "stats.peers.taxon_tests:LindaTest",
    "linda_microbiomestat": "stats.peers.taxon_tests:MicrobiomeStatLindaTest",
    "rdb": "stats.peers.taxon_tests:RdbTest",
    "rdb_fwer": "stats.peers.taxon_tests:FamilywiseRdbTest",
    "ancom": "stats.peers.taxon_tests:AncomTest",
    "ancom_strict": "stats.peers.taxon_tests:StrictAncomTest",
    "ancombc": "stats.peers.taxon_tests:AncombcTest",
    "edger": "methods.scaling.edger:EdgerTest",
}
ENTRY_POINTS = "normbench.tests"

_plugins: dict[str, type["TaxonTest"]] = {}


@dataclass(frozen=True, eq=False)
class TaxonResults:
    """What a `TaxonTest` returns. Each array has one value per taxon, NaN where undefined.

    Parameters
    ----------
    statistic : ndarray
        The test statistic.
    effect : ndarray
        Positive where the taxon increases with the outcome.
    p_value : ndarray, optional
        Two-sided and unadjusted.
    standard_error : ndarray, optional
        Of `effect`.
    reject : callable, optional
        For a test without p-values: from an FDR level to a Boolean for each taxon.
    details : mapping, optional
        Numbers that describe the whole fit, such as an estimated bias.
    """

    statistic: Floats
    effect: Floats
    p_value: Floats | None = None
    standard_error: Floats | None = None
    reject: Callable[[float], Mask] | None = None
    details: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def q_value(self) -> Floats:
        """The Benjamini-Hochberg adjusted p-values; NaN for a test without p-values."""
        if self.p_value is None:
            return np.full(len(self.effect), np.nan)
        return adjust_p_values(self.p_value)

    def find_discoveries(self, level: float) -> Mask:
        """Return which taxa are significant at the FDR `level`."""
        return self.q_value < level if self.reject is None else self.reject(level)


class TaxonTest:
    """The base class of per-taxon tests. A subclass sets `name` and implements `compute`.

    Attributes
    ----------
    name : str
        Lower-case letters, digits and underscores.
    takes : {"normalized", "counts"}
        Whether `compute` receives a normalization method's output or the table as it was read.
    supports : tuple of {"covariates", "strata", "continuous", "pairing"}
        The designs that `compute` handles beyond two independent groups. Others are refused.
    effect_label : str
        What `TaxonResults.effect` is, for reports.
    citation : str
        The source, for the methods paragraph.
    complexity : int
        Among equally good candidates, the one with the lowest is recommended.
    revision : int or str
        Changes when the results change, which invalidates checkpoints.
    """

    __test__ = False  # pytest collects by name

    name: str
    takes: Literal["normalized", "counts"] = "normalized"
    supports: tuple[str, ...] = ()
    effect_label: str = "effect"
    citation: str = ""
    complexity: int = 0
    revision: int | str = 1

    def compute(self, values: Floats, design: Design) -> TaxonResults:
        """Test each row of `values`, which is taxa x units and must not be modified."""
        raise NotImplementedError

    def run(self, values: Values, design: Design, tested: Mask | None = None) -> TaxonResults:
        """Test the `tested` rows of `values` (taxa x samples). The result has those rows only."""
        self.validate_design(design)
        if self.takes == "counts":
            design = replace(design, depths=self.merge_repeats(values.sum(axis=0), design))
        rows = to_dense(values if tested is None else values[tested])
        return self.compute(self.merge_repeats(rows, design), design)

    def compile_kernels(self) -> None:
        """Compile any numba kernels, before worker processes start."""

    def merge_repeats(self, values: Floats, design: Design) -> Floats:
        """Merge each unit's samples: add counts, and average normalized values."""
        if design.units is not None and self.takes == "counts":
            return design.units.sum_samples(values)
        return design.average_samples(values)

    def validate_design(self, design: Design) -> None:
        """Raise `NotApplicable` for a design that the test does not support."""
        for feature, is_needed, action in (
            ("continuous", not design.is_binary, "test a continuous outcome"),
            ("pairing", design.pairs is not None, "compare within subjects"),
            ("strata", design.strata is not None, "stratify by study or batch"),
            ("covariates", design.covariates is not None, "adjust for covariates"),
        ):
            if is_needed and feature not in self.supports:
                raise NotApplicable(f"the {self.name} test cannot {action}; `test=lm` can.")


def adjust_p_values(p_values: Floats) -> Floats:
    """Apply the Benjamini-Hochberg adjustment. NaN stays, and does not count as a test.

    >>> adjust_p_values(np.array([0.04, np.nan, 0.01])).tolist()
    [0.04, nan, 0.02]
    """
    from scipy.stats import false_discovery_control

    adjusted = np.array(p_values, dtype=np.float64)
    is_defined = ~np.isnan(adjusted)
    adjusted[is_defined] = false_discovery_control(adjusted[is_defined])
    return adjusted


def list_test_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *_plugins, *_find_entry_points()]))


def find_test(test: str | TaxonTest) -> TaxonTest:
    """Return the test of that name with its default parameters. An instance is returned as is."""
    if isinstance(test, TaxonTest):
        return test
    key = test.casefold()
    if key in BUILT_IN:
        return resolve_name(f"normbench.{BUILT_IN[key]}")()
    if key not in _plugins and (entry := _find_entry_points().get(key)):
        origin = f"the installed test {entry.name!r} ({entry.value})"
        try:
            test_class = entry.load()
        except Exception as error:
            raise InputError(f"{origin} failed to load: {error!r}") from error
        if register_test(test_class, origin, entry.dist.version) != key:
            raise InputError(f"{origin} must have the name of its entry point.")
    if key not in _plugins:
        raise InputError(f"unknown test {test!r}. {suggest_name(test, list_test_names())}")
    return _plugins[key]()


def register_test(test_class: type[TaxonTest], origin: str, revision: str) -> str:
    """Register a plugin's test, and return its name. `origin` names the plugin in errors."""
    if not (isinstance(test_class, type) and issubclass(test_class, TaxonTest)):
        raise InputError(f"{origin} must be a subclass of normbench.TaxonTest.")
    name = str(getattr(test_class, "name", ""))
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"{origin}: a test's name has a-z, digits and _, unlike {name!r}.")
    if name in BUILT_IN:
        raise InputError(f"{origin}: the test {name!r} is built in. Choose another name.")
    test_class.revision = f"{test_class.revision}:{revision}"
    _plugins[name] = test_class
    return name


def _find_entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name.casefold(): entry for entry in entry_points(group=ENTRY_POINTS)}
