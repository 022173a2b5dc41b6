import numpy as np
import pandas as pd
import pytest


class CohortFiles:
    """Studies of 20 cases and 20 controls, each with its own bias in every taxon."""

    def __init__(self, directory, names=("<b>x</b>", "$a_b$", "007", "held out"), effect=1.2):
        rng, size = np.random.default_rng(0), 40 * len(names)
        self.directory = directory
        self.metadata = pd.DataFrame(
            {"study": np.repeat(names, 40), "status": ["control", "ill"] * (size // 2)},
            pd.Index([f"s{number:03}" for number in range(size)], name="sample"),
        )
        logs = np.linspace(7, 0, 40)[:, None] + rng.normal(0, 1, (40, size))
        logs += np.repeat(rng.normal(0, 1, (40, len(names))), 40, axis=1)
        logs[5:10, 1::2] += effect
        taxa = [f"t{number}" for number in range(40)]
        self.counts = pd.DataFrame(rng.poisson(np.exp(logs)), taxa, self.metadata.index)

    def write_files(self):
        self.counts.to_csv(self.directory / "counts.csv")
        self.metadata.to_csv(self.directory / "samples.csv")
        return self.directory / "counts.csv", self.directory / "samples.csv"

    def make_arguments(self, *options, methods="tss,clr,bmc"):
        counts, metadata = self.write_files()
        return [
            *("compare", counts, "--metadata", metadata, "--outcome", "status", "--study", "study"),
            *("--methods", methods, "--jobs", 1, "--set", "classifier.trees=100"),
            *("--out", self.directory / "out", *options),
        ]

    def read_result(self, name):
        return pd.read_csv(self.directory / "out" / name, dtype={"train": str, "test": str})


@pytest.fixture(scope="session")
def make_cohorts():
    return CohortFiles


@pytest.fixture
def cohorts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CohortFiles(tmp_path)
