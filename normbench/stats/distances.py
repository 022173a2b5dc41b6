"""Distances between samples. One square matrix is allocated, and filled tile by tile."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from normbench.data.memory import check_memory
from normbench.data.values import (
    Floats,
    Values,
    get_stored,
    is_sparse,
    to_dense,
    to_sparse,
)
from normbench.errors import InputError, NotApplicable
from normbench.formatting import suggest_name
from normbench.parallel import map_in_threads, split_range

_TILE_SIZE = 512
_BLOCK_CELLS = 1 << 18
_WORKSPACE_COLUMNS = 4000  # Lanczos vectors and permutations, beside the matrix
_BLAS_PREVALENCE = 0.08  # below this prevalence a sparse product beats BLAS
_SIMD_PREVALENCE = 0.3  # and below this, a loop over nonzero entries beats a vectorized one
_MIN_KERNEL_TERMS = 2e8  # taxa x samples^2; SciPy finishes fewer before numba has loaded
_CANCELLATION = 1e-4  # the inner-product formula may lose four of sixteen digits, no more

TileFunction = Callable[[slice, slice], Floats]
"""From two ranges of samples to their distances."""


class _SampleBlock(NamedTuple):
    """Taxa x samples, with the common taxa dense and the rare ones sparse."""

    common: Floats
    rare: Any
    rare_by_sample: Any


def _split_samples(values: Any, prevalence: float, centre: bool) -> dict[int, _SampleBlock]:
    """Return the blocks by their first sample. Centring the common taxa moves all samples alike."""
    is_present = values != 0
    is_common = is_present.sum(axis=1, dtype=np.int32) > prevalence * values.shape[1]
    common = to_dense(values[np.flatnonzero(is_common)])
    means = common.mean(axis=1, keepdims=True) if centre else 0.0
    if is_sparse(values):
        rare = values[np.flatnonzero(~is_common)].T.tocsr()
    else:  # several times as fast as SciPy's conversion
        is_present[is_common] = False
        taxa, samples = np.divmod(np.flatnonzero(is_present), values.shape[1])
        rare = to_sparse((values[taxa, samples], (samples, taxa)), values.shape[::-1])
    blocks = {}
    for tile in split_range(values.shape[1], _TILE_SIZE):
        dense, by_sample = np.subtract(common[:, tile], means, order="C"), rare[tile]
        blocks[tile.start] = _SampleBlock(dense, by_sample.T.tocsr(), by_sample)
    return blocks


def _prepare_euclidean(values: Values) -> TileFunction:
    """``sqrt(sum_i (x_ij - x_ik)^2)``, from inner products wherever those are accurate."""
    blocks = _split_samples(values, _BLAS_PREVALENCE, centre=True)
    norms = np.concatenate(
        [np.square(b.common).sum(axis=0) + b.rare.power(2).sum(axis=0) for b in blocks.values()]
    )
    pairs_per_step = _BLOCK_CELLS * values.shape[1] // max(get_stored(values).size, 1)

    def compute_tile(rows: slice, columns: slice) -> Floats:
        left, right = blocks[rows.start], blocks[columns.start]
        products = left.common.T @ right.common + (left.rare_by_sample @ right.rare).toarray()
        sums = norms[rows, None] + norms[columns]
        squares = sums - 2 * products
        first, second = np.divmod(np.flatnonzero(squares < _CANCELLATION * sums), sums.shape[1])
        squares[first, second] = 0
        is_lower = first + rows.start > second + columns.start
        first, second = first[is_lower], second[is_lower]
        for pairs in split_range(len(first), pairs_per_step):
            j, k = first[pairs], second[pairs]
            differences = values[:, rows][:, j] - values[:, columns][:, k]
            squares[j, k] = (differences**2).sum(axis=0)
        return np.sqrt(squares, out=squares)

    return compute_tile


def _prepare_manhattan(values: Values) -> TileFunction:
    """``sum_i |x_ij - x_ik|``."""
    if values.shape[0] * values.shape[1] ** 2 < _MIN_KERNEL_TERMS:
        from scipy.spatial.distance import cdist

        samples = np.ascontiguousarray(to_dense(values).T)
        return lambda rows, columns: cdist(samples[rows], samples[columns], "cityblock")
    from normbench.stats import distance_kernels as kernels

    blocks = _split_samples(values, _SIMD_PREVALENCE, centre=False)
    by_taxon = {start: kernels.convert_sparse(b.rare) for start, b in blocks.items()}
    by_sample = {start: kernels.convert_sparse(b.rare_by_sample) for start, b in blocks.items()}

    def compute_tile(rows: slice, columns: slice) -> Floats:
        left, right = rows.start, columns.start
        tile = kernels.sum_sparse_differences(by_sample[left], by_taxon[right], by_sample[right])
        kernels.add_dense_differences(blocks[left].common, blocks[right].common, tile)
        return tile

    return compute_tile


def _prepare_bray_curtis(values: Values) -> TileFunction:
    """``sum_i |x_ij - x_ik| / sum_i (x_ij + x_ik)``; 0 between two empty samples."""
    if get_stored(values).min(initial=0) < 0:
        raise NotApplicable(
            "the Bray-Curtis distance needs values that are not negative, unlike logs and "
            "scores.\nUse the euclidean or manhattan distance."
        )
    totals, compute_differences = values.sum(axis=0), _prepare_manhattan(values)

    def compute_tile(rows: slice, columns: slice) -> Floats:
        differences, sums = compute_differences(rows, columns), totals[rows, None] + totals[columns]
        return np.divide(differences, sums, out=differences, where=sums > 0)

    return compute_tile


METRICS: dict[str, Callable[[Values], TileFunction]] = {
    "euclidean": _prepare_euclidean,
    "manhattan": _prepare_manhattan,
    "bray": _prepare_bray_curtis,
}
_METRIC_ALIASES = {"bray-curtis": "bray", "braycurtis": "bray", "bray_curtis": "bray"}


def find_metric(name: str) -> str:
    """Resolve `name` to a key of `METRICS`."""
    metric = _METRIC_ALIASES.get(name.casefold(), name.casefold())
    if metric not in METRICS:
        raise InputError(f"unknown distance {name!r}. {suggest_name(name, METRICS)}")
    return metric


def check_distance_memory(name: str, sample_count: int) -> None:
    check_memory(
        name,
        f"the distances between {sample_count:,} samples",
        8 * sample_count * (sample_count + min(_WORKSPACE_COLUMNS, sample_count)),
        "Select fewer samples with `where`, check that samples are in columns, or use a larger "
        "machine.",
    )


def compute_distances(values: Values, metric: str = "euclidean") -> Floats:
    """The square matrix of distances between the columns of a dense or sparse table.

    >>> compute_distances(np.array([[3.0, 0.0], [1.0, 4.0]]), "bray").tolist()
    [[0.0, 0.75], [0.75, 0.0]]
    """
    sample_count = values.shape[1]
    check_distance_memory("table", sample_count)
    compute_tile = METRICS[find_metric(metric)](values.astype(np.float64, copy=False))
    distances = np.empty((sample_count, sample_count))

    def fill_tile(ranges: tuple[slice, ...]) -> None:
        columns, rows = ranges
        tile = compute_tile(rows, columns)
        if rows == columns:
            lower = np.tril(tile, -1)
            np.add(lower, lower.T, out=distances[rows, rows])
        else:
            distances[rows, columns], distances[columns, rows] = tile, tile.T

    tiles = combinations_with_replacement(split_range(sample_count, _TILE_SIZE), 2)
    map_in_threads(fill_tile, tiles, "Computing distances")
    return distances


def centre_distances(distances: Floats) -> Floats:
    """Overwrite D with ``G = -H D^2 H / 2``, ``H = I - 11'/n``: inner products about the centroid.

    PCoA, PERMANOVA and MiRKAT take G.
    """
    blocks = split_range(len(distances), _BLOCK_CELLS // len(distances))

    def square_rows(rows: slice) -> Floats:
        return np.square(distances[rows], out=distances[rows]).mean(axis=1)

    means = np.concatenate(map_in_threads(square_rows, blocks, "Squaring distances"))
    if not means.any():
        raise NotApplicable("all samples are identical, so there are no distances to analyse.")
    offsets = means - means.mean() / 2

    def centre_rows(rows: slice) -> None:
        block = distances[rows]
        block -= offsets
        block -= offsets[rows, None]
        block *= -0.5

    map_in_threads(centre_rows, blocks, "Centring distances")
    return distances
