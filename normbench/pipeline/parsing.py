"""Parsing method expressions (`tmm+log`, `rsim:eta=0.05`, `study`, a sweep) into pipelines."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING
from itertools import product
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.errors import InputError
from normbench.formatting import format_names, suggest_name
from normbench.pipeline.base import Method, get_defaults
from normbench.pipeline.chain import MethodPipeline
from normbench.pipeline.registry import SETS, find_method

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# What a separator cannot split: a quoted value, or a number such as 1e+6.
_ATOMIC_VALUE = r"""=\s*(?:(?:"[^"]*")+|'[^']*'|[\d.]+[eE]\+\d+)"""
_MAX_SWEEP_SIZE = 10_000

Arguments = dict[str, Any]


def parse_method(text: str) -> MethodPipeline:
    """Parse one method or chain.

    >>> parse_method("TSS + log+bmc").label
    'tss+log+bmc'
    """
    return _build_pipeline(_parse_steps(text))


def to_pipeline(method: str | Method | type[Method]) -> MethodPipeline:
    """Convert a method expression, or a `Method` subclass or instance."""
    if isinstance(method, str):
        return parse_method(method)
    if isinstance(method, type) and issubclass(method, Method):
        return MethodPipeline([build_method(method, {})])
    if isinstance(method, Method):
        return MethodPipeline([method])
    raise InputError(f"a method is a name such as 'tss', or a normbench.Method, not {method!r}.")


def normalize_array(method: str, counts: Any, batches: Sequence[str] | None = None) -> Floats:
    """Normalize a taxa x samples array, for examples. Its rows and columns are named 0, 1, ...

    >>> normalize_array("tss", [[1, 0], [3, 2]]).tolist()
    [[0.25, 0.0], [0.75, 1.0]]
    """
    values = np.array(counts, dtype=np.float64)
    taxa, samples = (tuple(map(str, range(size))) for size in values.shape)
    dataset = Dataset(Table(values, taxa, samples), batches)
    return parse_method(method).normalize(dataset).table.values.copy()


def split_methods(text: str) -> list[str]:
    """Split a comma-separated list.

    >>> split_methods('tss, spikein:taxon="a,b"')
    ['tss', 'spikein:taxon="a,b"']
    """
    return [item for item in _split_unquoted(text, ",") if item]


def expand_methods(items: Sequence[Any]) -> list[MethodPipeline]:
    """Return the distinct pipelines of names, sets, comma-separated lists, sweeps and Methods."""
    pipelines = {pipeline.label: pipeline for item in items for pipeline in _expand_item(item)}
    return list(pipelines.values())


def _expand_item(item: Any) -> Iterator[MethodPipeline]:
    if isinstance(item, Mapping):
        yield from _expand_sweep(item)
    elif isinstance(item, str):
        for text in split_methods(item) or [item]:
            yield from map(parse_method, SETS.get(text.casefold(), [text]))
    elif isinstance(item, Method | type):
        yield to_pipeline(item)
    else:
        raise InputError(f"a method is a name or a block with `name`, not {item!r}.")


def _expand_sweep(block: Mapping[str, Any]) -> Iterator[MethodPipeline]:
    grid = _collect_arguments(
        [(str(key), value) for key, value in block.items()], "a method's block"
    )
    name = grid.pop("name", None)
    if not isinstance(name, str):
        raise InputError("a method's block needs one `name`, as in {name: rsim, eta: [0, 0.1]}.")
    choices = [value if isinstance(value, list | tuple) else [value] for value in grid.values()]
    size = 1
    for key, values in zip(grid, choices, strict=True):
        size *= len(values)
        if not 0 < size <= _MAX_SWEEP_SIZE:
            raise InputError(f"{name}: {key} must give 1 to {_MAX_SWEEP_SIZE} settings in all.")
    for values in product(*choices):
        steps = _parse_steps(name)
        for key, value in zip(grid, values, strict=True):
            arguments = _find_step_arguments(key, steps)
            if key in arguments:
                raise InputError(f"{name}: {key} is given twice.")
            arguments[key] = value
        yield _build_pipeline(steps)


def _find_step_arguments(key: str, steps: list[tuple[str, Arguments]]) -> Arguments:
    """The arguments of the step that has this parameter; the first step's if none has it."""
    matches = [
        arguments
        for name, arguments in steps
        if key in map(str.casefold, find_method(name).parameters)
    ]
    if len(matches) > 1:
        raise InputError(f"several steps have a parameter {key!r}: write it as name:{key}=value.")
    return matches[0] if matches else steps[0][1]


def _build_pipeline(steps: list[tuple[str, Arguments]]) -> MethodPipeline:
    return MethodPipeline([build_method(find_method(name), arguments) for name, arguments in steps])


def _parse_steps(text: str) -> list[tuple[str, Arguments]]:
    steps = []
    for step in _split_unquoted(text, "+"):
        name, *pairs = _split_unquoted(step, ":")
        if not name:
            raise InputError(f"a method's name is missing in {text!r}.")
        steps.append(
            (name, _collect_arguments([_parse_argument(pair, name) for pair in pairs], name))
        )
    return steps


def _parse_argument(text: str, name: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise InputError(f"{name}: write a parameter as {name}:key=value, not {text!r}.")
    if value[0] not in "\"'":
        return key, value
    if len(value) < 2 or value[-1] != value[0]:
        raise InputError(f"{name}: the quotes around the value of {key} are not closed.")
    return key, value[1:-1].replace('""', '"') if value[0] == '"' else value[1:-1]


def _collect_arguments(pairs: Sequence[tuple[str, Any]], context: str) -> Arguments:
    arguments: Arguments = {}
    for key, value in pairs:
        if key.casefold() in arguments:
            raise InputError(f"{context}: {key} is given twice.")
        arguments[key.casefold()] = value
    return arguments


def _split_unquoted(text: str, separator: str) -> list[str]:
    parts, start = [], 0
    for match in re.finditer(f"{_ATOMIC_VALUE}|{re.escape(separator)}", text):
        if match[0] == separator:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def build_method(method: type[Method], arguments: Mapping[str, Any]) -> Method:
    """Instantiate a method from parameter values, which may be text."""
    keys = {key.casefold(): key for key in method.parameters}
    values = {}
    for name, value in arguments.items():
        key = keys.get(name.casefold())
        if key is None:
            hint = suggest_name(name, keys) if keys else "It has none."
            raise InputError(f"{method.name} has no parameter {name!r}. {hint}")
        values[key] = _convert_value(value, method.parameters[key], f"{method.name}: {key}")
    for key, default in get_defaults(method).items():
        if default is MISSING and key not in values:
            raise InputError(f"{method.name} needs a value for {key}: {method.name}:{key}=...")
    try:
        return method(**values)
    except ValueError as error:
        raise InputError(f"{method.name}: {error}") from error


def _convert_value(value: Any, kind: Any, context: str) -> Any:
    text = str(value)
    if get_origin(kind) in (Union, UnionType):
        if NoneType in get_args(kind) and text.casefold() in ("none", "null"):
            return None
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is Literal:
        options = {str(option): option for option in get_args(kind)}
        if text not in options:
            raise InputError(f"{context} must be one of {format_names(options)}, not {text!r}.")
        return options[text]
    if kind is bool:
        if text.casefold() not in _BOOLEANS:
            raise InputError(f"{context} must be true or false, not {text!r}.")
        return _BOOLEANS[text.casefold()]
    return _parse_number(text, kind, context) if kind in (int, float) else text


def _parse_number(text: str, kind: type, context: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        expected = "an integer" if kind is int else "a number"
        raise InputError(f"{context} must be {expected}, not {text!r}.")
    return kind(number)
