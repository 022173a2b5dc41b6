"""Runs whose truth is known, made without normalizing anything."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from normbench.store.manifest import Manifest, MethodRecord
from normbench.store.reader import Run
from normbench.tasks.base import Metric
from normbench.tasks.scores import compute_weighted_metric

FEATURES = 20
CORRELATION = 0.8
FOLDS = 5
AUC = (Metric("auc", "higher"),)
CHECK_COLUMNS = ["check", "method", "metric", "value"]
BATCH_METHODS = ("bmc", "limma", "combat")


def make_run(
    values: pd.DataFrame,
    metrics: Sequence[Metric] = AUC,
    tables: Mapping[str, pd.DataFrame] | None = None,
    labels: Sequence[str] | None = None,
    **fields,
) -> Run:
    """A run in memory, from the rows of metrics.csv. Earlier methods are simpler."""
    columns = [c for c in values if c not in ("iteration", "method", "metric", "value")]
    methods = [
        MethodRecord(
            label=label,
            family="batch correction" if label in BATCH_METHODS else "scaling",
            needs_batch=label in BATCH_METHODS,
            complexity=index,
            ranked=label != "oracle",
        )
        for index, label in enumerate(labels or values["method"].unique())
    ]
    defaults = {
        "name": "synthetic",
        "scenario": "population",
        "task": "prediction",
        "replicates": "iterations",
        "condition_columns": columns,
        "metrics": metrics,
        "methods": methods,
        "seed": 1,
        "iterations": int(values["iteration"].max()),
        "complete": True,
        "cells_done": len(values) // len(metrics),
        "cells_total": len(values) // len(metrics),
    }
    values = _to_categories(values, columns)
    groups = values.groupby([*columns, "method", "metric"], sort=False, observed=True)["value"]
    summary = groups.agg(mean="mean", sd="std", iterations="count").reset_index()
    others = {name: _to_categories(table, columns) for name, table in (tables or {}).items()}
    manifest = Manifest(**(defaults | fields))
    return Run(Path("synthetic"), manifest, metrics=values, summary=summary, **others)


def _to_categories(table: pd.DataFrame, conditions: Sequence[str]) -> pd.DataFrame:
    text = [c for c in table if c in conditions or not pd.api.types.is_numeric_dtype(table[c])]
    columns = {name: table[name].astype("category").cat.rename_categories(str) for name in text}
    return table.assign(**columns)


def make_metric_rows(values: np.ndarray, labels: Sequence[str], metric="auc") -> pd.DataFrame:
    """The rows of metrics.csv from conditions x methods x iterations; NaN is a missing cell."""
    conditions, _, iterations = values.shape
    index = pd.MultiIndex.from_product(
        [range(conditions), labels, range(1, iterations + 1)], names=["ep", "method", "iteration"]
    )
    rows = pd.DataFrame({"metric": metric, "value": values.ravel()}, index).reset_index()
    return rows.dropna()[["ep", "iteration", "method", "metric", "value"]]


def simulate_grid_run(means, conditions=6, iterations=10, noise=0.01, **fields):
    """A simulation whose observed means are exactly `means`."""
    errors = np.random.default_rng(0).normal(0, noise, (conditions, len(means), iterations))
    values = np.array([*means.values()])[:, None] + errors - errors.mean(axis=(0, 2))[:, None]
    return make_run(make_metric_rows(values, [*means]), **fields)


def simulate_cohort_run(
    rng: np.random.Generator,
    aucs: Mapping[str, float],
    studies: Sequence[str],
    subjects: int = 150,
    heterogeneity: float = 0.0,
    repeats: int = 1,
    pairwise: bool = False,
    metrics: Sequence[str] = ("auc",),
    checks: Sequence[tuple[str, str, str, float]] = (),
    **fields,
) -> Run:
    """A classifier trained and tested as `compare` would, on normal features with half cases.

    Each method sees its own noisy copy of the features, with the signal that gives it the
    expected AUC in `aucs`; in each study that AUC is off by Normal(0, `heterogeneity`). One
    study is cross-validated. A subject's `repeats` samples are copies of each other.
    """
    cases = np.arange(subjects) % 2 == 1
    trained_on = subjects * ((1 if pairwise else len(studies) - 1) or 1 - 1 / FOLDS)
    true = np.array([*aucs.values()]) + heterogeneity * rng.normal(size=(len(studies), len(aucs)))
    features = dict(zip(studies, _simulate_features(rng, true, cases, trained_on), strict=True))
    train, test, scores = zip(*_score_studies(features, cases, pairwise), strict=True)
    scores, labels = np.repeat(scores, repeats, axis=2), np.repeat(cases, repeats)
    once = np.ones((1, len(labels)))

    def make_table(inner: int, **columns: object) -> pd.DataFrame:
        """Conditions x methods x `inner` rows."""
        condition, method, _ = np.indices((len(train), len(aucs), inner)).reshape(3, -1)
        keys = {"train": (train, condition), "test": (test, condition), "method": (aucs, method)}
        keys = {name: pd.Categorical([*names])[index] for name, (names, index) in keys.items()}
        return pd.DataFrame(keys | {"iteration": 1} | columns)

    rows = scores.reshape(-1, len(labels))
    values = [
        compute_weighted_metric(name, labels, row, once)[0] for row in rows for name in metrics
    ]
    sample = np.tile(np.arange(len(labels)), len(rows))
    predictions = make_table(
        len(labels),
        sample=pd.Categorical(sample),
        subject=pd.Categorical(sample // repeats),
        label=labels[sample].astype(int),
        score=scores.ravel(),
    )
    return make_run(
        make_table(len(metrics), metric=[*metrics] * len(rows), value=values),
        [Metric(name, "higher") for name in metrics],
        {"predictions": predictions, "checks": pd.DataFrame(checks, columns=CHECK_COLUMNS)},
        scenario="cohorts",
        replicates="subjects",
        **fields,
    )


def _simulate_features(
    rng: np.random.Generator, aucs: np.ndarray, cases: np.ndarray, trained_on: float
) -> np.ndarray:
    """Studies x methods x subjects x features.

    With classes d apart, a difference of means learned from n subjects has an AUC of about
    Phi(d^2 / sqrt(2 (d^2 + 4 FEATURES / n))). This solves that for d.
    """
    half = ndtri(aucs.clip(0.5, 0.99)) ** 2
    distance = np.sqrt(half + np.sqrt(half**2 + 8 * half * FEATURES / trained_on))
    shared = rng.standard_normal((len(aucs), 1, len(cases), FEATURES), np.float32)
    features = rng.standard_normal((*aucs.shape, len(cases), FEATURES), np.float32)
    features = CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * features
    features[..., 0] += distance[..., None] * (cases - 0.5)
    return features


def _score_studies(
    features: Mapping[str, np.ndarray], cases: np.ndarray, pairwise: bool
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each condition's training study, test study and scores (methods x subjects)."""

    def score_subjects(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        direction = (labels - 0.5) @ train * 4 / len(labels)
        return expit(np.einsum("msf,mf->ms", test, direction))

    for test, own in features.items():
        others = {study: values for study, values in features.items() if study != test}
        if not others:
            fold, scores = np.arange(len(cases)) // 2 % FOLDS, np.empty(own.shape[:2])
            for is_test in fold == np.arange(FOLDS)[:, None]:
                scores[:, is_test] = score_subjects(
                    own[:, ~is_test], cases[~is_test], own[:, is_test]
                )
            yield test, test, scores
        elif pairwise:
            yield from (
                (train, test, score_subjects(others[train], cases, own)) for train in others
            )
        else:
            yield "others", test, score_subjects(sum(others.values()) / len(others), cases, own)


def write_run(run: Run, directory: Path) -> Path:
    """Its files, as the runner would leave them before ranking."""
    directory.mkdir(parents=True, exist_ok=True)
    manifest = run.manifest.model_copy(update={"tables": ["predictions"] * run.has_cohorts})
    (directory / "run.json").write_text(manifest.model_dump_json())
    for name in ("metrics", "summary", "failures", "checks", "predictions"):
        if (table := run.read_table(name)) is not None:
            suffix = ".csv.gz" if name == "predictions" else ".csv"
            table.to_csv(directory / f"{name}{suffix}", index=False)
    return directory
