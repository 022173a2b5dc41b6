"""`python -m benchmarks.fit_concentration`: the value in configs/paper/scenario1-fitted.yaml.

The maximum-likelihood concentration of a Dirichlet-multinomial whose mean is held at each
population's template, as the simulation holds it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import dirichlet_multinomial

from normbench.data.table import Floats, Table
from normbench.scenarios.source import Source

STUDIES = ("FengQ_2015", "GuptaA_2019")


def fit_concentration(populations: Sequence[Floats]) -> float:
    """One concentration for all these taxa x samples tables of counts."""

    def compute_deviance(log_concentration: float) -> float:
        return -sum(
            dirichlet_multinomial.logpmf(
                counts.T, np.exp(log_concentration) * counts.sum(1) / counts.sum(), counts.sum(0)
            ).sum()
            for counts in populations
        )

    return float(np.exp(minimize_scalar(compute_deviance, bounds=(0, 20)).x))


def load_controls(study: str) -> Table:
    source = Source(dataset="crc", where={"study": (study,), "condition": ("control",)})
    return source.read_dataset().table.drop_absent_taxa()


if __name__ == "__main__":
    tables = [load_controls(study).values for study in STUDIES]
    for study, counts in zip(STUDIES, tables, strict=True):
        print(f"{study}: {fit_concentration([counts]):.1f}")
    print(f"both: {fit_concentration(tables):.1f}")
