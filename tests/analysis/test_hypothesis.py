"""`normbench test` and its Python functions, against SciPy and statsmodels on the same values."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from normbench import InputError
from normbench.io.provenance import write_sidecar
from normbench.workflows.hypothesis import test_association, test_differential


class DatasetFixture:
    """60 samples in two groups; t1 is three times as abundant in cases."""

    def __init__(self, cli):
        rng, self.cli = np.random.default_rng(0), cli
        self.metadata = pd.DataFrame(
            {
                "group": ["control", "case"] * 30,
                "age": rng.uniform(20, 70, 60).round(1),
                "run": np.repeat(["r1", "r2"], 30),
            },
            pd.Index([f"s{number}" for number in range(60)], name="sample"),
        )
        means = np.geomspace(900, 20, 12)[:, None] * rng.gamma(9, 1 / 9, (12, 60))
        means[1, 1::2] *= 3
        taxa = [f"t{number}" for number in range(12)]
        self.counts = pd.DataFrame(rng.poisson(means), taxa, self.metadata.index)
        lineages = [f"k__Bacteria; p__P{number % 2}" for number in range(12)]
        pd.Series(lineages, taxa, name="Taxon").to_csv("taxonomy.tsv", sep="\t")

    @property
    def proportions(self):
        return self.counts / self.counts.sum()

    def run_command(self, arguments):
        self.counts.to_csv("counts.csv")
        self.metadata.to_csv("samples.csv")
        kind, *options = arguments.split()
        metadata = ["--metadata", "samples.csv", "--outcome", "group"]
        result = self.cli("test", kind, "counts.csv", *metadata, *options)
        result.table = pd.read_csv(StringIO(result.out), index_col=0) if result.out else None
        return result

    def add_confounding_study(self):
        """Make the outcome differ by study, and t4 differ by study only."""
        index = np.arange(60)
        self.metadata["study"] = np.where(index < 30, "A", "B")
        self.metadata["group"] = np.where((index % 5 == 0) == (index < 30), "case", "control")
        self.counts.iloc[4, 30:] *= 4

    def set_fold_changes(self, **fold_changes):
        """Give the cases the controls' counts in another order, so that none differs by chance."""
        controls = self.counts.iloc[:, ::2].to_numpy()
        factors = [[fold_changes.get(taxon, 1)] for taxon in self.counts.index]
        self.counts.iloc[:, 1::2] = np.random.default_rng(0).permuted(controls, axis=1) * factors

    def fit_ols(self, taxon, terms):
        """Return the coefficient of the outcome, its standard error and its p-value."""
        frame = self.metadata.assign(v=self.proportions.loc[taxon])
        model = smf.ols(f"v ~ x + {terms}", frame.assign(x=(frame["group"] == "case") * 1))
        fits = model.fit(), model.fit(cov_type="HC2", use_t=True)
        fit = max(fits, key=lambda fit: fit.bse["x"])
        return fit.params["x"], fit.bse["x"], fit.pvalues["x"]


@pytest.fixture
def data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return DatasetFixture(cli)


def test_welch_matches_scipy_and_is_compared_with_tss(data):
    table = data.run_command("differential --method tss --test welch").table.loc[data.counts.index]
    cases, controls = data.proportions.iloc[:, 1::2], data.proportions.iloc[:, ::2]
    expected = stats.ttest_ind(cases, controls, axis=1, equal_var=False)
    np.testing.assert_allclose(table["statistic"], expected.statistic)
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(expected.pvalue))
    np.testing.assert_allclose(table["effect"], np.log2(cases.mean(axis=1) / controls.mean(axis=1)))
    stderr = data.run_command("differential --method tmm").err
    assert all(text in stderr for text in ("Depth:", "Factor-to-total", "(lm)", "shared with tmm"))


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ("--study none", "1"),
        ("--study none --adjust age --adjust study", "age + study"),
        ("--study study", "study"),
        ("--study none --batch run", "run"),
        ("--study study --batch run --adjust age", "age + study:run"),
    ],
)
def test_effect_is_the_coefficient_and_the_difference_of_the_means(data, options, terms):
    data.add_confounding_study()
    data.metadata["run"] = np.tile(np.repeat(["r1", "r2"], [12, 18]), 2)
    row = data.run_command(f"differential --method tss {options}").table.loc["t4"]
    expected = data.fit_ols("t4", terms)
    assert tuple(row[["effect", "standard_error", "p_value"]]) == pytest.approx(expected)
    assert row["mean_case"] - row["mean_control"] == pytest.approx(row["effect"])


