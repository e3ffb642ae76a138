"""SMOTE for the fit rows of one split."""

from typing import Any

import numpy as np

from hqnn_jax.errors import InputError, check_count


def check_oversampling(y: Any, *, k_neighbors: int = 5) -> None:
    """Raise unless every class that `oversample_fold` would grow has enough rows for its neighbour search."""
    check_count("k_neighbors", k_neighbors)
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) < 2:
        raise InputError("Oversampling needs at least two classes among the fit rows.")
    if counts.min() <= k_neighbors and counts.min() < counts.max():
        raise InputError(
            f"The smallest class has only {counts.min()} fit rows, and SMOTE needs {k_neighbors + 1}; "
            "turn oversampling off (--no-oversample) or add rows."
        )


def oversample_fold(X: Any, y: Any, *, seed: int, k_neighbors: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """Grow every class to the size of the largest by SMOTE. The real rows come first, unchanged.

    Give it encoded, scaled fit rows, never validation or test rows. A column with at most two values is a
    category: a synthetic row takes it from the nearer of its two parents, so one-hot groups stay valid.

    >>> X, y = np.arange(40.0).reshape(20, 2), np.array([0] * 14 + [1] * 6)
    >>> np.bincount(oversample_fold(X, y, seed=0)[1])
    array([14, 14])
    """
    from imblearn.over_sampling import SMOTE

    X, y = np.asarray(X), np.asarray(y)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise InputError(f"X must be (rows, features) and y (rows,), but they are {X.shape} and {y.shape}.")
    if X.dtype.kind not in "biuf" or not np.isfinite(X).all():
        raise InputError("SMOTE needs finite numbers; pass the rows through TableEncoder first.")
    check_oversampling(y, k_neighbors=k_neighbors)
    X = X if X.dtype.kind == "f" else X.astype(np.float64)
    classes, codes = np.unique(y, return_inverse=True)
    grown, codes = SMOTE(k_neighbors=k_neighbors, random_state=seed % 2**32).fit_resample(X, codes)

    # A synthetic row has one weight for all its columns, so they all snap to the same parent.
    low, high = X.min(axis=0), X.max(axis=0)
    two_valued = np.flatnonzero(((low == X) | (high == X)).all(axis=0))
    low, high, synthetic = low[two_valued], high[two_valued], grown[len(X) :]
    synthetic[:, two_valued] = np.where(synthetic[:, two_valued] > (low + high) / 2, high, low)
    return grown, classes[codes]
