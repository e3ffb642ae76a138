import numpy as np
import pytest
from scipy import stats

from hqnn_jax import InputError
from hqnn_jax.evaluation import Lead, estimate_lead


def lead_of(differences, ratio=1 / 9):
    return estimate_lead(differences, np.zeros_like(differences), test_train_ratio=ratio)


@pytest.mark.parametrize(("shape", "shared"), [((10, 1), 0.05), ((20, 4), 0.05), ((30, 3), 0)])
def test_the_bounds_are_the_corrected_t_tests_widened_for_the_part_between_splits(shape, shared):
    random = np.random.default_rng(shape)
    differences = random.normal(0, 0.1, shape) + random.normal(0, shared, (shape[0], 1))
    means = differences.mean(axis=1)
    # By one-way analysis of variance, the share 1/F of the means' variance comes from the seeds.
    from_seeds = min(1 / stats.f_oneway(*differences).statistic, 1) if shape[1] > 1 else 0
    variance = means.var(ddof=1) * (1 / len(means) + (2 - from_seeds) / 9)
    posterior = stats.t(len(means) - 1, means.mean(), np.sqrt(variance))
    found = lead_of(differences)
    np.testing.assert_allclose(found.interval(), posterior.interval(0.95))
    assert found.upper_bound() == pytest.approx(posterior.ppf(0.95))
    assert found.p_value == pytest.approx(2 * min(posterior.cdf(0), posterior.sf(0)))


def test_the_parts_of_the_variance_are_recovered():
    random = np.random.default_rng(0)
    found = lead_of(random.normal(0, 2, (4000, 4)) + random.normal(0, 1, (4000, 1)), 1 / 9)
    assert (found.between, found.within) == pytest.approx((1, 4), rel=0.1)


def test_scores_that_share_no_rows_get_students_test():
    differences = np.random.default_rng(0).normal(0.3, 1, 12)
    expected, found = stats.ttest_1samp(differences, 0), lead_of(differences, 0)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.interval() == pytest.approx(list(expected.confidence_interval()))


@pytest.mark.parametrize("unit", [1e-20, 1e-7, 1e9])
def test_the_unit_of_a_score_changes_no_p_value(unit):
    a, b = np.random.default_rng(1).normal(1, 0.1, (2, 10, 3))
    plain, scaled = (estimate_lead(a * each, b * each, test_train_ratio=1 / 9) for each in (1, unit))
    assert scaled.p_value == pytest.approx(plain.p_value)


def test_the_smallest_margin_leaves_no_lead_unanswered():
    leads = [Lead(mean, 0.02**2, 0.08**2, 20, 2, 1 / 9) for mean in np.linspace(-0.2, 0.2, 401)]
    for factor, unanswered in [(1.001, False), (0.95, True)]:
        margin = factor * leads[0].smallest_margin()
        assert ("unknown" in {lead.answer(margin) for lead in leads}) == unanswered


@pytest.mark.parametrize("differences", [[0.1, 0.1, 0.1], [0.1, np.nan, 0.3], [0.1]])
def test_a_missing_score_or_no_spread_gives_no_answer(differences):
    found = lead_of(np.array(differences))
    assert found.answer() == "unknown" and np.isnan([*found.interval(), found.p_value]).all()


def test_unpaired_scores_are_refused():
    with pytest.raises(InputError, match="one score for each split"):
        estimate_lead(np.ones((4, 2)), np.ones(4), test_train_ratio=0.25)
