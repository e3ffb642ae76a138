import dataclasses

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special
from sklearn import calibration, linear_model, metrics

from hqnn_jax import evaluation as ev
from tests.evaluation import samples


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("decimals", [None, 1])
def test_curve_and_ece_equal_scikit_learn_in_any_row_order(strategy, decimals):
    y, p = samples.binary(0, n=203, decimals=decimals)
    frequency, mean = calibration.calibration_curve(y, p, n_bins=8, strategy=strategy)
    for order in (slice(None), np.argsort(y)):
        ours = ev.reliability_curve(y[order], p[order], 8, strategy)
        assert ours[0] == approx(mean)
        assert ours[1] == approx(frequency)
        assert ours[2] @ frequency == approx(y.sum())
        gap = np.average(abs(mean - frequency), weights=ours[2])
        assert ev.expected_calibration_error(y[order], p[order], 8, strategy) == approx(gap)


def test_rare_positives_fill_one_uniform_bin_and_ten_quantile_bins():
    rng = np.random.default_rng(0)
    p = rng.uniform(0, 0.004, 5000)
    y = rng.random(5000) < p
    assert ev.reliability_curve(y, p)[2].tolist() == [5000]
    assert ev.reliability_curve(y, p, strategy="quantile")[2].tolist() == [500] * 10


def test_brier_scores_equal_scikit_learn():
    for ours, (y, p) in [
        (ev.brier_score, samples.binary(0)),
        (ev.multiclass_brier_score, samples.multiclass(0)),
    ]:
        assert ours(y, p) == approx(metrics.brier_score_loss(y, p))


def test_multiclass_calibration_errors_follow_their_definitions():
    def ece(hit, p):
        return sum(abs((p - hit)[np.ceil(p * 5) == b].sum()) for b in range(6)) / len(p)

    y, p = samples.multiclass(1)
    assert ev.top_label_ece(y, p, 5) == approx(ece(p.argmax(axis=1) == y, p.max(axis=1)))
    assert ev.classwise_ece(y, p, 5) == approx(np.mean([ece(y == k, p[:, k]) for k in range(4)]))


@pytest.mark.parametrize("seed", range(3))
def test_binary_scalers_equal_unpenalised_logistic_regression(seed):
    y, p = samples.binary(seed)
    logits = 3 * special.logit(p)
    fitted = {}
    for intercept in (True, False):
        oracle = linear_model.LogisticRegression(C=np.inf, fit_intercept=intercept, tol=1e-12)
        fitted[intercept] = oracle.fit(logits[:, None], y).predict_proba(logits[:, None])[:, 1]
    assert ev.PlattScaler.fit(logits, y)(logits) == approx(fitted[True], abs=1e-6)
    assert ev.TemperatureScaler.fit(logits, y)(logits) == approx(fitted[False], abs=1e-6)


def test_multiclass_temperature_minimises_the_log_loss_of_scikit_learn():
    y, p = samples.multiclass(0)
    logits = 5 * np.log(p)
    best = optimize.minimize_scalar(
        lambda t: metrics.log_loss(y, special.softmax(logits / t, axis=1)), bounds=(1, 20), method="bounded"
    )
    scaler = ev.MulticlassTemperatureScaler.fit(logits, y)
    assert scaler.temperature == approx(best.x, rel=1e-4)
    assert metrics.log_loss(y, scaler(logits)) == approx(best.fun)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_fits_do_not_depend_on_the_unit_of_the_logits(scale):
    y, p = samples.binary(0)
    logits = special.logit(p)
    for scaler, moved in [(ev.TemperatureScaler, scale * logits), (ev.PlattScaler, scale * (1000 - logits))]:
        assert scaler.fit(moved, y)(moved) == approx(scaler.fit(logits, y)(logits))


@pytest.mark.parametrize(
    "logits, y",
    [
        ([-3, -2, 1e-9, 0, 2, 3], [0, 0, 0, 1, 1, 1]),
        ([-1, 0.5, 0, 1, 1e12], [0, 0, 1, 1, 1]),
        ([-1, 0.5, 0, 1, 1e12], [0, 0, 1, 1, 0]),
        ([*range(3000), 2998.5], [0] * 3000 + [1]),
    ],
)
def test_platt_reaches_the_optimum_when_it_is_hard_to_find(logits, y):
    residuals = ev.PlattScaler.fit(logits, y)(logits) - y
    assert residuals.sum() == approx(0, abs=1e-9)
    assert residuals @ logits == approx(0, abs=1e-6 * np.abs(residuals * logits).max())


@pytest.mark.parametrize(
    "scaler, logits, y, cause",
    [
        (ev.TemperatureScaler, [2, -1, 1], [0, 1, 1], "do not favour"),
        (ev.TemperatureScaler, [0.1, 0.2, 0.3], [1, 1, 0], "do not favour"),
        (ev.TemperatureScaler, [0, 0], [0, 1], "do not favour"),
        (ev.TemperatureScaler, [-1, 0, 2], [0, 0, 1], "no row wrong"),
        (ev.PlattScaler, [1, 2, 3], [0, 0, 1], "separates"),
        (ev.PlattScaler, [1, 2, 2, 3], [1, 1, 0, 0], "separates"),
        (ev.PlattScaler, [2, 2], [0, 1], "separates"),
        (ev.PlattScaler, [1, 2], [1, 1], "one class"),
        (ev.MulticlassTemperatureScaler, [[0, 1, 2], [0, 1, 2]], [0, 2], "do not favour"),
        (ev.MulticlassTemperatureScaler, [[2, 2, 0], [0, 1, 2]], [0, 2], "no row wrong"),
    ],
)
def test_scalers_refuse_when_no_finite_optimum_exists(scaler, logits, y, cause):
    with pytest.raises(ValueError, match=cause):
        scaler.fit(logits, y)


def test_scalers_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ev.TemperatureScaler(2.0).temperature = 1.0
