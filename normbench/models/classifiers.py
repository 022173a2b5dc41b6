"""The model registry, and the `classifier` block of a spec."""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainValidator,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from normbench.errors import InputError
from normbench.formatting import suggest_name
from normbench.models.base import Arrays, FittedModel, Model
from normbench.models.ensemble import Ensemble
from normbench.models.forest import BalancedForest, RandomForest
from normbench.models.lasso import Lasso
from normbench.models.linear import Ridge
from normbench.models.scikit_learn import (
    EstimatorClassModel,
    EstimatorModel,
    Logistic,
    UnknownClassError,
)
from normbench.settings import AnyCase, Integer, Settings, SettingValidationError

MODELS: dict[str, type[Model]] = {
    model.name: model for model in (RandomForest, BalancedForest, Ridge, Lasso, Ensemble, Logistic)
}
# By stored kind. These are import paths because the forest's module loads numba.
_FITTED_MODELS = {
    "forest": "normbench.models.forest.trainer:Forest",
    "linear": "normbench.models.linear:FittedLinearModel",
    "logistic": "normbench.models.scikit_learn:FittedLogistic",
    "ensemble": "normbench.models.ensemble:FittedEnsemble",
}

_LITERALS = {"true": True, "false": False, "None": None}


def _parse_param(value: Any) -> Any:
    """Infer the type of an estimator parameter that the spec loader passed as text."""
    if isinstance(value, list | tuple):
        return [_parse_param(item) for item in value]
    if isinstance(value, dict):
        return {_parse_param(key): _parse_param(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return _LITERALS.get(value, _LITERALS.get(value.lower(), value))


def _parse_mtry(value: Any) -> int | float | str | None:
    value = _parse_param(value)
    is_count = type(value) is int and value >= 1
    if value in (None, "sqrt") or is_count or (type(value) is float and 0 < value <= 1):
        return value
    raise ValueError(f"expected a number of taxa, a fraction such as 0.5, or sqrt (found {value})")


class Classifier(Settings):
    name: str = "forest"
    trees: Integer = Field(1000, ge=1, le=100_000)
    tuning: AnyCase[Literal["oob", "cv", "none"]] = "oob"
    mtry: Annotated[Any, PlainValidator(_parse_mtry)] = None
    params: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, block: Any) -> Any:
        if isinstance(block, str):
            return {"name": block}
        if isinstance(block, dict) and block.get("mtry") is not None:
            return {"tuning": "none"} | block
        return block

    @field_validator("name")
    @classmethod
    def _normalize_name(cls, name: str) -> str:
        return name.lower() if name.lower() in MODELS else name

    @field_validator("params")
    @classmethod
    def _parse_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        return {key: _parse_param(value) for key, value in params.items()}

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        model = self.make_model()
        try:
            model.validate_params()
        except UnknownClassError as error:
            hint = suggest_name(self.name.rpartition(".")[2], [*MODELS, *error.args[0]])
            reason = f"unknown classifier {self.name!r}. {hint}"
            raise SettingValidationError(("name",), reason) from None
        if self.params and "params" not in model.setting_keys:
            keys = ", ".join(model.setting_keys) or "no settings"
            raise SettingValidationError(("params",), f"{self.name} takes {keys}")
        for key in RandomForest.setting_keys:
            if key in self.model_fields_set and key not in model.setting_keys:
                keys = ", ".join(f"`{key}`" for key in model.setting_keys) or "no settings"
                reason = f"only the forest has this key; {self.name} takes {keys}"
                raise SettingValidationError((key,), reason)
        if self.mtry is not None and self.tuning != "none":
            reason = f"`tuning: {self.tuning}` chooses it; use `tuning: none`"
            raise SettingValidationError(("mtry",), reason)
        return self

    @model_serializer
    def _serialize_applicable_keys(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", *self.make_model().setting_keys)}

    def make_model(self) -> Model:
        return MODELS.get(self.name, EstimatorClassModel)(self)


def find_model(name: Any = None, classifier: Classifier | None = None) -> Model:
    """Resolve the MODEL of `METHOD@MODEL`.

    Parameters
    ----------
    name : str, scikit-learn classifier or None
        A key of `MODELS`, the name or import path of a scikit-learn class, or an instance.
        None selects `classifier` itself.
    classifier : Classifier, optional
        Its `trees`, `tuning` and `mtry` apply to every model with a forest, and its `params`
        only to the model that it names.

    Examples
    --------
    >>> find_model("forest", Classifier(trees=50, mtry=3)).description
    'a random forest of 50 trees (mtry 3)'
    """
    classifier = classifier or Classifier()
    if name is None:
        return classifier.make_model()
    if not isinstance(name, str):
        return EstimatorModel(classifier, name)
    try:
        named = Classifier(name=name)
    except ValidationError as error:
        raise InputError(str(error.errors()[0]["ctx"]["error"])) from None
    params = classifier.params if named.name == classifier.name else {}
    return classifier.model_copy(update={"name": named.name, "params": params}).make_model()


def restore_model(fields: Mapping[str, Any], arrays: Arrays) -> FittedModel:
    """Rebuild a model from the result of its `to_state`, validating every field and array."""
    kind = fields.get("kind") if isinstance(fields, Mapping) else None
    if not isinstance(kind, str) or kind not in _FITTED_MODELS:
        raise InputError(
            f"the stored model is damaged, or from a newer normbench: unknown kind {kind!r}"
        )
    return pkgutil.resolve_name(_FITTED_MODELS[kind]).from_state(fields, arrays)
