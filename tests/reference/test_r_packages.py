"""`normbench normalize` gives the R packages' numbers on two synthetic tables.

generate.R writes the tables and expected/. The tolerances are those of docs/methods.md.
"""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from normbench.pipeline import SETS

DIRECTORY = Path(__file__).parent
EXPECTED = pd.concat(
    pd.read_csv(path, sep="\t", comment="#", index_col="taxon")
    for path in sorted(DIRECTORY.glob("expected/*.tsv.gz"))
).groupby(["table", "arguments"])
# Debian and conda-forge lack the first two rows' packages. The rest have none, or are random.
WITHOUT_REFERENCE = {
    *("conqur", "rsim"),
    *("mmuphin", "plsda_batch", "sample_rank"),
    *("none", "study_rank", "rarefy", "uq_edger", "med_deseq", "gmpr_original"),
}


def get_method_name(arguments):
    return arguments.split()[0].partition(":")[0]


@pytest.mark.parametrize(("table", "arguments"), list(EXPECTED.groups))
def test_output_matches_r(cli, request, table, arguments):
    if (table, arguments) == ("shotgun", "combat_seq --batch batch --covariate condition"):
        reason = "edgeR's fit stops short of the maximum likelihood (for t28, by 7.4 log units)"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    expected = EXPECTED.get_group((table, arguments)).drop(columns=["table", "arguments"])
    inputs = [DIRECTORY / f"{table}.tsv", "--metadata", DIRECTORY / "samples.tsv"]
    result = cli("normalize", *inputs, "--method", *arguments.split())
    assert result.status == 0, result.err
    actual = pd.read_csv(StringIO(result.out), sep="\t", index_col=0)
    assert (list(actual.index), list(actual)) == (list(expected.index), list(expected))

    errors = np.abs(actual.to_numpy() - expected.to_numpy())
    relative_errors = errors / np.maximum(1, np.abs(expected.to_numpy()))
    name = get_method_name(arguments)
    if name == "combat_seq":
        assert (errors != 0).mean() <= (5e-3 if "--covariate" in arguments else 1e-3)
        assert errors.sum() / expected.to_numpy().sum() <= 2e-4
    else:
        tolerances = {"rank": 0, "vst": 3e-4 if table == "shotgun" else 5e-3}
        assert relative_errors.max() <= tolerances.get(name, 1e-8)


def test_methods_without_reference_are_declared():
    covered = {get_method_name(arguments) for _, arguments in EXPECTED.groups}
    assert set(SETS["all"]) - covered == WITHOUT_REFERENCE
