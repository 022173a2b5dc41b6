"""Subsampling reads to a common depth."""

import hashlib

import numpy as np

from normbench.data.values import Values
from normbench.errors import NotApplicable, log_notice
from normbench.methods.scaling.totals import Scaling
from normbench.pipeline.base import Model
from normbench.pipeline.data import MethodInput

_DEPTH_LIMIT = 10**9  # the limit of numpy's sampler


class Rarefy(Scaling):
    """Draw the same number of reads from each sample, without replacement.

    `depth` is by default the smallest total. Shallower samples are kept unchanged, and named. A
    sample's draw depends only on the seed and its own counts.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("rarefy", [[3, 40], [2, 60]]).sum(axis=0).tolist()
    [5.0, 5.0]
    """

    name = "rarefy"
    citation = "Weiss et al. (2017), Microbiome 5:27"
    gives = "counts"
    needs_counts = "whole"
    sees_new_taxa = True
    complexity = 2

    depth: int | None = None

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise ValueError(f"depth must be at least 1, not {self.depth}.")

    def fit(self, data: MethodInput) -> Model:
        return {"depth": self.depth or int(data.totals.min())}

    def transform(self, data: MethodInput, model: Model) -> Values:
        depth = model["depth"]
        _check_depths(data, depth)
        entries = data.nonzero
        order = np.arange(len(entries.values))
        if data.known_count < len(data.taxa):  # the order of new taxa depends on the other samples
            order = np.lexsort(
                (entries.values * (entries.rows >= data.known_count), entries.columns)
            )
        counts = entries.values[order].astype(np.int64)
        for column in np.flatnonzero(data.totals > depth):
            sample = counts[entries.starts[column] : entries.starts[column + 1]]
            rng = _make_sample_generator(data.seed, sample.tobytes())
            sample[:] = rng.multivariate_hypergeometric(sample, depth)
        drawn = np.empty_like(entries.values)
        drawn[order] = counts
        return data.replace_nonzero(drawn)


def _make_sample_generator(seed: int, counts: bytes) -> np.random.Generator:
    identity = hashlib.blake2b(b"rarefy %d " % seed + counts, digest_size=16)
    return np.random.default_rng(np.frombuffer(identity.digest(), dtype=np.uint32))


def _check_depths(data: MethodInput, depth: int) -> None:
    too_deep, shallow = data.totals >= _DEPTH_LIMIT, data.totals < float(depth)
    if too_deep.any():
        raise NotApplicable(
            f"{data.name}: rarefy cannot draw from samples of 10^9 reads or more: "
            f"{data.format_samples(too_deep)}."
        )
    if shallow.any():
        log_notice(
            f"rarefy: {shallow.sum()} of {len(shallow)} samples of {data.name} have fewer than "
            f"{depth} reads and are kept unchanged: {data.format_samples(shallow)}."
        )
