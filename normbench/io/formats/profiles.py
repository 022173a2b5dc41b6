"""MetaPhlAn, HUMAnN and mOTUs: profilers whose rows are not all taxa."""

import re
from collections.abc import Sequence
from dataclasses import replace

from normbench.errors import log_notice
from normbench.formatting import format_names
from normbench.io.formats.plain import parse_matrix
from normbench.io.headings import normalize_heading
from normbench.io.matrix import Matrix, ReadOptions, derive_sample_name
from normbench.io.text_table import TextTable

_MESSAGE_STARTS = ("#", "WARNING")
_CLADE = re.compile(r"\s*[a-z]__[^;]*", re.IGNORECASE)
_DEFAULT_SAMPLE_NAME = re.compile(r"metaphlan\d?analysis|unnamedsample")
_HUMANN_CORNER = re.compile(r"#\s*(pathway|gene.?family|reaction)|.*humann", re.IGNORECASE)
_HUMANN_UNASSIGNED = frozenset({"UNMAPPED", "READS_UNMAPPED", "UNINTEGRATED", "UNGROUPED"})
_STRATUM = re.compile(r"(?![a-z]__)([^|]+)\|(g__.*s__.*|s__.*|unclassified)")
_MOTUS_UNASSIGNED = re.compile(r"-1|(mOTU\S*_)?unassigned", re.IGNORECASE)


def _are_clades(ids: Sequence[str]) -> bool:
    ids = [name for name in ids if not name.startswith(_MESSAGE_STARTS)]
    clades = [name for name in ids if _CLADE.fullmatch(name)]
    return len(clades) >= len(ids) / 2 and any("|" in clade for clade in clades)


def drop_messages(table: TextTable) -> TextTable:
    """MetaPhlAn's merge script takes the comments and warnings in a profile for clades."""
    if not _are_clades([row.first for row in table.rows[:100]]):
        return table
    messages = {r.line: r.first[:40] for r in table.rows if r.text.startswith(_MESSAGE_STARTS)}
    if messages:
        examples = format_names(messages.values(), max_count=3)
        log_notice(f"{table.name}: left out MetaPhlAn's messages: {examples}.")
    return table.with_rows(row for row in table.rows if row.line not in messages)


def read_metaphlan_sample(table: TextTable, options: ReadOptions) -> Matrix | None:
    headings = [*map(normalize_heading, table.header)]
    if headings[0] != "cladename" or "relativeabundance" not in headings:
        return None
    matrix = parse_matrix(table, 0, [headings.index("relativeabundance")], options)
    return replace(matrix, columns=[derive_sample_name(table.name)])


def filter_metaphlan(matrix: Matrix) -> Matrix | None:
    """Also for Kraken's reports in MetaPhlAn's style, and tables of one rank cut from either."""
    is_cut = not {"UNCLASSIFIED", "UNKNOWN"}.isdisjoint(matrix.rows) and any(
        row[1:3] == "__" for row in matrix.rows
    )
    if not (is_cut or normalize_heading(matrix.corner) == "cladename" or _are_clades(matrix.rows)):
        return None
    keep = [normalize_heading(row) not in ("unclassified", "unknown") for row in matrix.rows]
    return _name_sample(matrix.filter_rows(keep, "unassigned reads").with_tool("MetaPhlAn"))


def filter_humann(matrix: Matrix) -> Matrix | None:
    """Keep community totals. A table of only stratified rows counts nothing twice."""
    rows = set(matrix.rows)
    if not (
        _HUMANN_CORNER.match(matrix.corner)
        or rows & (_HUMANN_UNASSIGNED - {"UNMAPPED"})
        or any(match[1] in rows for match in map(_STRATUM.fullmatch, rows) if match)
    ):
        return None
    keep = ["|" not in row or row.partition("|")[0] not in rows for row in matrix.rows]
    matrix = matrix.filter_rows(keep, f"{keep.count(False)} rows that split a total by species")
    keep = [row.partition("|")[0].strip() not in _HUMANN_UNASSIGNED for row in matrix.rows]
    return matrix.filter_rows(keep, "unassigned reads").with_tool("HUMAnN")


def filter_motus(matrix: Matrix) -> Matrix | None:
    is_motus = normalize_heading(matrix.corner) in ("consensustaxonomy", "motu")
    if not (is_motus or matrix.rows[0].startswith("mOTUv")):
        return None
    keep = [not _MOTUS_UNASSIGNED.fullmatch(row.strip()) for row in matrix.rows]
    return _name_sample(matrix.filter_rows(keep, "unassigned reads").with_tool("mOTUs"))


def _name_sample(matrix: Matrix) -> Matrix:
    """Replace the name that the tool gives every sample by the file's."""
    if len(matrix.columns) == 1 and _DEFAULT_SAMPLE_NAME.fullmatch(
        normalize_heading(matrix.columns[0])
    ):
        return replace(matrix, columns=[derive_sample_name(matrix.name)])
    return matrix
