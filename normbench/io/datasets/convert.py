"""From each dataset's original files to its counts, samples and taxonomy."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import pandas as pd

from normbench.io.atomic import write_atomically
from normbench.io.datasets.catalog import CATALOG
from normbench.io.formats.biom import import_hdf5_library
from normbench.io.headings import RANKS

_CURATED_COLUMNS = [
    *("study_name", "country", "age", "sex", "bmi", "number_reads", "disease"),
    *("dna_extraction_kit", "sequencing_platform"),
]
_MERGED_STUDIES = {  # as the prediction study counts them
    "ThomasAM_2018a": "ThomasAM_2018",
    "ThomasAM_2018b": "ThomasAM_2018",
    "LifeLinesDeep_2016": "VilaAV_2018",
}


class Tables(NamedTuple):
    """`samples` says which samples to keep, and in what order; taxa without reads are dropped."""

    counts: pd.DataFrame
    samples: pd.DataFrame
    taxonomy: pd.DataFrame | None

    def write_files(self, directory: Path) -> None:
        counts = self.counts[self.samples.index].astype("int64")
        counts = counts[counts.any(axis=1)]
        if self.taxonomy is not None:
            _write_tsv(self.taxonomy.reindex(counts.index), "taxon", directory / "taxonomy.tsv")
        _write_tsv(self.samples, "sample", directory / "samples.tsv")
        # Written last, because it marks the dataset as complete.
        _write_tsv(counts, "taxon", directory / "counts.tsv.gz")


def convert_dataset(name: str, source: Path) -> Tables:
    """Read the originals in `source`, whose hashes have been checked."""
    return _CONVERTERS[name](*(source / file.name for file in CATALOG[name].originals))


def _convert_curated(*files: Path, case: str, extra_columns: Iterable[str] = ()) -> Tables:
    """One row per sample: its metadata, then a column per species named by its lineage."""
    rows = pd.concat(map(_read_tsv, files))
    rows = rows[rows["study_condition"].isin(["control", case])]
    counts, lineages = _extract_species(rows)
    attributes = (
        rows.drop(columns=[*lineages.values()])
        .rename(columns=str.lower)
        .rename(columns={"gender": "sex"})
    )
    samples = _make_samples(
        attributes[[*_CURATED_COLUMNS, *extra_columns]].astype({"bmi": float}),
        study=attributes["study_name"].replace(_MERGED_STUDIES),
        condition=attributes["study_condition"],
        subject=attributes["subject_id"],
    )
    return Tables(counts, samples, _make_taxonomy(lineages, "|"))


def _extract_species(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the counts, with species in rows and sorted by name, and each species' lineage."""
    columns = (name for name in rows if name.startswith("k__"))
    lineages = dict(sorted((name.rpartition("|s__")[2], name) for name in columns))
    return rows[[*lineages.values()]].astype(float).fillna(0).T.set_axis([*lineages]), lineages


def _convert_problem(
    *files: Path,
    column: str,
    encode: Callable[[pd.Series], pd.Series],
    is_general_population: bool = False,
) -> Tables:
    """Build an atlas problem. `encode` maps `column` to the outcome, or to NaN to exclude a row."""
    tables, parts = [], []
    for rows in map(_read_tsv, files):
        counts, outcome = _extract_species(rows)[0], encode(rows[column])
        keep = (rows["body_site"] == "stool") & outcome.notna() & ((counts > 0).sum() >= 5)
        if is_general_population:
            is_adult = rows["age_category"].isin(["adult", "senior"])
            keep &= is_adult & (rows["study_condition"] == "control")
        rows = rows[keep].drop_duplicates("subject_id")
        # A subset that is arbitrary but the same everywhere, whatever the random generator.
        ids = sorted(rows.index, key=lambda sample: sha256(sample.encode()).hexdigest())
        ids = ids[: 200 if is_general_population else 600]
        studies = rows["subcohort" if "LeeKA_2022" in rows["study_name"].array else "study_name"]
        parts.append(pd.DataFrame({"study": studies[ids], "outcome": outcome[ids]}))
        tables.append(counts[ids])
    samples = pd.concat(parts)
    if samples["outcome"].dtype != float:
        min_level_sizes = pd.crosstab(samples["study"], samples["outcome"]).min(axis=1)
        samples = samples[samples["study"].map(min_level_sizes) >= 8]
    return Tables(pd.concat(tables, axis=1).fillna(0).sort_index(), samples, None)


