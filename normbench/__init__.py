"""Find out how to normalize and analyse your microbiome cohorts, then do it."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts without numpy, numba or scikit-learn.
_MODULES = {
    "Design": "normbench.stats.design",
    "ForestClassifier": "normbench.models.forest.classifier",
    "ForestRegressor": "normbench.models.forest.classifier",
    "InputError": "normbench.errors",
    "Method": "normbench.pipeline",
    "Normalizer": "normbench.pipeline.normalizer",
    "NotApplicable": "normbench.errors",
    "TaxonResults": "normbench.stats.taxon_test",
    "TaxonTest": "normbench.stats.taxon_test",
    "check_method": "normbench.pipeline.method_checks",
    "compare": "normbench.workflows.compare",
    "inspect": "normbench.workflows.inspect",
    "load_model": "normbench.workflows.predict",
    "normalize": "normbench.workflows.normalize",
    "read_table": "normbench.io",
    "run": "normbench.workflows.run",
    "test_association": "normbench.workflows.hypothesis",
    "test_differential": "normbench.workflows.hypothesis",
    "train": "normbench.workflows.train",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'normbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
