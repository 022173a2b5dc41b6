"""The control experiments of a run, and whether they undermine a candidate's score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from normbench.evaluation.importance import average_by_study
from normbench.evaluation.influence import get_study_sizes
from normbench.evaluation.outcomes import CHANCE, get_auc_scale, get_signal_metric
from normbench.evaluation.score_matrix import average_present
from normbench.evaluation.uncertainty import TRAINING_ALLOWANCE
from normbench.store.reader import Run

NULL_CONTROLS = {"batch": 0.1, "shuffled": 0.1, "confounder": np.inf, "depth": np.inf}
"""The controls that cannot see the taxa's association with the outcome, most specific first, with
the excess of AUC over chance that undermines any result, however strong."""
CONTROL_ALPHA = 0.01
"""One-sided. Several controls are tested, and a false alarm replaces the headline."""


@dataclass(frozen=True)
class ControlResult:
    name: str
    label: str
    score: float
    is_significant: bool
    is_substantial: bool
    """Significant, and at least a third of the candidate's excess over chance."""
    undermines: bool


def get_control_scores(run: Run, check: str, metric: str) -> dict[str, float]:
    """One control's rows of checks.csv, by label."""
    checks = run.read_table("checks")
    if checks is None:
        return {}
    rows = checks[(checks["check"] == check) & (checks["metric"] == metric)].dropna()
    return dict(zip(rows["method"], rows["value"], strict=True))


def get_scores_by_study(run: Run, check: str) -> pd.DataFrame:
    """One control's mean signal metric, test studies x labels; empty if the run has none."""
    checks = run.read_table("checks_by_condition")
    if checks is None:
        return pd.DataFrame()
    rows = checks[(checks["check"] == check) & (checks["metric"] == get_signal_metric(run))]
    return average_by_study(rows, "method", "value")


def assess_controls(run: Run, label: str) -> list[ControlResult]:
    """A control undermines `label` if its score is above chance significantly and materially.

    Materially is by two thirds of the candidate's own excess over chance, or as in NULL_CONTROLS.
    """
    if (metric := get_signal_metric(run)) is None:
        return []
    chance, scale = CHANCE[metric], get_auc_scale(metric)
    excess = average_present(run.get_summary_matrix(metric), 0)[run.methods.index(label)] - chance
    results = []
    for name, limit in NULL_CONTROLS.items():
        for method, score in get_control_scores(run, name, metric).items():
            margin = _compute_null_margin(run, TRAINING_ALLOWANCE if name == "shuffled" else 0)
            is_significant = bool(score - chance > (margin or scale * NULL_CONTROLS["shuffled"]))
            material = excess / 3, min(scale * limit, excess * 2 / 3)
            flags = [is_significant and bool(score - chance > value) for value in material]
            results.append(ControlResult(name, method, score, is_significant, *flags))
    return results


def _compute_null_margin(run: Run, allowance: float) -> float | None:
    """How far a mean score over the test studies exceeds chance by chance; None if unknown."""
    variances = [size.null_variance for size in get_study_sizes(run).values()]
    if not variances:
        return None
    return float(-ndtri(CONTROL_ALPHA) * np.sqrt((1 + allowance) * sum(variances)) / len(variances))
