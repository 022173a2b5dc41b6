"""The forest against scikit-learn, scikit-learn-intelex and ranger: fit and predict, one thread."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pkgutil import resolve_name

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks.harness import (
    evaluate_in_r,
    get_external_path,
    has_r,
    make_sparse_counts,
    print_table,
)
from normbench.data.table import Floats
from normbench.io import load_table, read_metadata
from normbench.spec import load_spec

RANGER = """suppressMessages(library(ranger))
colnames(train) <- colnames(test) <- paste0("t", seq_len(ncol(train)))
y <- if ({class_count}) factor(targets) else as.vector(targets)
start <- Sys.time()
fit <- ranger(x = train, y = y, num.trees = {trees}, mtry = {mtry}, min.node.size = 1,
              num.threads = 1, oob.error = FALSE, seed = 1, verbose = FALSE)
scores <- predict(fit, test, num.threads = 1)$predictions
seconds <- as.numeric(Sys.time() - start, "secs")
if ({class_count}) {{
    votes <- predict(fit, test, num.threads = 1, predict.all = TRUE)$predictions
    scores <- sapply(seq_len({class_count}), function(level) rowMeans(votes == level))
}}
cat(seconds, scores)"""
CLASS_PREFIXES = {
    "normbench": "normbench.models.forest.classifier:Forest",
    "scikit-learn": "sklearn.ensemble:RandomForest",
    "intelex": "sklearnex.ensemble:RandomForest",
}
COLUMNS = ["table", "trees", "mtry", *CLASS_PREFIXES, "ranger", "speedup"]
_REPEAT_BELOW_SECONDS = 3


@dataclass
class Problem:
    """Samples are rows. A `class_count` of 0 is a continuous outcome."""

    name: str
    trees: int
    train: Floats
    targets: Floats
    test: Floats
    test_targets: Floats
    class_count: int = 2

    def time_estimator(self, library: str, mtry: int, seed: int = 1) -> tuple[float, Floats]:
        path = CLASS_PREFIXES[library] + ("Classifier" if self.class_count else "Regressor")
        forest = resolve_name(path)(self.trees, max_features=mtry, random_state=seed, n_jobs=1)
        start = time.perf_counter()
        forest.fit(self.train, self.targets)
        scores = (forest.predict_proba if self.class_count else forest.predict)(self.test)
        return time.perf_counter() - start, scores.T

    def time_ranger(self, mtry: int) -> tuple[float, Floats]:
        code = RANGER.format(trees=self.trees, mtry=mtry, class_count=self.class_count)
        seconds, *scores = evaluate_in_r(
            code, train=self.train, targets=self.targets, test=self.test
        )
        return seconds, np.reshape(scores, (-1, len(self.test))).squeeze()

    def compute_score(self, scores: Floats) -> float:
        """The mean AUC of each class against the rest, or Spearman's correlation."""
        if not self.class_count:
            return spearmanr(self.test_targets, scores).statistic
        return np.mean([roc_auc_score(self.test_targets == k, row) for k, row in enumerate(scores)])


def simulate_problem() -> Problem:
    """Scenario 2 without a batch effect, as proportions."""
    grid = {"sev_mean": [0], "sev_var": [1], "ed": [1.06]}
    scenario = load_spec({"name": "timing", "scenario": "batch", "grid": grid}).make_scenario()
    split = scenario.make_data(scenario.list_points()[0], 1).splits[0]
    taxa = tuple(dict.fromkeys(split.train.table.taxa + split.tests[0].table.taxa))
    train, test = (
        (cohort.table.reindex_taxa(taxa).values / cohort.table.totals).T.copy()
        for cohort in (split.train, split.tests[0])
    )
    return Problem("simulated", 1000, train, split.train.cases, test, split.tests[0].cases)


