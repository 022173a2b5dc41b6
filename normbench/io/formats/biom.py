"""BIOM 1.0 (JSON) and 2.x (HDF5), and QIIME 2 artifacts, which are zip archives around them.

Read with json and h5py, because biom-format's loader stops at repeated sample names, which mOTUs
writes, and allocates a table before its size can be checked. Written with biom-format.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from io import BytesIO
from typing import IO, Any

import numpy as np

from normbench import __version__
from normbench.data.memory import check_memory
from normbench.data.table import Floats, Table
from normbench.data.values import Values, build_values, list_entries, prefers_sparse
from normbench.errors import InputError
from normbench.formatting import format_names
from normbench.io.files import File, wrap_parse_errors
from normbench.io.headings import LINEAGE, normalize_heading
from normbench.io.limits import check_unpacked_size
from normbench.io.lineages import Lineage, split_lineage, trim_lineage
from normbench.io.matrix import Matrix
from normbench.progress import track_step

_HDF5 = b"\x89HDF"
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_JSON_DATA = re.compile(rb'"data"\s*:\s*\[\s*(\[[^"{}]*\])\s*\]')
_JSON_BLOCK_BYTES, _JSON_BLOCK_ENTRIES = 2**20, 2**16
_PAYLOAD = re.compile(r"[^/]+/data/(.+)")
_SEMANTIC_TYPE = re.compile(rb"^type: *(.*)", re.MULTILINE)
_FREQUENCY_TYPES = ("FeatureTable[Frequency]", "FeatureTable[RelativeFrequency]")


def read_artifact(file: File) -> Matrix | None:
    if (payload := read_payload(file, "feature-table.biom")) is None:
        return None
    for member in file.list_members():
        if member.split("/")[1:] == ["metadata.yaml"]:
            match = _SEMANTIC_TYPE.search(_read_member(file, member))
            semantic_type = match[1].decode(errors="replace").strip("'\" \r") if match else ""
            if semantic_type and not semantic_type.startswith(_FREQUENCY_TYPES):
                raise InputError(
                    f"{file.name}: this QIIME 2 artifact is a {semantic_type}, whose values are "
                    f"not abundances.\nPass the {_FREQUENCY_TYPES[0]} that it was made from."
                )
    if (matrix := read_biom(payload)) is None:
        raise InputError(f"{file.name}: the table in this QIIME 2 artifact is not a BIOM file.")
    return replace(matrix, format="QIIME 2 artifact")


def read_payload(file: File, member_name: str) -> File | None:
    """Return UUID/data/`member_name` of a QIIME 2 artifact, or None for any other file."""
    members = {m[1]: m[0] for m in map(_PAYLOAD.fullmatch, file.list_members()) if m}
    if members and member_name not in members:
        raise InputError(
            f"{file.name}: this QIIME 2 artifact holds {format_names(members, max_count=3)}, "
            f"not {member_name!r}."
        )
    return File(file.name, _read_member(file, members[member_name])) if members else None


def _read_member(file: File, member: str) -> bytes:
    with wrap_parse_errors(file.name, "QIIME 2 artifact"), file.open_archive() as archive:
        check_unpacked_size(file.name, archive.getinfo(member).file_size)
        return archive.read(member)


def read_biom(file: File) -> Matrix | None:
    if not (file.data.startswith(_HDF5) or _JSON.match(file.data)):
        return None
    with wrap_parse_errors(file.name, "BIOM file"), track_step(f"Reading {file.name}"):
        return _read_hdf5(file) if file.data.startswith(_HDF5) else _read_json(file)


def import_hdf5_library(name: str, purpose: str) -> Any:
    """h5py or biom, which the newest Python gets only on request."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose}: BIOM's HDF5 form needs the package {error.name}. Install it with: "
            "pip install 'normbench[biom]'"
        ) from error


def _read_json(file: File) -> Matrix:
    document = _parse_json(file)
    taxa, samples = ([str(item["id"]) for item in document[axis]] for axis in ("rows", "columns"))
    shape = (len(taxa), len(samples))
    if tuple(document.get("shape", shape)) != shape:
        raise ValueError(f"its shape is {document['shape']}, but its ids make {list(shape)}")
    data = np.asarray(document["data"], dtype=float)
    if document["matrix_type"].casefold() == "dense":
        values = data.reshape(shape)
    else:
        values = _build_values(file.name, shape, *data.reshape(len(data), 3).T)
    taxonomy = {
        taxon: _parse_lineage(value)
        for taxon, row in zip(taxa, document["rows"], strict=True)
        if isinstance(row.get("metadata"), dict)
        for heading, value in row["metadata"].items()
        if value and LINEAGE.fullmatch(normalize_heading(heading))
    }
    records = [column.get("metadata") or {} for column in document["columns"]]
    variables = {
        name: ["" if record.get(name) is None else str(record[name]) for record in records]
        for name in dict.fromkeys(name for record in records for name in record)
    }
    return Matrix(file.name, "BIOM (JSON)", values, taxa, samples, "", (), taxonomy, variables)


