"""ConQuR's two forms. Batches are numbered from 0, which is the reference."""

import math
from collections.abc import Sequence

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Indices, Mask
from normbench.methods.batch.quantile_regression import fit_quantile_regression
from normbench.parallel import map_in_threads

Variable = Indices | Floats
"""A factor's level numbers, from 0, or a numeric covariate's values."""

EPSILON = np.finfo(np.float64).eps
# Not k / 200: that rounds differently, and R picks order statistics by ceil(n * level).
LEVELS = np.minimum(0.005 + np.arange(199) * 0.005, 0.995)


def match_marginal(counts: Floats, batches: Indices) -> Floats:
    """Move each taxon's quantiles in every other batch onto those in the reference batch."""
    matched = counts.copy()
    target = compute_quantile_curves(counts.compress(batches == 0, axis=1))

    def match_columns(batch: int) -> None:
        matched[:, batches == batch] = match_batch(counts.compress(batches == batch, 1), target)

    map_in_threads(match_columns, np.unique(batches[batches > 0]), "Matching quantiles")
    return matched


def match_batch(counts: Floats, target: Floats) -> Floats:
    matched, source = counts.copy(), compute_quantile_curves(counts)
    match_rows(matched, source, target.reshape(source.shape))  # the kernel checks no bounds
    return matched


def compute_quantile_curves(counts: Floats) -> Floats:
    positions = np.ceil(counts.shape[1] * LEVELS).astype(np.intp) - 1
    return np.sort(counts, axis=1).take(positions, axis=1)


def match_conditional(
    counts: Floats,
    batches: Indices,
    covariates: Sequence[Variable],
    jitter: Floats,
    interpolate: bool,
) -> tuple[Floats, Mask]:
    """Move each count from its own fitted quantile curve to the one without its batch's effect.

    `jitter` holds a number from 0 to 1 per cell. The design must have full rank. The mask
    marks the taxa that could be fitted; the others are unchanged.
    """
    design = _Design([*covariates, batches])
    ramp = counts.shape[1] ** -0.4999 if interpolate else 0.0
    matched, is_fitted = counts.copy(), (counts > 0).sum(axis=1) > 1

    def match_taxon(taxon: int) -> None:
        positive = counts[taxon] > 0
        columns, parameters = design.select_columns(positive)
        fitted = design.own[positive][:, columns]
        if parameters == 1:
            matched[taxon] = match_marginal(counts[[taxon]], batches)[0]
        elif parameters < len(fitted) and np.linalg.matrix_rank(fitted) == len(columns):
            response = (counts[taxon] + jitter[taxon])[positive]
            quantiles = (
                design.both[:, :, columns] @ fit_quantile_regression(fitted, response, LEVELS).T
            )
            presence = _to_probability(design.both @ _fit_logistic_regression(design.own, positive))
            match_samples(matched[taxon], quantiles, presence, ramp, np.empty((2, len(LEVELS))))
        else:
            is_fitted[taxon] = False

    map_in_threads(match_taxon, np.flatnonzero(is_fitted).tolist(), "Fitting quantile regressions")
    return matched, is_fitted


