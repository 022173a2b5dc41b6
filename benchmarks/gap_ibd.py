"""`python -m benchmarks.gap_ibd`: whether two of our departures explain BMC's rank on IBD.

The paper's scripts let trees resample samples, not subjects, and pad each table's logarithms with
0 where it lacks a taxon.
"""

from dataclasses import replace

import numpy as np

from benchmarks.harness import print_table
from normbench.data.dataset import Dataset
from normbench.data.table import Floats
from normbench.models.classifiers import Classifier
from normbench.pipeline import parse_method
from normbench.scenarios.cohorts import select_studies
from normbench.scenarios.source import CohortSource
from normbench.tasks.model import Predictor, TrainingSet
from normbench.tasks.scores import compute_metrics

SOURCE = CohortSource(
    dataset="ibd", study="study", outcome="condition", case="IBD", subject="subject", min_taxa=2
)
METHODS = ("tss", "tmm", "gmpr", "bmc")
SEEDS = range(3)
FOREST = Classifier().make_model()


def score_padded_bmc(training: TrainingSet, test: Dataset) -> Floats:
    train = training.cohort
    logs = (parse_method("log").normalize(cohort).table for cohort in (train, test))
    padded = (table.reindex_taxa(train.table.taxa).values for table in logs)
    train_values, test_values = (values - values.mean(axis=1, keepdims=True) for values in padded)
    return FOREST.fit(training.context, train_values).predict_scores(test_values)


def compute_aucs(train: Dataset, tests: list[Dataset], seed: int) -> list[list[float]]:
    """Return the AUCs as test studies x methods."""
    training = TrainingSet(train, "study", seed)
    scorers = [Predictor(training, parse_method(method), FOREST).score for method in METHODS]
    scorers.append(lambda test: score_padded_bmc(training, test))
    return [[compute_metrics(t.cases, score(t))["auc"] for score in scorers] for t in tests]


def compute_row(dataset: Dataset, resampled: str) -> list[object]:
    if resampled == "samples":
        dataset = replace(dataset, subjects=None)
    cohorts = [select_studies(dataset, [name]) for name in sorted(set(dataset.study_labels))]
    aucs = [
        compute_aucs(train, [test for test in cohorts if test is not train], seed)
        for train in cohorts
        for seed in SEEDS
    ]
    return [resampled, *np.mean(aucs, axis=(0, 1)).tolist()]


if __name__ == "__main__":
    header = ["trees resample", *METHODS, "bmc, padded with 0"]
    rows = (compute_row(SOURCE.load_cohorts(), unit) for unit in ("subjects", "samples"))
    print_table("Mean AUC over the 20 pairs", header, rows)
