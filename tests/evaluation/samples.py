"""Seeded predictions for the evaluation tests."""

import numpy as np
from scipy.special import expit, softmax


def binary(seed, n=120, *, prevalence=0.25, decimals=None):
    """Labels of both classes and probabilities. Rounding to `decimals` makes ties."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) < max(1, round(prevalence * n))).astype(int)
    p = expit(rng.normal(size=n) + 1.5 * y - 1)
    return y, p if decimals is None else p.round(decimals)


def multiclass(seed, n=150, k=4):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) ** 2 * k // n**2)
    return y, softmax(rng.normal(size=(n, k)) + 1.5 * np.eye(k)[y], axis=1)


def folds(seed, n=10):
    rng = np.random.default_rng(seed)
    shared = rng.normal(0.6, 0.1, n)
    return shared + rng.normal(0.01, 0.02, n), shared
