"""The manual's examples work: each page's ```console blocks run in order in an empty directory.

A command starts with `$ ` and continues after a trailing backslash or through its here-document.
Its exit status must be 0, or 2 if the output shown under it has an `error:` line.

Each line shown under a command must match a whole line of its output (standard output and
standard error), in order; other output lines are ignored. Any run of whitespace matches any other,
and `...` matches any text. Write `...` for timings, trailing digits and values that depend on
random draws, all of which vary with the CPU or the library versions.
"""

import os
import re
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"""^\$\ (?P<command>.*<<\s*['"]?(?P<end>\w+).*\n(?:.*\n)*?(?P=end)\n | (?:.*\\\n)*.*\n)
        (?P<output>(?:(?!\$\ ).*\n)*)""",
    re.MULTILINE | re.VERBOSE,
)
RECORD_SEPARATOR = "\x1e"


class Example(NamedTuple):
    command: str
    expected_lines: list[str]


def parse_examples(markdown):
    return [
        Example(match["command"], match["output"].splitlines())
        for block in BLOCK.findall(markdown)
        for match in COMMAND.finditer(block)
    ]


def build_script(examples):
    """Return one script, so that `cd` and `export` persist, which marks each command's success."""
    lines = []
    for command, expected_lines in examples:
        if any(line.startswith("error: ") for line in expected_lines):
            lines.append(f"status=0; ({command}) || status=$?; test $status = 2")
        else:
            lines.append(command)
        lines.append(f"printf '{RECORD_SEPARATOR}'")
    return "\n".join(lines)


def run_script(script, directory):
    environment = {
        **os.environ,
        "NORMBENCH_DATA": str(directory / ".datasets"),
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "PYTHONUNBUFFERED": "1",  # interleave the two streams as a terminal does
        "COLUMNS": "100",
    }
    environment.pop("NORMBENCH_TEST_DATA", None)
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    ).stdout


def find_missing_line(expected_lines, output):
    """Return the first of `expected_lines` that `output` does not have in order, or None."""
    remaining_lines = (" ".join(line.split()) for line in output.splitlines())
    for line in expected_lines:
        if line.strip() not in {"", "..."}:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            if not any(re.fullmatch(pattern, actual) for actual in remaining_lines):
                return line
    return None


def run_examples(markdown, directory):
    """Run the examples of `markdown` in `directory`; return a message for each that fails."""
    examples = parse_examples(markdown)
    *outputs, failed_output = run_script(build_script(examples), directory).split(RECORD_SEPARATOR)
    failures = [
        f"$ {example.command}{output[-4000:]}has no line matching: {line}"
        for example, output in zip(examples, outputs, strict=False)
        if (line := find_missing_line(example.expected_lines, output))
    ]
    if len(outputs) < len(examples):
        command = examples[len(outputs)].command
        failures.append(f"$ {command}{failed_output[-4000:]}has an unexpected exit status")
    return failures


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if parse_examples(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_print_documented_output(page, tmp_path):
    failures = run_examples(page.read_text("utf-8"), tmp_path)
    assert not failures, "\n\n".join(failures)


@pytest.mark.parametrize(
    ("block", "is_valid"),
    [
        ("$ cat > a <<'EOF'\n$ x\nEOF\n$ grep -c x \\\n  a\n1\n$ true\n", True),
        ("$ false\n$ true\n", False),
        ("$ echo error: no; exit 2\nerror: no\n$ echo 1\n1\n", True),
        ("$ echo error: other; exit 2\nerror: no\n", False),
        ("$ echo error: no\nerror: no\n", False),
        ("$ printf 'a\\t0.3333\\nb\\nc\\n'\na   0.33...\n...\nc\n", True),
        ("$ echo 0.34\n0.33...\n", False),
        ("$ echo 12\n1\n", False),
        ("$ printf 'a\\nb\\n'\nb\na\n", False),
        ("$ echo a\n$ true\na\n", False),
    ],
)
def test_incorrect_example_is_detected(block, is_valid, tmp_path):
    assert (not run_examples(f"```console\n{block}```\n", tmp_path)) == is_valid


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
