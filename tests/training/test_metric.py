"""Early stopping and thresholds by any metric, against scikit-learn and brute force."""

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from hqnn_jax import InputError
from hqnn_jax.experiments import Metric
from hqnn_jax.training import Recipe, Rows, best_threshold
from hqnn_jax.training.monitor import logit_threshold, validation_score


def sample(seed):
    """Rounded, so that rows tie."""
    rng = np.random.default_rng(seed)
    y = (np.arange(140) % 7 < 2).astype(int)
    return y, np.round(rng.normal(size=140) + 1.5 * y - 1, 1).astype(np.float32)


def traced(function, recipe, y, logits, *more):
    padded = np.concatenate([logits, np.zeros((20, *logits.shape[1:]), logits.dtype)])
    rows = Rows.of(np.zeros((len(y), 1)), y, length=len(padded))
    return float(jax.jit(function)(recipe, padded, rows, *more))


def labellings(z):
    return [(z >= cut).astype(int) for cut in [*np.unique(z), np.inf]]


def cost(y, labels):
    return np.mean(np.where(y == 1, 7.0 * (labels == 0), 2.0 * labels))


def youden(y, labels):
    return labels[y == 1].mean() - labels[y == 0].mean()


def recall_at_29(y, z):
    false_alarms, recalls, _ = metrics.roc_curve(y, z, drop_intermediate=False)
    return recalls[false_alarms <= 0.29].max()


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("pr_auc", metrics.average_precision_score),
        ("roc_auc", metrics.roc_auc_score),
        ("brier", lambda y, z: metrics.brier_score_loss(y, expit(z))),
        ("log_loss", lambda y, z: metrics.log_loss(y, expit(z))),
        ("accuracy", lambda y, z: max(np.mean(y == each) for each in labellings(z))),
        ("cost:fn=7,fp=2", lambda y, z: min(cost(y, each) for each in labellings(z))),
        ("recall@29%", recall_at_29),
        (youden, lambda y, z: max(youden(y, each) for each in labellings(z))),
        (Metric(metrics.hinge_loss, takes="log_odds", higher_is_better=False), metrics.hinge_loss),
        ("mae", metrics.mean_absolute_error),
        ("max_error", metrics.max_error),
    ],
)
def test_the_validation_score(metric, expected):
    for seed in range(3):
        y, z = sample(seed)
        found = traced(validation_score, Recipe(metric=metric), y, z, None)
        assert found == pytest.approx(expected(y, z), rel=1e-5)


def test_the_validation_score_of_several_classes():
    y, z = np.arange(60) % 3, np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    expected = {
        "accuracy": metrics.accuracy_score(y, z.argmax(axis=1)),
        "log_loss": metrics.log_loss(y, softmax(z, axis=1)),
        "brier": metrics.brier_score_loss(y, softmax(z, axis=1)),
    }
    for name, value in expected.items():
        assert traced(validation_score, Recipe(metric=name), y, z, None) == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize(
    ("metric", "merit"),
    [
        ("cost:fp=2,fn=7", lambda y, labels: -cost(y, labels)),
        ("cost:fp=2e-14,fn=7e-14", lambda y, labels: -cost(y, labels)),
        (Metric(cost, higher_is_better=False), lambda y, labels: -cost(y, labels)),
        ("accuracy", lambda y, labels: np.mean(y == labels)),
        ("recall@0.29", lambda y, labels: labels.sum() * (labels[y == 0].sum() <= 29)),
    ],
)
def test_the_threshold_is_the_best_of_all_on_the_host_and_in_jit(metric, merit):
    recipe = Recipe(monitor="loss", metric=metric, smooth_threshold=False)
    for seed in range(5):
        y, z = sample(seed)
        labels = (expit(z.astype(float)) >= best_threshold(recipe, y, z)).astype(int)
        assert merit(y, labels) == pytest.approx(max(merit(y, each) for each in labellings(z)))
        np.testing.assert_array_equal(z >= traced(logit_threshold, recipe, y, z), labels)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "prauc"}, "did you mean 'pr_auc'"),
        ({"metric": "cost:fp=1"}, "cost:fp=1,fn=10"),
        ({"metric": "cost:fp=0,fn=1"}, "positive"),
        ({"metric": "recall@5"}, "between 0 and 1"),
        ({"metric": 3}, "name such as"),
        ({"metric": "recall@0.1", "threshold_grid": [0.5]}, "leave out threshold_grid"),
        ({"monitor": "metric"}, "needs a metric"),
    ],
)
def test_a_bad_metric_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Recipe(**settings)
