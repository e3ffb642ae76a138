"""Under the null hypothesis, a test rejects at most as often as its level says."""

import copy
import itertools

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from hqnn_jax import evaluation as ev


def spread(tables):
    return np.sum(stats.rankdata(tables, axis=-1).sum(axis=-2) ** 2, axis=-1)


def every_shuffle(table):
    return np.array(
        [[table[0], *rest] for rest in itertools.product(*map(itertools.permutations, table[1:]))]
    )


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 4), (9, 2), (2, 6)])
@pytest.mark.parametrize("n_values", [2, 3, 1000])
def test_the_friedman_p_value_is_the_share_of_all_shuffles(shape, n_values):
    table = np.random.default_rng(n_values).integers(0, n_values, shape)
    expected = np.mean(spread(every_shuffle(table)) >= spread(table))
    assert ev.friedman_test(table).decisive_p_value == approx(expected)


@pytest.mark.parametrize("shape", [(2, 3), (3, 3), (4, 2), (2, 4)])
def test_no_post_hoc_test_exceeds_its_level_on_few_datasets(shape):
    tables = every_shuffle(np.tile(np.arange(shape[1]), (shape[0], 1)))
    gate = [ev.friedman_test(table).decisive_p_value for table in tables]
    control = [min(row.p_adjusted for row in ev.compare_to_control(table, 0)) for table in tables]
    for alpha in (0.01, 0.05, 0.1):
        assert np.mean(np.less_equal([gate, control], alpha), axis=1).max() <= alpha
    opened = [bool(ev.pairwise_wilcoxon(table).rows) for table in tables]
    assert opened == [p <= 0.05 for p in gate]


def test_the_gate_on_the_control_comparison_can_be_switched_off():
    [gated], [free] = (ev.compare_to_control([[0.7, 0.9]] * 4, 0, gate=gate) for gate in (True, False))
    assert (gated.p_adjusted, free.p_adjusted) == approx((2 / 2**4, 2 * stats.norm.sf(2)))


def test_the_least_sampled_p_value_does_not_hide_smaller_ones():
    table = np.tile(np.arange(8), (20, 1))
    assert ev.friedman_test(table).decisive_p_value == 1e-4
    assert ev.compare_to_control(table, 0) == ev.compare_to_control(table, 0, gate=False)


def test_a_large_tied_table_agrees_with_scipy_in_any_order():
    table = (np.random.default_rng(1).random((60, 7)) < np.linspace(0.1, 0.25, 7)).astype(float)
    result = ev.friedman_test(table)
    assert result.decisive_p_value == approx(stats.friedmanchisquare(*table.T).pvalue, abs=0.015)
    assert result.p_value > result.decisive_p_value + 0.1
    assert ev.friedman_test(table[::-1, ::-1]).decisive_p_value == result.decisive_p_value


def test_printed_ranks_give_the_p_value_of_their_table():
    result = ev.friedman_test([[1, 2, 3]] * 5 + [[2, 1, 3], [3, 1, 2]])
    assert (
        ev.friedman_from_ranks(result.average_ranks.round(2), 7).decisive_p_value == result.decisive_p_value
    )


def test_a_copy_of_the_result_keeps_its_ties():
    result = ev.friedman_test([[1, 1, 0]] * 4)
    assert repr(result).startswith("FriedmanResult(statistic=")
    assert copy.deepcopy(result).decisive_p_value == approx(1 / 3**3)


def test_a_p_value_equal_to_alpha_rejects():
    scores = {"a": np.arange(1.0, 6), "b": np.zeros(5)}
    [row] = ev.pairwise_wilcoxon(scores, alpha=2 / 2**5).rows
    assert (row["p_adjusted"], row["better"]) == (2 / 2**5, "a")


@pytest.mark.parametrize("n", [51, 66, 5000])
def test_wilcoxon_on_differences_of_one_size_is_the_sign_test(n):
    for wins in (0, n // 2 - 8, n // 2, n):
        result = ev.wilcoxon_signed_rank(np.where(np.arange(n) < wins, 1, -1), np.zeros(n))
        assert result.p_value == approx(stats.binomtest(wins, n).pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize("n_sizes", [2, 3, 4])
def test_wilcoxon_on_differences_of_few_sizes_is_exact(n_sizes):
    rng = np.random.default_rng(n_sizes)
    differences = rng.integers(1, n_sizes + 1, 70) * rng.choice([-1, 1], 70, p=[0.6, 0.4])
    doubled, chances = (2 * stats.rankdata(abs(differences))).astype(int), [1.0]
    for rank in doubled:
        chances = np.convolve(chances, np.r_[0.5, np.zeros(rank - 1), 0.5])
    result = ev.wilcoxon_signed_rank(differences, np.zeros(70), "less")
    assert result.p_value == approx(chances[: doubled[differences > 0].sum() + 1].sum())
    assert (result.min_p_value, result.method) == (approx(2.0**-70, abs=0, rel=1e-6), "exact")
