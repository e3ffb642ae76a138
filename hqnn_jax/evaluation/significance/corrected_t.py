"""The corrected resampled t-test (Nadeau and Bengio 2003), for folds that share training rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.checks import check_between
from hqnn_jax.evaluation.lead import Lead
from hqnn_jax.evaluation.significance.corrections import rejects
from hqnn_jax.evaluation.significance.ties import paired_differences
from hqnn_jax.evaluation.significance.wilcoxon import ALTERNATIVES

_HUGE_CRITICAL_VALUE = 1000


class CorrectedTTestResult(NamedTuple):
    """The mean of `a - b`, its corrected standard error, the test, and the interval from `low` to `high`.

    >>> result = corrected_resampled_ttest([3, 5, 4], [1, 1, 1], test_train_ratio=1 / 2)
    >>> result.mean_difference, result.degrees_of_freedom
    (3.0, 2)
    """

    mean_difference: float
    standard_error: float
    statistic: float
    p_value: float
    low: float
    high: float
    degrees_of_freedom: int


class EquivalenceResult(NamedTuple):
    """The decision, its p-value, the 1 − 2·alpha interval of `a - b`, and the Bayesian reading.

    The three probabilities are those of the difference lying above, within and below ±margin.

    >>> result = equivalence_test([3, 5, 4], [1, 1, 1], test_train_ratio=1 / 2, margin=3)
    >>> result.equivalent, result.probability_better
    (False, 0.5)
    """

    equivalent: bool
    p_value: float
    low: float
    high: float
    probability_better: float
    probability_within: float
    probability_worse: float


def corrected_resampled_ttest(
    a: ArrayLike,
    b: ArrayLike,
    *,
    test_train_ratio: float,
    alternative: str = "two-sided",
    confidence: float = 0.95,
) -> CorrectedTTestResult:
    """Test the paired scores of J folds, repeated or not, taking the variance as (1/J + ratio)·s².

    `test_train_ratio` is test rows over training rows: 1/(k − 1) for k folds. The interval excludes 0 just
    when p < 1 − confidence, so a one-sided test has an infinite end. Differences with no spread raise.

    >>> a, b = [0.58, 0.61, 0.55, 0.60, 0.57], [0.56, 0.57, 0.54, 0.55, 0.56]
    >>> result = corrected_resampled_ttest(a, b, test_train_ratio=1 / 4)
    >>> round(result.p_value, 3), round(result.low, 3), round(result.high, 3)
    (0.1, -0.008, 0.06)
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_between("confidence", confidence, 0, 1, example=0.95)
    lead = _estimate(a, b, test_train_ratio)
    mean, error = lead.mean, lead.standard_error
    reach = lead.reach((1 - confidence) / (2 if alternative == "two-sided" else 1))
    low = -np.inf if alternative == "less" else mean - reach
    high = np.inf if alternative == "greater" else mean + reach
    one_sided = {"less": lead, "greater": replace(lead, mean=-mean)}
    p_value = one_sided[alternative].chance_above(0) if alternative in one_sided else lead.p_value
    return CorrectedTTestResult(mean, error, mean / error, p_value, low, high, lead.degrees_of_freedom)


def equivalence_test(
    a: ArrayLike, b: ArrayLike, *, test_train_ratio: float, margin: float, alpha: float = 0.05
) -> EquivalenceResult:
    """Two one-sided corrected t-tests: does the 1 − 2·alpha interval of `a - b` lie inside ±`margin`?

    Read as a posterior, the same t distribution gives the probabilities of better, within and worse.
    "Better" means that `a` is higher, so swap the arguments for a loss.

    >>> a, b = [0.580, 0.610, 0.550, 0.600, 0.570], [0.582, 0.606, 0.551, 0.597, 0.573]
    >>> result = equivalence_test(a, b, test_train_ratio=1 / 4, margin=0.02)
    >>> result.equivalent, round(result.probability_within, 3)
    (True, 0.999)
    """
    check_between("margin", margin, 0, np.inf, example=0.02)
    check_between("alpha", alpha, 0, 0.5, example=0.05)
    lead = _estimate(a, b, test_train_ratio)
    better, worse = lead.chance_above(margin), replace(lead, mean=-lead.mean).chance_above(margin)
    p_value, within, (low, high) = max(better, worse), max(0.0, 1 - better - worse), lead.interval(2 * alpha)
    return EquivalenceResult(rejects(p_value, alpha), p_value, low, high, better, within, worse)


def detectable_difference(
    standard_error: float, degrees_of_freedom: float, *, alpha: float = 0.05, power: float = 0.8
) -> float:
    """The smallest true difference that a two-sided t-test finds, with the right sign, with that power.

    >>> round(detectable_difference(0.01, 9), 4)
    0.0315
    """
    check_between("standard_error", standard_error, 0, np.inf, example=0.01)
    check_between("degrees_of_freedom", degrees_of_freedom, 0, np.inf, example=9)
    check_between("alpha", alpha, 0, 1, example=0.05)
    check_between("power", power, alpha, 1, example=0.8)
    critical = -float(special.stdtrit(degrees_of_freedom, alpha / 2))
    if critical > _HUGE_CRITICAL_VALUE:
        # SciPy's inverse takes minutes out here, where only the noise of the estimated spread matters.
        spread = np.sqrt(special.chdtri(degrees_of_freedom, 1 - power) / degrees_of_freedom)
        return float(standard_error * critical * spread)
    shift = special.nctdtrinc(degrees_of_freedom, 1 - power, critical)
    # The inverse drifts when the shift is large (few folds, small alpha); a Newton step corrects it.
    below, missed, above = special.nctdtr(degrees_of_freedom, shift * np.array([0.999, 1, 1.001]), critical)
    return float(standard_error * shift * (1 + 0.002 * (1 - power - missed) / (above - below)))


def _estimate(a: ArrayLike, b: ArrayLike, test_train_ratio: float) -> Lead:
    """The published test corrects all of the variance once, as a `Lead` does with the part of the seeds."""
    check_between("test_train_ratio", test_train_ratio, 0, np.inf, example=0.25)
    differences, tolerance = paired_differences(a, b)
    if differences.size < 2:
        raise InputError("One pair of scores has no spread to test against; pass at least two folds.")
    if np.ptp(differences) <= tolerance.max():
        raise InputError(
            f"The differences have no spread (each is {differences[0]:.6g}), so the t-test is undefined; "
            "report the p-value as missing, and check whether both models predict a single class."
        )
    mean, variance = float(differences.mean()), float(differences.var(ddof=1))
    return Lead(mean, 0.0, variance, differences.size, 1, float(test_train_ratio))
