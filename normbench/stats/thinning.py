"""The expected logarithm of a count after binomial thinning."""

from functools import cache
from typing import Any

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.parallel import map_in_threads, split_range

# The table's axes are ln(count) and logit(rate), in which the function is smooth. Six-point
# interpolation at this step is accurate to 1e-6, and about 50 times as fast as the quadrature.
_STEP = 0.2
_LOG_COUNT_RANGE = (0.0, 32.0)
_LOGIT_RANGE = (-36.0, 18.0)
_OFFSETS = np.arange(6)
_BLOCK_SAMPLES = 1024


class ThinnedCounts:
    """``E log(1 + Binomial(c, q))`` of a table's counts c, for any rate q per sample.

    The value is the integral over t > 0 of ``(1 - (1 - q (1 - exp(-t)))^c) exp(-t) / t``, which
    also defines it for real c >= 1. It is evaluated once for each distinct count of a sample.

    >>> counts = ThinnedCounts(np.array([[0.0, 1.0], [1.0, 3.0]]))
    >>> np.exp(counts.compute_values(np.array([0.5, 1.0]))[counts.indices]).round(4).tolist()
    [[1.0, 2.0], [1.4142, 4.0]]
    """

    def __init__(self, counts: Floats) -> None:
        self.indices = np.empty(counts.shape, dtype=np.intp)
        """Each cell's index into the result of `compute_values`."""
        ranges = split_range(counts.shape[1], _BLOCK_SAMPLES)
        matrices = map_in_threads(lambda r: _index_counts(counts[:, r], self.indices[:, r]), ranges)
        self._blocks, start = list(zip(ranges, matrices, strict=True)), 0
        for samples, matrix in self._blocks:
            self.indices[:, samples] += start
            start += matrix.shape[0]

    def compute_values(self, rates: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            nodes, weights = _compute_stencils(np.log(rates / (1 - rates)), _LOGIT_RANGE)
        table = _build_table()

        def interpolate_block(block: tuple[slice, Any]) -> Floats:
            samples, matrix = block
            node_count = matrix.shape[1] // len(nodes[samples])
            return matrix @ (weights[samples, None] @ table[nodes[samples], :node_count]).ravel()

        return np.concatenate(map_in_threads(interpolate_block, self._blocks))


def _index_counts(counts: Floats, indices: Indices) -> Any:
    """Fill `indices`, and return the interpolation from each sample's nodes to its counts."""
    from scipy.sparse import csr_array

    distinct, start = [], 0
    for sample, column in enumerate(counts.T):
        values, inverse = np.unique(column, return_inverse=True)
        indices[:, sample] = start + inverse
        distinct.append(values)
        start += len(values)
    values = np.concatenate(distinct)
    nodes, weights = _compute_stencils(np.log(np.maximum(values, 1)), _LOG_COUNT_RANGE)
    node_count = int(nodes.max()) + 1
    nodes += np.repeat(np.arange(len(distinct)), [*map(len, distinct)])[:, None] * node_count
    weights[values == 0] = 0
    return csr_array(
        (weights.ravel(), nodes.ravel(), np.arange(0, nodes.size + 1, len(_OFFSETS))),
        shape=(len(values), len(distinct) * node_count),
    )


def _compute_stencils(points: Floats, limits: tuple[float, float]) -> tuple[Indices, Floats]:
    """Return the six nodes around each point, and their Lagrange weights."""
    positions = (points.clip(*limits) - limits[0]) / _STEP
    first = positions.astype(np.intp)
    powers = np.vander(positions - first, len(_OFFSETS))
    return first[:, None] + _OFFSETS, powers @ np.linalg.inv(np.vander(_OFFSETS - 2.0))


@cache
def _build_table() -> Floats:
    """Integrate by the trapezoid rule in ln t, for rates x counts."""
    log_counts, logits = (
        low + _STEP * np.arange(-2, round((high - low) / _STEP) + 4)
        for low, high in (_LOG_COUNT_RANGE, _LOGIT_RANGE)
    )
    t = np.exp(np.arange(-48, 3.1, 0.5))
    log_bases = np.log1p(np.expm1(-t) / (1 + np.exp(-logits))[:, None])
    counts, weights = np.exp(log_counts)[:, None], -0.5 * np.exp(-t)
    return np.array([np.expm1(counts * row) @ weights for row in log_bases])
