"""The linear algebra of adjusting for covariates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.data.table import Floats, Indices
from normbench.errors import NotApplicable

Variable = NDArray[Any] | Sequence[Any]
"""One value per sample: numbers are a continuous variable, anything else names groups."""


def is_continuous(variable: Variable) -> bool:
    return np.asarray(variable).dtype.kind in "iuf"


def encode_groups(labels: Variable) -> Indices:
    """Each label's position among the distinct labels, sorted."""
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def make_design_columns(variable: Variable) -> Floats:
    """Samples x columns: a continuous variable as it is, groups as one indicator each.

    >>> make_design_columns(["b", "a", "b"]).tolist()
    [[0.0, 1.0], [1.0, 0.0], [0.0, 1.0]]
    """
    if is_continuous(variable):
        return np.asarray(variable, dtype=np.float64).reshape(len(variable), -1)
    codes = encode_groups(variable)
    return np.eye(codes.max() + 1)[codes]


def compute_basis(samples: int, *columns: Floats | None) -> Floats:
    """A basis of the intercept (its first vector) and these columns, less redundant ones."""
    intercept = np.full((samples, 1), samples**-0.5)
    joined = np.column_stack([intercept, *(block for block in columns if block is not None)])
    varying = joined[:, has_variation(joined.T)]
    centred = varying - varying.mean(axis=0)
    vectors, sizes, _ = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), False)
    return np.hstack([intercept, vectors[:, sizes > 1e-7]])


def compute_residuals(rows: Floats, basis: Floats) -> Floats:
    """The least-squares residuals of a vector, or of each row, on an orthonormal basis."""
    return rows - (rows @ basis) @ basis.T


def has_variation(rows: Floats) -> NDArray[np.bool_]:
    """Which rows differ by more than rounding, which a spike-in scaled by itself does not."""
    highest, lowest = rows.max(axis=-1), rows.min(axis=-1)
    return highest - lowest > 1e-13 * np.maximum(highest, -lowest)


def compute_squared_norms(rows: Floats) -> Floats:
    return np.einsum("...i,...i->...", rows, rows)


class NuisanceModel:
    """Covariates and an intercept per block.

    The block intercepts are absorbed by centring, so thousands of pairs need no indicators.
    """

    def __init__(
        self, size: int, covariates: Floats | None = None, blocks: Indices | None = None
    ) -> None:
        self._blocks = np.zeros(size, dtype=np.intp) if blocks is None else blocks
        self._order, self._sizes = np.argsort(self._blocks), np.bincount(self._blocks)
        self.basis: Floats = np.empty((size, 0))
        """Orthonormal, of the covariates' variation within blocks."""
        if covariates is not None:
            centred = self.centre_rows(covariates.T)
            varies = compute_squared_norms(centred) > 1e-20 * compute_squared_norms(covariates.T)
            self.basis = compute_basis(size, centred[varies].T)[:, 1:]
        self.rank = len(self._sizes) + self.basis.shape[1]
        self.block_leverages: Floats = 1 / self._sizes[self._blocks]

    def centre_rows(self, rows: Floats) -> Floats:
        if len(self._sizes) == 1:
            return rows - rows.mean(axis=-1, keepdims=True)
        starts = np.cumsum(self._sizes) - self._sizes
        means = np.add.reduceat(rows.take(self._order, axis=-1), starts, axis=-1) / self._sizes
        return rows - means.take(self._blocks, axis=-1)

    def compute_residuals(self, rows: Floats) -> Floats:
        centred = self.centre_rows(rows)
        return compute_residuals(centred, self.basis) if self.basis.size else centred


class LinearModel:
    """Least squares of many rows on an outcome, given covariates and an intercept per block.

    >>> model = LinearModel(np.array([0.0, 1, 0, 1, 0, 1]), blocks=np.array([0, 0, 1, 1, 2, 2]))
    >>> coefficients, errors = model.fit_rows(np.array([[0.0, 1, 5, 7, 9, 12]]))
    >>> coefficients.round(3).item(), errors.round(3).item(), model.degrees_of_freedom
    (2.0, 0.577, 2)
    """

    def __init__(
        self, outcome: Floats, covariates: Floats | None = None, blocks: Indices | None = None
    ) -> None:
        size = len(outcome)
        self._nuisance = nuisance = NuisanceModel(size, covariates, blocks)
        residuals = nuisance.compute_residuals(outcome)
        norm = residuals @ residuals
        if not has_variation(outcome) or norm <= 1e-14 * size * outcome.var():
            raise NotApplicable(
                "the outcome does not vary within the studies and batches, given the covariates, "
                "so its effect cannot be told apart from theirs."
            )
        self._basis = np.column_stack([nuisance.basis, residuals / np.sqrt(norm)])
        self.degrees_of_freedom = size - nuisance.rank - 1
        if self.degrees_of_freedom < 1:
            raise NotApplicable(f"{size} samples are too few for a linear model with these terms.")
        self.weights: Floats = residuals / norm
        """A row's coefficient is its inner product with these."""
        remainder = 1 - nuisance.block_leverages - compute_squared_norms(self._basis)
        hc2 = self.weights**2 / np.where(remainder > 1e-10, remainder, np.inf)
        classical = np.full(size, 1 / (norm * self.degrees_of_freedom))
        self._variance_weights = np.column_stack([hc2, classical])

    def fit_rows(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return each row's coefficient, and the larger of its HC2 and classical standard errors.

        Both are NaN for a row that the blocks and covariates explain entirely.
        """
        centred = self._nuisance.centre_rows(rows)
        coefficients = centred @ self.weights
        squares = np.square(compute_residuals(centred, self._basis))
        errors = np.sqrt((squares @ self._variance_weights).max(axis=1))
        rounding = 1e-13 * np.sqrt(compute_squared_norms(rows) * (self.weights @ self.weights))
        coefficients[np.maximum(abs(coefficients), errors) <= rounding] = np.nan
        return coefficients, np.where(np.isnan(coefficients), np.nan, errors)
