"""The spec file as typed objects. Each scenario and task owns the keys of its settings."""

import os
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, field_validator

from normbench.errors import InputError
from normbench.formatting import format_names, suggest_name
from normbench.pipeline import load_plugins
from normbench.pipeline.candidate import Candidate
from normbench.scenarios import NUMBERED, SCENARIOS
from normbench.scenarios.base import Scenario
from normbench.settings import AnyCase, InputFile, Integer, OneOrMore, Settings
from normbench.spec.document import Document
from normbench.spec.validation import reject_unknown_keys, validate_settings
from normbench.tasks import TASKS
from normbench.tasks.base import Task

MAX_ITERATIONS = 1_000_000


class _CommonSettings(Settings):
    name: str = Field(min_length=1, max_length=200)
    scenario: AnyCase[str]
    task: AnyCase[str] | None = None
    seed: Integer = Field(1, ge=0)
    iterations: Integer = Field(10, ge=1, le=MAX_ITERATIONS)
    methods: OneOrMore[Any] = Field(("study",), min_length=1)
    plugins: OneOrMore[InputFile] = ()
    prior: AnyCase[Literal["atlas", "none"]] = "atlas"

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if set(name) & set("/\\\0") or not name.strip(". "):
            raise ValueError("it names the result directory, so it cannot be a path; use `out`")
        return name

    @field_validator("scenario")
    @classmethod
    def _validate_scenario(cls, name: str) -> str:
        name = NUMBERED.get(name, name)
        if name not in SCENARIOS:
            raise ValueError(f"unknown scenario {name!r}. {suggest_name(name, SCENARIOS)}")
        return name


@dataclass(frozen=True)
class Spec:
    """An experiment: scenario x methods x task."""

    name: str
    scenario: str
    task: str
    seed: int
    iterations: int
    methods: list[Candidate]
    plugins: tuple[Path, ...]
    scenario_settings: Settings
    task_settings: Settings
    prior: str = "atlas"
    """That of the recommendation. It changes no cell."""

    def make_scenario(self) -> Scenario[Any, Any]:
        """Read and check the inputs."""
        return pkgutil.resolve_name(SCENARIOS[self.scenario])(self.scenario_settings, self.seed)

    def make_task(self) -> Task[Any, Any]:
        return pkgutil.resolve_name(TASKS[self.task])(self.task_settings)

    def dump(self, directory: Path, exclude_defaults: bool = False) -> dict[str, Any]:
        """Every key with its default filled in, and paths relative to `directory`."""
        common = {key: getattr(self, key) for key in _CommonSettings.model_fields}
        common["methods"] = [candidate.label for candidate in self.methods]
        for settings in (self.scenario_settings, self.task_settings):
            common |= settings.model_dump(exclude_defaults=exclude_defaults)
        return _relativize_paths(common, directory.resolve())

    def to_yaml(self, directory: Path) -> str:
        return yaml.safe_dump(
            self.dump(directory), sort_keys=False, default_flow_style=None, allow_unicode=True
        )


def load_spec(
    source: str | Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    iterations: int | None = None,
    check_files: bool = True,
) -> Spec:
    """Validate a spec file, or the same keys in a mapping (paths from the current directory).

    With `check_files=False` the data files need not exist.
    """
    if isinstance(source, Mapping):
        document, directory, name = Document("", dict(source)), Path(), "experiment"
    else:
        path = Path(source)
        document, directory, name = Document.read(path), path.parent, path.stem
    document.values.setdefault("name", name)
    for assignment in overrides:
        _reject_key_in_grid(document, document.apply_override(assignment))
    if iterations is not None:
        document.apply_override(f"iterations={iterations}")
    return _build_spec(document, {"directory": directory, "check_files": check_files})


def _build_spec(document: Document, context: dict[str, Any]) -> Spec:
    common = validate_settings(_CommonSettings, document, context)
    scenario = pkgutil.resolve_name(SCENARIOS[common.scenario])
    task_name = common.task or scenario.tasks[0]
    if task_name not in scenario.tasks:
        reason = f"scenario {common.scenario} has no task {task_name!r}. "
        raise InputError(
            document.format_error(("task",), reason + suggest_name(task_name, scenario.tasks))
        )
    task = pkgutil.resolve_name(TASKS[task_name])
    models = (_CommonSettings, scenario.settings_type, task.settings_type)
    reject_unknown_keys(document, models, f"scenario {common.scenario} with task {task_name}")
    scenario_settings = validate_settings(scenario.settings_type, document, context)
    task_settings = validate_settings(task.settings_type, document, context)
    return Spec(
        name=common.name,
        scenario=common.scenario,
        task=task_name,
        seed=common.seed,
        iterations=common.iterations,
        scenario_settings=scenario_settings,
        task_settings=task_settings,
        methods=_parse_methods(common, document, task(task_settings)),
        plugins=common.plugins,
        prior=common.prior,
    )


def _parse_methods(
    common: _CommonSettings, document: Document, task: Task[Any, Any]
) -> list[Candidate]:
    load_plugins([path for path in common.plugins if path.is_file()])
    for index, item in enumerate(common.methods):  # one by one, to name the line
        try:
            task.expand_candidates([item])
        except InputError as error:
            raise InputError(document.format_error(("methods", index), str(error))) from None
    candidates = task.expand_candidates(common.methods)
    counts = Counter(candidate.label for candidate in candidates)
    if repeated := [label for label, count in counts.items() if count > 1]:
        reason = f"different candidates have the label {format_names(repeated)}."
        raise InputError(document.format_error(("methods",), reason))
    return candidates


def _reject_key_in_grid(document: Document, keys: tuple[str | int, ...]) -> None:
    grid = document.values.get("grid")
    blocks = grid if isinstance(grid, list) else [grid]
    varied = {key for block in blocks if isinstance(block, Mapping) for key in block}
    if keys[:-1] == ("simulation",) and keys[-1] in varied:
        reason = f"the grid varies this key, so set grid.{keys[-1]} instead."
        raise InputError(document.format_error(keys, reason))


def _relativize_paths(value: Any, directory: Path) -> Any:
    if isinstance(value, Path):
        return Path(os.path.relpath(value, directory)).as_posix()
    if isinstance(value, Mapping):
        return {key: _relativize_paths(item, directory) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_relativize_paths(item, directory) for item in value]
    return value
