"""Turning pydantic's errors into messages with the key, the line and the nearest valid name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from normbench.errors import InputError
from normbench.formatting import suggest_name
from normbench.settings import Settings, SettingValidationError
from normbench.spec.document import Document, Keys

SettingsT = TypeVar("SettingsT", bound=Settings)


def validate_settings(
    model: type[SettingsT], document: Document, context: dict[str, Any]
) -> SettingsT:
    """The top-level keys that `model` owns. A key with nothing after it keeps its default."""
    values = {k: v for k, v in document.values.items() if k in model.model_fields and v is not None}
    try:
        return model.model_validate(values, context=context)
    except ValidationError as error:
        messages = (
            document.format_error(*_explain_error(model, detail)) for detail in error.errors()[:10]
        )
        raise InputError("\n".join(dict.fromkeys(messages))) from None


def reject_unknown_keys(document: Document, models: Iterable[type[Settings]], owner: str) -> None:
    valid = [key for model in models for key in model.model_fields]
    for key in document.values:
        if key not in valid:
            reason = f"unknown key for {owner}. {suggest_name(key, valid)}"
            raise InputError(document.format_error((key,), reason))


def _explain_error(model: type[Settings], detail: Mapping[str, Any]) -> tuple[Keys, str]:
    keys = detail["loc"]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, SettingValidationError):
        return (*keys, *cause.keys), str(cause)
    if cause is not None:
        return keys, str(cause)
    if detail["type"] == "extra_forbidden":
        return keys, f"unknown key. {suggest_name(keys[-1], _list_keys(model, keys[:-1]))}"
    if detail["type"] == "missing":
        return keys, "this key is required."
    if detail["type"] in ("model_type", "dict_type"):
        return keys, f"expected a block of `key: value` entries (found {detail['input']})"
    return keys, f"{detail['msg']} (found {detail['input']})"


def _list_keys(model: type[Settings], block: Keys) -> list[str]:
    for key in block:
        if key in model.model_fields:
            model = next(_find_models(model.model_fields[str(key)].annotation), model)
    return list(model.model_fields)


def _find_models(annotation: Any) -> Iterator[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_models(argument)
