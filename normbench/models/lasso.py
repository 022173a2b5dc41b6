"""L1-penalized regression, with the penalty selected by cross-validation."""

import numpy as np

from normbench.data.table import Floats
from normbench.models.base import Model, TrainingContext
from normbench.models.linear import FittedLinearModel, ScaledFeatures


class Lasso(Model):
    """L1-penalized logistic regression on `ScaledFeatures`. It ignores the studies.

    It minimizes mean log loss + penalty * sum(|b|). The penalty has the lowest held-out log loss
    in 5-fold cross-validation, grouped by subject, among those that select 5 or more taxa.
    Several classes are fitted one against the rest. A continuous outcome has half the squared
    error as its loss.

    >>> from normbench.models import find_model
    >>> values = np.random.default_rng(0).normal(size=(30, 60))
    >>> fitted = find_model("lasso").fit(TrainingContext(values[7] > 0, None, seed=0), values)
    >>> int(fitted.coefficients.argmax())
    7
    """

    name = "lasso"
    citation = (
        "Friedman et al. (2010), Journal of Statistical Software 33(1); "
        "Wirbel et al. (2021), Genome Biology 22:93"
    )
    complexity = 1

    @property
    def description(self) -> str:
        return (
            "L1-penalized regression on scaled values "
            "(penalty chosen by 5-fold cross-validation, grouped by subject)"
        )

    def fit(self, context: TrainingContext, values: Floats) -> FittedLinearModel:
        from normbench.models.lasso_solver import fit_cross_validated

        features = ScaledFeatures(context, values)
        fits = [fit_cross_validated(features.values, row, context) for row in context.outputs]
        coefficients, intercepts = map(np.array, zip(*fits, strict=True))
        return features.to_model(coefficients, intercepts)

    def compile_kernels(self, kind: str = "binary") -> None:
        self.fit(TrainingContext(np.array([False, True]), None, seed=0), np.array([[0.0, 1.0]]))
