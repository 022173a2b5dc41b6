"""`normbench.normalize` and the options of `normbench normalize` that involve metadata."""

import numpy as np
import pandas as pd
import pytest

from normbench import InputError, read_table
from normbench.data.dataset import Dataset
from normbench.io import load_table
from normbench.io.provenance import reject_preserved_outcome
from normbench.pipeline import parse_method
from normbench.workflows.normalize import normalize

SAMPLES = [f"s{number:02}" for number in range(72)]
METADATA = pd.DataFrame(
    {"study": np.repeat([*"ABC"], 24), "run": ["r1", "r2"] * 36, "status": [*"xxyy"] * 18}, SAMPLES
)


@pytest.fixture
def counts(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    means = np.geomspace(500, 3, 12) * rng.gamma(2, 1, (72, 12))
    frame = pd.DataFrame(rng.poisson(means), SAMPLES, [f"t{number:02}" for number in range(12)])
    monkeypatch.chdir(tmp_path)
    frame.iloc[::-1, ::-1].T.to_csv("counts.tsv", sep="\t")
    METADATA.to_csv("samples.tsv", sep="\t", index_label="sample")
    return frame


def read_sorted(path):
    return read_table(path, allow_negative=True).sort_index().sort_index(axis=1)


def test_dataframe_labels_are_preserved():
    frame = pd.DataFrame({7: [1, 0, 2], 8: [3, 0, 2]}, pd.Index([30, 10, 20], name="id"))
    expected = pd.DataFrame({7: [0.25, 0.5], 8: [0.75, 0.5]}, frame.index[[0, 2]])
    pd.testing.assert_frame_equal(normalize(frame, method="tss", min_depth=1), expected)


def test_nested_batches_keep_equal_run_labels_apart(counts):
    output = normalize(counts, METADATA, method="bmc", batch=["study", "run"])
    logs = normalize(counts, method="log")
    expected = logs - logs.groupby([METADATA.study, METADATA.run]).transform("mean")
    pd.testing.assert_frame_equal(output, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["combat", "conqur", "gmpr+npn", "rarefy"])
def test_reference_reproduces_benchmark_whatever_the_file_order(counts, cli, method):
    arguments = (
        "counts.tsv --reference counts.tsv --metadata samples.tsv --batch study --batch run "
        "--where study=C --reference-where study=A,B --seed 5 --out new.tsv --reference-out old.tsv"
    )
    assert cli("normalize", *arguments.split(), "--method", method).status == 0
    dataset = Dataset(load_table(counts), tuple(METADATA.study + "/" + METADATA.run))
    train, test = dataset.take_samples(range(48)), dataset.take_samples(range(48, 72))
    expected = parse_method(method).fit(train, "frozen", 5).transform_pair(test)
    for path, table in zip(("old.tsv", "new.tsv"), expected, strict=True):
        np.testing.assert_allclose(read_sorted(path).T, table.values, rtol=0, atol=1e-12)
    assert list(read_table("old.tsv", allow_negative=True).index) == SAMPLES[47::-1]
    assert list(read_table("new.tsv", allow_negative=True).columns) == list(counts.columns[::-1])


@pytest.mark.parametrize(("reference_where", "row_count"), [(None, 24), ("none", 72)])
def test_where_selects_in_reference_unless_overridden(counts, reference_where, row_count):
    options = {"where": {"study": "C"}, "reference_where": reference_where}
    output = normalize(
        counts, METADATA, method="std", reference=counts, reference_out="old.tsv", **options
    )
    assert (len(output), len(read_sorted("old.tsv"))) == (24, row_count)


@pytest.mark.parametrize("method", ["limma", "combat"])
def test_sufficient_statistics_equal_joint_correction(counts, method):
    output = normalize(counts[48:], method=f"clr+{method}", reference=counts[:48])
    logs = normalize(counts, method="clr", reference=counts[:48])
    expected = logs[48:] - logs[48:].mean() + logs[:48].mean()
    if method == "combat":
        proportions = normalize(counts, method="tss").to_numpy()
        assert proportions[proportions > 0].min() in proportions[:48]  # one pseudo-count
        batches = pd.DataFrame({"batch": ["old"] * 48 + ["new"] * 24}, SAMPLES)
        options = {"batch": "batch", "reference_batch": "old"}
        expected = normalize(counts, batches, method="clr+combat", **options)[48:]
    pd.testing.assert_frame_equal(output, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("method", ["limma", "combat", "combat_seq", "conqur"])
def test_preserved_covariate_is_recorded_in_dataframe(counts, method, caplog):
    output = normalize(counts, METADATA, method=method, batch="study", covariate="STATUS")
    assert "must not be used to predict or test 'status'" in caplog.text
    reject_preserved_outcome([counts, output], "run")
    with pytest.raises(InputError, match="'status' as a covariate"):
        reject_preserved_outcome([counts, output[:10]], "status")


def test_provenance_follows_file_content(counts, cli):
    options = ["--metadata", "samples.tsv", "--batch", "study", "--method", "conqur", "--out"]
    cli("normalize", "counts.tsv", *options, "corrected.tsv", "--covariate", "status")
    cli("normalize", "corrected.tsv", "--method", "tss", "--out", "derived.tsv")
    for path in ("corrected.tsv", "derived.tsv"):
        with pytest.raises(InputError, match=path):
            reject_preserved_outcome(path, "Status")
    cli("normalize", "counts.tsv", *options, "corrected.tsv")
    reject_preserved_outcome("corrected.tsv", "status")


def test_combat_reports_number_of_uncorrected_taxa(counts, caplog):
    counts.loc[METADATA.study == "B", ["t03", "t07"]] = 0
    output = normalize(counts, METADATA, method="combat", batch="study")
    is_unchanged = (output == normalize(counts, method="log")).all()
    assert list(output.columns[is_unchanged]) == ["t03", "t07"]
    assert "left 2 of 12 taxa" in caplog.text and "'t03', 't07'" in caplog.text


def test_model_file_applies_same_normalization_as_reference(counts, cli):
    tables = ["counts.tsv", "--metadata", "samples.tsv"]
    design = "--outcome status --case x --study study --batch run --where study=A,B --out results"
    settings = "--methods combat --iterations 1 --jobs 1 --set classifier.trees=10"
    assert cli("compare", *tables, *design.split(), *settings.split()).status == 0
    assert cli("train", "--from", "results", "--method", "combat", "--out", "a.model").status == 0
    options = {"batch": ["study", "run"], "where": "study=C"}
    expected = normalize(
        counts, METADATA, method="combat", reference=counts, reference_where="study=A,B", **options
    )
    actual = normalize(counts, METADATA, model="a.model", **options)
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-12)
    arguments = "--model a.model --batch study --batch run --where study=C --out new.tsv"
    assert cli("normalize", *tables, *arguments.split()).status == 0
    np.testing.assert_array_equal(read_sorted("new.tsv"), actual)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either --method M or --model FILE"),
        ("--method tss --model a.model", "either --method M or --model FILE"),
        ("--model a.model --covariate status", "--covariate cannot be combined with --model"),
        ("--model counts.tsv", "counts.tsv"),
        ("--method tss --reference-where study=A", "--reference-where needs --reference"),
    ],
)
def test_incompatible_options_are_rejected(counts, cli, arguments, message):
    result = cli("normalize", "counts.tsv", *arguments.split())
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_min_total_filters_only_the_reference():
    reference = pd.DataFrame({"common": [90], "medium": [20], "rare": [1]}, ["old"])
    new = pd.DataFrame({"common": [6], "medium": [2]}, ["new"])
    output = normalize(new, method="tss", reference=reference, min_total=10)
    assert output.loc["new"].to_dict() == {"common": 0.75, "medium": 0.25}
