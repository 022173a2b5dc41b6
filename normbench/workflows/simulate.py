"""Writing a spec's simulated tables and their truth, for use in other tools."""

from pathlib import Path

from normbench.errors import InputError
from normbench.scenarios.base import format_slug
from normbench.spec import Spec

MAX_DIRECTORIES = 10_000


def write_simulations(spec: Spec, output_directory: Path) -> list[Path]:
    """Write the tables that `run` would score, in a directory per grid point and iteration."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise InputError(
            f"{output_directory}: exists and is not empty. Give a new directory with `out`."
        )
    scenario = spec.make_scenario()
    if scenario.replicates != "iterations":
        raise InputError(
            f"Scenario {spec.scenario} reads real tables: there is nothing to simulate."
        )
    points = scenario.list_points()
    if (count := len(points) * spec.iterations) > MAX_DIRECTORIES:
        raise InputError(
            f"This spec would write {count:,} directories; the limit is {MAX_DIRECTORIES:,}. "
            "Lower `iterations`, or use fewer `grid` values."
        )
    directories = []
    for iteration in range(1, spec.iterations + 1):
        for point in points:
            directories.append(output_directory / format_slug(point.labels, iteration))
            directories[-1].mkdir(parents=True)
            scenario.export_data(scenario.make_data(point, iteration), directories[-1])
    scenario.write_index(directories, output_directory)
    return directories
