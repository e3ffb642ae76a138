"""The checks that every scikit-learn estimator of this package makes of X and y."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import column_or_1d, validate_data

from hqnn_jax.errors import InputError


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
