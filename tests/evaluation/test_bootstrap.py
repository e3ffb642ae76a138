from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from hqnn_jax import evaluation as ev
from tests.evaluation import samples


def scipy_interval(y, statistic, ours):
    """SciPy's interval from our resamples, so that only its own jackknife and formulas are in play."""
    return stats.bootstrap(
        (np.flatnonzero(y == 0), np.flatnonzero(y == 1)),
        # Rounded, since SciPy tests for ties exactly.
        lambda *classes: round(statistic(np.concatenate(classes)), 13),
        n_resamples=0,
        vectorized=False,
        bootstrap_result=SimpleNamespace(bootstrap_distribution=ours.distribution.round(13)),
        method=ours.method,
        confidence_level=ours.confidence,
    ).confidence_interval


@pytest.mark.parametrize("method", ["bca", "percentile"])
@pytest.mark.parametrize("metric", [*ev.METRICS, ev.pr_auc])
def test_intervals_equal_scipy(metric, method):
    y, a = samples.binary(0, n=80)
    b = a + np.random.default_rng(1).normal(0, 0.2, 80)
    score = ev.METRICS.get(metric, metric)
    if metric in ev.METRICS:
        a, b = a > 0.5, b > 0.5
    options = {"n_resamples": 400, "confidence": 0.9, "method": method, "rng": 0}
    single = ev.bootstrap_ci(y, a, metric, **options)
    paired = ev.paired_bootstrap_ci(y, a, b, metric, **options)
    assert (single.estimate, paired.estimate) == approx((score(y, a), score(y, a) - score(y, b)))
    assert single[1:3] == approx(tuple(scipy_interval(y, lambda i: score(y[i], a[i]), single)))
    oracle = scipy_interval(y, lambda i: score(y[i], a[i]) - score(y[i], b[i]), paired)
    assert paired[1:3] == approx(tuple(oracle))


def test_drawing_counts_gives_the_distribution_of_drawing_rows():
    y, p = samples.binary(0)
    a, b = p > 0.5, np.roll(p, 1) + p > 0.9
    counts = ev.paired_bootstrap_ci(y, a, b, n_resamples=20_000, rng=0)
    rows = ev.paired_bootstrap_ci(y, a, b, lambda *pair: ev.matthews_corrcoef(*pair), rng=0)
    assert stats.ks_2samp(counts.distribution.round(9), rows.distribution.round(9)).pvalue > 0.01


def test_spread_of_balanced_accuracy_equals_the_binomial_closed_form():
    y, flags = np.repeat([1, 1, 0, 0], [30, 20, 95, 855]), np.repeat([1, 0, 1, 0], [30, 20, 95, 855])
    result = ev.bootstrap_ci(y, flags, "balanced_accuracy", n_resamples=50_000, rng=0)
    assert result.distribution.std() == approx(np.sqrt(0.6 * 0.4 / 50 + 0.1 * 0.9 / 950) / 2, rel=0.01)


def test_grouped_jackknife_of_a_large_class_stays_close_to_the_full_one():
    y, p = samples.binary(0, n=1200, prevalence=0.5)
    x = np.exp(6 * p)
    ours = ev.bootstrap_ci(y, x, lambda _, values: values.mean(), rng=0)
    oracle = scipy_interval(y, lambda rows: x[rows].mean(), ours)
    assert ours[1:3] == approx(tuple(oracle), abs=0.01 * (ours.high - ours.low))


def test_a_callable_gets_the_scores_as_passed_and_every_resample_keeps_the_class_sizes():
    y, p = samples.binary(0, n=5000, prevalence=0.0002)
    seen = []

    def metric(truth, scores):
        seen.append((truth.sum(), scores.dtype.name, scores.shape[1]))
        return scores.mean()

    ev.bootstrap_ci(y, np.float32([p, p]).T, metric, n_resamples=50, rng=0)
    assert set(seen) == {(1, "float32", 2)}
    assert len(seen) < 500, "the number of calls must not grow with the rows"


@pytest.mark.parametrize("metric", ["mcc", ev.roc_auc])
def test_swapping_the_models_negates_the_interval_and_a_model_equals_itself(metric):
    y, p = samples.binary(0)
    a, b, options = p > 0.5, np.roll(p, 1) + p > 0.9, {"n_resamples": 200, "rng": 3}
    forward, back = (ev.paired_bootstrap_ci(y, *pair, metric, **options) for pair in [(a, b), (b, a)])
    assert back[:3] == approx((-forward.estimate, -forward.high, -forward.low))
    assert ev.paired_bootstrap_ci(y, a, a, metric, **options)[:3] == (0, 0, 0)


def test_a_seed_fixes_the_result_in_any_row_order_and_global_state_is_untouched():
    y, p = samples.binary(0)
    before = np.random.get_state()  # noqa: NPY002
    result = ev.bootstrap_ci(y, p > 0.5, rng=np.random.default_rng(1))
    assert ev.bootstrap_ci(y[::-1], p[::-1] > 0.5, rng=1)[:3] == result[:3]
    assert not np.array_equal(ev.bootstrap_ci(y, p > 0.5).distribution, result.distribution)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_degenerate_distributions_give_finite_intervals():
    y, p = samples.binary(0)
    assert ev.bootstrap_ci(y, y, rng=0)[:3] == (1, 1, 1)
    assert ev.bootstrap_ci([0, 1], [0, 0], rng=0)[:3] == (0, 0, 0)
    result = ev.bootstrap_ci(y, p, lambda _, scores: len(set(scores)), n_resamples=50, rng=0)
    assert result.method == "percentile"
    assert result.low < result.high < result.estimate
