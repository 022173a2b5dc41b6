"""Sparse tables give the results of dense ones, and are made dense only where that is needed."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array, csr_matrix

import normbench
from normbench.data import memory
from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.data.values import is_sparse, to_sparse
from normbench.errors import InputError, collect_notices
from normbench.io import load_table, write_table
from normbench.io.formats import biom, text_writer
from normbench.io.matrix import Matrix
from normbench.pipeline import parse_method
from normbench.pipeline.registry import BUILT_IN

METHODS = [{"spikein": "spikein:taxon=t0"}.get(name, name) for name in BUILT_IN]


def make_counts(seed=0, taxon_count=30, sample_count=24):
    """Samples x taxa, from two taxa that are always present to one that never is."""
    rng, shape = np.random.default_rng(seed), (sample_count, taxon_count)
    is_present = rng.random(shape) < np.linspace(1.1, 0, taxon_count)
    values = np.ceil(rng.lognormal(2.5, 1.2, shape)) * is_present
    samples, taxa = (
        [f"{prefix}{n}" for n in range(size)] for prefix, size in zip("st", shape, strict=True)
    )
    return pd.DataFrame(values, samples, taxa)


def make_sparse_frame(frame):
    return frame.astype(pd.SparseDtype(float, 0))


def save_biom(path, frame):
    matrix = Matrix("", "", frame.to_numpy(float).T, list(frame.columns), list(frame.index))
    path.write_bytes(biom.format_json(matrix))
    return path


COUNTS = make_counts()
METADATA = pd.DataFrame(
    {"group": 12 * ["case", "control"], "site": 12 * ["A"] + 12 * ["B"]}, COUNTS.index
).assign(person=[f"p{number // 4}{number % 2}" for number in range(24)])


@pytest.fixture
def force_sparse(monkeypatch):
    """Return a function after which every BIOM table, and every join, is sparse."""

    def lower_thresholds():
        monkeypatch.setattr("normbench.data.values.MIN_SPARSE_CELLS", 0)
        monkeypatch.setattr("normbench.data.values._MAX_SPARSE_DENSITY", 1)

    return lower_thresholds


@pytest.fixture(scope="module")
def large_biom(tmp_path_factory):
    """20 common taxa and 4,980 singletons in 1,000 samples: 80 MB as a dense table and a copy."""
    directory, common = tmp_path_factory.mktemp("sparse"), make_counts(1, 20, 1000)
    values = np.vstack([common.to_numpy().T + 1, np.zeros((4980, 1000))])
    values[np.arange(20, 5000), np.arange(4980) % 1000] = 1
    table = Table(to_sparse(values), tuple(f"t{n}" for n in range(5000)), tuple(common.index))
    write_table(table, directory / "table.biom")
    groups = pd.DataFrame({"group": 500 * ["case", "control"]}, common.index)
    groups.to_csv(directory / "samples.csv", index_label="sample")
    return directory


@pytest.fixture
def low_memory(large_biom, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 5 * 10**7)
    monkeypatch.chdir(large_biom)


def run_method(method, seed, convert):
    """Return the results for one table and for both pairings, or their errors, and the notices."""
    train, new = (
        Dataset(
            Table(convert(frame.to_numpy().T.copy()), tuple(frame), tuple(frame.index)),
            tuple(METADATA["site"]),
            {"group": tuple(METADATA["group"])} if method == "percentile" else None,
            differential=["t3"],
        )
        for frame in (make_counts(seed), make_counts(seed + 1, 36).drop(columns="t5"))
    )
    pipeline, results = parse_method(method), []
    with collect_notices() as notices:
        results.append(pipeline.normalize(train))
        for pairing in ("frozen", "study")[not pipeline.has_frozen_form :]:
            results += pipeline.fit(train, pairing).normalize_pair(new)
    return results, notices


@pytest.mark.parametrize("method", [*METHODS, "tmm+log+bmc", "rarefy+css"])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_method_gives_identical_results_for_sparse_input(method, seed):
    expected, expected_notices = run_method(method, seed, np.asarray)
    results, notices = run_method(method, seed, to_sparse)
    assert notices == expected_notices
    for result, reference in zip(results, expected, strict=True):
        assert is_sparse(result.table.matrix) == (parse_method(method).family == "scaling")
        np.testing.assert_array_equal(result.table.values, reference.table.values)
        np.testing.assert_array_equal(result.factors, reference.factors)


def make_ranked_profile():
    species = COUNTS.iloc[:, :6].set_axis([f"k__B|g__G{n // 2}|s__S{n}" for n in range(6)], axis=1)
    genera = species.T.groupby(lambda name: name.rpartition("|")[0]).sum().T
    return pd.concat([species.sum(axis=1).rename("k__B"), genera, species], axis=1)


@pytest.mark.parametrize(
    "frame",
    [
        COUNTS.assign(Total=COUNTS.sum(axis=1), spread=COUNTS.std(axis=1)),
        pd.concat([COUNTS, COUNTS.sum().to_frame("sum").T]),
        COUNTS.assign(total=COUNTS.sum(axis=1) + 5),
        COUNTS.div(COUNTS.sum(axis=1), axis=0).assign(age=np.arange(24) + 20),
        COUNTS.div(COUNTS.sum(axis=1), axis=0).T,
        make_ranked_profile(),
    ],
    ids=["summary rows", "summary column", "stale total", "variable", "transposed", "ranks"],
)
def test_layout_is_recognized_in_a_sparse_table(frame, tmp_path, force_sparse):
    path = save_biom(tmp_path / "table.biom", frame)
    with collect_notices() as expected_notices:
        expected = load_table(path)
    force_sparse()
    with collect_notices() as notices:
        table = load_table(path)
    assert is_sparse(table.matrix) and not is_sparse(expected.matrix)
    assert notices == expected_notices != []
    assert (table.taxa, table.samples) == (expected.taxa, expected.samples)
    np.testing.assert_array_equal(table.values, expected.values)


def test_joining_and_filtering_match_pandas(tmp_path, force_sparse):
    parts = [COUNTS.iloc[:10, :20], COUNTS.iloc[10:, ::-1]]
    save_biom(tmp_path / "first.biom", parts[0])
    expected = pd.concat(parts).fillna(0)[METADATA["group"] == "case"]
    expected = expected[(expected.sum(axis=1) >= 250) & ((expected > 0).sum(axis=1) >= 14)]
    expected = expected.loc[:, (expected.sum() >= 60) & ((expected > 0).sum() >= 5)]
    force_sparse()
    options = {"min_depth": 250, "min_taxa": 14, "min_total": 60, "min_samples": 5}
    table = load_table([tmp_path / "first.biom", parts[1]], METADATA, where="group=case", **options)
    assert is_sparse(table.matrix) and len(table.samples) < 12
    assert (table.taxa, table.samples) == (tuple(expected), tuple(expected.index))
    np.testing.assert_array_equal(table.values, expected.T)


@pytest.mark.parametrize("extension", ["tsv", "csv.gz", "biom", "xlsx"])
def test_sparse_output_reads_back_exactly(extension, tmp_path, monkeypatch):
    monkeypatch.setattr(text_writer, "_SPARSE_BLOCK_CELLS", 50)
    path, counts = tmp_path / f"out.{extension}", make_sparse_frame(COUNTS)
    normbench.normalize(counts, method="tmm", out=path, n_jobs=2)
    expected = normbench.normalize(COUNTS, method="tmm")
    np.testing.assert_array_equal(normbench.read_table(path), expected)


def test_text_output_is_identical_for_any_thread_count(tmp_path, monkeypatch, cli):
    monkeypatch.setattr(text_writer, "_DENSE_BLOCK_CELLS", 50)
    arguments = ["normalize", save_biom(tmp_path / "table.biom", COUNTS), "--method", "tss"]
    first, second = (cli(*arguments, "--jobs", count).out for count in (1, 3))
    assert first == second and first.count("\n") == 31


@pytest.mark.parametrize("options", [{"method": "vst"}, {"method": "conqur", "covariate": "group"}])
def test_method_is_identical_for_any_thread_count(options, monkeypatch):
    options = options | {"batch": "site"}
    expected = normbench.normalize(COUNTS, METADATA, n_jobs=1, **options)
    monkeypatch.setattr("normbench.methods.transforms.vst_dispersion._BLOCK_ROWS", 4)
    result = normbench.normalize(COUNTS, METADATA, n_jobs=3, **options)
    pd.testing.assert_frame_equal(result, expected, check_exact=True)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_values_are_parsed_in_blocks(indent, tmp_path, monkeypatch):
    monkeypatch.setattr(biom, "_JSON_BLOCK_BYTES", 40)
    path = save_biom(tmp_path / "table.biom", COUNTS)
    document = json.loads(path.read_text())
    document["rows"][0]["metadata"] = {"data": [[9, 9, 9]]}
    path.write_text(json.dumps(document, indent=indent))
    np.testing.assert_array_equal(load_table(path).values, COUNTS.T)


@pytest.mark.parametrize("entry", [[30, 0, 1], [-1, 0, 1], [0, 24, 1], [0, 1]])
def test_invalid_json_entry_is_refused(entry, tmp_path, force_sparse):
    path = save_biom(tmp_path / "table.biom", COUNTS)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"data": [*document["data"], entry]}))
    force_sparse()
    with pytest.raises(InputError, match="not a readable BIOM file"):
        load_table(path)


@pytest.mark.parametrize(
    ("convert", "kind"), [(csr_matrix, csr_matrix), (csr_array, csr_array), (coo_array, csr_array)]
)
def test_scaling_a_sparse_matrix_returns_a_sparse_matrix(convert, kind):
    counts, expected = convert(COUNTS.to_numpy(int)), normbench.normalize(COUNTS, method="css")
    result = normbench.normalize(counts, method="css")
    transformed = normbench.Normalizer("css").fit(counts).transform(counts)
    assert type(result) is type(transformed) is kind
    np.testing.assert_array_equal(result.toarray(), expected)
    np.testing.assert_array_equal(transformed.toarray(), expected.loc[:, COUNTS.any()])
    logs = normbench.normalize(counts, METADATA, method="bmc", batch="site")
    assert isinstance(logs, np.ndarray)
    np.testing.assert_array_equal(
        logs, normbench.normalize(COUNTS, METADATA, method="bmc", batch="site")
    )


def test_sparse_frame_keeps_its_labels_and_dtype():
    counts = COUNTS.copy()
    counts.loc["s3"] = 0
    for normalize_frame in (
        normbench.Normalizer("tss").fit_transform,
        lambda frame: normbench.normalize(frame, method="tss", min_depth=1),
    ):
        result = normalize_frame(make_sparse_frame(counts))
        assert set(result.dtypes) == {pd.SparseDtype(float, 0)}
        pd.testing.assert_frame_equal(result.sparse.to_dense(), normalize_frame(counts))


def test_stored_zeros_and_duplicates_are_merged_without_changing_the_input():
    counts = csr_array(([1.0, 2, 0, 5], [1, 1, 2, 0], [0, 4]), shape=(1, 3))
    assert normbench.normalize(counts, method="med").toarray().tolist() == [[1.25, 0.75, 0]]
    assert counts.data.tolist() == [1, 2, 0, 5]


def test_invalid_sparse_input_is_refused():
    counts = csr_array(COUNTS.to_numpy())
    with pytest.raises(InputError, match="has 30 rows, and metadata has 24"):
        normbench.inspect(counts.T, METADATA)
    with pytest.raises(InputError, match="no ids to join"):
        normbench.inspect([counts, counts])
    with pytest.raises(InputError, match="use `Normalizer`"):
        normbench.normalize(counts, method="tss", reference=counts)
    with pytest.raises(InputError, match="the cell of '1' in the sample '0' is -2"):
        normbench.inspect(csr_array([[0, -2], [1, 1]]))
    with pytest.raises(InputError, match="is nan"):  # NaN is pandas' default fill value
        normbench.inspect(COUNTS.where(COUNTS > 0).astype("Sparse[float]"))


@pytest.mark.parametrize(
    "options",
    [
        {"subject": "none", "study": "site"},
        {"subject": "person", "study": "none", "min_prevalence": 0.4},
        {"subject": "none", "study": "site", "method": "tmm", "min_prevalence": 0},
        {"subject": "person", "study": "none", "test": "linda", "min_prevalence": 0.4},
    ],
)
@pytest.mark.parametrize("divisor", [1, 7])
def test_differential_test_of_sparse_input(options, divisor):
    counts = COUNTS / (1 if "test" in options else divisor)
    expected, result = (
        normbench.test_differential(table, METADATA, outcome="group", **options)
        for table in (counts, make_sparse_frame(counts))
    )
    pd.testing.assert_frame_equal(result, expected, rtol=1e-10)


def test_association_and_inspect_of_a_sparse_matrix():
    options = {"outcome": "group", "method": "tss", "subject": "none", "study": "site"}
    counts = COUNTS.set_axis(range(30), axis=1), csr_array(COUNTS.to_numpy())
    pd.testing.assert_frame_equal(
        *(normbench.test_association(table, METADATA, **options) for table in counts)
    )
    texts = [repr(normbench.inspect(table, METADATA, study="site")) for table in counts]
    assert texts[0].replace("DataFrame", "sparse matrix") == texts[1]


def test_compare_of_sparse_input(tmp_path):
    options = {"outcome": "group", "study": "site", "subject": "none", "min_samples": 8}
    options |= {"methods": "tss", "classifier": "ridge", "jobs": 1}
    result = normbench.compare(csr_array(COUNTS.to_numpy()), METADATA, out=tmp_path, **options)
    assert set(result.predictions["sample"]) == set(COUNTS.index)
    [stored] = (tmp_path / "inputs").glob("counts-*.biom")
    np.testing.assert_array_equal(normbench.read_table(stored).loc[COUNTS.index], COUNTS)


LABELLED = "table.biom --metadata samples.csv --outcome group"


@pytest.mark.parametrize(
    "command",
    [
        "inspect table.biom --metadata samples.csv --where group=case --min-total 2",
        "normalize table.biom --method tmmwsp --out out.biom",
        "normalize table.biom --method rarefy --reference table.biom --out out.tsv",
        "normalize table.biom --method clr --min-samples 10 --out out.biom",
        f"test differential {LABELLED}",
        f"test differential {LABELLED} --method css",
    ],
)
def test_command_does_not_need_the_dense_table(command, low_memory, cli):
    result = cli(*command.split())
    assert result.status == 0, result.err


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("normalize table.biom --method tmm+clr", "--min-samples 10 keeps 20 taxa"),
        (f"compare {LABELLED}", "--min-samples 10 keeps 20 taxa"),
        (f"test differential {LABELLED} --min-prevalence 0", "Raise --min-prevalence"),
    ],
)
def test_dense_table_is_refused_with_its_size_and_an_option(command, advice, low_memory, cli):
    result = cli(*command.split())
    assert result.status != 0
    assert "5,000 x 1,000" in result.err and "80 MB" in result.err
    assert advice in result.err


def test_dense_frame_is_refused_with_the_sparse_option(low_memory):
    with pytest.raises(InputError, match="`sparse=True`"):
        normbench.read_table("table.biom")
    assert normbench.read_table("table.biom", sparse=True, min_samples=2).sparse.density == 1


def test_small_table_does_not_import_scipy_sparse(tmp_path):
    path = save_biom(tmp_path / "table.biom", COUNTS)
    code = (
        "import sys; from normbench.workflows.normalize import normalize_tables; "
        "normalize_tables(sys.argv[1], method='tmm'); assert 'scipy.sparse' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
