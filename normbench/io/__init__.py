"""Users' tables and metadata, in and out."""

from normbench.data.metadata import Metadata
from normbench.io.atomic import write_atomically
from normbench.io.files import list_sources
from normbench.io.formats.text_writer import format_records
from normbench.io.loading import (
    infer_units,
    load_dataset,
    load_table,
    read_table,
)
from normbench.io.metadata import load_metadata, parse_where, read_metadata
from normbench.io.taxa import check_shared_taxa, match_taxa
from normbench.io.taxonomy import Grouping, group_by_rank, read_taxonomy
from normbench.io.writing import check_output, write_records, write_table

__all__ = [
    "Grouping",
    "Metadata",
    "check_output",
    "check_shared_taxa",
    "format_records",
    "group_by_rank",
    "infer_units",
    "list_sources",
    "load_dataset",
    "load_metadata",
    "load_table",
    "match_taxa",
    "parse_where",
    "read_metadata",
    "read_table",
    "read_taxonomy",
    "write_atomically",
    "write_records",
    "write_table",
]
