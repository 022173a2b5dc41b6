"""PLSDA-batch: removing the latent components that discriminate the batches."""

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.errors import NotApplicable
from normbench.methods.transforms.logs import compute_pseudo_count
from normbench.pipeline.base import ABUNDANCES, ANYTHING, BatchMethod, Model
from normbench.pipeline.data import MethodInput

_NEGLIGIBLE = 1e-9


class PlsdaBatch(BatchMethod):
    """PLSDA-batch: subtract the partial least squares components that separate the batches.

    Abundances first become centred log-ratios of c + 1 (if they are not integers, of c plus 0.65
    times the smallest positive c); logs are used as they are. With Z the standardized values, each
    loading a of Z against the batch indicators removes t (t'Z) / (t't), where t = Z a. The loadings
    are found after the components of one categorical covariate have been removed.

    `components` and `covariate_components` default to the number of levels minus 1.
    `balance=false` weights the samples, for batches with unequal group proportions. The package has
    no frozen form; ours removes the training components from each new sample.

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[0, 0, 8, 8], [8, 8, 0, 0]]
    >>> np.abs(normalize_array("plsda_batch", counts, batches="aabb")).round(9).max().item()
    0.0
    """

    name = "plsda_batch"
    citation = "Wang and Lê Cao (2023), Briefings in Bioinformatics 24:bbac622"
    complexity = 4
    takes = ANYTHING
    gives = "log"
    uses_covariates = True

    components: int | None = None
    covariate_components: int | None = None
    balance: bool = True

    def __post_init__(self) -> None:
        for key in ("components", "covariate_components"):
            if (count := getattr(self, key)) is not None and count < 1:
                raise ValueError(f"{key} must be at least 1, not {count}.")

    def normalize(self, data: MethodInput) -> Floats:
        return self.fit_transform(data)[1]

    def fit_transform(self, data: MethodInput) -> tuple[Model, Floats]:
        is_integer = data.scale == "counts" and (data.values.take(data.support) % 1 == 0).all()
        offset = 1.0 if is_integer else compute_pseudo_count(data)
        groups = self.encode_groups(data)
        weights = self._compute_weights(data, groups)
        values = _to_log_ratios(data, offset)
        usable = _find_variable_taxa(values)
        self.report_uncorrected(data, ~usable, "they are nearly constant")
        scores = values * weights
        mean, sd = scores.mean(axis=1, keepdims=True), scores.std(axis=1, keepdims=True)
        scores -= mean
        scores *= np.divide(1, sd, out=np.zeros_like(sd), where=usable[:, None] & (sd > 0))
        residuals = _fit_pls(scores, groups, weights, self.covariate_components)[1]
        loadings = _fit_pls(residuals, data.batches.codes, weights, self.components)[0]
        projections, effects = np.zeros((2, len(loadings), len(values)))
        for index, loading in enumerate(loadings):
            component = loading @ scores
            if (norm := component @ component) > _NEGLIGIBLE:
                slopes = scores @ component / norm
                scores -= np.outer(slopes, component)
                # In the units of `values`, so that `transform` needs no standard deviations.
                np.divide(loading, sd[:, 0], out=projections[index], where=sd[:, 0] > 0)
                effects[index] = slopes * sd[:, 0]
        model = {"offset": offset, "mean": mean, "projections": projections, "effects": effects}
        return model, _remove_components(values * weights, model) / weights

    def transform(self, data: MethodInput, model: Model) -> Floats:
        if not self.balance:
            raise NotApplicable("plsda_batch:balance=false has no frozen form.")
        return _remove_components(_to_log_ratios(data, model["offset"]), model)

    def _compute_weights(self, data: MethodInput, groups: Indices) -> Floats:
        if self.balance:
            return np.ones(len(groups))
        if not data.covariates:
            raise NotApplicable("plsda_batch:balance=false needs a `covariate`.")
        sizes = data.batches.to_indicators().T @ np.eye(groups.max() + 1)[groups]
        if not sizes.all():
            name = data.batches.names[sizes.min(axis=1).argmin()]
            raise NotApplicable(f"plsda_batch:balance=false needs every group in batch {name!r}.")
        return np.sqrt(sizes.max() / sizes[data.batches.codes, groups])


def _to_log_ratios(data: MethodInput, offset: float) -> Floats:
    if data.scale not in ABUNDANCES:
        return data.values
    logs = data.apply_elementwise(lambda values: np.log(values + offset))
    return np.subtract(logs, logs.mean(axis=0), out=logs)


def _find_variable_taxa(values: Floats) -> Mask:
    """The package's filter: one value must not dominate a taxon that has few distinct ones."""
    distinct_counts = np.count_nonzero(np.diff(np.sort(values, axis=1)), axis=1) + 1
    usable = distinct_counts > 1
    for row in np.flatnonzero(usable & (distinct_counts <= 0.1 * values.shape[1])):
        frequencies = np.sort(np.unique(values[row], return_counts=True)[1])
        usable[row] = frequencies[-1] <= 19 * frequencies[-2]
    return usable


def _fit_pls(
    scores: Floats, codes: Indices, weights: Floats, count: int | None
) -> tuple[list[Floats], Floats]:
    """Return the loadings of `scores` (taxa x samples) against the levels, and its residuals."""
    loadings: list[Floats] = []
    if not codes.any():
        return loadings, scores
    targets = np.eye(codes.max() + 1)[:, codes] * weights
    targets = (targets - targets.mean(axis=1, keepdims=True)) / targets.std(axis=1, keepdims=True)
    for _ in range(min(count or codes.max(), len(codes))):
        vectors, singular_values, _ = np.linalg.svd(scores @ targets.T, full_matrices=False)
        if singular_values[0] < _NEGLIGIBLE:
            break
        loadings.append(vectors[:, 0])
        component = loadings[-1] @ scores
        component /= np.linalg.norm(component)
        scores, targets = (
            rows - np.outer(rows @ component, component) for rows in (scores, targets)
        )
    return loadings, scores


def _remove_components(values: Floats, model: Model) -> Floats:
    for projection, effect in zip(model["projections"], model["effects"], strict=True):
        values = values - np.outer(effect, projection @ (values - model["mean"]))
    return values
