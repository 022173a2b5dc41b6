"""DESeq2's variance-stabilizing transformation."""

import numpy as np

from normbench.data.table import Floats
from normbench.errors import NotApplicable
from normbench.pipeline.base import Method, Model
from normbench.pipeline.data import MethodInput, Normalized


class VarianceStabilizing(Method):
    """A log2-like scale on which negative-binomial counts have a steady variance.

    Zeros become 1, and q is a count over its sample's median ratio to the taxa's geometric
    means. With alpha the mean of the taxa's dispersions, as for DESeq2's `fitType="mean"`,

        x = (2 asinh(sqrt(alpha q)) - ln(4 alpha)) / ln 2.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("vst", [[0, 90, 7], [512, 512, 512], [64, 64, 64]])[1].round(1).tolist()
    [9.0, 9.0, 9.0]
    """

    name = "vst"
    family = "transformation"
    citation = "Love, Huber and Anders (2014), Genome Biology 15:550"
    complexity = 4
    gives = "log"
    needs_counts = "whole"
    sees_new_taxa = True

    def fit_transform(self, data: MethodInput) -> tuple[Model, Normalized]:
        if len(data.samples) < 2:
            raise NotApplicable(
                f"vst needs two or more samples to estimate a dispersion, and {data.name} has one."
            )
        counts = np.maximum(data.values, 1)
        logs = np.log(counts)
        mean_logs = logs.mean(axis=1)
        factors = _compute_median_ratios(logs, mean_logs)
        dispersion = _estimate_mean_dispersion(counts, factors, data.name)
        model = {"mean_logs": mean_logs, "dispersion": dispersion}
        return model, _stabilize_variance(data, counts, factors, dispersion, logs)

    def transform(self, data: MethodInput, model: Model) -> Normalized:
        counts = np.maximum(data.values[: data.known_count], 1)
        logs = np.log(counts)
        factors = _compute_median_ratios(logs, model["mean_logs"])
        return _stabilize_variance(data, counts, factors, model["dispersion"], logs)

    def compile_kernels(self) -> None:
        _estimate_mean_dispersion(np.array([[1.0, 100.0]]), np.ones(2), "")


def _compute_median_ratios(logs: Floats, mean_logs: Floats) -> Floats:
    ratios = np.subtract(logs.T, mean_logs, order="C")
    ratios.sort(axis=1)  # vectorized, and so faster than np.median
    taxa = len(mean_logs)
    return np.exp((ratios[:, (taxa - 1) // 2] + ratios[:, taxa // 2]) / 2)


def _estimate_mean_dispersion(counts: Floats, factors: Floats, table_name: str) -> float:
    from normbench.methods.transforms.vst_dispersion import estimate_dispersions

    dispersions = np.sort(estimate_dispersions(counts, factors))
    if dispersions[-1] <= 1e-6:
        raise NotApplicable(
            f"vst cannot estimate a dispersion: no taxon of {table_name} varies more than "
            "Poisson counts would."
        )
    usable = dispersions[dispersions > 1e-7]
    trimmed = len(usable) // 1000
    return float(usable[trimmed : len(usable) - trimmed].mean())


def _stabilize_variance(
    data: MethodInput, counts: Floats, factors: Floats, dispersion: float, scratch: Floats
) -> Normalized:
    """The formula as 2 log2((sqrt(q) + sqrt(q + 1/alpha)) / 2), overwriting `counts`."""
    values = np.divide(counts, 4 * factors, out=counts)
    np.sqrt(np.add(values, 0.25 / dispersion, out=scratch), out=scratch)
    np.sqrt(values, out=values)
    values += scratch
    np.log2(values, out=values)
    values *= 2
    return data.attach_factors(values, factors)
