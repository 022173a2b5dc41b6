"""Detecting result tables that were truncated or edited after their run wrote them."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from normbench.errors import InputError
from normbench.store.manifest import Manifest

_CHUNK_BYTES = 1 << 20

ReadTable = Callable[[str], pd.DataFrame | None]


def compute_checksum(path: Path) -> str:
    """Compute a table's SHA-256, which neither gzip nor git's CRLF line ends change."""
    digest = hashlib.sha256()
    with pa.input_stream(path) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk.replace(b"\r", b""))
    return digest.hexdigest()


def verify_file(path: Path, checksum: str | None) -> None:
    """Compare a table with its `checksum`; without one, require a complete last line."""
    try:
        if checksum and compute_checksum(path) != checksum:
            raise _make_error(path, "its checksum differs from the one in run.json")
        if not checksum and path.suffix == ".csv":  # gzip detects truncation itself
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - 1))
                if file.read() != b"\n":
                    raise _make_error(path, "its last line is incomplete")
    except OSError as error:
        raise _make_error(path, str(error)) from error


def verify_rows(path: Path, name: str, manifest: Manifest, read_table: ReadTable) -> None:
    """Compare a complete run's table that has no checksum with the run's other records."""
    table = read_table(name)
    assert table is not None
    if name == "failures" and (table["status"] == "failed").sum() != manifest.cells_failed:
        raise _make_error(path, "its failures are not those that run.json counts")
    if name == "metrics":
        read_table("summary")  # which is compared with it
    if name != "summary":
        return
    if (metrics := read_table("metrics")) is not None:
        if not _matches_metrics(table, metrics, [*manifest.condition_columns, "method", "metric"]):
            raise _make_error(path, "it does not summarize metrics.csv; one of the two changed")
        return
    condition_count = _count_conditions(manifest.condition_columns, table, read_table("failures"))
    if condition_count * manifest.iterations * len(manifest.methods) < manifest.cells_total:
        raise _make_error(path, "it has fewer conditions than run.json counts")
    if (ranks := read_table("ranks")) is not None:
        # A guarded metric's mean in ranks.csv leaves out some conditions.
        unguarded = ranks["metric"].isin([m.name for m in manifest.metrics if not m.guard])
        if not _matches_ranks(table, ranks[unguarded], condition_count):
            raise _make_error(path, "its means are not those of ranks.csv; one of the two changed")


def _matches_metrics(summary: pd.DataFrame, metrics: pd.DataFrame, keys: list[str]) -> bool:
    expected = metrics.groupby(keys, observed=True)["value"].agg(["mean", "count"]).reset_index()
    if len(expected) != len(summary):
        return False
    expected, actual = (
        table.astype(dict.fromkeys(keys, str)).set_index(keys) for table in (expected, summary)
    )
    values = expected.reindex(actual.index).to_numpy(float)
    is_close = np.allclose(values, actual[["mean", "iterations"]], rtol=1e-9, equal_nan=True)
    return is_close and actual.index.is_unique


def _count_conditions(columns: list[str], *tables: pd.DataFrame | None) -> int:
    if not columns:
        return 1
    rows = [table[columns].astype(str) for table in tables if table is not None]
    return len(pd.concat(rows).drop_duplicates())


def _matches_ranks(summary: pd.DataFrame, ranks: pd.DataFrame, condition_count: int) -> bool:
    """Compare the metrics for which every method was ranked over all conditions."""
    moments = summary.groupby(["metric", "method"], observed=True)["mean"].agg(["mean", "count"])
    for _, rows in ranks.groupby("metric", observed=True):
        if (rows["conditions"] == condition_count).all() and not rows["failures"].any():
            actual = moments.reindex(zip(rows["metric"], rows["method"], strict=True))
            is_close = np.allclose(actual["mean"], rows["mean_value"], rtol=1e-8)
            if not (is_close and (actual["count"] == condition_count).all()):
                return False
    return True


def _make_error(path: Path, evidence: str) -> InputError:
    return InputError(
        f"{path}: was truncated or edited after the run wrote it: {evidence}.\n"
        f"To restore it: normbench run {path.with_name('spec.yaml')} --out {path.parent}"
    )
