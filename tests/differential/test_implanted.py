"""Effects implanted in a table, and `compare --task differential`."""

import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normbench
from normbench.errors import InputError
from normbench.spec import load_spec
from normbench.tasks.differential import DifferentialSettings, DifferentialTask

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """40 common and 20 rare taxa in 3 studies of 40 samples, with 2 samples per subject.

    Cases have more of t00 everywhere, and of t01 in studies a and b but less in c.
    """
    rng, directory = np.random.default_rng(1), tmp_path_factory.mktemp("implanted")
    indices = np.arange(120)
    studies, cases = np.repeat(list("abc"), 40), indices % 40 < np.repeat([12, 20, 28], 40)
    means = rng.lognormal(5, 1, (60, 1)) * rng.gamma(4, 0.25, (60, 120))
    means[40:] *= np.arange(20)[:, None] == indices % 20
    means[0, cases] *= 10
    means[1, cases] *= np.where(studies[cases] == "c", 0.1, 10)
    samples = pd.Index([f"s{index:03}" for index in indices], name="sample")
    counts = pd.DataFrame(rng.poisson(means), [f"t{row:02}" for row in range(60)], samples)
    counts.to_csv(directory / "counts.csv", index_label="taxon")
    (counts / counts.sum()).to_csv(directory / "proportions.csv", index_label="taxon")
    columns = {"site": studies, "status": np.where(cases, "case", "control")}
    columns |= {"donor": [f"p{index // 2}" for index in indices], "visit": indices % 2}
    pd.DataFrame(columns, samples).to_csv(directory / "samples.csv")
    return directory


def make_spec(files, table="counts.csv", data=None, **keys):
    source = {"counts": files / table, "metadata": files / "samples.csv", "outcome": "status"}
    source |= {"study": "site", "subject": "none", **(data or {})}
    return {"scenario": "implanted", "methods": "linda", "data": source, **keys}


def generate_data(files, effect, generator="multinomial", **keys):
    grid = {"effect": effect, "generator": generator}
    scenario = load_spec(make_spec(files, grid=grid, **keys)).make_scenario()
    return scenario.dataset, scenario.make_data(scenario.list_points()[0], 1)


def compute_fold_changes(data):
    """The cases' mean proportions over the controls', relative to the unchanged common taxa."""
    proportions = (data.dataset.table.values / data.dataset.table.totals)[:40]
    cases = data.dataset.cases
    ratios = proportions[:, cases].mean(axis=1) / proportions[:, ~cases].mean(axis=1)
    return (ratios / np.median(ratios[~data.differential[:40]]))[data.differential[:40]]


@pytest.mark.parametrize("generator", ["multinomial", "lognormal"])
@pytest.mark.parametrize(
    ("effect", "count", "fold"),
    [("increase", 8, 6), ("weak", 8, 2), ("bloom", 4, 6), ("both", 8, 1)],
)
def test_fold_changes_are_implanted(files, generator, effect, count, fold):
    _, data = generate_data(files, effect, generator)
    logs = np.log(compute_fold_changes(data))
    assert data.differential.sum() == len(logs) == count
    assert logs.mean() == pytest.approx(np.log(fold), abs=0.25 + 0.3 * (generator == "lognormal"))
    assert (logs < 0).sum() == (4 if effect == "both" else 0)


def test_depths_are_halved_and_cases_get_a_fifth(files):
    real, data = generate_data(files, "depth")
    expected = np.floor(real.table.totals / 2 / np.where(data.dataset.cases, 5, 1))
    assert_array_equal(data.dataset.table.totals, expected)
    assert not data.differential.any()


@pytest.mark.parametrize(("effect", "count"), [("richness", 20), ("prevalence", 8)])
def test_half_of_the_cases_occurrences_are_removed(files, effect, count):
    scenario = load_spec(make_spec(files, grid={"effect": effect})).make_scenario()
    occurrences = np.zeros((2, 2))  # before and after x controls and cases
    for iteration in range(1, 21):
        data = scenario.make_data(scenario.list_points()[0], iteration)
        assert data.differential.sum() == count
        for row, dataset in enumerate((scenario.dataset, data.dataset)):
            richness = np.count_nonzero(dataset.table.values[data.differential], axis=0)
            occurrences[row] += np.bincount(data.dataset.cases, richness)
    assert_allclose(occurrences[1] / occurrences[0], [1, 0.5], atol=0.05)


def test_outcome_is_permuted_by_subject_within_studies(files):
    real, data = generate_data(files, "none", data={"subject": "donor"})
    cases = data.dataset.cases
    assert Counter(np.array(real.studies)[cases].tolist()) == {"a": 12, "b": 20, "c": 28}
    assert_array_equal(cases[::2], cases[1::2])
    assert 0.3 < (cases != real.cases).mean() < 0.6


def test_paired_outcome_is_permuted_within_subjects(files):
    source = {"subject": "donor", "outcome": "visit", "case": "1"}
    real, data = generate_data(files, "none", data=source)
    assert_array_equal(data.dataset.cases[::2], ~data.dataset.cases[1::2])
    assert 0.3 < (data.dataset.cases != real.cases).mean() < 0.7


