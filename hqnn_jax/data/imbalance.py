"""Counts, weights, resampling and stratified splits, from a vector of labels of any type."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError, check_choice, check_count, unknown_name
from hqnn_jax.findings import Finding, Report

Seed = int | np.random.Generator | None

_SKEWED = 0.65
_SEVERELY_SKEWED = 0.9
_FEW_ROWS = 10


def class_counts(y: ArrayLike) -> dict[Any, int]:
    """The number of rows of each label, in the labels' sorted order.

    >>> class_counts(["ok", "fraud", "ok"])
    {'fraud': 1, 'ok': 2}
    """
    codes, labels = _encode(y)
    return dict(zip(labels, np.bincount(codes).tolist(), strict=True))


def imbalance_ratio(y: ArrayLike) -> float:
    """The rows of the largest class over those of the smallest.

    >>> imbalance_ratio([0] * 9 + [1] * 2)
    4.5
    """
    counts = class_counts(y).values()
    return max(counts) / min(counts)


def class_weights(y: ArrayLike, scheme: str = "balanced") -> dict[Any, float]:
    """A weight per label: "balanced" is n/(K·count), "inverse" is 1/count scaled to mean 1, "none" is 1.

    >>> class_weights([0, 0, 0, 0, 1]), class_weights([0, 0, 0, 1], "inverse")
    ({0: 0.625, 1: 2.5}, {0: 0.5, 1: 1.5})
    """
    codes, labels = _encode(y)
    return dict(zip(labels, _weights(np.bincount(codes), scheme).tolist(), strict=True))


def sample_weights(y: ArrayLike, scheme: str = "balanced") -> np.ndarray:
    """The `class_weights` of each row's class.

    >>> sample_weights([0, 0, 0, 0, 1]).tolist()
    [0.625, 0.625, 0.625, 0.625, 2.5]
    """
    codes, _ = _encode(y)
    return _weights(np.bincount(codes), scheme)[codes]


def _weights(counts: np.ndarray, scheme: str) -> np.ndarray:
    check_choice("weighting scheme", scheme, ("balanced", "inverse", "none"))
    if scheme == "none":
        return np.ones(counts.size)
    balanced = counts.sum() / (counts.size * counts)
    return balanced if scheme == "balanced" else balanced / balanced.mean()


def pos_weight(y: ArrayLike, positive: Any = None) -> float:
    """Negatives over positives, for two classes.

    Unless named, the positive class is 1 among the labels 0 and 1, and otherwise the rarer label.

    >>> pos_weight([0, 0, 0, 1]), pos_weight(["ok", "ok", "fraud"])
    (3.0, 2.0)
    """
    counts = class_counts(y)
    if len(counts) != 2:
        raise InputError(f"pos_weight needs two classes, and y has {len(counts)}; use class_weights instead.")
    if positive is None:
        positive = 1 if set(counts) == {0, 1} else min(counts, key=counts.__getitem__)
    if positive not in counts:
        raise unknown_name("positive label", positive, counts)
    return (sum(counts.values()) - counts[positive]) / counts[positive]


def resample(y: ArrayLike, strategy: str = "oversample", seed: Seed = None, ratio: float = 1.0) -> np.ndarray:
    """Sorted row indices that close the share `ratio` of each gap between class sizes.

    "oversample" keeps every row and repeats rows of the smaller classes, "undersample" drops rows of the
    larger ones, and "none" changes nothing. Resample fit rows only: a copy in the test rows is a leak.

    >>> resample([0, 0, 0, 1], seed=0).tolist()
    [0, 1, 2, 3, 3, 3]
    """
    check_choice("strategy", strategy, ("oversample", "undersample", "none"))
    if not isinstance(ratio, Real) or not 0 <= ratio <= 1:
        raise InputError(f"ratio is the share of the gap to close, from 0 to 1, not {ratio!r}.")
    classes, rng = _rows_by_class(y), _generator(seed)
    sizes = [rows.size for rows in classes]
    kept = []
    for rows in classes:
        goal = {"oversample": max(sizes), "undersample": min(sizes), "none": rows.size}[strategy]
        # Whole copies first, so that no row is repeated twice more than another.
        copies, rest = divmod(round(rows.size + ratio * (goal - rows.size)), rows.size)
        kept += [np.tile(rows, copies), rng.choice(rows, rest, replace=False)]
    return np.sort(np.concatenate(kept))


def stratified_split(
    y: ArrayLike, test_size: float = 0.25, seed: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted (training, test) row indices. A class of two or more rows is on both sides; a lone row trains.

    >>> y = np.array([0] * 20 + [1] * 2)
    >>> train, test = stratified_split(y, test_size=0.1, seed=0)
    >>> y[test].tolist()
    [0, 0, 1]
    """
    if not isinstance(test_size, Real) or not 0 < test_size < 1:
        raise InputError(
            f"test_size is a share of the rows between 0 and 1, such as 0.25, not {test_size!r}."
        )
    classes, rng = _rows_by_class(y), _generator(seed)
    held_out = np.zeros(sum(rows.size for rows in classes), dtype=bool)
    for rows in classes:
        n_test = min(max(round(test_size * rows.size), 1), rows.size - 1)
        held_out[rng.choice(rows, n_test, replace=False)] = True
    if not held_out.any():
        raise InputError("Every class has a single row, so none can be held out; check that y is the label.")
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def stratified_kfold(
    y: ArrayLike, n_folds: int = 5, seed: Seed = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sorted (training, test) row indices per fold. Fold sizes differ by at most one, in each class too.

    >>> [len(test) for _, test in stratified_kfold([0] * 11 + [1] * 6, 5, seed=0)]
    [4, 4, 3, 3, 3]
    """
    check_count("n_folds", n_folds, least=2)
    if finding := _too_few_for_folds(class_counts(y), n_folds):
        raise InputError(f"{finding.message} {finding.remedy}")
    rng = _generator(seed)
    # One deal of cards that carries on from class to class, so the spare rows do not pile up in fold 0.
    deck = np.concatenate([rng.permutation(rows) for rows in _rows_by_class(y)])
    fold = np.empty_like(deck)
    fold[deck] = np.arange(deck.size) % n_folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def imbalance_report(y: ArrayLike, n_folds: int = 5) -> Report:
    """Findings: ONE_CLASS, SKEWED (from 65%), SEVERELY_SKEWED (from 90%), TOO_FEW_FOR_FOLDS, SMALL_CLASS.

    >>> imbalance_report([0] * 96 + [1] * 4).codes
    ('SEVERELY_SKEWED', 'TOO_FEW_FOR_FOLDS', 'SMALL_CLASS')
    """
    check_count("n_folds", n_folds, least=2)
    counts = class_counts(y)
    if len(counts) == 1:
        message = f"Every row has the label {next(iter(counts))!r}, so there is nothing to learn."
        return Report([Finding("ONE_CLASS", "error", message, "Check the target column and any filter.", 1)])
    findings = _skew(counts), _too_few_for_folds(counts, n_folds), _small_class(counts)
    return Report(finding for finding in findings if finding)


def _skew(counts: dict[Any, int]) -> Finding | None:
    label = max(counts, key=counts.__getitem__)
    share = counts[label] / sum(counts.values())
    message = f"Class {label!r} holds {share:.1%} of the rows, so always predicting it is that accurate."
    if share >= _SEVERELY_SKEWED:
        remedy = "Score with MCC or PR AUC, weight or oversample the fit rows, and tune the threshold."
        return Finding("SEVERELY_SKEWED", "warning", message, remedy, share)
    if share >= _SKEWED:
        return Finding("SKEWED", "info", message, "Score with MCC or balanced accuracy instead.", share)
    return None


def _too_few_for_folds(counts: dict[Any, int], n_folds: int) -> Finding | None:
    label = min(counts, key=counts.__getitem__)
    count = counts[label]
    if count >= n_folds:
        return None
    message = f"Class {label!r} has only {_rows(count)}, too few to appear in each of {n_folds} folds."
    remedy = f"Use fewer folds (at most {count}), or collect more rows of it."
    if count == 1:
        remedy = "Even with fewer folds it needs two: collect more rows of it, merge it or drop it."
    return Finding("TOO_FEW_FOR_FOLDS", "error", message, remedy, count)


def _small_class(counts: dict[Any, int]) -> Finding | None:
    label = min(counts, key=counts.__getitem__)
    count = counts[label]
    if count >= _FEW_ROWS:
        return None
    message = f"Class {label!r} has only {_rows(count)}, so one row moves its recall by {1 / count:.0%}."
    others = sum(n < _FEW_ROWS for n in counts.values()) - 1
    if others:
        message += f" In all, {others + 1} classes have under {_FEW_ROWS} rows."
    return Finding("SMALL_CLASS", "warning", message, "Collect more rows, or merge rare classes.", count)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def _generator(seed: Seed) -> np.random.Generator:
    if seed is not None and not isinstance(seed, np.random.Generator):
        check_count("seed", seed, least=0)
    return np.random.default_rng(seed)


def _rows_by_class(y: ArrayLike) -> list[np.ndarray]:
    codes, _ = _encode(y)
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _encode(y: ArrayLike) -> tuple[np.ndarray, list]:
    """Each row's position among the sorted labels, and those labels as plain Python values."""
    # As objects, or NumPy would turn the NaN in a list of strings into a class called "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.size == 0:
        raise InputError("y is empty; pass one label per row.")
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"y has shape {values.shape}; pass one label per row (the argmax of one-hot rows).")
    codes, uniques = pd.factorize(values.ravel(), sort=True)
    missing = np.flatnonzero(codes < 0)
    if missing.size:
        raise InputError(
            f"y is missing (NaN or None) in {_rows(missing.size)}, first in row {missing[0]}; drop such rows."
        )
    labels = [label.item() if isinstance(label, np.generic) else label for label in uniques]
    for label in labels:
        if isinstance(label, float) and not label.is_integer():
            raise InputError(f"y has {label:g}, which is not a class label; bin a continuous target first.")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise InputError("y mixes text and numbers; make the labels all text or all whole numbers.")
    return codes, labels
