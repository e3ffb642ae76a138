from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import metrics

from hqnn_jax import evaluation as ev
from tests.evaluation import samples


def brute_force(y, p, metric):
    values = sorted(set(p))
    thresholds = [(low + high) / 2 for low, high in zip([0, *values], [*values, 1], strict=True)]
    if values[-1] == 1:
        thresholds[-1] = np.nextafter(1, 2)
    scored = [(threshold, metric(y, p >= threshold)) for threshold in thresholds]
    return min(scored, key=lambda pair: (-round(pair[1], 11), abs(pair[0] - 0.5)))


@pytest.mark.parametrize("name", ev.METRICS)
def test_search_equals_brute_force_on_small_tied_and_one_class_samples(name):
    rng, metric = np.random.default_rng(0), ev.METRICS[name]
    for _ in range(300):
        n = rng.integers(1, 12)
        y, p = rng.random(n) < rng.random(), rng.integers(0, 9, n) / 8
        result = ev.find_optimal_threshold(y, p, name)
        assert result == brute_force(y, p, metric)
        assert result == ev.find_optimal_threshold(y, p, lambda truth, flags: metric(truth, flags))


def test_best_f1_is_the_best_on_the_curve_of_scikit_learn():
    y, p = samples.binary(0, n=2000, decimals=3)
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))
    assert ev.find_optimal_threshold(y, p, "f1").score == approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_search_ignores_row_order_and_monotone_changes(seed):
    y, p = samples.binary(seed, decimals=2)
    result = ev.find_optimal_threshold(y, p)
    assert ev.find_optimal_threshold(y[::-1], p[::-1]) == result
    assert ev.find_optimal_threshold(y, p**4).score == result.score


def test_of_equal_gaps_the_one_nearest_a_half_wins():
    assert ev.find_optimal_threshold([0, 1, 0, 1], [0.1, 0.2, 0.5, 0.7]).threshold == approx(0.6)
    assert ev.find_optimal_threshold([0, 1, 0, 1], [0.3, 0.5, 0.8, 0.9]).threshold == approx(0.4)


def test_of_mirrored_gaps_the_lower_wins_whatever_the_round_off():
    for near in np.linspace(0.1, 1, 30):
        p = expit([-2, -near, near, 2])
        assert ev.find_optimal_threshold([0, 1, 0, 1], p).threshold < 0.5


def test_all_negative_can_win_above_a_probability_of_one():
    threshold, score = ev.find_optimal_threshold([0, 0, 1], [1, 1, 1], lambda y, flags: np.mean(y == flags))
    assert threshold > 1
    assert score == approx(2 / 3)


@pytest.mark.parametrize("low", [0.0, 0.3, 0.5, np.nextafter(1, 0)])
def test_neighbouring_floats_are_told_apart(low):
    high = np.nextafter(low, 2)
    assert ev.find_optimal_threshold([0, 1], [low, high]) == (high, 1)


def test_rows_whose_float32_probabilities_are_all_one_are_still_ranked():
    y, logits = [0, 0, 1, 1], np.float32([20, 22, 25, 30])
    assert np.all(expit(logits) == 1)
    p = expit(logits.astype(np.float64))
    threshold, score = ev.find_optimal_threshold(y, p)
    assert score == 1
    assert (p >= threshold).tolist() == y


@pytest.mark.parametrize(
    "metric",
    ["pr_auc", "roc_auc", ev.pr_auc, ev.roc_auc, partial(ev.pr_auc), metrics.average_precision_score],
)
def test_ranking_metrics_are_refused(metric):
    with pytest.raises(ValueError, match="no threshold changes it"):
        ev.find_optimal_threshold([0, 1], [0.2, 0.8], metric)
