"""`normbench train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from normbench.cli import options
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option
from normbench.errors import InputError, log

app = make_command_app()


@app.command()
def train(
    directory: Annotated[
        Path, Option("--from", metavar="DIR", help="The result directory of `compare`.")
    ],
    out: Annotated[Path, make_option("FILE", "The model file to write, such as model.nbm.")],
    method: Annotated[
        str | None, make_option("M", "METHOD or METHOD@MODEL [default: the recommended one].")
    ] = None,
    importance: Annotated[
        Path | None, make_option("FILE", "Write each taxon's held-out importance and direction.")
    ] = None,
    normalized: Annotated[
        Path | None, make_option("FILE", "Write the training table as the model saw it.")
    ] = None,
    plugins: options.Plugins = None,
    n_jobs: options.Threads = None,
) -> None:
    """Fit the recommended candidate to all the cohorts of a run, and save it as one file."""
    from normbench import io
    from normbench.models.model_file import check_model_path
    from normbench.parallel import use_threads
    from normbench.workflows.train import Trainer

    with use_threads(n_jobs):
        trainer = Trainer.from_directory(directory, method, plugins or ())
        inputs = [*trainer.list_input_files(), *(plugins or ())]
        outputs = [path.resolve() for path in (out, importance, normalized) if path]
        if len(set(outputs)) < len(outputs):
            raise InputError("`out`, `importance` and `normalized` must be different files.")
        check_model_path(out)
        io.check_output(importance, inputs, records=True)
        io.check_output(normalized, inputs)
        model = trainer.train_model()
        model.save(out)
        if importance:
            table = trainer.get_importances()
            io.write_records(list(table), table.itertuples(index=False), importance)
        if normalized:
            io.write_table(trainer.get_training_table(), normalized)
    card = model.card
    rule = "" if card.threshold is None else f", with the threshold {card.threshold:.3f}"
    log.info(f"Wrote {out}: {card.candidate} for {card.outcome}{rule}.")
