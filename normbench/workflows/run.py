"""Running a spec: the cells, the recommendation, the controls, then the report."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from normbench.errors import log_notice
from normbench.evaluation.recommendation import Recommendation, compute_recommendation
from normbench.evaluation.refitting import PermutationTest, get_permutation_count
from normbench.evaluation.signal import is_borderline
from normbench.progress import format_fits, log_progress
from normbench.runner.estimate import estimate_run
from normbench.runner.execution import Runner, RunOptions
from normbench.runner.plan import Shard, make_plan
from normbench.runner.pool import handle_shutdown_signals
from normbench.scenarios.base import Scenario
from normbench.spec import Spec, load_spec
from normbench.store.directory import ResultDirectory
from normbench.store.manifest import Manifest
from normbench.store.reader import Run
from normbench.store.tables import ControlKey, ResultTable
from normbench.tasks.base import Control, Selection, Task
from normbench.workflows import rank


@dataclass(frozen=True)
class RunResult:
    """`run` and `recommendation` are None after a dry run, or while other shards have work left."""

    directory: Path
    manifest: Manifest
    run: Run | None = None
    recommendation: Recommendation | None = None
    failed_count: int = 0
    """The failed cells: all of a complete run, and otherwise this shard's."""
    estimate: Sequence[str] = ()
    """The lines that a dry run prints."""


def run(
    spec: str | Path | Mapping[str, Any] | Spec,
    out: str | Path | None = None,
    jobs: int | None = None,
    *,
    iterations: int | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run, resume or extend an experiment, as `normbench run` does.

    Parameters
    ----------
    spec : str, Path or mapping
        A spec file, or its keys in a mapping.
    out : str or Path, optional
        The result directory; by default results/NAME. The values that it holds are reused.
    jobs : int, optional
        Worker processes; by default the cores that this process may use.
    iterations : int, optional
        Replaces the spec's `iterations`.
    overrides : sequence of str, optional
        Changes to the spec, each as "dotted.key=YAML value".
    overwrite : bool, default False
        Discard the results that `out` holds.
    scheduler : str, optional
        The address of a Dask scheduler whose workers compute the results.

    Returns
    -------
    pandas.DataFrame
        The rows of metrics.csv: the condition columns, iteration, method, metric and value.

    Raises
    ------
    InputError
        If the spec is invalid, or `out` holds another experiment. A failed model fit raises
        nothing: it is logged, and listed in failures.csv.
    """
    if not isinstance(spec, Spec):
        spec = load_spec(spec, overrides, iterations)
    elif overrides or iterations is not None:
        raise TypeError("a loaded Spec cannot be changed; give the changes to load_spec")
    result = run_spec(spec, out, jobs=jobs, overwrite=overwrite, scheduler=scheduler)
    if result.failed_count:
        log_notice(format_failures(result))
    assert result.run is not None
    return get_metrics(result.run)


def run_spec(
    spec: Spec,
    out: str | Path | None = None,
    *,
    scenario: Scenario[Any, Any] | None = None,
    notices: Sequence[str] = (),
    jobs: int | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
) -> RunResult:
    """Compute what `out` lacks. The process that finds it complete writes the result files.

    A `scenario` that was already built from `spec` is not built again; `notices` are those that
    building it gave.
    """
    options = RunOptions(jobs, overwrite, None if shard is None else Shard.parse(shard), scheduler)
    path = Path("results", spec.name) if out is None else Path(out).expanduser()
    directory = ResultDirectory(path)
    with handle_shutdown_signals():
        plan, context, points = make_plan(spec, path, scenario, notices)
        if dry_run:
            estimate = estimate_run(plan, context, points, directory, options)
            return RunResult(path, plan.manifest, estimate=estimate)
        with closing(Runner(plan, context, points, directory, options)) as runner:
            runner.compute_cells()
            if runner.store.is_complete:
                return _finish_run(runner, directory, context.task)
            manifest = runner.store.build_manifest()
            return RunResult(path, manifest, failed_count=runner.count_failures())


def _finish_run(runner: Runner, directory: ResultDirectory, task: Task[Any, Any]) -> RunResult:
    with directory.hold_lock():
        run = directory.write_results(runner.store)
        recommendation = compute_recommendation(run)
        # A simulation's truth is known, so it needs no controls.
        controls = _plan_controls(task, recommendation) if run.has_cohorts else ()
        control_keys = runner.compute_controls(controls)
        permutation_keys = compute_permutations(runner, run, recommendation.signal)
        runner.close()
        directory.write_controls(run, runner.store, control_keys + permutation_keys)
        if permutation_keys:  # from scratch: the first result may rest on an earlier run's table
            recommendation = compute_recommendation(run)
        rank.write_evaluation(run, recommendation)
        directory.mark_complete(run)
    return RunResult(directory.path, run.manifest, run, recommendation, runner.count_failures())


def _plan_controls(task: Task[Any, Any], recommendation: Recommendation) -> Sequence[Control]:
    if recommendation.best is None:
        return ()
    labels = (recommendation.best, recommendation.recommended, recommendation.best_batch)
    return task.plan_controls(Selection(*labels))


def compute_permutations(runner: Runner, run: Run, signal: pd.DataFrame) -> list[ControlKey]:
    """Refit the primary candidates to permuted outcomes, if the test of signal is borderline."""
    if not is_borderline(signal):
        return []
    count = get_permutation_count(run)

    def should_stop(table: ResultTable) -> bool:
        test = PermutationTest.from_table(pd.DataFrame(table.rows, columns=table.header), signal)
        return not test.can_be_significant(count)

    log_progress(f"The signal is borderline: testing it with up to {count} permuted outcomes.")
    return runner.compute_permutations(list(signal.index[signal["primary"]]), count, should_stop)


def format_failures(result: RunResult) -> str:
    verb = "gives" if result.manifest.complete else "will give"
    return (
        f"{format_fits(result.failed_count)} failed; {result.directory / 'failures.csv'} {verb} "
        "the reasons. Running again retries only what failed."
    )


def get_metrics(run: Run) -> pd.DataFrame:
    """Return metrics.csv. A grid's conditions are numbers; study names stay text, even `007`."""
    metrics = run.read_table("metrics")
    assert metrics is not None
    columns = {"iteration": metrics["iteration"].astype(int)}
    for name in (*run.manifest.condition_columns, "method", "metric"):
        categories = metrics[name].cat.categories
        if not (run.has_cohorts or name == "method" or "" in categories):
            with suppress(ValueError):
                categories = pd.to_numeric(categories)
        columns[name] = categories.take(metrics[name].cat.codes)
    return metrics.assign(**columns)
