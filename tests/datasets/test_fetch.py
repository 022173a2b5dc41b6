"""Downloads go to a server on this machine, or to a closed port of it, and nowhere else."""

import gzip
import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from normbench.io.datasets import DATASETS, fetch_dataset, get_dataset_path
from normbench.io.datasets.catalog import CATALOG, Original

LINEAGE = "k__Bacteria|p__P|c__C|o__O|f__F|g__G|s__"
COLUMNS = (
    "sample_id study_name subject_id study_condition disease age gender country BMI number_reads "
    "DNA_extraction_kit sequencing_platform"
)
COHORTS = {
    "one.tsv": f"""{COLUMNS} {LINEAGE}Zeta {LINEAGE}Alpha {LINEAGE}Only_in_adenoma
007 ThomasAM_2018a p1 CRC CRC 60 male ITA 22 100 kit machine 5 0 0
s2 ThomasAM_2018a p2 adenoma adenoma 61 male ITA 23 100 kit machine 1 1 9
""",
    "two.tsv": f"""{COLUMNS} {LINEAGE}Alpha {LINEAGE}Beta
s3 Other p3 control healthy 62 female FRA NA 100 kit machine 7 3
""",
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty data directory, with a mirror that refuses connections."""
    monkeypatch.setenv("NORMBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NORMBENCH_MIRROR", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        yield tmp_path / "data"


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def start_server(directory):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=directory))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NORMBENCH_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        servers.append(server)

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def synthetic_source(tmp_path, monkeypatch):
    """Stands in for crc's originals; returns the directory that holds them."""
    source = tmp_path / "mirror" / "crc" / "source"
    source.mkdir(parents=True)
    originals = []
    for name, text in COHORTS.items():
        content = text.replace(" ", "\t").encode()
        (source / name).write_bytes(content)
        originals.append(Original(f"origin/{name}", hashlib.sha256(content).hexdigest()))
    monkeypatch.setitem(CATALOG, "crc", CATALOG["crc"]._replace(originals=tuple(originals)))
    return source


def read_content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.parametrize("name", DATASETS)
def test_the_result_equals_the_reference_tables(cli, external, serve, home, name, tmp_path):
    (source := tmp_path / "mirror" / name / "source").mkdir(parents=True)
    for original in CATALOG[name].originals:
        (source / original.name).symlink_to(next(external.glob(f"data/*/source/{original.name}")))
    serve(tmp_path / "mirror")
    result = cli("fetch", name)
    assert (result.status, result.out) == (0, f"{home / name}\n")
    expected = sorted((external / "data").glob(f"**/{name}/*.tsv*"))
    assert sorted(file.name for file in (home / name).glob("*.tsv*")) == [f.name for f in expected]
    for file in expected:
        assert (
            read_content(home / name / file.name).splitlines() == read_content(file).splitlines()
        ), file


def test_fetch_converts_shows_progress_and_says_whom_to_cite(cli, synthetic_source, serve, home):
    serve(synthetic_source.parents[1])
    result = cli("fetch", "CRC")
    assert result.status == 0
    assert "file 2 of 2: two.tsv" in result.err and "Pasolli" in result.err
    counts = read_content(home / "crc" / "counts.tsv.gz").decode()
    assert counts == "taxon\t007\ts3\nAlpha\t0\t7\nBeta\t0\t3\nZeta\t5\t0\n"
    assert "007\tThomasAM_2018\tCRC\tp1\t" in (home / "crc" / "samples.tsv").read_text()
    assert "Beta\tBacteria\tP\tC\tO\tF\tG\tBeta" in (home / "crc" / "taxonomy.tsv").read_text()

    again = cli("fetch", "crc")
    assert "Downloading" not in again.err and "Pasolli" in again.err


def test_an_atlas_problem_keeps_each_subjects_first_eligible_sample(home, monkeypatch):
    (source := home / "obesity" / "source").mkdir(parents=True)
    header = "sample_id study_name subject_id body_site study_condition age_category BMI "
    header += " ".join(LINEAGE + name for name in "FEDCBA")
    rows = [
        "skin A p0 skin control adult 20 1 1 1 1 1 9",
        "ill A p0 stool CRC adult 20 1 1 1 1 1 9",
        "child A q1 stool control child 20 1 1 1 1 1 9",
        "between A q2 stool control adult 27 1 1 1 1 1 9",
        "sparse A q3 stool control adult 20 1 1 1 0 0 9",
        *(f"s{n} A p{n} stool control adult {25 + n % 2 * 4} 1 2 3 4 5 0" for n in range(16)),
        "repeat A p1 stool control adult 29 1 1 1 1 1 9",
        "small B q4 stool control senior 20 1 1 1 1 1 9",
    ]
    content = "\n".join([header, *rows]).replace(" ", "\t").encode()
    (source / "A.tsv").write_bytes(content)
    originals = (Original("origin/A.tsv", hashlib.sha256(content).hexdigest()),)
    monkeypatch.setitem(CATALOG, "obesity", CATALOG["obesity"]._replace(originals=originals))
    directory = fetch_dataset("obesity")
    expected = {f"s{n}\tA\t{('lean', 'obese')[n % 2]}" for n in range(16)}
    assert set((directory / "samples.tsv").read_text().splitlines()[1:]) == expected
    counts = read_content(directory / "counts.tsv.gz").decode().splitlines()
    assert [line[:3] for line in counts[1:]] == ["B\t5", "C\t4", "D\t3", "E\t2", "F\t1"]


def test_without_a_network_the_error_gives_every_address_and_the_directory(cli, home):
    result = cli("fetch", "he")
    assert result.status == 1
    assert "Connection refused" in result.err and str(home / "he" / "source") in result.err
    assert all(file.url in result.err for file in CATALOG["he"].originals)


def test_files_put_copied_manually_need_no_network(synthetic_source, home):
    (home / "crc").mkdir(parents=True)
    synthetic_source.rename(home / "crc" / "source")
    assert (fetch_dataset("crc") / "counts.tsv.gz").exists()


def test_a_wrong_hash_leaves_no_table_and_a_retry_resumes(cli, synthetic_source, serve, home):
    intact = (synthetic_source / "two.tsv").read_bytes()
    (synthetic_source / "two.tsv").write_text("<html>Sign in to this network</html>")
    serve(synthetic_source.parents[1])
    result = cli("fetch", "crc")
    assert result.status == 1 and "hash" in result.err and "origin/one.tsv" not in result.err
    assert [file.name for file in home.rglob("*") if file.is_file()] == ["one.tsv"]

    (synthetic_source / "two.tsv").write_bytes(intact)
    assert "file 1 of 1: two.tsv" in cli("fetch", "crc").err


def test_a_file_that_the_server_lacks(cli, synthetic_source, serve):
    (synthetic_source / "one.tsv").unlink()
    serve(synthetic_source.parents[1])
    result = cli("fetch", "crc")
    assert result.status == 1 and "404" in result.err and "origin/one.tsv" in result.err


def test_a_damaged_copy_is_pointed_out(cli, synthetic_source, home):
    (home / "crc" / "source").mkdir(parents=True)
    (home / "crc" / "source" / "one.tsv").write_text("cut sho")
    assert "one.tsv (the copy there has the wrong hash)" in cli("fetch", "crc").err


def test_an_unknown_name_stops_before_any_download(cli, home):
    result = cli("fetch", "crc", "vangai")
    assert result.status == 2 and "'vangay'" in result.err
    assert not home.exists()


def test_the_default_location_is_the_cache_directory(monkeypatch):
    monkeypatch.delenv("NORMBENCH_DATA")
    assert get_dataset_path("he").is_absolute() and "normbench" in get_dataset_path("he").parts
