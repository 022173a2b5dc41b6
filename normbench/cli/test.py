"""`normbench test association` and `normbench test differential`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from normbench.cli import options
from normbench.cli.app import make_command_app
from normbench.cli.options import make_option
from normbench.errors import InputError, log

app = make_command_app()


class Kind(StrEnum):
    association = "association"
    differential = "differential"


_FOREIGN_OPTIONS = {
    "association": ("test", "fdr", "report"),
    "differential": ("distance", "permutations"),
}


@app.command("test")
@options.add_table_options
def run_test(
    kind: Annotated[Kind, Argument(metavar="association|differential", case_sensitive=False)],
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help="Counts, with taxa in rows.")],
    outcome: Annotated[str, make_option("COLUMN", "Groups, or a continuous variable.")],
    method: Annotated[
        str | None,
        make_option("M", "A method or chain, such as rsim or tmm+log. Optional for differential."),
    ] = None,
    metadata: Annotated[
        list[Path] | None, make_option("FILE", "One row for each sample id. Repeatable.")
    ] = None,
    case: Annotated[list[str] | None, make_option("A,B", "The outcome's case levels.")] = None,
    control: Annotated[list[str] | None, make_option("A,B", "Its control levels.")] = None,
    study: Annotated[
        str | None, make_option("COLUMN", "Compare within studies, or `none` to pool them.")
    ] = None,
    subject: Annotated[
        str | None, make_option("COLUMN", "Average or pair each subject's samples, or `none`.")
    ] = None,
    adjust: Annotated[list[str] | None, make_option("COLUMN", "A covariate. Repeatable.")] = None,
    distance: Annotated[
        str | None, make_option("NAME", "association: euclidean (default), bray or manhattan.")
    ] = None,
    permutations: Annotated[
        int | None, Option(min=1, max=10**7, metavar="N", help="association: 999 by default.")
    ] = None,
    test: Annotated[
        str | None,
        make_option(
            "NAME",
            "differential: thinned_lm (default), linda, ancombc, ancom, rdb or edger; after "
            "--method, lm (default), welch, wilcoxon, pearson or spearman.",
        ),
    ] = None,
    fdr: Annotated[
        float | None, Option(min=0, max=1, metavar="Q", help="differential: the FDR level (0.1).")
    ] = None,
    subset: Annotated[
        list[str] | None, make_option("COLUMN=A,B", "Keep these samples, after normalizing.")
    ] = None,
    taxonomy: Annotated[
        Path | None, make_option("FILE", "Lineages for --sum-by, if the table has none.")
    ] = None,
    sum_by: Annotated[
        str | None, make_option("RANK", "Sum taxa after normalizing, by phylum for example.")
    ] = None,
    min_prevalence: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Drop rarer taxa (differential: 0.1).")
    ] = None,
    batch: Annotated[
        str | None, make_option("COLUMN", "The batches: strata of the test, and for correction.")
    ] = None,
    reference_batch: Annotated[
        str | None, make_option("LEVEL", "The batch that the others are moved onto.")
    ] = None,
    covariate: Annotated[
        list[str] | None, make_option("COLUMN", "What batch correction keeps; never the outcome.")
    ] = None,
    out: Annotated[
        Path | None, make_option("FILE", "A .csv, .tsv or .xlsx file, instead of standard output.")
    ] = None,
    report: Annotated[
        Path | None, make_option("DIR", "differential: write an HTML report here.")
    ] = None,
    seed: options.Seed = 0,
    plugins: options.Plugins = None,
    n_jobs: options.Threads = None,
    **table_options: Any,
) -> None:
    """Test a table against an outcome.

    `association` tests the whole community by PERMANOVA and MiRKAT. `differential` tests each
    taxon, with the Benjamini-Hochberg adjustment.
    """
    keywords = {name: value for name, value in locals().items() if value is not None}
    for name in ("kind", "tables", "out", "table_options"):
        keywords.pop(name, None)
    if foreign := [name for name in _FOREIGN_OPTIONS[kind] if name in keywords]:
        raise InputError(f"`{foreign[0]}` does not apply to `normbench test {kind}`.")
    if kind == "association" and method is None:
        raise InputError("`normbench test association` needs `method`, such as tss or clr.")

    from normbench import io
    from normbench.workflows import hypothesis

    inputs = [*tables, *(metadata or ()), taxonomy]
    io.check_output(out, inputs, records=True)
    frame = getattr(hypothesis, f"test_{kind}")(tables, **keywords, **table_options)
    hypothesis.write_frame(frame, out)
    for line in frame.attrs["remarks"]:
        log.info(line)
