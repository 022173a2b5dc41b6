"""Choosing the metadata columns that give each sample's outcome, study and subject."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from normbench.data.dataset import Dataset, Outcome, OutcomeType
from normbench.data.metadata import Metadata
from normbench.data.numerals import is_number_like
from normbench.data.repeats import find_subject_column
from normbench.data.table import Floats
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names

Levels = str | Sequence[str] | None
"""One level, several as "A,B", or a sequence of either."""

MAX_CLASSES = 20
_MAX_AMBIGUOUS_LEVELS = 10
_STUDY_COLUMN = re.compile(
    r"(study|cohort|dataset|(bio)?project)(id|name|accession|title)?|qiitastudyid"
)
_CONTROL_LEVELS = frozenset(
    {"control", "controls", "ctrl", "ctr", "healthy", "healthycontrol", "hc", "normal"}
    | {"negative", "no", "false", "0", "00"}
)
_CASE_LEVELS = frozenset({"case", "cases", "disease", "diseased", "positive", "yes", "true"})


def require_metadata(dataset: Dataset, parameter: str) -> Metadata:
    """Return the metadata in which `parameter` names a column."""
    if dataset.metadata is None:
        raise InputError(
            f"`{parameter}` names a metadata column, and {dataset.table.name} has none: "
            "pass `metadata`."
        )
    return dataset.metadata


def is_disabled(column: str | None) -> bool:
    """Whether a column parameter is the word `none`."""
    return column is not None and column.strip().casefold() == "none"


def assign_outcome(
    dataset: Dataset,
    column: str,
    outcome_type: OutcomeType | None = None,
    case: Levels = None,
    control: Levels = None,
) -> Dataset:
    """Set an outcome of any type, which is inferred unless it is given or ambiguous."""
    metadata, samples = require_metadata(dataset, "outcome"), dataset.table.samples
    column = metadata.find_column(column)
    has_sides = case is not None or control is not None
    if has_sides and outcome_type not in (None, "binary"):
        raise InputError(f"`case` and `control` make a binary outcome, not a {outcome_type} one.")
    levels = sorted(set(metadata.get_values(column, samples, missing_ok=True)) - {""})
    if has_sides or outcome_type == "binary" or (len(levels) <= 2 and outcome_type != "continuous"):
        return assign_binary_outcome(dataset, column, case, control)
    dataset = _drop_missing_outcomes(dataset, metadata, column)
    samples = dataset.table.samples
    if (outcome_type or _infer_outcome_type(metadata, column, levels)) == "continuous":
        outcome = Outcome(column, _read_numbers(metadata, column, samples, levels))
        summary = f"continuous, from {outcome.values.min():g} to {outcome.values.max():g}"
    elif len(levels) > MAX_CLASSES:
        raise InputError(
            f"{metadata.name}: the column {column!r} has {len(levels)} levels, and the limit is "
            f"{MAX_CLASSES} classes: {format_names(levels, 5)}."
        )
    else:
        levels.sort(key=lambda level: not is_control_level(level))
        codes = [levels.index(value) for value in metadata.get_values(column, samples)]
        outcome = Outcome(column, np.array(codes, dtype=float), tuple(levels))
        summary = f"multiclass: {format_names(levels, None)}"
    if outcome_type is None:
        log_notice(f"The outcome {column!r} is {summary}. `case` and `control` make it binary.")
    return replace(dataset, outcome=outcome)


def _drop_missing_outcomes(dataset: Dataset, metadata: Metadata, column: str) -> Dataset:
    """An empty cell is an unknown value, but a missing row may be a mistyped id."""
    samples = dataset.table.samples
    metadata.get_values(column, metadata.find_unlisted(samples))  # raises, naming any
    is_known = np.array(metadata.get_values(column, samples, missing_ok=True)) != ""
    if not is_known.all():
        names = format_names(np.array(samples)[~is_known])
        log_notice(f"Left out {(~is_known).sum()} samples with no {column!r}: {names}.")
    return dataset.take_samples(is_known)


def _infer_outcome_type(metadata: Metadata, column: str, levels: Sequence[str]) -> OutcomeType:
    number_count = sum(map(is_number_like, levels))
    if column in metadata.categorical or number_count <= len(levels) / 2:
        return "multiclass"
    if number_count > _MAX_AMBIGUOUS_LEVELS:
        return "continuous"
    raise InputError(
        f"{metadata.name}: the column {column!r} has the values {format_names(levels, 20)}, which "
        "may be classes or a scale.\nPass `outcome_type=multiclass` or `outcome_type=continuous`, "
        "or choose two with `case` and `control`."
    )


def _read_numbers(
    metadata: Metadata, column: str, samples: Sequence[str], levels: Sequence[str]
) -> Floats:
    for sample, value in zip(samples, metadata.get_values(column, samples), strict=True):
        if not is_number_like(value):
            raise InputError(
                f"{metadata.name}: the {column!r} of {sample!r} is {value!r}, and a continuous "
                "outcome needs numbers.\nCorrect the cell, or empty it to leave the sample out."
            )
    if len(levels) < 2:
        raise InputError(f"{metadata.name}: the column {column!r} is constant among these samples.")
    return np.asarray(replace(metadata, categorical=frozenset()).get_covariate(column, samples))


def assign_binary_outcome(
    dataset: Dataset, column: str, case: Levels = None, control: Levels = None
) -> Dataset:
    """Set a two-level outcome. Several levels on one side are merged; others are excluded."""
    metadata, samples = require_metadata(dataset, "outcome"), dataset.table.samples
    column = metadata.find_column(column)
    sides = [find_levels(metadata, column, levels) for levels in (case, control)]
    if all(sides) and metadata.find_unlisted(samples):
        metadata.get_values(column, metadata.find_unlisted(samples))  # raises, naming them
    values = metadata.get_values(column, samples, missing_ok=all(sides))
    cases, controls = _resolve_sides(metadata.name, column, Counter(filter(None, values)), *sides)
    levels = (join_levels(controls), join_levels(cases))
    outcome = Outcome(column, np.isin(values, cases).astype(float), levels)
    keep = np.isin(values, [*cases, *controls])
    if not keep.all():
        others = Counter(level or "no value" for level in np.array(values)[~keep].tolist())
        log_notice(
            f"Left out {(~keep).sum()} samples whose {column} is neither {levels[1]!r} nor "
            f"{levels[0]!r} ({', '.join(f'{n} {level}' for level, n in others.items())}): "
            f"{format_names(np.array(samples)[~keep])}."
        )
    return replace(dataset, outcome=outcome).take_samples(keep)


def join_levels(levels: Sequence[str]) -> str:
    """Write levels as one parameter value.

    >>> join_levels(["mouth", "gut, upper"])
    'mouth,"gut, upper"'
    """
    return ",".join(f'"{name}"' if "," in name and len(levels) > 1 else name for name in levels)


def find_levels(metadata: Metadata, column: str, levels: Levels) -> list[str]:
    """A comma separates levels, unless it is part of one level's name."""
    names = []
    for text in map(str, [] if levels is None else np.atleast_1d(levels)):
        try:
            names.append(metadata.find_level(column, text))
        except InputError:
            parts = (part.strip().strip('"') for part in re.findall(r'\s*"[^"]*"|[^,]+', text))
            names += [metadata.find_level(column, part) for part in [*parts] or [text]]
    return list(dict.fromkeys(names))


