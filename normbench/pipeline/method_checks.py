"""Testing a method against the contract. Built-in methods take the same test."""

import pickle
from collections.abc import Callable
from dataclasses import replace

import cloudpickle
import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.errors import collect_notices
from normbench.pipeline.base import Method
from normbench.pipeline.chain import MethodPipeline
from normbench.pipeline.parsing import to_pipeline
from normbench.seeds import make_generator

_TAXON_COUNT, _SAMPLE_COUNT = 80, 24


def check_method(method: str | Method | type[Method]) -> None:
    """Check a method against the contract, on synthetic counts.

    Parameters
    ----------
    method : str, Method or subclass of Method
        The taxa that it receives are named t0 to t79, and t0 has reads in every sample.

    Raises
    ------
    AssertionError
        Listing every requirement that the method violates.

    Examples
    --------
    >>> check_method("tmm+log")
    """
    pipeline = to_pipeline(method)
    violations = []
    for requirement, check in _CONTRACT_CHECKS.items():
        try:
            with collect_notices():
                if not check(pipeline):
                    violations.append(requirement)
        except Exception as error:
            violations.append(f"{requirement} ({error})")
    if violations:
        raise AssertionError(
            "\n- ".join([f"{pipeline.label} violates the method contract:", *violations])
        )


def _make_synthetic_dataset(
    pipeline: MethodPipeline, name: str, taxa: slice = slice(70)
) -> Dataset:
    """Sparse, overdispersed counts at uneven depths, in two batches."""
    rng = make_generator(0, "contract", name)
    means = np.geomspace(2000, 0.5, _TAXON_COUNT)[:, None] * rng.uniform(0.5, 2, _SAMPLE_COUNT)
    counts = rng.poisson(means * rng.gamma(2, 0.5, means.shape)).astype(float)
    ids = tuple(f"t{row}" for row in range(_TAXON_COUNT))
    samples = tuple(f"{name}{column}" for column in range(_SAMPLE_COUNT))
    batches = [f"{name} run {2 * column // _SAMPLE_COUNT}" for column in range(_SAMPLE_COUNT)]
    table = Table(counts[taxa], ids[taxa], samples, name)
    is_labelled = any(method.needs_covariate for method in pipeline.methods)
    covariates = {"status": ("control", "case") * (_SAMPLE_COUNT // 2)} if is_labelled else None
    return Dataset(table, batches, covariates, differential=ids[5:10])


def _make_test_dataset(pipeline: MethodPipeline, name: str = "test") -> Dataset:
    """It has taxa that training lacks, in another order."""
    return _make_synthetic_dataset(pipeline, name, slice(None, None, -1))


def _has_input_ids(pipeline: MethodPipeline) -> bool:
    dataset = _make_synthetic_dataset(pipeline, "train")
    result = pipeline.normalize(dataset).table
    return (result.taxa, result.samples) == (dataset.table.taxa, dataset.table.samples)


def _is_input_unchanged(pipeline: MethodPipeline) -> bool:
    dataset = _make_synthetic_dataset(pipeline, "train")
    pipeline.normalize(dataset)
    return np.array_equal(
        dataset.table.values, _make_synthetic_dataset(pipeline, "train").table.values
    )


def _is_deterministic(pipeline: MethodPipeline) -> bool:
    copy = pickle.loads(cloudpickle.dumps(pipeline))
    first, second = (
        each.normalize(_make_synthetic_dataset(pipeline, "train"), seed=1).table
        for each in (pipeline, copy)
    )
    return np.array_equal(first.values, second.values)


def _has_training_taxa(pipeline: MethodPipeline) -> bool:
    train = _make_synthetic_dataset(pipeline, "train")
    outputs = pipeline.fit(train, "study").transform_pair(_make_test_dataset(pipeline))
    return all(output.taxa == train.table.drop_absent_taxa().taxa for output in outputs)


def _is_stateless(pipeline: MethodPipeline) -> bool:
    if not pipeline.has_frozen_form:
        return True
    pairing, other = (pipeline.fit(_make_synthetic_dataset(pipeline, "train")) for _ in range(2))
    other.transform_pair(_make_test_dataset(pipeline, "other"))
    outputs = zip(
        pairing.transform_pair(_make_test_dataset(pipeline)),
        other.transform_pair(_make_test_dataset(pipeline)),
        strict=True,
    )
    return all(np.array_equal(first.values, second.values) for first, second in outputs)


def _are_samples_independent(pipeline: MethodPipeline) -> bool:
    if not pipeline.has_frozen_form or pipeline.needs_batch:
        return True
    pairing, test = (
        pipeline.fit(_make_synthetic_dataset(pipeline, "train")),
        replace(_make_test_dataset(pipeline), batches=None),
    )
    together = pairing.transform_pair(test)[1].values
    alone = [
        pairing.transform_pair(replace(test, table=test.table.take_samples([column])))[1].values
        for column in range(_SAMPLE_COUNT)
    ]
    return np.allclose(together, np.hstack(alone), rtol=1e-12, atol=1e-12)


_CONTRACT_CHECKS: dict[str, Callable[[MethodPipeline], bool]] = {
    "it gives a finite value for every taxon and sample": _has_input_ids,
    "it leaves its input as it was": _is_input_unchanged,
    "the same seed gives the same result, in a pickled copy too": _is_deterministic,
    "both outputs of a pair have exactly the training taxa": _has_training_taxa,
    "frozen: a test table changes neither the training output nor the model": _is_stateless,
    "frozen: a sample's result does not depend on other new samples": _are_samples_independent,
}
