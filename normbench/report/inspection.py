"""The text of `inspect`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.metadata import Metadata
from normbench.data.table import Floats, Indices, Table
from normbench.errors import InputError
from normbench.formatting import escape_control_characters, format_names, format_table
from normbench.io import infer_units

if TYPE_CHECKING:
    import pandas as pd

    from normbench.report.batch_effects import BatchComparison
    from normbench.stats.permanova import PermanovaResult

PERMUTATION_COUNT = 999


@dataclass(frozen=True)
class StudyDistances:
    """The distances between studies, by one metric on one version of the table."""

    title: str
    studies: list[str]
    """Their names, sorted; `codes` gives each sample's index in this list."""
    codes: Indices
    coordinates: Floats
    explained_variance: Floats
    test: "PermanovaResult | None"
    """None with a single study, or with one sample in each."""
    mean_distances: Floats
    """Studies x studies; the diagonal is within a study, and NaN for a single sample."""
    mean_within: float
    mean_between: float


@dataclass(frozen=True, repr=False)
class Inspection:
    """The result of `normbench.inspect`. Printing it shows what the command prints.

    Attributes
    ----------
    batch_effects : pandas.DataFrame
        One row for `none` and each correction: the columns of batch_effects.csv and of
        batch_diagnostics.csv.
    recommendation : str or None
        The recommended correction's label, which may be "none". None without an outcome.
    reference_batches : dict
        The best reference batch of each method that takes one.
    """

    dataset: Dataset
    notices: Sequence[str]
    """What the reader left out, and what it assumed."""
    distances: Sequence[StudyDistances] = ()
    comparison: "BatchComparison | None" = None
    directory: Path | None = None

    @property
    def batch_effects(self) -> "pd.DataFrame":
        return self._require_comparison().tabulate_measures()

    @property
    def recommendation(self) -> str | None:
        recommended = self._require_comparison().recommended
        return recommended.label if recommended else None

    @property
    def reference_batches(self) -> dict[str, str]:
        corrections = self._require_comparison().corrections
        return {item.label: item.reference_batch for item in corrections if item.reference_batch}

    def _require_comparison(self) -> "BatchComparison":
        if self.comparison is None:
            raise InputError("batch effects are measured with `study` and `outcome` or `method`.")
        return self.comparison

    def __repr__(self) -> str:
        paragraphs = [_summarize_table(self.dataset.table, self.dataset.metadata, self.notices)]
        paragraphs += map(_describe_distances, self.distances)
        if self.comparison:
            paragraphs.append(self.comparison.format_text())
        if self.directory:
            paragraphs.append(
                f"Report: {self.directory / 'report.html'}\n"
                f"Figure: {self.directory / 'studies.svg'} and .png"
            )
        return escape_control_characters("\n\n".join(paragraphs))


def _summarize_table(table: Table, metadata: Metadata | None, notices: Sequence[str]) -> str:
    density = table.richness.mean() / len(table.taxa)
    fields = [
        ("File", table.name),
        ("Format", table.format),
        ("Taxa", _format_ids(table.taxa)),
        ("Samples", _format_ids(table.samples)),
        ("Values", f"{infer_units(table)}, {_format_amount(table.totals.sum())} in all"),
        ("Zeros", f"{1 - density:.1%} of the cells"),
        ("Depth", _format_range(table.totals)),
        ("Taxa per sample", _format_range(table.richness)),
    ]
    if (absent := table.occurrences == 0).any():
        fields.append(("Taxa never seen", _format_ids(table.take_taxa(absent).taxa)))
    if (empty := table.richness == 0).any():
        fields.append(
            ("Empty samples", _format_ids(table.take_samples(empty).samples, max_count=10))
        )
    if table.taxonomy:
        fields.append(("Taxonomy", f"for {len(table.taxonomy):,} of {len(table.taxa):,} taxa"))
    if metadata:
        fields += _summarize_metadata(table, metadata)
    fields += [("Note", notice.removeprefix(f"{table.name}: ")) for notice in notices]
    return "\n".join(f"{label + ':':<18}{text}" for label, text in fields)


def _summarize_metadata(table: Table, metadata: Metadata) -> list[tuple[str, str]]:
    unlisted = metadata.find_unlisted(table.samples)
    listed = len(table.samples) - len(unlisted)
    fields = [
        ("Metadata", f"{metadata.name}, {listed:,} of its {len(metadata.samples):,} rows match"),
        ("Columns", format_names(metadata.columns, max_count=20)),
    ]
    if unlisted:
        fields.append(("Without metadata", _format_ids(unlisted, max_count=10)))
    return fields


def _format_ids(ids: Sequence[str], max_count: int = 3) -> str:
    shortened = (name if len(name) <= 45 else f"{name[:15]}...{name[-27:]}" for name in ids)
    return f"{len(ids):,} ({format_names(shortened, max_count)})"


def _format_range(amounts: Floats | Indices) -> str:
    minimum, median, maximum = map(_format_amount, np.quantile(amounts, [0, 0.5, 1]))
    return f"median {median}, from {minimum} to {maximum}"


def _format_amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:,.6g}"


def _describe_distances(distances: StudyDistances) -> str:
    test = "needs two studies, and more samples than studies"
    if result := distances.test:
        test = (
            f"R2 = {result.r2:.2%}, F = {result.statistic:.2f}, "
            f"p = {result.p_value:.3f} ({PERMUTATION_COUNT} permutations of samples)"
        )
    first, second = distances.explained_variance[:2]
    columns = {
        "study": [f"{number} {name}" for number, name in enumerate(distances.studies, 1)],
        "samples": [str(size) for size in np.bincount(distances.codes)],
    }
    for index, means in enumerate(distances.mean_distances):  # the lower triangle
        columns[str(index + 1)] = [""] * index + [_format_distance(mean) for mean in means[index:]]
    lines = [
        distances.title,
        f"PCoA: axis 1 explains {first:.1%} of the variance, axis 2 {second:.1%}",
        f"PERMANOVA by study: {test}",
        f"Mean distance: {_format_distance(distances.mean_within)} within studies, "
        f"{_format_distance(distances.mean_between)} between them",
    ]
    return "\n".join([*lines, "", *format_table(columns)])


def _format_distance(distance: float) -> str:
    if np.isnan(distance):
        return "-"
    return f"{distance:.3f}" if distance < 10 else f"{distance:.1f}"