def test_proportions_stay_proportions(files):
    _, data = generate_data(files, "increase", table="proportions.csv")
    assert_allclose(data.dataset.table.totals, 1)
    assert np.median(compute_fold_changes(data)) == pytest.approx(6, rel=0.3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": "clr@linda"}, "takes raw counts"),
        ({"methods": "wilcoxon"}, "METHOD@wilcoxon"),
        ({"methods": "clr@wilcoxen"}, "unknown test"),
        ({"simulation": {"groups": "100:100"}}, "120 samples"),
        ({"simulation": {"groups": "1:9"}}, "groups"),
        ({"data": {"confounders": "visit"}}, "only the prediction task"),
        ({"data": {"outcome": ""}}, "outcome"),
        ({"data": {"outcome": "site", "case": "a", "control": "b"}}, "no study or batch has both"),
    ],
)
def test_invalid_spec_is_refused(files, keys, message):
    with pytest.raises(InputError, match=message):
        load_spec(make_spec(files, **keys)).make_scenario()


def test_candidate_labels_round_trip():
    expand_candidates = DifferentialTask(DifferentialSettings()).expand_candidates
    items = ["TSS@Wilcoxon, none@linda", "clr", 'spikein:taxon="a,b"', "tests"]
    labels = [candidate.label for candidate in expand_candidates(items)]
    assert labels[:3] == ["tss@wilcoxon", "linda", "clr"]
    assert len(labels) == 2 + 16
    assert [candidate.label for candidate in expand_candidates(labels)] == labels


def test_scores_count_the_discoveries_of_test_differential(files):
    _, data = generate_data(files, "bloom")
    spec = load_spec(make_spec(files, methods=["tss@wilcoxon", "tss@lm", "linda", "rdb"]))
    cells = spec.make_task().score(data, spec.methods)
    table = data.dataset.table
    counts = pd.DataFrame(table.values.T, table.samples, table.taxa)
    metadata = pd.DataFrame(
        {"y": data.dataset.cases * 1, "site": data.dataset.studies}, table.samples
    )
    changed = set(np.array(table.taxa)[data.differential])
    for label, options in (("tss@lm", {"method": "tss"}), ("linda", {"test": "linda"})):
        result = normbench.test_differential(counts, metadata, outcome="y", study="site", **options)
        found = set(result.query("q_value < 0.1")["taxon"])
        assert cells[label][0].values == {
            "fdr": len(found - changed) / len(found),
            "sensitivity": len(found & changed) / 4,
            "called": len(found) / 60,
        }
    assert cells["rdb"][0].status == "skipped"
    assert "cannot stratify" in cells["rdb"][0].reason


def test_compare_recommends_a_test_that_holds_its_fdr(cli, files, tmp_path):
    result = cli(
        *("compare", files / "counts.csv", "--metadata", files / "samples.csv", "--task"),
        *("differential", "--outcome", "status", "--study", "site", "--subject", "donor"),
        *("--methods", "tss@lm,thinned_lm,edger", "--iterations", 6, "--jobs", 1),
        *("--out", tmp_path),
    )
    assert result.status == 0, result.err
    assert json.loads((tmp_path / "recommendation.json").read_text())["recommended"] == "thinned_lm"
    summary = pd.read_csv(tmp_path / "summary.csv").set_index(["effect", "method", "metric"])
    assert summary.loc[("bloom", "tss@lm", "fdr"), "mean"] > 0.7
    assert "cannot stratify" in (tmp_path / "report.html").read_text()

    # t00 has one sign in all studies, and t01 the opposite sign in c.
    replication = pd.read_csv(tmp_path / "replication.csv.gz").query("method == 'thinned_lm'")
    reversals = replication.set_index(["study", "other_study"])["opposite_significant"]
    assert reversals.to_dict() == {
        (a, b): int("c" in a + b) for a, b in ("ab", "ac", "ba", "bc", "ca", "cb")
    }
    assert (replication["same_sign"] >= 1).all()

    [command] = [line for line in result.out.splitlines() if "normbench test differential" in line]
    words = shlex.split(command)
    applied = cli(*words[1 : words.index("--out")], "--out", tmp_path / "taxa.csv")
    assert applied.status == 0, applied.err
    discoveries = pd.read_csv(tmp_path / "discoveries.csv.gz").set_index("method")["discoveries"]
    assert (
        (pd.read_csv(tmp_path / "taxa.csv")["q_value"] < 0.1).sum() == discoveries["thinned_lm"] > 0
    )


def test_figure_6b_counts_match_r(external, monkeypatch):
    monkeypatch.setenv("NORMBENCH_DATA", str(external / "data"))
    names = {
        "ancom": "ancom_strict",
        "edger": "edger",
        "linda": "linda_microbiomestat",
        "rdb": "rdb_fwer",
    }
    spec = load_spec(
        ROOT / "configs/paper/rsim-6b.yaml", [f"methods=[{', '.join(names.values())}]"]
    )
    scenario = spec.make_scenario()
    cells = spec.make_task().score(scenario.make_data(scenario.list_points()[0], 1), spec.methods)
    reference = pd.read_csv(external / "reference/extended/figure6b.tsv.gz", sep="\t")
    for name, label in names.items():
        expected, counts = reference[reference.test == name], cells[label][0].tables["discoveries"]
        assert_allclose(counts["discoveries"], expected.rejection_count, atol=2)
        assert_array_equal(counts["tested"], expected.taxon_count)


@pytest.mark.parametrize("name", ["he", "vangay", "crc"])
def test_published_benchmark_is_a_run_of_its_config(name):
    stored = ROOT / "results/published" / f"differential-{name}" / "spec.yaml"
    config = ROOT / "configs/differential" / f"{name}.yaml"
    assert load_spec(stored).dump(ROOT) == load_spec(config).dump(ROOT)
