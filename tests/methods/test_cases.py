"""`normbench normalize` on the edge cases of tests/cases, against their expected values."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest

from normbench.pipeline import SETS

RUN = "--metadata samples.tsv --batch run"


@pytest.fixture
def normalize(cli, cases, monkeypatch):
    def run_command(case, options, table="counts.tsv"):
        monkeypatch.chdir(cases / case)
        result = cli("normalize", table, "--method", *options.split())
        if result.status == 0:
            cells = pd.read_csv(StringIO(result.out), sep="\t", dtype=str, na_filter=False)
            result.table = cells.set_index("taxon").astype(float)
        return result

    return run_command


def parse_approx(text):
    return pytest.approx([float(number) for number in text.split()], rel=1e-5, abs=1e-12)


@pytest.mark.parametrize(
    ("case", "options", "line", "expected"),
    [
        ("no-shared-taxon", "rle", "t1", "0 15.6375 16.8225 41.4879"),
        (
            "no-shared-taxon",
            "clr",
            "s1",
            "-1.18384 .122412 1.32638 -.283053 .856381 -1.18384 .345555",
        ),
        ("zero-upper-quartile", "uq", "s1", ".4 1.2" + " 0" * 10),
        ("zero-upper-quartile", "med", "s1", ".5 1.5" + " 0" * 10),
        ("zero-upper-quartile", "tmm", "s1", "250000 750000" + " 0" * 10),
        ("empty-sample", "tss --min-depth 1", "t1", ".5 .1 .666667 .25"),
        ("empty-sample", "tss --min-depth 10", "t1", ".5 .1 .25"),
        (
            "single-sample-batch",
            f"combat {RUN} --reference-batch run1",
            "t1",
            "-4.36945 -2.9542 -2.7109 -2.698 -3.55885 -2.69273 -2.6266 -3.21208",
        ),
        ("single-sample-batch", f"bmc {RUN}", "s8", "0 0 0 0 0 0"),
        (
            "batch-equals-outcome",
            f"limma {RUN}",
            "t1",
            "-3.03719 -2.38481 -2.55674 -3.92297 -2.50802 -4.02571 -2.60218 -2.7658",
        ),
        ("metaphlan-ranks", "tss", "s1", ".62 .13 .25"),
        ("sample-ids", "tss", "001", ".05 .1 .15 .2 .25 .3 .35 .4 .45 .5"),
        (
            "sample-ids",
            f"bmc {RUN}",
            "001",
            "-1.37024 -.957498 -.271625 -.264351 .239201 .141114 .575673 .428796 .826988 .65194",
        ),
    ],
)
def test_values(normalize, case, options, line, expected):
    table = normalize(case, options).table
    assert list(table[line] if line in table else table.loc[line]) == parse_approx(expected)


@pytest.mark.parametrize(
    ("case", "method", "expected"),
    [
        ("no-shared-taxon", "rle", ".721818 1.53477 .534999 1.68724"),
        ("zero-upper-quartile", "uq", "25 10 40 17.5 72 35"),
        ("zero-upper-quartile", "tmm", "1 1 1 1 1 1"),
        ("one-taxon-sample", "tmm", ".633962 .446712 6.33962 .556988"),
    ],
)
def test_factors(normalize, case, method, expected, tmp_path):
    assert normalize(case, f"{method} --factors {tmp_path}/f.csv").status == 0
    assert list(pd.read_csv(tmp_path / "f.csv")["factor"]) == parse_approx(expected)


@pytest.mark.parametrize(
    ("case", "options", "fragments"),
    [
        *[("empty-sample", name, ["blank7"]) for name in ("tss", "rsim", "clr", "rarefy")],
        ("one-taxon-sample", "css", ["mono9", "one taxon"]),
        ("single-sample-batch", f"combat_seq {RUN}", ["run3"]),
        *[
            ("batch-equals-outcome", f"{name} {RUN} --covariate status", ["'run'", "confounded"])
            for name in ("combat", "limma")
        ],
        ("metaphlan-ranks", "vst", ["integer counts"]),
        ("sample-ids", "bmc", ["--batch"]),
        ("sample-ids", "tms", ["Did you mean"]),
        ("sample-ids", "rsim:eta=2", ["eta"]),
    ],
)
def test_invalid_input_is_rejected(normalize, case, options, fragments):
    result = normalize(case, options)
    assert (result.status, result.out) == (2, "")
    assert [fragment for fragment in fragments if fragment not in result.err] == []


@pytest.mark.parametrize(
    ("case", "options", "fragments"),
    [
        ("empty-sample", "tss --min-depth 10", ["blank7", "shallow3"]),
        ("one-taxon-sample", "gmpr", ["mono9", "partner"]),
        ("one-taxon-sample", "rarefy:depth=4000", ["unchanged"]),
        ("zero-upper-quartile", "tmm", ["F = 1"]),
        ("single-sample-batch", f"bmc {RUN}", ["batch of one: 'run3'"]),
        ("rare-taxa-conqur", f"combat {RUN}", ["uncorrected", "'once_in_ref'"]),
        ("rare-taxa-conqur", f"combat_seq {RUN}", ["uncorrected", "'once_in_ref'"]),
        ("rare-taxa-conqur", f"conqur {RUN} --covariate status", ["left 3 of", "'three'"]),
        ("metaphlan-ranks", "tss", ["UNCLASSIFIED", "other ranks"]),
    ],
)
def test_notices(normalize, case, options, fragments):
    result = normalize(case, options)
    assert np.isfinite(result.table).all(axis=None)
    assert [fragment for fragment in fragments if fragment not in result.err] == []


def test_ids_are_preserved(normalize):
    table = normalize("sample-ids", "tss").table
    assert " ".join(table.columns) == "007 7 1e5 100000 NA S-01 S.01 2021-03-04 1.10 1.1"
    assert list(table.index) == ["001", "1", "NA"]


@pytest.mark.parametrize("method", SETS["study"])
def test_a_pair_has_the_training_taxa(normalize, method):
    result = normalize(
        "different-taxa", f"{method} --reference counts.tsv --pairing study", "test.tsv"
    )
    assert list(result.table.index) == ["t1", "t2", "t3", "train_only"]
    assert "test_only" in result.err and "never_in_train" in result.err
    expected = {
        "tss": ".4 .1 .15 0",
        "log": "-.916291 -2.30259 -1.89712 -5.03595",
        "clr": "1.6217 .235402 .640867 -2.49797",
    }
    assert method not in expected or list(result.table["b1"]) == parse_approx(expected[method])


def test_conqur_on_rare_taxa(normalize):
    counts = normalize("rare-taxa-conqur", "none").table
    options = f"conqur {RUN} --reference-batch run1"
    simple = normalize("rare-taxa-conqur", options).table
    assert simple.iloc[:, :6].equals(counts.iloc[:, :6])
    assert {taxon: list(row[6:]) for taxon, row in simple.iterrows() if row[6:].any()} == {
        "common1": [52, 40, 77, 25, 66, 31],
        "common2": [18, 14, 0, 35, 22, 9],
        "once_in_ref": [5] * 6,
        "three": [1, 1, 1, 1, 8, 1],
    }
    regression = normalize("rare-taxa-conqur", f"{options} --covariate status").table
    unchanged = ["once_in_ref", "once_outside", "never", "three"]
    assert regression.loc[unchanged].equals(counts.loc[unchanged])
    assert not regression.loc["one_group"].any()
    assert ((regression >= 0) & (regression % 1 == 0)).all(axis=None)


def test_a_missing_batch_label_names_the_sample(normalize, cases, tmp_path):
    lines = (cases / "single-sample-batch/samples.tsv").read_text().splitlines()
    (tmp_path / "m.tsv").write_text("\n".join(line for line in lines if line[:2] != "s3"))
    result = normalize("single-sample-batch", f"bmc --metadata {tmp_path}/m.tsv --batch run")
    assert (result.status, "'s3'" in result.err) == (2, True)


def test_huge_counts_are_exact(cli, tmp_path):
    text = "taxon\ta\tb\nt1\t9007199254740991\t1\nt2\t2147483649\t3\n"
    (tmp_path / "t.tsv").write_text(text)
    assert cli("normalize", tmp_path / "t.tsv", "--method", "none").out == text
    assert cli("normalize", tmp_path / "t.tsv", "--method", "rarefy").status == 2
