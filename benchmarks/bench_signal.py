"""How often `has_signal` is true on the atlas problems with labels permuted in each study.

`python -m benchmarks.bench_signal [TRIALS [SEED [TREES [PROBLEM...]]]]` runs the default
candidates of `compare`, without the controls and the report. Finished trials are kept in
results/, so the command resumes, and several may run at once on different problems.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from benchmarks.harness import print_table
from normbench.errors import collect_notices
from normbench.evaluation.recommendation import (
    Recommendation,
    compute_recommendation,
    decide_signal,
)
from normbench.io.datasets import is_fetched
from normbench.runner.execution import Runner, RunOptions
from normbench.runner.plan import make_plan
from normbench.runner.pool import Pool, Reply
from normbench.runner.worker import WorkerContext, WorkItem
from normbench.scenarios.cohorts import Cohorts, list_testable_studies
from normbench.seeds import make_generator
from normbench.spec import Spec, load_spec
from normbench.store.directory import ResultDirectory
from normbench.workflows.run import compute_permutations

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs" / "atlas"
DESIGNS = {"all": None, "two": 2, "one": 1}
"""The number of studies that a trial draws at random."""


class InProcessPool(Pool):
    """Starting a worker would take longer than a small trial."""

    def start(self, context: WorkerContext) -> None:
        self._context, self._replies = context, []

    def has_capacity(self) -> bool:
        return not self._replies

    def submit(self, item: WorkItem) -> None:
        self._replies.append((item, self._context.compute_record(item)))

    def collect_replies(self, timeout: float) -> list[Reply]:
        return [self._replies.pop()]

    def close(self) -> None:
        pass


@lru_cache(64)
def load_problem(name: str, trees: int, studies: tuple[str, ...] = ()) -> tuple[Spec, Cohorts]:
    selection = [f"data.where.study={json.dumps(studies)}", "design=auto"] if studies else []
    spec = load_spec(CONFIGS / f"{name}.yaml", [f"classifier.trees={trees}", *selection])
    scenario = spec.make_scenario()
    return replace(spec, scenario_settings=scenario.settings), scenario


def permute_labels(scenario: Cohorts, rng: np.random.Generator) -> Cohorts:
    """The atlas has one sample of each subject, so samples are exchangeable within a study."""
    scenario, dataset = copy(scenario), scenario.dataset
    by_study = pd.Series(dataset.outcome.values).groupby(np.array(dataset.study_labels))
    values = by_study.transform(lambda labels: rng.permutation(labels.to_numpy())).to_numpy()
    scenario.dataset = replace(dataset, outcome=replace(dataset.outcome, values=values))
    scenario.seed = int(rng.integers(1 << 31))
    return scenario


def recommend_candidate(spec: Spec, scenario: Cohorts) -> Recommendation:
    with TemporaryDirectory() as path:
        directory = ResultDirectory(Path(path))
        plan = make_plan(spec, directory.path, scenario)
        with closing(Runner(*plan, directory, RunOptions(), InProcessPool())) as runner:
            runner.compute_cells()
            run = directory.write_results(runner.store)
            result = compute_recommendation(run)
            keys = compute_permutations(runner, run, result.signal)
            directory.write_controls(run, runner.store, keys)
            return decide_signal(result, run)


def run_trial(name: str, design: str, trial: int, seed: int, trees: int) -> dict[str, bool]:
    rng = make_generator(seed, "permuted labels", name, design, trial)
    spec, scenario = load_problem(name, trees)
    if count := DESIGNS[design]:
        studies = rng.choice(list_testable_studies(scenario.dataset), count, replace=False)
        spec, scenario = load_problem(name, trees, tuple(sorted(studies.tolist())))
    result = recommend_candidate(spec, permute_labels(scenario, rng))
    is_refitted = result.permutation_test is not None
    return {
        "has_signal": bool(result.has_signal),
        "closed form alone": bool(result.has_signal) and not is_refitted,
        "refitted": is_refitted,
        "any is significant": bool(result.significant),
    }


def list_fetched_problems(names: Sequence[str]) -> list[str]:
    fetched = []
    for name in names or sorted(path.stem for path in CONFIGS.glob("*.yaml")):
        if is_fetched(
            dataset := load_spec(CONFIGS / f"{name}.yaml").scenario_settings.data.dataset
        ):
            fetched.append(name)
        else:
            print(f"{name}: skipped; run `normbench fetch {dataset}`.")
    return fetched


def format_rate(outcomes: pd.Series) -> str:
    low, high = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci()
    return f"{outcomes.mean():.1%} ({low:.1%} to {high:.1%})"


def main(trials: int = 5, seed: int = 2, trees: int = 100, names: Sequence[str] = ()) -> None:
    by_design = {design: [] for design in DESIGNS}
    for trial, name, design in product(range(trials), list_fetched_problems(names), DESIGNS):
        path = ROOT / "results" / f"signal-{seed}-{trees}" / f"{name}-{design}-{trial}.json"
        if not path.exists():
            with collect_notices():
                outcomes = run_trial(name, design, trial, seed, trees)
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(outcomes))
        by_design[design].append(json.loads(path.read_text()))
    tables = {design: pd.DataFrame(rows) for design, rows in by_design.items()}
    tables["any"] = pd.concat(tables.values())
    print_table(
        f"Permuted labels, {trees} trees: rates with exact 95% CIs",
        ("studies", "trials", *tables["any"]),
        ([design, len(table), *table.apply(format_rate)] for design, table in tables.items()),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), names=sys.argv[4:])
