"""Any method or chain as a scikit-learn transformer."""

from collections import Counter
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from normbench.data.dataset import Dataset
from normbench.data.table import Mask, Table
from normbench.data.values import find_cell, is_sparse, reindex_rows, to_sparse, transpose_values
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io import match_taxa
from normbench.io.formats.frame import extract_sparse_values, make_frame, make_sparse_like
from normbench.pipeline.base import Method
from normbench.pipeline.fitted import report_unseen_taxa, restore_order, sort_by_id
from normbench.pipeline.parsing import to_pipeline


class Normalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn a normalization from a training table, as `normbench normalize --reference` does.

    Samples are rows. A DataFrame keeps its labels, and its taxa are matched by name, so a new
    table may have other columns. `y` is ignored. A sample without reads is left out of the fit,
    and its output is NaN, with a notice. A sparse matrix or DataFrame stays sparse under a scaling
    method.

    Parameters
    ----------
    method : str or Method, default "tss"
    reference_batch : str, optional
        The batch that the other training batches are mapped to; by default the largest.
    random_state : int, RandomState or None, default 0
        An integer gives the result of that `--seed`.
    batch_column : str, optional
        The column or index level of `X` with the batch labels. Unlike `batch=` in `fit` and
        `transform`, it reaches `transform` under every scorer of a cross-validation.

    Attributes
    ----------
    support_ : ndarray of bool
        The input columns that the output has: the taxa with reads in training.
    pipeline_ : FittedPipeline
        It holds no sample ids. `pipeline_.holds_profiles` names the methods, such as tmm and
        gmpr, whose models hold the values of training samples.

    Examples
    --------
    >>> Normalizer("tss").fit([[1, 3], [2, 2]]).transform([[4, 1]]).tolist()
    [[0.8, 0.2]]
    """

    def __init__(
        self,
        method: str | Method = "tss",
        reference_batch: str | None = None,
        random_state: Any = 0,
        batch_column: str | None = None,
    ) -> None:
        self.method = method
        self.reference_batch = reference_batch
        self.random_state = random_state
        self.batch_column = batch_column

    def fit(self, X: Any, y: Any = None, batch: Any = None) -> Self:
        """Fit the method. `batch` has one label for each sample; without it `X` is one batch."""
        self.fit_transform(X, batch=batch)
        return self

    def fit_transform(self, X: Any, y: Any = None, batch: Any = None) -> Any:
        """Fit, and return the training output, whose batches are corrected together."""
        pipeline = to_pipeline(self.method)
        validate_data(self, X, skip_check_array=True)
        counts, batch = self._split_batch_column(X, batch, is_required=True)
        train = _to_dataset(counts, batch, "the training table")
        support = train.table.occurrences > 0
        train, has_reads = _drop_empty_samples(train, pipeline.methods[0])
        reference = None if self.reference_batch is None else str(self.reference_batch)
        self.pipeline_, output = pipeline.fit_transform(
            sort_by_id(train), self._get_seed(), reference
        )
        self.support_ = support
        if counts is not X:
            self.support_ = np.insert(support, X.columns.get_loc(self.batch_column), False)
        self.columns_ = X.columns if isinstance(X, pd.DataFrame) else None
        self.taxa_ = train.table.taxa
        self.n_batches_ = 1 if train.batches is None else len(set(train.batches))
        output = restore_order(output, train.table, restore_samples=True)
        return self._wrap_output(X, output.table, has_reads)

    def transform(self, X: Any, batch: Any = None) -> Any:
        """Normalize new samples. A batch method that was fitted on batches needs theirs too."""
        check_is_fitted(self)
        counts, batch = self._split_batch_column(X, batch, is_required=False)
        if batch is None and self.pipeline_.needs_batch and self.n_batches_ > 1:
            raise InputError(
                f"{self.pipeline_.label} was fitted on {self.n_batches_} batches, and transform "
                "got no batch labels. Pass `batch`, or hold them in a column or index level of X "
                "and set `batch_column`, which also works in cross_val_score and GridSearchCV."
            )
        by_name = isinstance(X, pd.DataFrame) and self.columns_ is not None
        if not by_name:
            validate_data(self, X, reset=False, accept_sparse="csc", ensure_all_finite=False)
        new = _to_dataset(counts, batch, "the new table", None if by_name else self.taxa_)
        new, has_reads = _drop_empty_samples(new, self.pipeline_.steps[0].method)
        if not set(new.table.taxa) <= set(self.taxa_):
            new = replace(new, table=match_taxa(new.table, self.taxa_))
        if not set(new.table.taxa) <= set(self.taxa_):
            report_unseen_taxa(new.table, self.pipeline_.taxa)
        output, known = self.pipeline_.transform(new).table, set(self.pipeline_.taxa)
        output = output.reindex_taxa([taxon for taxon in self.taxa_ if taxon in known])
        return self._wrap_output(X, output, has_reads)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the output's columns."""
        return super().get_feature_names_out(input_features)[self.support_]

    def _split_batch_column(self, X: Any, batch: Any, is_required: bool) -> tuple[Any, Any]:
        name = self.batch_column
        if name is None:
            return X, batch
        if not isinstance(X, pd.DataFrame):
            raise InputError(f"`batch_column` is {name!r}, so X must be a DataFrame.")
        if name not in X.columns and name not in X.index.names:
            if is_required:
                raise InputError(f"`batch_column`: X has no column or index level {name!r}.")
            return X, batch
        if batch is not None:
            raise InputError(f"X has the `batch_column` {name!r}, so do not pass `batch` too.")
        if name in X.columns:
            return X.drop(columns=name), X[name]
        return X, X.index.get_level_values(name)

    def _get_seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _wrap_output(self, X: Any, output: Table, has_reads: Mask) -> Any:
        rows = np.where(has_reads, has_reads.cumsum() - 1, -1)
        values = reindex_rows(transpose_values(output.matrix), rows)
        if not has_reads.all():
            markers = np.where(has_reads, 0, np.nan)[:, None]
            ones = np.ones((1, len(output.taxa)))
            values += to_sparse(markers) @ to_sparse(ones) if is_sparse(values) else markers
        if not isinstance(X, pd.DataFrame):
            return make_sparse_like(X, values) if is_sparse(values) else values
        columns = X.columns if self.columns_ is None else self.columns_
        return make_frame(values, X.index, columns[self.support_], copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags


def _to_dataset(X: Any, batch: Any, name: str, taxa: Any = None) -> Dataset:
    values = extract_sparse_values(X) if isinstance(X, pd.DataFrame) else None
    if values is None:
        values = check_array(X, accept_sparse="csc", dtype=np.float64, ensure_all_finite=False).T
        values = to_sparse(values) if is_sparse(values) else np.ascontiguousarray(values)
    columns, index = map(range, values.shape)
    if isinstance(X, pd.DataFrame):
        columns, index = X.columns, X.index
        if isinstance(batch, pd.Series) and not batch.index.equals(X.index):
            batch = batch.reindex(X.index)
    table = Table(values, taxa or tuple(map(str, columns)), tuple(map(str, index)), name)
    _validate_table(table)
    if batch is None:
        return Dataset(table)
    labels = column_or_1d(np.asarray(batch, dtype=object))
    if len(labels) != len(index):
        raise InputError(f"{name}: {len(labels)} batch labels for {len(index)} samples.")
    if (missing := pd.isna(labels)).any():
        samples = format_names(table.take_samples(missing).samples)
        raise InputError(f"{name} has no batch label for {samples}.")
    return Dataset(table, tuple(map(str, labels)))


def _validate_table(table: Table) -> None:
    """The messages start with the words that scikit-learn's checks expect."""
    name = table.name
    if cell := find_cell(table.matrix, lambda values: (values < 0) | ~np.isfinite(values)):
        value, taxon, sample = cell[2], table.taxa[cell[0]], table.samples[cell[1]]
        kind = "Negative values in data" if value < 0 else "NaN or infinity in data"
        raise InputError(f"{kind}: {name} has {value} for taxon {taxon!r} in sample {sample!r}.")
    if repeated := [taxon for taxon, count in Counter(table.taxa).items() if count > 1]:
        raise InputError(f"{name} has several columns named {format_names(repeated)}.")


def _drop_empty_samples(dataset: Dataset, first_method: Method) -> tuple[Dataset, Mask]:
    """scikit-learn requires a transformer to accept a row of zeros."""
    table = dataset.table
    has_reads = (table.totals > 0) | first_method.keeps_empty_samples
    if has_reads.all():
        return dataset, has_reads
    samples = format_names(table.take_samples(~has_reads).samples)
    if not has_reads.any():
        raise InputError(f"{table.name}: no sample has reads: {samples}.")
    log_notice(f"{table.name}: samples without reads cannot be normalized, and are NaN: {samples}.")
    return dataset.take_samples(has_reads), has_reads
