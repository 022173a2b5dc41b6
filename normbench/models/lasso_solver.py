"""The lasso's regularization path, by coordinate descent (Friedman et al. 2010)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Mask
from normbench.models.base import TrainingContext
from normbench.models.resampling import make_folds
from normbench.parallel import map_in_threads

_FOLD_COUNT = 5
_MIN_SELECTED_TAXA = 5  # as in SIAMCAT; an empty model would give every sample the same score
_RELATIVE_PENALTIES = np.geomspace(1, 0.01, 41)[1:]
_MAX_STEPS_WITHOUT_IMPROVEMENT = 5
_TOLERANCE = 1e-7  # of the decrease in mean loss from one coordinate's update
_MAX_NEWTON_STEPS, _MAX_SWEEPS = 25, 1000


class LassoPath:
    """The solution for the `training` samples, warm-started from one penalty to the next."""

    def __init__(
        self, features: Floats, targets: Floats, training: Mask, is_logistic: bool
    ) -> None:
        self._features, self._targets = features, targets.astype(np.float64)
        self._is_logistic = is_logistic
        self._weights = training / training.sum()
        self.coefficients = np.zeros(len(features))
        mean = self._weights @ self._targets
        self.intercept = float(logit(np.clip(mean, 1e-6, 1 - 1e-6)) if is_logistic else mean)
        self.logits = np.full(len(targets), self.intercept)
        """The linear predictor of all samples, including the held-out ones."""
        self.gradients = self._compute_gradients()

    def solve_at(self, penalty: float) -> None:
        """Optimize the active taxa, adding those that violate the optimality conditions."""
        is_active = (self.coefficients != 0) | (self.gradients > penalty)
        while True:
            problem = (
                self._features,
                self._targets,
                self._is_logistic,
                self._weights,
                np.flatnonzero(is_active),
            )
            self.intercept += _descend_coordinates(
                *problem, penalty, self.coefficients, self.logits
            )
            self.gradients = self._compute_gradients()
            violations = ~is_active & (self.gradients > penalty)
            if not violations.any():
                return
            is_active |= violations

    def _compute_gradients(self) -> Floats:
        residuals = self._targets - (expit(self.logits) if self._is_logistic else self.logits)
        return np.abs(self._features @ (self._weights * residuals))

    def compute_losses(self) -> Floats:
        if self._is_logistic:
            return np.logaddexp(0, (1 - 2 * self._targets) * self.logits)
        return (self._targets - self.logits) ** 2


def fit_cross_validated(
    features: Floats, targets: Floats, context: TrainingContext
) -> tuple[Floats, float]:
    """The coefficients and intercept at the penalty with the lowest held-out loss."""
    scale = 1.0 if context.class_count else targets.std() or 1.0  # the tolerances are absolute
    coefficients, intercept = _select_penalty(features, targets / scale, context)
    return scale * coefficients, scale * intercept


def _select_penalty(
    features: Floats, targets: Floats, context: TrainingContext
) -> tuple[Floats, float]:
    make_path = partial(LassoPath, features, targets, is_logistic=context.class_count > 0)
    path = make_path(np.ones(len(targets), bool))
    best = path.coefficients.copy(), path.intercept
    max_penalty = path.gradients.max(initial=0)
    if max_penalty < 1e-12:  # no taxon is correlated with the outcome
        return best
    folds = make_folds(context.subjects, targets, context.seed, _FOLD_COUNT)
    folds = [test for test in folds if not test.all()]
    fold_paths = [make_path(~test) for test in folds]
    min_selected = min(_MIN_SELECTED_TAXA, len(features) // 2)
    best_loss, best_step = np.inf, 0
    for step, penalty in enumerate(max_penalty * _RELATIVE_PENALTIES):
        map_in_threads(partial(LassoPath.solve_at, penalty=penalty), [path, *fold_paths])
        loss = sum(
            item.compute_losses()[test].sum() for test, item in zip(folds, fold_paths, strict=True)
        )
        if loss < best_loss or np.count_nonzero(best[0]) < min_selected:
            best, best_loss, best_step = (path.coefficients.copy(), path.intercept), loss, step
        elif step - best_step >= _MAX_STEPS_WITHOUT_IMPROVEMENT:
            break
    return best


@compile_kernel(fastmath={"reassoc", "contract"})
def _descend_coordinates(
    features: Any,
    targets: Any,
    is_logistic: bool,
    sample_weights: Any,
    active: Any,
    penalty: float,
    coefficients: Any,
    logits: Any,
) -> float:
    """Update `coefficients` and `logits` by proximal Newton steps; return the intercept change."""
    sample_count, intercept_change = len(targets), 0.0
    weights, residuals = np.empty(sample_count), np.empty(sample_count)
    curvatures = np.empty(len(active))
    for _ in range(_MAX_NEWTON_STEPS):
        total_weight = 0.0
        for sample in range(sample_count):
            mean = 1 / (1 + np.exp(-logits[sample])) if is_logistic else logits[sample]
            variance = max(mean * (1 - mean), 1e-5) if is_logistic else 1.0
            weights[sample] = sample_weights[sample] * variance
            residuals[sample] = sample_weights[sample] * (targets[sample] - mean)
            total_weight += weights[sample]
        for index in range(len(active)):
            row, curvature = features[active[index]], 1e-12
            for sample in range(sample_count):
                curvature += weights[sample] * row[sample] * row[sample]
            curvatures[index] = curvature
        for sweep in range(_MAX_SWEEPS):  # noqa: B007  (read after the loop)
            change = 0.0
            for sample in range(sample_count):
                change += residuals[sample] / total_weight
            for sample in range(sample_count):
                residuals[sample] -= change * weights[sample]
                logits[sample] += change
            intercept_change += change
            max_decrease = total_weight * change * change
            for index in range(len(active)):
                taxon, curvature = active[index], curvatures[index]
                row, target = features[taxon], curvature * coefficients[taxon]
                for sample in range(sample_count):
                    target += row[sample] * residuals[sample]
                updated = (target - min(max(target, -penalty), penalty)) / curvature
                change, coefficients[taxon] = updated - coefficients[taxon], updated
                if change != 0:
                    for sample in range(sample_count):
                        residuals[sample] -= change * weights[sample] * row[sample]
                        logits[sample] += change * row[sample]
                    max_decrease = max(max_decrease, curvature * change * change)
            if max_decrease < _TOLERANCE:
                break
        if sweep == 0:
            break
    return intercept_change
