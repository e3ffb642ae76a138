import numpy as np
import pytest

from hqnn_jax.experiments.designs.search_result import Configuration, SearchTable
from tests.experiments.designs.tables import record_of_errors

BEST = np.array([1.0, 1.2, 0.9, 1.1, 1.0])
BEHIND = BEST + np.array([0.5, 0.52, 0.48, 0.51, 0.49])


def read(errors, validation_errors=None):
    entries = [Configuration(name, {"lr": index}) for index, name in enumerate(errors)]
    analysis = SearchTable(metric="mae", configurations=entries, grid_size=len(entries))
    return analysis.read(record_of_errors(errors, validation_errors))


def test_a_clear_lead_names_a_winner_and_calls_its_score_optimistic():
    result = read({"far": BEHIND + 1, "second": BEHIND, "best": BEST})
    assert result.winner["configuration"] == "best" and result.verdict["rival"] == "second"
    assert "The winner is best" in str(result) and "optimistic: it is the best of 3" in str(result)


@pytest.mark.parametrize(
    "rival", [BEST + np.array([0.3, -0.2, 0.1, -0.1, 0]), BEST, BEST + np.array([0, 0, 0.1, 0, 9])]
)
def test_any_rival_that_is_not_beaten_leaves_no_winner(rival):
    result = read({"best": BEST, "second": BEHIND, "rival": rival})
    assert result.winner is None and result.best["configuration"] == "best"
    assert result.verdict["rival"] == "rival" and "No winner" in str(result)


def test_a_lone_configuration_is_no_winner_and_a_failed_one_has_no_rank():
    result = read({"broken": [0, 0, np.nan, 0, 0], "best": BEST})
    assert [(row["rank"], row["status"]) for row in result.rows] == [(1, "ok"), (None, "failed")]
    assert result.winner is None and result.nested is None and "no winner" in str(result)


def test_the_nested_score_chooses_without_the_test_rows():
    validation = {"a": [1, 1, 3, 3, 2], "b": [2, 2, 2, 2, 2]}
    nested = read({"a": BEHIND, "b": BEST}, validation).nested
    assert nested["chosen"] == ["a", "a", "b", "b", "a"]
    np.testing.assert_allclose(nested["fold_scores"], np.where([1, 1, 0, 0, 1], BEHIND, BEST))


def test_among_equal_configurations_the_top_score_is_inflated_but_not_the_verdict_or_the_nested_score():
    rng, results = np.random.default_rng(0), []
    for _ in range(40):
        test, validation = ({str(i): rng.normal(10, 1, 3) for i in range(12)} for _ in range(2))
        results.append(read(test, validation))
    assert np.mean([result.best["mean"] for result in results]) < 9.3
    assert np.mean([result.nested["mean"] for result in results]) == pytest.approx(10, abs=0.3)
    assert sum(result.winner is not None for result in results) <= 2
