"""Taxon ids: recognizing them, and matching them between tables."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from normbench.data.table import Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_count, format_names
from normbench.io.lineages import Lineage, split_lineage, split_prefix

SERIAL_ID = re.compile(r"(ASV|Z?OTU|denovo)[-_. ]?\d+", re.IGNORECASE)
LINEAGE_ID = re.compile(
    r"(s?k|[dpcofgst]|D_\d)__\D.*|(Bacteria|Archaea|Eukaryota|Fungi|Viruses|Root|Unassigned)[;|].*"
    r"|(?:[^;]++;){3}.*",
    re.IGNORECASE,
)
UNASSIGNED = re.compile(
    r"un(assigned|classified|cultured|identified|known|mapped|integrated|grouped)|others?$"
    r"|incertae|.*(metagenome|bacterium|organisms?)$|root$|-1$|no.?(blast.?)?hits?$",
    re.IGNORECASE,
)
"""Matches the start of a name that stands for reads without a proper taxon."""
_SEQUENCE = re.compile(r"[ACGTN]{40,}", re.IGNORECASE)
_HASH = re.compile(r"[0-9a-f]{32}")
_LATIN_NAME = re.compile(
    r"\[?[A-Z][a-z]{2,}(i[ai]|ium|ella|[^t]us|bacter|monas|oides|aceae|ales|ota|etes|cutes|spira"
    r"|vibrio|myces|ipes|plasma|ea|thrix|phila|ister|sarcina|virus|uses)\]?([ _.-].*)?"
)
_TAXON_ID = re.compile(f"(?i:{SERIAL_ID.pattern}|{LINEAGE_ID.pattern}|{_SEQUENCE.pattern})")
_TAXON_NAME = re.compile(f"{_TAXON_ID.pattern}|{_LATIN_NAME.pattern}|{_HASH.pattern}")
_MIN_SHARED_FRACTION = 0.25
_MAX_CONFLICT_FRACTION = 0.2


def is_taxon_id(name: str) -> bool:
    """Whether `name` has a form that only taxa have: a sequence, ASV1 or a lineage."""
    return _TAXON_ID.fullmatch(name.strip()) is not None


def is_taxon_name(name: str) -> bool:
    """Whether `name` is a taxon id, a sequence's hash or a Latin name."""
    return _TAXON_NAME.fullmatch(name.strip()) is not None


def match_taxa(table: Table, known_taxa: Sequence[str]) -> Table:
    """Rename the taxa of `table` that are in `known_taxa` under another spelling.

    Spellings may differ in spaces and underscores, rank prefixes and the lineage before the name.
    A match must be unique in both tables.
    """
    known, own = set(known_taxa), set(table.taxa)
    if own <= known or known <= own:
        return table
    matches: dict[str, str] = {}
    for get_key in (_get_path, _get_last_name):
        candidates = _index_unique(known_taxa, get_key)
        taken = own | set(matches.values())
        for key, taxon in _index_unique(table.taxa, get_key).items():
            match = candidates.get(key)
            if match and taxon not in known and match not in taken and _can_match(taxon, match):
                matches.setdefault(taxon, match)
    if not matches:
        return table
    log_notice(
        f"{table.name}: matched {len(matches)} of its taxa to names that differ only in spaces, "
        "underscores or the lineage prefix, such as {!r} to {!r}.".format(*min(matches.items()))
    )
    return replace(
        table,
        taxa=tuple(matches.get(taxon, taxon) for taxon in table.taxa),
        taxonomy={matches.get(taxon, taxon): path for taxon, path in table.taxonomy.items()},
    )


def _index_unique(taxa: Iterable[str], get_key: Callable[[str], Hashable]) -> dict[Hashable, str]:
    keys = {taxon: get_key(taxon) for taxon in taxa if not SERIAL_ID.fullmatch(taxon)}
    counts = Counter(keys.values())
    return {key: taxon for taxon, key in keys.items() if key and counts[key] == 1}


