import numpy as np
import pandas as pd
import pytest

from normbench.spec import load_spec


@pytest.fixture(scope="session")
def template_paths(tmp_path_factory):
    """A template of 300 taxa and 60 samples, with a spike-in, metadata and a taxonomy."""
    directory = tmp_path_factory.mktemp("template")
    rng = np.random.default_rng(5)
    prevalence = 1 / (1 + (np.arange(300) / 40) ** 2)
    counts = (rng.random((300, 60)) < prevalence[:, None]) * rng.integers(1, 400, (300, 60))
    taxa = ["spike", *(f"t{number}" for number in range(1, 300))]
    samples = [f"s{number}" for number in range(60)]
    files = {name: directory / f"{name}.tsv" for name in ("counts", "metadata", "taxonomy")}
    pd.DataFrame(counts, pd.Index(taxa, name="taxon"), samples).to_csv(files["counts"], sep="\t")
    metadata = {"sample": samples, "site": ["gut", "gut", "palm"] * 20, "day": range(60)}
    pd.DataFrame(metadata).to_csv(files["metadata"], sep="\t", index=False)
    taxonomy = {"taxon": taxa, "phylum": ["Even", "Odd"] * 150, "class": [*"ABCD"] * 75}
    pd.DataFrame(taxonomy).to_csv(files["taxonomy"], sep="\t", index=False)
    return {name: str(path) for name, path in files.items()}


@pytest.fixture(scope="session")
def template(template_paths):
    return pd.read_csv(template_paths["counts"], sep="\t", index_col=0)


@pytest.fixture(scope="session")
def make_spec(template_paths):
    """The keys of a spec on the small template."""

    def build_keys(simulation=(), template=(), **spec_keys):
        return {
            "scenario": "compositional",
            "methods": ["tss"],
            "templates": {"small": template_paths | dict(template)},
            "simulation": dict(simulation),
        } | spec_keys

    return build_keys


@pytest.fixture(scope="session")
def simulate(make_spec):
    """One table of the first condition."""

    def draw_dataset(source=(), iteration=1, **simulation):
        scenario = load_spec(make_spec(simulation, source)).make_scenario()
        return scenario.make_data(scenario.list_points()[0], iteration)

    return draw_dataset
