"""The base of every block of a spec, and the field types that blocks share."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from normbench.formatting import suggest_name

T = TypeVar("T")


class Settings(BaseModel):
    """A block of a spec. Unknown keys are errors.

    The spec loader hands over every scalar as the text that the user typed (YAML's own guesses
    turn `no` and `010` into other things), so a field's type alone decides what a value means.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class SettingValidationError(ValueError):
    """A validator's error for a key below its own block, so that its line can be given."""

    def __init__(self, keys: tuple[str | int, ...], reason: str, valid: Iterable[str] = ()) -> None:
        hint = f". {suggest_name(str(keys[-1]), valid)}" if valid else ""
        super().__init__(reason + hint)
        self.keys = keys


def _parse_integer(value: Any) -> Any:
    """Let an integer be written as 1e6."""
    if isinstance(value, str) and not value.strip().isdecimal():
        with suppress(ValueError):
            return float(value)
    return value


def _fold_case(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _resolve_input_file(path: Path, info: ValidationInfo) -> Path:
    context = info.context or {}
    resolved = (context.get("directory", Path()) / path.expanduser()).resolve()
    if context.get("check_files", True) and not resolved.is_file():
        raise ValueError(f"there is no file {resolved}")
    return resolved


Integer = Annotated[int, BeforeValidator(_parse_integer)]
AnyCase = Annotated[T, BeforeValidator(_fold_case)]
"""One of a few fixed words, however it is capitalized."""
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_wrap_in_list)]
InputFile = Annotated[Path, AfterValidator(_resolve_input_file)]
"""A path relative to the spec, made absolute."""