def load_problem(
    dataset: str, column: str, control: str, study: str | None = None, trees: int = 1000
) -> Problem:
    """Trains on one study and tests on the others; without one, holds out a fifth."""
    table = load_table(get_external_path("data", dataset, "counts.tsv.gz"))
    metadata = read_metadata(get_external_path("data", dataset, "samples.tsv"))
    cases = np.array(metadata.get_values(column, table.samples, missing_ok=True)) != control
    train = np.array(metadata.get_values("study", table.samples)) == study
    if study is None:
        train = np.arange(len(cases)) % 5 > 0
    values = (table.values / table.totals)[table.values[:, train].any(axis=1)].T
    name = study or dataset.rpartition("/")[2]
    return Problem(name, trees, values[train], cases[train], values[~train], cases[~train])


def make_synthetic_problem(
    name: str, samples: int, taxa: int, density: float, trees: int
) -> Problem:
    """The outcome follows 20 common taxa, with noise."""
    values = make_sparse_counts(taxa, samples + 2000, density).T
    logs = np.log1p(values[:, np.argsort(-(values > 0).sum(axis=0))[:20]])
    risk = logs.sum(axis=1) + np.random.default_rng(2).normal(0, 4, len(values))
    cases, values = risk > np.median(risk), (values / values.sum(axis=1, keepdims=True)).copy()
    return Problem(
        name, trees, values[:samples], cases[:samples], values[samples:], cases[samples:]
    )


def iter_problems() -> Iterator[Problem]:
    if get_external_path():
        yield load_problem("crc", "condition", "control", "YachidaS_2019")
        yield load_problem("atlas/crc10", "outcome", "control")
        yield load_problem("ibd", "condition", "control", "HMP_2019_ibdmdb")
        yield load_problem("he", "sex", "female")
        yield load_problem("vangay", "bmi_class", "Normal")
    yield make_synthetic_problem("sparse", 1000, 10_000, density=0.05, trees=300)
    yield make_synthetic_problem("tall", 10_000, 500, density=0.3, trees=150)


def measure_row(problem: Problem, mtry: int) -> list[object]:
    replace(problem, trees=1).time_estimator("normbench", mtry)  # compiles the kernels
    timers: dict[str, Callable[[int], tuple[float, Floats]]] = {
        name: partial(problem.time_estimator, name)
        for name, path in CLASS_PREFIXES.items()
        if find_spec(path.replace(":", ".").partition(".")[0])
    } | ({"ranger": problem.time_ranger} if has_r("ranger") else {})
    seconds, peer_scores = dict.fromkeys(timers, 0.0), {}
    for _ in range(3):
        for name in [name for name in timers if seconds[name] < _REPEAT_BELOW_SECONDS]:
            elapsed, scores = timers[name](mtry)
            seconds[name] = min(elapsed, seconds[name] or elapsed)
            peer_scores[name] = problem.compute_score(scores)
    normbench_seconds = seconds.pop("normbench")
    shape = " x ".join(f"{size:,}" for size in problem.train.shape)
    return [
        *(f"{problem.name}, {shape}", problem.trees, mtry, normbench_seconds),
        *(seconds.get(name) for name in ("scikit-learn", "intelex", "ranger")),
        min(seconds.values()) / normbench_seconds,
        _summarize_scores(problem, mtry),
        " ".join(f"{peer_scores[name]:.3f}" for name in seconds),
    ]


def _summarize_scores(problem: Problem, mtry: int) -> str:
    """Over several seeds, to show how much of a difference from the peers is noise."""
    scores = (problem.time_estimator("normbench", mtry, seed)[1] for seed in range(5))
    values = [problem.compute_score(score) for score in scores]
    return f"{np.mean(values):.3f} ({np.std(values, ddof=1):.3f})"


def iter_rows(problems: Iterable[Problem]) -> Iterator[list[object]]:
    for problem in problems:
        taxa = problem.train.shape[1]
        yield measure_row(problem, math.isqrt(taxa))
        # With all trees, the peers would take hours at this mtry.
        tree_count = min(problem.trees // 5, 600_000 // taxa)
        yield measure_row(replace(problem, trees=tree_count), taxa // 2)


def main() -> None:
    small = simulate_problem()
    simulated = (measure_row(small, mtry) for mtry in (2, 21, 235, small.train.shape[1]))
    rows = chain(simulated, iter_rows(iter_problems()))
    print_table("Forest: seconds to fit and predict", [*COLUMNS, "AUC (sd)", "peers' AUC"], rows)
