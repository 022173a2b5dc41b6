"""What column headings mean, whatever their case and punctuation."""

import re

from normbench.data.metadata import normalize_heading

SAMPLE_ID = re.compile(r"x?samples?(id|ids|name|names)?")
TAXON_HEADING = re.compile(
    r"x?(z?otu|asv|motu|features?|tax|taxa|taxon|taxonomy|clade|species|genus|lineage|pathway"
    r"|genefamily|consensustaxonomy|observation)s?(id|name)?|.*humannv.*"
)
_NEUTRAL_HEADING = re.compile(r"ids?|name|index|rownames")
LINEAGE = re.compile(
    r"tax|taxon|(consensus|metadata)?(taxonomy|lineage)|classification|taxonomicclassification"
)
RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_RANK_SYNONYMS = {"domain": "kingdom", "superkingdom": "kingdom", "division": "phylum"}
TOTALS = frozenset({"total", "totals", "sum", "grandtotal", "rowsum", "rowsums", "totalreads"})
# Annotations that are numbers, so that only their heading tells them from a sample.
NUMERIC_ANNOTATION = re.compile(
    r"(ncbi|clade)?tax(on|onomy)?id|(z?otu|asv|feature)id|id|confidence|(seq|sequence)?length"
)
_TEXT_ANNOTATION = r"sequence|speciesexact|additionalspecies|notes?|comments?"
ANNOTATION = re.compile(
    "|".join(
        [*RANKS, *_RANK_SYNONYMS, LINEAGE.pattern, NUMERIC_ANNOTATION.pattern, _TEXT_ANNOTATION]
    )
)


def is_id_heading(heading: str) -> bool:
    """Whether this is a usual heading for the column of sample or taxon ids."""
    key = normalize_heading(heading)
    return any(form.fullmatch(key) for form in (SAMPLE_ID, TAXON_HEADING, _NEUTRAL_HEADING))


def parse_rank(heading: str) -> str | None:
    rank = _RANK_SYNONYMS.get(normalize_heading(heading), normalize_heading(heading))
    return rank if rank in RANKS else None
