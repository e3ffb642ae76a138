from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hqnn_jax.data import Split
from hqnn_jax.experiments import FitKey, FitRecord, Metric, Record
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.findings import Report
from hqnn_jax.records.record import DatasetRecord
from hqnn_jax.verdicts.verdict import Question, Rule

WOBBLE = np.array([1, -1, 0.5, -0.5, 0.8, -0.8, 0.2, -0.2, 1.2, -1.2])
CONTROL = 0.7 + 0.03 * np.cos(np.arange(10))
# A fit's score is the number that it predicts, so a guess scores 0.
GIVEN = Metric(lambda y, predicted: float(predicted[0]), name="MCC")


def record_of(**scores):
    n_folds = len(scores["hybrid"])
    rows = np.arange(n_folds)
    splits = [Split(np.delete(rows, [i, i - 1]), rows[[i - 1]], rows[[i]]) for i in rows]
    data = DatasetRecord(
        "regression", (), 1, "", "", None, Report(), np.zeros(n_folds), splits, [[]] * n_folds
    )
    fits = {
        FitKey("t", name, split): FitRecord("ok", 0, test_logits=np.array([score]))
        for name, by_fold in scores.items()
        for split, score in enumerate(by_fold)
    }
    settings = {"conditions": {key: {"arguments": {}} for key in scores}, "n_seeds": 1, "seed": 0}
    return Record(settings, {"t": data}, tuple(scores), 1, {}, {}, {}, fits)


def verdicts(record, n_tables=1, **rule):
    questions = [Question("t", "hybrid", rival) for rival in record.conditions[1:]]
    return [
        each.to_dict() for each in judge(record, questions, Rule(metric=GIVEN, **rule), n_tables=n_tables)
    ]


def verdict(scores, control=CONTROL, **rule):
    return verdicts(record_of(hybrid=scores, control=control), **rule)[0]


@pytest.mark.parametrize(
    ("difference", "outcome", "answer", "words"),
    [
        (
            0.05 + 0.01 * WOBBLE,
            "better",
            "yes",
            "is better than its control (+0.050 MCC, 95% interval +0.039",
        ),
        (0.01 + 0.005 * WOBBLE, "better", "no", "but by less than 0.02"),
        (-0.05 + 0.01 * WOBBLE, "worse", "no", "is worse than"),
        (0.001 + 0.01 * WOBBLE, "equivalent", "no", "is equivalent to"),
        (-0.02 + 0.03 * WOBBLE, "inconclusive", "no", "does not gain 0.02"),
        (0.01 + 0.1 * WOBBLE, "inconclusive", "unknown", "could detect"),
    ],
)
def test_outcomes_and_the_closed_form_of_their_test(difference, outcome, answer, words):
    found = verdict(CONTROL + difference)
    error = np.sqrt((1 / 10 + 2 / 9) * difference.var(ddof=1))
    assert (found["outcome"], found["answer"]) == (outcome, answer)
    assert found["sentence"].startswith(answer.capitalize()) and words in found["sentence"]
    assert found["p_value"] == pytest.approx(2 * stats.t.sf(abs(difference.mean()) / error, 9))
    assert found["interval"] == pytest.approx(stats.t.interval(0.95, 9, difference.mean(), error))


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
    record = record_of(hybrid=CONTROL + 0.2 + 0.01 * WOBBLE, control=CONTROL)
    broken = replace(
        record, fits={**record.fits, FitKey("t", "hybrid", 0): FitRecord("error", 0, "it broke")}
    )
    assert verdicts(broken)[0]["sentence"].startswith("Unknown: 1 fit failed")


def test_five_folds_can_never_satisfy_the_wilcoxon_rule():
    scores = CONTROL + 0.2 + 0.01 * WOBBLE
    found = verdict(scores[:5], CONTROL[:5], test="wilcoxon")
    assert (found["outcome"], found["wilcoxon_min_p"]) == ("inconclusive", 2 / 2**5)
    assert verdict(scores, test="wilcoxon")["outcome"] == "better"


def test_an_undefined_test_keeps_its_place_in_the_family():
    scores = CONTROL + 0.012 + 0.01 * WOBBLE
    alone = verdict(scores)
    adjusted, tied = verdicts(record_of(hybrid=scores, control=CONTROL, twin=scores))
    assert 0.025 < alone["p_value"] < 0.05
    assert adjusted["p_value"] == pytest.approx(2 * alone["p_value"])
    assert (alone["outcome"], adjusted["outcome"]) == ("better", "inconclusive")
    assert np.isnan(tied["p_value"])


@pytest.mark.parametrize("shift", [0, 1e5])
def test_round_off_in_large_scores_is_no_spread(shift):
    large = 1e9 * CONTROL
    found = verdict(np.nextafter(large + shift, np.inf * WOBBLE), large)
    assert found["outcome"] == "inconclusive"
    assert "no spread" in found["sentence"]


def test_tables_that_share_alpha_get_intervals_that_agree_with_their_outcome():
    scores = CONTROL + 0.012 + 0.01 * WOBBLE
    alone, shared = verdict(scores), verdict(scores, n_tables=2)
    assert (alone["confidence"], shared["confidence"]) == (0.95, 0.975)
    assert shared["p_value"] == pytest.approx(2 * alone["p_value"])
    assert shared["interval"][0] < 0 < alone["interval"][0] and shared["outcome"] == "inconclusive"
