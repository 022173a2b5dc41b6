"""The framework around the normalization methods: base classes, chains, fitting and lookup."""

from normbench.pipeline.base import ABUNDANCES, Method
from normbench.pipeline.chain import MethodPipeline, Pairing
from normbench.pipeline.data import Normalized
from normbench.pipeline.fitted import FittedPipeline
from normbench.pipeline.parsing import (
    expand_methods,
    normalize_array,
    parse_method,
    split_methods,
    to_pipeline,
)
from normbench.pipeline.registry import SETS, find_method, list_method_names, load_plugins

__all__ = [
    "ABUNDANCES",
    "SETS",
    "FittedPipeline",
    "Method",
    "MethodPipeline",
    "Normalized",
    "Pairing",
    "expand_methods",
    "find_method",
    "list_method_names",
    "load_plugins",
    "normalize_array",
    "parse_method",
    "split_methods",
    "to_pipeline",
]
