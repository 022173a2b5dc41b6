"""False discovery rate and sensitivity of per-taxon tests, with or without a normalization."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from typing import Any, Literal

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import InputError, NotApplicable, collect_notices
from normbench.pipeline import MethodPipeline, expand_methods, parse_method, split_methods
from normbench.pipeline.candidate import RAW_COUNTS, Candidate
from normbench.scenarios.base import Value
from normbench.scenarios.compositional.generator import SimulatedDataset
from normbench.scenarios.implanted import ImplantedDataset, build_design
from normbench.settings import AnyCase, Settings
from normbench.stats.design import Design, make_design
from normbench.stats.taxon_test import TaxonResults, TaxonTest, find_test, list_test_names
from normbench.tasks.base import CellResult, Metric, Task, capture_errors
from normbench.tasks.candidates import split_label
from normbench.tasks.compositional import get_scored_values, normalize_dataset

LEVEL = 0.1
DEFAULT_CANDIDATES = (
    *("thinned_lm", "linda", "rdb", "ancom", "ancombc", "edger"),
    *(
        f"{name}@{test}"
        for name in ("tss", "clr", "rsim", "tmm", "css")
        for test in ("lm", "wilcoxon")
    ),
)
_LEVELS = tuple(percent / 100 for percent in range(1, 11))

Data = SimulatedDataset | ImplantedDataset | None
Columns = dict[str, list[Value]]


class DifferentialSettings(Settings):
    test: AnyCase[Literal["auto", "lm", "welch", "wilcoxon", "pearson", "spearman"]] = "auto"
    """The test of the candidates that name none."""


class _RawCounts(MethodPipeline):
    """The method `none`, which a run records with the citation of the test that follows it."""

    def __init__(self, test: TaxonTest) -> None:
        super().__init__(parse_method("none").methods)
        self.test = test

    @property
    def family(self) -> str:
        return RAW_COUNTS

    @property
    def citations(self) -> list[str]:
        return [self.test.citation] if self.test.citation else []


class CountCandidate(Candidate):
    """A test of raw counts, which its name alone labels."""

    @property
    def label(self) -> str:
        assert self.estimator is not None
        return self.estimator.name


@dataclass(frozen=True)
class _TestInput:
    """One method's output, which all tests that follow that method share."""

    values: Floats
    design: Design
    tested: Mask

    def run_test(self, test: TaxonTest) -> TaxonResults:
        return test.run(self.values, self.design, None if self.tested.all() else self.tested)


class DifferentialTask(Task[DifferentialSettings, Data]):
    """A discovery is a taxon that a test rejects at the FDR level 0.1.

    `fdr` is the proportion of the discoveries that are false (0 without any). `sensitivity` and
    `called` are the proportions of the differential taxa, and of all taxa, that are discovered.
    """

    settings_type = DifferentialSettings
    metrics = (
        Metric("fdr", "lower", nominal=LEVEL),
        Metric("sensitivity", "higher", guard="fdr"),
        Metric("called", "unranked"),
    )

    def expand_candidates(self, items: Sequence[Any]) -> list[Candidate]:
        """Read METHOD, METHOD@TEST, a test of counts, and `tests` for the default candidates."""
        candidates = (candidate for item in items for candidate in _expand_item(item))
        return list({candidate.label: candidate for candidate in candidates}.values())

    def get_details(self) -> Mapping[str, Any]:
        return self.settings.model_dump()

    def score(self, data: Data, candidates: Sequence[Candidate]) -> Mapping[str, list[CellResult]]:
        notices = data.notices if isinstance(data, SimulatedDataset) else ()
        cells = {candidate.label: CellResult({}, notices=[*notices]) for candidate in candidates}
        ordered = sorted(candidates, key=lambda candidate: candidate.method.label)
        for method, group in groupby(ordered, lambda candidate: candidate.method) if data else ():
            members = list(group)
            with capture_errors(*(cells[candidate.label] for candidate in members)):
                test_input = _prepare_input(data, method)
                for candidate in members:
                    with capture_errors(cells[candidate.label]):
                        self._fill_cell(cells[candidate.label], data, candidate, test_input)
        if isinstance(data, ImplantedDataset) and data.iteration > 1:
            for cell in cells.values():  # they name samples of each random table: too many to read
                cell.notices = []
        return {label: [cell] for label, cell in cells.items()}

    def _select_test(self, data: Data, candidate: Candidate) -> TaxonTest:
        if isinstance(candidate.estimator, TaxonTest):
            return candidate.estimator
        if self.settings.test != "auto":
            return find_test(self.settings.test)
        if isinstance(data, SimulatedDataset):
            return find_test("pearson" if data.continuous else "welch")
        return find_test("lm")

    def _fill_cell(
        self, cell: CellResult, data: Data, candidate: Candidate, test_input: _TestInput
    ) -> None:
        assert data is not None
        test = self._select_test(data, candidate)
        results = test_input.run_test(test)
        significant = _expand_rows(results.find_discoveries(LEVEL), test_input.tested)
        cell.values["called"] = float(significant.mean())
        if data.differential is None:
            assert isinstance(data, ImplantedDataset)
            cell.tables["discoveries"] = _count_discoveries(results, [LEVEL])
            if replication := _measure_replication(data, test, test_input.values):
                cell.tables["replication"] = replication
            return
        false_count = (significant & ~data.differential).sum()
        cell.values["fdr"] = float(false_count / max(significant.sum(), 1))
        if data.has_targets if isinstance(data, ImplantedDataset) else data.differential.any():
            cell.values["sensitivity"] = float(significant[data.differential].mean())
        if isinstance(data, SimulatedDataset) and data.iteration == 1:
            counts = _count_discoveries(results, _LEVELS)
            called = [int(count) / len(significant) for count in counts["discoveries"]]
            cell.tables["calls"] = {"level": [*_LEVELS], "called": [*called]}
            if candidate.estimator is not None:
                cell.tables["discoveries"] = counts


