"""`normbench init`"""

from pathlib import Path
from typing import Annotated

import typer

import normbench
from normbench.cli.app import make_command_app
from normbench.errors import InputError, log
from normbench.formatting import suggest_name

app = make_command_app()


@app.command()
def init(
    name: Annotated[
        str, typer.Argument(help="A shipped spec, such as cohorts, scenario1 or paper/crc.")
    ] = "quickstart",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it [default: NAME.yaml].")
    ] = None,
    list_all: Annotated[bool, typer.Option("--list", help="List the shipped specs.")] = False,
) -> None:
    """Write a commented starter spec."""
    specs = _list_shipped_specs()
    if list_all:
        print("\n".join(specs))
        return
    name, out = _resolve_name(name, out, specs)
    try:
        with out.open("xb") as file:
            file.write(specs[name].read_bytes())
    except FileExistsError:
        raise InputError(f"{out}: exists already. Choose another file with --out.") from None
    except FileNotFoundError:
        raise InputError(f"{out}: there is no directory {out.parent}.") from None
    log.info(f"Wrote {out}. Next: normbench run {out}")


def _list_shipped_specs() -> dict[str, Path]:
    package = Path(normbench.__file__).parent
    # A wheel carries the specs inside the package; a checkout has them beside it.
    directory = (
        package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    )
    paths = sorted(directory.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in paths}


def _resolve_name(argument: str, out: Path | None, specs: dict[str, Path]) -> tuple[str, Path]:
    """`init mine.yaml` names the file to write; anything else names a shipped spec."""
    spellings = {spelling: name for name in specs for spelling in (name, name.replace("/", "-"))}
    name = spellings.get(argument.casefold().removeprefix("configs/").removesuffix(".yaml"))
    if name:
        return name, out or Path(f"{name.replace('/', '-')}.yaml")
    if out is None and Path(argument).suffix in (".yaml", ".yml"):
        return "quickstart", Path(argument)
    raise InputError(f"There is no shipped spec {argument!r}. {suggest_name(argument, specs)}")
