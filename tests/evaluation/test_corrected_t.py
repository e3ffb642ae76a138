import baycomp
import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import ttost_paired

from hqnn_jax import evaluation as ev
from tests.evaluation import samples


def inflated(differences, ratio):
    """Differences whose plain standard error is the corrected one."""
    return differences.mean() + (differences - differences.mean()) * np.sqrt(1 + len(differences) * ratio)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("n", [2, 10, 50])
def test_equals_the_t_test_of_scipy_with_inflated_variance(alternative, n):
    a, b = samples.folds(n, n)
    oracle = stats.ttest_1samp(inflated(a - b, 1 / 9), 0, alternative=alternative)
    ours = ev.corrected_resampled_ttest(a, b, test_train_ratio=1 / 9, alternative=alternative, confidence=0.9)
    assert ours[2:] == approx((oracle.statistic, oracle.pvalue, *oracle.confidence_interval(0.9), oracle.df))


@pytest.mark.parametrize("repeats", [1, 5])
def test_bayesian_reading_equals_baycomp(repeats):
    a, b = samples.folds(0, 10 * repeats)
    ours = ev.equivalence_test(a, b, test_train_ratio=1 / 9, margin=0.01)
    assert ours[-3:] == approx(baycomp.two_on_single(a, b, rope=0.01, runs=repeats))


@pytest.mark.parametrize("seed", range(8))
def test_equivalence_equals_statsmodels_and_agrees_with_its_interval(seed):
    a, b = samples.folds(seed)
    ours = ev.equivalence_test(a, b, test_train_ratio=1 / 9, margin=0.025)
    assert ours.p_value == approx(ttost_paired(inflated(a - b, 1 / 9), np.zeros(10), -0.025, 0.025)[0])
    assert ours.equivalent is (ours.low > -0.025 and ours.high < 0.025)


def test_swapping_the_models_mirrors_the_result_in_any_row_order():
    a, b = samples.folds(0)
    forward = ev.corrected_resampled_ttest(a, b, test_train_ratio=0.25)
    back = ev.corrected_resampled_ttest(b[::-1], a[::-1], test_train_ratio=0.25)
    assert (back.p_value, back.low, back.high) == approx((forward.p_value, -forward.high, -forward.low))


@pytest.mark.parametrize("a, b", [([0] * 10, [0] * 10), ([0.3, 0.7, 0.9], [0.2, 0.6, 0.8]), ([0.5], [0.4])])
def test_differences_with_no_spread_are_neither_different_nor_equivalent(a, b):
    with pytest.raises(ValueError, match="no spread"):
        ev.corrected_resampled_ttest(a, b, test_train_ratio=0.25)
    with pytest.raises(ValueError, match="no spread"):
        ev.equivalence_test(a, b, test_train_ratio=0.25, margin=0.2)


@pytest.mark.parametrize("degrees", [1, 2, 9, 49, 999])
@pytest.mark.parametrize("alpha, power", [(0.05, 0.8), (0.001, 0.95), (0.0002, 0.8)])
def test_detectable_difference_has_the_asked_power_in_statsmodels(degrees, alpha, power):
    n = degrees + 1
    effect = ev.detectable_difference(1 / np.sqrt(n), degrees, alpha=alpha, power=power)
    assert TTestPower().power(effect, n, alpha / 2, alternative="larger") == approx(power)


def test_detectable_difference_of_two_folds_at_a_tiny_alpha_equals_the_cauchy_closed_form():
    expected = stats.norm.ppf(0.9) / np.tan(np.pi * 1e-9 / 2)
    assert ev.detectable_difference(1, 1, alpha=1e-9) == approx(expected)
