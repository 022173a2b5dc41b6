"""The generative model, checked against its definition on dense tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from normbench.errors import InputError
from normbench.scenarios.compositional.template import make_synthetic_table
from normbench.spec import load_spec


def to_frame(data):
    return pd.DataFrame(data.table.values, data.table.taxa, data.table.samples)


def get_original(data, template):
    """The template's counts for the cells of a drawn table."""
    return template.loc[list(data.table.taxa), list(data.table.samples)].to_numpy()


def mask_affected(data):
    return np.outer(data.differential, data.group == 1)


def test_table_equals_template_without_effect_or_fraction(simulate, template):
    data = simulate(order="paper", keep_rows=True)
    pd.testing.assert_frame_equal(to_frame(data), template, check_dtype=False, check_names=False)
    assert data.group.tolist() == [1] * 30 + [2] * 30
    assert not data.differential.any()


def test_samples_are_distinct_and_absent_taxa_are_dropped(simulate, template):
    data = simulate(n=20, balance=0.29)
    assert len(set(data.table.samples)) == 20
    assert (data.group == 1).sum() == 5
    assert len(data.table.taxa) == template[list(data.table.samples)].any(axis=1).sum() < 300


@pytest.mark.parametrize(
    ("effect", "formula"),
    [("fold(1/3)", lambda t: 10 * t // 3), ("fold1(2)", lambda t: 20 * (t + 1))],
)
def test_fold_effects_match_formulas(simulate, template, effect, formula):
    data = simulate(effect=effect, scale=10, share=0.2)
    original = get_original(data, template)
    assert data.differential.sum() == len(original) // 5
    np.testing.assert_array_equal(
        data.table.values, np.where(mask_affected(data), formula(original), 10 * original)
    )


def test_top_picks_the_largest_totals(simulate, template):
    data = simulate(effect="fold(2)", pick="top", n=30)
    totals = get_original(data, template).sum(axis=1)
    assert totals[data.differential].min() >= totals[~data.differential].max()


def test_add_is_one_poisson_draw_per_cell(simulate, template):
    data = simulate(effect="add(7)", share=0.4)
    increments = data.table.values - get_original(data, template)
    assert not increments[~mask_affected(data)].any()
    assert increments[mask_affected(data)].mean() == pytest.approx(7, abs=0.25)
    assert increments[mask_affected(data)].var() == pytest.approx(7, abs=1)


def test_continuous_effects_follow_y(simulate, template):
    data = simulate(effect="cfold(2, 9)")
    original = get_original(data, template)
    assert 2 <= data.y.min() < data.y.max() <= 9
    expected = np.where(data.differential[:, None], np.floor(original * data.y), original)
    np.testing.assert_array_equal(data.table.values, expected)

    data = simulate(effect="cadd(50)", share=0.4)
    increments = data.table.values - get_original(data, template)
    assert not increments[~data.differential].any()
    np.testing.assert_allclose(increments[data.differential].mean(axis=0), data.y, atol=3.5)


def test_lose_removes_rare_occurrences_in_group_1(simulate, template):
    data = simulate(effect="lose(0.7)")
    original, counts = get_original(data, template), data.table.values
    np.testing.assert_array_equal(data.differential, (original > 0).sum(axis=1) < 6)
    np.testing.assert_array_equal(counts[~mask_affected(data)], original[~mask_affected(data)])
    assert ((counts == original) | (counts == 0)).all()
    assert (counts[mask_affected(data) & (original > 0)] == 0).mean() == pytest.approx(
        0.7, abs=0.12
    )


@pytest.mark.parametrize(
    ("fraction", "first", "second"),
    [
        ("unif(0.2)", (0.2, 1), (0.2, 1)),
        ("step", (0.5, 1), (0.1, 0.6)),
        ("logn(-2, 0, 0.02)", (0.12, 0.15), (0.9, 1)),
    ],
)
def test_reads_are_binomial_at_the_drawn_fractions(simulate, template, fraction, first, second):
    data = simulate(fraction=fraction, scale=3)
    for group, (low, high) in {1: first, 2: second}.items():
        assert low <= data.fractions[data.group == group].min()
        assert data.fractions[data.group == group].max() <= high
    microbes, f = 3 * get_original(data, template), data.fractions
    variance = microbes * f * (1 - f)
    errors = (data.table.values - microbes * f)[variance > 0] / np.sqrt(variance[variance > 0])
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.08)


def test_confounded_fractions_follow_a_continuous_y(simulate):
    data = simulate(effect="cfold(20, 100)", fraction="inverse")
    assert (1 / data.fractions - data.y).std() == pytest.approx(1, abs=0.3)
    data = simulate(effect="cadd(50)", fraction="step")
    assert data.fractions[data.y < data.y.mean()].min() >= 0.5
    assert data.fractions[data.y > data.y.mean()].max() <= 0.6


@given(k=st.integers(1, 40), iteration=st.integers(1, 1000))
def test_rarefy_thins_group_1_without_replacement(simulate, template, k, iteration):
    data = simulate(fraction=f"rarefy({k})", iteration=iteration)
    original, totals = (
        get_original(data, template),
        template[list(data.table.samples)].sum().to_numpy(),
    )
    assert (data.table.values <= original).all()
    assert data.table.values.any(axis=1).all()
    np.testing.assert_array_equal(data.table.totals, np.where(data.group == 1, totals // k, totals))


def test_samples_left_without_reads_are_dropped_with_a_notice(simulate):
    data = simulate(fraction="logn(-8, 0, 2)")
    assert 30 < len(data.table.samples) < 60
    assert data.table.totals.min() > 0
    assert "dropped" in data.notices[0]


def test_columns_are_shuffled_unless_order_is_paper(simulate):
    model = {"n": 40, "effect": "add(5)", "fraction": "unif(0.5)"}
    paper, shuffled = simulate(order="paper", **model), simulate(**model)
    assert paper.group.tolist() == [1] * 20 + [2] * 20
    assert 5 <= (shuffled.group[:20] == 1).sum() <= 15
    pd.testing.assert_frame_equal(to_frame(shuffled)[list(paper.table.samples)], to_frame(paper))


def test_each_effect_has_a_null_condition(make_spec, template):
    keys = make_spec({"fraction": "step"}, grid={"effect": ["none", "Fold( 9.0 )"]})
    scenario = load_spec(keys).make_scenario()
    assert [point.labels for point in scenario.list_points()] == [
        {"effect": "none", "signal": "off"},
        {"effect": "fold(9)", "signal": "on"},
        {"effect": "fold(9)", "signal": "off"},
    ]
    none, on, off = (scenario.make_data(point, 1) for point in scenario.list_points())
    np.testing.assert_array_equal(on.fractions, off.fractions)
    np.testing.assert_array_equal(off.table.values, none.table.values)
    assert on.differential.any() and not off.differential.any()


def test_a_draw_depends_on_the_seed_and_iteration_alone(make_spec):
    def draw_table(iteration=1, **keys):
        scenario = load_spec(make_spec({"n": 30, "fraction": "unif(0.1)"}, **keys)).make_scenario()
        scenario = pickle.loads(pickle.dumps(scenario))
        return to_frame(scenario.make_data(scenario.list_points()[-1], iteration))

    assert draw_table().equals(draw_table(grid={"n": [20, 30]}))
    assert not draw_table().equals(draw_table(iteration=2))
    assert not draw_table().equals(draw_table(seed=2))


def test_split_by_depth(simulate, template):
    data = simulate(split="depth", balance=0.25)
    assert (data.group == 1).sum() == 15
    assert data.table.totals[data.group == 1].min() >= data.table.totals[data.group == 2].max()

    low, high = np.sort(template.sum())[[10, 39]]
    data = simulate(split=f"depth({low}, {high})")
    assert np.bincount(data.group).tolist() == [30, 20, 10]
    data = simulate(split=f"depth({low}, {high})", normalize="scored", order="paper")
    assert data.group.tolist() == [1] * 20 + [2] * 10


def test_a_subset_is_scored_but_everything_is_normalized(simulate):
    data = simulate({"subset": {"site": "palm"}, "covariate": "day"})
    assert np.bincount(data.group).tolist() == [40, 10, 10]
    assert sorted(data.covariate[data.group > 0]) == list(range(2, 60, 3))


def test_clade_selects_taxa(simulate, template):
    data = simulate({"clade": "even", "without_clade": "C"}, keep_rows=True)
    assert data.table.taxa == tuple(template.index[::4])


def test_the_built_in_template_is_as_sparse_as_16s_data():
    table = make_synthetic_table()
    prevalence = (table.values > 0).sum(axis=1)
    assert table.is_integer and prevalence.min() == 1
    assert 0.96 < (table.values == 0).mean() < 0.98
    assert np.median(prevalence) <= 2 and prevalence.max() > 400


@pytest.mark.parametrize(
    ("simulation", "source", "message"),
    [
        ({"effect": "flod(2)"}, {}, "simulation.effect: 'flod' is unknown. Did you mean 'fold'?"),
        ({"effect": "cfold(2)"}, {}, "write it as cfold(low, high)"),
        ({"effect": "cfold(2"}, {}, "put quotes around"),
        ({"effect": "add(x)"}, {}, "'x' is not a number"),
        ({"effect": "fold(1/0)"}, {}, "'1/0' is not a number"),
        ({"effect": "lose(50)"}, {}, "at most 1"),
        ({"effect": "add(1)", "share": 0.001}, {}, "`share` is too small"),
        ({"effect": "fold(1e9)", "scale": 1e6}, {}, "too large"),
        ({"effect": "cadd(5)", "split": "depth"}, {}, "no groups to split"),
        ({"effect": "add(1)"}, {"spike_in": "spike"}, "has its own truth"),
        ({"fraction": "rarefy(0.1)"}, {}, "k must be at least 1"),
        ({"fraction": "logn(-40, 0, 0)"}, {}, "after sequencing: the groups have 0 and 30"),
        ({"split": "depth(1, 1e8)"}, {}, "the groups have 0 and 0"),
        ({"n": 61}, {}, "61 samples are requested"),
        ({"n": "many"}, {}, "simulation.n: give 4 or more, or all"),
        ({"template": "smal"}, {}, "Did you mean 'small'?"),
        ({}, {"spike_in": "spoke"}, "Did you mean 'spike'?"),
        ({}, {"spike_in": "t200"}, "has no reads in"),
        ({}, {"clade": "Od"}, "Did you mean 'Odd'?"),
        ({}, {"covariate": "site"}, "must be numeric"),
    ],
)
def test_invalid_setting_error_names_cause(simulate, simulation, source, message):
    with pytest.raises(InputError) as error:
        simulate(source, **simulation)
    assert message in str(error.value)


def test_template_requires_name_and_integer_counts(
    make_spec, simulate, template, template_paths, tmp_path
):
    with pytest.raises(InputError, match="give the template a name"):
        load_spec(make_spec() | {"templates": template_paths})
    (template / 7).to_csv(tmp_path / "scaled.tsv", sep="\t")
    with pytest.raises(InputError, match="integer counts"):
        simulate({"counts": str(tmp_path / "scaled.tsv")})


def test_simulate_writes_the_table_and_its_truth(cli, make_spec, simulate, tmp_path):
    model = {"n": 20, "effect": "add(9)", "fraction": "step", "signal": "on"}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(make_spec(model, iterations=1)))
    assert cli("simulate", tmp_path / "spec.yaml", "--out", tmp_path / "out").status == 0
    (directory,) = {path.parent for path in (tmp_path / "out").rglob("counts.tsv")}
    counts, samples, truth = (
        pd.read_csv(directory / f"{name}.tsv", sep="\t", index_col=0)
        for name in ("counts", "samples", "truth")
    )
    data = simulate(**model)
    pd.testing.assert_frame_equal(counts, to_frame(data), check_dtype=False, check_names=False)
    assert samples.loc[counts.columns, "group"].tolist() == data.group.tolist()
    np.testing.assert_allclose(samples["fraction"], data.fractions)
    assert truth.loc[counts.index, "differential"].tolist() == data.differential.tolist()
