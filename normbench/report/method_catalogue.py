"""The methods as text, for `normbench methods`."""

import inspect
from collections.abc import Sequence
from dataclasses import MISSING
from textwrap import fill, indent

from normbench.errors import InputError, log_notice
from normbench.pipeline.base import Method, format_value, get_defaults
from normbench.pipeline.registry import SETS, find_method, list_method_names

_HEADINGS = {
    "scaling": "Scaling",
    "transformation": "Transformations",
    "batch": "Batch correction",
    "plugin": "Plugins",
}
_COUNTS = {"no": "any abundances", "reads": "read counts", "whole": "integer counts"}
_FOOTER = """\
* is in the set `study`, the default of a run. `all` adds the others, except spikein, oracle,
percentile and plugins. Set a parameter as in rsim:eta=0.05, and chain methods as in tmm+log+bmc.
`normbench methods NAME` shows a method's formula."""
_NOTATION = """\
In the formulas x is the output, c a count, N its sample's total, p = c / N, Q a quantile, n the
number of samples, and log the output of the method log."""


def format_overview() -> str:
    """Every method, family by family."""
    families: dict[str, list[str]] = {heading: [] for heading in _HEADINGS.values()}
    for name in list_method_names():
        try:
            method = find_method(name)
        except InputError as error:  # one broken package must not hide the other methods
            log_notice(str(error))
            continue
        label = name + "*" * (name in SETS["study"])
        summary = _get_description(method).partition("\n")[0]
        entry = f"  {label:<14} {summary}\n{indent(_format_requirements(method), ' ' * 17)}"
        families[_HEADINGS.get(method.family, "Plugins")].append(entry)
    blocks = ["\n".join([heading, *entries]) for heading, entries in families.items() if entries]
    return "\n\n".join([*blocks, _FOOTER])


def format_details(names: Sequence[str]) -> str:
    """Each method's formula, requirements, parameters and source."""
    blocks = (
        f"{method.name}: {_get_description(method)}\n\n{_format_requirements(method)}"
        for method in map(find_method, names)
    )
    return "\n\n".join([*blocks, _NOTATION])


def _get_description(method: type[Method]) -> str:
    """Return the docstring without its example."""
    return inspect.cleandoc(method.__doc__ or "").partition(">>>")[0].strip()


def _format_requirements(method: type[Method]) -> str:
    needs = [_COUNTS[method.needs_counts], *["--batch"] * method.needs_batch]
    needs += ["--covariate"] * method.needs_covariate
    takes = [
        *["--reference-batch"] * (method.reference_batch != "unused"),
        *["--covariate"] * (method.uses_covariates and not method.needs_covariate),
    ]
    for key, default in get_defaults(method).items():
        if default is MISSING:
            needs.append(f"{key}=VALUE")
        else:
            takes.append(key if default is None else f"{key}={format_value(default)}")
    requirements = f"Needs {', '.join(needs)}." + (f" Takes {', '.join(takes)}." if takes else "")
    lines = [requirements, *filter(None, [method.citation])]
    if method.uses_covariates:
        lines.insert(1, "Never use the output to predict or test a --covariate.")
    return "\n".join(fill(line, 82, break_on_hyphens=False) for line in lines)
