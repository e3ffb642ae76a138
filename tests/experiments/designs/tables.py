"""Small tables, and records of chosen scores, for the tests of rankings."""

import numpy as np

from hqnn_jax.data import Split
from hqnn_jax.experiments import FitKey, FitRecord, Record
from hqnn_jax.findings import Report
from hqnn_jax.records.record import DatasetRecord


def blobs(counts=(90, 30), shift=1.5, seed=0):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(seed).normal(size=(len(y), 3))
    return X + shift * np.eye(3)[y] * (y > 0)[:, None], y


def line(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 100 + X @ [8.0, -4.0, 0.0] + rng.normal(size=n_rows)


def record_of_errors(errors, validation_errors=None, unit=1.0):
    """A regression record in which each condition has these absolute errors by fold. NaN is a failed fit."""
    n_folds = len(next(iter(errors.values())))
    # A guess errs by two units.
    y, parts = 4 * unit * np.arange(2 * n_folds), np.arange(2 * n_folds).reshape(n_folds, 2)
    splits = [
        Split(np.delete(parts, [i, i - 1], axis=0).ravel(), parts[i - 1], parts[i]) for i in range(n_folds)
    ]
    fits = {}
    for name, by_fold in errors.items():
        for i, (split, error) in enumerate(zip(splits, by_fold, strict=True)):
            validation = y[split.validation] + (validation_errors or errors)[name][i]
            fit = FitRecord("ok", 0, test_logits=y[split.test] + error, validation_logits=validation)
            fits[FitKey("data", name, i)] = FitRecord("error", 0, "it broke") if np.isnan(error) else fit
    data = DatasetRecord("regression", (), 1, "", "", None, Report(), y, splits, [[]] * n_folds)
    settings = {"conditions": {key: {"arguments": {}} for key in errors}, "n_seeds": 1, "seed": 0}
    return Record(settings, {"data": data}, tuple(errors), 1, {}, {}, {}, fits)
