"""Dealing whole groups of rows into folds that each hold their share of every class."""

import numpy as np
import pandas as pd


def deal_groups(groups: np.ndarray, y: np.ndarray, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    """The fold of each row: the largest groups first, each to the fold that it unbalances least.

    That is the rule of scikit-learn's `StratifiedGroupKFold`, whose loop over the groups takes minutes where
    nearly every row is its own group. Here all groups with equal class counts are dealt in one step.
    """
    groups = pd.factorize(groups)[0]
    counts = _class_counts(groups, y, groups.max() + 1)
    totals = np.maximum(counts.sum(axis=0), 1)
    shuffled = random.permutation(len(counts))
    shares = counts[shuffled] / totals
    order = np.lexsort([*shares.T, -shares.max(axis=1)])
    kinds = np.split(order, np.flatnonzero(np.diff(shares[order], axis=0).any(axis=1)) + 1)
    load = np.zeros((n_folds, len(totals)))
    fold_of_group = np.empty(len(counts), dtype=int)
    for members in kinds:
        share = shares[members[0]]
        # What the j-th further group of this kind adds to a fold's sum of squared class shares.
        cost = (load @ share)[:, None] + np.arange(len(members)) * (share @ share)
        cost += 1e-9 * (share @ share) * load.sum(axis=1, keepdims=True)  # ties go to the emptier fold
        folds = np.argsort(cost, axis=None, kind="stable")[: len(members)] // len(members)
        fold_of_group[shuffled[members]] = folds
        load += np.bincount(folds, minlength=n_folds)[:, None] * share
    _fill_folds(fold_of_group, counts, n_folds)
    return random.permutation(n_folds)[fold_of_group][groups]


def _fill_folds(folds: np.ndarray, counts: np.ndarray, n_folds: int) -> None:
    """Move the smallest groups that can be spared into the folds that lack a class."""
    for label in np.argsort(counts.sum(axis=0)):
        for empty in np.setdiff1d(np.arange(n_folds), folds[counts[:, label] > 0]):
            holders = np.stack([np.bincount(folds, has, n_folds) for has in (counts > 0).T], axis=1)
            spare = np.flatnonzero(
                (counts[:, label] > 0) & ((holders[folds] > 1) | (counts == 0)).all(axis=1)
            )
            if len(spare):
                folds[spare[counts[spare].sum(axis=1).argmin()]] = empty


def most_typical_fold(folds: np.ndarray, y: np.ndarray, n_folds: int) -> int:
    """The fold nearest to a fair share of every class; one filled by a huge group validates poorly."""
    counts = _class_counts(folds, y, n_folds)
    unfairness = np.abs(counts / np.maximum(counts.sum(axis=0), 1) - 1 / n_folds).sum(axis=1)
    return int(np.lexsort([unfairness, (counts == 0).sum(axis=1)])[0])


def _class_counts(parts: np.ndarray, y: np.ndarray, n_parts: int) -> np.ndarray:
    n_classes = y.max() + 1
    return np.bincount(parts * n_classes + y, minlength=n_parts * n_classes).reshape(n_parts, n_classes)
