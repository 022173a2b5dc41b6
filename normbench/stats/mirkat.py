"""The microbiome regression-based kernel association test."""

from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.errors import NotApplicable
from normbench.parallel import map_in_threads, multiply_matrices, split_range
from normbench.stats.linear import (
    NuisanceModel,
    Variable,
    compute_basis,
    compute_residuals,
    compute_squared_norms,
    encode_groups,
)
from normbench.stats.permutations import compute_quadratic_forms, sum_over_permutations
from normbench.stats.spectrum import Spectrum, estimate_spectrum
from normbench.stats.weighted_chi2 import weighted_chi2_sf

_MAX_EXACT_SAMPLES = 2000  # an eigendecomposition takes cubic time
_KERNEL_STEPS, _SPECTRUM_STEPS = 16, 6  # of block Lanczos
_BLOCK_ROWS = 256
_NEGLIGIBLE = 1e-10  # of a kernel with trace 1
_NO_RESIDUALS_MESSAGE = (
    "MiRKAT has nothing to test: the outcome is constant, or the covariates predict it perfectly."
)


class MirkatResult(NamedTuple):
    statistic: float
    """``r'Kr / r'r``, with r the outcome's residuals and K the kernel scaled to trace 1."""
    p_value: float


def make_kernel(centred: Floats, is_euclidean: bool = False) -> Floats:
    """Overwrite the centred matrix G with the kernel: G without its negative eigenvalues.

    A Euclidean distance has none. The kernel is scaled to trace 1.
    """
    if not is_euclidean and len(centred) > _MAX_EXACT_SAMPLES:
        _remove_negative_part(centred)
    elif not is_euclidean:
        eigenvalues, vectors = np.linalg.eigh(centred)
        root = vectors[:, eigenvalues > 0] * np.sqrt(eigenvalues[eigenvalues > 0])
        np.matmul(root, root.T, out=centred)
    centred /= np.trace(centred)
    return centred


def _remove_negative_part(centred: Floats) -> None:
    """Set the negative Ritz values to 0, and add the remaining negative ones' mean elsewhere.

    The result does not depend on the outcome, so its test is exact although the kernel is not.
    """
    size = len(centred)
    ritz = estimate_spectrum(centred, compute_basis(size), _KERNEL_STEPS)
    corrections = np.maximum(-ritz.values, 0)
    total = ritz.spectrum.multiplicities @ np.maximum(-ritz.spectrum.values, 0)
    mean = (total - corrections.sum()) / (size - 1 - len(corrections))
    inner = (ritz.coefficients * (corrections - mean)) @ ritz.coefficients.T
    vectors = ritz.lanczos_vectors

    def update_rows(rows: slice) -> None:
        """Update the lower triangle, and mirror it."""
        centred[rows, : rows.stop] += vectors[rows] @ inner @ vectors[: rows.stop].T - mean / size
        centred[: rows.start, rows] = centred[rows, : rows.start].T

    map_in_threads(update_rows, split_range(size, _BLOCK_ROWS)[::-1], "Making MiRKAT's kernel")
    centred[np.diag_indices(size)] += mean


def run_mirkat(
    kernel: Floats, y: Variable, covariates: Floats | None = None, binary: bool = False
) -> MirkatResult:
    """Test whether similar samples have similar outcomes, given covariates (samples x columns).

    `kernel` is the K of `make_kernel`, and is overwritten if `binary`. The score ``r'Kr``
    uses the residuals r of a linear regression of y on the covariates or, if `binary`, of a
    logistic one. Its p-value is the small-sample one of the MiRKAT package, a tail of a weighted
    sum of chi-squares, which R evaluates by Davies' method.

    Zhao et al. (2015), Am J Hum Genet 96:797; Chen et al. (2016), Genet Epidemiol 40:5.

    >>> from normbench.stats.distances import centre_distances
    >>> line = np.arange(6.0)  # in one dimension this is the test of Pearson's r
    >>> kernel = make_kernel(centre_distances(abs(line - line[:, None])))
    >>> round(run_mirkat(kernel, [1, 3, 2, 5, 4, 6]).p_value, 4)
    0.0188
    """
    residuals, deviations = _fit_null_model(y, NuisanceModel(len(kernel), covariates), binary)
    basis = compute_basis(len(kernel), covariates)
    score = residuals @ multiply_matrices(kernel, residuals)
    if binary:
        basis = np.linalg.qr(deviations[:, None] * basis)[0]
        kernel *= deviations
        kernel *= deviations[:, None]
    eigenvalues, multiplicities = _compute_projected_spectrum(kernel, basis)
    weights = eigenvalues - score / (len(residuals) if binary else residuals @ residuals)
    is_kept = abs(weights) >= _NEGLIGIBLE
    p_value = weighted_chi2_sf(weights[is_kept], multiplicities[is_kept])
    return MirkatResult(float(score / (residuals @ residuals)), p_value)


