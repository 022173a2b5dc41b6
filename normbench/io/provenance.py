"""Recording which covariates a batch correction preserved, so that later commands can check.

The correction writes a preserved column into the values: even random labels become predictable.
A file's record is a sidecar, which leaves the table readable by any program. It holds the file's
checksum, so it does not apply to other content under that name. A DataFrame's is in `attrs`.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from normbench.errors import InputError
from normbench.io.atomic import write_atomically

PRESERVED_KEY = "preserved_covariates"
_SIDECAR_SUFFIX = ".provenance.json"


def reject_preserved_outcome(sources: Any, column: str) -> None:
    """Raise InputError if a table was batch-corrected with `column` as a covariate.

    `sources` is a command's `counts` argument: a path, a DataFrame or a sequence of them.
    """
    for source in _list_sources(sources):
        if column.strip().casefold() in map(str.casefold, read_preserved_covariates(source)):
            name = source if isinstance(source, str | Path) else "the table"
            raise InputError(
                f"{name} was batch-corrected with {column!r} as a covariate, which writes that "
                "column into the values: even random labels would be predictable and significant."
                "\nPass the uncorrected table, with `batch`."
            )


def read_preserved_covariates(sources: Any) -> list[str]:
    """Return the covariates that were preserved in any of these paths or DataFrames."""
    columns: list[str] = []
    for source in _list_sources(sources):
        is_path = isinstance(source, str | Path)
        record = _read_sidecar(Path(source)) if is_path else getattr(source, "attrs", {})
        columns += record.get(PRESERVED_KEY, ())
    return list(dict.fromkeys(columns))


def write_sidecar(table_path: Path, covariates: Sequence[str]) -> None:
    """Record the preserved covariates, if any, beside a table that has just been written."""
    if covariates and table_path.is_file():
        record = {PRESERVED_KEY: list(covariates), "sha256": _hash_file(table_path)}
        with write_atomically(_get_sidecar_path(table_path)) as file:
            file.write(json.dumps(record, indent=2).encode() + b"\n")


def _list_sources(sources: Any) -> Sequence[Any]:
    return sources if isinstance(sources, list | tuple) else [sources]


def _read_sidecar(table_path: Path) -> dict[str, Any]:
    path = _get_sidecar_path(table_path)
    if not (table_path.is_file() and path.is_file()):
        return {}
    try:
        record = json.loads(path.read_bytes())
        checksum, covariates = record["sha256"], list(map(str, record[PRESERVED_KEY]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: invalid provenance record ({error!r}).") from error
    return {PRESERVED_KEY: covariates} if checksum == _hash_file(table_path) else {}


def _get_sidecar_path(table_path: Path) -> Path:
    return Path(f"{table_path.resolve()}{_SIDECAR_SUFFIX}")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
