"""The identity of an experiment: whether stored values are valid for the requested spec."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from normbench import __version__
from normbench.spec import Spec
from normbench.store.manifest import Experiment

# A change in these keys alters the value of no cell.
_EXTENDABLE_KEYS = ("name", "iterations", "methods", "plugins", "grid", "prior")
_REVISION_PREFIX = "revision."


def compute_input_checksums(spec: Spec, files: Iterable[Path], directory: Path) -> dict[str, str]:
    """Compute the SHA-256 of `files` and of the plugins, keyed as in `Manifest.inputs`."""
    strings = set(_iterate_strings(spec.dump(directory)))
    checksums = {}
    for path in (*files, *spec.plugins):
        relative = Path(os.path.relpath(path.resolve(), directory.resolve())).as_posix()
        key = relative if relative in strings else f"{path.parent.name}/{path.name}"
        with path.open("rb") as file:
            checksums[key] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def identify_experiment(
    spec: Spec, checksums: Mapping[str, str], revisions: Mapping[str, int | str], directory: Path
) -> Experiment:
    """Collect what the values depend on. `revisions` are those of the scenario and the task."""
    values = spec.dump(directory)
    strings = set(_iterate_strings(values))
    fixed = {key: value for key, value in values.items() if key not in _EXTENDABLE_KEYS}
    settings = {key: _replace_paths(value, checksums) for key, value in _flatten_keys(fixed)}
    explicit = dict(_flatten_keys(spec.dump(directory, exclude_defaults=True)))
    revised = {_REVISION_PREFIX + owner: value for owner, value in revisions.items() if value}
    experiment = Experiment(
        token=secrets.token_hex(4),
        version=__version__,
        settings=settings | revised,
        datasets={name: checksum for name, checksum in checksums.items() if name not in strings},
    )
    # It is compared with a stored one, so it must have been through JSON as well.
    experiment = Experiment.model_validate_json(experiment.model_dump_json())
    return experiment.model_copy(update={"default_keys": frozenset(settings.keys() - explicit)})


def list_differences(stored: Experiment, requested: Experiment) -> list[str]:
    """Describe each change that invalidates the stored values."""
    changes = []
    if stored.version != requested.version:
        changes.append(f"normbench was version {stored.version} and is now {requested.version}")
    for key in requested.settings | stored.settings:
        old, new = stored.settings.get(key), requested.settings.get(key)
        is_new_default = key in requested.default_keys and key not in stored.settings
        if not is_new_default and old not in (new, [new]) and [old] != new:
            changes.append(_format_change(key, old, new))
            if key in ("scenario", "task"):  # the other keys differ as a consequence
                break
    for name, checksum in requested.datasets.items():
        if stored.datasets.get(name, checksum) != checksum:
            changes.append(f"the content of {name} has changed")
    return changes


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_strings(item)


def _flatten_keys(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in block.items():
        if isinstance(value, Mapping):
            yield from _flatten_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _replace_paths(value: Any, checksums: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_replace_paths(item, checksums) for item in value]
    if isinstance(value, str) and value in checksums:
        return {"file": Path(value).name, "sha256": checksums[value]}
    return value


def _format_change(key: str, old: Any, new: Any) -> str:
    if key.startswith(_REVISION_PREFIX):
        owner = key.removeprefix(_REVISION_PREFIX)
        return f"the {owner} was revised, and gives other values for these settings"
    if _format_value(old) != _format_value(new):
        return f"{key} was {_format_value(old)} and is now {_format_value(new)}"
    pairs = zip(old, new, strict=True) if isinstance(new, list) else [(old, new)]
    files = ", ".join(_format_value(after) for before, after in pairs if before != after)
    return f"the content of {files} ({key}) has changed"


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict) and "sha256" in value:
        return value["file"]
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