class _Design:
    """An intercept, then each variable's columns. The last variable is the batch."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        blocks = [np.ones((len(variables[0]), 1)), *map(_encode_variable, variables)]
        self.starts = np.cumsum([block.shape[1] for block in blocks])[:-1]
        self.own = np.hstack(blocks)
        self.both = np.stack([self.own, self.own])
        self.both[1, :, self.starts[-1] :] = 0  # the corrected rows

    def select_columns(self, positive: Mask) -> tuple[list[int], int]:
        """The columns that these samples can estimate, and how many parameters ConQuR counts."""
        columns, parameters = [0], 1
        for start, variable in zip(self.starts, self.variables, strict=True):
            if variable.dtype.kind == "f":
                columns.append(start)
                parameters += 1
            elif len(seen := np.unique(variable[positive])) > 1:
                columns.extend(start + seen[1:] - 1)  # the first level seen is the baseline
                parameters += int(variable.max())
        return columns, parameters


def _encode_variable(variable: Variable) -> Floats:
    if variable.dtype.kind == "f":  # standardizing changes no fitted value, and helps the solvers
        return ((variable - variable.mean()) / variable.std())[:, None]
    return (variable[:, None] == np.arange(1, variable.max() + 1)).astype(np.float64)


def _to_probability(log_odds: Floats) -> Floats:
    return np.clip(1 / (1 + np.exp(-np.maximum(log_odds, -50))), EPSILON, 1 - EPSILON)


def _fit_logistic_regression(design: Floats, outcome: Mask) -> Floats:
    """Reweighted least squares that stops where R's glm does, which matters under separation."""
    log_odds = np.where(outcome, 1.0, -1.0) * np.log(3)
    probability, deviance = _to_probability(log_odds), -2 * len(outcome) * np.log(0.75)
    for _ in range(25):
        root = np.sqrt(probability * (1 - probability))
        working = root * log_odds + (outcome - probability) / root
        coefficients = np.linalg.lstsq(design * root[:, None], working)[0]
        log_odds = design @ coefficients
        probability, previous = _to_probability(log_odds), deviance
        deviance = -2 * np.log(np.where(outcome, probability, 1 - probability)).sum()
        if abs(deviance - previous) < 1e-8 * (deviance + 0.1):
            break
    return coefficients


@compile_kernel(fastmath={"reassoc"})
def _match_count(count: float, source: Floats, target: Floats) -> float:
    """The target curve's value where the source curve, which need not ascend, has this count."""
    total, hits, last_below = 0.0, 0, 0
    for k in range(len(source)):
        equal = source[k] == count
        total += target[k] if equal else 0.0
        hits += equal
        last_below = max(last_below, k if source[k] < count else 0)
    matched = np.rint(total / hits) if hits else target[last_below]
    return matched if matched > 0 else 0.0


@compile_kernel()
def match_rows(counts: Floats, sources: Floats, targets: Floats) -> None:
    """Move each row of counts, in place, from its source curve to its target curve."""
    for taxon in range(len(counts)):
        source, target = sources[taxon], targets[taxon]
        for_zero = _match_count(0.0, source, target)
        for j in range(counts.shape[1]):
            count = counts[taxon, j]
            counts[taxon, j] = _match_count(count, source, target) if count else for_zero


@compile_kernel()
def _find_nearest_level(level: float) -> int:
    return min(max(math.ceil(level * 200 - 1.5), 0), len(LEVELS) - 1)


@compile_kernel()
def _fill_curve(curve: Floats, quantiles: Floats, presence: float, ramp: float) -> None:
    """Zeros, then a linear ramp of the given width, then the positive counts' quantiles."""
    absence = 1 - presence
    for k in range(len(LEVELS)):
        above = LEVELS[k] - 1 + presence
        if ramp >= presence or LEVELS[k] < absence or (ramp == 0 and LEVELS[k] == absence):
            curve[k] = 0.0
        elif LEVELS[k] <= absence + ramp:
            curve[k] = np.ceil(quantiles[_find_nearest_level(ramp / presence)] * above / ramp - 1)
        else:
            curve[k] = np.ceil(quantiles[_find_nearest_level(above / presence)] - 1)


@compile_kernel()
def match_samples(
    counts: Floats, quantiles: Floats, presence: Floats, ramp: float, curves: Floats
) -> None:
    """Move one taxon's counts, in place, each from its own curve to its corrected curve.

    The first axis of `quantiles`, `presence` and the scratch `curves` is (own, corrected).
    """
    for j in range(len(counts)):
        for side in range(2):
            _fill_curve(curves[side], quantiles[side, j], presence[side, j], ramp)
        counts[j] = _match_count(counts[j], curves[0], curves[1])
