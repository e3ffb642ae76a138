import itertools

import numpy as np
import pytest
from scipy import stats

from hqnn_jax.experiments.designs.reducer_result import ReducerAnalysis

RATIO = 1 / 9
STUDY = ReducerAnalysis(
    reducers=("a", "b"), learners=("c",), n_qubits=2, sweep_qubits=(), exploratory_qubits=()
)


@pytest.fixture
def scores():
    random = np.random.default_rng(3)
    shifts = {"base": 0, "twin": 0, "near": 0.009, "far": 0.08}
    return {name: 0.8 + shift + 0.01 * random.normal(size=50) for name, shift in shifts.items()}


def all_pairs(scores):
    pairs = list(itertools.combinations(scores, 2))
    return dict(zip(pairs, STUDY._tests(scores, pairs, RATIO), strict=True))


def test_the_gate_is_scipys_friedman_test(scores):
    gate, expected = STUDY._gate(scores), stats.friedmanchisquare(*scores.values())
    assert (gate["statistic"], gate["p_value"]) == pytest.approx(tuple(expected), rel=1e-9, abs=0)
    assert gate["rejects"]
    assert min(gate["average_ranks"], key=gate["average_ranks"].get) == "far"


def test_both_p_values_are_multiplied_by_the_size_of_the_family(scores):
    for (a, b), row in all_pairs(scores).items():
        gaps = scores[a] - scores[b]
        corrected = 2 * stats.t.sf(abs(gaps.mean()) / np.sqrt((1 / 50 + 2 * RATIO) * gaps.var(ddof=1)), 49)
        assert row["corrected_p_adjusted"] == pytest.approx(min(1, 6 * corrected), rel=1e-9, abs=0)
        assert row["wilcoxon_p_adjusted"] == min(1, 6 * row["wilcoxon_p"])
        expected = [stats.wilcoxon(gaps, method=method).pvalue for method in ("exact", "asymptotic")]
        assert np.isclose(row["wilcoxon_p"], expected, rtol=1e-6, atol=0).any()


def test_only_the_corrected_test_names_a_winner(scores):
    rows = all_pairs(scores)
    outcomes = [(rows["base", b]["supported_by"], rows["base", b]["better"]) for b in ("twin", "near", "far")]
    assert outcomes == [("neither", None), ("wilcoxon only", None), ("both", "far")]


def test_few_splits_can_put_a_large_difference_beyond_the_wilcoxon_test(scores):
    row = all_pairs({name: values[:5] for name, values in scores.items()})["base", "far"]
    assert (row["supported_by"], row["better"]) == ("corrected only", "far")


@pytest.mark.parametrize("fault", ["failed fit", "every split ties"])
def test_an_undefined_test_is_missing_and_keeps_its_place(scores, fault):
    before = all_pairs(scores)["base", "near"]
    scores["twin"] = np.r_[np.nan, scores["twin"][1:]] if fault == "failed fit" else scores["base"]
    rows = all_pairs(scores)
    undefined = rows["base", "twin"]
    assert np.isnan([undefined["wilcoxon_p_adjusted"], undefined["corrected_p_adjusted"]]).all()
    assert (undefined["supported_by"], undefined["better"]) == ("neither", None)
    assert rows["base", "near"] == before
    assert STUDY._gate(scores)["n_conditions"] == (3 if fault == "failed fit" else 4)


def test_the_gate_stays_shut_without_two_whole_conditions():
    assert not STUDY._gate({"a": np.array([0.1, np.nan]), "b": np.array([0.5, 0.6])})["rejects"]
