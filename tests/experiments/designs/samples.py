"""Small synthetic tables for the studies."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hqnn_jax.experiments import FitRecord


def card_table(n_rows=600, seed=0):
    """Shaped like the credit-card file: Time, features, and a rare Class that two of them reveal."""
    random = np.random.default_rng(seed)
    y = (np.arange(n_rows) % 10 == 0).astype(int)
    X = random.normal(size=(n_rows, 4)) + np.outer(y, [2.5, -2.5, 0, 0])
    table = pd.DataFrame(X.round(4), columns=["V1", "V2", "V3", "Amount"])
    table.insert(0, "Time", np.arange(n_rows) // 2)
    return table.assign(Class=y)


def wide_table(n_rows=300, seed=0):
    """One column holds the label. Six share a factor that does not, and lead PCA astray."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    factors = random.normal(size=(n_rows, 2)).repeat(3, axis=1)
    signal = random.normal(size=n_rows) + 3 * y
    return np.column_stack([factors + 0.1 * random.normal(size=factors.shape), signal]), y


def with_failure(record, condition):
    """The record in which the first fit of `condition` diverged."""
    key = next(key for key in record.fits if key.condition == condition)
    return replace(record, fits={**record.fits, key: FitRecord("diverged", 0, "training diverged")})
