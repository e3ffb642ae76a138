"""Bootstrap intervals for a score on test rows, resampled within each class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.checks import (
    as_array,
    as_binary,
    as_number,
    as_numbers,
    check_between,
    check_same_length,
)
from hqnn_jax.evaluation.metrics import CountFormula, Metric, count_formula
from hqnn_jax.evaluation.significance.ties import ROUND_OFF

_MAX_RESAMPLES = 10_000_000
# A larger class is jackknifed in this many random groups. Row by row, the cost would be quadratic.
_MAX_JACKKNIFE_GROUPS = 250

# For one class: the statistic with a row (or a group) left out, and how many of them give each value.
Jackknife = tuple[np.ndarray, np.ndarray]


class BootstrapResult(NamedTuple):
    """The score on the real rows, its interval, and the score on each resample.

    `method` is "percentile" also where BCa was asked for but every resample fell on one side of the estimate.

    >>> result = bootstrap_ci([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1], n_resamples=500, rng=0)
    >>> result.method, result.distribution.shape
    ('bca', (500,))
    """

    estimate: float
    low: float
    high: float
    confidence: float
    method: str
    distribution: np.ndarray


class _Resampled(NamedTuple):
    estimate: float
    distribution: np.ndarray
    jackknife: Callable[[], list[Jackknife]]


def bootstrap_ci(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: str | Metric = "mcc",
    *,
    n_resamples: int = 2000,
    confidence: float = 0.95,
    method: str = "bca",
    rng: np.random.Generator | int | None = None,
) -> BootstrapResult:
    """A "bca" or "percentile" interval for one trained model's score. `rng` is a generator or a seed.

    A name in `METRICS` takes hard 0/1 predictions, and costs one pass over the rows. Any other function,
    such as `pr_auc`, is called on each resample of whatever `y_score` holds.

    >>> y_true, y_pred = [1] * 50 + [0] * 950, [1] * 35 + [0] * 945 + [1] * 20
    >>> result = bootstrap_ci(y_true, y_pred, rng=0)
    >>> round(result.estimate, 2), round(result.high - result.low, 1)
    (0.65, 0.2)
    """
    return _bootstrap(y_true, {"y_score": y_score}, metric, n_resamples, confidence, method, rng)


def paired_bootstrap_ci(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    metric: str | Metric = "mcc",
    *,
    n_resamples: int = 2000,
    confidence: float = 0.95,
    method: str = "bca",
    rng: np.random.Generator | int | None = None,
) -> BootstrapResult:
    """`bootstrap_ci` for the score of `score_a` minus that of `score_b`, both taken on each resample.

    >>> y_true = [1] * 50 + [0] * 950
    >>> finds_40, finds_30 = [1] * 40 + [0] * 960, [1] * 30 + [0] * 970
    >>> result = paired_bootstrap_ci(y_true, finds_40, finds_30, "balanced_accuracy", rng=0)
    >>> round(result.estimate, 2), result.low > 0
    (0.1, True)
    """
    models = {"score_a": score_a, "score_b": score_b}
    return _bootstrap(y_true, models, metric, n_resamples, confidence, method, rng)


def _bootstrap(
    y_true: ArrayLike,
    models: dict[str, ArrayLike],
    metric: str | Metric,
    n_resamples: int,
    confidence: float,
    method: str,
    rng: np.random.Generator | int | None,
) -> BootstrapResult:
    _check_options(metric, n_resamples, confidence, method, rng)
    formula, truth = count_formula(metric), as_binary("y_true", y_true)
    read = as_binary if formula else _as_given
    scores = {name: read(name, values) for name, values in models.items()}
    check_same_length(y_true=truth, **scores)
    if truth.all() or not truth.any():
        raise InputError("y_true has one class, and the bootstrap needs both; pool folds or add test rows.")
    arguments = truth, list(scores.values()), n_resamples, np.random.default_rng(rng)
    if formula:
        resampled = _resample_counts(formula, *arguments)
    else:
        assert callable(metric)
        resampled = _resample_rows(metric, *arguments)
    return _interval(resampled, confidence, method)


def _check_options(metric: object, n_resamples: int, confidence: float, method: str, rng: object) -> None:
    if metric in ("pr_auc", "average_precision", "roc_auc"):
        raise InputError(f"A metric given by name takes hard labels; pass the function, as metric={metric}.")
    check_count("n_resamples", n_resamples, least=2)
    if n_resamples > _MAX_RESAMPLES:
        raise InputError(f"n_resamples is {n_resamples}, and the limit is {_MAX_RESAMPLES}; 2000 is usual.")
    check_between("confidence", confidence, 0, 1, example=0.95)
    check_choice("method", method, ("bca", "percentile"))
    if rng is not None and not isinstance(rng, np.random.Generator):
        check_count("rng, unless it is a NumPy Generator,", rng, least=0)


def _as_given(name: str, values: ArrayLike) -> np.ndarray:
    as_numbers(name, values, ndim=(1, 2), allow_infinite=True)
    return as_array(name, values, ndim=(1, 2))


def _resample_counts(
    formula: CountFormula,
    truth: np.ndarray,
    flags: list[np.ndarray],
    n_resamples: int,
    rng: np.random.Generator,
) -> _Resampled:
    """A row matters only by its class and by which models flag it, so draw the count of each kind."""
    kinds = sum(flag.astype(np.intp) << model for model, flag in enumerate(flags))
    n_kinds = 2 ** len(flags)
    counts = np.array([np.bincount(np.asarray(kinds)[rows], minlength=n_kinds) for rows in (~truth, truth)])
    flagged_by = (np.arange(n_kinds)[:, None] >> np.arange(len(flags)) & 1).astype(np.float64)

    def statistic(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
        sizes = (np.sum(side, axis=-1, keepdims=True, dtype=np.float64) for side in (positives, negatives))
        return formula(positives @ flagged_by, negatives @ flagged_by, *sizes) @ [1.0, -1.0][: len(flags)]

    def jackknife() -> list[Jackknife]:
        negatives, positives = (side - np.eye(n_kinds)[side > 0] for side in counts)
        left_out = statistic(negatives, counts[1]), statistic(counts[0], positives)
        return [(values, side[side > 0]) for values, side in zip(left_out, counts, strict=True)]

    # Drawing the kinds in an order set by their counts makes swapping the models negate every resample.
    order = np.lexsort(counts)
    drawn = [rng.multinomial(side.sum(), side[order] / side.sum(), n_resamples) for side in counts]
    distribution = statistic(*(side[:, np.argsort(order)] for side in drawn))
    return _Resampled(float(statistic(*counts)), distribution, jackknife)


def _resample_rows(
    metric: Metric, truth: np.ndarray, scores: list[np.ndarray], n_resamples: int, rng: np.random.Generator
) -> _Resampled:
    labels, everything = truth.astype(int), np.arange(truth.size)
    classes = everything[~truth], everything[truth]

    def statistic(rows: np.ndarray) -> float:
        first, *second = (as_number("The metric's value", metric(labels[rows], s[rows])) for s in scores)
        return first - sum(second)

    def leave_out(rows: np.ndarray) -> Jackknife:
        groups = np.array_split(rng.permutation(rows), min(rows.size, _MAX_JACKKNIFE_GROUPS))
        return np.array([statistic(np.delete(everything, group)) for group in groups]), np.ones(len(groups))

    estimate = statistic(everything)
    resamples = (
        np.concatenate([rng.choice(rows, rows.size) for rows in classes]) for _ in range(n_resamples)
    )
    distribution = np.fromiter(map(statistic, resamples), np.float64, n_resamples)
    return _Resampled(estimate, distribution, lambda: [leave_out(rows) for rows in classes if rows.size > 1])


def _interval(resampled: _Resampled, confidence: float, method: str) -> BootstrapResult:
    estimate, distribution, jackknife = resampled
    levels = np.array([1 - confidence, 1 + confidence]) / 2
    # Count metrics take few values, so many resamples tie with the estimate. A tie counts half.
    offsets, slack = distribution - estimate, ROUND_OFF * max(1.0, abs(estimate))
    share_below = (np.mean(offsets < -slack) + np.mean(offsets <= slack)) / 2
    if method == "bca" and 0 < share_below < 1:
        bias = special.ndtri(share_below)
        z = bias + special.ndtri(levels)
        levels = special.ndtr(bias + z / np.maximum(1 - _acceleration(jackknife()) * z, ROUND_OFF))
    else:
        method = "percentile"
    low, high = np.quantile(distribution, levels).tolist()
    return BootstrapResult(estimate, low, high, confidence, method, distribution)


def _acceleration(classes: list[Jackknife]) -> float:
    """A sixth of the skewness of the statistic's linear part, summed over independently drawn classes."""
    second = third = 0.0
    for values, weights in classes:
        n = weights.sum()
        if np.ptp(values) > ROUND_OFF * np.abs(values).max():
            influence = (n - 1) / n * (weights @ values / n - values)
            second, third = second + weights @ influence**2, third + weights @ influence**3
    return third / (6 * second**1.5) if second else 0.0
