"""The four tasks: their numbers, what a method may see, and whole runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from normbench.data.dataset import Dataset
from normbench.memo import clear_caches
from normbench.pipeline import MethodPipeline
from normbench.spec import load_spec

CONFIGS = Path(__file__).parents[2] / "configs"
TASKS = ("factors", "association", "differential", "ordination")


def score_methods(keys, iteration=1, point=0):
    """Return the simulated dataset, and each method's cell result."""
    loaded = load_spec(keys)
    scenario = loaded.make_scenario()
    data = scenario.make_data(scenario.list_points()[point], iteration)
    results = loaded.make_task().score(data, loaded.methods)
    return data, {label: cell for label, (cell,) in results.items()}


def compute_means(keys, iterations):
    """The first condition's mean values, methods x metrics."""
    loaded = load_spec(keys)
    scenario, task = loaded.make_scenario(), loaded.make_task()
    datasets = (scenario.make_data(scenario.list_points()[0], i + 1) for i in range(iterations))
    rows = [
        {"method": label, **cell.values}
        for data in datasets
        for label, (cell,) in task.score(data, loaded.methods).items()
    ]
    return pd.DataFrame(rows).groupby("method").mean()


def test_factor_metrics(make_spec):
    model = {"effect": "add(100)", "fraction": "unif(0.3)", "share": 0.3}
    data, cells = score_methods(make_spec(model, methods=["tss", "oracle", "clr"]))
    errors = np.log(data.table.totals / data.fractions)
    bias = errors[data.group == 1].mean() - errors[data.group == 2].mean()
    assert cells["tss"].values == pytest.approx({"bias": bias, "spread": errors.std(ddof=1)})
    assert bias > 0.4 and abs(cells["oracle"].values["bias"]) < 0.15
    assert cells["oracle"].values["misclassification"] == 0
    assert (cells["clr"].status, cells["clr"].reason) == ("skipped", "it gives no size factors")


def test_misclassification_is_proportion_of_reference_set(make_spec):
    data, cells = score_methods(make_spec({"effect": "lose(0.3)"}, methods=["rsim"]))
    loaded = load_spec(make_spec(methods=["rsim"]))
    members = loaded.methods[0].method.normalize(Dataset(data.table)).reference_set
    expected = (members & data.differential).sum() / members.sum()
    assert cells["rsim"].values["misclassification"] == pytest.approx(expected)
    assert expected > 0.3


def test_factors_against_a_spike_in(make_spec, template):
    _, cells = score_methods(
        make_spec({}, {"spike_in": "spike"}, methods=["tss", "spikein:taxon=spike"])
    )
    ratios = np.log(
        (template.loc["spike"] / template.loc["spike"].sum())
        / (template.sum() / template.sum().sum())
    )
    assert cells["tss"].values == pytest.approx(
        {"bias": abs(ratios.mean()), "spread": ratios.std()}
    )
    assert cells["spikein:taxon=spike"].values == pytest.approx({"bias": 0, "spread": 0}, abs=1e-12)


def test_a_split_by_depth_has_no_true_fractions(make_spec):
    assert score_methods(make_spec({"split": "depth"}))[1]["tss"].status == "skipped"


@pytest.mark.parametrize("effect", ["add(60)", "cadd(200)"])
@pytest.mark.filterwarnings("ignore:Precision loss", "ignore:An input array is constant")
def test_discoveries_match_scipy(make_spec, effect):
    model = {"effect": effect, "fraction": "step", "share": 0.3}
    data, cells = score_methods(make_spec(model, task="differential"))
    x = data.table.values / data.table.totals
    if data.continuous:
        p = stats.pearsonr(x, data.y[None], axis=1).pvalue
    else:
        p = stats.ttest_ind(x[:, data.y == 1], x[:, data.y == 2], axis=1, equal_var=False).pvalue
    significant = np.zeros(len(p), dtype=bool)
    significant[~np.isnan(p)] = stats.false_discovery_control(p[~np.isnan(p)]) < 0.1
    expected = {
        "fdr": (~data.differential[significant]).mean(),
        "sensitivity": significant[data.differential].mean(),
        "called": significant.mean(),
    }
    assert cells["tss"].values == pytest.approx(expected)
    assert expected["fdr"] > 0 and expected["sensitivity"] > 0.5


