"""How much of the study effect a correction removes, and how much of the outcome's it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.methods.transforms.logs import PSEUDO_COUNT_FACTOR
from normbench.parallel import map_in_threads
from normbench.seeds import make_generator
from normbench.stats.linear import (
    Variable,
    compute_basis,
    compute_residuals,
    encode_groups,
    is_continuous,
    make_design_columns,
)

DISTANCE = "aitchison"
MAX_INFLATION = 1.5
"""A method that multiplies a permuted outcome's R2 by more than this is not recommended."""
_MIN_SCORE_GAIN = 0.05
MAX_SUBSET_SIZE = 800
_MAX_CLASSIFIER_TAXA = 1000
_FOLD_COUNT, _TREE_COUNT = 3, 100


class Measures(NamedTuple):
    """docs/batch-effects.md defines them. Those of the outcome are NaN without one."""

    study_r2: float
    outcome_r2: float
    study_auc: float
    effect_correlation: float
    adjusted_study_r2: float
    removal: float
    preservation: float

    @property
    def score(self) -> float:
        return self.removal * (1 if np.isnan(self.preservation) else self.preservation)


@dataclass(frozen=True)
class Correction:
    """A method, a corrected table, or `none`."""

    label: str
    measures: Measures
    scale: str
    """What its values were taken for: abundances, logarithms or scores."""
    coordinates: Floats
    explained_variance: Floats
    permuted_r2: float = np.nan
    """A permuted outcome's R2 after a correction that was given it as a covariate."""
    inflation: float = np.nan
    """That R2 over the permuted outcome's R2 within the uncorrected studies."""
    references: dict[str | None, Measures] = field(default_factory=dict)
    """The measures on a subset of the samples, by reference batch, the default first."""

    @property
    def is_overcorrecting(self) -> bool:
        return bool(self.inflation > MAX_INFLATION)

    @property
    def reference_batch(self) -> str | None:
        """The best score decides, then the lowest study R2."""
        keys = {
            name: (m.score, -m.adjusted_study_r2) for name, m in self.references.items() if name
        }
        return max(keys, key=keys.__getitem__, default=None)


def recommend_correction(corrections: Sequence[Correction]) -> Correction:
    """Return the best score among the methods that create no effect. `none` is first."""
    eligible = [item for item in corrections if not item.is_overcorrecting]
    best = max(eligible, key=lambda item: item.measures.score)
    is_gain = best.measures.score >= corrections[0].measures.score + _MIN_SCORE_GAIN
    return best if is_gain else corrections[0]


