"""`normbench compare`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from normbench.cli import options, run
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option

app = make_command_app()


@app.command()
@run.add_run_options
@options.add_table_options
def compare(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Count tables, joined on their taxa.")
    ],
    outcome: Annotated[str, make_option("COLUMN", "What to predict.")],
    metadata: options.Metadata = None,
    task: Annotated[
        str, make_option("NAME", "prediction, or differential to compare per-taxon tests.")
    ] = "prediction",
    outcome_type: Annotated[
        str | None, make_option("TYPE", "binary, multiclass or continuous [default: inferred].")
    ] = None,
    study: Annotated[
        str | None, make_option("COLUMN", "Each sample's study, or `none` to pool all.")
    ] = None,
    case: Annotated[
        list[str] | None, make_option("LEVEL", "The outcome of cases. Several are merged.")
    ] = None,
    control: Annotated[
        list[str] | None, make_option("LEVEL", "That of controls; other levels are left out.")
    ] = None,
    subject: Annotated[
        str | None, make_option("COLUMN", "Each sample's subject, or `none` if none repeats.")
    ] = None,
    batch: Annotated[
        str | None, make_option("COLUMN", "Batches within the studies, such as runs.")
    ] = None,
    confounders: Annotated[
        list[str] | None,
        Option("--confounder", metavar="COLUMN", help="Score a model of this alone. Repeatable."),
    ] = None,
    drop_identical: Annotated[
        bool, Option("--drop-identical", help="Keep one of each set of samples with equal counts.")
    ] = False,
    design: Annotated[
        str | None,
        make_option(
            "NAME",
            "loso (leave one study out), pairwise, or within (cross-validation) "
            "[default: loso from three studies up, pairwise for two, within for one].",
        ),
    ] = None,
    classifier: Annotated[
        str | None,
        make_option("NAME", "The model of a candidate without @MODEL [default: forest]."),
    ] = None,
    prior: Annotated[
        str | None, make_option("atlas|none", "What the recommendation assumes [default: atlas].")
    ] = None,
    methods: Annotated[
        str | None,
        make_option("A,B", "Candidates: METHOD, METHOD@MODEL or a set [default: compare]."),
    ] = None,
    plugins: options.Plugins = None,
    seed: options.Seed = 1,
    **keywords: Any,
) -> None:
    """Rank normalizations and models on your own cohorts, and say which to use."""
    arguments = {**locals(), **keywords}
    from normbench.report.commands import format_study_counts
    from normbench.workflows.compare import plan_comparison
    from normbench.workflows.run import run_spec

    del arguments["keywords"]
    names = ("out", "jobs", "dry_run", "overwrite", "shard", "scheduler")
    execution = {name: arguments.pop(name) for name in names}
    spec, scenario, notices = plan_comparison(arguments.pop("tables"), **arguments)
    print(format_study_counts(scenario.get_details()), end="\n\n", flush=True)
    run.print_result(run_spec(spec, scenario=scenario, notices=notices, **execution))
