"""The report of `test differential`: its page and methods paragraph."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from normbench import __version__
from normbench.formatting import format_list
from normbench.report import hypothesis_plots
from normbench.report.hypothesis import Contrast, format_checks, format_design, format_variable
from normbench.report.page import render_page
from normbench.report.style import Drawing
from normbench.report.tables import make_number_cells, make_text_cells

_MIN_ROW_COUNT, _MAX_ROW_COUNT = 20, 200
_NUMBER_COLUMNS = {
    "effect": ("effect", "{:.3g}"),
    "log2_fold_change": ("log2 fold change", "{:.2f}"),
    "q_value": ("q", "{:.2g}"),
    "prevalence": ("prevalence", "{:.0%}"),
    "prevalence_case": ("prevalence, cases", "{:.0%}"),
    "prevalence_control": ("prevalence, controls", "{:.0%}"),
    "i2": ("I²", "{:.0%}"),
}


def write_report(contrasts: Sequence[Contrast], path: Path, table_name: str) -> Path:
    sections: dict[str, Iterable[Drawing]] = {}
    for number, contrast in enumerate(contrasts, 1):
        suffix = f"-{number}" if len(contrasts) > 1 else ""
        sections[f"taxa{number}"] = hypothesis_plots.draw_taxa(contrast, suffix)
        sections[f"samples{number}"] = hypothesis_plots.draw_samples(contrast, suffix)
    return render_page(
        "hypothesis.html",
        path,
        sections,
        title=f"Taxa associated with {contrasts[0].outcome.name}",
        version=__version__,
        table_name=table_name,
        contrasts=[*map(_build_section, contrasts)],
        max_row_count=_MAX_ROW_COUNT,
    )


def _build_section(contrast: Contrast) -> dict[str, object]:
    table, outcome, design = contrast.table, contrast.outcome, contrast.design
    effects = table.loc[table["significant"], "effect"]
    return {
        "design": format_design(outcome, design),
        "headline": f"{len(effects)} of {len(table)} taxa are significant at FDR {contrast.fdr:g}: "
        f"{(effects > 0).sum()} up and {(effects < 0).sum()} down {contrast.direction}.",
        "checks": list(format_checks(contrast)),
        "table": _build_table(table.head(max(len(effects), _MIN_ROW_COUNT))),
        "diagnostics": [format_variable(v, outcome, design) for v in contrast.variables],
        "paragraph": " ".join(_generate_methods_sentences(contrast)),
    }


def _build_table(table: pd.DataFrame) -> pd.DataFrame:
    columns = {"taxon": make_text_cells(table["taxon"])}
    for name, (header, template) in _NUMBER_COLUMNS.items():
        if name in table and table[name].notna().any():
            columns[header] = make_number_cells(table[name], template.format)
    columns["significant"] = make_text_cells(hypothesis_plots.classify_taxa(table))
    return pd.DataFrame(columns)


def _generate_methods_sentences(contrast: Contrast) -> Iterator[str]:
    test, method, design = contrast.test, contrast.method, contrast.design
    yield (
        f"Using normbench {__version__}, we tested the {len(contrast.table)} taxa present in at "
        f"least {contrast.min_prevalence:.0%} of the samples against "
        f"{format_design(contrast.outcome, design)}."
    )
    if test.takes != "counts":
        yield f"Counts were normalized with {method.label}{_format_citations(method.citations)}."
    yield f"The test was {test.name}{_format_citations([test.citation])}."
    if "shift" in contrast.details:
        yield (
            "It regresses the expected logarithm of each count plus one, after binomial thinning "
            "to a common effective depth, on the outcome, with heteroskedasticity-robust standard "
            "errors. The thinning rates include a compositional shift, at which the typical taxon "
            f"has no effect (d = {contrast.details['shift']:.3g}). This test is not peer reviewed."
        )
    terms = [*contrast.adjust]
    if design.strata is not None:
        terms.append(f"{design.strata.max() + 1} strata of study or batch")
    if terms:
        yield f"The model was adjusted for {format_list(terms)}."
    if contrast.table["p_value"].notna().any():
        yield f"Taxa were significant at a Benjamini-Hochberg FDR of {contrast.fdr:g}."
    else:
        yield f"The test gives no p-values, and was run at the level {contrast.fdr:g}."
    if contrast.studies:
        yield (
            "Per-study coefficients were pooled in a random-effects model (REML), with the 95% CI "
            "of Hartung and Knapp (2001, Stat Med 20:1771)."
        )


def _format_citations(citations: Sequence[str]) -> str:
    text = "; ".join(citation.rstrip(".") for citation in citations if citation)
    return f" [{text}]" if text else ""
