"""What is a taxon, a sample and metadata, in the layouts that pipelines and people write."""

import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normbench import InputError
from normbench.data.table import Table
from normbench.errors import collect_notices
from normbench.io import group_by_rank, load_dataset, match_taxa, write_table

GENERA = ("Blautia", "Prevotella", "Gemmiger", "Bacteroides")
SAMPLES = ("S1", "S2", "S3")
COUNTS = pd.DataFrame([[311, 95, 0, 110], [87, 45, 17, 193], [502, 0, 75, 185]], SAMPLES, GENERA)
LINEAGES = COUNTS.add_prefix("k__Bacteria;g__")
NEUTRAL = COUNTS.set_axis(list("wxyz"), axis=1)
GROUP, SCORE = ["case", "control", "case"], [1.5, np.nan, -2]


@pytest.fixture
def load(tmp_path):
    """Save each text or DataFrame as a file, and load them. In text, two spaces are a tab."""

    def save_file(content, name):
        if not isinstance(content, str):
            content = content.to_csv(sep="\t", index_label=content.index.name or "id", na_rep="NA")
        else:
            content = content.replace("  ", "\t").replace("~", " ")
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    def load_files(*tables, metadata=None, **options):
        paths = [save_file(table, f"table{index}.tsv") for index, table in enumerate(tables)]
        return load_dataset(paths, metadata and save_file(metadata, "metadata.tsv"), **options)

    return load_files


def assert_counts(dataset, expected=COUNTS):
    table = dataset.table
    assert (table.taxa, table.samples) == (tuple(expected.columns), tuple(expected.index))
    np.testing.assert_allclose(table.values.T, expected)


def prepend_columns(frame, **columns):
    return pd.DataFrame(columns, frame.index).join(frame)


@pytest.mark.parametrize(
    ("counts", "before", "after"),
    [
        (LINEAGES, {}, {"site": GROUP, "Days since start": [0, 84, 112], "PC1": SCORE}),
        (LINEAGES.iloc[:, :2], {}, {"a": [1, 2, 3], "b": [4, 4, 5], "Year": [2020] * 3}),
        (COUNTS, {"dose": [1, 2, 3], "group": GROUP, "Score": SCORE}, {}),
        (COUNTS, {}, {"visit_number": [1, 2, 3], "BMI": [22, 31, 27]}),
        (COUNTS.set_axis([f"ASV{n}" for n in range(4)], axis=1), {"Plate": [1, 1, 2]}, {}),
        (NEUTRAL.div(NEUTRAL.sum(axis=1), axis=0), {"Dose": [5, 10, 20]}, {"Load": [7, 8, 3]}),
    ],
)
@pytest.mark.parametrize("is_file", [True, False])
def test_metadata_columns_are_not_taxa(load, counts, before, after, is_file):
    frame = prepend_columns(counts, **before).assign(**after)
    dataset = load(frame) if is_file else load_dataset(frame)
    assert_counts(dataset, counts)
    assert set(dataset.metadata.columns) == {*before, *after}


def test_tables_with_their_own_metadata_are_joined_and_selected(load):
    first = prepend_columns(LINEAGES, study="A", group=GROUP, age=[30, 41, 52])
    second = prepend_columns(LINEAGES.iloc[:, 1:], study="B", group="case").rename(index=str.lower)
    dataset = load(first, second, where={"group": "case"})
    assert dataset.table.samples == ("S1", "S3", "s1", "s2", "s3")
    assert dataset.table.values[0].tolist() == [311, 502, 0, 0, 0]
    assert dataset.metadata.get_values("age", ["S3", "s1"], missing_ok=True) == ("52", "")


def test_a_table_can_be_its_own_metadata(load):
    frame = prepend_columns(COUNTS, group=GROUP)
    assert_counts(load(frame, metadata=frame.to_csv(index_label="id")))


