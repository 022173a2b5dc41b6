"""Transformations that take neither logs nor ranks."""

from typing import ClassVar

import numpy as np

from normbench.data.table import Floats
from normbench.pipeline.base import ABUNDANCES, ANYTHING, Method, Model, Preparation
from normbench.pipeline.data import MethodInput


class Transformation(Method):
    """A method that turns proportions into scores."""

    family = "transformation"
    complexity = 2
    works_on: ClassVar[Preparation] = "proportions"
    gives = "scores"
    sees_new_taxa = False


class ArcsineRoot(Transformation):
    """Arcsine of the square root of the proportions.

    x = arcsin(sqrt(p)), which evens out the variance of a binomial proportion.

    >>> from normbench.pipeline import normalize_array
    >>> np.degrees(normalize_array("ast", [[1], [3]])).round(6).ravel().tolist()
    [30.0, 60.0]
    """

    name = "ast"
    citation = "Morgan et al. (2012), Genome Biology 13:R79"
    takes = ("counts", "proportions")

    def transform(self, data: MethodInput, model: None) -> Floats:
        return data.apply_elementwise(lambda proportions: np.arcsin(np.sqrt(proportions)))


class Hellinger(Transformation):
    """Square root of the proportions.

    x = sqrt(p).

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("hellinger", [[9], [16]]).ravel().tolist()
    [0.6, 0.8]
    """

    name = "hellinger"
    citation = "Legendre and Gallagher (2001), Oecologia 129:271"
    takes = ("counts", "proportions")

    def transform(self, data: MethodInput, model: None) -> Floats:
        return np.sqrt(data.values)


class Presence(Transformation):
    """1 where a taxon has reads, else 0.

    x = [c > 0].

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("presence", [[0], [16]]).ravel().tolist()
    [0.0, 1.0]
    """

    name = "presence"
    citation = "Giliberti et al. (2022), PLOS Computational Biology 18:e1010066"
    complexity = 1
    takes = ABUNDANCES
    works_on = "input"

    def transform(self, data: MethodInput, model: None) -> Floats:
        return (data.values > 0).astype(np.float64)


class Standardize(Transformation):
    """Each taxon's proportions as z-scores.

    x = (p - mean) / sd across the samples, and 0 for a constant taxon.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("std", [[1, 2, 3], [3, 2, 1]])[0].tolist()
    [-1.0, 0.0, 1.0]
    """

    name = "std"
    citation = "Wang et al. (2024), Scientific Reports 14:7024"
    takes = ANYTHING

    def fit(self, data: MethodInput) -> Model:
        first = data.values[:, :1]
        deviations = data.values - first  # exact zeros for a constant taxon
        shift = deviations.mean(axis=1, keepdims=True)
        deviations -= shift
        squares = np.einsum("ij,ij->i", deviations, deviations)[:, None]
        sd = np.sqrt(squares / max(len(data.samples) - 1, 1))
        inverse_sd = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        return {"mean": first + shift, "inverse_sd": inverse_sd}

    def transform(self, data: MethodInput, model: Model) -> Floats:
        mean, inverse_sd = model["mean"], model["inverse_sd"]
        scores = data.values - mean
        scores *= inverse_sd
        scores[inverse_sd[:, 0] == 0] = 0  # not -0
        return scores
