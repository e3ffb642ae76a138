import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from hqnn_jax import evaluation as ev
from tests.evaluation import samples

ALTERNATIVES = ["two-sided", "greater", "less"]


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("seed", range(10))
def test_exact_test_with_ties_equals_the_enumeration_of_every_sign(alternative, seed):
    a, b = np.random.default_rng(seed).integers(0, 5, (2, seed + 3))
    differences = (a - b)[a != b]
    ranks = stats.rankdata(abs(differences))
    sums = np.array(list(itertools.product([0, 1], repeat=len(ranks)))) @ ranks

    def p_value(w):
        upper, lower = np.mean(sums >= w), np.mean(sums <= w)
        return {"greater": upper, "less": lower, "two-sided": min(1, 2 * min(upper, lower))}[alternative]

    observed = ranks[differences > 0].sum()
    expected = observed, p_value(observed), len(ranks), min(map(p_value, set(sums))), "exact"
    # Tenths are not exact in binary, so these ties hold only up to round-off.
    assert ev.wilcoxon_signed_rank(0.3 + a / 10, 0.3 + b / 10, alternative) == expected


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("n, method", [(12, "exact"), (50, "exact"), (51, "normal")])
def test_untied_test_equals_scipy(alternative, n, method):
    a, b = samples.folds(n, n)
    options = {"alternative": alternative, "method": "exact" if method == "exact" else "asymptotic"}
    result = ev.wilcoxon_signed_rank(a, b, alternative)
    extreme = abs(a - b) * (-1 if alternative == "less" else 1)
    assert result.method == method
    assert result.p_value == approx(stats.wilcoxon(a, b, **options).pvalue)
    assert result.min_p_value == approx(stats.wilcoxon(extreme, **options).pvalue, abs=0, rel=1e-6)


def test_normal_test_with_ties_equals_scipy():
    a, b = np.random.default_rng(0).integers(0, 6, (2, 200))
    assert ev.wilcoxon_signed_rank(a, b).p_value == approx(stats.wilcoxon(a, b, method="asymptotic").pvalue)


@pytest.mark.parametrize("seed", range(4))
def test_swapping_reordering_and_rescaling(seed):
    a, b = samples.folds(seed)
    result = ev.wilcoxon_signed_rank(a, b, "greater")
    assert ev.wilcoxon_signed_rank(b, a, "less").p_value == result.p_value
    assert ev.wilcoxon_signed_rank(3 * a[::-1] + 1, 3 * b[::-1] + 1, "greater") == result
    assert ev.rank_biserial_correlation(a, b) == approx((2 * result.statistic - 55) / 55)
    assert ev.rank_biserial_correlation(b, a) == -ev.rank_biserial_correlation(a, b)


@pytest.mark.parametrize("dtype, scale", [(np.float64, 1), (np.float32, 1), (np.float64, 1e9 / 3)])
def test_round_off_does_not_split_ties(dtype, scale):
    a, b = np.array([[0.5, 0.825, 0.375, 0.5], [0.525, 0.775, 0.325, 0.55]], dtype) * scale
    assert ev.wilcoxon_signed_rank(a, b, "greater").p_value == 0.5


@pytest.mark.parametrize("n", [1, 5, 20, 60])
def test_equal_pairs_raise_whatever_their_number(n):
    a, b = [0.1 + 0.2] * n, [0.3] * n
    with pytest.raises(ValueError, match="Every difference is zero"):
        ev.wilcoxon_signed_rank(a, b)
    assert ev.rank_biserial_correlation(a, b) == 0


def test_demsar_table_2(real_data):
    table = pd.read_csv(real_data / "demsar" / "table2_wilcoxon.csv")
    # The paper keeps its two zero differences and splits their ranks; without them every rank falls by 2.
    ranks = table["rank"] - 2
    above, below = ranks[table["difference"] > 0].sum(), ranks[table["difference"] < 0].sum()
    result = ev.wilcoxon_signed_rank(table["C4.5+m"], table["C4.5"])
    assert (result.statistic, result.n) == (above, 12)
    assert result.p_value < 0.05
    assert ev.rank_biserial_correlation(table["C4.5+m"], table["C4.5"]) == approx((above - below) / 78)
    # Nudging the zeros one each way gives the paper's own sums, R⁺ = 93 and R⁻ = 12.
    nudged = table["C4.5+m"].copy()
    nudged[table["difference"] == 0] += [1e-6, -1e-6]
    assert ev.wilcoxon_signed_rank(nudged, table["C4.5"]).statistic == 93
    assert ev.wilcoxon_signed_rank(table["C4.5"], nudged).statistic == 12
