"""Stratified folds that keep groups whole.

The rule is that of scikit-learn's `StratifiedGroupKFold`: largest groups first, each to the fold that it
unbalances least. That class loops over the groups, which takes minutes where nearly every row is its own
group, as when duplicates are kept together. Here all groups with equal class counts are dealt in one step.
"""

import numpy as np
import pandas as pd


def deal_groups(groups: np.ndarray, y: np.ndarray, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    """The fold of each row."""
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
    return random.permutation(n_folds)[fold_of_group][groups]


def most_typical_fold(folds: np.ndarray, y: np.ndarray, n_folds: int) -> int:
    """The fold nearest to a fair share of every class; one filled by a huge group validates poorly."""
    counts = _class_counts(folds, y, n_folds)
    unfairness = np.abs(counts / np.maximum(counts.sum(axis=0), 1) - 1 / n_folds).sum(axis=1)
    return int(np.lexsort([unfairness, (counts == 0).sum(axis=1)])[0])


def _class_counts(parts: np.ndarray, y: np.ndarray, n_parts: int) -> np.ndarray:
    n_classes = y.max() + 1
    return np.bincount(parts * n_classes + y, minlength=n_parts * n_classes).reshape(n_parts, n_classes)
