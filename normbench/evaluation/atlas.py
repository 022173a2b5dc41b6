"""The prior of the candidates' gains, from the atlas of real multi-study problems."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter
from scipy.special import chdtri

from normbench.data.table import Floats
from normbench.evaluation.comparison import estimate_gains
from normbench.evaluation.outcomes import CHANCE, get_auc_scale, get_outcome_type
from normbench.evaluation.posterior import NormalPrior
from normbench.evaluation.score_matrix import ScoreMatrix, build_score_matrix
from normbench.store.reader import Run

BASELINE = "tss"
PRIOR_PATH = Path(__file__).with_name("atlas_prior.json")
"""`python -m benchmarks.atlas prior` writes it."""
MODEL_SD_FACTOR = 4
"""The sd of an unknown model's effect, relative to that of an unknown method: about 0.1 in AUC."""
MIN_PRIOR_SD = 0.003
"""Independent for each candidate: those that are identical in the atlas need not be elsewhere."""


class AtlasPrior(BaseModel):
    """The mean and covariance, across problems, of the gains over BASELINE."""

    problems: list[str]
    candidates: list[str]
    """METHOD@MODEL, with the model always spelled out. The first is the baseline."""
    mean: list[float]
    covariance: list[list[float]]
    unknown_sd: float
    """For a candidate that the atlas lacks: the root mean square of all its gains."""

    def select_candidates(
        self, run: Run, labels: Sequence[str], baseline: str
    ) -> list[NormalPrior]:
        """The prior of the gains of `labels` over `baseline`; empty if it knows none of them.

        The components of the mixture have one mean, and differ in their covariance.
        """
        names = [_qualify_label(run, label) for label in (baseline, *labels)]
        known = np.isin(names, self.candidates)
        if not known[1:].any():
            return []
        indices = [self.candidates.index(name) for name in names if name in self.candidates]
        mean = np.full(len(names), self.mean[indices[0]] if known[0] else 0.0)
        mean[known] = np.array(self.mean)[indices]
        covariance = np.diag(np.where(known, 0, self.unknown_sd**2))
        if not known[0]:  # the baseline's model may be far from the forest, whatever the method
            models = np.array([name.rpartition("@")[2] for name in names])
            shared = ~known & (models == models[0])
            covariance += np.outer(shared, shared) * (MODEL_SD_FACTOR * self.unknown_sd) ** 2
        contrasts = np.eye(len(names))[1:] - np.eye(len(names))[0]
        floor, components = MIN_PRIOR_SD**2 * np.eye(len(labels)), []
        for block in self._list_covariances(indices):
            covariance[np.ix_(known, known)] = block
            components.append(
                NormalPrior(contrasts @ mean, contrasts @ covariance @ contrasts.T + floor)
            )
        return components

    def _list_covariances(self, indices: list[int]) -> list[Floats]:
        """Equally probable values of the covariance, which a few problems only estimate.

        Its scale is inverse chi-squared, as in Student's t. Its correlations are shrunk toward 0
        by a uniform fraction, or a candidate would borrow precision from chance correlations.
        """
        estimate, df = np.array(self.covariance)[np.ix_(indices, indices)], len(self.problems) - 1
        scales = max(df, 1) / chdtri(max(df, 1), (np.arange(8) + 0.5) / 8)
        fractions, diagonal = (np.arange(4) + 0.5) / 4, np.diag(np.diag(estimate))
        return [
            scale * (estimate + x * (diagonal - estimate)) for scale in scales for x in fractions
        ]


PRIORS = TypeAdapter(dict[str, AtlasPrior])
"""The content of PRIOR_PATH, by outcome type."""


@cache
def load_atlas_prior(outcome_type: str = "binary") -> AtlasPrior | None:
    return PRIORS.validate_json(PRIOR_PATH.read_bytes()).get(outcome_type)


def matches_atlas(matrix: ScoreMatrix) -> bool:
    """Whether these scores are as in the atlas: AUC or Spearman, frozen, leaving one study out.

    With two studies the pairwise design is the same.
    """
    run, details = matrix.run, matrix.run.manifest.details
    return (
        run.has_cohorts
        and matrix.metric.name in CHANCE
        and details.get("pairing") == "frozen"
        and not (details.get("shuffle_labels") or details.get("test_case_share"))
        and len(matrix.studies) == len(matrix.conditions)
        and bool((matrix.get_column("train") != matrix.get_column("test")).all())
    )


def derive_atlas_prior(runs: Sequence[Run], outcome_type: str = "binary") -> AtlasPrior:
    """From one run of each problem, for the candidates that have a score in every study.

    A few problems cannot determine a covariance of dozens of candidates. So it is the mean of
    their sample covariance and of the covariance between the studies of a problem, scaled to
    match. The atlas's own sampling error is not subtracted: that widens the prior, as suits
    problems that overlap and are all of one kind.

    The other outcome types have too few problems of their own, so they add the binary ones, with
    gains rescaled to their metric.
    """
    runs = [run for run in runs if get_outcome_type(run) in ("binary", outcome_type)]
    target = get_auc_scale("spearman" if outcome_type == "continuous" else "auc")
    scales = np.array([target / get_auc_scale(run.get_metric().name) for run in runs])
    matrices = [build_score_matrix(run, run.get_metric()) for run in runs]
    complete = [np.array(m.labels)[~np.isnan(m.means).any(axis=0)].tolist() for m in matrices]
    labels = [x for x in complete[0] if x != BASELINE and all(x in other for other in complete)]
    matrices = [matrix.select_methods([BASELINE, *labels]) for matrix in matrices]
    gains = np.array([estimate_gains(matrix, BASELINE).values for matrix in matrices])
    gains *= scales[:, None]
    by_study = [matrix.means[:, 1:] - matrix.means[:, :1] for matrix in matrices]
    residuals = np.concatenate(
        [scale * (x - x.mean(axis=0)) for scale, x in zip(scales, by_study, strict=True)]
    )
    between, within = np.cov(gains.T), residuals.T @ residuals
    scaled = within * np.trace(between) / np.trace(within)
    predictive = (between + scaled) / 2 * (1 + 1 / len(runs))  # the mean is uncertain too
    return AtlasPrior(
        problems=[run.manifest.name for run in runs],
        candidates=[_qualify_label(runs[0], label) for label in (BASELINE, *labels)],
        mean=np.pad(gains.mean(axis=0), (1, 0)).round(5).tolist(),
        covariance=np.pad(predictive, (1, 0)).round(8).tolist(),
        unknown_sd=round(float(np.sqrt((gains**2).mean())), 5),
    )


def get_classifier_name(run: Run) -> str:
    """The model of the candidates that name none. The first releases stored it in the spec only."""
    stored = run.spec.get("classifier")
    fallback = stored.get("name") if isinstance(stored, dict) else stored
    return str(run.manifest.details.get("classifier_name") or fallback or "")


def _qualify_label(run: Run, label: str) -> str:
    return label if "@" in label else f"{label}@{get_classifier_name(run)}"
