"""`normbench inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from normbench.cli import format_parameters, options
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option

app = make_command_app()


@app.command()
@options.add_table_options
def inspect(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table of any format, or -.")],
    metadata: options.Metadata = None,
    study: Annotated[
        str | None, make_option("COLUMN", "Measure how far apart these studies lie.")
    ] = None,
    outcome: Annotated[str | None, make_option("COLUMN", "The effect that must survive.")] = None,
    method: Annotated[
        list[str] | None, make_option("M,M", "Corrections to run and compare. Repeatable.")
    ] = None,
    corrected: Annotated[
        list[Path] | None, make_option("TABLE", "A table that any tool has corrected. Repeatable.")
    ] = None,
    covariate: Annotated[
        list[str] | None,
        make_option("COLUMN", "What the methods preserve, if they can. Repeatable."),
    ] = None,
    reference_batch: Annotated[
        str | None, make_option("LEVEL", "The study that methods move onto; by default, try each.")
    ] = None,
    subject: Annotated[
        str | None, make_option("COLUMN|none", "The subjects, if they have several samples.")
    ] = None,
    out: Annotated[
        Path | None, make_option("DIR", "Write batch_effects.csv, a report and figures here.")
    ] = None,
    seed: options.Seed = 0,
    plugins: options.Plugins = None,
    n_jobs: options.Threads = None,
    **table_options: Any,
) -> None:
    """Show what is read from a table, and what is left out.

    With --study, also show how the studies differ. With --outcome and --method or --corrected,
    measure how much of the study effect each correction removes, and how much of the outcome's
    it preserves.
    """
    from normbench.workflows import inspect as workflow

    inspection = workflow.inspect(
        table,
        metadata,
        study=study,
        outcome=outcome,
        method=method,
        corrected=corrected,
        covariate=covariate,
        reference_batch=reference_batch,
        subject=subject,
        out=out,
        seed=seed,
        plugins=plugins,
        n_jobs=n_jobs,
        **table_options,
    )
    print(format_parameters(repr(inspection)))
