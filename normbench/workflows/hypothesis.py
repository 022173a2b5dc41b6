"""`test_differential` and `test_association`: hypothesis tests on a user's table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from normbench import io
from normbench.data.table import Floats
from normbench.errors import InputError, log_notice
from normbench.parallel import use_threads
from normbench.pipeline import MethodPipeline, to_pipeline
from normbench.report import hypothesis as text
from normbench.seeds import make_generator
from normbench.stats.design import Design
from normbench.stats.distances import (
    centre_distances,
    check_distance_memory,
    compute_distances,
    find_metric,
)
from normbench.stats.mirkat import MirkatResult, make_kernel, run_mirkat, run_permutation_mirkat
from normbench.stats.permanova import run_permanova
from normbench.stats.taxon_test import TaxonTest, find_test
from normbench.stats.thinned_lm import ThinnedLinearModelTest, convert_to_counts
from normbench.workflows.hypothesis_input import (
    list_contrasts,
    load_input,
    plan_test,
    prepare_input,
)
from normbench.workflows.hypothesis_taxa import run_contrast

_REPORT_PAGE, _REPORT_TABLE = "report.html", "differential.csv"
_MIN_ANALYTIC_SAMPLES = 50  # below this, MiRKAT's authors advise permutations for two groups


def test_differential(
    counts: Any,
    metadata: Any = None,
    *,
    outcome: str,
    method: Any = None,
    test: str | TaxonTest | None = None,
    fdr: float = 0.1,
    min_prevalence: float = 0.1,
    report: Path | str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Test each taxon against an outcome, as ``normbench test differential`` does.

    Parameters
    ----------
    counts : DataFrame, path or sequence of them
        A DataFrame has samples in rows.
    metadata : DataFrame, path or sequence of them, optional
        Not needed for a table that holds its own metadata columns.
    outcome : str
        The metadata column to test: groups or a continuous variable.
    method : str or Method, optional
        A normalization method or chain, such as ``"tmm+log"``, for a test of normalized values.
    test : str or TaxonTest, optional
        The per-taxon test. The default is ``"thinned_lm"``, or ``"lm"`` after a `method`.
    fdr : float, default 0.1
        The level of the discoveries.
    min_prevalence : float, default 0.1
        Taxa that are present in a smaller proportion of the samples are not tested.
    report : path, optional
        A directory to which ``report.html``, its figures and ``differential.csv`` are written.
    n_jobs : int, optional
        The number of threads, by default one for each core. Results do not depend on it.
    case, control : str or sequence of str, optional
        The outcome's levels to compare. Several levels on one side are merged. Without `case`,
        every other level is tested against `control`, and named in the column ``level``.
    study, subject : str, optional
        The columns of study and subject ids, or ``"none"``. Required if the metadata shows
        several studies or repeated subjects. Studies are strata of the test.
    adjust : str or sequence of str, optional
        Covariates of the test.
    batch, reference_batch, covariate : optional
        The batch column, whose levels are strata within studies, and a batch correction's
        reference level and preserved columns.
    subset : mapping, optional
        Levels by column: the samples to test, selected after normalization.
    taxonomy, sum_by : optional
        A file of lineages, and the rank at which taxa are summed after normalization.
    seed : int, default 0
        For methods that draw at random.
    plugins : sequence of path, optional
        Python files that define methods or tests.
    **options
        The command's table options, such as `where` and `min_depth`.

    Returns
    -------
    DataFrame
        One row for each tested taxon, the most significant first, with the command's columns.
        ``attrs["remarks"]`` holds the lines that the command prints after the table.
    """
    if not 0 <= fdr <= 1:
        raise InputError(f"`fdr` must be between 0 and 1, not {fdr}.")
    if report is not None:
        _check_report_directory(Path(report))
    options.update(outcome=outcome, min_prevalence=min_prevalence)
    with use_threads(n_jobs):
        dataset, settings = load_input(counts, metadata, options)
        pipeline, taxon_test = _select_analysis(method, test)
        if isinstance(taxon_test, ThinnedLinearModelTest) and not dataset.table.is_integer:
            # Before `sum_by`, which would hide each sample's detection limit.
            log_notice("The values are not counts: each sample's smallest is read as one count.")
            table = dataset.table.with_values(convert_to_counts(dataset.table.matrix))
            dataset = replace(dataset, table=table)
        contrasts = [
            run_contrast(dataset, pipeline, taxon_test, fdr, contrast_options)
            for contrast_options in list_contrasts(dataset, settings)
        ]
    frame = pd.concat([contrast.table for contrast in contrasts], ignore_index=True)
    if len(contrasts) > 1:
        frame.insert(1, "level", [c.outcome.levels[1] for c in contrasts for _ in c.table.index])
    frame.attrs["remarks"] = [line for c in contrasts for line in text.format_remarks(c)]
    if report is not None:
        from normbench.report.hypothesis_page import write_report

        path = write_report(contrasts, Path(report) / _REPORT_PAGE, _REPORT_TABLE)
        write_frame(frame, path.with_name(_REPORT_TABLE))
        frame.attrs["remarks"].append(f"Report: {path}")
    return frame


