"""`normbench normalize`"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from normbench.cli import options
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option
from normbench.formatting import format_table

if TYPE_CHECKING:
    from normbench.data.table import Table

app = make_command_app()

_PREVIEW_TAXA, _PREVIEW_SAMPLES, _PREVIEW_ID = 10, 5, 28


class Pairing(StrEnum):
    frozen = "frozen"
    study = "study"


@app.command()
@options.add_table_options
def normalize(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Counts. Several are joined on their taxa.")
    ],
    method: Annotated[
        str | None, make_option("M", "A method or chain, such as rsim or tmm+log+bmc.")
    ] = None,
    model: Annotated[
        Path | None, make_option("FILE", "Instead, apply the normalization of a file from `train`.")
    ] = None,
    out: Annotated[
        Path | None, make_option("FILE", "The format goes by extension [default: TSV, printed].")
    ] = None,
    metadata: Annotated[
        list[Path] | None, make_option("FILE", "One row for each sample id. Repeatable.")
    ] = None,
    batch: Annotated[
        list[str] | None, make_option("COLUMN", "The batches. Repeat it to nest: study, then run.")
    ] = None,
    reference_batch: Annotated[
        str | None, make_option("LEVEL", "The batch that the others are mapped to.")
    ] = None,
    covariate: Annotated[
        list[str] | None,
        make_option("COLUMN", "An effect to preserve; never predict or test it then. Repeatable."),
    ] = None,
    reference: Annotated[
        list[Path] | None, make_option("TABLE", "Learn from this table, then apply. Repeatable.")
    ] = None,
    reference_where: Annotated[
        list[str] | None,
        make_option("COLUMN=A,B|none", "Select in the reference with this, not with --where."),
    ] = None,
    pairing: Annotated[
        Pairing | None,
        Option(
            case_sensitive=False,
            help="With --reference: frozen (default) learns from it alone; study lets TABLE "
            "inform the result.",
        ),
    ] = None,
    reference_out: Annotated[
        Path | None, make_option("FILE", "Write the normalized --reference table too.")
    ] = None,
    factors: Annotated[
        Path | None, make_option("FILE", "Write a scaling method's factor for each sample.")
    ] = None,
    reference_set: Annotated[
        Path | None, make_option("FILE", "Write which taxa rsim scaled by, with their statistic M.")
    ] = None,
    allow_missing_taxa: options.AllowMissingTaxa = False,
    seed: options.Seed = 0,
    plugins: options.Plugins = None,
    n_jobs: options.Threads = None,
    **table_options: Any,
) -> None:
    """Normalize a table, alone or with what was learned from another."""
    from normbench.parallel import use_threads
    from normbench.workflows.normalize import normalize_tables

    is_preview = out is None and sys.stdout.isatty()
    with use_threads(n_jobs):
        table, _ = normalize_tables(
            tables,
            metadata,
            method=method,
            model=model,
            allow_missing_taxa=allow_missing_taxa,
            batch=batch,
            reference_batch=reference_batch,
            covariate=covariate,
            reference=reference or None,
            reference_where=reference_where,
            pairing=pairing.value if pairing else None,
            out=None if is_preview else out or "-",
            reference_out=reference_out,
            factors=factors,
            reference_set=reference_set,
            seed=seed,
            plugins=plugins,
            **table_options,
        )
    if is_preview:
        print(_format_preview(table))


def _format_preview(table: "Table") -> str:
    from normbench.data.values import to_dense

    def truncate_id(name: str) -> str:
        name = "".join(filter(str.isprintable, name))
        return name if len(name) <= _PREVIEW_ID else "..." + name[3 - _PREVIEW_ID :]

    columns = {"": [truncate_id(taxon) for taxon in table.taxa[:_PREVIEW_TAXA]]}
    corner = to_dense(table.matrix[:_PREVIEW_TAXA, :_PREVIEW_SAMPLES])
    for sample, values in zip(table.samples, corner.T, strict=False):
        header = truncate_id(sample)
        while header in columns:  # two ids with the same ending
            header = f" {header}"
        columns[header] = [f"{value:.6g}" for value in values]
    size = f"{len(table.taxa)} taxa x {len(table.samples)} samples"
    return "\n".join(
        [*format_table(columns), "", f"A preview of {size}. Save them with --out FILE."]
    )
