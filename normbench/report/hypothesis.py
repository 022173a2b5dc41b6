"""The results of `normbench test`, and their terminal text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from normbench.data.dataset import Outcome
from normbench.data.table import Floats
from normbench.formatting import format_names
from normbench.pipeline import MethodPipeline
from normbench.stats.design import Design
from normbench.stats.linear import has_variation
from normbench.stats.taxon_test import TaxonResults, TaxonTest

_MANY_DISCOVERIES = 0.3


@dataclass(frozen=True)
class SampleVariable:
    """A technical property of the samples, which can cause discoveries that biology did not."""

    label: str
    number_format: str
    values: Floats
    """One for each experimental unit."""
    correlation: float = np.nan
    p_value: float = np.nan
    """Of its association with the outcome: Wilcoxon's or Spearman's test."""


@dataclass(frozen=True)
class Contrast:
    """The per-taxon tests of a binary or continuous outcome, with what a report needs."""

    table: pd.DataFrame
    abundances: Floats
    """Taxa, in the table's order, x units."""
    outcome: Outcome
    design: Design
    test: TaxonTest
    method: MethodPipeline
    fdr: float
    results: Mapping[str, TaxonResults]
    """The result in the table, then any for comparison, by label."""
    variables: Sequence[SampleVariable]
    studies: Sequence[str]
    """Those of the meta-analysis."""
    adjust: Sequence[str]
    min_prevalence: float

    @property
    def details(self) -> Mapping[str, float]:
        return next(iter(self.results.values())).details

    @property
    def direction(self) -> str:
        levels = self.outcome.levels
        return f"in {levels[1]}" if levels else f"with {self.outcome.name}"


def format_design(outcome: Outcome, design: Design) -> str:
    unit_count = len(design.outcome)
    sample_count = unit_count if design.units is None else len(design.units.members)
    samples = f"{sample_count} samples"
    if design.pairs is not None:
        samples += f", paired within {design.pairs.max() + 1} subjects"
    elif unit_count < sample_count:
        samples += f", averaged into {unit_count} subjects"
    if design.strata is not None:
        samples += f", in {design.strata.max() + 1} strata"
    groups = [
        f"{name} ({np.sum(design.outcome == code)})" for code, name in enumerate(outcome.levels)
    ]
    contrast = " against ".join(reversed(groups)) or "as a continuous variable"
    return f"{outcome.name} on {samples}: {contrast}"


def format_variable(variable: SampleVariable, outcome: Outcome, design: Design) -> str:
    if not has_variation(variable.values):
        return f"{variable.label}: the same in every sample."
    p_value = f"p = {variable.p_value:.2g}"
    if not outcome.levels:
        correlation = f"Spearman's r with {outcome.name} is {variable.correlation:.2f}"
        return f"{variable.label}: {correlation} ({p_value})."
    medians = ", ".join(
        f"{np.median(variable.values[design.outcome == code]):{variable.number_format}} in {level}"
        for code, level in reversed(list(enumerate(outcome.levels)))
    )
    test = f" (Wilcoxon {p_value})" if outcome.kind == "binary" else ""
    return f"{variable.label}: median {medians}{test}."


def format_remarks(contrast: Contrast) -> list[str]:
    """The lines that follow the table."""
    outcome, design = contrast.outcome, contrast.design
    return [
        *(format_variable(variable, outcome, design) for variable in contrast.variables),
        *_format_discoveries(contrast),
        *format_checks(contrast),
    ]


def _format_discoveries(contrast: Contrast) -> Iterator[str]:
    """Count each result's discoveries by direction, and those it shares with the first result."""
    signs = {
        label: np.where(result.find_discoveries(contrast.fdr), np.sign(result.effect), 0)
        for label, result in contrast.results.items()
    }
    first, width = next(iter(signs)), max(map(len, signs))
    yield (
        f"Discoveries at FDR {contrast.fdr:g} among {len(contrast.table)} taxa "
        f"({contrast.test.name}), up is {contrast.direction}:"
    )
    for label, sign in signs.items():
        shared = f" ({np.sum(sign * signs[first] > 0)} shared with {first})"
        counts = f"{np.sum(sign > 0)} up, {np.sum(sign < 0)} down"
        yield f"  {label:{width}}  {counts}{'' if label == first else shared}"


def format_checks(contrast: Contrast) -> Iterator[str]:
    """Say how far the discoveries depend on the shift, on the test, and on the study."""
    table = contrast.table
    discoveries = table[table["significant"]]
    if shift := contrast.details.get("shift"):
        unit = (
            contrast.direction
            if contrast.outcome.levels
            else f"per unit of {contrast.outcome.name}"
        )
        error = f" ± {size:.2g}" if (size := contrast.details["shift_error"]) else ""
        yield (
            f"Compositional shift: d = {shift:.3g}{error}, so an unchanged taxon's relative "
            f"abundance is multiplied by {np.exp(-shift):.3g} {unit}."
        )
    if shift and len(discoveries):
        yield (
            f"{table['depends_on_shift'].sum()} of the {len(discoveries)} discoveries vanish at "
            "d = 0 (column depends_on_shift)."
        )
        if len(discoveries) > _MANY_DISCOVERIES * len(table):
            yield (
                f"{len(discoveries) / len(table):.0%} of the taxa are significant. Effects are "
                "relative to the typical taxon: if most taxa changed, an unchanged one is "
                "significant too."
            )
    if "unsupported" in table and len(discoveries):
        taxa = table.loc[table["unsupported"], "taxon"]
        prefix = (
            "Depth or richness is associated with the outcome. thinned_lm, which equalizes depth,"
        )
        yield (
            f"{prefix} does not support {len(taxa)} of the {len(discoveries)} discoveries (column "
            f"unsupported): {format_names(taxa, max_count=5)}."
            if len(taxa)
            else f"{prefix} supports every discovery."
        )
    if contrast.studies and len(discoveries):
        confirmed = (discoveries["pooled_p_value"] < 0.05) & (
            discoveries["pooled_effect"] * discoveries["effect"] > 0
        )
        yield (
            f"Across {len(contrast.studies)} studies, the random-effects 95% CI excludes 0 for "
            f"{confirmed.sum()} of the {len(discoveries)} discoveries, and I² is above 50% for "
            f"{(discoveries['i2'] > 0.5).sum()}."
        )
