"""Holding validation rows out of the rows that a model may learn from."""

from typing import Any

import numpy as np

from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.imbalance import stratified_split
from hqnn_jax.data.splitting.grouping import deal_groups, most_typical_fold
from hqnn_jax.errors import InputError


def hold_out(
    strata: np.ndarray, share: float, seed: int, groups: Any = None, times: Any = None
) -> np.ndarray:
    """A mask of about `share` of the rows: the latest ones, whole groups, or else a stratified draw."""
    if times is not None:
        if groups is not None:
            raise InputError("The latest rows cannot also keep groups whole; use --time or groups, not both.")
        return times > np.quantile(times, 1 - share, method="lower")
    if groups is not None:
        return hold_out_groups(strata, groups, round(1 / share), np.random.RandomState(seed % 2**32))
    return np.isin(np.arange(len(strata)), stratified_split(strata, share, seed)[1])


def hold_out_groups(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, random: np.random.RandomState
) -> np.ndarray:
    """A mask of whole groups, about one row in `n_folds`."""
    folds = deal_groups(groups, strata, n_folds, random)
    return folds == most_typical_fold(folds, strata, n_folds)


def shuffle_within(strata: np.ndarray, seed: int) -> np.ndarray:
    """A random order of the rows, in which each place keeps its stratum.

    >>> strata = np.array([0, 1, 0, 0, 1])
    >>> strata[shuffle_within(strata, seed=0)]
    array([0, 1, 0, 0, 1])
    """
    order = np.empty(len(strata), int)
    order[np.argsort(strata, kind="stable")] = np.lexsort(
        [np.random.RandomState(seed).rand(len(order)), strata]
    )
    return order


def strata_of(dataset: Dataset) -> np.ndarray:
    """What a split keeps in proportion: the classes. The rows of a regression are all of one kind."""
    return np.zeros(dataset.n_samples, int) if dataset.task == "regression" else dataset.y


def lacking(dataset: Dataset, rows: np.ndarray) -> str | None:
    """What these rows lack to train or score a model, in words; None if nothing."""
    y = dataset.y[rows]
    if len(absent := np.setdiff1d(np.arange(len(dataset.classes)), y)):
        return f"no row of class {dataset.classes[absent[0]]!r}"
    return None if len(y) else "no rows"
