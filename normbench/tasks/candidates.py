"""Parsing the candidates of a prediction experiment: METHOD@MODEL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from normbench.models import Classifier, find_model
from normbench.pipeline import expand_methods, split_methods
from normbench.pipeline.candidate import Candidate

DEFAULT_SET = "compare"
_DEFAULT_CANDIDATES = (
    "study,presence,study_rank,tmm+log+bmc,"
    "log@ensemble,study_rank@ensemble,study_rank:zeros=keep@ensemble,study_rank@ridge,"
    "tss@balanced_forest,log@lasso"
)
_MODEL_SUFFIX = re.compile(r"(.+)@\s*([\w.]+)\s*", re.DOTALL)


def expand_candidates(items: Sequence[Any], classifier: Classifier) -> list[Candidate]:
    """The distinct candidates of a spec's `methods`.

    Python callers may also give a `Method`, a scikit-learn classifier (which follows tss), or a
    (method, classifier) pair.

    >>> [item.label for item in expand_candidates(["tss, LOG @ Ridge"], Classifier())]
    ['tss', 'log@ridge']
    """
    if "tuning" not in classifier.model_dump():  # it is no forest, so none was asked to be tuned
        classifier = classifier.model_copy(update={"tuning": "none"})
    candidates: dict[str, Candidate] = {}
    for method, model in (pair for item in items for pair in _split_item(item)):
        for pipeline in expand_methods([method]):
            estimator = None if model is None else find_model(model, classifier)
            candidate = Candidate(pipeline, estimator)
            while estimator and _has_label_conflict(candidate, candidates):
                estimator.name += "'"  # two settings of one scikit-learn class
            candidates[candidate.label] = candidate
    return list(candidates.values())


def _has_label_conflict(candidate: Candidate, candidates: Mapping[str, Candidate]) -> bool:
    return candidates.get(candidate.label, candidate).fingerprint != candidate.fingerprint


def _split_item(item: Any) -> Iterator[tuple[Any, Any]]:
    """Yield (method, model) pairs, with None for the spec's classifier."""
    if isinstance(item, str):
        for text in split_methods(item) or [item]:
            if text.casefold() == DEFAULT_SET:
                yield from _split_item(_DEFAULT_CANDIDATES)
            else:
                yield split_label(text)
    elif isinstance(item, Mapping) and isinstance(item.get("name"), str):
        method, model = split_label(item["name"])
        yield {**item, "name": method}, model
    elif isinstance(item, tuple) and len(item) == 2:
        yield item
    else:
        yield ("tss", item) if hasattr(item, "get_params") else (item, None)


def split_label(text: str) -> tuple[str, str | None]:
    match = _MODEL_SUFFIX.fullmatch(text)
    return (match[1], match[2]) if match else (text, None)
