"""One step of a pipeline: a method, with the validation of its input and output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from normbench.data.memory import check_dense_memory
from normbench.data.table import Table
from normbench.data.values import find_cell, is_sparse, take_columns, to_dense
from normbench.errors import NormbenchError, NotApplicable, log_notice
from normbench.formatting import format_names
from normbench.pipeline.base import Method, Output
from normbench.pipeline.data import MethodInput, Normalized, Scale

# Non-integer values with a total up to this are proportions or percentages, rounding included.
_MAX_RELATIVE_TOTAL = 101


@dataclass(frozen=True)
class Step:
    """A method in a pipeline. Each of its three operations returns the next step's input."""

    method: Method
    gives: Scale
    implied: bool = False
    """Added as another method's preparation, so its factors are not the pipeline's."""

    def normalize(self, data: MethodInput) -> MethodInput:
        data = self.validate_input(data)
        output = self.call_method(self.method.normalize, data.with_all_taxa_known())
        return self.wrap_output(output, data)

    def fit_transform(self, data: MethodInput) -> tuple[Any, MethodInput]:
        data = self.validate_input(data)
        model, output = self.call_method(self.method.fit_transform, data)
        return model, self.wrap_output(output, data)

    def transform(self, data: MethodInput, model: Any) -> MethodInput:
        data = self.validate_input(data)
        return self.wrap_output(self.call_method(self.method.transform, data, model), data)

    def validate_input(self, data: MethodInput) -> MethodInput:
        """Return the rows that the method sees, or refuse values that it cannot take."""
        if data.scale == "counts" and not self.method.keeps_empty_samples:
            if not data.totals.all():
                Table(data.matrix, data.taxa, data.samples, data.name).require_reads()
            _require_counts(self.method, data)
        if self.method.needs_batch and (single := data.batches.sizes == 1).any():
            log_notice(
                f"{self.method.name} cannot separate a sample from its batch effect in a batch of "
                f"one: {format_names(compress(data.batches.names, single))}."
            )
        data = data if self.method.sees_new_taxa else data.drop_new_taxa()
        if self.method.keeps_sparse or not is_sparse(data.matrix):
            return data
        check_dense_memory(data.name, data.matrix, self.method.name)
        return replace(data, matrix=to_dense(data.matrix))

    def call_method(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (NormbenchError, MemoryError):
            raise
        except Exception as error:
            reason = f"{self.method.name} failed: {type(error).__name__}: {error}"
            raise NormbenchError(reason) from error

    def wrap_output(self, output: Output, data: MethodInput) -> MethodInput:
        values = output.table.matrix if isinstance(output, Normalized) else output
        if np.shape(values) not in (data.matrix.shape, (data.known_count, len(data.samples))):
            raise NormbenchError(
                f"{self.method.name} gave values of shape {np.shape(values)} for "
                f"{len(data.taxa)} taxa and {len(data.samples)} samples."
            )
        if isinstance(output, Normalized) and not self.implied:
            data = replace(data, scaling=output)
        return data.with_values(values, self.gives)


def check_step_memory(steps: Sequence[Step], data: MethodInput) -> None:
    """Refuse a sparse table, before any step runs, if one needs more memory than is available."""
    for step in steps:
        if not (step.method.keeps_sparse or step.implied):
            check_dense_memory(data.name, data.matrix, step.method.name)


def _require_counts(method: Method, data: MethodInput) -> None:
    if method.needs_counts == "no":
        return
    needs_integers = method.needs_counts == "whole"
    suspects = np.flatnonzero(needs_integers | (data.totals <= _MAX_RELATIVE_TOTAL))
    values = data.matrix if needs_integers else take_columns(data.matrix, suspects)
    if cell := find_cell(values, lambda stored: stored != np.floor(stored)):
        row, column, value = cell
        expected = "integer counts" if needs_integers else "read counts, not relative abundances"
        raise NotApplicable(
            f"{method.name} needs {expected}, and {data.name} has {value:.10g} for "
            f"{data.taxa[row]!r} in sample {data.samples[suspects[column]]!r}."
        )
