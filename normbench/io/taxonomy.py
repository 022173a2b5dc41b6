"""Reading taxonomy files, and summing taxa by rank."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from normbench.data.table import Table
from normbench.data.values import build_values, is_sparse, list_entries
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io.files import read_file
from normbench.io.formats import biom, read_rows
from normbench.io.headings import RANKS
from normbench.io.lineages import extract_lineages, locate_rank, parse_level, split_prefix
from normbench.io.text_table import make_text_table

UNCLASSIFIED = "unclassified"
_UNKNOWN = {"", UNCLASSIFIED, "unassigned", "unknown"}


@dataclass(frozen=True)
class Grouping:
    groups: Mapping[str, str] | None = None
    """Each taxon's group; None leaves the taxa as they are."""

    def sum_taxa(self, table: Table) -> Table:
        if self.groups is None:
            return table
        names, codes = np.unique([self.groups[taxon] for taxon in table.taxa], return_inverse=True)
        rows, columns, entries = list_entries(table.matrix)
        shape = (len(names), len(table.samples))
        sums = build_values(shape, codes[rows], columns, entries, is_sparse(table.matrix))
        return Table(sums, tuple(names.tolist()), table.samples, table.name)


def group_by_rank(table: Table, file: Path | None, rank_name: str) -> Grouping:
    """Taxa without a name at that rank are pooled; homonyms under different parents are not."""
    rank, lineages = parse_level(rank_name, "sum_by"), _load_lineages(table, file)
    indices = locate_rank(str(file or table.name), set(lineages.values()), rank)
    paths = {}
    for taxon in table.taxa:
        lineage = lineages.get(taxon, ())
        names = tuple(split_prefix(entry)[1] for entry in lineage[: indices.get(lineage, -1) + 1])
        paths[taxon] = names if names and names[-1].casefold() not in _UNKNOWN else ()
    unnamed = sum(not path for path in paths.values())
    if unnamed == len(paths):
        raise InputError(f"{file or table.name}: none of the table's taxa has a {rank}.")
    if unnamed:
        log_notice(f"Pooled {unnamed} taxa that have no {rank} as {UNCLASSIFIED!r}.")
    name_counts = Counter(path[-1] for path in set(paths.values()) if path)

    def format_label(path: tuple[str, ...]) -> str:
        if not path:
            return UNCLASSIFIED
        return path[-1] if name_counts[path[-1]] == 1 else ";".join(path)

    return Grouping({taxon: format_label(path) for taxon, path in paths.items()})


def _load_lineages(table: Table, file: Path | None) -> Mapping[str, tuple[str, ...]]:
    lineages = read_taxonomy(file) if file else table.taxonomy
    if not lineages:
        raise InputError(f"{table.name} has no lineages: `sum_by` needs `taxonomy=FILE`.")
    source = file or table.name
    unlisted = [taxon for taxon in table.taxa if taxon not in lineages]
    if len(unlisted) == len(table.taxa):
        raise InputError(
            f"{source} has none of the table's taxa: its ids are like "
            f"{format_names(lineages, max_count=2)}, and the table's like "
            f"{format_names(table.taxa, max_count=2)}."
        )
    if unlisted:
        log_notice(
            f"{source} has no lineage for {len(unlisted)} taxa: "
            f"{format_names(unlisted, max_count=3)}."
        )
    return lineages


def read_taxonomy(path: Path | str) -> dict[str, tuple[str, ...]]:
    """Read lineages by taxon id, from a column of lineages or a column for each rank.

    Ranks that are columns are ordered as `RANKS`; an unknown one is ''.
    """
    file = read_file(path)
    table = make_text_table(read_rows(biom.read_payload(file, "taxonomy.tsv") or file), False)
    table = table.with_rows(row for row in table.rows if not row.text.startswith("#q2:"))
    lineages = extract_lineages(table, range(1, len(table.header)))
    if lineages is None:
        raise InputError(
            f"{table.name}: found no taxonomy in the columns {format_names(table.header)}.\n"
            f"After the ids there must be a column 'taxonomy', or columns named {', '.join(RANKS)}."
        )
    taxonomy: dict[str, tuple[str, ...]] = {}
    for row, lineage in zip(table.rows, lineages, strict=True):
        if taxonomy.setdefault(row.first, lineage) != lineage:
            raise InputError(f"{table.name}, line {row.line}: {row.first!r} has a second lineage.")
    return taxonomy
