"""Which repeated rows are copies of one row, and which are equal by chance.

A copy on both sides of a split makes scores too high. Rows that are equal by chance, as in a table of a few
yes/no columns, will come again in new data, so keeping those together makes scores too low.
"""

import numpy as np
import pandas as pd

_FEW_VALUES = 20
_OFTEN = 10


def identical_rows(X: pd.DataFrame) -> np.ndarray:
    """One number for each row, shared by the rows whose features are all equal."""
    hashes = np.zeros(len(X), dtype=np.uint64)
    for _, column in X.items():
        # Mixing after every column keeps a wide 0/1 table from cancelling itself out.
        hashes = pd.util.hash_array(hashes + np.uint64(1)) ^ numbers_of(column).view(np.uint64)
    return pd.factorize(hashes)[0]


def numbers_of(column: pd.Series) -> np.ndarray:
    """A typed column's numbers, or the codes of its categories with −1 for a gap."""
    values = column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
    return values.to_numpy(dtype=np.float64)


def find_copies(X: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """One number for each row, shared by a row and its copies; None if there are no copies.

    Equal rows are copies if a table of this size should hold less than one such row, to judge by its values.

    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    >>> find_copies(X.iloc[[0, 1, 0, *range(2, 30)]], np.zeros(31))[:4]
    array([0, 1, 0, 2])
    >>> find_copies((X > 0).astype(float), np.zeros(30)) is None
    True
    """
    twins = identical_rows(X)
    _, first, counts = np.unique(twins, return_index=True, return_counts=True)
    if counts.max(initial=0) < 2:
        return None
    copied = (counts > 1) & (_log_chances(X, first, counts) + np.log(len(X)) < 0)
    # A copy has the label of its original. Where frequent rows often do not, they are kinds of cases.
    mixed, frequent = np.bincount(twins, y != y[first][twins]) > 0, counts >= _OFTEN
    if 3 * (frequent & mixed).sum() > frequent.sum():
        copied &= ~frequent
    if not copied.any():
        return None
    return pd.factorize(np.where(copied[twins], twins, -1 - np.arange(len(X))))[0]


def _log_chances(X: pd.DataFrame, first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, the logarithm of the product of its values' shares."""
    columns = [pd.factorize(numbers_of(column)[first], use_na_sentinel=False) for _, column in X.items()]
    chances, kinds = np.zeros(len(first)), np.zeros(len(first), np.int64)
    for codes, values in sorted(columns, key=lambda column: len(column[1])):
        rows = np.bincount(codes, counts)[codes]
        if len(values) <= _FEW_VALUES:
            # A column that follows from the earlier ones, as a sum does, makes no row less likely.
            finer = pd.factorize(kinds * len(values) + codes)[0]
            if finer.max() == kinds.max():
                continue
            kinds = finer
        elif np.nansum(values % 1) > 0:
            rows -= counts  # or many copies of a measurement would make it look common
        with np.errstate(divide="ignore"):
            chances += np.log(rows / counts.sum())
    return chances
