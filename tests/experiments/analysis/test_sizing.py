import numpy as np
import pytest

from hqnn_jax.evaluation import Lead
from hqnn_jax.experiments.analysis.sizing import Plan, count_fits
from hqnn_jax.records.record import Extent

PLAN = Plan(per_pass=10, most_splits=50, margin=0.02, alpha=0.05)


def lead(mean=0.0, between=0.02**2, within=0.08**2, size=(20, 2)):
    return Lead(mean, between, within, *size, 1 / 9)


def rounds(lead, max_fits):
    sizes = [Extent(lead.n_splits, lead.n_seeds)]
    while planned := PLAN.next_round(lead.at(*sizes[-1]), max_fits):
        sizes.append(planned.size)
        if planned.is_last:
            break
    return sizes


def test_the_advised_fits_settle_an_unknown_answer():
    now = lead(mean=0.035)
    needed = PLAN.fits_to_settle(now)
    assert f"--max-fits {needed}" in PLAN.advice(now)
    assert now.at(*rounds(now, needed)[-1]).answer() == "yes"
    assert now.at(*rounds(now, needed - 1)[-1]).answer() == "unknown"


def test_more_fits_are_not_ruled_out_while_the_rounds_could_go_on():
    """After two seeds the spread between splits is too unsure to promise that."""
    now = lead(0.01, between=0.1**2)
    assert PLAN.fits_to_settle(now) is None
    assert "try --max-fits 320" in PLAN.advice(lead(0.01, between=0.03**2))


def test_what_is_said_of_twice_the_fits_is_true():
    now = lead(0.01, between=0.1**2, within=1e-4, size=(50, 2))
    assert "narrow the interval by less than 5%" in PLAN.advice(now)
    assert now.at(50, 4).reach(0.025) > 0.95 * now.reach(0.025)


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