def _normalize_names(lineage: Lineage) -> Lineage:
    return tuple(" ".join(split_prefix(entry)[1].replace("_", " ").split()) for entry in lineage)


@lru_cache(maxsize=2**16)  # a join of many tables looks each taxon up once per table
def _get_path(taxon: str) -> Lineage:
    return _normalize_names(split_lineage(taxon))


@lru_cache(maxsize=2**16)
def _get_last_name(taxon: str) -> str:
    name = ("", *_get_path(taxon))[-1]
    return "" if UNASSIGNED.match(name) and not is_taxon_name(name) else name


def _can_match(first: str, second: str) -> bool:
    """Ranks must agree. Under different parents, only a Latin name is the same taxon."""
    letters = {split_prefix(split_lineage(taxon)[-1])[0] for taxon in (first, second)} - {""}
    shorter, longer = sorted(map(_get_path, (first, second)), key=len)
    is_suffix = longer[-len(shorter) :] == shorter
    return len(letters) < 2 and (is_suffix or bool(_LATIN_NAME.fullmatch(shorter[-1])))


def check_shared_taxa(first: Table, second: Table) -> None:
    """Refuse tables that share no taxon or whose ids mean different taxa; warn of few shared."""
    shared = set(first.taxa) & set(second.taxa)
    _check_lineages(first, second, [taxon for taxon in first.taxa if taxon in shared])
    if len(shared) >= _MIN_SHARED_FRACTION * min(len(first.taxa), len(second.taxa)):
        return
    examples = "".join(
        f"\n  only in {table.name}: "
        + format_names((taxon for taxon in table.taxa if taxon not in shared), max_count=2)
        for table in (first, second)
    )
    message = (
        f"{first.name} ({len(first.taxa)} taxa) and {second.name} ({len(second.taxa)} taxa) share "
        f"{f'only {len(shared)}' if shared else 'no'} taxa.{examples}\n"
        "Taxa are matched by their ids: check that both name them alike, at one rank."
    )
    if not shared:
        raise InputError(message)
    log_notice(message)


def _check_lineages(first: Table, second: Table, shared: Sequence[str]) -> None:
    """Each pipeline run numbers its ASVs anew. Sequences and names mean the same everywhere."""
    arbitrary = [
        taxon for taxon in shared if SERIAL_ID.fullmatch(taxon) or not is_taxon_name(taxon)
    ]
    pairs = {
        taxon: [_list_informative_names(table.taxonomy[taxon]) for table in (first, second)]
        for taxon in arbitrary
        if taxon in first.taxonomy and taxon in second.taxonomy
    }
    pairs = {taxon: pair for taxon, pair in pairs.items() if all(pair)}
    conflicts = [taxon for taxon, (a, b) in pairs.items() if a[-1] not in b and b[-1] not in a]
    if conflicts:
        a, b = pairs[conflicts[0]]
        message = (
            f"{first.name} and {second.name} give different lineages to "
            f"{format_count(len(conflicts), 'shared id')} of {len(pairs)}: {conflicts[0]!r} is "
            f"{a[-1]} in one and {b[-1]} in the other."
        )
        if len(conflicts) > _MAX_CONFLICT_FRACTION * len(pairs):
            raise InputError(
                f"{message}\nIds that were numbered separately cannot be joined. Use the sequences "
                "as ids, or sum each table by genus."
            )
        log_notice(message)
    elif not pairs and first.taxa != second.taxa and any(map(SERIAL_ID.fullmatch, arbitrary)):
        log_notice(
            f"{first.name} and {second.name} are matched by serial ids such as {arbitrary[0]!r}, "
            "which is valid only if both come from one denoising or clustering run."
        )


def _list_informative_names(lineage: Lineage) -> list[str]:
    return [name for name in _normalize_names(lineage) if name and _get_last_name(name)]
