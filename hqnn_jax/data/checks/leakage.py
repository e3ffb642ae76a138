"""How well each column predicts the label on its own."""

import numpy as np
import pandas as pd

from hqnn_jax.data.dataset import Dataset

# The best honest column among the public tables in the tests reaches 0.93.
NEAR_PERFECT = 0.95
NEAR_PERFECT_CORRELATION = 0.99
_MOST_ROWS = 20_000  # of each class: enough for three digits, and it bounds the sorting
_FEWEST_ROWS = 5  # with fewer in a class, some column separates it by luck


def single_column_scores(dataset: Dataset) -> dict[str, float]:
    """Each column's balanced accuracy under a one-column rule, or its rank correlation for regression."""
    regression = dataset.task == "regression"
    strata = (
        np.zeros(dataset.n_samples, dtype=int) if regression else np.unique(dataset.y, return_inverse=True)[1]
    )
    sizes = np.bincount(strata)
    if sizes.min() < _FEWEST_ROWS or (len(sizes) < 2 and not regression):
        return {}
    rows = np.flatnonzero(np.random.default_rng(0).random(len(strata)) < _MOST_ROWS / sizes[strata])
    y = pd.Series(dataset.y[rows]).rank().to_numpy() if regression else strata[rows]
    scores = {}
    for name, column in dataset.X.items():
        numeric = not isinstance(column.dtype, pd.CategoricalDtype)
        values = (column if numeric else column.cat.codes).to_numpy()[rows]
        if regression:
            scores[name] = _rank_correlation(values, y) if numeric else 0.0
        else:
            scores[name] = _balanced_accuracy(np.unique(values, return_inverse=True)[1], y, ordered=numeric)
    return scores


def _balanced_accuracy(levels: np.ndarray, y: np.ndarray, *, ordered: bool) -> float:
    """The better of a lookup table over the column's values and, for two classes, a threshold on them."""
    sizes = np.bincount(y)
    n_levels = levels.max() + 1
    if n_levels * len(sizes) > 10_000_000:
        return 0.0
    counts = np.bincount(levels * len(sizes) + y, minlength=n_levels * len(sizes)).reshape(n_levels, -1)
    shares = counts / sizes
    # A value that occurs once predicts nothing, or an ID would score perfectly.
    winners = shares.argmax(axis=1)
    hits = counts[np.arange(n_levels), winners]
    lookup = float(np.sum(np.where(hits > 1, hits, 0) / sizes[winners]) / len(sizes))
    if 4 * n_levels > len(y):
        lookup = 0.0
    if not ordered or len(sizes) > 2:
        return lookup
    return max(lookup, 0.5 + float(np.abs(np.cumsum(shares[:, 1] - shares[:, 0])).max()) / 2)


def _rank_correlation(values: np.ndarray, y_ranks: np.ndarray) -> float:
    present = ~np.isnan(values)
    if present.mean() < 0.5 or np.ptp(values[present]) == 0 or np.ptp(y_ranks[present]) == 0:
        return 0.0
    return abs(float(np.corrcoef(pd.Series(values[present]).rank(), y_ranks[present])[0, 1]))
