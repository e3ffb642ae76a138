"""The bootstrap of mean MCC for fits that were all scored on the same test rows."""

import numpy as np
import pandas as pd

from hqnn_jax.evaluation.metrics import count_formula

N_RESAMPLES = 2000


def resampled_mcc(y: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """(resamples, fits): the MCC of each column of `labels` on the same draws of rows within each class.

    A row matters only by its class and by which fits flag it, so the count of each such kind is drawn.
    That has the distribution of drawing rows, and costs one pass over them.
    """
    random, mcc = np.random.default_rng(seed), count_formula("mcc")
    assert mcc is not None
    flagged, sizes = [], []
    for rows in (labels[y == 1], labels[y == 0]):
        kinds = pd.DataFrame(rows).value_counts(sort=False).sort_index()
        flags, shares = kinds.index.to_frame().to_numpy(np.float64), kinds.to_numpy() / len(rows)
        flagged.append(np.array([random.multinomial(len(rows), shares) @ flags for _ in range(N_RESAMPLES)]))
        sizes.append(float(len(rows)))
    return mcc(*flagged, *sizes)


def percentile_interval(resamples: np.ndarray, alpha: float) -> list[float]:
    """The central 1 − alpha of the resamples."""
    return [float(end) for end in np.quantile(resamples, [alpha / 2, 1 - alpha / 2])]
