"""The keys of a spec that the compositional scenario owns."""

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import astuple
from functools import partial
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from normbench.formatting import suggest_name
from normbench.io.datasets import DATASETS
from normbench.scenarios.compositional.steps import EFFECTS, FRACTIONS, SPLITS, require_valid
from normbench.scenarios.grid import GridSettings
from normbench.scenarios.source import Source
from normbench.settings import AnyCase, InputFile, OneOrMore, Settings, SettingValidationError

SYNTHETIC = "synthetic"
Rule = TypeVar("Rule")
_CALL = re.compile(r"(\w+)\s*(?:\(([^()]*)\))?")


def parse_rule(text: str, kinds: Mapping[str, type[Rule]]) -> Rule:
    """Build the step that a call such as `fold(2)` or `fold(1/3)` names."""
    name, arguments = _split_rule(text)
    if name not in kinds:
        raise ValueError(f"{name!r} is unknown. {suggest_name(name, kinds)}")
    signature = inspect.signature(kinds[name])
    try:
        signature.bind(*arguments)
    except TypeError:
        usage = f"{name}({', '.join(signature.parameters)})".removesuffix("()")
        raise ValueError(f"write it as {usage}") from None
    return kinds[name](*map(_parse_number, arguments))


def standardize_rule(text: str, kinds: Mapping[str, type[Any]]) -> str:
    """Validate a rule and return its canonical text, which labels its results.

    >>> standardize_rule("CFold (1.0 1e2)", EFFECTS), standardize_rule("fold(2/6)", EFFECTS)
    ('cfold(1, 100)', 'fold(1/3)')
    """
    values = astuple(parse_rule(text, kinds))
    arguments = ", ".join(_format_number(value) for value in values if value is not None)
    return f"{_split_rule(text)[0]}({arguments})".removesuffix("()")


def _split_rule(text: str) -> tuple[str, list[str]]:
    match = _CALL.fullmatch(text.strip().casefold())
    if match is None:
        raise ValueError(
            "write a name and its numbers, like fold(2). Inside [ ] or { }, put quotes around "
            "a rule that contains a comma"
        )
    arguments = re.sub(r"\s*/\s*", "/", match[2] or "")
    return match[1], arguments.replace(",", " ").split()


def _parse_number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    try:
        value = float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    require_valid(abs(value) <= 1e9, f"{text!r} is not a number between -1e9 and 1e9")
    return value


def _format_number(value: float) -> str:
    if value.is_integer():
        return str(int(value))
    if len(repr(value)) > 12:
        for denominator in range(3, 1000):
            if round(value * denominator) / denominator == value:
                return f"{round(value * denominator)}/{denominator}"
    return repr(value)


def _parse_sample_count(value: Any) -> int | str:
    text = str(value).strip().casefold()
    require_valid(text == "all" or (text.isdecimal() and int(text) >= 4), "give 4 or more, or all")
    return text if text == "all" else int(text)


def _parse_signal(value: Any) -> str:
    text = {"true": "on", "false": "off"}.get(word := str(value).strip().casefold(), word)
    require_valid(text in ("both", "on", "off"), "choose both, on or off")
    return text


class ModelParameters(Settings):
    """One condition of the generative model; docs/compositional.md explains each key."""

    template: str = SYNTHETIC
    n: Annotated[Any, PlainValidator(_parse_sample_count)] = "all"
    split: Annotated[str, AfterValidator(partial(standardize_rule, kinds=SPLITS))] = "random"
    balance: float = Field(0.5, gt=0, lt=1)
    pick: AnyCase[Literal["random", "top"]] = "random"
    share: float = Field(0.1, gt=0, lt=1)
    effect: Annotated[str, AfterValidator(partial(standardize_rule, kinds=EFFECTS))] = "none"
    scale: float = Field(1, gt=0, le=1e6)
    fraction: Annotated[str, AfterValidator(partial(standardize_rule, kinds=FRACTIONS))] = "none"
    signal: Annotated[Any, PlainValidator(_parse_signal)] = "both"
    order: AnyCase[Literal["shuffled", "paper"]] = "shuffled"
    keep_rows: bool = False
    normalize: AnyCase[Literal["all", "scored"]] = "all"


class TemplateSource(Source):
    """A template's table and annotations."""

    taxonomy: InputFile | None = None
    clade: OneOrMore[str] = ()
    without_clade: OneOrMore[str] = ()
    subset: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    spike_in: str | None = None
    covariate: str | None = None

    @model_validator(mode="after")
    def _require_metadata(self) -> Self:
        for key in ("subset", "covariate"):
            if getattr(self, key) and not (self.dataset or self.metadata):
                raise SettingValidationError((key,), "this needs `metadata`")
        return self


class CompositionalSettings(GridSettings):
    simulation: ModelParameters = ModelParameters()
    templates: dict[str, TemplateSource] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _set_default_template(cls, values: Any) -> Any:
        templates, simulation = values.get("templates"), values.get("simulation", {})
        if not (templates and isinstance(templates, Mapping) and isinstance(simulation, Mapping)):
            return values
        for name, source in templates.items():
            if name in TemplateSource.model_fields and not isinstance(source, Mapping):
                reason = f"give the template a name, as in templates: {{mine: {{{name}: ...}}}}"
                raise SettingValidationError(("templates", name), reason)
        return {**values, "simulation": {"template": next(iter(templates)), **simulation}}

    @model_validator(mode="after")
    def _check_template_names(self) -> Self:
        known = [*self.templates, SYNTHETIC, *DATASETS]
        for point in self.list_points():
            if (name := point.parameters["template"]) not in known:
                block = "grid" if "template" in point.labels else "simulation"
                reason = f"{name!r} is not a dataset or a name under `templates`. "
                raise SettingValidationError(
                    (block, "template"), reason + suggest_name(name, known)
                )
        return self

    def get_source(self, name: str) -> TemplateSource | None:
        """Return the source of the template `name`, or None for the built-in one."""
        if name in self.templates:
            return self.templates[name]
        return None if name == SYNTHETIC else TemplateSource(dataset=name)
