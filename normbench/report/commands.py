"""The commands that apply a method to a run's own data."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from normbench.data.annotation import is_disabled, join_levels
from normbench.formatting import escape_control_characters, format_table
from normbench.io.datasets import get_dataset_path
from normbench.models import MODELS
from normbench.pipeline.candidate import RAW_COUNTS
from normbench.store.reader import Run

MODEL_FILE = "model.nbm"
NEW_SAMPLES = "new_samples.tsv"
NEW_METADATA = "new_metadata.tsv"
_TEST_KEYS = (
    *(
        "outcome",
        "case",
        "control",
        "study",
        "subject",
        "batch",
        "samples_in_rows",
        "sheet",
        "level",
    ),
    *("decimal", "rename_duplicates", "min_depth", "min_taxa", "min_total", "min_samples"),
    "min_prevalence",
)


@dataclass(frozen=True)
class Command:
    purpose: str
    line: str
    """Quoted for a POSIX shell, with paths that work from the current directory."""


def format_study_counts(details: Mapping[str, Any]) -> str:
    """The cohort table that `compare` shows before it starts."""
    headings = {key: f"{key}s ({details[key]})" for key in ("case", "control") if key in details}
    columns = {
        headings.get(key[:-1], key): [str(row[key]) for row in details["studies"]]
        for key in details["studies"][0]
    }
    return escape_control_characters("\n".join(format_table(columns)))


def build_commands(run: Run, label: str) -> list[Command]:
    """For cohorts, the commands that apply the benchmarked candidate itself to new samples."""
    record = run.manifest.methods[run.methods.index(label)]
    plugins = [
        word
        for plugin in run.spec.get("plugins") or ()
        for word in ("--plugin", _format_path(run.directory / plugin))
    ]
    if run.manifest.task == "differential":
        return [_make_test_command(run, label, plugins)]
    data = run.spec.get("data") if run.has_cohorts else None
    if not data:
        batch = ["--metadata", "samples.tsv", "--batch", "study"] if record.needs_batch else []
        words = ["normalize", "counts.tsv", "--method", label.partition("@")[0], *plugins, *batch]
        return [_make_command("Normalize a table of your own", [*words, "--out", "normalized.tsv"])]
    source = ["--from", _format_path(run.directory), "--method", label]
    new = [NEW_SAMPLES, *_format_sample_options(data, record.needs_batch)]
    if not _can_save(run, label, record.family):
        return [_make_command("Train and score new samples", ["predict", *new, *source])]
    outputs = ["--out", MODEL_FILE, "--normalized", "normalized.tsv"]
    new += ["--model", MODEL_FILE]
    return [
        _make_command("Train on all the cohorts", ["train", *source, *outputs]),
        _make_command("Score new samples", ["predict", *new]),
        _make_command("Normalize new samples", ["normalize", *new, "--out", "new_normalized.tsv"]),
    ]


def _make_test_command(run: Run, label: str, plugins: list[str]) -> Command:
    """On the run's own table if it has a real outcome, and otherwise on placeholder names."""
    data, details = run.spec.get("data") or {}, run.manifest.details
    words: list[Any] = ["counts.tsv", "--metadata", "samples.tsv", "--outcome", "group"]
    if data.get("outcome"):
        words, metadata = [run.directory / name for name in data["counts"]], data["metadata"]
        metadata = metadata and run.directory / metadata
        if data["dataset"]:
            directory = get_dataset_path(data["dataset"])
            words, metadata = [directory / "counts.tsv.gz"], metadata or directory / "samples.tsv"
        words = [
            *map(_format_path, words),
            *(["--metadata", _format_path(metadata)] if metadata else []),
        ]
        for column, levels in data["where"].items():
            words += ["--where", f"{column}={join_levels(levels)}"]
        words += _format_options(
            data | {key: details[key] for key in ("case", "control")}, _TEST_KEYS
        )
    method, separator, test = label.rpartition("@")
    if run.manifest.methods[run.methods.index(label)].family == RAW_COUNTS:
        words += ["--test", label]
    elif separator:
        words += ["--method", method, "--test", test]
    else:
        words += [
            "--method",
            label,
            *(["--test", details["test"]] if details.get("test", "auto") != "auto" else []),
        ]
    return _make_command(
        "Test the taxa", ["test", "differential", *words, *plugins, "--out", "taxa.csv"]
    )


def _format_options(data: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    """The options for those of `keys` that are set. A prevalence of 0 is not the default."""
    words = []
    for key in keys:
        if (value := data.get(key)) or (key == "min_prevalence" and value == 0):
            text = f"{value:.12g}" if isinstance(value, float) else str(value)
            words += [f"--{key.replace('_', '-')}", *([] if value is True else [text])]
    return words


def _can_save(run: Run, label: str, family: str) -> bool:
    """Whether a model file is certain to hold exactly what was benchmarked."""
    default = (run.spec.get("classifier") or {}).get("name")
    is_built_in = (label.partition("@")[2] or default) in MODELS and family != "plugin"
    return is_built_in and run.spec.get("pairing") == "frozen"


def _format_sample_options(data: Mapping[str, Any], needs_batch: bool) -> list[str]:
    """How to read new samples. `where` chose the training samples, so it does not apply."""
    words = _format_options(data, ("samples_in_rows", "decimal", "min_depth", "min_taxa"))
    columns = [
        name for key in ("study", "batch") if (name := data.get(key)) and not is_disabled(name)
    ]
    if needs_batch and columns:
        words += ["--metadata", NEW_METADATA, *(w for name in columns for w in ("--batch", name))]
    return words


def _make_command(purpose: str, words: list[str]) -> Command:
    return Command(purpose, shlex.join(["normbench", *words]))


def _format_path(path: Path) -> str:
    path, current = path.resolve(), Path.cwd().resolve()
    text = str(path.relative_to(current) if path.is_relative_to(current) else path)
    return f"./{text}" if text.startswith("-") else text
