"""The model file: a zip archive of model.json and .npy arrays, so loading it executes no code."""

import json
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo, is_zipfile
from zipfile import Path as ZipPath

import numpy as np

from normbench.errors import InputError
from normbench.io import write_atomically
from normbench.io.files import read_file, wrap_parse_errors
from normbench.io.limits import check_unpacked_size
from normbench.models.base import State

FORMAT_VERSION = 1
_HEADER = "model.json"


def check_model_path(path: Path | str) -> None:
    """Any extension will do, so an existing file is replaced only if it is a model or empty."""
    has_content = Path(path).exists() and Path(path).stat().st_size
    if has_content and not (is_zipfile(path) and ZipPath(path, _HEADER).exists()):
        raise InputError(f"{path}: exists and is not a model file. Write to another file.")


def write_model_file(path: Path | str, sections: Mapping[str, State]) -> None:
    """Store each section's fields in the header, and its arrays as SECTION/NAME.npy."""
    check_model_path(path)
    header = {"format": "normbench model", "format_version": FORMAT_VERSION}
    header |= {section: fields for section, (fields, _) in sections.items()}
    members = {_HEADER: json.dumps(header, indent=1).encode()}
    for section, (_, arrays) in sections.items():
        for name, array in arrays.items():
            np.save(content := BytesIO(), array, allow_pickle=False)
            members[f"{section}/{name}.npy"] = content.getvalue()
    with write_atomically(path) as file, ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(
                ZipInfo(name), data, ZIP_DEFLATED
            )  # undated, so equal models are equal


def read_model_file(path: Path | str) -> dict[str, State]:
    file = read_file(path)
    with (
        wrap_parse_errors(file.name, "normbench model file"),
        ZipFile(BytesIO(file.data)) as archive,
    ):
        check_unpacked_size(file.name, sum(member.file_size for member in archive.infolist()))
        header: dict[str, Any] = json.loads(archive.read(_HEADER))
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{file.name}: has model format version {version}, and this normbench reads up to "
                f"{FORMAT_VERSION}. Upgrade normbench to use this model."
            )
        sections: dict[str, State] = {
            section: (fields, {}) for section, fields in header.items() if isinstance(fields, dict)
        }
        for name in archive.namelist():
            section, _, array_name = name.removesuffix(".npy").partition("/")
            if name.endswith(".npy"):
                content = BytesIO(archive.read(name))
                sections[section][1][array_name] = np.load(content, allow_pickle=False)
    return sections
