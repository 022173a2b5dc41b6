"""The spectrum of a large symmetric matrix, from a fixed number of products with it."""

from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats
from normbench.parallel import map_in_threads, multiply_matrices, split_range
from normbench.progress import track_step

_BLOCK_SIZE = 64
_BLOCK_ROWS = 512
_CONVERGED_RESIDUAL = 0.01  # relative to the distance from the mean eigenvalue
_MAX_SIMPLE_MULTIPLICITY = 2.5


class Spectrum(NamedTuple):
    """Stands for each of `values` repeated by its multiplicity, which need not be an integer."""

    values: Floats
    multiplicities: Floats


class RitzPairs(NamedTuple):
    values: Floats
    lanczos_vectors: Floats
    coefficients: Floats
    """The Ritz vectors are ``lanczos_vectors @ coefficients``."""
    spectrum: Spectrum


def estimate_spectrum(symmetric: Floats, excluded: Floats, step_count: int) -> RitzPairs:
    """Run block Lanczos on the orthogonal complement of the orthonormal columns of `excluded`.

    Converged Ritz values are eigenvalues. The others are the nodes of a Gauss quadrature for the
    rest of the spectrum, moved and scaled so that the sum of all values, and of their squares,
    are the exact traces. The start is fixed, so the result is a function of the matrix.

    Ubaru, Chen and Saad (2017), SIAM J Matrix Anal Appl 38:1075.
    """
    vectors, projection, remainder = _run_lanczos(symmetric, excluded, step_count)
    values, coefficients = np.linalg.eigh(projection, "U")
    dimension = len(symmetric) - excluded.shape[1]
    multiplicities = dimension * np.square(coefficients[:_BLOCK_SIZE]).mean(axis=0)
    residuals = np.linalg.norm(remainder @ coefficients[-_BLOCK_SIZE:], axis=0)
    trace, squares = _compute_traces(symmetric, excluded)
    is_converged = residuals < _CONVERGED_RESIDUAL * abs(values - trace / dimension)
    is_simple = is_converged & (multiplicities < _MAX_SIMPLE_MULTIPLICITY)
    # Only from either end: a node in a dense cluster may have a small residual too.
    is_exact = np.minimum.accumulate(is_simple) | np.minimum.accumulate(is_simple[::-1])[::-1]
    exact = values[is_exact]
    rest = _match_moments(
        Spectrum(values[~is_exact], multiplicities[~is_exact]),
        dimension - len(exact),
        trace - exact.sum(),
        squares - exact @ exact,
    )
    spectrum = Spectrum(values.copy(), np.ones(len(values)))
    spectrum.values[~is_exact], spectrum.multiplicities[~is_exact] = rest
    return RitzPairs(values, vectors, coefficients, spectrum)


def _run_lanczos(
    symmetric: Floats, excluded: Floats, step_count: int
) -> tuple[Floats, Floats, Floats]:
    """Return the vectors V, the upper triangle of V'AV, and the R factor of the next block."""
    offset, size = excluded.shape[1], step_count * _BLOCK_SIZE
    vectors = np.empty((len(symmetric), offset + size))
    vectors[:, :offset] = excluded
    projection = np.zeros((size, size))
    block = np.random.default_rng(0).standard_normal((len(symmetric), _BLOCK_SIZE))
    _subtract_projection(block, excluded)
    with track_step("Estimating eigenvalues", step_count) as add_progress:
        for step in split_range(size, _BLOCK_SIZE):
            # Beyond the matrix's rank a block is rounding error, which one pass leaves oblique.
            block = _orthonormalize(block)
            _subtract_projection(block, vectors[:, : offset + step.start])
            vectors[:, offset + step.start : offset + step.stop] = block = _orthonormalize(block)
            block = multiply_matrices(symmetric, block)
            products = _subtract_projection(block, vectors[:, : offset + step.stop])
            projection[: step.stop, step] = products[offset:]
            add_progress()
    return vectors[:, offset:], projection, np.linalg.qr(block)[1]


def _orthonormalize(block: Floats) -> Floats:
    """The Q factor, from a QR decomposition of each range of rows and one of their R factors."""
    parts = np.array_split(block, max(1, len(block) // _BLOCK_ROWS))
    factors = map_in_threads(np.linalg.qr, parts)
    rotations = np.split(np.linalg.qr(np.vstack([r for _, r in factors]))[0], len(parts))
    return np.vstack([q @ rotation for (q, _), rotation in zip(factors, rotations, strict=True)])


def _subtract_projection(block: Floats, basis: Floats) -> Floats:
    """Make `block` orthogonal to `basis`, in place, and return the coefficients."""
    ranges = split_range(len(block), 4 * _BLOCK_ROWS)
    coefficients = np.sum(map_in_threads(lambda rows: basis[rows].T @ block[rows], ranges), axis=0)
    block -= multiply_matrices(basis, coefficients)
    return coefficients


def _compute_traces(symmetric: Floats, excluded: Floats) -> tuple[float, float]:
    """The traces of ``PAP`` and of its square, where P projects off `excluded`."""
    products = multiply_matrices(symmetric, excluded)
    inner = excluded.T @ products
    ranges = split_range(len(symmetric), _BLOCK_ROWS)
    squares = sum(map_in_threads(lambda rows: np.vdot(symmetric[rows], symmetric[rows]), ranges))
    return (
        float(np.trace(symmetric) - np.trace(inner)),
        float(squares - 2 * np.vdot(products, products) + np.vdot(inner, inner)),
    )


def _match_moments(spectrum: Spectrum, count: int, total: float, squares: float) -> Spectrum:
    """Return the affine image with `count` values, that `total` and that sum of `squares`."""
    weights = spectrum.multiplicities / spectrum.multiplicities.sum()
    deviations, mean = spectrum.values - weights @ spectrum.values, total / count
    variance, target = weights @ deviations**2, max(squares / count - mean**2, 0.0)
    # A larger factor would come from the rounding of `squares`, where the rest is constant.
    scale = min(np.sqrt(target / variance), 2.0) if variance else 0.0
    return Spectrum(mean + scale * deviations, count * weights)