def _keep_levels(*levels: str) -> Callable[[pd.Series], pd.Series]:
    return lambda values: values.where(values.isin(levels))


def _split_range(
    low: str, maximum: float, high: str, minimum: float
) -> Callable[[pd.Series], pd.Series]:
    """Label values up to `maximum` as `low`, and those from `minimum` as `high`."""
    return lambda values: values.astype(float).map(
        lambda value: low if value <= maximum else high if value >= minimum else None
    )


def _parse_floats(values: pd.Series) -> pd.Series:
    return values.astype(float)


def _convert_he(matrix: Path, classified: Path, supplement: Path) -> Tables:
    import rdata

    counts = rdata.read_rda(matrix, default_encoding="ascii")["gut_cn"].to_pandas()
    with warnings.catch_warnings(action="ignore"):  # openpyxl's, about the workbook's formatting
        sheet = pd.read_excel(supplement, sheet_name="TableS13", header=2, index_col="SampleID")
    subjects = counts.columns.str.removeprefix("11757.")
    names = {"Age": "age", "Gender": "sex", "BMI": "bmi", "Districts": "district"}
    attributes = sheet.loc[subjects, list(names)].rename(columns=names).set_axis(counts.columns)
    attributes["sex"] = attributes["sex"].map({"m": "male", "f": "female"})
    samples = _make_samples(attributes, study="He_2018", condition="none", subject=subjects)
    lineages = _read_tsv(_read_artifact_member(classified, "taxonomy.tsv"))["Taxon"]
    return Tables(counts, samples, _make_taxonomy(lineages[counts.index], ";"))


def _convert_vangay(biom: Path, metadata: Path, classified: Path) -> Tables:
    counts, attributes = _read_biom(biom), _read_tsv(metadata)
    attributes = attributes[attributes.index.isin(counts.columns)]
    kept = ["ethnicity", "age", "bmi", "bmi_class", "years_in_us", "sub_study", "sample_month"]
    samples = _make_samples(
        attributes[kept],
        study="Vangay_2018",
        condition=attributes["sample_group"],
        subject=attributes["subject_id"],
    )
    return Tables(counts, samples, _read_tsv(classified, sep=",").rename(columns=str.lower))


def _convert_staemmler(otus: Path, mapping: Path, qpcr: Path, design: Path) -> Tables:
    counts = _read_tsv(otus, skiprows=1)
    lineages = counts.pop("taxonomy")
    attributes = _read_tsv(mapping, comment="#").drop(["MID39", "MID40"])  # the two controls
    added = _read_tsv(design)["Sample " + attributes["Description"]].T.set_axis(attributes.index)
    measured = attributes[["Dilution", "Background"]].assign(
        total_16s_qpcr=_read_tsv(qpcr).reset_index().set_index("SampleID")["SYBR_Green_pGEM"]
    )
    samples = _make_samples(
        measured.astype(float).join(added.add_suffix("_added")).rename(columns=str.lower),
        study="Staemmler_2016",
        condition=attributes["Treatment"],
        subject=attributes.index,
    )
    return Tables(counts.astype(float), samples, _make_taxonomy(lineages, ";"))