@dataclass(frozen=True, eq=False)
class BatchEvaluator:
    """Measures corrected versions of `counts` (taxa x samples) on one scale."""

    counts: Floats
    studies: Variable
    outcome: Variable | None = None
    covariates: Sequence[Variable] = ()
    subjects: Variable | None = None
    seed: int = 0
    uses_classifier: bool = True

    def take_samples(self, indices: Indices) -> "BatchEvaluator":
        """Return a cheap evaluator, without the classifier, for these samples."""
        outcome = None if self.outcome is None else np.asarray(self.outcome)[indices]
        covariates = [np.asarray(values)[indices] for values in self.covariates]
        studies = np.asarray(self.studies)[indices]
        return BatchEvaluator(self.counts[:, indices], studies, outcome, covariates, None, 0, False)

    @cached_property
    def subset(self) -> Indices:
        """A random sample of each subject, and equally many from each study that has enough."""
        order = make_generator(self.seed, "study classifier").permutation(len(self.studies))
        codes = encode_groups(self.studies)
        if self.subjects is not None:
            keys = encode_groups(self.subjects) * (codes.max() + 1) + codes
            order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
        size = max(20, MAX_SUBSET_SIZE // (codes.max() + 1))
        parts = [order[codes[order] == code][:size] for code in range(codes.max() + 1)]
        return np.sort(np.concatenate(parts))

    @cached_property
    def confounding(self) -> float:
        """The proportion of the outcome's variance that lies between studies."""
        assert self.outcome is not None
        return _compute_r2(_centre_rows(make_design_columns(self.outcome).T), self._study_basis)

    @property
    def uncorrected(self) -> Floats:
        return self._uncorrected[0]

    @cached_property
    def _uncorrected(self) -> tuple[Floats, float]:
        """The logarithms of the proportions, and the floor that replaces zeros."""
        proportions = _compute_proportions(self.counts)
        floor = PSEUDO_COUNT_FACTOR * proportions.min(where=proportions > 0, initial=1)
        return _take_logs(proportions, floor), floor

    @cached_property
    def _study_basis(self) -> Floats:
        return self._make_basis(self.studies)

    @cached_property
    def _residuals(self) -> Floats:
        return compute_residuals(centre_logs(self.uncorrected), self._study_basis)

    @cached_property
    def baseline(self) -> Measures:
        return self._score_removal(measures := self._measure_effects(self.uncorrected), measures)

    def _make_basis(self, *variables: Variable | None) -> Floats:
        columns = [make_design_columns(values) for values in variables if values is not None]
        return compute_basis(len(self.studies), *columns)

    def convert_to_logs(self, values: Floats) -> tuple[str, Floats]:
        """Read `values` on the scale on which they best match the uncorrected studies' variation.

        A table from another tool does not say what it holds. Methods get the same treatment, so
        that a method and the file that it wrote have the same measures.
        """
        deviations = values.std(axis=1, keepdims=True)
        deviations[deviations <= 1e-12 * np.abs(values).max()] = np.inf
        versions = {
            "abundances": _take_logs(_compute_proportions(values), self._uncorrected[1]),
            "logarithms": values,
            "scores": values * self.uncorrected.std(axis=1, keepdims=True) / deviations,
        }

        def compute_agreement(scale: str) -> float:
            residuals = compute_residuals(centre_logs(versions[scale]), self._study_basis)
            is_unlikely = scale == "scores" or (scale == "abundances" and values.min() < 0)
            return _compute_cosine(residuals, self._residuals) - 0.05 * is_unlikely

        scale = max(versions, key=compute_agreement)
        return scale, versions[scale]

    def measure_logs(self, logs: Floats) -> Measures:
        return self._score_removal(self._measure_effects(logs), self.baseline)

    def _measure_effects(self, logs: Floats) -> Measures:
        centred = centre_logs(logs)
        adjusters = (self.outcome, *self.covariates)
        outcome_r2 = correlation = np.nan
        if (basis := self._make_outcome_basis(self.outcome)) is not None:
            residuals = compute_residuals(centred, self._study_basis)
            outcome_r2 = _compute_r2(residuals, basis)
            if outcome_r2 > 1e-12:  # an erased effect leaves only rounding errors
                correlation = _compute_cosine(residuals @ basis, self._residuals @ basis)
        return Measures(
            study_r2=_compute_r2(centred, self._study_basis),
            outcome_r2=outcome_r2,
            study_auc=self._compute_study_auc(logs) if self.uses_classifier else np.nan,
            effect_correlation=0.0 if outcome_r2 <= 1e-12 else correlation,
            adjusted_study_r2=_compute_r2(centred, self._make_basis(self.studies, *adjusters))
            - _compute_r2(centred, self._make_basis(*adjusters)),
            removal=np.nan,
            preservation=np.nan,
        )

    def _score_removal(self, after: Measures, before: Measures) -> Measures:
        chance_r2 = (self._study_basis.shape[1] - 1) / (len(self.studies) - 1)
        # The floors keep sampling noise from counting as a study effect.
        remaining = [
            (after.adjusted_study_r2 - chance_r2)
            / max(before.adjusted_study_r2 - chance_r2, 2 * chance_r2, 1e-12),
            (after.study_auc - 0.5) / max(before.study_auc - 0.5, 0.25),
        ]
        retained = np.sqrt(np.minimum(1, (after.outcome_r2 + 1e-12) / (before.outcome_r2 + 1e-12)))
        return after._replace(
            removal=1 - float(np.nanmean(np.clip(remaining, 0, 1))),
            preservation=float(retained * np.maximum(after.effect_correlation, 0)),
        )

    def _make_outcome_basis(self, outcome: Variable | None) -> Floats | None:
        """Return an orthonormal basis of the outcome's variation within studies, if it has any."""
        if outcome is None:
            return None
        columns = make_design_columns(outcome).T
        residuals = compute_residuals(columns, self._study_basis)
        vectors, sizes, _ = np.linalg.svd(residuals.T, full_matrices=False)
        basis = vectors[:, sizes > 1e-9 * np.linalg.norm(columns)]
        return basis if basis.size else None

    def _compute_study_auc(self, logs: Floats) -> float:
        """Return a random forest's cross-validated AUC for each study against the rest, averaged.

        Only samples of one outcome level are compared, since the outcome may reveal the study.
        """
        from scipy.stats import rankdata
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import StratifiedKFold

        codes = encode_groups(self.studies)[self.subset]
        samples = self.subset[np.bincount(codes)[codes] >= _FOLD_COUNT]
        if (
            not samples.size
            or not (codes := encode_groups(np.asarray(self.studies)[samples])).any()
        ):
            return np.nan
        taxa = np.argsort(-np.count_nonzero(self.counts, axis=1), kind="stable")
        # Ranks, because scikit-learn's trees round to float32, which merges nearby values.
        features = rankdata(logs[np.ix_(taxa[:_MAX_CLASSIFIER_TAXA], samples)].round(9), axis=1).T
        folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=self.seed % 2**32)
        scores = np.empty((len(samples), codes.max() + 1))

        def predict_fold(fold: tuple[Indices, Indices]) -> None:
            train, test = fold  # every study has a sample in every fold
            forest = RandomForestClassifier(_TREE_COUNT, random_state=self.seed % 2**32)
            scores[test] = forest.fit(features[train], codes[train]).predict_proba(features[test])

        map_in_threads(predict_fold, folds.split(features, codes))
        strata = np.zeros(len(samples), dtype=np.intp)
        if self.outcome is not None and not is_continuous(self.outcome) and self.confounding < 0.99:
            strata = encode_groups(self.outcome)[samples]
        aucs = []
        for code, study_scores in enumerate(scores.T):
            wins = pair_count = 0.0
            for stratum in np.unique(strata):
                is_member = codes[strata == stratum] == code
                ranks, size = rankdata(study_scores[strata == stratum]), is_member.sum()
                wins += ranks[is_member].sum() - size * (size + 1) / 2
                pair_count += size * (len(ranks) - size)
            aucs += [wins / pair_count] if pair_count else []
        return float(np.mean(aucs)) if aucs else np.nan

    def permute_samples(self) -> Indices:
        """Return an order that shuffles the samples within each study."""
        codes = encode_groups(self.studies)
        keys = make_generator(self.seed, "overcorrection").random(len(codes))
        order = np.empty(len(codes), dtype=np.intp)
        order[np.argsort(codes, kind="stable")] = np.lexsort((keys, codes))
        return order

    def add_control(self, correction: Correction, logs: Floats, order: Indices) -> Correction:
        """Measure the effect in `logs`, which were corrected with the outcome in this `order`."""
        permuted = np.asarray(self.outcome)[order]
        if (basis := self._make_outcome_basis(permuted)) is None:
            return correction
        r2 = _compute_r2(centre_logs(logs), self._make_basis(permuted))
        null_r2 = max(_compute_r2(self._residuals, basis), 1e-12)
        return replace(correction, permuted_r2=r2, inflation=r2 / null_r2)