def test_metadata_rows_are_not_taxa(load):
    dataset = load(prepend_columns(COUNTS, dose=[1, 2, 3], group=GROUP, score=SCORE).T)
    assert_counts(dataset)
    assert dataset.metadata.get_values("group", SAMPLES) == tuple(GROUP)
    recoded = load(NEUTRAL.assign(Smoker=[1, 0, 1]).T, metadata="id  smoker\nS1  y\nS2  n\nS3  y")
    assert_counts(recoded, NEUTRAL)
    assert recoded.metadata.get_values("smoker", SAMPLES) == ("y", "n", "y")
    lefse = load("class  a  a  b\nsubject_id  S1  S2  S3\nx  1  2  3\ny  4  0  9\n")
    assert lefse.metadata.get_values("class", lefse.table.samples) == ("a", "a", "b")


def test_biom_sample_metadata_is_read(tmp_path):
    columns = [{"id": "a", "metadata": {"site": "gut"}}, {"id": "b", "metadata": None}]
    document = {"rows": [{"id": "x"}], "columns": columns, "matrix_type": "dense", "data": [[1, 2]]}
    (tmp_path / "table.biom").write_text(json.dumps(document))
    assert load_dataset(tmp_path / "table.biom", where="site=gut").table.samples == ("a",)


@pytest.mark.parametrize("total", [1, 100, 1000])
def test_equal_row_sums_show_samples_in_rows(load, total):
    counts = pd.DataFrame(np.random.default_rng(0).multinomial(1000, [0.2] * 5, 4) * total / 1000)
    counts = counts.set_axis(list("abcd")).set_axis(list("vwxyz"), axis=1)
    assert_counts(load(counts), counts)
    assert_counts(load(counts.T), counts)


@pytest.mark.parametrize(
    "summaries",
    [
        {"size": COUNTS.sum()},
        {"All reads": COUNTS.sum(), "Avg": COUNTS.mean().round(2), "n": (COUNTS > 0).sum()},
    ],
)
def test_summary_columns_are_not_samples(load, summaries):
    assert_counts(load(prepend_columns(COUNTS.T, **summaries)))
    assert_counts(load(COUNTS.T.assign(**summaries)))


def test_a_summary_row_is_not_a_taxon_and_a_listed_sample_is_kept(load):
    assert_counts(load((10 * COUNTS).assign(Depth=10 * COUNTS.sum(axis=1)).T), 10 * COUNTS)
    pooled = COUNTS.T.assign(pool=COUNTS.sum())
    assert_counts(load(pooled, metadata="id  x\nS1  a\nS2  a\nS3  b\npool  b\n"), pooled.T)


@settings(max_examples=60)
@given(data=st.data())
def test_small_sound_tables_are_unchanged(load, data):
    taxa = data.draw(st.sampled_from([GENERA, "wxyz", ("816", "817", "1", "2"), LINEAGES.columns]))
    samples = data.draw(st.sampled_from([("gut", "skin", "oral", "soil"), "1234"]))
    shape = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 4))
    values = np.random.default_rng(data.draw(st.integers(0, 10**6))).integers(0, 6, shape)
    expected = pd.DataFrame(values, [*samples][: shape[0]], [*taxa][: shape[1]])
    assert_counts(load(expected.T), expected)
    assert_counts(load_dataset(expected), expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("S1  S2  S3\n5  0  3\n7  1  1\n", "no column of ids: the first, 'S1'"),
        ("Blautia  Prevotella  group\n5  0  a\n7  1  b\n", "no column of ids"),
        ("id  a  b\nw  1  2\nx  5  2\nid  a  b\ny  3  4\nz  3  1\n", "line 4: .* not a number"),
        ("id  a  b\nt1  1  2\nt2  x  y\nt3  3  4\n", "line 3: .* not a number"),
        ("id  ASV1  ASV2  group\na  1  NA  x\nb  3  4  y\n", "line 2: .*'ASV2'"),
        ("id  1-Feb  13-14\nx  1  2\n", "'1-Feb' are dates"),
    ],
)
def test_invalid_layouts_are_refused(load, table, message):
    with pytest.raises(InputError, match=message):
        load(table)


