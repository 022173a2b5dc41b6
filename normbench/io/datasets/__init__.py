"""The papers' public cohorts and the atlas problems, downloaded and converted on first use."""

import os
from pathlib import Path

from normbench.errors import InputError, log
from normbench.formatting import suggest_name
from normbench.io.datasets.catalog import CATALOG

DATASETS = tuple(CATALOG)


def find_dataset(name: str) -> str:
    """The name in `DATASETS` that a user means."""
    if name.casefold() not in CATALOG:
        raise InputError(f"unknown dataset {name!r}. {suggest_name(name, DATASETS)}")
    return name.casefold()


def get_dataset_path(name: str) -> Path:
    """Where a dataset lives, or will: under $NORMBENCH_DATA, or in the user's cache directory."""
    if root := os.environ.get("NORMBENCH_DATA"):
        return Path(root, find_dataset(name)).expanduser()
    from pooch import os_cache

    return os_cache("normbench") / find_dataset(name)


def is_fetched(name: str) -> bool:
    return all(
        (get_dataset_path(name) / file).is_file() for file in ("counts.tsv.gz", "samples.tsv")
    )


def fetch_dataset(name: str) -> Path:
    """The directory with a dataset's counts.tsv.gz, samples.tsv and (if any) taxonomy.tsv."""
    name = find_dataset(name)
    directory = get_dataset_path(name)
    if not is_fetched(name):
        from normbench.io.datasets.convert import convert_dataset
        from normbench.io.datasets.download import download_originals

        download_originals(name, directory / "source")
        convert_dataset(name, directory / "source").write_files(directory)
        log.info(format_credit(name))
    return directory


def format_credit(name: str) -> str:
    """Whom to cite for a dataset, and the terms on which it is published."""
    dataset = CATALOG[find_dataset(name)]
    citations = "".join(f"  {citation}\n" for citation in dataset.citations)
    return f"{name}: {dataset.title}\nPlease cite:\n{citations}{dataset.terms}"
