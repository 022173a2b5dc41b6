"""A fitted pipeline as JSON values and named arrays, which load without executing code.

The field names here, and the keys of the methods' models, are a stored format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.errors import InputError, log_notice
from normbench.pipeline.fitted import FittedPipeline
from normbench.pipeline.parsing import build_method
from normbench.pipeline.registry import BUILT_IN, find_method, list_method_names
from normbench.pipeline.steps import Step

FORMAT_VERSION = 1
Arrays = dict[str, NDArray[Any]]
_SEQUENCE_TYPES = {"tuple": tuple, "list": list}


def to_state(fitted: FittedPipeline) -> tuple[dict[str, Any], Arrays]:
    """Return strict JSON values, and the arrays that they name, none of dtype object.

    Raises InputError if a plugin's model is not plain data.
    """
    steps, arrays = [], Arrays()
    for index, (step, model) in enumerate(zip(fitted.steps, fitted.models, strict=True)):
        method, name = step.method, step.method.name.casefold()
        if name in BUILT_IN and type(method) is not find_method(name):
            raise InputError(
                f"{type(method).__name__} needs its own `name` to be saved: {name!r} is built in."
            )
        try:
            encoded = _encode_value(model, arrays, f"step{index}")
        except TypeError as error:
            raise InputError(
                f"the method {name!r} cannot be saved: its `fit` returns {error}. It may return "
                "numbers, strings, None, numeric arrays, and lists, tuples or dicts of these."
            ) from error
        steps.append(
            {
                "method": name,
                "parameters": {key: _to_python(getattr(method, key)) for key in method.parameters},
                "revision": method.revision,
                "gives": step.gives,
                "implied": step.implied,
                "model": encoded,
            }
        )
    header = {"format": FORMAT_VERSION, "label": fitted.label, "seed": int(fitted.seed)}
    return header | {"taxa": list(fitted.taxa), "steps": steps}, arrays


def from_state(state: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> FittedPipeline:
    """Invert `to_state`. Raise InputError for a damaged or newer state, or a missing plugin."""
    try:
        if state["format"] > FORMAT_VERSION:
            raise InputError(f"the normalization has format {state['format']}; upgrade normbench.")
        return FittedPipeline(
            steps=tuple(map(_decode_step, state["steps"])),
            models=[_decode_value(step["model"], arrays) for step in state["steps"]],
            taxa=tuple(state["taxa"]),
            seed=int(state["seed"]),
        )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the stored normalization is damaged ({error!r}).") from error


def _decode_step(state: Mapping[str, Any]) -> Step:
    name, revision = state["method"], state["revision"]
    if name not in BUILT_IN and name not in list_method_names():
        raise InputError(
            f"the normalization uses the method {name!r}, which is not built in. Pass its file "
            "with `plugins`, or upgrade normbench."
        )
    method = build_method(find_method(name), state["parameters"])
    if name in BUILT_IN and revision > method.revision:
        raise InputError(f"the normalization uses a newer {name}; upgrade normbench.")
    if revision != method.revision:
        log_notice(f"The code of the method {name!r} may have changed since it was fitted.")
    return Step(method, state["gives"], state["implied"])


def _to_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _encode_value(value: Any, arrays: Arrays, prefix: str) -> Any:
    """A JSON scalar is itself; anything else is an object with one key, which names its type."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and np.isfinite(value)):
        return value
    if kind is float:
        return {"float": repr(value)}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufU":
        name = f"{prefix}_{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"array" if kind is np.ndarray else "scalar": name}
    if kind in _SEQUENCE_TYPES.values():
        return {kind.__name__: [_encode_value(item, arrays, prefix) for item in value]}
    if kind is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode_value(item, arrays, prefix) for key, item in value.items()}}
    raise TypeError("a dict whose keys are not strings" if kind is dict else f"a {kind.__name__}")


def _decode_value(encoded: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    if kind == "float":
        return float(content)
    if kind in ("array", "scalar"):
        array = np.require(arrays[content], requirements="W")  # kernels compile for writable ones
        return array if kind == "array" else array[()]
    if kind == "dict":
        return {key: _decode_value(item, arrays) for key, item in content.items()}
    return _SEQUENCE_TYPES[kind](_decode_value(item, arrays) for item in content)
