"""Comparing candidates on a user's own cohorts."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from normbench.errors import InputError, collect_notices, log_notice
from normbench.formatting import suggest_name
from normbench.io import parse_where, read_metadata, write_atomically
from normbench.io.axes import ReadContext
from normbench.io.formats.biom import format_json
from normbench.io.formats.frame import check_joinable, convert_counts, has_sparse_values
from normbench.io.matrix import ReadOptions
from normbench.io.provenance import reject_preserved_outcome
from normbench.parallel import use_threads
from normbench.scenarios.base import Scenario
from normbench.spec import Spec, load_spec
from normbench.workflows.run import RunResult, format_failures, get_metrics, run_spec

if TYPE_CHECKING:
    import pandas as pd

    from normbench.workflows.predict import TrainedModel

_SPEC_OPTIONS = ("methods", "plugins", "seed", "design", "classifier", "prior")
_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "prediction": {
        "scenario": "cohorts",
        "iterations": 1,
        "methods": "compare",
        "design": "auto",
        "pairing": "frozen",
    },
    "differential": {"scenario": "implanted", "iterations": 20, "methods": "tests"},
}


def compare(
    counts: Any,
    metadata: Any = None,
    *,
    outcome: str,
    out: str | Path | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> "Comparison":
    """Rank candidates on labelled cohorts, as `normbench compare` does.

    Parameters
    ----------
    counts : DataFrame, path, a list of them, or SciPy sparse matrix
        The count tables. Samples are rows; those of a matrix are in the order of `metadata`.
    metadata : DataFrame or path, optional
        One row for each sample id. Not needed if `counts` holds the metadata columns.
    outcome : str
        The metadata column to predict.
    out : path, optional
        The result directory, where DataFrames are stored under inputs/. By default it is
        temporary, and deleted together with the returned object.
    jobs, overwrite, scheduler
        As for `run`.
    **options
        The command's other options: `outcome_type`, `study`, `case`, `control`, `subject`,
        `batch`, `where`,
        `confounders`, `task`, `design`, `classifier`, `methods`, `prior`, `plugins`, `seed`,
        `iterations`, `overrides` (for ``--set``), `drop_identical`, and those of `read_table`.
        `methods` is a comma-separated string, or a list of labels, `Method` instances,
        scikit-learn classifiers (which follow tss) and (method, classifier) pairs.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the input is invalid, or would let a model see its test samples.
    """
    directory = Path(tempfile.mkdtemp(prefix="normbench-") if out is None else out).expanduser()
    try:
        reject_preserved_outcome(counts, outcome)
        counts, metadata = _store_inputs(counts, metadata, directory / "inputs", options)
        spec, scenario, notices = plan_comparison(counts, metadata, outcome=outcome, **options)
        result = run_spec(
            spec,
            directory,
            scenario=scenario,
            notices=notices,
            jobs=jobs,
            overwrite=overwrite,
            scheduler=scheduler,
        )
    except BaseException:
        if out is None:
            shutil.rmtree(directory, ignore_errors=True)
        raise
    if result.failed_count:
        log_notice(format_failures(result))
    comparison = Comparison(result, spec, scenario)
    if out is None:
        weakref.finalize(comparison, shutil.rmtree, directory, ignore_errors=True)
    return comparison


def plan_comparison(
    counts: Sequence[Path],
    metadata: Path | None,
    *,
    task: str = "prediction",
    iterations: int | None = None,
    overrides: Sequence[str] | None = None,
    **options: Any,
) -> tuple[Spec, Scenario[Any, Any], list[str]]:
    """Read the input once. Returns the spec, its scenario, and the notices given on the way."""
    keys = _make_spec_keys(
        task, {key: value for key, value in options.items() if value is not None}
    )
    keys["data"] |= {"counts": counts, "metadata": metadata}
    spec = _load_untuned_spec(keys, overrides or (), iterations)
    notices: list[str] = []
    try:
        with collect_notices() as notices:
            scenario = spec.make_scenario()
    finally:
        for notice in notices:
            log_notice(notice)
    return replace(spec, scenario_settings=scenario.settings), scenario, notices


def _make_spec_keys(task: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not top-level keys of a spec belong to its `data` block."""
    defaults = _TASK_DEFAULTS.get(task.casefold())
    if defaults is None:
        raise InputError(f"`task` is not {task!r}. {suggest_name(task, _TASK_DEFAULTS)}")
    if task.casefold() != "prediction":
        for name in {"design", "classifier", "confounders", "outcome_type"} & options.keys():
            raise InputError(f"`{name}` does not apply to `task={task}`.")
    keys = {"name": "compare", "task": task, **defaults}
    keys |= {name: options.pop(name) for name in _SPEC_OPTIONS if name in options}
    if not isinstance(options.setdefault("where", {}), Mapping):
        options["where"] = parse_where(options["where"])
    return keys | {"data": options}


