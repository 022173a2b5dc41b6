"""Tables in and out: round trips, dialects and damaged files."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from normbench import InputError, read_table
from normbench.data import memory
from normbench.data.table import Table
from normbench.io import limits, load_table, read_metadata, write_table

EXTENSIONS = ["tsv", "csv", "tsv.gz", "csv.gz", "xlsx", "biom"]
UNUSUAL_IDS = [
    *("007", "7", "1e5", "NA", "nan", "None", "TRUE", "2021-03-04", "1.10", "=1+1", "-x", "@a"),
    *("a b", " lead", "a,b", "a;b", 'say "x"', "it's", "#1", "a\tb", "Müller", "肠", "a|b", "a/b"),
]
CLEAN = "taxon\tJosé\tS 2\tS3\nt1\t1.5\t0\t7\nt2\t20\t3\t0\nt3\t4\t1200\t9\n"
GZIPPED = gzip.compress(CLEAN.encode(), mtime=0)  # a clock in a test's id would differ by worker
TABLE = Table(np.arange(12.0).reshape(4, 3), ("t1", "t2", "t3", "t4"), ("a", "b", "c"))


def get_contents(table):
    return table.taxa, table.samples, table.values.tolist()


@pytest.fixture
def save_file(tmp_path):
    def write_file(data, name="table.txt"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write_file


@st.composite
def draw_tables(draw):
    ids = st.lists(st.sampled_from(UNUSUAL_IDS), min_size=1, max_size=5, unique=True).map(tuple)
    taxa, samples = draw(ids), draw(ids)
    cells = st.floats(0, 1e300) | st.sampled_from([0, 1, 1.125, 1234, 0.1 + 0.2, 2.0**53])
    return Table(draw(arrays(float, (len(taxa), len(samples)), elements=cells)), taxa, samples)


@pytest.mark.parametrize("extension", EXTENSIONS)
@given(table=draw_tables())
def test_a_written_table_reads_back_exactly(extension, table, tmp_path):
    write_table(table, tmp_path / f"out.{extension}")
    assert get_contents(load_table(tmp_path / f"out.{extension}")) == get_contents(table)


@pytest.mark.parametrize("cell", ["", "x", "0x1", "nan"])
def test_a_large_table_reads_back_exactly_and_invalid_cells_are_named(cell, tmp_path):
    values = np.random.default_rng(0).lognormal(-4, 9, (1500, 120)).round(3)
    values[1000:] = values[1000:].round()
    values[1400] = 0
    table = Table(values, tuple(f"t{i}" for i in range(1500)), tuple(map(str, range(120))))
    write_table(table, tmp_path / "large.csv")
    assert get_contents(load_table(tmp_path / "large.csv")) == get_contents(table)
    text = (tmp_path / "large.csv").read_text()
    (tmp_path / "large.csv").write_text(text.replace("t1400,0,", f"t1400,{cell},"))
    with pytest.raises(InputError, match="line 1402: the cell of 't1400'"):
        load_table(tmp_path / "large.csv")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        GZIPPED,
        "Table S1. Counts\t\t\t\n\t\t\t\n" + CLEAN + "\t\t\t\n",
        "# Constructed from biom file\n" + CLEAN.replace("taxon", "#OTU ID"),
        CLEAN.removeprefix("taxon\t"),
        CLEAN.replace("1200", "1,200"),
        CLEAN + "Total\t25.5\t1203\t16\n",
        CLEAN.replace("S3\n", "S3\ttaxonomy\n").replace("7\n", "7\tk__Bacteria; p__X\n"),
    ],
)
def test_other_dialects_give_the_same_table(save_file, data):
    assert get_contents(load_table(save_file(data))) == get_contents(
        load_table(save_file(CLEAN, "clean.tsv"))
    )


@pytest.mark.parametrize(
    ("data", "fragments"),
    [
        (CLEAN.replace("\t20", "\t-20"), ["line 3", "'t2'", "'José'"]),
        (CLEAN.replace("\t3\t", "\tmany\t"), ["line 3", "'many'"]),
        (CLEAN.replace("\t3\t", "\t\t"), ["line 3", "'S 2'", "empty"]),
        (CLEAN.replace("t3", "t1"), ["duplicate", "'t1'"]),
        (CLEAN.replace("S3", "S 2"), ["'S 2'", "--rename-duplicates"]),
        ("S1,S2,taxon\n5,0,t1\n9,3,t2\n", ["'S1'", "Move 'taxon' to the front"]),
        (CLEAN[:-3], ["line 4"]),
        (CLEAN.replace("7\n", "7\t8\n"), ["line 2"]),
        (CLEAN.replace("1.5", "1.500"), ["line 2", "--decimal"]),
        (GZIPPED[:-9], ["truncated"]),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", ["binary"]),
        ("", ["empty"]),
    ],
)
def test_an_invalid_table_names_the_cell_and_writes_nothing(
    cli, save_file, data, fragments, tmp_path
):
    result = cli("normalize", save_file(data), "--method", "tss", "--out", tmp_path / "out.tsv")
    assert (result.status, (tmp_path / "out.tsv").exists()) == (2, False)
    assert [fragment for fragment in ["table.txt", *fragments] if fragment not in result.err] == []


def test_an_ambiguous_decimal_mark_can_be_named(cli, save_file):
    path = save_file(CLEAN.replace("1.5", "1.500"))
    result = cli("normalize", path, "--decimal", "comma", "--method", "none")
    assert "t1\t1500\t" in result.out


@pytest.mark.parametrize("extension", EXTENSIONS)
@given(
    position=st.floats(0, 1),
    cut=st.sampled_from([0, 1, 5, 10**6]),
    inserted_bytes=st.binary(max_size=4),
)
def test_a_damaged_file_is_read_or_refused(extension, position, cut, inserted_bytes, tmp_path):
    write_table(TABLE, path := tmp_path / f"table.{extension}")
    data = path.read_bytes()
    offset = int(position * len(data))
    path.write_bytes(data[:offset] + inserted_bytes + data[offset + cut :])
    try:
        table = load_table(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert (table.values >= 0).all()


def test_a_formula_is_a_text_cell(tmp_path):
    from openpyxl import load_workbook

    write_table(Table(np.ones((1, 1)), ("=1+1",), ("=A1",)), tmp_path / "out.xlsx")
    sheet = load_workbook(tmp_path / "out.xlsx").active
    assert [sheet[cell].data_type for cell in ("A2", "B1", "B2")] == ["s", "s", "n"]


def test_a_missing_hdf5_library_is_explained(tmp_path, monkeypatch):
    write_table(TABLE, tmp_path / "table.biom")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"table.biom: .* 'normbench\[biom\]'"):
        load_table(tmp_path / "table.biom")


def test_an_input_is_never_overwritten(cli, save_file):
    path = save_file(CLEAN)
    assert cli("normalize", path, "--method", "tss", "--out", path).status == 2
    assert path.read_text("utf-8") == CLEAN


def test_a_redirected_input_is_never_overwritten(cli, save_file, monkeypatch):
    with (path := save_file(CLEAN, "table.tsv")).open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert cli("normalize", "-", "--method", "tss", "--out", path).status == 2
    assert path.read_text("utf-8") == CLEAN


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported(cli, save_file, tmp_path):
    (tmp_path / "out.biom").symlink_to("/dev/full")
    result = cli("normalize", save_file(CLEAN), "--method", "tss", "--out", tmp_path / "out.biom")
    assert (result.status, "No space left" in result.err) == (1, True)


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert cli("normalize", "-", "--method", "none").out == CLEAN


def test_metadata_is_joined_by_id_and_shows_a_transposed_table(save_file):
    text = "sample-id\t Group \n#q2:types\tcategorical\nb\tCASE \na\tcontrol\nc\tcase\nd\tcase\n"
    metadata = read_metadata(save_file(text, "about.tsv"))
    table = load_table(save_file("id,x,y\na,1,2\nb,3,4\nc,5,6\n"), metadata)
    assert get_contents(table) == (("x", "y"), ("a", "b", "c"), [[1, 3, 5], [2, 4, 6]])
    assert metadata.get_values("group", table.samples) == ("control", "case", "case")


def test_tables_are_joined_on_their_taxa(save_file):
    first, second = save_file("id,a\nx,1\ny,2\n", "1.csv"), save_file("id,b\nz,3\nx,4\n", "2.csv")
    assert load_table([first, second]).values.tolist() == [[1, 4], [2, 0], [0, 3]]
    with pytest.raises(InputError, match=r"share no taxa[\s\S]*'x'[\s\S]*'u'"):
        load_table([first, save_file("id,b\nu,3\nv,4\n", "3.csv")])


def test_read_table_has_samples_in_rows(save_file):
    assert read_table(save_file(CLEAN)).loc["S 2"].to_dict() == {"t1": 0, "t2": 3, "t3": 1200}


def test_an_oversized_table_is_refused_with_its_size(save_file, monkeypatch):
    side = 200_000
    ids = str([{"id": str(number), "metadata": None} for number in range(side)])
    ids = ids.replace("'", '"').replace("None", "null")
    huge = (
        f'{{"id": null, "format": "Biological Observation Matrix 1.0.0", "type": "OTU table", '
        f'"matrix_type": "sparse", "matrix_element_type": "int", "shape": [{side}, {side}], '
        f'"data": [[0, 0, 1]], "rows": {ids}, "columns": {ids}}}'
    )
    with pytest.raises(InputError, match=r"would need about 640\.0 GB"):
        read_table(save_file(huge))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("id/data/feature-table.biom", b"0" * 3 * 10**6)
    for data in (packed.getvalue(), gzip.compress(b"0" * 3 * 10**6)):
        with pytest.raises(InputError, match="unpacks to about 3 MB"):
            load_table(save_file(data))


def test_blank_lines_are_limited(save_file, monkeypatch):
    monkeypatch.setattr("normbench.io.text_table.MAX_SHEET_ROWS", 1000)
    assert load_table(save_file(CLEAN + "\n" * 1000)).values.shape == (3, 3)
    with pytest.raises(InputError, match="more than 1,000 lines are blank"):
        load_table(save_file(gzip.compress(b"\n" * 2000)))


def test_empty_rows_of_a_sheet_are_not_parsed(save_file, tmp_path, monkeypatch):
    monkeypatch.setattr("normbench.io.text_table.MAX_SHEET_ROWS", 10)
    write_table(TABLE, tmp_path / "table.xlsx")
    rows = "".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(9, 999)).encode()
    with (
        zipfile.ZipFile(tmp_path / "table.xlsx") as source,
        zipfile.ZipFile(tmp_path / "padded.xlsx", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetD", rows + b"</sheetD"))
    assert get_contents(load_table(tmp_path / "padded.xlsx")) == get_contents(TABLE)


@pytest.mark.parametrize(
    ("entry", "limit_file"),
    [
        ("0::/slurm/job_1/task_0", "slurm/job_1/memory.max"),
        ("4:memory:/slurm/job_1/task_0", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_an_ancestor_cgroup_limits_memory(entry, limit_file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"2:cpu:/other\n{entry}\n")
    (tmp_path / limit_file).parent.mkdir(parents=True)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    (tmp_path / limit_file).write_text("max\n")
    assert memory.get_available_memory() > 10**7
    (tmp_path / limit_file).write_text("1000\n")
    assert memory.get_available_memory() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_the_address_space_limits_memory():
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8, hard))
    try:
        assert memory.get_available_memory() <= 1.1 * 10**8
    finally:
        process.rlimit(psutil.RLIMIT_AS, (soft, hard))
