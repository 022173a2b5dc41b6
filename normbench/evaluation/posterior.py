"""The posterior of the candidates' true gains, given their observed gains and a prior.

Observed gains are normal around the true ones. The prior is a mixture of multivariate normals,
under which any one candidate may also be an outlier. Without that, a single large gain among
many equal candidates would be shrunk away. Every component has a closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, stdtr, stdtrit

from normbench.data.table import Floats
from normbench.evaluation.comparison import Gains

OUTLIER_PROBABILITY = 0.05
_MIN_SD = 1e-6


@dataclass(frozen=True)
class NormalPrior:
    """One component of a prior of the gains."""

    mean: Floats
    covariance: Floats
    weight: float = 1.0


@dataclass(frozen=True)
class Posterior:
    """Each candidate's marginal posterior: a mixture of Student's t, components x candidates."""

    weights: Floats
    locations: Floats
    scales: Floats
    df: Floats

    @property
    def means(self) -> Floats:
        return (self.weights * self.locations).sum(axis=0)

    def compute_cdf(self, values: Floats | float) -> Floats:
        return (self.weights * stdtr(self.df, (values - self.locations) / self.scales)).sum(axis=0)

    def compute_quantiles(self, probability: float) -> Floats:
        """By bisection between the components' quantiles, for all candidates at once."""
        bounds = self.locations + self.scales * stdtrit(self.df, probability)
        low, high = bounds.min(axis=0), bounds.max(axis=0)
        for _ in range(20):
            middle = (low + high) / 2
            is_below = self.compute_cdf(middle) < probability
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return (low + high) / 2


def make_exchangeable_prior(gains: Gains) -> list[NormalPrior]:
    """Gains are normal around a common mean. That mean and their sd have flat priors.

    The more two candidates' predictions differ, the more their effects can, so the prior also has
    the covariance of the sampling errors. Without it, a few near copies of the baseline would
    imply that no candidate differs from it.
    """
    count, error = len(gains.labels), max(np.median(gains.errors), _MIN_SD)
    largest = max(error, np.abs(gains.values).max())
    common = np.full((count, count), (30 * largest) ** 2) + gains.covariance
    sds = np.geomspace(max(error / 10, largest / 1000), 2 * largest, 16)
    # The grid is logarithmic, so a flat prior weighs each point by its sd.
    return [NormalPrior(np.zeros(count), common + sd**2 * np.eye(count), sd) for sd in sds]


def compute_posterior(gains: Gains, prior: Sequence[NormalPrior]) -> Posterior:
    outlier_sd = max(4 * np.median(gains.errors), np.abs(gains.values).max(), _MIN_SD)
    components = [_update_component(gains, part, outlier_sd**2) for part in prior]
    log_weights, locations, variances = np.concatenate(components, axis=1)
    scales = np.sqrt(np.maximum(variances, _MIN_SD**2))
    return Posterior(softmax(log_weights, axis=0), locations, scales, gains.df)


def _update_component(gains: Gains, prior: NormalPrior, outlier_variance: float) -> Floats:
    """Log weights, means and variances: 3 x (ordinary, outlier) x candidates.

    An outlier adds `outlier_variance` to one candidate's prior variance: a rank-one update.
    """
    noise, residuals = gains.covariance, gains.values - prior.mean
    total = prior.covariance + noise
    precision = np.linalg.inv(total)
    score, shrinkage = precision @ residuals, noise @ precision
    log_weight = np.log(prior.weight) - (np.linalg.slogdet(total)[1] + residuals @ score) / 2
    mean, variance = gains.values - noise @ score, np.diag(noise - shrinkage @ noise)

    inflation = 1 + outlier_variance * np.diag(precision)
    step, leverage = outlier_variance / inflation, np.diag(shrinkage)
    log_odds = np.log(OUTLIER_PROBABILITY / (1 - OUTLIER_PROBABILITY))
    log_odds += (step * score**2 - np.log(inflation)) / 2
    return np.array(
        [
            [np.full(len(mean), log_weight), log_weight + log_odds],
            [mean, mean + step * leverage * score],
            [variance, variance + step * leverage**2],
        ]
    )
