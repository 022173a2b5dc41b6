"""The base classes of every method, built in or not. docs/plugins.md explains the contract."""

import re
from dataclasses import dataclass, fields, replace
from types import CodeType
from typing import Any, ClassVar, Literal, TypeAlias, dataclass_transform, get_type_hints

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.data.values import Values
from normbench.errors import InputError, NotApplicable, log_notice
from normbench.formatting import format_names
from normbench.pipeline.data import Batches, MethodInput, Normalized, Scale
from normbench.seeds import compute_digest

ABUNDANCES: tuple[Scale, ...] = ("counts", "proportions", "scaled")
ANYTHING: tuple[Scale, ...] = (*ABUNDANCES, "log", "scores")
SMALLEST_NEW_BATCH = 10

Preparation = Literal["input", "proportions", "log"]
CountsNeeded = Literal["no", "reads", "whole"]
Output: TypeAlias = "Values | Normalized"
Model = dict[str, Any]
"""What a built-in method learns. The keys are fields of model files, so they never change."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Method:
    """A normalization. Subclass it, set `name` and define `transform`.

    Annotated class attributes are its parameters (`name:key=value`), of type float, int, bool,
    str or Literal, optionally `| None`. Check their ranges in `__post_init__`, with ValueError.
    docs/plugins.md lists the class attributes and the fields of `data`.

    Examples
    --------
    >>> class Root(Method):
    ...     name = "root"
    ...     degree: float = 2.0
    ...     def transform(self, data, model):
    ...         return (data.values / data.totals) ** (1 / self.degree)
    >>> Root(degree=3.0).degree
    3.0
    """

    name: ClassVar[str]
    family: ClassVar[str] = "plugin"
    """scaling, transformation, batch or plugin."""
    citation: ClassVar[str] = ""
    complexity: ClassVar[int] = 3
    """From 0 (none) to 5. Of methods that score alike, the simplest is recommended."""
    revision: ClassVar[int | str] = 1
    """Incremented whenever results change, so that old checkpoints are not reused.

    For a user's class it is a digest of the plugin file, or else of the class's own code.
    """
    ranked: ClassVar[bool] = True
    """False for an oracle, which cannot be used on real data."""

    takes: ClassVar[tuple[Scale, ...]] = ("counts",)
    """The scales that it accepts from an earlier step of a chain."""
    works_on: ClassVar[Preparation] = "input"
    """The preparation: `proportions` applies tss to counts; `log` then takes their log."""
    gives: ClassVar[Scale] = "scaled"
    needs_counts: ClassVar[CountsNeeded] = "no"
    """`reads` refuses proportions and percentages; `whole` refuses any fraction."""
    keeps_sparse: ClassVar[bool] = False
    """Whether it gets a sparse table as such, in `data.matrix`. If not, that is dense."""
    keeps_empty_samples: ClassVar[bool] = False
    needs_batch: ClassVar[bool] = False
    uses_covariates: ClassVar[bool] = False
    needs_covariate: ClassVar[bool] = False
    reference_batch: ClassVar[Literal["unused", "optional", "required"]] = "unused"
    """Where it is required and the user names none, it is the largest batch."""
    holds_profiles: ClassVar[bool] = False
    """Whether its model holds the values of individual training samples."""
    pair_mode: ClassVar[str | None] = None
    """Overrides the default of `pairing: study`; see `normbench.pipeline.pairing`."""
    sees_new_taxa: ClassVar[bool] = True
    """Whether taxa that training lacked are passed, as the rows from `data.known_count` on.

    Defining `fit` makes the default False.
    """
    has_frozen_form: ClassVar[bool] = False
    """Defining `transform` makes the default True."""
    parameters: ClassVar[dict[str, Any]] = {}
    """The parameters' types, collected from the annotations."""

    def __init_subclass__(cls) -> None:
        if "fit" in vars(cls) and "sees_new_taxa" not in vars(cls):
            cls.sees_new_taxa = False
        if "transform" in vars(cls) and "has_frozen_form" not in vars(cls):
            cls.has_frozen_form = True
        if "revision" not in vars(cls) and not cls.__module__.startswith("normbench."):
            members = {key: item for key, item in vars(cls).items() if not key.startswith("__")}
            cls.revision = compute_digest(cls.revision, _describe_code(sorted(members.items())))
        all_fields = fields(dataclass(frozen=True, kw_only=True)(cls))  # type: ignore[arg-type]
        hints = get_type_hints(cls)
        names = (item.name for item in all_fields if item.name not in Method.__annotations__)
        cls.parameters = {name: hints[name] for name in names}

    def fit(self, data: MethodInput) -> Any:
        """Learn whatever `transform` needs from the training table, as plain data."""
        return None

    def transform(self, data: MethodInput, model: Any) -> Output:
        """Normalize each sample from its own values and the model alone."""
        raise NotImplementedError(f"{self.name} defines neither transform nor normalize")

    def fit_transform(self, data: MethodInput) -> tuple[Any, Output]:
        """Return the model and the training table's output."""
        model = self.fit(data)
        return model, self.transform(data, model)

    def normalize(self, data: MethodInput) -> Output:
        """Normalize one table by itself. Override it where that is not fit and transform."""
        return self.fit_transform(data)[1]

    def compile_kernels(self) -> None:
        """Compile any kernels, once, before parallel workers start."""