def _parse_json(file: File) -> dict[str, Any]:
    """Parse the values apart from the rest: as Python lists they take 8 times the memory."""
    spans: list[tuple[int, int]] = []

    def extract_span(match: re.Match[bytes]) -> bytes:
        spans.append(match.span(1))
        return b'"data": %d' % (len(spans) - 1)

    rest = _JSON_DATA.sub(extract_span, file.data)
    check_memory(file.name, "reading this JSON", 8 * len(file.data) + 4 * len(rest))
    document = json.loads(rest)
    if isinstance(document["data"], int):
        document["data"] = np.concatenate([*_parse_blocks(file.data, *spans[document["data"]])])
    return document


def _parse_blocks(data: bytes, start: int, stop: int) -> Iterator[Floats]:
    """Parse a comma-separated sequence of JSON lists of numbers."""
    while start >= 0:
        end = data.find(b"]", start + _JSON_BLOCK_BYTES, stop) + 1 or stop
        yield np.array(json.loads(b"[%s]" % data[start:end]), dtype=float)
        start = data.find(b"[", end, stop)


def _read_hdf5(file: File) -> Matrix:
    h5py = import_hdf5_library("h5py", file.name)

    def load_array(dataset: Any) -> Any:
        check_memory(file.name, f"its array {dataset.name}", 4 * dataset.nbytes)
        is_text = dataset.size and h5py.check_string_dtype(dataset.dtype)
        return dataset.asstr("utf-8")[()] if is_text else dataset[()]

    with h5py.File(BytesIO(file.data)) as root:
        ids = root["observation/ids"], root["sample/ids"]
        shape = (len(ids[0]), len(ids[1]))
        taxa, samples = (list(map(str, load_array(axis))) for axis in ids)
        sparse = root["observation/matrix"]
        lengths, columns = np.diff(load_array(sparse["indptr"])), load_array(sparse["indices"])
        if lengths.sum() != len(columns):
            raise ValueError("its index does not fit its values")
        rows = np.repeat(np.arange(len(taxa)), lengths)
        values = _build_values(file.name, shape, rows, columns, load_array(sparse["data"]))
        taxonomy = {
            taxon: _parse_lineage(value)
            for heading, dataset in root.get("observation/metadata", {}).items()
            if LINEAGE.fullmatch(normalize_heading(heading))
            for taxon, value in zip(taxa, load_array(dataset).tolist(), strict=True)
        }
        variables = {
            name: [*map(str, load_array(dataset))]
            for name, dataset in root.get("sample/metadata", {}).items()
            if dataset.shape == (len(samples),)
        }
    return Matrix(file.name, "BIOM (HDF5)", values, taxa, samples, "", (), taxonomy, variables)


def _build_values(name: str, shape: tuple[int, int], rows: Any, columns: Any, data: Any) -> Values:
    check_memory(name, f"its {len(data):,} values", 64 * len(data))
    sparse = prefers_sparse(shape, len(data))
    return build_values(shape, rows.astype(np.intp), columns.astype(np.intp), data, sparse)


def _parse_lineage(value: Any) -> Lineage:
    return split_lineage(value) if isinstance(value, str) else _trim_names(tuple(value))


@lru_cache(maxsize=2**16)  # ASVs share their lineages
def _trim_names(names: tuple[str | None, ...]) -> Lineage:
    return trim_lineage([name or "" for name in names])


@track_step("Writing the table")
def write_table(table: Table, file: IO[bytes]) -> None:
    from scipy.sparse import csr_matrix

    biom, h5py = (import_hdf5_library(name, "writing BIOM") for name in ("biom", "h5py"))
    # biom-format's reader drops empty names, which would shift the later ranks.
    lineages = [
        {"taxonomy": [name or "NA" for name in table.taxonomy.get(taxon, ("",))]}
        for taxon in table.taxa
    ]
    metadata = lineages if table.taxonomy else None
    values = csr_matrix(table.matrix, copy=True)  # biom-format does not accept a csr_array
    document = biom.Table(values, table.taxa, table.samples, metadata, type="OTU table")
    # In memory, because HDF5 crashes the process after a failed write, as on a full disk.
    with h5py.File(buffer := BytesIO(), "w") as root:
        document.to_hdf5(root, f"normbench {__version__}")
    file.write(buffer.getbuffer())


def format_json(matrix: Matrix) -> bytes:
    """Return BIOM 1.0 with the lineages and the sample metadata. Equal tables give equal bytes."""
    header = {
        "id": None,
        "format": "Biological Observation Matrix 1.0.0",
        "format_url": "http://biom-format.org",
        "type": "OTU table",
        "generated_by": "normbench",
        "date": "1970-01-01T00:00:00",
        "matrix_type": "sparse",
        "matrix_element_type": "float",
        "shape": matrix.values.shape,
        "rows": [
            {"id": taxon, "metadata": lineage and {"taxonomy": lineage}}
            for taxon, lineage in zip(
                matrix.rows, map(matrix.taxonomy.get, matrix.rows), strict=True
            )
        ],
        "columns": [
            {"id": sample, "metadata": {k: v[index] for k, v in matrix.variables.items()} or None}
            for index, sample in enumerate(matrix.columns)
        ],
    }
    entries = list_entries(matrix.values)
    blocks = (
        [
            *zip(
                *(part[start : start + _JSON_BLOCK_ENTRIES].tolist() for part in entries),
                strict=True,
            )
        ]
        for start in range(0, len(entries[0]), _JSON_BLOCK_ENTRIES)
    )
    data = ",".join(json.dumps(block, separators=(",", ":"))[1:-1] for block in blocks)
    return f'{json.dumps(header)[:-1]}, "data": [{data}]}}'.encode()