def test_association(
    counts: Any,
    metadata: Any = None,
    *,
    outcome: str,
    method: Any,
    distance: str = "euclidean",
    permutations: int = 999,
    min_prevalence: float = 0.0,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Test the whole community by PERMANOVA and MiRKAT, as ``normbench test association`` does.

    Parameters
    ----------
    counts, metadata, outcome, method, min_prevalence, n_jobs, **options
        As for `test_differential`.
    distance : {"euclidean", "bray", "manhattan"}, default "euclidean"
        The distance between normalized samples.
    permutations : int, default 999
        The number of permutations of the samples.

    Returns
    -------
    DataFrame
        The rows ``permanova`` and ``mirkat``, with the columns ``test``, ``statistic``, ``r2`` and
        ``p_value``. ``attrs["remarks"]`` holds the lines that the command prints after the table.
    """
    if permutations < 1:
        raise InputError(f"`permutations` must be at least 1, not {permutations}.")
    options.update(outcome=outcome, min_prevalence=min_prevalence)
    with use_threads(n_jobs):
        dataset, settings = load_input(counts, metadata, options)
        pipeline = to_pipeline(method)
        if find_metric(distance) == "bray" and pipeline.gives == "log":
            raise InputError(
                f"the Bray-Curtis distance is for abundances, and {pipeline.label} gives "
                "logarithms, which can be negative.\nUse `distance=euclidean` or manhattan."
            )
        selection, design = plan_test(dataset, settings, directed=False)
        check_distance_memory(dataset.table.name, len(design.outcome))
        data = prepare_input(dataset, selection, design, pipeline, settings)
        distances = compute_distances(
            design.average_samples(data.take_tested(data.normalized)), distance
        )
        centred, level_count = centre_distances(distances), len(data.outcome.levels)
        term = design.outcome.astype(str) if level_count else design.outcome
        rng = make_generator(settings.seed, "permanova")
        terms = replace(design, pairs=None).build_matrix()[:, 2:]
        permanova = run_permanova(centred, term, permutations, rng, design.blocks, terms)
        mirkat = _run_mirkat(centred, distance, design, level_count, permutations, settings.seed)
    frame = pd.DataFrame(
        {
            "test": ["permanova", "mirkat"],
            "statistic": [permanova.statistic, mirkat.statistic],
            "r2": [permanova.r2, np.nan],
            "p_value": [permanova.p_value, mirkat.p_value],
        }
    )
    frame.attrs["remarks"] = [text.format_variable(v, data.outcome, design) for v in data.variables]
    return frame


# pytest collects by name, also from a user's `from normbench import test_differential`.
test_differential.__test__ = test_association.__test__ = False  # type: ignore[attr-defined]


def write_frame(frame: pd.DataFrame, path: Path | None) -> None:
    io.write_records(list(frame), frame.to_numpy(dtype=object).tolist(), path)


def _check_report_directory(directory: Path) -> None:
    """An earlier report of this command has both files, and may be replaced."""
    existing = [name for name in (_REPORT_PAGE, _REPORT_TABLE) if (directory / name).exists()]
    if len(existing) == 1:
        raise InputError(
            f"{directory / existing[0]} is not from an earlier `report` of this command, and "
            "would be lost. Choose another directory."
        )
    io.check_output(directory / _REPORT_TABLE, records=True)


def _run_mirkat(
    centred: Floats, distance: str, design: Design, level_count: int, permutations: int, seed: int
) -> MirkatResult:
    """Overwrites `centred`."""
    if level_count > 2:
        log_notice("MiRKAT takes a continuous outcome or two groups: see `case` and `control`.")
        return MirkatResult(np.nan, np.nan)
    kernel = make_kernel(centred, is_euclidean=find_metric(distance) == "euclidean")
    y, blocks = design.outcome, design.blocks
    binary = level_count == 2 and blocks is None
    if blocks is None and not (binary and len(y) < _MIN_ANALYTIC_SAMPLES):
        return run_mirkat(kernel, y, design.covariates, binary)
    rng = make_generator(seed, "mirkat")
    return run_permutation_mirkat(kernel, y, permutations, rng, design.covariates, binary, blocks)


def _select_analysis(method: Any, test: str | TaxonTest | None) -> tuple[MethodPipeline, TaxonTest]:
    pipeline = to_pipeline(method or "none")
    taxon_test = find_test(test or ("lm" if method else "thinned_lm"))
    if taxon_test.takes == "counts" and pipeline.label != "none":
        raise InputError(f"{taxon_test.name} normalizes the counts by itself: omit `method`.")
    if taxon_test.takes != "counts" and not method:
        raise InputError(
            f"{taxon_test.name} tests normalized values: pass, for example, `method=clr`."
        )
    return pipeline, taxon_test
