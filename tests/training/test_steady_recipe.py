"""The settings that lower the noise between seeds: averaged weights, a smooth threshold and redrawn rows."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import f1_score, matthews_corrcoef

import hqnn_jax as hq
from hqnn_jax import training
from hqnn_jax.data import as_dataset
from hqnn_jax.training import Recipe, best_threshold


def rows(seed, n_rows=150, shift=2.0):
    y = (np.arange(n_rows) % 6 == 0).astype(int)
    return y, np.random.default_rng(seed).normal(size=n_rows) + shift * y


def platt(y, logits):
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (len(y) - y.sum() + 2))
    line = np.column_stack([logits, np.ones(len(y))])
    best = optimize.minimize(lambda w: np.sum(np.logaddexp(0, line @ w) - targets * (line @ w)), [0, 0])
    return special.expit(line @ best.x)


@pytest.mark.parametrize(("metric", "function"), [("mcc", matthews_corrcoef), ("f1", f1_score)])
@pytest.mark.parametrize("shift", [2, 20])
def test_a_smooth_threshold_is_best_for_rows_weighted_by_their_probability(metric, function, shift):
    y, logits = rows(0, 48, shift)
    chances = platt(y, logits)

    def expected(flags):
        weights = np.append(chances, 1 - chances)
        return function(np.repeat([1, 0], len(y)), np.tile(flags, 2).astype(int), sample_weight=weights)

    threshold = best_threshold(Recipe(metric=metric, smooth_threshold=True), y, logits)
    assert expected(special.expit(logits) >= threshold) == pytest.approx(
        max(expected(logits >= cut) for cut in logits)
    )


def test_a_smooth_threshold_varies_less():
    spreads = [
        np.std([best_threshold(Recipe(smooth_threshold=smooth), *rows(seed)) for seed in range(60)])
        for smooth in (True, False)
    ]
    assert spreads[0] < 0.7 * spreads[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("width", [3, 5])
def test_trees_that_are_certain_of_some_rows_keep_their_true_score(seed, width):
    # Flagging the one risky kind of row has an MCC of 0.80. Many other kinds have no positive fit row.
    random = np.random.default_rng(seed)
    X = random.integers(0, 2, (2000, width))
    y = random.random(2000) < np.where((X[:, 0] ^ X[:, 1]) & X[:, 2], 0.8, 0.03)
    record = hq.run(hq.Experiment({"t": (X, y.astype(int))}, {"m": ExtraTreesClassifier(10)}), n_jobs=1)
    assert record.scores("mcc")["t"].mean() == pytest.approx(0.8, abs=0.08)
    assert min(fit.threshold for fit in record.fits.values()) > 0.02


def test_a_fit_keeps_the_running_mean_of_its_steps():
    y, column = rows(0, 60)
    model, data, key = nn.Dense(1), (column[:, None], y), jax.random.key(0)
    recipe = Recipe(lr=0.02, max_epochs=30, monitor="loss", averaging=5, weight_decay=0.02)
    fit = training.fit(model, recipe, key, data, data)
    state, mean = training.init(model, recipe, key, data[0]), 0
    for count in range(1, int(fit.best_epoch) + 2):
        state, _ = training.step(model, recipe, state, data)
        mean += max(4 / (count + 3), 1 / 5) * (float(state.params["params"]["bias"][0]) - mean)
    assert fit.best_epoch > 20
    assert fit.params["params"]["bias"][0] == pytest.approx(mean, rel=1e-4)
    assert fit.threshold == pytest.approx(best_threshold(recipe, y, model.apply(fit.params, data[0])[:, 0]))


def test_redrawing_leaves_copies_together():
    y, column = rows(0, 200, shift=20)
    twice = np.append(np.arange(200), np.arange(60))
    x = np.column_stack([column, np.random.default_rng(1).normal(size=(200, 3))])
    record = hq.run(hq.Experiment({"d": (x[twice], y[twice])}, {"spy": Spy()}, splits=hq.Folds(2), n_seeds=4))
    assert max(fit.validation_logits.max() for fit in record.fits.values()) < 50
    assert len({frozenset(fit.validation_logits) for fit in record.fits.values()}) == 8


class Spy(ClassifierMixin, BaseEstimator):
    """Its score of a row is the row's first column, plus 100 if it was fitted on that row."""

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def decision_function(self, X):
        return X[:, 0] + 100 * np.isin(X[:, 0], self.seen_)


@pytest.mark.parametrize("grouped", [False, True])
def test_redrawn_validation_rows_are_held_out_and_keep_their_classes(grouped):
    y, column = rows(0, 120, shift=20)
    data = as_dataset(
        (np.column_stack([column, -column]), y), groups=np.arange(120) // 3 if grouped else None
    )
    condition = hq.Condition(Spy())
    record = hq.run(hq.Experiment({"d": data}, {"spy": condition}, splits=hq.Folds(2), n_seeds=3))
    fits, split = list(record.fits_of("d", "spy").values())[:3], record.datasets["d"].splits[0]
    assert len({frozenset(fit.validation_logits) for fit in fits}) == (1 if grouped else 3)
    for fit in fits:
        assert max(fit.validation_logits.max(), fit.test_logits.max()) < 50
        assert not np.isin(fit.validation_logits, fit.test_logits).any()
        np.testing.assert_array_equal(fit.validation_logits > 1, y[split.validation])
        np.testing.assert_array_equal(fit.test_logits, fits[0].test_logits)
