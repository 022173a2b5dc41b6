"""Ordinary least squares of every taxon on one outcome, adjusted for covariates."""

import numpy as np

from normbench.data.table import Floats
from normbench.errors import NotApplicable
from normbench.stats.linear import compute_residuals, compute_squared_norms


class Regression:
    """The decomposition of a model matrix whose first columns are intercept and outcome."""

    def __init__(self, matrix: Floats) -> None:
        norms = np.linalg.norm(matrix, axis=0)
        self.degrees_of_freedom = len(matrix) - matrix.shape[1]
        self.basis, triangle = np.linalg.qr(matrix / np.maximum(norms, 1e-300))
        if self.degrees_of_freedom < 1 or abs(triangle.diagonal()).min() < 1e-9:
            raise NotApplicable(
                "the outcome must vary beyond what the covariates and studies explain, "
                "with more samples than terms."
            )
        self.contrasts = np.linalg.solve(triangle, self.basis.T) / norms[:, None]
        """`contrasts @ row` are a row's coefficients."""
        self.contrast = self.contrasts[1]
        self.variance_factor = compute_squared_norms(self.contrast) / self.degrees_of_freedom
        """The variance of the outcome's coefficient per unit of the residual sum of squares."""

    def compute_residuals(self, rows: Floats) -> Floats:
        return compute_residuals(rows, self.basis)