def test_ids_that_excel_turned_into_dates_are_refused(tmp_path, load):
    dates = [datetime.datetime(2024, 3, day) for day in (1, 2, 3)]
    COUNTS.set_axis(dates).T.to_excel(tmp_path / "series.xlsx")
    assert load_dataset(tmp_path / "series.xlsx").table.samples[0] == "2024-03-01"
    COUNTS.set_axis([dates[0], "MAY_B", "JUN_B"]).T.to_excel(tmp_path / "converted.xlsx")
    with pytest.raises(InputError, match="'2024-03-01' are dates"):
        load_dataset(tmp_path / "converted.xlsx")
    with pytest.raises(InputError, match="dates such as '2-Jan'"):
        load("id  1-2  14-3\nx  1  2\n", metadata="id  g\n2-Jan  a\n14-3  a\n", where="g=a")


@pytest.mark.parametrize("separator", [";", "|", "; "])
@pytest.mark.parametrize("prefixes", [("d__", "p__", "c__"), ("", "", "")])
@pytest.mark.parametrize("unplaced", [0, 7])
def test_a_profile_of_all_ranks_counts_each_read_once(load, separator, prefixes, unplaced):
    def join_names(*names):
        return separator.join(prefix + name for prefix, name in zip(prefixes, names, strict=False))

    leaves = pd.concat([NEUTRAL.add_prefix("C")] * 3, ignore_index=True).rename(index="S{}".format)
    phyla = {"A": ["Cw", "Cx"], "B": ["Cy", "Cz"]}
    rows = {join_names("Bacteria"): leaves.sum(axis=1) + 3 * unplaced}
    for phylum, classes in phyla.items():
        rows[join_names("Bacteria", phylum)] = leaves[classes].sum(axis=1) + unplaced
        rows |= {join_names("Bacteria", phylum, name): leaves[name] for name in classes}
    profile = pd.DataFrame(rows)
    assert_counts(load(profile.T), profile.iloc[:, [2, 3, 5, 6]])
    assert_counts(load(profile.T, level="phylum"), profile.iloc[:, [1, 4]])


@pytest.mark.parametrize("separator", [";", "|"])
def test_lineages_of_unequal_depth_that_are_not_sums_are_kept(load, separator):
    ids = ["k__Bacteria", "k__Bacteria;p__A", "k__Bacteria;p__A;c__X", "k__Bacteria;p__B"]
    counts = COUNTS.set_axis([name.replace(";", separator) for name in ids], axis=1)
    assert_counts(load(counts.T), counts)
    with pytest.raises(InputError, match="no rows that sum a phylum"):
        load(counts.T, level="phylum")


REPORT = """\
~10.00  100  100  {extra}U  0  unclassified
~90.00  900  0  {extra}R  1  root
~90.00  900  50  {extra}D  2  ~~Bacteria
~85.00  850  50  {extra}G  816  ~~~~Bacteroides
~50.00  500  400  {extra}S  817  ~~~~~~Bacteroides fragilis
~10.00  100  100  {extra}S1  272559  ~~~~~~~~Bacteroides fragilis NCTC 9343
~30.00  300  0  {extra}G1  2646097  ~~~~~~unclassified Bacteroides
~30.00  300  300  {extra}S  28116  ~~~~~~~~Bacteroides sp. {name}
"""


def test_kraken_reports_are_joined_at_one_rank(load):
    reports = [REPORT.format(extra="", name="A"), REPORT.format(extra="77  12  ", name="B")]
    table = load(*reports).table
    assert table.samples == ("table0", "table1")
    assert table.values.tolist() == [[500, 500], [300, 0], [0, 300]]
    assert table.taxonomy["Bacteroides sp. B"][:2] == ("d__Bacteria", "g__Bacteroides")
    assert load(*reports, level="genus").table.values.tolist() == [[850, 850]]
    with pytest.raises(InputError, match=r"no row is of rank family.*'genus'"):
        load(reports[0], level="family")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "#Number of Samples: 2\n"
            "#perc  tot_all  tot_lvl  a_all  a_lvl  b_all  b_lvl  lvl_type  taxid  name\n"
            "100.0  9  1  4  1  5  0  G  816  Blautia\n88.9  8  8  3  3  5  5  S  817  ~~x\n",
            {"a": 3, "b": 5},
        ),
        (
            "%  reads  taxReads  kmers  dup  cov  taxID  rank  taxName\n"
            "100  9  1  50  1.2  NA  816  genus  Blautia\n88.9  8  8  40  1  1  7  species  ~~x\n",
            {"table0": 8},
        ),
        (
            "# Reaction HUMAnN v4.0.0.alpha.1 Adjusted CPMs  a\nUNMAPPED  9\nx  2\nx|SGB1  2\n",
            {"a": 2},
        ),
        ("# Gene Family  HUMAnN v4.0.0.alpha.1 RPKs  a\nREADS_UNMAPPED  9\nx  2\n", {"a": 2}),
        ("Pathway  a\nUNMAPPED  9\nUNINTEGRATED  4\nx  2\n", {"a": 2}),
        ("#consensus_taxonomy  unnamed sample\nx  2\n-1  5\n", {"table0": 2}),
    ],
)
def test_other_profilers_give_only_their_features(load, text, expected):
    assert_counts(load(text), pd.DataFrame({"x": expected}))