def _resolve_sides(
    source: str, column: str, counts: Counter[str], cases: list[str], controls: list[str]
) -> tuple[list[str], list[str]]:
    listing = ", ".join(f"{level!r} ({count})" for level, count in counts.most_common(10))
    summary = f"{source}: among these samples the column {column!r} has {listing or 'no values'}"
    if absent := [level for level in (*cases, *controls) if level not in counts]:
        raise InputError(f"{summary}, and no {absent[0]!r}.")
    if shared := [level for level in cases if level in controls]:
        raise InputError(f"the case and the control cannot both be {shared[0]!r}.")
    if cases and controls:
        return cases, controls
    others = [level for level in counts if level not in (*cases, *controls)]
    expected_count = 1 if cases or controls else 2
    if len(others) < expected_count:
        raise InputError(f"{summary}. An outcome needs two levels.")
    if len(others) > expected_count:
        raise InputError(
            f"{summary}: {len(counts)} levels, and an outcome needs two.\n"
            "Name them with `case=LEVEL` `control=LEVEL`; A,B merges two levels."
        )
    if cases or controls:
        return cases or others, controls or others
    for first, second in (others, others[::-1]):
        if _is_case(first, second) and not _is_case(second, first):
            log_notice(f"Cases are {first!r} and controls {second!r}; `case` changes that.")
            return [first], [second]
    raise InputError(f"{summary}.\nSay which is the case with `case=LEVEL`.")


def is_control_level(level: str) -> bool:
    return _strip_punctuation(level) in _CONTROL_LEVELS


def _is_case(level: str, other: str) -> bool:
    level, other = _strip_punctuation(level), _strip_punctuation(other)
    return level in _CASE_LEVELS or other in _CONTROL_LEVELS or other == f"non{level}"


def _strip_punctuation(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def assign_studies(dataset: Dataset, column: str | None) -> Dataset:
    """Set each sample's study. Without `column`, refuse metadata that shows several studies.

    Pooling studies rewards whatever tells them apart, so it takes the explicit word `none`.
    """
    samples, metadata = dataset.table.samples, dataset.metadata
    if is_disabled(column):
        return dataset
    if column is not None:
        return replace(
            dataset, studies=require_metadata(dataset, "study").get_values(column, samples)
        )
    outcome = dataset.outcome and dataset.outcome.name
    for name in metadata.columns if metadata else ():
        if metadata and name != outcome and _STUDY_COLUMN.fullmatch(_strip_punctuation(name)):
            levels = sorted(set(metadata.get_values(name, samples, missing_ok=True)) - {""})
            if len(levels) > 1:
                raise InputError(
                    f"{metadata.name}: the column {name!r} shows several studies: "
                    f"{format_names(levels)}.\nPass `study={name}`, or `study=none` to pool them."
                )
    return dataset


def assign_subjects(dataset: Dataset, column: str | None, across_studies: bool = True) -> Dataset:
    """Set each sample's subject. Without `column`, refuse metadata that shows repeated subjects.

    Call it after the outcome, studies and batches are set: they are evidence in the search.
    Without `across_studies`, an id that repeats only across studies is no repeat.
    """
    if is_disabled(column):
        return dataset
    if column is not None:
        subjects = require_metadata(dataset, "subject").get_values(column, dataset.table.samples)
        return replace(dataset, subjects=subjects)
    if evidence := find_subject_column(dataset, across_studies):
        name, reason = evidence
        raise InputError(
            f"{require_metadata(dataset, 'subject').name}: the column {name!r} shows repeated "
            f"samples of one subject ({reason}), and such samples are not independent.\n"
            f"Pass `subject={name}`, or `subject=none` if they are."
        )
    return dataset
