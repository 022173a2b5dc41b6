"""Downloading a dataset's original files and checking their hashes."""

import os
from pathlib import Path

import pooch

from normbench.errors import NormbenchError, log
from normbench.io.datasets.catalog import CATALOG, Original

_TIMEOUT_SECONDS = 30


def download_originals(name: str, directory: Path) -> None:
    """Fetch whichever of the files are not in `directory` yet, or not intact."""
    pooch.get_logger().setLevel("WARNING")  # the progress lines below replace its own
    directory.mkdir(parents=True, exist_ok=True)
    missing = [file for file in CATALOG[name].originals if not _is_intact(file, directory)]
    for index, file in enumerate(missing):
        log.info(f"Downloading {name}, file {index + 1} of {len(missing)}: {file.name}")
        url = _get_url(name, file)
        try:
            downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(url, file.sha256, file.name, directory, downloader=downloader)
        except (OSError, ValueError) as error:  # the errors of requests are OSErrors
            raise NormbenchError(
                f"could not download {url}: {_format_root_cause(error)}.\n"
                f"{_format_manual_steps(missing[index:], directory)}"
            ) from error


def _is_intact(file: Original, directory: Path) -> bool:
    path = directory / file.name
    return path.is_file() and pooch.file_hash(str(path)) == file.sha256


def _get_url(name: str, file: Original) -> str:
    """A mirror is laid out like $NORMBENCH_DATA, so any web server can share that directory."""
    mirror = os.environ.get("NORMBENCH_MIRROR")
    return f"{mirror.rstrip('/')}/{name}/source/{file.name}" if mirror else file.url


def _format_root_cause(error: BaseException) -> str:
    """The first cause, such as "Connection refused", without the libraries' wrapping."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def _format_manual_steps(files: list[Original], directory: Path) -> str:
    lines = [f"Download these files some other way, put them in {directory} and try again:"]
    for file in files:
        damaged = (directory / file.name).exists()
        lines.append(f"  {file.url}{' (the copy there has the wrong hash)' if damaged else ''}")
    return "\n".join(lines)
