"""Reports of Kraken 1 and 2, KrakenUniq and KrakenTools, and Bracken's abundance files."""

import re
from collections import Counter
from dataclasses import replace

from normbench.data.numerals import GAP
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io.formats.plain import parse_matrix
from normbench.io.headings import normalize_heading
from normbench.io.lineages import LEVELS, Lineage, parse_level
from normbench.io.matrix import Matrix, ReadOptions, derive_sample_name
from normbench.io.text_table import Row, TextRows, TextTable

_RANKS = {rank[0].upper(): rank for rank in LEVELS[:-1]} | {rank: rank for rank in LEVELS}
_RANKS |= {"S1": "strain", "superkingdom": "domain"}
# Percentage, clade reads, direct reads, optional columns, rank and taxid in either order, name.
_REPORT_ROW = re.compile(
    r"\s*[\d.,eE+-]+\0\d[\d.,]*\0\d[\d.,]*\0(?:[^\0]*\0)*?"
    r"(?:(?P<code>[URDKPCOFGS-]\d*)\0\d+|\d+\0(?P<rank>[a-z ]+))\0(?P<name>[^\0]+)\0*"
)


def read_report(text: TextRows, options: ReadOptions) -> Matrix | None:
    """Read the clade counts of one rank; a report counts each read at every rank above its own."""
    body = [row for row in text.rows if not row.text.startswith(("#", "%"))]
    head = [row.text for row in body[:10] if len(row.text) < 10**5]
    if sum(bool(_REPORT_ROW.fullmatch(line)) for line in head) <= len(head) / 2:
        return None
    level = parse_level(options.level or "species", "level")
    ancestors: list[tuple[int, str]] = []
    selected: list[tuple[Row, str, Lineage]] = []
    ranks = set()
    for row in body:
        if (match := _REPORT_ROW.fullmatch(row.text)) is None:
            raise InputError(f"{text.name}, line {row.line}: this is not a row of a Kraken report.")
        rank, name = _RANKS.get(match["code"] or match["rank"]), match["name"].strip()
        indent = len(match["name"]) - len(match["name"].lstrip())
        ancestors = [item for item in ancestors if item[0] < indent]
        if rank:
            ancestors.append((indent, f"{'t' if rank == 'strain' else rank[0]}__{name}"))
            ranks.add(rank)
        if rank == level:
            selected.append((row, name, tuple(entry for _, entry in ancestors)))
    if not selected:
        raise InputError(
            f"{text.name}: no row is of rank {level}. Set `level` to one of "
            f"{format_names(rank for rank in LEVELS if rank in ranks)}."
        )
    log_notice(
        f"{text.name}: read the clade counts of rank {level}; left out unclassified reads and "
        "those assigned only to higher ranks."
    )
    rows, names, lineages = zip(*selected, strict=True)
    name_counts = Counter(names)
    taxa = [
        name if name_counts[name] == 1 else ";".join(lineage)
        for name, lineage in zip(names, lineages, strict=True)
    ]
    samples = _find_sample_columns(text)
    width = max(samples) + 1
    header = ["", *(samples.get(index, "") for index in range(1, width))]
    cells = [Row(row.line, GAP.join(row.cells[:width])) for row in rows]
    table = TextTable(text.name, f"Kraken report ({text.format})", header, cells, {})
    matrix = parse_matrix(table, 0, list(samples), options)
    taxonomy = dict(zip(taxa, lineages, strict=True))
    return replace(matrix, rows=taxa, taxonomy=taxonomy, is_rank_selected=True)


def _find_sample_columns(text: TextRows) -> dict[int, str]:
    """combine_kreports.py writes the total and then each sample, as NAME_all and NAME_lvl."""
    header = next((row.cells for row in text.rows if row.first == "#perc"), [])
    columns = {i: name[:-4] for i, name in enumerate(header) if i > 2 and name.endswith("_all")}
    return columns or {1: derive_sample_name(text.name)}


def read_bracken(table: TextTable, options: ReadOptions) -> Matrix | None:
    """Read one sample's file, or those merged by combine_bracken_outputs.py."""
    if "taxonomylvl" not in map(normalize_heading, table.header[:3]):
        return None
    samples = {}
    for index, heading in enumerate(map(str.strip, table.header)):
        if heading.casefold().endswith(("_num", " num", ".num")):
            samples[index] = heading[: -len("_num")]
        elif normalize_heading(heading) == "newestreads":
            samples[index] = derive_sample_name(table.name)
    if not samples:
        return None
    log_notice(f"{table.name}: read Bracken's estimated reads; its other columns were left out.")
    matrix = parse_matrix(table, 0, list(samples), options)
    return replace(matrix, columns=list(samples.values())).with_tool("Bracken")
