"""The three simulated scenarios, and the prediction task on them."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import normbench
from normbench.scenarios.templates import make_builtin_templates
from normbench.spec import load_spec
from normbench.tasks.scores import compute_metrics

ABUNDANT_TAXA = ["Ruminococcus_torques", "Faecalibacterium_prausnitzii"]
SMALL = {"name": "small", "scenario": "population", "classifier": {"trees": 100}}


def simulate_studies(scenario, iteration=1, **simulation):
    spec = load_spec({"name": "x", "scenario": scenario, "simulation": simulation})
    instance = spec.make_scenario()
    return instance.make_data(instance.list_points()[0], iteration)


def compute_aucs(tmp_path, name, jobs=1, **keys):
    values = normbench.run(SMALL | keys, tmp_path / name, jobs)
    return values[values["metric"] == "auc"]


def test_the_built_in_templates_have_the_shape_of_the_real_ones():
    templates = make_builtin_templates()
    train, test = templates.train > 0, templates.test > 0
    assert (train.sum(), test.sum(), (train & test).sum()) == (183, 468, 154)
    assert templates.test[train].sum() == pytest.approx(0.921)
    assert templates.train[test].sum() == pytest.approx(0.954)


def test_cases_differ_by_the_fold_change_and_studies_are_independent():
    taxa = ["Ruminococcus_torques", "Faecalibacterium_prausnitzii"]
    split = simulate_studies("population", ep=0, ed=1.5, disease_taxa=taxa).splits[0]
    counts, cases = split.train.table.reindex_taxa(taxa).values, split.train.cases
    up, down = counts[:, cases].mean(axis=1) / counts[:, ~cases].mean(axis=1)
    assert up / down == pytest.approx(1.5**2, rel=0.01)
    assert set(split.train.table.totals) == {1e6}
    assert not np.array_equal(counts, split.tests[0].table.reindex_taxa(taxa).values)


def test_a_batch_effect_shifts_and_spreads_the_training_study():
    def get_abundant_counts(**effect):
        table = simulate_studies("batch", ed=1, **effect).splits[0].train.table
        return table.reindex_taxa(["Faecalibacterium_prausnitzii", "Ruminococcus_torques"]).values

    plain = get_abundant_counts(sev_mean=0, sev_var=1)
    assert (get_abundant_counts(sev_mean=500, sev_var=1) - plain).mean() == pytest.approx(
        500, abs=80
    )
    spread = get_abundant_counts(sev_mean=0, sev_var=4).std(axis=1) / plain.std(axis=1)
    assert spread == pytest.approx([2, 2], rel=0.3)


@pytest.mark.parametrize("overlap", [0, 3, 10])
def test_shared_disease_taxon_count_equals_overlap(overlap):
    truth = pd.DataFrame(simulate_studies("disease_model", ed=1.1, overlap=overlap).disease_taxa)
    assert truth.groupby(0).size().tolist() == [10, 10]
    shared = truth[truth.duplicated([1, 2])]
    assert len(shared) == truth.duplicated(1).sum() == overlap
    assert (shared[2] == "enriched").sum() == (overlap + 1) // 2


def test_values_depend_on_neither_jobs_nor_the_other_methods(tmp_path):
    keys = {"iterations": 2, "grid": {"ep": [0, 0.2], "ed": [1.02]}}
    methods = ["tss", "log", "rank", "bmc"]
    together = compute_aucs(tmp_path, "one", methods=methods, **keys)
    compute_aucs(tmp_path, "two", jobs=2, methods=methods, **keys)
    files = [(tmp_path / name / "metrics.csv").read_bytes() for name in ("one", "two")]
    assert files[0] == files[1]
    alone = compute_aucs(tmp_path, "alone", methods=["bmc", "log"], **keys)
    assert len(alone.merge(together)) == len(alone) == 8


@pytest.mark.parametrize(
    ("ed", "shuffled", "expected"), [(1, False, 0.5), (1.5, True, 0.5), (1.5, False, 1)]
)
def test_auc_is_one_half_without_a_signal(ed, shuffled, expected, tmp_path):
    keys = {"methods": ["bmc"], "grid": {"ep": [0], "ed": [ed]}, "shuffle_labels": shuffled}
    standard_error = 0.058 / np.sqrt(20)  # of an AUC from 50 cases and 50 controls
    mean_auc = compute_aucs(tmp_path, "out", iterations=20, **keys)["value"].mean()
    assert mean_auc == pytest.approx(expected, abs=3 * standard_error)


def test_scikit_learn_classifier_replaces_forest(tmp_path):
    classifier = {"name": "sklearn.svm.SVC", "params": {"kernel": "linear"}}
    keys = {"iterations": 1, "methods": ["std"], "grid": {"ep": [0], "ed": [2]}}
    assert compute_aucs(tmp_path, "out", classifier=classifier, **keys)["value"].item() > 0.9


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.2, 0.5, 0.7, 1])), max_size=30))
def test_metrics_are_those_of_scikit_learn(pairs):
    labels, scores = map(np.array, zip(*pairs, (True, 0.5), (False, 0.7), strict=True))
    assert compute_metrics(labels, scores) == pytest.approx(
        {
            "auc": metrics.roc_auc_score(labels, scores),
            "accuracy": metrics.accuracy_score(labels, scores > 0.5),
            "sensitivity": metrics.recall_score(labels, scores > 0.5),
            "specificity": metrics.recall_score(~labels, scores <= 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, scores > 0.5),
            "auprc": metrics.average_precision_score(labels, scores),
        }
    )


def simulate_continuous(scenario, **simulation):
    simulation = {"ed": 3, "disease_taxa": ABUNDANT_TAXA} | simulation
    keys = {"scenario": scenario, "outcome_type": "continuous", "simulation": simulation}
    instance = load_spec(keys).make_scenario()
    assert instance.outcome_type == "continuous"
    return instance.make_data(instance.list_points()[0], 1).splits[0]


@pytest.mark.parametrize("scenario", ["population", "batch", "disease_model"])
def test_log_ratio_of_disease_taxa_is_linear_in_phenotype(scenario):
    split = simulate_continuous(scenario)
    for study in (split.train, *split.tests):
        y = study.outcome.values
        assert study.outcome.kind == "continuous"
        assert len(set(y)) == 100 and 0 <= y.min() < y.max() < 1
        enriched, depleted = study.table.reindex_taxa(ABUNDANT_TAXA).values
        slope = np.polyfit(y, np.log(enriched / depleted), 1)[0]
        assert slope == pytest.approx(2 * np.log(3), rel=0.02)
    assert not set(split.train.outcome.values) & set(split.tests[0].outcome.values)


def test_batch_variance_scales_residuals_but_not_phenotype_effect():
    def fit_line(sev_var):
        study = simulate_continuous("batch", ed=1.2, sev_var=sev_var).train
        counts = study.table.reindex_taxa(ABUNDANT_TAXA).values
        (slopes, _), residuals, *_ = np.polyfit(study.outcome.values, counts.T, 1, full=True)
        return slopes, residuals

    (slopes, residuals), (scaled_slopes, scaled_residuals) = fit_line(1), fit_line(9)
    assert scaled_slopes == pytest.approx(slopes, rel=1e-3)
    assert scaled_residuals / residuals == pytest.approx([9, 9], rel=0.3)


def test_simulate_writes_phenotype(cli, tmp_path):
    simulation = {"ed": 3, "disease_taxa": ABUNDANT_TAXA}
    keys = {"scenario": "batch", "outcome_type": "continuous", "simulation": simulation}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(keys | {"iterations": 1}))
    assert cli("simulate", tmp_path / "spec.yaml", "--out", tmp_path / "out").status == 0
    samples = pd.read_csv(tmp_path / "out" / "samples.tsv", sep="\t", index_col="sample")
    split = simulate_continuous("batch")
    for study in (split.train, *split.tests):
        actual = samples.loc[list(study.table.samples), "phenotype"]
        np.testing.assert_allclose(actual, study.outcome.values)
