"""`normbench predict`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from normbench.cli import options
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option
from normbench.errors import InputError

app = make_command_app()


@app.command()
@options.add_table_options
def predict(
    table: Annotated[Path, Argument(metavar="TABLE", help="The new samples' counts.")],
    model: Annotated[Path | None, make_option("FILE", "A model file from `train`.")] = None,
    directory: Annotated[
        Path | None, Option("--from", metavar="DIR", help="Instead, train on this run's cohorts.")
    ] = None,
    method: Annotated[
        str | None, make_option("M", "With --from: the candidate [default: the recommended one].")
    ] = None,
    out: Annotated[Path | None, make_option("FILE", "[default: CSV on standard output]")] = None,
    metadata: options.Metadata = None,
    batch: Annotated[
        list[str] | None, make_option("COLUMN", "The new samples' batches. Repeatable.")
    ] = None,
    allow_missing_taxa: options.AllowMissingTaxa = False,
    plugins: options.Plugins = None,
    **keywords: Any,
) -> None:
    """Score new samples with a model file, or with a model trained on the cohorts of a run."""
    from normbench import io

    keywords |= {"metadata": metadata, "batch": batch, "allow_missing_taxa": allow_missing_taxa}
    if model and not (directory or method):
        from normbench.workflows.predict import load_model

        io.check_output(out, [table, metadata, model], records=True)
        columns = load_model(model, plugins or ()).compute_predictions(table, **keywords)
    elif directory and not model:
        from normbench.workflows.train import Trainer

        trainer = Trainer.from_directory(directory, method, plugins or ())
        io.check_output(out, [table, metadata, *trainer.list_input_files()], records=True)
        columns = trainer.predict_samples(table, **keywords)
    else:
        raise InputError("Pass either `model=FILE`, or `from=DIR` with an optional `method`.")
    io.write_records(list(columns), zip(*columns.values(), strict=True), out)
