"""Which axis of a table holds the samples, and which entries of the other are not taxa."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, takewhile

import numpy as np

from normbench.data.metadata import Metadata, fold_level, fold_text, normalize_heading
from normbench.data.numerals import format_number, is_number_like, to_number
from normbench.data.values import compute_maxima, to_dense
from normbench.errors import log_notice
from normbench.io.headings import SAMPLE_ID, TAXON_HEADING
from normbench.io.matrix import Matrix, ReadOptions
from normbench.io.taxa import LINEAGE_ID, UNASSIGNED, is_taxon_id, is_taxon_name

_SAMPLED_COUNT = 500
_MAX_EDGE_WIDTH = 50
_COMMON_VARIABLE = re.compile(r"(host)?(age|bmi|sex|gender|weight|height|ph|days?|timepoint|batch)")
_NUMBERED = re.compile(r"[ _.-][A-Za-z]{0,3}\d+$")
_VARIABLE_FORM = re.compile(r"[a-z]\D*|[A-Z]{2,5}")


@dataclass(frozen=True)
class ReadContext:
    """What a reader knows besides the file."""

    options: ReadOptions
    metadata: Sequence[Metadata] = ()
    sample_ids: Collection[str] = frozenset()
    """Every value of the metadata that may be a sample id."""


def _compute_fraction(ids: Sequence[str], predicate: Callable[[str], object]) -> float:
    sampled = ids[:: 1 + len(ids) // _SAMPLED_COUNT]
    return sum(bool(predicate(name)) for name in sampled) / max(len(sampled), 1)


def has_samples_in_rows(matrix: Matrix, context: ReadContext, has_variables: bool = False) -> bool:
    """Decide from the ids and, if `matrix` has them yet, the values.

    `has_variables` says that there are columns of text other than taxonomy.
    """
    if context.options.samples_in_rows:
        return True
    reason = explain_transposition(matrix, context.sample_ids, has_variables)
    if reason:
        log_notice(f"{matrix.name}: read with samples in rows, because {reason}.")
    return reason is not None


def explain_transposition(
    matrix: Matrix, sample_ids: Collection[str], has_variables: bool = False
) -> str | None:
    """Return the evidence that the rows are samples, if there is any."""
    rows, columns, corner = matrix.rows, matrix.columns, normalize_heading(matrix.corner)
    row_count, column_count = (sum(n.strip() in sample_ids for n in ids) for ids in (rows, columns))
    if column_count >= len(columns) * max(0.5, row_count / len(rows)):
        return None
    if row_count > column_count and row_count >= min(len(rows), len(sample_ids)) / 2:
        return "its rows are the metadata's samples"
    example = next(filter(is_taxon_name, columns), "")
    by_names = f"its columns are named like taxa ({example[:30]!r})"
    if _compute_fraction(columns, is_taxon_id) > 0.5 >= _compute_fraction(rows, is_taxon_id):
        return by_names
    if _compute_fraction(rows, is_taxon_name) > 0.2 or TAXON_HEADING.fullmatch(corner):
        return None
    # Numbered names such as India_1 are samples'.
    latin_fraction = _compute_fraction(
        columns, lambda name: is_taxon_name(name) and not _NUMBERED.search(name)
    )
    is_latin = latin_fraction > max(0.35, 1 / len(columns))
    if is_latin or any(map(LINEAGE_ID.fullmatch, columns)):
        return by_names
    if has_variables and SAMPLE_ID.fullmatch(corner):
        return f"its ids are headed {matrix.corner!r} and it has metadata columns"
    if matrix.has_values and _has_equal_totals(matrix.transpose_axes()):
        return None if _has_equal_totals(matrix) else "its rows have equal sums, unlike its columns"
    return None


def _has_equal_totals(matrix: Matrix) -> bool:
    """Whether the columns are proportions, percentages or rarefied counts."""
    values = matrix.values[:, :_SAMPLED_COUNT]
    totals = values.sum(axis=0)
    is_rarefied = len(totals) >= 4 and totals[0] >= 100 and np.allclose(totals, totals[0])
    if not is_rarefied and _find_composition(matrix) is None:
        return False
    return bool((compute_maxima(values, axis=1) != -compute_maxima(-values, axis=1)).any())


def _find_composition(matrix: Matrix) -> range | None:
    """Find the widest range of rows that sums to 1, or to 100, in every column."""
    values, row_count = matrix.values[:, :200], len(matrix.rows)
    if min(values.shape) < 3:
        return None
    features = Features(matrix.rows)
    edges = []
    for step in (1, -1):
        indices = range(row_count)[::step][:_MAX_EDGE_WIDTH]
        edge = to_dense(values[[0, *takewhile(lambda row: not features.is_taxon(row), indices)]])
        edges.append(edge.cumsum(axis=0) - edge[0])
    totals = values.sum(axis=0) - edges[0][:, None] - edges[1]
    is_unit = np.isclose(totals, 1, rtol=2e-3).all(2) | np.isclose(totals, 100, rtol=2e-3).all(2)
    first, last = min(np.argwhere(is_unit).tolist(), key=sum, default=(row_count, 0))
    return range(first, row_count - last) if 2 * (first + last) <= row_count else None


def extract_variables(matrix: Matrix) -> Matrix:
    """Move the outer rows to the metadata if the rows between them are a whole composition."""
    rows = _find_composition(matrix)
    if rows is None or len(rows) == len(matrix.rows):
        return matrix
    keep = [index in rows for index in range(len(matrix.rows))]
    variables = {
        matrix.rows[index]: [*map(format_number, to_dense(matrix.values[[index]])[0].tolist())]
        for index in range(len(keep))
        if not keep[index]
    }
    matrix = matrix.filter_rows(keep, "metadata beside taxa that sum to 100%")
    return replace(matrix, variables={**matrix.variables, **variables})


def get_series(name: str) -> str | None:
    """
    >>> get_series("S01"), get_series("total")
    ('S#', None)
    """
    series, count = re.subn(r"\d+", "#", name.strip())
    return series if count else None


@dataclass(frozen=True)
class Features:
    """The names on the axis that does not hold the samples: taxa, and perhaps variables."""

    names: Sequence[str]

    @cached_property
    def series(self) -> str | None:
        """The numbered pattern that most names follow, if any."""
        sampled = self.names[:: 1 + len(self.names) // _SAMPLED_COUNT]
        [(series, count)] = Counter(map(get_series, sampled)).most_common(1)
        return series if count > 1 else None

    def is_in_series(self, index: int) -> bool:
        return self.series is not None and get_series(self.names[index]) == self.series

    def is_taxon(self, index: int) -> bool:
        name = self.names[index].strip()
        return self.is_in_series(index) or is_taxon_name(name) or bool(UNASSIGNED.match(name))

    def find_variables(
        self,
        samples: Sequence[str],
        get_cells: Callable[[int], Sequence[str]],
        text_indices: Collection[int],
        context: ReadContext,
        are_columns: bool,
    ) -> dict[int, Sequence[str]]:
        """Return the cells of the features that are sample metadata, by index.

        Taxa form one block, so only text, the features beyond it, the block's edges and the
        metadata's own columns can be variables. `text_indices` are the features that hold words.
        """
        indices = range(len(self.names))
        runs = [
            [*run] for is_text, run in groupby(indices, text_indices.__contains__) if not is_text
        ]
        block = max(runs, key=self._rank_run, default=[]) if len(runs) != 1 else runs[0]
        outer = set(indices).difference(block)
        variables = {index for index in outer if index in text_indices or not self.is_taxon(index)}
        variables.update(self._find_repeated(block, samples, get_cells, context.metadata))
        block = [index for index in block if index not in variables]
        # Tables with taxa in rows have their variables on top, as LEfSe and MaAsLin require.
        for step in (1, -1) if are_columns and block else (1,) if block else ():
            is_variable = self._make_edge_test(block, get_cells, bool(variables), are_columns)
            edge = [*takewhile(is_variable, block[::step])]
            variables.update(edge if len(edge) < len(block) else ())
        return {index: get_cells(index) for index in sorted(variables)}

    def _rank_run(self, run: list[int]) -> tuple[int, int]:
        return sum(map(self.is_taxon, run)), len(run)

    def _make_edge_test(
        self,
        block: list[int],
        get_cells: Callable[[int], Sequence[str]],
        has_variables: bool,
        are_columns: bool,
    ) -> Callable[[int], bool]:
        names = [self.names[index] for index in block]
        has_ids = _compute_fraction(names, LINEAGE_ID.fullmatch) > (0 if are_columns else 0.5) or (
            (are_columns or has_variables) and _compute_fraction(names, is_taxon_id) >= 0.5
        )
        has_latin_names = _compute_fraction(names, is_taxon_name) >= 0.4

        def is_integer(index: int) -> bool:
            return all((to_number(cell) or 0.0).is_integer() for cell in get_cells(index))

        def is_variable(index: int) -> bool:
            name = self.names[index].strip()
            if self.is_taxon(index) or any(o.startswith((f"{name};", f"{name}|")) for o in names):
                return False
            if has_ids or _COMMON_VARIABLE.fullmatch(normalize_heading(name)):
                return True
            if (
                has_latin_names
                and (are_columns or has_variables)
                and _VARIABLE_FORM.fullmatch(name)
            ):
                return True
            if not has_variables:
                return False
            if not all(map(is_number_like, get_cells(index))):
                return True
            others = [other for other in block[:: 1 + len(block) // 10] if other != index]
            return not is_integer(index) and sum(map(is_integer, others)) >= 0.7 * len(others) > 2

        return is_variable

    def _find_repeated(
        self,
        block: list[int],
        samples: Sequence[str],
        get_cells: Callable[[int], Sequence[str]],
        metadata: Sequence[Metadata],
    ) -> list[int]:
        """Find the features that a metadata column of the same name repeats, in any coding."""
        columns = {fold_text(name): (part, name) for part in metadata for name in part.columns}
        named = [index for index in block if columns and fold_text(self.names[index]) in columns]
        if len(named) == len(block):  # the table was passed as its own metadata
            return []
        repeated = []
        for index in named:
            if self.is_taxon(index):
                continue
            part, column = columns[fold_text(self.names[index])]
            listed = part.align_ids(samples, log=False).get_cells(column, samples)
            cells = zip(get_cells(index), listed, strict=True)
            pairs = {(fold_level(own), fold_level(other)) for own, other in cells if other.strip()}
            if pairs and len(pairs) == len(dict(pairs)) == len({other for _, other in pairs}):
                repeated.append(index)
        return repeated
