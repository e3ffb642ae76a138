import numpy as np
import pytest
from scipy import stats

from hqnn_jax.experiments.designs.baselines import BaselineTable
from tests.experiments.designs.tables import record_of_errors

OWN = np.array([1.0, 1.2, 0.9, 1.1, 1.0])
JITTER = np.array([0.002, -0.002, 0.001, -0.001, 0.0])
FAR_BEHIND = OWN + 1 + JITTER


def read(**errors):
    return BaselineTable(metric="mae", model="own").read(record_of_errors({"own": OWN} | errors))


@pytest.mark.parametrize(
    ("rival", "beats", "outcome"),
    [
        (OWN + 0.5 + JITTER, True, "better"),
        (OWN + 0.1 + 300 * JITTER, True, "inconclusive"),
        (OWN + 0.001 + JITTER, True, "equivalent"),
        (OWN - 0.5 + JITTER, False, "worse"),
        (OWN, False, "inconclusive"),
    ],
)
def test_the_least_favourable_outcome_stands(rival, beats, outcome):
    result = read(weak=FAR_BEHIND, rival=rival)
    assert result.verdict["against"]["weak"]["outcome"] == "better"
    assert (result.beats_classical, result.verdict["outcome"]) == (beats, outcome)
    assert "rival" in result.verdict["sentence"]


def test_a_noisy_baseline_further_down_also_denies_better():
    result = read(steady=OWN + 0.5 + JITTER, erratic=OWN + np.array([0, 0, 0.1, 0, 5]))
    assert result.best_classical["model"] == "steady" and result.verdict["outcome"] == "inconclusive"


def test_the_p_values_are_the_corrected_tests_with_holms_adjustment():
    rival = OWN + np.array([0.3, 0.1, 0.25, 0.2, 0.4])
    against = read(rival=rival, tied=OWN).verdict["against"]["rival"]
    lead = rival - OWN
    p = 2 * stats.t.sf(lead.mean() / np.sqrt((1 / 5 + 2 / 4) * lead.var(ddof=1)), 4)
    assert (against["mean_difference"], against["p_value"]) == pytest.approx((lead.mean(), 2 * p))


def test_the_verdict_on_an_error_does_not_depend_on_the_targets_units():
    errors = {"own": OWN, "rival": OWN + 0.1 + 300 * JITTER}
    for unit in (1e-4, 1.0, 1e4):
        record = record_of_errors({name: unit * values for name, values in errors.items()}, unit=unit)
        assert BaselineTable(metric="mae", model="own").read(record).verdict["outcome"] == "inconclusive"


def test_ties_share_a_rank():
    assert [(row["rank"], row["model"]) for row in read(tied=OWN, weak=FAR_BEHIND).rows] == [
        (1, "tied"),
        (1, "own"),
        (3, "weak"),
    ]


def test_one_failed_fit_leaves_no_score_and_no_win():
    result = read(own=[0.1, 0.1, np.nan, 0.1, 0.1], weak=FAR_BEHIND)
    assert result.rows[1]["skipped"] == "1 of 5 fits failed: it broke" and np.isnan(result.rows[1]["mean"])
    assert (result.beats_classical, result.verdict["outcome"]) == (False, "inconclusive")


def test_there_is_no_win_over_baselines_that_did_not_run():
    result = read(broken=[np.nan] * 5)
    assert result.beats_classical is False and result.verdict["sentence"] == "Unknown: no baseline ran."
