import math
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests

from hqnn_jax import evaluation as ev


def table(seed, n=12, k=4):
    return np.random.default_rng(seed).normal(size=(n, k)) + np.arange(k)


@pytest.fixture
def demsar(real_data):
    return lambda name: pd.read_csv(real_data / "demsar" / f"{name}.csv", index_col=0)


@pytest.mark.parametrize("seed", range(4))
def test_friedman_equals_scipy_and_the_anova_of_the_ranks(seed):
    scores = table(seed)
    result, ranks = ev.friedman_test(scores), stats.rankdata(-scores, axis=1)
    assert astuple(result)[:2] == approx(tuple(stats.friedmanchisquare(*scores.T)))
    assert result.average_ranks == approx(ranks.mean(axis=0))
    f = 12 * ranks.mean(axis=0).var(ddof=1) / (np.sum((ranks - ranks.mean(axis=0)) ** 2) / 33)
    assert astuple(result)[2:4] == approx((f, stats.f.sf(f, 3, 33)))


def test_ranks_ignore_row_order_and_monotone_changes_and_follow_the_columns():
    scores = table(0).round()
    ranks = ev.average_ranks(scores)
    assert ranks == approx(stats.rankdata(-scores, axis=1).mean(axis=0))
    assert ev.average_ranks(np.exp(scores[::-1, ::-1])) == approx(ranks[::-1])
    assert ev.average_ranks(-scores, higher_is_better=False) == approx(ranks)
    assert ev.average_ranks([[0.1 + 0.2, 0.3]]).tolist() == [1.5, 1.5]


def test_unanimous_and_fully_tied_tables():
    assert astuple(ev.friedman_test([[3, 2, 1]] * 7))[2:4] == (math.inf, 0)
    assert astuple(ev.friedman_test([[1, 1, 1]] * 7))[:4] == (0, 1, 0, 1)


def test_printed_ranks_may_miss_their_sum_by_their_rounding_only():
    assert ev.friedman_from_ranks([1.5, 2.0, 2.515], 10).n_models == 3
    for impossible in ([1.5, 2.0, 2.52], [0.5, 2.5, 3], [1, 1, 4, 4], [0.9, 0.8, 0.7]):
        with pytest.raises(ValueError, match="cannot be the average ranks"):
            ev.friedman_from_ranks(impossible, 10)


def test_demsar_table_6(demsar):
    printed = ev.average_ranks(demsar("table6_ranks"), higher_is_better=False)
    assert printed == approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    from_ranks, from_aucs = ev.friedman_from_ranks(printed, 14), ev.friedman_test(demsar("table6_auc"))
    assert (from_ranks.statistic, from_ranks.iman_davenport) == approx((9.28, 3.69), abs=5e-3)
    assert (from_aucs.statistic, from_aucs.iman_davenport) == approx((9.857, 3.987), abs=5e-4)


def test_demsar_table_5a(demsar):
    for k, row in demsar("table5a_nemenyi").iterrows():
        q = [
            ev.nemenyi_critical_difference(k, 14, alpha) / math.sqrt(k * (k + 1) / 84)
            for alpha in (0.05, 0.1)
        ]
        assert q == approx(row.tolist(), abs=1e-3)


def test_holm_against_the_control_on_demsar_table_6(demsar):
    rows = ev.compare_to_control(demsar("table6_ranks"), "C4.5", higher_is_better=False)
    assert [row.model for row in rows] == ["C4.5+m", "C4.5+cf", "C4.5+m+cf"]
    assert [row.z for row in rows] == approx((np.array([2.000, 2.893, 1.964]) - 3.143) / 0.488, abs=2e-3)
    assert [row.p_adjusted < 0.05 for row in rows] == [True, False, True]


def test_control_comparison_equals_scipy_and_statsmodels():
    scores = table(1)
    models, differences, z, p, adjusted = zip(*ev.compare_to_control(scores, 1), strict=True)
    ranks = stats.rankdata(-scores, axis=1).mean(axis=0)
    assert models == (0, 2, 3)
    assert differences == approx(ranks[[0, 2, 3]] - ranks[1])
    assert p == approx(2 * stats.norm.sf(np.abs(z)))
    assert adjusted == approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize(
    "method, ours", [("holm", ev.holm_correction), ("bonferroni", ev.bonferroni_correction)]
)
def test_corrections_equal_statsmodels(method, ours):
    p = (np.random.default_rng(0).random(40) ** 5).round(3)
    assert ours(p) == approx(multipletests(p, method=method)[1])
    assert ours(p[::-1]) == approx(ours(p)[::-1])


def test_pairwise_equals_scipy_and_names_the_winner_in_either_direction():
    scores = pd.DataFrame(table(0), columns=list("wxyz"))
    rows = ev.pairwise_wilcoxon(scores, correction="bonferroni").rows
    assert [row["a"] + row["b"] for row in rows] == ["wx", "wy", "wz", "xy", "xz", "yz"]
    for row in rows:
        assert row["p_adjusted"] == approx(
            min(1, 6 * stats.wilcoxon(scores[row["a"]], scores[row["b"]]).pvalue)
        )
    for sign in (1, -1):
        (row,) = ev.pairwise_wilcoxon(sign * scores, pairs=[("w", "z")], higher_is_better=sign > 0).rows
        assert (row["better"], row["p_adjusted"]) == ("z", row["p_value"])


def test_the_gate_withholds_pairs_unless_it_is_switched_off():
    scores = table(0) - np.arange(4)
    result = ev.pairwise_wilcoxon(scores)
    assert result.friedman.p_value > 0.05
    assert result.rows == []
    assert len(ev.pairwise_wilcoxon(scores, gate=False).rows) == 6


def test_twenty_equal_pairs_show_a_missing_p_and_keep_their_place_in_the_family():
    base = np.linspace(0, 1, 20)
    result = ev.pairwise_wilcoxon({"a": base, "b": base, "c": base + 1}, correction="bonferroni")
    tied, other, _ = result.rows
    assert math.isnan(tied["p_value"]) and math.isnan(tied["p_adjusted"]) and not tied["significant"]
    assert other["p_adjusted"] == 3 * 2 / 2**20
    assert "n/a" in str(result)


def test_model_names_stay_text():
    result = ev.pairwise_wilcoxon({"<b>x</b> & y": [1, 2], "red\x1b[31m\n": [2, 4]}, gate=False)
    assert "<td>&lt;b&gt;x&lt;/b&gt; &amp; y</td>" in result._repr_html_()
    assert r"red\x1b[31m\n" in str(result)
