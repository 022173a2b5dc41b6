"""`normbench fetch`."""

from typing import Annotated

from typer import Argument

from normbench.cli.app import make_command_app

app = make_command_app()


@app.command()
def fetch(
    names: Annotated[
        list[str],
        Argument(
            metavar="NAME...",
            help="crc, ibd, he, vangay, staemmler, caporaso, or an atlas problem: crc10, adenoma, "
            "crc_adenoma, crc_stage, ibd4, melanoma, sex, age, age_group, bmi or obesity.",
        ),
    ],
) -> None:
    """Download a public dataset, and print its directory.

    Datasets go under $NORMBENCH_DATA, by default in your cache directory.
    $NORMBENCH_MIRROR names a web server with a copy of such a directory.
    """
    from normbench.errors import log
    from normbench.io.datasets import fetch_dataset, find_dataset, format_credit, is_fetched

    for name in [find_dataset(name) for name in names]:
        if is_fetched(name):
            log.info(f"Already here. {format_credit(name)}")
        print(fetch_dataset(name))
