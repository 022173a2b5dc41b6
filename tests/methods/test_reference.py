"""Every method against the outputs of its R package."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from normbench.data.dataset import Dataset
from normbench.data.table import Table, concatenate_tables
from normbench.io import load_table, read_metadata
from normbench.methods.batch.conqur_matching import match_conditional
from normbench.methods.transforms.vst_dispersion import estimate_dispersions
from normbench.pipeline import parse_method

DIRECTORIES = ["crc", "16s"]
ONE_TABLE = "tss uq med css tmm tmmwsp rle gmpr log clr ast logcpm std rank blom npn vst".split()  # noqa: SIM905
WITH_BATCHES = ["qn", "fsqn", "bmc", "limma", "combat", "conqur", "combat_seq"]


@cache
def read_tsv(path):
    frame = pd.read_csv(path, sep="\t", index_col=0, dtype={0: str})
    values = np.ascontiguousarray(frame.to_numpy(float))
    return Table(values, tuple(frame.index), tuple(frame.columns), path.name)


def parse_pipeline(name):
    return parse_method(f"{name}:ties=average" if name in ("rank", "blom") else name)


def read_joined(directory, *more):
    tables = [read_tsv(directory / name) for name in ("train.tsv.gz", "test.tsv.gz", *more)]
    labels = [table.name for table in tables for _ in table.samples]
    return concatenate_tables(tables, "joined"), labels


def assert_matches(table, path):
    expected = read_tsv(path)
    assert (table.taxa, table.samples) == (expected.taxa, expected.samples)
    error = np.abs(table.values - expected.values) / np.maximum(1, np.abs(expected.values))
    name = path.name.partition(".")[0]
    if name == "combat_seq":
        assert (error > 0).mean() <= 1e-3
        assert (
            np.abs(table.values - expected.values) <= np.maximum(1, expected.values / 1e3)
        ).all()
    elif name == "combat_seq_condition":
        assert_mostly_equal(table.values, path, cells=5e-3, total=2e-4)
    elif name == "vst":
        assert error.max() <= (3e-4 if "crc" in path.parts[-3] else 5e-3)
    else:
        assert error.max() <= (0 if name.startswith(("rank", "conqur")) else 1e-8)


def assert_mostly_equal(values, path, cells, total):
    expected = read_tsv(path).values
    assert (values != expected).mean() <= cells
    assert np.abs(values - expected).sum() / expected.sum() <= total


@pytest.fixture
def reference(external):
    return external / "reference"


@pytest.mark.parametrize("directory", DIRECTORIES)
@pytest.mark.parametrize("name", ONE_TABLE + WITH_BATCHES)
def test_single_table(reference, directory, name):
    directory = reference / directory
    if name in WITH_BATCHES:
        result = parse_pipeline(name).normalize(
            Dataset(*read_joined(directory)), reference_batch="train.tsv.gz"
        )
    else:
        result = parse_pipeline(name).normalize(Dataset(read_tsv(directory / "train.tsv.gz")))
    assert_matches(result.table, directory / "single" / f"{name}.tsv.gz")


@pytest.mark.parametrize("directory", DIRECTORIES)
@pytest.mark.parametrize("name", ONE_TABLE + WITH_BATCHES)
def test_study_pair(reference, directory, name):
    directory = reference / directory
    paired = parse_pipeline(name).fit(Dataset(read_tsv(directory / "train.tsv.gz")), "study")
    train, test = paired.transform_pair(Dataset(read_tsv(directory / "test.tsv.gz")))
    assert_matches(train, directory / "pair" / f"{name}.train.tsv.gz")
    assert_matches(test, directory / "pair" / f"{name}.test.tsv.gz")


@pytest.mark.parametrize("directory", DIRECTORIES)
@pytest.mark.parametrize("name", ["css", "tmm", "tmmwsp", "rle", "gmpr"])
def test_factors(reference, directory, name):
    expected = pd.read_csv(reference / directory / "parts" / "factors.tsv", sep="\t")[name]
    result = parse_pipeline(name).normalize(
        Dataset(read_tsv(reference / directory / "train.tsv.gz"))
    )
    np.testing.assert_allclose(result.reported_factors, expected, rtol=1e-8)


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_learned_scalars(reference, directory):
    expected = pd.read_csv(reference / directory / "parts" / "scalars.tsv", sep="\t", index_col=0)
    train = Dataset(read_tsv(reference / directory / "train.tsv.gz"))
    level, delta = (parse_pipeline(name).fit(train).fitted.models[-1] for name in ("css", "log"))
    np.testing.assert_allclose(
        [level["level"], delta["pseudo_count"]], expected.value[["css_p", "delta"]], rtol=1e-8
    )


def test_css_level_above_a_half(reference):
    counts = Dataset(read_tsv(reference / "css_level" / "counts.tsv.gz"))
    assert parse_pipeline("css").fit(counts).fitted.models == [{"level": 48 / 67}]
    assert_matches(
        parse_pipeline("css").normalize(counts).table, reference / "css_level" / "css.tsv.gz"
    )


@pytest.mark.parametrize(
    ("method", "file"),
    [
        ("css:level=0.75", "css_p75"),
        ("logcpm:zeros=keep", "logcpm_zero0"),
        ("logcpm:zeros=one", "logcpm_zero1"),
    ],
)
def test_parameters(reference, method, file):
    result = parse_pipeline(method).normalize(Dataset(read_tsv(reference / "16s" / "train.tsv.gz")))
    assert_matches(result.table, reference / "16s" / "variants" / f"{file}.tsv.gz")


@pytest.mark.parametrize(
    ("method", "file"),
    [
        ("combat", "combat_noref"),
        ("combat:mean_only=true", "combat_meanonly"),
        ("combat", "combat_condition"),
        ("limma", "limma_condition"),
        ("combat", "combat_3batch"),
        ("limma", "limma_3batch"),
        ("conqur", "conqur_3batch"),
        ("combat_seq", "combat_seq_condition"),
    ],
)
def test_batch_variants(reference, method, file):
    directory = reference / "16s"
    table, labels = read_joined(directory, *["variants/third.tsv.gz"] * file.endswith("3batch"))
    condition = tuple(pd.read_csv(directory / "samples.tsv", sep="\t").condition)
    condition = tuple("0" if level == "control" else "1" for level in condition)  # R's baseline
    covariates = {"condition": condition} if file.endswith("condition") else None
    reference_batch = None if file.endswith("noref") else "train.tsv.gz"
    result = parse_pipeline(method).normalize(
        Dataset(table, labels, covariates), reference_batch=reference_batch
    )
    assert_matches(result.table, directory / "variants" / f"{file}.tsv.gz")


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_vst_parts(reference, directory):
    parts, train = reference / directory / "parts", read_tsv(reference / directory / "train.tsv.gz")
    paired = parse_pipeline("vst").fit(Dataset(train))
    factors = paired.training.factors
    np.testing.assert_allclose(factors, pd.read_csv(parts / "factors.tsv", sep="\t").vst, rtol=1e-8)
    expected = read_tsv(parts / "vst_dispersions.tsv").values[:, 0]
    dispersions = estimate_dispersions(np.maximum(train.values, 1), factors)
    assert (np.abs(dispersions / expected - 1) > 1e-3).sum() <= 2
    alpha = pd.read_csv(parts / "scalars.tsv", sep="\t", index_col=0).value["vst_alpha"]
    assert paired.fitted.models[0]["dispersion"] == pytest.approx(
        alpha, rel=3e-4 if directory == "crc" else 5e-3
    )


@pytest.mark.parametrize("file", ["default", "interplt"])
def test_conqur_regression_with_the_stored_jitter(reference, file):
    directory = reference / "16s"
    table, labels = read_joined(directory)
    metadata = pd.read_csv(directory / "covariates.tsv", sep="\t")
    group = np.unique(metadata.group, return_inverse=True)[1]
    covariates = [metadata.outcome.to_numpy(float), metadata.age.to_numpy(float), group]
    batches = (np.array(labels) != labels[0]).astype(np.intp)
    jitter = read_tsv(directory / "conqur_cov" / "jitter.tsv.gz").values
    values, _ = match_conditional(table.values, batches, covariates, jitter, file == "interplt")
    assert_mostly_equal(values, directory / "conqur_cov" / f"{file}.tsv.gz", cells=0.01, total=5e-4)


@pytest.mark.parametrize("file", ["default", "other_jitter"])
def test_conqur_regression_with_its_own_jitter(reference, file):
    directory = reference / "16s"
    metadata = pd.read_csv(directory / "covariates.tsv", sep="\t")
    covariates = {name: metadata[name].to_numpy(float) for name in ("outcome", "age")}
    covariates["group"] = tuple(metadata.group.astype(str))
    dataset = Dataset(*read_joined(directory), covariates)
    values = (
        parse_pipeline("conqur").normalize(dataset, reference_batch="train.tsv.gz").table.values
    )
    assert_mostly_equal(values, directory / "conqur_cov" / f"{file}.tsv.gz", cells=0.08, total=5e-3)


@pytest.mark.parametrize(
    ("directory", "method", "file"),
    [
        *[(directory, "mmuphin", "mmuphin") for directory in DIRECTORIES],
        ("16s", "mmuphin", "mmuphin_covariates"),
        ("16s", "mmuphin", "mmuphin_3batch"),
        ("16s", "mmuphin:zero_inflation=false", "mmuphin_no_zero_inflation"),
        ("16s", "tss+mmuphin", "mmuphin_proportions"),
        ("16s", "plsda_batch", "plsda_batch"),
        ("16s", "plsda_batch", "plsda_batch_3batch"),
        ("16s", "plsda_batch:balance=false", "plsda_batch_weighted"),
    ],
)
def test_mmuphin_and_plsda_batch(reference, directory, method, file):
    more = ["variants/third.tsv.gz"] * file.endswith("3batch")
    table, labels = read_joined(reference / directory, *more)
    covariates = {}
    if file.endswith(("covariates", "weighted")):
        covariates["condition"] = read_conditions(reference / directory)
    if file.endswith("covariates"):
        ages = pd.read_csv(reference / directory / "covariates.tsv", sep="\t").age
        covariates["age"] = ages.to_numpy(float)
    actual = parse_method(method).normalize(Dataset(table, labels, covariates)).table
    expected = read_tsv(reference / "extended" / directory / f"{file}.tsv.gz")
    assert (actual.taxa, actual.samples) == (expected.taxa, expected.samples)
    errors = np.abs(actual.values - expected.values)
    if method.startswith("mmuphin"):
        assert errors.max() <= 1 and (errors > 0).mean() <= 1e-3
    else:
        floor = 0 if file.endswith("proportions") else 1
        assert (errors <= 1e-8 * np.maximum(floor, np.abs(expected.values))).all()


def read_conditions(directory):
    return tuple(pd.read_csv(directory / "samples.tsv", sep="\t").condition)


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_percentile(reference, directory):
    table, labels = read_joined(reference / directory)
    dataset = Dataset(table, labels, {"condition": read_conditions(reference / directory)})
    expected = read_tsv(reference / "extended" / directory / "percentile.tsv.gz").values
    dataset = dataset.take_samples(range(expected.shape[1]))
    actual = parse_method("percentile").normalize(dataset).table.values
    is_zero = dataset.table.values == 0
    np.testing.assert_allclose(actual[~is_zero], expected[~is_zero], rtol=1e-8)
    for batch in set(dataset.batches):  # the zeros are random
        members = np.array(dataset.batches) == batch
        controls = members & (np.array(dataset.covariates["condition"]) == "control")
        limits = 100 * is_zero[:, controls].mean(axis=1, keepdims=True)
        assert ((actual * is_zero)[:, members] <= limits + 1e-8).all()
        sums = ((values * is_zero)[:, controls].sum(axis=1) for values in (actual, expected))
        np.testing.assert_allclose(*sums, rtol=1e-8)


RSIM_TABLES = {
    "he": ("he", {}),
    "staemmler": ("staemmler", {}),
    "karenthai": ("vangay", {"condition": ["KarenThai"]}),
    "feng": ("crc", {"study": ["FengQ_2015"]}),
}


@cache
def load_rsim_table(external, name):
    dataset, where = RSIM_TABLES[name]
    directory = external / "data" / dataset
    table = read_metadata(directory / "samples.tsv").select_samples(
        load_table(directory / "counts.tsv.gz"), where
    )
    return table.drop_absent_taxa()


@pytest.mark.parametrize("name", RSIM_TABLES)
def test_rsim(external, reference, name):
    result = parse_pipeline("rsim").normalize(Dataset(load_rsim_table(external, name)))
    taxa = pd.read_csv(reference / "rsim" / f"{name}.taxa.tsv.gz", sep="\t")
    factors = pd.read_csv(reference / "rsim" / f"{name}.factors.tsv", sep="\t")
    summary = pd.read_csv(reference / "rsim" / "summary.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(result.reference_scores, taxa.M, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(result.reference_set, taxa.reference == 1)
    np.testing.assert_allclose(result.factors, factors.factor, rtol=1e-8)
    assert result.pi0 == pytest.approx(summary.pi0[name], abs=1e-6)


def test_rsim_authors_variant(external, reference):
    dataset = Dataset(load_rsim_table(external, "karenthai"))
    results = [parse_pipeline("rsim:variant=authors").normalize(dataset, seed) for seed in range(5)]
    taxa = pd.read_csv(reference / "rsim" / "karenthai.taxa.tsv.gz", sep="\t")
    np.testing.assert_allclose(results[0].reference_scores, taxa.M_authors, rtol=0, atol=1e-6)
    # The package's ranges over five seeds.
    assert 2407 <= np.median([result.reference_set.sum() for result in results]) <= 2460
    assert 0.708 <= np.median([result.pi0 for result in results]) <= 0.723