def _compute_proportions(values: Floats) -> Floats:
    proportions = values.clip(min=0)
    proportions /= proportions.sum(axis=0).clip(min=1e-300)
    return proportions


def _take_logs(proportions: Floats, floor: float) -> Floats:
    """Overwrites `proportions`."""
    return np.log(proportions.clip(min=floor, out=proportions), out=proportions)


def centre_logs(logs: Floats) -> Floats:
    """Return centred log-ratios less their taxon means, which changes no Aitchison distance."""
    return _centre_rows(logs - logs.mean(axis=0))


def _centre_rows(values: Floats) -> Floats:
    return values - values.mean(axis=1, keepdims=True)


def _compute_r2(centred: Floats, basis: Floats) -> float:
    """PERMANOVA's R2 for the Euclidean distance, without the matrix of distances."""
    return float(np.square(centred @ basis).sum() / max(np.square(centred).sum(), 1e-300))


def _compute_cosine(first: Floats, second: Floats) -> float:
    """Log-ratios sum to 0 over the taxa, so this is their Pearson correlation."""
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.clip(np.vdot(first, second) / norm, -1, 1)) if norm else 0.0


def compute_principal_axes(logs: Floats) -> tuple[Floats, Floats]:
    """Return the first two PCoA axes of the Aitchison distance, and their explained variance."""
    from sklearn.utils.extmath import randomized_svd

    centred = centre_logs(logs)
    vectors, sizes, _ = randomized_svd(centred.T, 2, n_iter=10, random_state=0)
    missing = 2 - len(sizes)
    variance = np.pad(sizes**2, (0, missing)) / max(np.square(centred).sum(), 1e-300)
    return np.pad(vectors * sizes, ((0, 0), (0, missing))), variance
