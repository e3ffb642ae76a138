"""A family of paired comparisons: Wilcoxon's test and the corrected t-test, adjusted for its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from hqnn_jax.evaluation.significance.corrected_t import (
    CorrectedTTestResult,
    corrected_resampled_ttest,
    has_spread,
)
from hqnn_jax.evaluation.significance.corrections import bonferroni_correction, holm_correction
from hqnn_jax.evaluation.significance.wilcoxon import (
    WilcoxonResult,
    rank_biserial_correlation,
    signed_ranks,
    wilcoxon_signed_rank,
)

CORRECTIONS = {"holm": holm_correction, "bonferroni": bonferroni_correction}


@dataclass(frozen=True)
class PairedTests:
    """The tests of `a - b`. An undefined test has NaN for its p-value, never 1."""

    mean_difference: float = nan
    rank_biserial: float = nan
    wilcoxon: WilcoxonResult = WilcoxonResult(nan, nan, 0, nan, "none")  # noqa: RUF009
    corrected: CorrectedTTestResult = CorrectedTTestResult(nan, nan, nan, nan, nan, nan, 0)  # noqa: RUF009

    def wilcoxon_columns(self) -> dict[str, Any]:
        return {
            "wilcoxon_p": self.wilcoxon.p_value,
            "wilcoxon_min_p": self.wilcoxon.min_p_value,
            "rank_biserial": self.rank_biserial,
            "n_pairs": self.wilcoxon.n,
        }

    def columns(self) -> dict[str, Any]:
        return {
            "mean_difference": self.mean_difference,
            "interval": [self.corrected.low, self.corrected.high],
            "corrected_p": self.corrected.p_value,
        } | self.wilcoxon_columns()


def paired_tests(
    a: np.ndarray,
    b: np.ndarray,
    test_train_ratio: float | None = None,
    *,
    alpha: float = 0.05,
    alternative: str = "two-sided",
) -> PairedTests:
    """Whichever tests are defined. A missing score voids them all, and the t-test needs the ratio."""
    if not len(a):
        return PairedTests(rank_biserial=0.0)
    difference = float(np.mean(a.astype(np.float64) - b))
    if np.isnan(difference):
        return PairedTests()
    tests: dict[str, Any] = {}
    if signed_ranks(a, b).size:
        tests["wilcoxon"] = wilcoxon_signed_rank(a, b, alternative)
    if test_train_ratio is not None and has_spread(a, b):
        tests["corrected"] = corrected_resampled_ttest(
            a, b, test_train_ratio=test_train_ratio, alternative=alternative, confidence=1 - alpha
        )
    return PairedTests(difference, rank_biserial_correlation(a, b), **tests)


def adjusted(p_values: Iterable[float], correction: str = "holm") -> Sequence[float]:
    """The p-values of a family, adjusted. An undefined test keeps its place as p = 1, and stays missing."""
    given = np.fromiter(p_values, np.float64)
    if not given.size:
        return []
    missing = np.isnan(given)
    return np.where(missing, nan, CORRECTIONS[correction](np.where(missing, 1.0, given))).tolist()
