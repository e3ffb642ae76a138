"""What every scikit-learn estimator of this package makes of X and y."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import column_or_1d, validate_data

from hqnn_jax.data.columns.cells import MISSING, Notation
from hqnn_jax.data.columns.names import category_key, folded, listed
from hqnn_jax.data.columns.table import pooled_columns, table_of
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.inspection import all_findings
from hqnn_jax.data.roles import settle_roles, with_copies
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding, Report


def taking_any_table(tags: Tags) -> Tags:
    """The tags of an estimator whose first step is a `TableEncoder`."""
    tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
    return tags


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A DataFrame stays one, and other text stays text, so that it can be encoded."""
    if isinstance(X, pd.DataFrame):
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    dtype = object if not sparse.issparse(X) and np.asarray(X).dtype.kind in "OU" else np.float64
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(dtype), np.nan)
    options = {"accept_sparse": "csr", "ensure_all_finite": dtype is not object and "allow-nan"}
    return validate_data(estimator, X, reset=reset, dtype=dtype, **options)


def checked_data(estimator: Any, X: Any, y: Any, dtype: Any = None) -> tuple[Any, np.ndarray]:
    """The rows and the target that `fit` was given."""
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise InputError("y has masked values; leave out the rows that have no label.")
    X = checked_rows(estimator, X, reset=True)
    y = column_or_1d(check_array(y, dtype=dtype, ensure_2d=False, input_name="y"), warn=True)
    check_consistent_length(X, y)
    return X, y


def estimator_dataset(X: Any, y: np.ndarray, task: str, *, as_is: bool = False) -> Dataset:
    """The rows of `fit` with the roles that a file's would get. Its `notes` hold all findings.

    Each distinct label is a class, as scikit-learn expects. `X` itself keeps the columns that are set aside,
    so give those to `TableEncoder(drop=...)`.
    """
    table = table_of(X)
    classes: tuple[Any, ...] = ()
    typed, notes = table.typed(list(table.cells.columns), Notation(has_options=False), categorical=[])
    notes += pooled_columns(typed)
    if task != "regression":
        labels, y = np.unique(y, return_inverse=True)
        classes = tuple(labels.tolist())
        notes += _doubtful_labels([label for label in classes if isinstance(label, str)])
    dataset = Dataset("X", typed, y, task, classes, "y", notes=Report(notes))
    if not as_is:
        # A run hands over bare arrays, in which a column that the user chose to keep must stay.
        dataset = settle_roles(dataset, has_options=False, finds_labels=hasattr(X, "columns"))
        dataset = with_copies(dataset, None, has_options=False)
    return dataclasses.replace(dataset, notes=all_findings(dataset, has_options=False))


def _doubtful_labels(labels: list[str]) -> Iterator[Finding]:
    """A file's labels would be merged or dropped, but scikit-learn expects a class for each value."""
    keys = Counter(map(category_key, labels))
    doubtful = [label for label in labels if keys[category_key(label)] > 1 or folded(label) in MISSING]
    if doubtful:
        message = f"These labels may be gaps or misspellings, but each is a class: {listed(doubtful)}."
        remedy = "Spell each label one way, and leave out rows that have none."
        yield Finding("DOUBTFUL_LABELS", "warning", message, remedy, doubtful)