def run_permutation_mirkat(
    kernel: Floats,
    y: Variable,
    permutations: int,
    rng: np.random.Generator,
    covariates: Floats | None = None,
    binary: bool = False,
    strata: Variable | None = None,
) -> MirkatResult:
    """`run_mirkat` with a p-value from permuting the residuals, for few samples or paired ones.

    Each permutation is adjusted for the covariates again (Freedman and Lane, 1983), and a tie
    counts one half. `strata` are covariates too, and samples are permuted within them; the
    null model is then linear.
    """
    blocks = None if strata is None else encode_groups(strata)
    nuisance = NuisanceModel(len(kernel), covariates, blocks)
    residuals, _ = _fit_null_model(y, nuisance, binary and strata is None)
    observed = residuals @ multiply_matrices(kernel, residuals) / (residuals @ residuals)

    def count_exceedances(orders: Indices) -> float:
        shuffled = nuisance.compute_residuals(residuals[orders])
        scores = compute_quadratic_forms(kernel, shuffled)
        excess = scores - observed * compute_squared_norms(shuffled)
        return np.where(abs(excess) < 1e-12 * (residuals @ residuals), 0.5, excess > 0).sum()

    exceedance_count = sum_over_permutations(
        count_exceedances, len(kernel), permutations, rng, strata, "MiRKAT"
    )
    return MirkatResult(float(observed), float(1 + exceedance_count) / (1 + permutations))


def _compute_projected_spectrum(kernel: Floats, basis: Floats) -> Spectrum:
    """The eigenvalues of ``PKP``, less the k zeros from P, which projects off the k vectors."""
    if len(kernel) - basis.shape[1] >= _MAX_EXACT_SAMPLES:
        return estimate_spectrum(kernel, basis, _SPECTRUM_STEPS).spectrum
    projected = compute_residuals(compute_residuals(kernel, basis).T, basis)
    eigenvalues = np.asarray(np.linalg.eigvalsh(projected), dtype=np.float64)
    eigenvalues = eigenvalues[np.argsort(abs(eigenvalues))[basis.shape[1] :]]
    return Spectrum(eigenvalues, np.ones(len(eigenvalues)))


def _fit_null_model(y: Variable, nuisance: NuisanceModel, binary: bool) -> tuple[Floats, Floats]:
    """The outcome's residuals without the microbiome, and their relative standard deviations."""
    if len(y) - nuisance.rank < 2:
        raise NotApplicable("MiRKAT needs at least two more samples than it has covariate terms.")
    outcome = np.asarray(encode_groups(y) if binary else y, dtype=np.float64)
    centred = outcome - outcome.mean()
    residuals = nuisance.compute_residuals(centred)
    if residuals @ residuals <= 1e-20 * (centred @ centred):
        raise NotApplicable(_NO_RESIDUALS_MESSAGE)
    if not binary:
        return residuals, np.ones(len(residuals))
    if outcome.max() > 1:
        raise NotApplicable("the binary form of MiRKAT needs an outcome with two values.")
    fitted = _fit_logistic_regression(outcome, compute_basis(len(outcome), nuisance.basis))
    return outcome - fitted, np.sqrt(fitted * (1 - fitted))


def _fit_logistic_regression(outcome: Floats, basis: Floats) -> Floats:
    """Fitted probabilities by Newton's method, which diverges if the groups are separable."""
    logits = np.zeros(len(outcome))
    for _ in range(25):
        fitted = (1 + np.tanh(logits / 2)) / 2
        information = (basis.T * (fitted * (1 - fitted))) @ basis
        step = basis @ np.linalg.lstsq(information, basis.T @ (outcome - fitted))[0]
        if abs(step).max() < 1e-9 and abs(outcome - fitted).max() > 1e-6:
            return fitted
        logits += step
    raise NotApplicable(
        "MiRKAT cannot adjust for these covariates: they separate the two groups, as when all "
        "samples of one level are cases.\nExclude that covariate, or those samples."
    )
