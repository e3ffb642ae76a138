"""Small data and models. The tests share their shapes, so that each is compiled once."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from hqnn_jax import Condition, Experiment, Folds
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments.running.runner import empty_record
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.worker import Worker
from hqnn_jax.experiments.spec.experiment import tuning_trials
from hqnn_jax.models import MLP, SerialHybrid
from hqnn_jax.records.identity import describe_experiment
from hqnn_jax.training import Recipe

HYBRID = SerialHybrid(Circuit(2, 1))
NETWORK = MLP((3,))
RECIPE = Recipe(lr=0.05, batch_size=32, max_epochs=12, patience=4)


def table(seed=0, signal=2.0, n_rows=203):
    """A quarter of the rows are positive, and the first two of four features tell."""
    rng = np.random.default_rng(seed)
    y = (np.arange(n_rows) % 4 == 0).astype(int)
    return rng.normal(size=(n_rows, 4)) + signal * np.outer(y, [1, -0.5, 0, 0]), y


def experiment(datasets=None, **options):
    conditions = {"network": Condition(NETWORK, recipe=RECIPE), "logistic": LogisticRegression()}
    options = {"conditions": conditions, "splits": Folds(4)} | options
    return Experiment(datasets or {"toy": table()}, **options)


@dataclass(frozen=True)
class GivenSplits:
    splits: list

    def split(self, dataset, seed):
        return self.splits


def assert_same_fits(first, second):
    """Every fit of `first` is in `second`, to the last bit."""
    assert first.fits
    for key, fit in first.fits.items():
        assert fit.status == "ok", fit.reason
        for name in ("test_logits", "validation_logits", "losses", "threshold"):
            np.testing.assert_array_equal(
                getattr(fit, name), getattr(second.fits[key], name), f"{key} {name}"
            )


def watch_training(monkeypatch):
    """A list that gains the key of every fit that is trained from now on."""
    trained, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda self, job: trained.extend(job) or run(self, job))
    return trained


def without_fits(experiment):
    return empty_record(
        describe_experiment(experiment), split_datasets(experiment), tuning_trials(experiment)
    )
