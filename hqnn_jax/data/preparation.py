"""From raw rows to a learner's inputs. All that is learned here is learned from the fit rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from hqnn_jax.errors import InputError, check_count

Part = tuple[np.ndarray, np.ndarray]

SMOTE_NEIGHBOURS = 5


class TargetScale(NamedTuple):
    """A learner's output stands for offset + scale × output, in the target's units."""

    offset: float = 0.0
    scale: float = 1.0

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self == (0, 1) else outputs.astype(np.float64) * self.scale + self.offset


def fit_steps(
    transformers: Iterable[Any], X: Any, y: np.ndarray, *, seed: int, memory: Any = None
) -> tuple[tuple[Any, ...], np.ndarray]:
    """Seeded copies of the transformers, fitted one after the other, and the fit rows after them."""
    steps = tuple(fresh_copy(transformer, seed, memory) for transformer in transformers)
    for step in steps:
        X = step.fit_transform(X, y)
    return steps, _dense(X)


def apply_steps(steps: Sequence[Any], X: Any) -> np.ndarray:
    """Other rows after the fitted `steps`."""
    for step in steps:
        X = step.transform(X)
    return _dense(X)


def prepare_targets(
    fit: Part, validation: Part, *, oversample: bool, scale_target: bool, seed: int
) -> tuple[Part, Part, TargetScale]:
    """After the steps: even out the fit rows' classes by SMOTE, or standardise a regression's target."""
    (fit_x, fit_y), (validation_x, validation_y) = fit, validation
    if oversample:
        return oversample_fold(fit_x, fit_y.astype(int), seed=seed), validation, TargetScale()
    if not scale_target:
        return fit, validation, TargetScale()
    offset, scale = target = TargetScale(float(fit_y.mean()), float(fit_y.std()) or 1.0)
    return (fit_x, (fit_y - offset) / scale), (validation_x, (validation_y - offset) / scale), target


def fresh_copy(estimator: Any, seed: int, memory: Any = None) -> Any:
    """An unfitted copy, in which each `random_state` and `memory` left at None is filled in."""
    copy = clone(estimator, safe=False)
    parameters = copy.get_params() if hasattr(copy, "get_params") else {}
    filling = {"random_state": seed, "memory": memory}
    for name, value in parameters.items():
        owner, _, setting = name.rpartition("__")
        # A pipeline's cache would only hash and hold rows that no other condition asks for.
        is_pipeline = hasattr(parameters[owner] if owner else copy, "steps")
        if value is None and setting in filling and not is_pipeline:
            copy.set_params(**{name: filling[setting]})
    return copy


def _dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def check_oversampling(y: Any, *, k_neighbors: int = SMOTE_NEIGHBOURS) -> None:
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


def oversample_fold(
    X: Any, y: Any, *, seed: int, k_neighbors: int = SMOTE_NEIGHBOURS
) -> tuple[np.ndarray, np.ndarray]:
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