def test_ordination_is_pca_of_the_log_on_the_scale_of_reads(make_spec):
    keys = make_spec({"fraction": "rarefy(20)"}, task="ordination", methods=["tss", "css"])
    data, cells = score_methods(keys)
    totals = data.table.totals
    logs = np.log2(data.table.values / totals * totals.mean() + 1)
    logs -= logs.mean(axis=1, keepdims=True)
    _, singular_values, axes = np.linalg.svd(logs, full_matrices=False)
    values = cells["tss"].values
    assert values["axis2_share"] == pytest.approx(
        singular_values[1] ** 2 / (singular_values**2).sum()
    )
    np.testing.assert_allclose(
        np.abs(cells["tss"].tables["ordination"]["axis1"]),
        abs(axes[0]) * singular_values[0],
        atol=1e-8,
    )
    for name, term in {"group_r2": data.y, "depth_r2": np.log(totals)}.items():
        term = (term - term.mean()) / np.linalg.norm(term - term.mean())
        assert values[name] == pytest.approx(((logs @ term) ** 2).sum() / (logs**2).sum())
    own_scale = score_methods(keys | {"own_scale": "CSS"})[1]
    assert own_scale["tss"].values == values and own_scale["css"].values != cells["css"].values


def test_without_signal_or_confounding_tests_reject_at_their_level(make_spec):
    model = {"n": 40, "effect": "fold(3)", "signal": "off", "fraction": "unif(0.2)"}
    cells = compute_means(
        make_spec(model, task="association", methods=["none", "tss"], permutations=199), 400
    )
    tolerance = 3 * np.sqrt(0.05 * 0.95 / 400)
    assert (abs(cells[["permanova_reject", "mirkat_reject"]] - 0.05) < tolerance).all(axis=None)


def test_thinning_inflates_type1_error_of_counts_but_not_tss(make_spec):
    keys = make_spec({"fraction": "rarefy(3)"}, task="association", methods=["none", "tss"])
    cells = compute_means(keys, 20)[["permanova_reject", "mirkat_reject"]]
    assert (cells.loc["none"] == 1).all() and (cells.loc["tss"] <= 0.2).all()


@pytest.mark.parametrize("task", TASKS)
def test_method_input_excludes_ground_truth(make_spec, task, monkeypatch):
    inputs = {}
    normalize = MethodPipeline.normalize

    def record_input(chain, dataset, **options):
        inputs[chain.label] = dataset
        return normalize(chain, dataset, **options)

    monkeypatch.setattr(MethodPipeline, "normalize", record_input)
    data, cells = score_methods(
        make_spec({"effect": "add(9)"}, task=task, methods=["tss", "bmc", "oracle"])
    )
    for label in ("tss", "bmc"):
        assert inputs[label].table is data.table
        assert not (inputs[label].batches or inputs[label].covariates or inputs[label].differential)
    assert len(inputs["oracle"].differential) == data.differential.sum()
    assert [cell.status for cell in cells.values()] == ["done", "skipped", "done"]


@pytest.mark.parametrize("task", TASKS)
def test_cell_result_is_independent_of_other_methods(make_spec, task):
    keys = make_spec({"effect": "add(9)", "fraction": "step"}, task=task)
    methods = ["rsim:eta=0.2", "rarefy:depth=2000", "rsim", "tmm"]
    together = score_methods(keys | {"methods": methods})[1]
    for method in methods:
        clear_caches()
        assert score_methods(keys | {"methods": method})[1] == {method: together[method]}


def test_p_value_cache_key_includes_permutations(make_spec):
    keys = make_spec({"fraction": "rarefy(3)"}, task="association", methods="none")
    for permutations in (99, 199):
        cell = score_methods(keys | {"permutations": permutations})[1]["none"]
        assert cell.values["permanova_p"] == 1 / (permutations + 1)


