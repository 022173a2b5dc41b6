"""Permutation importance on held-out samples (Breiman 2001)."""

import numpy as np

from normbench.data.dataset import Outcome
from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable
from normbench.models.base import FittedModel, encode_outputs, to_outcome
from normbench.seeds import make_generator
from normbench.stats.ranks import average_ranks


def compute_importances(
    fitted: FittedModel,
    values: Floats,
    outcome: Outcome | Mask,
    seed: int,
    permutation_count: int = 10,
) -> Floats:
    """Each taxon's mean loss in held-out score when its values are permuted.

    The score is the AUC (for several classes, the mean of one against the rest over those
    present), or Spearman's correlation for a continuous outcome.

    Parameters
    ----------
    fitted : FittedModel
    values : ndarray of shape (taxon_count, sample_count)
        Normalized samples that `fitted` was not trained on.
    outcome : Outcome or ndarray of bool
        Their outcome, which must vary; a mask marks the cases of a binary one.
    seed : int
    permutation_count : int, default=10
        Every taxon gets the same permutations of the samples.

    Returns
    -------
    ndarray of shape (taxon_count,)
        Exactly 0 for a taxon that the model does not use.
    """
    fitted.validate_values(values)
    outcome = to_outcome(outcome)
    if not np.ptp(outcome.values):
        raise NotApplicable("importances need held-out samples whose outcomes differ")
    rng, outputs = make_generator(seed, "importance"), encode_outputs(outcome)

    def score_rows(raw_scores: Floats) -> Floats:
        # With one output, `to_scores` changes no rank.
        scores = fitted.to_scores(raw_scores) if len(outputs) > 1 else raw_scores
        compute_metric = _compute_aucs if outcome.levels else _compute_spearman
        pairs = zip(scores.swapaxes(0, 1), outputs, strict=True)
        return np.mean([compute_metric(*pair) for pair in pairs if np.ptp(pair[1])], axis=0)

    reference = score_rows(fitted.predict_raw(values)[None])
    permutations = (rng.permutation(values.shape[1]) for _ in range(permutation_count))
    losses = [
        reference - score_rows(fitted.predict_permuted(values, item)) for item in permutations
    ]
    return np.mean(losses, axis=0)


def _compute_aucs(scores: Floats, indicator: Floats) -> Floats:
    cases = indicator > 0
    mean_case_ranks = average_ranks(scores, axis=1)[:, cases].mean(axis=1)
    return (mean_case_ranks - (cases.sum() + 1) / 2) / (~cases).sum()


def _compute_spearman(scores: Floats, targets: Floats) -> Floats:
    """Each row's rank correlation with `targets`; 0 for a constant row."""
    ranks, target_ranks = (
        average_ranks(item) - (len(targets) + 1) / 2 for item in (scores, targets)
    )
    norms = np.sqrt((ranks**2).sum(axis=1) * (target_ranks**2).sum())
    return ranks @ target_ranks / np.where(norms > 0, norms, 1)