def _convert_caporaso(artifact: Path, metadata: Path) -> Tables:
    counts, attributes = (
        _read_biom(_read_artifact_member(artifact, "feature-table.biom")),
        _read_tsv(metadata),
    )
    attributes = attributes[
        attributes.index.isin(counts.columns[counts.sum() > 100]) & (attributes["host"] == "M3")
    ]
    names = {"days_since_experiment_start": "day", "collection_timestamp": "date"}
    samples = _make_samples(
        attributes.rename(columns=names)[["day", "date", "mislabeled"]],
        study="Caporaso_2011",
        condition=attributes["common_sample_site"],
        subject=attributes["host"],
    )
    return Tables(counts, samples, None)


_convert_condition = partial(_convert_problem, column="study_condition")
_convert_trait = partial(_convert_problem, is_general_population=True)
_CONVERTERS: dict[str, Callable[..., Tables]] = {
    "crc": partial(_convert_curated, case="CRC"),
    "ibd": partial(
        _convert_curated,
        case="IBD",
        extra_columns=("disease_subtype", "days_from_first_collection"),
    ),
    "he": _convert_he,
    "vangay": _convert_vangay,
    "staemmler": _convert_staemmler,
    "caporaso": _convert_caporaso,
    "crc10": partial(_convert_condition, encode=_keep_levels("CRC", "control")),
    "adenoma": partial(_convert_condition, encode=_keep_levels("adenoma", "control")),
    "crc_adenoma": partial(_convert_condition, encode=_keep_levels("CRC", "adenoma")),
    "ibd4": partial(_convert_condition, encode=_keep_levels("IBD", "control")),
    "melanoma": partial(_convert_problem, column="ORR", encode=_keep_levels("yes", "no")),
    "sex": partial(_convert_trait, column="gender", encode=_keep_levels("male", "female")),
    "age_group": partial(
        _convert_trait, column="age", encode=_split_range("younger", 40, "older", 55)
    ),
    "obesity": partial(_convert_trait, column="BMI", encode=_split_range("lean", 25, "obese", 29)),
    "crc_stage": partial(_convert_condition, encode=_keep_levels("CRC", "adenoma", "control")),
    "age": partial(_convert_trait, column="age", encode=_parse_floats),
    "bmi": partial(_convert_trait, column="BMI", encode=_parse_floats),
}


def _make_samples(attributes: pd.DataFrame, **design: Any) -> pd.DataFrame:
    return pd.DataFrame(design, index=attributes.index).join(attributes)


def _make_taxonomy(lineages: Mapping[str, str], separator: str) -> pd.DataFrame:
    names = {
        taxon: [re.sub(r"^[a-z]?__", "", part.strip()) for part in lineage.split(separator)]
        for taxon, lineage in lineages.items()
    }
    rows = [dict(zip(RANKS, lineage, strict=False)) for lineage in names.values()]
    return pd.DataFrame(rows, index=list(names), columns=RANKS)


def _read_tsv(file: Path | IO[bytes], sep: str = "\t", **options: Any) -> pd.DataFrame:
    return pd.read_csv(file, sep=sep, index_col=0, dtype=object, **options)


def _read_artifact_member(artifact: Path, name: str) -> IO[bytes]:
    with ZipFile(artifact) as archive:
        member = next(path for path in archive.namelist() if path.split("/")[1:] == ["data", name])
        return BytesIO(archive.read(member))


def _read_biom(file: Path | IO[bytes]) -> pd.DataFrame:
    biom, h5py = (import_hdf5_library(name, "converting this dataset") for name in ("biom", "h5py"))
    with h5py.File(file) as opened:
        return biom.Table.from_hdf5(opened).to_dataframe(dense=True)


def _write_tsv(frame: pd.DataFrame, corner: str, path: Path) -> None:
    gzip = {"method": "gzip", "compresslevel": 6, "mtime": 0} if path.suffix == ".gz" else None
    with write_atomically(path) as file:
        frame.to_csv(file, sep="\t", index_label=corner, lineterminator="\n", compression=gzip)