def test_a_sample_without_a_partner_is_left_out_for_that_method_alone(make_spec):
    loaded = load_spec(make_spec(task="ordination", methods=["gmpr_original", "tss"]))
    scenario = loaded.make_scenario()
    data = scenario.make_data(scenario.list_points()[0], 1)
    counts = data.table.values.copy()
    counts[5:, 0] = 0
    cells = loaded.make_task().score(
        replace(data, table=data.table.with_values(counts)), loaded.methods
    )
    assert cells["tss"][0].tables["ordination"]["sample"] == list(data.table.samples)
    assert cells["gmpr_original"][0].tables["ordination"]["sample"] == list(data.table.samples[1:])
    assert any("left out" in notice for notice in cells["gmpr_original"][0].notices)


@pytest.mark.parametrize(
    ("task", "figure"), [("factors", "factors_1"), ("ordination", "ordination_covariate_2")]
)
def test_a_run_draws_a_panel_for_each_method(cli, make_spec, tmp_path, task, figure):
    keys = make_spec({"effect": "add(9)", "fraction": "step"}, {"covariate": "day"}, task=task)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(keys | {"methods": ["tss", "oracle"]}))
    result = cli(
        "run", tmp_path / "spec.yaml", "--out", tmp_path / "out", "--jobs", 1, "--iterations", 2
    )
    assert result.status == 0, result.err
    svg = (tmp_path / "out" / "figures" / f"{figure}.svg").read_text()
    assert ">tss<" in svg and ">oracle<" in svg


def test_power_that_comes_from_false_positives_ranks_last(cli, make_spec, tmp_path):
    model = {"effect": "fold(2)", "pick": "top", "fraction": "rarefy(8)"}
    keys = make_spec(model, task="association", methods=["none", "tss", "oracle"], iterations=10)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(keys))
    result = cli("run", tmp_path / "spec.yaml", "--out", tmp_path / "out", "--jobs", 1)
    assert result.status == 0, result.err
    ranks = pd.read_csv(tmp_path / "out" / "ranks.csv").query("metric == 'permanova_reject'")
    assert ranks.set_index("method")["mean_rank"].dropna().to_dict() == {"tss": 1, "none": 2}
    rerun = cli("run", tmp_path / "out" / "spec.yaml", "--out", tmp_path / "again", "--jobs", 1)
    assert rerun.status == 0, rerun.err
    first, second = (tmp_path / name / "metrics.csv" for name in ("out", "again"))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("compositional/*.yaml")), ids=lambda p: p.stem)
def test_offline_specs_run(path):
    data, cells = score_methods(yaml.safe_load(path.read_text()) | {"methods": ["tss"]}, point=-1)
    assert cells["tss"].status == "done" and (data.table.values == 0).mean() > 0.9


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("paper/rsim-*.yaml")), ids=lambda p: p.stem)
def test_the_papers_specs_use_its_order_and_both_variants(path):
    loaded = load_spec(path)
    assert loaded.name == f"paper-{path.stem}"
    assert {point.parameters["order"] for point in loaded.scenario_settings.list_points()} == {
        "paper"
    }
    rsims = [chain.label for chain in loaded.methods if chain.label.startswith("rsim")]
    authors = [label for label in rsims if "variant=authors" in label]
    assert [label.replace(":variant=authors", "") for label in authors] == [
        label for label in rsims if "variant=" not in label
    ]
    assert authors


def test_factors_run_with_fraction_on_grid(cli, make_spec, tmp_path):
    keys = make_spec(grid={"fraction": ["rarefy(2)"]}, iterations=1)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(keys))
    result = cli("run", tmp_path / "spec.yaml", "--out", tmp_path / "out", "--jobs", 1)
    assert result.status == 0, result.err
    rows = pd.read_csv(tmp_path / "out" / "factors.csv.gz")[["fraction", "group", "fraction_value"]]
    assert set(rows.itertuples(index=False)) == {("rarefy(2)", 1, 0.5), ("rarefy(2)", 2, 1)}
    assert (tmp_path / "out" / "figures" / "factors_1.svg").exists()