@pytest.mark.parametrize(
    "arguments", ["differential --test lm", "differential --test wilcoxon", "association"]
)
def test_stratifying_removes_the_effect_of_study(data, arguments):
    data.counts = data.counts.drop("t1")
    data.add_confounding_study()
    result = data.run_command(f"{arguments} --method tss")
    assert (result.status, "--study study" in result.err) == (2, True)
    column = "p_value" if arguments == "association" else "q_value"
    assert data.run_command(f"{arguments} --method tss --study none").table[column].min() < 0.01
    assert data.run_command(f"{arguments} --method tss --study study").table[column].min() > 0.1


def test_study_with_one_class_is_named_and_leaves_the_effect_unchanged(data):
    data.metadata["study"] = ["A"] * 50 + ["B", "A"] * 5
    result = data.run_command("differential --method tss --study study")
    assert "adds no information on its effect: 'B'" in result.err
    expected = data.run_command("differential --method tss --subset study=A").table
    assert result.table.loc["t4", "effect"] == pytest.approx(expected.loc["t4", "effect"])


def test_subject_ids_that_restart_in_each_study_are_not_pairs(data):
    data.add_confounding_study()
    data.metadata["subject"] = np.tile(np.arange(30), 2)
    for option in ("", "--subject subject"):
        table = data.run_command(f"differential --method tss --study study {option}").table
        assert table.loc["t4", "p_value"] == pytest.approx(data.fit_ols("t4", "study")[2])


@pytest.mark.parametrize("paired", [False, True])
def test_repeated_subjects_are_averaged_or_paired(data, paired):
    index = np.arange(60)
    data.metadata["subject"] = index // 2 if paired else index // 6 * 2 + index % 2
    assert "--subject subject" in data.run_command("differential --method tss").err
    keys = [data.metadata["group"], data.metadata["subject"]]
    means = data.proportions.loc["t4"].groupby(keys).mean()
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(means["case"], means["control"])
    table = data.run_command("differential --method tss --subject subject").table
    assert table.loc["t4", "p_value"] == pytest.approx(expected.pvalue)


def test_batches_that_split_pairs_are_covariates(data):
    data.metadata["subject"] = np.arange(60) // 2
    data.metadata["run"] = np.where(np.arange(60) % 3 == 0, "r1", "r2")
    table = data.run_command("differential --method tss --subject subject --batch run").table
    assert table.loc["t4", "p_value"] == pytest.approx(data.fit_ols("t4", "C(subject) + run")[2])


def test_repeated_case_option_merges_levels(data):
    expected = data.run_command("differential --method tss").table
    data.metadata["group"] = ["control", "early", "control", "late"] * 15
    for options in ("--case early --case late", "--case early,late"):
        table = data.run_command(f"differential --method tss {options}").table
        pd.testing.assert_frame_equal(table, expected)


def test_continuous_outcome_gives_the_slope_or_the_correlation(data):
    arguments = "differential --method tss --outcome age --subset run=r1"
    expected = stats.linregress(data.metadata["age"][:30], data.proportions.loc["t3"][:30])
    assert data.run_command(arguments).table.loc["t3", "effect"] == pytest.approx(expected.slope)
    row = data.run_command(f"{arguments} --test pearson").table.loc["t3"]
    assert (row["effect"], row["p_value"]) == pytest.approx((expected.rvalue, expected.pvalue))