@pytest.mark.parametrize("kind", ["Frequency", "PresenceAbsence", "Composition"])
def test_an_artifact_must_hold_frequencies(tmp_path, kind):
    write_table(load_dataset(COUNTS).table, tmp_path / "table.biom")
    with zipfile.ZipFile(tmp_path / "table.qza", "w") as archive:
        archive.write(tmp_path / "table.biom", "uuid/data/feature-table.biom")
        archive.writestr("uuid/metadata.yaml", f"uuid: uuid\ntype: FeatureTable[{kind}]\n")
    if kind == "Frequency":
        assert_counts(load_dataset(tmp_path / "table.qza"))
    else:
        with pytest.raises(InputError, match=rf"is a FeatureTable\[{kind}\]"):
            load_dataset(tmp_path / "table.qza")


def make_table(taxa, **options):
    return Table(np.ones((len(taxa), 1)), tuple(taxa), ("S1",), **options)


def test_written_biom_keeps_the_position_of_an_unknown_rank(tmp_path):
    import biom

    taxonomy = {"x": ("Bacteria", "", "Bacilli")}
    write_table(make_table(["x", "y"], taxonomy=taxonomy), tmp_path / "table.biom")
    assert load_dataset(tmp_path / "table.biom").table.taxonomy == taxonomy
    assert biom.load_table(tmp_path / "table.biom").metadata("x", "observation") == {
        "taxonomy": ["Bacteria", "NA", "Bacilli"]
    }


@pytest.mark.parametrize(
    "ancestors",
    [
        "Bacteria;Firmicutes;Clostridia;Lachnospirales;Lachnospiraceae",
        "Root;Bacteria;Bacillati;Bacillota;Clostridia;Lachnospirales;Lachnospiraceae",
        "Clostridia;Lachnospirales;Lachnospiraceae",
        "sk__Bacteria;k__;p__Bacillota;c__Clostridia;o__;f__Lachnospiraceae",
        "D_0__Bacteria;D_1__Firmicutes;D_2__Clostridia;D_3__Lachnospirales;D_4__Lachnospiraceae",
    ],
)
def test_ranks_are_found_in_any_lineage(load, ancestors):
    prefix = "g__" if "f__" in ancestors else ""
    names = ["Blautia;Blautia obeum;A2-162", "Blautia;Blautia luti", "Dorea", ""]
    table = load(COUNTS.set_axis([f"{ancestors};{prefix}{name}" for name in names], axis=1).T).table
    genera = group_by_rank(table, None, "genus").sum_taxa(table)
    assert dict(zip(genera.taxa, genera.values[:, 0], strict=True)) == {
        "Blautia": 406,
        "Dorea": 0,
        "unclassified": 110,
    }
    assert set(group_by_rank(table, None, "class").groups.values()) == {"Clostridia"}


def test_undeterminable_ranks_are_refused():
    with pytest.raises(InputError, match="do not show which is the genus"):
        group_by_rank(make_table(["x"], taxonomy={"x": tuple("ABCDEFGH")}), None, "genus")


