"""Lineages: parsing them, and finding the entry of a rank."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from normbench.errors import InputError
from normbench.formatting import suggest_name
from normbench.io.headings import LINEAGE, RANKS, normalize_heading, parse_rank
from normbench.io.text_table import TextTable

Lineage = tuple[str, ...]
LEVELS = ("domain", *RANKS, "strain")

_PREFIX = re.compile(r"(sk|[a-z])?__|d_\d+__", re.IGNORECASE)
_LETTERS = {rank: (rank[0],) for rank in RANKS} | {
    "domain": ("d", "sk", "k"),
    "kingdom": ("k", "d", "sk"),
    "strain": ("t",),
}
"""The prefixes that a table may use for each rank, by preference."""
_LEVEL_SYNONYMS = {"superkingdom": "domain", "division": "phylum", "sgb": "strain"} | {
    letters[0]: rank for rank, letters in _LETTERS.items()
}
_ROOTS = frozenset({"root", "cellular organisms", "cellular_organisms"})
# The nomenclature codes fix these endings, so they locate ranks in a lineage without prefixes.
_ENDINGS = {
    RANKS.index("phylum"): re.compile(r"(?!Eukaryota)[A-Z][a-z]+ota"),
    RANKS.index("order"): re.compile(r"[A-Z][a-z]+ales"),
    RANKS.index("family"): re.compile(r"[A-Z][a-z]+aceae"),
}
_EPITHET = re.compile(r"[ _](sp\b|(?!un|incertae|none|bacterium)[a-z]{4,}($|[ _]))")


def split_lineage(text: str) -> Lineage:
    """
    >>> split_lineage("k__Bacteria; p__Firmicutes;"), split_lineage("Bacteria(100);Bacillota(98);")
    (('k__Bacteria', 'p__Firmicutes'), ('Bacteria', 'Bacillota'))
    """
    if "(" in text:
        text = re.sub(r"\(\d+\)(?=;)", "", text)  # mothur's bootstrap support
    return trim_lineage(text.split(";" if ";" in text else "|"))


def trim_lineage(names: Sequence[str]) -> Lineage:
    """Return a lineage in which an unknown rank is '', and which ends at its last known one."""
    lineage = ["" if name.strip() == "NA" else name.strip() for name in names]
    while lineage and not lineage[-1]:
        lineage.pop()
    return tuple(lineage)


def extract_lineages(table: TextTable, positions: Sequence[int]) -> list[Lineage] | None:
    """Return each row's lineage, if these columns hold one. Rank columns are ordered as RANKS."""
    ranks = {rank: i for i in reversed(positions) if (rank := parse_rank(table.header[i]))}
    whole = [i for i in positions if LINEAGE.fullmatch(normalize_heading(table.header[i]))]
    if whole and len(ranks) < 2:
        return [split_lineage(cell) for cell in table.get_columns(whole[:1])[0]]
    if not ranks:
        return None
    columns = dict(zip(ranks, table.get_columns(list(ranks.values())), strict=True))
    unknown = [""] * len(table.rows)
    return [*map(trim_lineage, zip(*(columns.get(rank, unknown) for rank in RANKS), strict=True))]


def split_prefix(entry: str) -> tuple[str, str]:
    """
    >>> split_prefix("g__Blautia"), split_prefix("D_5__Blautia"), split_prefix("Blautia")
    (('g', 'Blautia'), ('', 'Blautia'), ('', 'Blautia'))
    """
    prefix = _PREFIX.match(entry)
    return ((prefix[1] or "").lower(), entry[prefix.end() :]) if prefix else ("", entry)


def parse_level(name: str, parameter: str) -> str:
    """Return the rank in LEVELS that the value of `parameter` names."""
    level = _LEVEL_SYNONYMS.get(normalize_heading(name), normalize_heading(name))
    if level not in LEVELS:
        raise InputError(f"`{parameter}`: unknown rank {name!r}. {suggest_name(name, LEVELS)}")
    return level


def locate_rank(source: str, lineages: Iterable[Lineage], level: str) -> dict[Lineage, int]:
    """Return the index of the entry of rank `level`, for each lineage that has one.

    A prefix such as g__ decides. Otherwise the position does, corrected by the names' endings.

    >>> lineage = ("Bacteria", "Bacillati", "Bacillota", "Bacilli", "Bacillales", "Bacillaceae")
    >>> lineage[locate_rank("table", [lineage], "class")[lineage]]
    'Bacilli'
    """
    letters = {lineage: [split_prefix(entry)[0] for entry in lineage] for lineage in lineages}
    present = {letter for row in letters.values() for letter in row}
    letter = next((letter for letter in _LETTERS[level] if letter in present), None)
    unprefixed = [lineage for lineage, row in letters.items() if not all(row) and letter not in row]
    positions = _infer_positions(source, unprefixed, level, is_strict=not any(present))
    return {lineage: row.index(letter) for lineage, row in letters.items() if letter in row} | {
        lineage: index
        for lineage, index in positions.items()
        if 0 <= index < len(lineage) and not letters[lineage][index]
    }


def _infer_positions(
    source: str, lineages: Sequence[Lineage], level: str, is_strict: bool
) -> dict[Lineage, int]:
    root_counts = {
        lineage: sum(name.casefold() in _ROOTS for name in lineage[:2]) for lineage in lineages
    }
    if level == "domain":
        return root_counts
    depth = LEVELS.index(level) - 1
    shifts = {lineage: _infer_shift(lineage, depth) for lineage in lineages}
    votes = Counter(shift for shift in shifts.values() if shift is not None)
    if not votes:
        longest = max(lineages, key=lambda item: len(item) - root_counts[item], default=())
        if is_strict and depth and longest and len(longest) - root_counts[longest] > len(RANKS):
            raise InputError(
                f"{source}: {';'.join(longest)!r} has {len(longest)} ranks, and the names do not "
                f"show which is the {level}.\nPrefix the names with their ranks, as in g__Blautia."
            )
        return {lineage: depth + count for lineage, count in root_counts.items()}
    [(usual_shift, count)] = votes.most_common(1)
    is_uniform = count >= 0.9 * votes.total()  # a few names are repeated at lower ranks
    return {
        lineage: depth + (usual_shift if is_uniform or shift is None else shift)
        for lineage, shift in shifts.items()
    }


def _infer_shift(lineage: Lineage, depth: int) -> int | None:
    """Return the offset from RANKS of the recognizable rank that is nearest to `depth`."""
    names = [split_prefix(entry)[1] for entry in lineage]
    anchors = {}
    for rank, ending in _ENDINGS.items():
        if indices := [index for index, name in enumerate(names) if ending.fullmatch(name)]:
            anchors[rank] = indices[0]
    genus, species = ["", "", *names][-2:]
    if genus and species.startswith(genus) and _EPITHET.match(species, len(genus)):
        anchors[RANKS.index("species")] = len(names) - 1
    if not anchors:
        return None
    nearest = min(anchors, key=lambda rank: abs(rank - depth))
    return anchors[nearest] - nearest