def test_taxa_are_summed_after_normalizing(data):
    table = data.run_command(
        "differential --method tss --taxonomy taxonomy.tsv --sum-by phylum"
    ).table
    assert table["mean_case"].sum() == pytest.approx(1)
    expected = data.proportions.iloc[1::2, 1::2].sum().mean()
    assert table.loc["P1", "mean_case"] == pytest.approx(expected)


def test_association_finds_the_groups_and_not_the_age(data):
    table = data.run_command("association --method tss --distance bray --adjust age").table
    assert list(table.index) == ["permanova", "mirkat"]
    assert table["p_value"].max() == 0.001
    assert data.run_command("association --method tss --outcome age").table["p_value"].min() > 0.001


@pytest.mark.parametrize("function", [test_differential, test_association])
def test_python_function_equals_the_command_on_several_tables(data, function):
    kind = function.__name__.removeprefix("test_")
    expected = data.run_command(f"{kind} --method clr --adjust age")
    tables = [data.counts.T[:25], data.counts.T[25:]]
    frame = function(tables, data.metadata, outcome="group", method="clr", adjust="age")
    pd.testing.assert_frame_equal(frame.set_index(frame.columns[0]), expected.table)
    assert expected.err.endswith("\n".join(frame.attrs["remarks"]) + "\n")
    with pytest.raises(InputError, match="pass `metadata`"):
        function(tables, outcome="group", method="clr")


def test_table_that_preserved_the_outcome_is_refused(data):
    data.run_command("differential --method tss")
    write_sidecar(Path("counts.csv"), ["group"])
    with pytest.raises(InputError, match="'group' as a covariate"):
        test_differential("counts.csv", "samples.csv", outcome="group", method="tss")


def test_plugin_test_without_p_values(data):
    Path("plugin.py").write_text(
        "from normbench.stats.taxon_test import TaxonResults, TaxonTest\n"
        "class Doubled(TaxonTest):\n"
        "    name = 'doubled'\n"
        "    def compute(self, values, design):\n"
        "        ratio = values[:, design.cases].sum(1) / values[:, ~design.cases].sum(1)\n"
        "        return TaxonResults(ratio, ratio - 1, reject=lambda level: ratio > 2)\n"
    )
    result = data.run_command("differential --method tss --plugin plugin.py --test doubled")
    assert "1 up, 0 down" in result.err
    assert result.table["p_value"].isna().all()


def test_default_finds_only_a_bloom_which_tss_spreads_over_all_taxa(data):
    data.set_fold_changes(t1=15)
    assert data.run_command("differential --method tss").table["significant"].all()
    result = data.run_command("differential")
    assert list(result.table.index[result.table["significant"]]) == ["t1"]
    assert result.table.loc["t1", "log2_fold_change"] == pytest.approx(np.log2(15), abs=0.3)
    assert result.table["q_value_unshifted"].max() < 0.1
    assert "0 of the 1 discoveries vanish at d = 0" in result.err


def test_discovery_that_needs_the_shift_is_marked(data):
    data.set_fold_changes(t1=6, t9=2)  # t1 doubles the total, so the proportion of t9 stays
    table = data.run_command("differential").table
    assert list(table.index[table["depends_on_shift"]]) == ["t9"]


def test_other_methods_are_checked_against_thinned_lm_where_depth_differs(data):
    data.set_fold_changes(t1=15)
    result = data.run_command("differential --method tss")
    table = result.table
    assert list(table.index[table["significant"] & ~table["unsupported"]]) == ["t1"]
    assert "does not support 11 of the 12 discoveries" in result.err
    data.counts = (data.proportions * 4000).round()
    data.counts.iloc[0] += 4000 - data.counts.sum()
    assert "unsupported" not in data.run_command("differential --method tss").table