@pytest.mark.parametrize(
    ("taxon", "known", "is_match"),
    [
        ("Blautia obeum", "s__Blautia_obeum", True),
        ("k__Bacteria|p__Firmicutes|s__Blautia_obeum", "Blautia  obeum", True),
        ("k__Bacteria;p__Firmicutes;g__Blautia", "d__Bacteria; p__Bacillota; g__Blautia", True),
        ("k__Bacteria;p__Firmicutes;g__", "Bacteria; Firmicutes; __", True),
        ("f__A;g__uncultured", "f__B;g__uncultured", False),
        ("g__Blautia;s__obeum", "g__Dorea;s__obeum", False),
        ("p__Actinobacteria", "c__Actinobacteria", False),
        ("OTU_1", "OTU 1", False),
    ],
)
def test_taxa_are_matched_across_spellings(taxon, known, is_match):
    with collect_notices() as notices:
        matched = match_taxa(make_table([taxon]), [known])
    assert (matched.taxa, len(notices)) == ((known if is_match else taxon,), is_match)


def test_an_ambiguous_name_is_not_matched():
    assert match_taxa(make_table(["Blautia"]), ["f__A;Blautia", "f__B;Blautia"]).taxa == (
        "Blautia",
    )


def test_a_reclassified_id_is_joined(load):
    first = "id  a  taxonomy\nASV1  1  Bacteria;Firmicutes;Blautia\n"
    second = "id  b  taxonomy\nASV1  2  d__Bacteria;p__Bacillota;g__Blautia;s__obeum\n"
    assert load(first, second).table.values.tolist() == [[1, 2]]


def test_metadata_ids_and_types_follow_the_values(load):
    metadata = (
        "group  Run  alias  plate  dose\n"
        "#q2:types (optional)  categorical    categorical  numeric\n"
        "a  R1  S3  1  5\na  R2  S1  2.0  unknown\nb  R3  S2  2  7\nb  R4  S4  2  missing: lost\n"
    )
    parsed = load(COUNTS.T, metadata=metadata).metadata
    assert parsed.get_covariate("plate", SAMPLES) == ("2", "2", "1")
    assert parsed.get_values("dose", [*SAMPLES, "S4"], missing_ok=True) == ("", "7", "5", "")


@pytest.mark.parametrize("id_column", [None, "sample", "specimen"])
def test_dataframes_are_selected_like_files(id_column):
    metadata = pd.DataFrame({"dose": [1, np.nan, 2], "plate": pd.Categorical([7, 8, 7])}, SAMPLES)
    metadata = metadata.reset_index(names=id_column) if id_column else metadata
    for counts in (COUNTS, COUNTS.T, COUNTS.reset_index(names="sample")):
        dataset = load_dataset(counts, metadata, where={"dose": [1.0]})
        assert_counts(dataset, COUNTS.iloc[:1].drop(columns="Gemmiger"))
    assert dataset.metadata.get_covariate("plate", SAMPLES) == ("7", "8", "7")
    assert_counts(load_dataset(COUNTS, min_total=141), COUNTS[["Blautia", "Bacteroides"]])
    with pytest.raises(InputError, match="'Prevotella' in the sample 'S2' is nan"):
        load_dataset(COUNTS.replace(45, np.nan))


def test_curated_exports_give_the_converted_cohorts(external):
    crc = external / "data/crc"
    sources = [
        crc / f"source/{name}.relative_abundance.tsv" for name in ("GuptaA_2019", "YuJ_2015")
    ]
    dataset = load_dataset(sources, where="study_condition=CRC,control")
    expected = load_dataset(
        crc / "counts.tsv.gz", crc / "samples.tsv", "study=GuptaA_2019,YuJ_2015"
    )
    table = match_taxa(dataset.table, expected.table.taxa)
    assert (set(table.taxa), table.samples) == (set(expected.table.taxa), expected.table.samples)
    assert (table.reindex_taxa(expected.table.taxa).values == expected.table.values).all()


def test_a_damaged_report_or_missing_id_column_is_not_read_as_a_table(load):
    with pytest.raises(InputError, match="line 1: this is not a row of a Kraken report"):
        load(REPORT.format(extra="", name="A").replace("100  100", "NaN  100", 1))
    with pytest.raises(InputError, match="no column of ids"):
        load("K1  K2  K3\ncase  control  case\n72  15  74\n101  12  55\n")


def test_levels_match_in_any_unicode_form(load):
    metadata = "id  site\nS1  caf\u00e9\nS2  cafe\u0301\nS3  bar\n"
    assert load(COUNTS.T, metadata=metadata, where="site=caf\u00e9").table.samples == ("S1", "S2")
