"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]


def make_option(metavar: str, text: str, **settings: Any) -> Any:
    return Option(metavar=metavar, help=text, **settings)


def add_options(declared: Mapping[str, tuple[Any, Any]], command: Command) -> Command:
    """Declare options, as (annotation, default), that arrive in a command's `**` parameter."""
    signature = inspect.signature(command)
    parameters = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
    for name, (annotation, default) in declared.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
        command.__annotations__[name] = annotation
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


Metadata = Annotated[Path | None, make_option("FILE", "Sample metadata: a row for each sample id.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="A file with methods of your own. Repeatable."),
]
Seed = Annotated[int, make_option("N", "The seed of all random draws.", min=0)]
Threads = Annotated[
    int | None, Option("--jobs", metavar="N", help="Threads [default: the cores available].")
]
AllowMissingTaxa = Annotated[
    bool, Option("--allow-missing-taxa", help="Training taxa that TABLE lacks are truly absent.")
]
SamplesInRows = Annotated[
    bool, Option("--samples-in-rows", help="The table has one row for each sample.")
]
MinDepth = Annotated[
    float, Option(min=0, metavar="N", help="Drop samples with fewer reads, and list them.")
]
MinTotal = Annotated[
    float, Option(min=0, metavar="N", help="Drop taxa with fewer reads in all samples together.")
]
MinSamples = Annotated[
    int, Option(min=0, metavar="N", help="Drop taxa that are present in fewer samples.")
]
MinTaxa = Annotated[
    int, Option(min=0, metavar="N", help="Drop samples with fewer taxa, and list them.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of an xlsx table.")]
Level = Annotated[
    str | None, Option(metavar="RANK", help="The rank of a MetaPhlAn table [default: species].")
]
RenameDuplicates = Annotated[
    bool, Option("--rename-duplicates", help="Number repeated sample names instead of stopping.")
]
Decimal = Annotated[
    str | None, Option(metavar="point|comma", help="The decimal mark, if the table leaves a doubt.")
]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=A,B", help="Keep only these samples. Repeatable.")
]

_TABLE_OPTIONS: dict[str, tuple[Any, Any]] = {
    "where": (Where, None),
    "samples_in_rows": (SamplesInRows, False),
    "sheet": (Sheet, None),
    "level": (Level, None),
    "decimal": (Decimal, None),
    "rename_duplicates": (RenameDuplicates, False),
    "min_depth": (MinDepth, 0),
    "min_total": (MinTotal, 0),
    "min_samples": (MinSamples, 0),
    "min_taxa": (MinTaxa, 0),
}
add_table_options = partial(add_options, _TABLE_OPTIONS)
"""The options of `load_dataset`."""
