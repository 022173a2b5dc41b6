"""`python -m benchmarks.publish RUN_DIR...` copies runs' summaries to results/published/NAME/."""

import argparse
import gzip
import json
import re
import shutil
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from PIL import Image

from normbench.errors import InputError
from normbench.formatting import format_names
from normbench.io.datasets import DATASETS, get_dataset_path
from normbench.store.reader import Run, open_run

PUBLISHED = Path(__file__).parents[1] / "results" / "published"
FILES = ("summary.csv", "ranks.csv", "spec.yaml", "run.json")
OPTIONAL_FILES = ("discoveries.csv.gz",)
MAX_BYTES = 400_000
MAX_UNCOMPRESSED_BYTES = 30_000
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s"'(\[,=])/[\w.-]+/[\w./-]+""")


def publish_run(directory: Path, figures: Sequence[str], root: Path = PUBLISHED) -> Path:
    """Replace what was published under the run's name, once all of the new files are fit to be."""
    run = open_run(directory)
    target = root / run.manifest.name
    _require_repeatable(run)
    contents = {name: _strip_paths(directory / name) for name in FILES}
    contents |= {
        name: (directory / name).read_bytes()
        for name in OPTIONAL_FILES
        if (directory / name).exists()
    }
    manifest = json.loads(contents["run.json"]) | {"published": True}
    contents["run.json"] = json.dumps(manifest, indent=1, ensure_ascii=False).encode() + b"\n"
    if len(contents["summary.csv"]) > MAX_UNCOMPRESSED_BYTES:  # rounding would change tied ranks
        contents["summary.csv.gz"] = gzip.compress(contents.pop("summary.csv"), mtime=0)
    for stem in figures:
        contents[f"figures/{stem}.png"] = _quantize_image(directory / "figures" / f"{stem}.png")
    if large := [name for name, content in contents.items() if len(content) > MAX_BYTES]:
        raise InputError(f"{directory}: {format_names(large)} would exceed {MAX_BYTES:,} bytes.")
    if target.exists():
        if (target / "checkpoints").exists():
            raise InputError(f"{target}: holds a run of its own. Move that first.")
        shutil.rmtree(target)
    for name, content in contents.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
    return target


def _require_repeatable(run: Run) -> None:
    """Anyone must be able to run the published spec, so it can read public datasets only."""
    if not run.manifest.complete or run.manifest.cells_failed:
        raise InputError(f"{run.directory}: the run is unfinished, or has failed cells.")
    if own := [path for path in run.manifest.inputs if path.split("/")[0] not in DATASETS]:
        raise InputError(
            f"{run.directory}: reads files that are in no public dataset: {format_names(own)}."
        )


def _strip_paths(path: Path) -> bytes:
    """Notices name a dataset's file by where this machine keeps it."""
    text = path.read_text("utf-8")
    for name in DATASETS:
        text = text.replace(str(get_dataset_path(name)), name)
    if match := _ABSOLUTE_PATH.search(text):
        raise InputError(f"{path}: names {match[0]}. Set NORMBENCH_DATA as it was for the run.")
    return text.encode()


def _quantize_image(path: Path) -> bytes:
    """A plot loses nothing that shows with a palette, and takes a third of the space."""
    small = BytesIO()
    with Image.open(path) as image:
        paletted = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    paletted.save(small, "png", optimize=True)
    return small.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_DIR")
    parser.add_argument(
        "--figure",
        action="append",
        default=[],
        metavar="STEM",
        help="also publish figures/STEM.png of each run; repeatable",
    )
    arguments = parser.parse_args()
    try:
        for directory in arguments.runs:
            print(publish_run(directory, arguments.figure))
    except (InputError, FileNotFoundError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
