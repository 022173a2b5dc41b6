"""Settings that a spec may vary on a grid."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, product
from typing import Any, Self

from pydantic import Field, ValidationError, field_serializer, model_validator

from normbench.scenarios.base import Point, Value
from normbench.settings import OneOrMore, Settings, SettingValidationError

MAX_POINTS = 100_000


class GridSettings(Settings):
    """`simulation` holds the parameters, and `grid` varies any of them.

    A grid is one block of lists, which are crossed, or a list of such blocks. Subclasses give
    `simulation` its type.
    """

    simulation: Settings = Settings()
    grid: OneOrMore[dict[str, OneOrMore[Any]]] = Field(default=({},), min_length=1)

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        size = sum(math.prod(map(len, block.values())) for block in self.grid)
        if size > MAX_POINTS:
            raise SettingValidationError(
                ("grid",), f"it has {size:,} points; the limit is {MAX_POINTS:,}"
            )
        for block in self.grid:
            for key in (key for key, values in block.items() if not values):
                raise SettingValidationError(("grid", key), "needs at least one value")
        self.list_points()
        return self

    @field_serializer("grid")
    def _serialize_grid(self, _: object) -> list[dict[str, list[Any]]]:
        """Serialize the values with their parameters' types instead of as text."""
        return [
            {key: list({_to_label(p[key]): p[key] for p in points}.values()) for key in block}
            for block, points in zip(self.grid, self._expanded_blocks, strict=True)
        ]

    def list_points(self) -> list[Point]:
        """The distinct grid points; each holds all of `simulation` as its parameters."""
        columns = list(dict.fromkeys(key for block in self.grid for key in block))
        points = {}
        for parameters in chain.from_iterable(self._expanded_blocks):
            labels = {column: _to_label(parameters[column]) for column in columns}
            points[tuple(labels.values())] = Point(labels, parameters)
        return list(points.values())

    @cached_property
    def _expanded_blocks(self) -> list[list[dict[str, Any]]]:
        return [list(self._expand_block(block)) for block in self.grid]

    def _expand_block(self, block: dict[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
        fixed = self.simulation.model_dump(mode="json")
        for values in product(*block.values()):
            varied = dict(zip(block, values, strict=True))
            try:
                point = type(self.simulation).model_validate(fixed | varied)
            except ValidationError as error:
                raise self._convert_validation_error(error, varied) from None
            yield point.model_dump(mode="json")

    def _convert_validation_error(
        self, error: ValidationError, varied: dict[str, Any]
    ) -> ValueError:
        first_error = error.errors()[0]
        key = first_error["loc"][:1]
        if first_error["type"] == "extra_forbidden":
            return SettingValidationError(
                ("grid", *key), "unknown key", type(self.simulation).model_fields
            )
        reason = first_error["msg"].removeprefix("Value error, ")
        value = first_error["input"] if key else varied
        return SettingValidationError(("grid", *key), f"{reason} (found {value})")


def _to_label(value: Any) -> Value:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return " ".join(map(str, value))
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return value
