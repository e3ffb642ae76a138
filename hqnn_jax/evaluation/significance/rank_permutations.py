"""The distribution of Friedman's statistic when each dataset's ranks are shuffled among the models."""

import itertools
import math

import numpy as np

N_SHUFFLES = 9_999
LEAST_SAMPLED_P = 1 / (N_SHUFFLES + 1)
# Counting stops where it would take longer than sampling.
_MOST_COUNTED_SUMS = 300_000


def permutation_p_value(ranks: np.ndarray, rank_sums: np.ndarray) -> float:
    """The chance that shuffling each row of `ranks` spreads the columns' sums as widely as `rank_sums`."""
    n, k = ranks.shape
    # Doubled and centred, ranks are whole numbers, so equal spreads compare as equal.
    observed = np.sum((np.rint(2 * rank_sums) - n * (k + 1)) ** 2)
    rows = np.sort(np.rint(2 * ranks).astype(np.int64) - (k + 1), axis=1)
    # In one order, so that the draws owe nothing to the table's. A row that ties throughout adds nothing.
    rows = rows[np.lexsort(rows.T)]
    rows = rows[rows.any(axis=1)]
    if not observed or not len(rows):
        return 1.0
    if counted := _every_shuffle(rows):
        sums, chances = counted
        return min(1.0, float(chances[np.sum(sums**2, axis=1) >= observed].sum()))
    # The table itself counts as one shuffle, which keeps the level (Phipson and Smyth 2010).
    as_wide = np.count_nonzero(np.sum(_sampled_shuffles(rows) ** 2, axis=1) >= observed)
    return (1 + int(as_wide)) / (N_SHUFFLES + 1)


def _every_shuffle(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each possible set of column sums and its chance, or None if there are too many.

    The models are interchangeable, so sums are kept sorted, and the first row needs no shuffling.
    """
    sums, chances, work = rows[:1], np.ones(1), 0
    k = rows.shape[1]
    for row in rows[1:]:
        work += len(sums) * math.factorial(k)
        if work > _MOST_COUNTED_SUMS:
            return None
        orders = np.array(list(itertools.permutations(row.tolist())))
        grown = np.sort((sums[:, None] + orders).reshape(-1, k), axis=1)
        order = np.lexsort(grown.T)
        grown, shares = grown[order], np.repeat(chances / len(orders), len(orders))[order]
        starts = np.flatnonzero(np.r_[True, np.diff(grown, axis=0).any(axis=1)])
        sums, chances = grown[starts], np.add.reduceat(shares, starts)
    return sums, chances


def _sampled_shuffles(rows: np.ndarray) -> np.ndarray:
    rng, sums = np.random.default_rng(0), np.zeros((N_SHUFFLES, rows.shape[1]))
    for row in rows:
        sums += rng.permuted(np.tile(row, (N_SHUFFLES, 1)), axis=1)
    return sums