def test_proportions_give_the_same_discovery(data):
    data.set_fold_changes(t1=15)
    frame = test_differential(data.proportions.T * 100, data.metadata, outcome="group")
    assert list(frame.loc[frame["significant"], "taxon"]) == ["t1"]


def test_each_level_is_tested_against_the_control(data):
    data.metadata["group"] = ["control", "early", "control", "late"] * 15
    table = data.run_command("differential").table
    assert list(table["level"].unique()) == ["early", "late"]
    expected = data.run_command("differential --case late --control control").table
    pd.testing.assert_frame_equal(table[table["level"] == "late"].drop(columns="level"), expected)
    data.metadata["group"] = data.metadata["group"].replace("control", "baseline")
    assert "--control LEVEL" in data.run_command("differential").err


def test_meta_analysis_has_the_coefficient_of_each_study(data):
    data.metadata["study"] = ["A"] * 20 + ["B"] * 20 + ["C", "D"] * 2 + ["E"] * 16
    result = data.run_command("differential --method tss --study study")
    row = result.table.loc["t1"]
    alone = data.run_command("differential --method tss --subset study=B").table.loc["t1"]
    assert row["effect_B"] == pytest.approx(alone["effect"])
    assert row["standard_error_B"] == pytest.approx(alone["standard_error"])
    assert np.isnan(row["effect_C"])
    assert "excludes 'C'" in result.err
    effects = row[["effect_A", "effect_B", "effect_E"]]
    assert row["pooled_ci_low"] < effects.min() < row["pooled_effect"] < effects.max()


def test_known_markers_of_colorectal_cancer_are_found(external):
    directory = external / "data" / "atlas" / "crc10"
    table = test_differential(
        directory / "counts.tsv.gz", directory / "samples.tsv", outcome="outcome", study="study"
    ).set_index("taxon")
    markers = table.filter(regex="m_nucleatum|s_micra|s_stomatis|a_morbillorum", axis=0)
    assert len(markers) == 4
    assert markers["significant"].all()
    assert (markers["pooled_ci_low"] > 0).all()
    assert not markers["depends_on_shift"].any()


def test_report_shows_the_results_and_keeps_names_as_text(data):
    data.set_fold_changes(t1=15)
    data.counts = data.counts.rename({"t1": "<b>$t1$"})
    table = data.run_command("differential --study run --report out").table
    page = Path("out/report.html").read_text("utf-8")
    assert "1 of 12 taxa are significant at FDR 0.1: 1 up and 0 down in case" in page
    assert "<b>" not in page
    assert page.count("&lt;b&gt;$t1$") >= 4
    stems = {path.stem for path in Path("out/figures").glob("*.svg")}
    assert stems == {"volcano", "forest", "abundance", "diagnostics"}
    pd.testing.assert_frame_equal(pd.read_csv("out/differential.csv", index_col=0), table)
    Path("out/differential.csv").unlink()
    assert "would be lost" in data.run_command("differential --report out").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("differential --method clr --test thinned_lm", "omit --method"),
        ("differential --test wilcoxon", "--method clr"),
        ("association", "needs --method"),
        ("differential --method clr --taxonomy taxonomy.tsv --sum-by phylum", "logarithms"),
        ("differential --method combat --batch run --covariate group", "outcome being tested"),
        ("association --method bmc --batch group", "told apart"),
        ("differential --method tss --study group", "told apart"),
        ("association --method clr --distance bray", "negative"),
        ("differential --method tss --outcome age --test welch", "continuous"),
        ("differential --method tss --study run --test welch", "cannot stratify"),
        ("differential --method tss --outcome grup", "'group'"),
        ("association --method tss --fdr 0.05", "--fdr does not apply"),
    ],
)
def test_invalid_options_are_refused(data, arguments, message):
    result = data.run_command(arguments)
    assert (result.status, result.out, message in result.err) == (2, "", True)