def _expand_item(item: Any) -> Iterator[Candidate]:
    """Python callers may also give a `TaxonTest`, or a (method, test) pair."""
    if isinstance(item, str):
        for text in split_methods(item) or [item]:
            if text.casefold() == "tests":
                yield from _expand_item(",".join(DEFAULT_CANDIDATES))
            elif text.casefold() in list_test_names():
                yield from _build_candidates(None, text)
            else:
                yield from _build_candidates(*split_label(text))
    elif isinstance(item, Mapping) and isinstance(item.get("name"), str):
        method, test = split_label(item["name"])
        yield from _build_candidates({**item, "name": method}, test)
    elif isinstance(item, tuple):
        yield from _build_candidates(*item)
    else:
        yield from _build_candidates(
            *((None, item) if isinstance(item, TaxonTest) else (item, None))
        )


def _build_candidates(method: Any, name: str | TaxonTest | None) -> list[Candidate]:
    test = None if name is None else find_test(name)
    if test is not None and test.takes == "counts":
        if str(method).strip().casefold() != "none":
            raise InputError(f"{test.name} takes raw counts: write it without {method}@.")
        return [CountCandidate(_RawCounts(test), test)]
    if test is not None and method is None:
        raise InputError(f"{test.name} takes a method's output: write METHOD@{test.name}.")
    return [Candidate(pipeline, test) for pipeline in expand_methods([method])]


def _prepare_input(data: Data, method: MethodPipeline) -> _TestInput:
    """Normalize the whole table with a method, which does not see the outcome."""
    assert data is not None
    if isinstance(data, SimulatedDataset):
        result, scored = normalize_dataset(data, method)
        values = get_scored_values(result, scored)
        outcome = data.y[scored] if data.continuous else data.group[scored] - 1
        return _TestInput(values, make_design(outcome), np.ones(len(values), dtype=bool))
    dataset = data.dataset
    with collect_notices():  # the scenario has given the design's
        design = build_design(dataset)
    tested = design.find_prevalent_taxa(dataset.table.values, data.min_prevalence)
    result = method.normalize(replace(dataset, outcome=None), seed=data.seed)
    return _TestInput(result.table.values, design, tested)


def _expand_rows(values: Any, rows: Mask) -> Any:
    """Place `values` at `rows`, with zeros elsewhere."""
    expanded = np.zeros(len(rows), dtype=values.dtype)
    expanded[rows] = values
    return expanded


def _count_discoveries(results: TaxonResults, levels: Sequence[float]) -> Columns:
    return {
        "level": [*levels],
        "discoveries": [int(results.find_discoveries(level).sum()) for level in levels],
        "tested": [int(np.count_nonzero(~np.isnan(results.statistic)))] * len(levels),
    }


def _measure_replication(data: ImplantedDataset, test: TaxonTest, values: Floats) -> Columns:
    """For each ordered pair of studies, compare the discoveries of the first with the second."""
    studies, fits = np.array(data.dataset.study_labels), {}
    for study in np.unique(studies).tolist() if len(set(studies)) > 1 else ():
        dataset = data.dataset.take_samples(studies == study)
        with suppress(NotApplicable), collect_notices():  # as for a study with one class
            design = build_design(dataset)
            tested = design.find_prevalent_taxa(dataset.table.values, data.min_prevalence)
            results = test.run(values[:, studies == study], design, tested)
            signs = _expand_rows(np.sign(np.nan_to_num(results.effect)), tested)
            fits[study] = signs, _expand_rows(results.find_discoveries(LEVEL), tested)
    rows = []
    for (study, (signs, significant)), (other, other_fit) in permutations(fits.items(), 2):
        agreement, other_significant = (
            (signs * other_fit[0])[significant],
            other_fit[1][significant],
        )
        masks = (agreement != 0, agreement > 0, (agreement < 0) & other_significant)
        rows.append((study, other, *(int(mask.sum()) for mask in masks)))
    names = ("study", "other_study", "discoveries", "same_sign", "opposite_significant")
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=False))
