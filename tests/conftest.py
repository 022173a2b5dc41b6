import gc
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from normbench.cli import main

# A closed port on this machine: no test may download anything.
os.environ["NORMBENCH_MIRROR"] = "http://127.0.0.1:9"

gc.set_threshold(50_000)  # at the default, collections take a tenth of the time

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@dataclass
class CliResult:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Call `normbench` in this process: cli("rank", directory).status"""

    def call_cli(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["normbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return CliResult(stop.value.code or 0, *capsys.readouterr())

    return call_cli


@pytest.fixture(scope="session")
def external():
    """The directory of public cohorts, R's reference outputs and real pipelines' files."""
    directory = os.environ.get("NORMBENCH_TEST_DATA")
    if not directory:
        pytest.skip("NORMBENCH_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def cases():
    """Small synthetic inputs that are hard to normalize."""
    return Path(__file__).parent / "cases"
