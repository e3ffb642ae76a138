from dataclasses import replace

import numpy as np
import pytest
from hqnn_jax.experiments.designs.decide.answer import Answer
from hqnn_jax.experiments.designs.decide.lead import Lead
from hqnn_jax.experiments.designs.decide.planning import Plan, count_fits
from scipy import stats

from hqnn_jax.experiments.analysis.verdict import Pair
from hqnn_jax.records.record import Extent

PLAN = Plan(per_pass=10, most_splits=50, margin=0.02, alpha=0.05)


def lead(mean=0.0, between=0.02**2, within=0.08**2, size=(20, 2)):
    return Lead(mean, Extent(*size), between, within, 1 / 9)


def answer(lead):
    return Answer(Pair(np.ones(2), np.ones(2), 1 / 9), lead, PLAN, None, "positives").to_dict()


def rounds(lead, max_fits):
    sizes = [lead.size]
    while planned := PLAN.next_round(lead.at(sizes[-1]), max_fits):
        sizes.append(planned.size)
        if planned.is_last:
            break
    return sizes


@pytest.mark.parametrize(("shape", "shared"), [((10, 1), 0.05), ((20, 4), 0.05), ((30, 3), 0)])
def test_the_bounds_are_the_corrected_t_tests_widened_for_the_part_between_splits(shape, shared):
    random = np.random.default_rng(shape)
    differences = random.normal(0, 0.1, shape) + random.normal(0, shared, (shape[0], 1))
    means = differences.mean(axis=1)
    # By one-way analysis of variance, the share 1/F of the means' variance comes from the seeds.
    from_seeds = min(1 / stats.f_oneway(*differences).statistic, 1) if shape[1] > 1 else 0
    variance = means.var(ddof=1) * (1 / len(means) + (2 - from_seeds) / 9)
    posterior = stats.t(len(means) - 1, means.mean(), np.sqrt(variance))
    found = answer(Lead.of(differences, 1 / 9))
    np.testing.assert_allclose(found["interval"], posterior.interval(0.95))
    assert found["upper_bound"] == pytest.approx(posterior.ppf(0.95))


def test_the_parts_of_the_variance_are_recovered():
    random = np.random.default_rng(0)
    found = Lead.of(random.normal(0, 2, (4000, 4)) + random.normal(0, 1, (4000, 1)), 1 / 9)
    assert (found.between, found.within) == pytest.approx((1, 4), rel=0.1)


@pytest.mark.parametrize(
    ("mean", "spread", "word", "words"),
    [
        (-0.05, 0.01, "no", "is worse than"),
        (0.0, 0.01, "no", "does not gain 0.02"),
        (0.01, 0.005, "no", "but by less than 0.02"),
        (0.018, 0.01, "yes", "beats its control (+0.018 MCC, 95% interval +0.010 to +0.026)"),
        (0.01, 0.1, "unknown", "more fits would settle it"),
    ],
)
def test_the_first_rule_that_holds_gives_the_answer(mean, spread, word, words):
    found = answer(lead(mean, 0, 2 * spread**2))
    assert found["answer"] == word
    assert words in found["sentence"]


def test_no_fits_are_advised_where_the_rows_set_the_width():
    assert "too few positives" in answer(lead(0.01, between=0.1**2))["sentence"]


def test_the_advised_fits_settle_an_unknown_answer():
    now = lead(mean=0.035)
    needed = answer(now)["fits_to_settle"]
    assert f"--max-fits {needed}" in answer(now)["sentence"]
    assert answer(now.at(rounds(now, needed)[-1]))["answer"] == "yes"
    assert answer(now.at(rounds(now, needed - 1)[-1]))["answer"] == "unknown"


def test_the_smallest_margin_leaves_no_lead_unanswered():
    margin = lead().smallest_margin(0.05)
    for factor, unanswered in [(1.001, False), (0.95, True)]:
        plan = replace(PLAN, margin=factor * margin)
        words = {Answer(None, lead(mean), plan, None, "").word for mean in np.linspace(-0.2, 0.2, 401)}
        assert ("unknown" in words) == unanswered


def test_the_rounds_never_depend_on_the_lead():
    assert len({tuple(rounds(lead(mean), 2000)) for mean in (-1, 0, 0.02, 0.05, 1)}) == 1


def test_fits_go_where_the_variance_is():
    assert rounds(lead(between=0), 400)[-1] == (20, 10)
    assert rounds(lead(between=0.08**2, within=0), 400)[-1].n_seeds == 2


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (lead(between=1e-6, within=1e-6), "narrow"),
        (lead(between=1e-6, within=0, size=(10, 1)), None),
        (lead(between=0.01, within=1e-4, size=(50, 2)), "no_gain"),
        (lead(np.nan), "failed"),
        (lead(), None),
    ],
)
def test_reasons_to_stop(given, reason):
    assert PLAN.reason_to_stop(given) == reason


def test_a_higher_limit_keeps_every_fit_of_a_lower_one():
    limits = range(20, 1500, 20)
    ends = [rounds(lead(size=(10, 1)), limit)[-1] for limit in limits]
    assert all(count_fits(size) <= limit for size, limit in zip(ends, limits, strict=True))
    assert (np.diff(ends, axis=0) >= 0).all()
