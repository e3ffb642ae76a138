"""Which categories of a column keep an encoded column of their own."""

import numpy as np
import pandas as pd

from hqnn_jax.findings import Finding

MOST_CATEGORIES = 20


def category_counts(values: pd.Categorical) -> np.ndarray:
    """The number of gaps, and then the rows of each category."""
    return np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1)


def kept_categories(counts: np.ndarray, most: int) -> np.ndarray:
    """Places in `counts`. Past `most`, the last encoded column is left for all the rarest."""
    seen = np.flatnonzero(counts)
    if len(seen) <= most:
        return seen
    return np.sort(seen[np.argsort(-counts[seen], kind="stable")[: most - 1]])


def pooling_notes(name: str, values: pd.Categorical, most: int = MOST_CATEGORIES) -> list[Finding]:
    """A note if any categories are pooled, which is a warning if most rows are."""
    counts = category_counts(values)
    kept = kept_categories(counts, most)
    n_pooled = len(values) - int(counts[kept].sum())
    if not n_pooled:
        return []
    return [
        Finding(
            "CATEGORIES_POOLED",
            "warning" if 2 * n_pooled > len(values) else "info",
            f"Column {name!r} has {np.count_nonzero(counts):,} categories. Models see the {len(kept)} most "
            f"frequent, and all the others ({n_pooled:,} of {len(values):,} rows) as one.",
            "If they matter, replace them by broader categories or by numbers that describe them.",
            name,
        )
    ]


def pooled_columns(X: pd.DataFrame) -> list[Finding]:
    """The notes for all of a typed table's columns."""
    names = [name for name, kind in X.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    return [note for name in names for note in pooling_notes(name, X[name].array)]
