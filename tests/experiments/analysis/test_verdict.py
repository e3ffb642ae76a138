import numpy as np
import pytest
from scipy import stats

from hqnn_jax.experiments.analysis.verdict import Pair, Rule, judge

WOBBLE = np.array([1, -1, 0.5, -0.5, 0.8, -0.8, 0.2, -0.2, 1.2, -1.2])
CONTROL = 0.7 + 0.03 * np.cos(np.arange(10))


def verdict(scores, control=CONTROL, n_failed=0, **rule):
    return judge([Pair(np.asarray(scores), np.asarray(control), 1 / 9, n_failed)], Rule(**rule))[0].to_dict()


@pytest.mark.parametrize(
    ("difference", "outcome"),
    [
        (0.05 + 0.01 * WOBBLE, "better"),
        (-0.05 + 0.01 * WOBBLE, "worse"),
        (0.001 + 0.01 * WOBBLE, "equivalent"),
        (0.01 + 0.1 * WOBBLE, "inconclusive"),
    ],
)
def test_outcomes_and_the_closed_form_of_their_test(difference, outcome):
    found = verdict(CONTROL + difference)
    error = np.sqrt((1 / 10 + 1 / 9) * difference.var(ddof=1))
    assert found["outcome"] == outcome
    assert found["sentence"].startswith(outcome.capitalize())
    assert found["p_value"] == pytest.approx(2 * stats.t.sf(abs(difference.mean()) / error, 9))
    assert found["interval"] == pytest.approx(stats.t.interval(0.95, 9, difference.mean(), error))
    assert ("could detect" in found["sentence"]) == (outcome == "inconclusive")


def test_swapping_the_models_mirrors_the_verdict_and_the_interval_agrees_with_it():
    rng, mirrored = np.random.default_rng(0), {"better": "worse", "worse": "better"}
    seen = set()
    for _ in range(60):
        scores = CONTROL + rng.normal(rng.normal(0, 0.02), rng.uniform(0.002, 0.04), 10)
        forward, backward = verdict(scores), verdict(CONTROL, scores)
        assert backward["outcome"] == mirrored.get(forward["outcome"], forward["outcome"])
        assert (np.prod(forward["interval"]) > 0) == (forward["outcome"] in mirrored)
        seen.add(forward["outcome"])
    assert len(seen) == 4


def test_two_models_that_predict_all_negative_are_not_equivalent():
    found = verdict(np.zeros(10), np.zeros(10))
    assert found["outcome"] == "inconclusive"
    assert "neither model learned" in found["sentence"]
    assert np.isnan(found["wilcoxon_p"])
    assert found["rank_biserial"] == 0


def test_a_lead_among_models_at_chance_is_no_verdict():
    assert "chance" in verdict(0.05 * WOBBLE, 0.051 * WOBBLE - 0.1)["sentence"]


@pytest.mark.parametrize("shift", [0, 0.1])
def test_differences_without_spread_are_inconclusive(shift):
    found = verdict(CONTROL + shift)
    assert found["outcome"] == "inconclusive"
    assert "no spread" in found["sentence"]


def test_a_failed_fit_outweighs_a_clear_lead():
    assert verdict(CONTROL + 0.2 + 0.01 * WOBBLE, n_failed=1)["sentence"].startswith(
        "Inconclusive: 1 fit failed"
    )


def test_five_folds_can_never_satisfy_the_wilcoxon_rule():
    scores = CONTROL + 0.2 + 0.01 * WOBBLE
    found = verdict(scores[:5], CONTROL[:5], test="wilcoxon")
    assert (found["outcome"], found["wilcoxon_min_p"]) == ("inconclusive", 2 / 2**5)
    assert verdict(scores, test="wilcoxon")["outcome"] == "better"


def test_an_undefined_test_keeps_its_place_in_the_family():
    scores = CONTROL + 0.01 + 0.01 * WOBBLE
    alone = verdict(scores)
    family = judge([Pair(scores, CONTROL, 1 / 9), Pair(CONTROL, CONTROL, 1 / 9)], Rule())
    adjusted, tied = (each.to_dict() for each in family)
    assert 0.025 < alone["p_value"] < 0.05
    assert adjusted["p_value"] == pytest.approx(2 * alone["p_value"])
    assert (alone["outcome"], adjusted["outcome"]) == ("better", "equivalent")
    assert np.isnan(tied["p_value"])


@pytest.mark.parametrize("shift", [0, 1e5])
def test_round_off_in_large_scores_is_no_spread(shift):
    large = 1e9 * CONTROL
    found = verdict(np.nextafter(large + shift, np.inf * WOBBLE), large)
    assert found["outcome"] == "inconclusive"
    assert "no spread" in found["sentence"]
