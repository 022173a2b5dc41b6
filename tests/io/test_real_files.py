"""Files from real pipelines, against an independent account of what each holds."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

from normbench.io import infer_units, load_table, read_metadata


def read_expectations(metadata):
    directory = os.environ.get("NORMBENCH_TEST_DATA")
    if not directory:
        return [pytest.param(None, marks=pytest.mark.skip("NORMBENCH_TEST_DATA is not set"))]
    with Path(directory, "files/real/expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [pytest.param(r, id=r["file"]) for r in rows if (r["kind"] == "metadata") == metadata]


@pytest.mark.parametrize("expected", read_expectations(metadata=False))
def test_taxa_samples_and_total(cli, external, expected):
    path = external / "files/real" / expected["file"]
    result = cli("normalize", path, "--method", "none")
    if "DUPLICATE" in expected["note"]:
        assert result.status == 2 and not result.out
        assert repr(expected["first_sample"]) in result.err and "--rename-duplicates" in result.err
        result = cli("normalize", path, "--method", "none", "--rename-duplicates")
    assert result.status == 0, result.err
    header, *rows = csv.reader(result.out.splitlines(), delimiter="\t")
    values = np.array([row[1:] for row in rows], dtype=float)
    assert values.shape == (int(expected["n_taxa"]), int(expected["n_samples"]))
    assert header[1] == expected["first_sample"]
    assert values.sum() == pytest.approx(float(expected["total"]), abs=1e-6, rel=1e-12)


@pytest.mark.parametrize("expected", read_expectations(metadata=True))
def test_metadata(external, expected):
    metadata = read_metadata(external / "files/real" / expected["file"])
    assert len(metadata.samples) == int(expected["n_samples"])
    assert metadata.samples[0] == expected["first_sample"]
    partner = expected["note"].partition("pairs with ")[2].partition(":")[0]
    table = load_table(external / "files/real" / partner, metadata=metadata)
    assert set(table.samples) == set(metadata.samples)


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("qza_mia.qza", "counts"),
        ("rtable_siamcat.tsv", "proportions"),
        ("metaphlan3_mia.txt", "percentages"),
        ("metaphlan4_bbt045.txt", "percentages"),
        ("humann_file2meco.tsv", "non-integer abundances"),
    ],
)
def test_units(external, file, kind):
    assert infer_units(load_table(external / "files/real" / file)) == kind


@pytest.mark.parametrize(
    "file",
    [
        "ampliseq_rel_with_tax.tsv",
        "biom1_sparse_mia.biom",
        "biom2_rich_biomformat.biom",
        "biomtsv_tax_file2meco.txt",
        "krakenbiom_carpentries.biom",
        "metaphlan3_mia.txt",
        "totalcol_tickyahoo.tsv",
    ],
)
def test_the_taxonomy_is_kept(external, file):
    table = load_table(external / "files/real" / file)
    assert len(table.taxonomy) >= 0.9 * len(table.taxa)
    assert any("Bacteria" in lineage[0] for lineage in table.taxonomy.values())
