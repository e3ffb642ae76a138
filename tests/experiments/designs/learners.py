"""Cheap learners for `decide`. As a script: one run into a folder, killed in its second round."""

import itertools
import os
import signal
import sys

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import hqnn_jax as hq


class NoisyColumn(ClassifierMixin, BaseEstimator):
    """Scores a row by one column, and by the last with a weight that changes with the seed."""

    def __init__(self, column=0, noise=0.5, random_state=None):
        self.column, self.noise, self.random_state = column, noise, random_state

    def fit(self, X, y):
        self.weight_ = self.noise * np.random.default_rng(self.random_state).normal()
        return self

    def decision_function(self, X):
        return X[:, self.column] + self.weight_ * X[:, -1]


def table(seed=0, n_rows=240):
    """The columns tell the classes apart: well, poorly, well, and not at all."""
    y = (np.arange(n_rows) % 4 == 0).astype(int)
    return np.random.default_rng(seed).normal(size=(n_rows, 4)) + np.outer(y, [3, 1, 3, 0]), y


def decide(first=0, second=1, data=None, **options):
    defaults = {
        "control": NoisyColumn(second),
        "context": {},
        "splits": hq.Folds(4, repeats=3),
        "max_fits": 96,
    }
    return hq.decide(data or {"toy": table()}, NoisyColumn(first), **defaults | options)


if __name__ == "__main__":
    from tests.experiments.designs import learners

    files = itertools.count()
    os.fsync = lambda _: next(files) == 30 and os.kill(os.getpid(), signal.SIGKILL)
    learners.decide(record_path=sys.argv[1])
