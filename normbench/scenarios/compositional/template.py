"""Templates: count tables, real or synthetic, that serve as absolute abundances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from normbench.data.table import Floats, Mask, Table
from normbench.errors import InputError
from normbench.formatting import format_names, suggest_name
from normbench.io import Metadata, read_taxonomy
from normbench.io.datasets import fetch_dataset
from normbench.scenarios.compositional.settings import TemplateSource
from normbench.seeds import make_generator

_TAXON_COUNT, _SAMPLE_COUNT = 5000, 500


@dataclass(frozen=True)
class Template:
    name: str
    counts: csc_array
    taxa: tuple[str, ...]
    samples: tuple[str, ...]
    scored: Mask
    """The samples of the `subset`; the others are only normalized along with them."""
    spike_counts: Floats | None = None
    covariate: Floats | None = None

    @classmethod
    def from_table(cls, table: Table) -> Self:
        scored = np.ones(len(table.samples), dtype=bool)
        return cls(table.name, csc_array(table.matrix), table.taxa, table.samples, scored)


def load_template(source: TemplateSource) -> Template:
    dataset = source.read_dataset()
    table, metadata = dataset.table, dataset.metadata
    table.require_reads()
    if not table.is_integer:
        raise InputError(
            f"{table.name}: a template must have integer counts, since reads are drawn from it.\n"
            "Give the table as it was before any normalization."
        )
    template = Template.from_table(_select_clade(table, source))
    if source.spike_in:
        template = replace(template, spike_counts=_get_spike_counts(table, source.spike_in))
    if metadata and source.subset:
        selected = metadata.select_samples(table, source.subset).samples
        template = replace(template, scored=np.isin(table.samples, selected))
    if metadata and source.covariate:
        template = replace(template, covariate=_get_covariate(template, metadata, source.covariate))
    return template


def list_template_files(source: TemplateSource) -> list[Path]:
    taxonomy = _find_taxonomy_file(source)
    return [*source.list_files(), *([taxonomy] if taxonomy else [])]


def _find_taxonomy_file(source: TemplateSource) -> Path | None:
    if not (source.clade or source.without_clade):
        return None
    if source.dataset and not source.taxonomy:
        return fetch_dataset(source.dataset) / "taxonomy.tsv"
    return source.taxonomy


def _select_clade(table: Table, source: TemplateSource) -> Table:
    if not (source.clade or source.without_clade):
        return table
    path = _find_taxonomy_file(source)
    lineages = read_taxonomy(path) if path else table.taxonomy
    if not lineages:
        raise InputError(f"{table.name}: has no lineages to find a clade in; give `taxonomy`.")
    kept = ~_find_clade_members(table, lineages, source.without_clade)
    if source.clade:
        kept &= _find_clade_members(table, lineages, source.clade)
    if not table.occurrences[kept].any():
        raise InputError(f"{table.name}: `clade` and `without_clade` leave no reads.")
    return table.take_taxa(kept)


def _find_clade_members(
    table: Table, lineages: Mapping[str, Sequence[str]], clades: Sequence[str]
) -> Mask:
    names = [lineages.get(taxon, ()) for taxon in table.taxa]
    known = {name.casefold(): name for lineage in names for name in lineage}
    requested = {clade.casefold() for clade in clades}
    for clade in (clade for clade in clades if clade.casefold() not in known):
        hint = suggest_name(clade, known.values())
        raise InputError(f"{table.name}: no taxon belongs to {clade!r}. {hint}")
    return np.array([any(name.casefold() in requested for name in lineage) for lineage in names])


def _get_spike_counts(table: Table, taxon: str) -> Floats:
    if taxon not in table.taxa:
        hint = suggest_name(taxon, table.taxa)
        raise InputError(f"{table.name}: spike_in: there is no taxon {taxon!r}. {hint}")
    counts = table.take_taxa([table.taxa.index(taxon)]).values[0]
    if not counts.all():
        raise InputError(
            f"{table.name}: the spike-in {taxon!r} has no reads in "
            f"{format_names(np.compress(counts == 0, table.samples))}.\n"
            "Their sampling fractions are unknown: exclude them with `where`."
        )
    return counts


def _get_covariate(template: Template, metadata: Metadata, column: str) -> Floats:
    scored = np.compress(template.scored, template.samples).tolist()
    numbers = metadata.get_covariate(metadata.find_column(column), scored)
    if isinstance(numbers, tuple):
        raise InputError(f"{metadata.name}: covariate: the column {column!r} must be numeric.")
    values = np.full(len(template.samples), np.nan)
    values[template.scored] = numbers
    return values


def make_synthetic_table() -> Table:
    """Simulate 16S-like counts (97% zeros, about 30,000 reads a sample) from a fixed seed.

    Prevalence falls with a taxon's rank as a power law, from a core in almost all samples to
    a majority seen in one or two samples. Where present, a taxon is log-normal, and common taxa
    are the more abundant. Taxa are independent of each other, unlike real ones.
    """
    rng = make_generator(0, "compositional template")
    prevalence = 1 / (1 + (np.arange(1, _TAXON_COUNT + 1) / 80) ** 1.7)
    depths = rng.lognormal(np.log(30_000), 0.45, _SAMPLE_COUNT)
    richness = (depths / 30_000) ** 0.15 * rng.lognormal(0, 0.25, _SAMPLE_COUNT)
    present = rng.random((_TAXON_COUNT, _SAMPLE_COUNT)) < np.outer(prevalence, richness)
    absent = np.flatnonzero(~present.any(axis=1))
    present[absent, rng.choice(_SAMPLE_COUNT, len(absent), p=richness / richness.sum())] = True

    rows, columns = np.nonzero(present)
    log_means = 2.5 * np.sqrt(prevalence) + rng.normal(0, 1.1, _TAXON_COUNT)
    abundances = rng.lognormal(log_means[rows], 1.6)
    proportions = abundances / np.bincount(columns, abundances)[columns]
    counts = np.zeros((_TAXON_COUNT, _SAMPLE_COUNT))
    counts[rows, columns] = np.maximum(rng.poisson(proportions * depths[columns]), 1)
    return Table(
        counts[rng.permutation(_TAXON_COUNT)],
        taxa=tuple(f"taxon{number}" for number in range(1, _TAXON_COUNT + 1)),
        samples=tuple(f"sample{number}" for number in range(1, _SAMPLE_COUNT + 1)),
        name="the synthetic template",
    )
