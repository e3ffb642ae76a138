"""The Wilcoxon signed-rank test, exact with ties, and its effect size."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.significance.ties import midranks, paired_differences

ALTERNATIVES = ("two-sided", "greater", "less")
_MAX_EXACT_PAIRS = 50
# With so few sizes of difference, the statistic moves in steps that are too coarse for the normal curve.
_MAX_COARSE_SIZES = 4
_MAX_COARSE_SUMS = 1_000_000


class WilcoxonResult(NamedTuple):
    """W⁺, its p-value, the number of untied pairs, the least p that they allow, and "exact" or "normal".

    >>> wilcoxon_signed_rank([3, 2, 1], [1, 1, 1])
    WilcoxonResult(statistic=3.0, p_value=0.5, n=2, min_p_value=0.5, method='exact')
    """

    statistic: float
    p_value: float
    n: int
    min_p_value: float
    method: str


def wilcoxon_signed_rank(a: ArrayLike, b: ArrayLike, alternative: str = "two-sided") -> WilcoxonResult:
    """Test paired scores. "greater" asks whether `a` tends to exceed `b`, and "less" the opposite.

    Equal pairs drop out and equal differences share ranks, both up to round-off; if every pair is equal
    it raises. The p-value is exact up to 50 pairs, ties included, and beyond if nearly all differences tie.
    The pairs are taken to be independent, which repeated folds are not: use `corrected_resampled_ttest`.

    >>> wilcoxon_signed_rank([0.58, 0.61, 0.55, 0.60, 0.57], [0.56, 0.57, 0.54, 0.55, 0.56])
    WilcoxonResult(statistic=15.0, p_value=0.0625, n=5, min_p_value=0.0625, method='exact')
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    signed = signed_ranks(a, b)
    if not signed.size:
        raise InputError(
            "Every difference is zero, so the Wilcoxon test is undefined; report the p-value as missing, "
            "and check whether both models predict a single class."
        )
    ranks = np.abs(signed)
    above, below = float(ranks[signed > 0].sum()), float(ranks[signed < 0].sum())
    # The null distribution is symmetric, so each alternative is the lower tail of one of the two sums.
    observed = {"greater": below, "less": above, "two-sided": min(above, below)}[alternative]
    sums = observed, 0.0
    exact = (_exact_lower_tail if ranks.size <= _MAX_EXACT_PAIRS else _coarse_lower_tail)(ranks, sums)
    tails = exact or _normal_lower_tail(ranks, sums)
    p_value, floor = (min(1.0, 2 * tail if alternative == "two-sided" else tail) for tail in tails)
    return WilcoxonResult(above, p_value, ranks.size, floor, "exact" if exact else "normal")


def rank_biserial_correlation(a: ArrayLike, b: ArrayLike) -> float:
    """(W⁺ − W⁻)/(W⁺ + W⁻): 1 if `a` wins every untied pair, −1 if `b` does, and 0 if all pairs tie.

    >>> rank_biserial_correlation([5, 5, 5, 5], [6, 3, 2, 1])
    0.8
    """
    signed = signed_ranks(a, b)
    return float(signed.sum() / np.abs(signed).sum()) if signed.size else 0.0


class SignedRanks(NamedTuple):
    """The test and its effect size, under the keys of a result. An undefined test has NaN for p, never 1."""

    wilcoxon_p: float = math.nan
    wilcoxon_min_p: float = math.nan
    rank_biserial: float = math.nan
    n_pairs: int = 0

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray, alternative: str = "two-sided") -> "SignedRanks":
        if not len(a) or np.isnan(a + b).any():
            return cls()
        if not signed_ranks(a, b).size:
            return cls(rank_biserial=0.0)
        test = wilcoxon_signed_rank(a, b, alternative)
        return cls(test.p_value, test.min_p_value, rank_biserial_correlation(a, b), test.n)


def signed_ranks(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The rank of each non-zero difference by size, with the sign of the difference."""
    differences, tolerance = paired_differences(a, b)
    kept = np.abs(differences) > tolerance
    if not kept.any():
        return np.zeros(0)
    return np.sign(differences[kept]) * midranks(np.abs(differences[kept]), tolerance[kept])


def _exact_lower_tail(ranks: np.ndarray, sums: tuple[float, ...]) -> list[float]:
    # Doubled ranks are whole numbers. ways[s] counts the subsets that sum to s, which is at most 2⁵⁰.
    doubled = (2 * ranks).astype(np.int64)
    ways = np.zeros(doubled.sum() + 1, dtype=np.int64)
    ways[0] = 1
    for rank in doubled.tolist():
        ways[rank:] = ways[rank:] + ways[:-rank]
    return [int(ways[: round(2 * value) + 1].sum()) / 2**ranks.size for value in sums]


def _coarse_lower_tail(ranks: np.ndarray, sums: tuple[float, ...]) -> list[float]:
    """Exact if the ranks take few values, each of which is positive a binomial number of times; else []."""
    sizes, counts = np.unique(ranks, return_counts=True)
    *others, (most, commonest) = sorted(zip(counts.tolist(), sizes.tolist(), strict=True))
    if sizes.size > _MAX_COARSE_SIZES or math.prod(count + 1 for count, _ in others) > _MAX_COARSE_SUMS:
        return []
    totals, chances = np.zeros(1), np.ones(1)
    for count, size in others:
        times = np.arange(count + 1)
        totals = np.add.outer(totals, size * times).ravel()
        chances = np.outer(chances, np.diff(special.bdtr(times, count, 0.5), prepend=0)).ravel()
    room = [np.minimum((value - totals) // commonest, most) for value in sums]
    return [float(chances[times >= 0] @ special.bdtr(times[times >= 0], most, 0.5)) for times in room]


def _normal_lower_tail(ranks: np.ndarray, sums: tuple[float, ...]) -> list[float]:
    mean, variance = ranks.sum() / 2, ranks @ ranks / 4
    return [math.erfc((mean - value) / math.sqrt(2 * variance)) / 2 for value in sums]
