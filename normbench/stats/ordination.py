"""Principal coordinates analysis."""

from functools import partial

import numpy as np

from normbench.data.table import Floats
from normbench.parallel import multiply_matrices
from normbench.progress import track_step

_MAX_DENSE_SAMPLES = 500  # beyond this, iterating for a few axes is faster than a full reduction


def compute_pcoa(centred: Floats, axes: int = 2) -> tuple[Floats, Floats]:
    """Classical scaling: coordinates (samples x axes) and each axis's proportion of the variance.

    Axis a is the a-th eigenvector of the centred matrix G times the root of its eigenvalue. Its
    proportion is that eigenvalue over ``tr(G)``, the sum of all, negative ones included. An axis
    without a positive eigenvalue is zero. Each axis points towards its most extreme sample.

    Gower (1966), Biometrika 53:325.

    >>> from normbench.stats.distances import centre_distances
    >>> line = np.array([0.0, 1.0, 5.0])
    >>> coordinates, proportions = compute_pcoa(centre_distances(abs(line - line[:, None])), axes=1)
    >>> coordinates.round(6).ravel().tolist(), proportions.round(6).tolist()
    ([-2.0, -1.0, 3.0], [1.0])
    """
    axis_count = min(axes, len(centred))
    eigenvalues, vectors = np.zeros(axes), np.zeros((len(centred), axes))
    eigenvalues[:axis_count], vectors[:, :axis_count] = _compute_top_eigenpairs(centred, axis_count)
    eigenvalues[eigenvalues < 1e-12 * eigenvalues[0]] = 0
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(axes)])
    return vectors * np.sqrt(eigenvalues), eigenvalues / np.trace(centred)


def _compute_top_eigenpairs(symmetric: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, in descending order, and their vectors."""
    size = len(symmetric)
    if size > _MAX_DENSE_SAMPLES and count < size // 10:
        from scipy.sparse.linalg import LinearOperator, eigsh

        start = np.random.default_rng(0).standard_normal(size)
        operator = LinearOperator(
            symmetric.shape, partial(multiply_matrices, symmetric), dtype=float
        )
        with track_step("Computing principal coordinates"):
            eigenvalues, vectors = eigsh(operator, k=count, which="LA", v0=start, tol=1e-12)
    else:
        eigenvalues, vectors = np.linalg.eigh(symmetric)
    order = np.argsort(-eigenvalues)[:count]
    return eigenvalues[order], vectors[:, order]