def _load_untuned_spec(keys: Any, overrides: Sequence[str], iterations: int | None) -> Spec:
    """Unlike in a spec file, mtry is tuned only on request."""
    spec = load_spec(keys, overrides, iterations)
    classifier = getattr(spec.task_settings, "classifier", None)
    if classifier and "tuning" in classifier.model_dump().keys() - classifier.model_fields_set:
        return load_spec(keys, [*overrides, "classifier.tuning=none"], iterations)
    return spec


def _store_inputs(
    counts: Any, metadata: Any, directory: Path, options: dict[str, Any]
) -> tuple[list[Path], Path | None]:
    """Write DataFrames as files, so that the result directory can be resumed and trained from."""
    tables = list(counts) if isinstance(counts, list | tuple) else [counts]
    is_path = [isinstance(table, str | Path) for table in tables]
    if any(is_path) and not all(is_path):
        raise InputError("`counts` mixes DataFrames and paths; read these with read_table.")
    check_joinable(tables)
    metadata = None if metadata is None else _store_frame(metadata, directory, "metadata")
    if any(map(has_sparse_values, tables)):
        parts = [read_metadata(metadata)] if metadata else []
        sample_ids = parts[0].list_possible_ids() if parts else ()
        context = ReadContext(ReadOptions(), parts, sample_ids)
        options.pop("samples_in_rows", None)
        contents = (format_json(convert_counts(table, context)) for table in tables)
        return [_store_content(item, directory, "counts", "biom") for item in contents], metadata
    if not all(is_path):
        options.update(samples_in_rows=True, decimal="point")
    return [_store_frame(table, directory, "counts") for table in tables], metadata


def _store_frame(source: Any, directory: Path, stem: str) -> Path:
    import pandas as pd

    if isinstance(source, str | Path):
        return Path(source)
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"`{stem}` is a DataFrame or a path, not {type(source).__name__}.")
    label = source.index.name or "sample"
    label = "row" if label in source.columns else label
    content = source.to_csv(sep="\t", index_label=label, lineterminator="\n").encode()
    return _store_content(content, directory, stem, "tsv")


def _store_content(content: bytes, directory: Path, stem: str, extension: str) -> Path:
    """The name has a checksum, so that it never replaces the input of an earlier run."""
    path = directory / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.{extension}"
    with write_atomically(path) as file:
        file.write(content)
    return path


class Comparison:
    """The result of `compare`. Printing it gives the command's output.

    Attributes
    ----------
    directory : Path
        The result directory, with report.html.
    recommendation : Recommendation
        The candidate to use, and the evidence for it.
    ranking, metrics, predictions : DataFrame
        The ranking on the first metric, and the content of metrics.csv and predictions.csv.gz.
    """

    def __init__(self, result: RunResult, spec: Spec, scenario: Scenario[Any, Any]) -> None:
        assert result.run is not None and result.recommendation is not None
        self.directory, self.recommendation = result.directory, result.recommendation
        self._run, self._spec, self._scenario = result.run, spec, scenario

    @cached_property
    def ranking(self) -> "pd.DataFrame":
        from normbench.evaluation.ranking import rank_run

        return rank_run(self._run, self._run.get_metric()).rows

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return get_metrics(self._run)

    @cached_property
    def predictions(self) -> "pd.DataFrame | None":
        table = self._run.read_table("predictions")
        if table is None:
            return None
        types = dict.fromkeys(table.select_dtypes("category"), str)
        has_classes = self._scenario.outcome_type != "continuous"
        return table.astype(types | {"iteration": int, "label": int if has_classes else float})

    def train(self, method: Any = None, n_jobs: int | None = None) -> "TrainedModel":
        """Fit a candidate to all the cohorts.

        Parameters
        ----------
        method : optional
            A label of `ranking`, or any item of `methods`. By default the recommended candidate.
        n_jobs : int, optional
            Threads; by default all cores. It changes no result.

        Returns
        -------
        TrainedModel
        """
        from normbench.workflows.train import Trainer

        trainer = Trainer(self._run, self._spec, self.recommendation, method, self._scenario)
        with use_threads(n_jobs):
            return trainer.train_model()

    def __repr__(self) -> str:
        from normbench.report.terminal import format_run

        return format_run(self._run, self.recommendation)

    def _repr_html_(self) -> str:
        from html import escape

        page = escape((self.directory / "report.html").read_text("utf-8"))
        return f'<iframe sandbox srcdoc="{page}" width="100%" height="800"></iframe>'