class BatchMethod(Method):
    """A method that needs whole batches. Write `normalize`; the frozen form follows from it."""

    family = "batch"
    needs_batch = True
    sees_new_taxa = False
    within_batch: ClassVar[bool] = False
    """Whether a batch's result needs no other batch. If not, `normalize` gets at least two."""

    def normalize(self, data: MethodInput) -> Floats:
        raise NotImplementedError(f"{self.name} does not define normalize")

    def fit_transform(self, data: MethodInput) -> tuple[Model, Floats]:
        """Correct the training batches among themselves; together they are the later reference."""
        if self.within_batch:
            return {}, self.normalize(data)
        values = self.normalize(data) if len(data.batches.names) > 1 else data.values
        if data.covariates or (summary := self.summarize_reference(values)) is None:
            summary = {"profiles": values, "covariates": dict(data.covariates)}
        return summary, values

    def summarize_reference(self, values: Floats) -> Model | None:
        """Return statistics that `transform_batch` can use in place of the training table."""
        return None

    def transform_batch(self, batch: MethodInput, model: Model) -> Floats:
        """Map one new batch to the reference that `summarize_reference` described."""
        return self.normalize(batch)

    def normalize_to_reference(self, data: MethodInput) -> Floats:
        """Normalize the training table and a new batch; only the batch's values are used."""
        return self.normalize(data)

    def transform(self, data: MethodInput, model: Model) -> Floats:
        values = np.empty_like(data.values)
        for code, columns in enumerate(data.batches.members):
            if len(columns) < SMALLEST_NEW_BATCH:
                raise NotApplicable(
                    f"{self.name} needs at least {SMALLEST_NEW_BATCH} samples in a new batch, and "
                    f"{data.batches.names[code]!r} has {len(columns)}: in so few, the batch effect "
                    "is confounded with the samples' own differences."
                )
            batch = data.take_batch(code)
            if "profiles" in model:
                joint = self.normalize_to_reference(_prepend_training(batch, model))
                values[:, columns] = joint[:, -len(columns) :]
            else:
                values[:, columns] = self.transform_batch(batch, model)
        return values

    def encode_groups(self, data: MethodInput) -> Indices:
        """Number the sorted levels of the one categorical covariate; without one, all are 0."""
        if not data.covariates:
            return np.zeros(len(data.samples), dtype=np.intp)
        (name, values), *others = data.covariates.items()
        if others:
            raise InputError(
                f"{self.name} takes one covariate, not {format_names(data.covariates)}."
            )
        data.encode_covariates()  # refuses a confounded design
        levels, codes = np.unique(values, return_inverse=True)
        if isinstance(values, np.ndarray) and len(levels) > 2:
            raise InputError(
                f"{self.name} needs groups, and {name!r} holds numbers. Give the groups names, or "
                "use combat, limma, conqur or mmuphin, which take numeric covariates."
            )
        return codes

    def report_uncorrected(self, data: MethodInput, mask: Mask, reason: str) -> None:
        """Log the taxa of `mask` that have any variation to correct."""
        rows = np.flatnonzero(mask)
        rows = rows[np.ptp(data.values[rows], axis=1) > 0]
        if rows.size:
            log_notice(
                f"{self.name} left {rows.size} of {len(mask)} taxa of {data.name} uncorrected, "
                f"because {reason}: {format_names((data.taxa[row] for row in rows), 3)}."
            )


def _describe_code(item: Any) -> Any:
    """Reduce class members to their bytecode and constants, which are equal in every process."""
    item = getattr(item, "__code__", item)
    if isinstance(item, CodeType):
        return item.co_code.hex(), item.co_names, _describe_code(item.co_consts)
    if isinstance(item, list | tuple):
        return list(map(_describe_code, item))
    return repr(item) if isinstance(item, str | int | float) else None


def _prepend_training(batch: MethodInput, model: Model) -> MethodInput:
    name, size = "the training table", model["profiles"].shape[1]
    training = replace(
        batch,
        matrix=model["profiles"],
        samples=tuple(f"training sample {number}" for number in range(1, size + 1)),
        batches=Batches(np.zeros(size, np.intp), (name,), 0, batch.batches.column),
        covariates=model["covariates"],
        name=name,
    )
    return training.concatenate_samples(batch)


def get_defaults(method: Any) -> dict[str, Any]:
    """Each parameter's default, which is `dataclasses.MISSING` for a required one."""
    return {item.name: item.default for item in fields(method) if item.name in method.parameters}


def format_label(method: Method) -> str:
    """The name, then the parameters that differ from their defaults, sorted."""
    changed = {
        key.lower(): getattr(method, key)
        for key, default in get_defaults(method).items()
        if getattr(method, key) != default
    }
    pairs = (f"{key}={format_value(changed[key])}" for key in sorted(changed))
    return ":".join([method.name.lower(), *pairs])


def format_value(value: Any) -> str:
    """Format a value as it is typed after `key=`.

    >>> [format_value(value) for value in (0.0, 1e-5, True, "otu7", "a:b", "a@b")]
    ['0', '1e-05', 'true', 'otu7', '"a:b"', '"a@b"']
    """
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return str(int(value) if value == int(value) else value)
    if re.fullmatch(r"""[^\s:+,@"']+""", value):
        return value
    return '"' + value.replace('"', '""') + '"'
