"""Methods by name: the built-in ones, plugin files and installed packages."""

import hashlib
import re
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from normbench.errors import InputError
from normbench.formatting import suggest_name
from normbench.pipeline.base import Method

# Name -> "module:Class" in normbench.methods, imported on first use.
BUILT_IN = {
    "none": "scaling.totals:Unchanged",
    "tss": "scaling.totals:TotalSum",
    "uq": "scaling.totals:UpperQuartile",
    "med": "scaling.totals:Median",
    "css": "scaling.totals:CumulativeSum",
    "tmm": "scaling.tmm:TrimmedMean",
    "tmmwsp": "scaling.tmm:TrimmedMeanWithSingletons",
    "rle": "scaling.relative:RelativeLogExpression",
    "gmpr": "scaling.gmpr:PairwiseRatios",
    "uq_edger": "scaling.relative:EdgerUpperQuartile",
    "med_deseq": "scaling.relative:MedianOfRatios",
    "gmpr_original": "scaling.gmpr:OriginalPairwiseRatios",
    "spikein": "scaling.relative:SpikeIn",
    "oracle": "scaling.relative:Oracle",
    "rarefy": "scaling.rarefy:Rarefy",
    "log": "transforms.logs:Log",
    "clr": "transforms.logs:CentredLogRatio",
    "rclr": "transforms.logs:RobustCentredLogRatio",
    "logcpm": "transforms.logs:LogCountsPerMillion",
    "ast": "transforms.proportions:ArcsineRoot",
    "hellinger": "transforms.proportions:Hellinger",
    "presence": "transforms.proportions:Presence",
    "std": "transforms.proportions:Standardize",
    "rank": "transforms.ranking:Rank",
    "blom": "transforms.ranking:Blom",
    "npn": "transforms.ranking:Nonparanormal",
    "qn": "batch.quantiles:QuantileNormalization",
    "fsqn": "batch.quantiles:FeatureQuantiles",
    "study_rank": "transforms.ranking:StudyRank",
    "bmc": "batch.linear:BatchMeanCentring",
    "limma": "batch.linear:Limma",
    "combat": "batch.combat:Combat",
    "rsim": "scaling.rsim:RSim",
    "vst": "transforms.vst:VarianceStabilizing",
    "conqur": "batch.conqur:ConQuR",
    "combat_seq": "batch.combat_seq:ComBatSeq",
    "sample_rank": "transforms.ranking:SampleRank",
    "percentile": "transforms.ranking:Percentile",
    "mmuphin": "batch.mmuphin:MMUPHin",
    "plsda_batch": "batch.plsda:PlsdaBatch",
}

_STUDY = (
    "tss uq med css tmm rle gmpr clr log ast std rank blom npn logcpm vst qn fsqn bmc limma "
    "combat conqur rsim"
)
_EXTRAS = (
    "none rarefy presence hellinger rclr study_rank tmmwsp combat_seq uq_edger med_deseq "
    "gmpr_original sample_rank mmuphin plsda_batch"
)
SETS = {"study": _STUDY.split(), "all": _STUDY.split() + _EXTRAS.split()}
ENTRY_POINTS = "normbench.methods"

_plugins: dict[str, type[Method]] = {}


def list_method_names() -> list[str]:
    """Return the built-in, plugin and installed methods' names."""
    return list(dict.fromkeys([*BUILT_IN, *_plugins, *_find_entry_points()]))


def find_method(name: str) -> type[Method]:
    key = name.casefold()
    if key in BUILT_IN:
        module, _, attribute = BUILT_IN[key].partition(":")
        return getattr(import_module(f"normbench.methods.{module}"), attribute)
    if key in _plugins:
        return _plugins[key]
    if entry := _find_entry_points().get(key):
        return _load_entry_point(entry)
    if key in SETS:
        raise InputError(f"{name!r} is a set of methods, and one method is needed here.")
    raise InputError(f"there is no method {name!r}. {suggest_name(name, list_method_names())}")


def load_plugins(paths: Iterable[str | Path]) -> list[str]:
    """Run these Python files and register their methods and tests. Return the methods' names."""
    origins: dict[str, Path] = {}
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        for method in _load_plugin_file(path):
            name = _validate_name(method, str(path))
            if name in origins:
                raise InputError(f"{path}: {origins[name]} already defines a method {name!r}.")
            origins[name], _plugins[name] = path, method
    return list(origins)


def _load_plugin_file(path: Path) -> list[type[Method]]:
    """Register the file's per-taxon tests, and return its methods."""
    from normbench.stats.taxon_test import TaxonTest, register_test

    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read this plugin: {error.strerror}.") from error
    module = _execute_module(source, path)
    classes = dict.fromkeys(
        item
        for item in vars(module).values()
        if isinstance(item, type) and item.__module__ == module.__name__ and "name" in vars(item)
    )
    methods = [_set_revision(item, source) for item in classes if issubclass(item, Method)]
    tests = [item for item in classes if issubclass(item, TaxonTest)]
    if not methods and not tests:
        raise InputError(f"{path}: no subclass of normbench.Method or TaxonTest here has a name.")
    for test in tests:
        register_test(test, str(path), hashlib.sha256(source).hexdigest())
    return methods


def _execute_module(source: bytes, path: Path) -> ModuleType:
    """The module is importable only while it runs, so cloudpickle sends its classes by value."""
    module = ModuleType(f"normbench_plugin_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: this plugin failed: {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[module.__name__]
    return module


def _find_entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name.casefold(): entry for entry in entry_points(group=ENTRY_POINTS)}


def _load_entry_point(entry: Any) -> type[Method]:
    origin = f"the installed method {entry.name!r} ({entry.value})"
    try:
        method = entry.load()
    except Exception as error:
        raise InputError(f"{origin} failed to load: {type(error).__name__}: {error}") from error
    is_method = isinstance(method, type) and issubclass(method, Method)
    if not is_method or _validate_name(method, origin) != entry.name.casefold():
        raise InputError(f"{origin} must be a subclass of normbench.Method with that name.")
    source = Path(sys.modules[method.__module__].__file__ or "").read_bytes()
    _plugins[entry.name.casefold()] = _set_revision(method, source + entry.dist.version.encode())
    return method


def _validate_name(method: type[Method], origin: str) -> str:
    name = str(getattr(method, "name", "")).casefold()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"{origin}: a method's name has letters, digits and _, unlike {name!r}.")
    if name in BUILT_IN or name in SETS:
        raise InputError(f"{origin}: the name {name!r} is built in. Choose another.")
    return name


def _set_revision(method: type[Method], source: bytes) -> type[Method]:
    method.revision = hashlib.sha256(source).hexdigest()
    return method
