"""How well probabilities match frequencies, and the maps from logits that make them match."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.checks import (
    as_binary,
    as_class_indices,
    as_number,
    as_numbers,
    as_probabilities,
    check_between,
    check_same_length,
)
from hqnn_jax.evaluation.significance.ties import ROUND_OFF

_MAX_BINS = 1_000_000
_MAX_NEWTON_STEPS = 500
# A tree's probability of 0 or 1 has a huge logit, and a few of those would flatten a fitted curve. Where some
# logit passes `_HUGE`, all are also tried with a gentle slope beyond each of these limits.
_HUGE, _LIMITS, _GENTLE_SLOPE = 12.0, (8.0, 4.0, 2.0), 0.01
# Of the normal priors on a `BaseRateScaler`'s log slope and offsets, which make its fit exist for any rows.
_SLOPE_SPREAD, _OFFSET_SPREAD = 1.0, 30.0
# Sums of multiples of this are exact, so that taking the offsets away again keeps ties between classes.
_GRAIN = 2.0**-36


class ReliabilityCurve(NamedTuple):
    """One entry per non-empty bin, from the lowest probabilities up."""

    mean_probability: np.ndarray
    frequency: np.ndarray
    counts: np.ndarray


def brier_score(y_true: ArrayLike, prob: ArrayLike) -> float:
    """The mean squared error of the positive class's probability. Lower is better.

    >>> brier_score([0, 1], [0.5, 1.0])
    0.125
    """
    truth, probabilities = _binary_input(y_true, prob)
    return float(np.mean((probabilities - truth) ** 2))


def reliability_curve(
    y_true: ArrayLike, prob: ArrayLike, n_bins: int = 10, strategy: str = "uniform"
) -> ReliabilityCurve:
    """The mean probability, the frequency of positives and the row count of each non-empty bin.

    "uniform" bins have equal widths. "quantile" bins have equal counts, which suits rare positives.
    A bin includes its upper edge, and equal probabilities always share a bin.

    >>> mean, frequency, count = reliability_curve([0, 1, 1], [0.25, 0.25, 1.0], n_bins=4)
    >>> mean.tolist(), frequency.tolist(), count.tolist()
    ([0.25, 1.0], [0.5, 1.0], [2, 1])
    """
    truth, probabilities = _binary_input(y_true, prob)
    bins = np.searchsorted(_inner_edges(probabilities, n_bins, strategy), probabilities)
    counts = np.bincount(bins)
    used = counts > 0
    mean, frequency = (np.bincount(bins, weights=w)[used] / counts[used] for w in (probabilities, truth))
    return ReliabilityCurve(mean, frequency, counts[used])


def _inner_edges(probabilities: np.ndarray, n_bins: int, strategy: str) -> np.ndarray:
    check_count("n_bins", n_bins)
    check_choice("strategy", strategy, ("uniform", "quantile"))
    if n_bins > _MAX_BINS:
        raise InputError(f"n_bins is {n_bins}, and the limit is {_MAX_BINS}; 10 to 20 bins are usual.")
    steps = np.arange(1, n_bins)
    if strategy == "uniform":
        return steps / n_bins
    # Whole-number positions: an interpolated quantile can round onto its neighbour and move that row.
    return np.sort(probabilities)[steps * (probabilities.size - 1) // n_bins]


def expected_calibration_error(
    y_true: ArrayLike, prob: ArrayLike, n_bins: int = 10, strategy: str = "uniform"
) -> float:
    """The gap between probability and frequency in the bins of `reliability_curve`, averaged over rows.

    >>> expected_calibration_error([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0])
    0.125
    """
    mean, frequency, counts = reliability_curve(y_true, prob, n_bins, strategy)
    return float(np.abs(mean - frequency) @ counts / counts.sum())


def multiclass_brier_score(y_true: ArrayLike, prob: ArrayLike) -> float:
    """The squared error of (rows, classes) probabilities, summed over classes, so in [0, 2].

    >>> multiclass_brier_score([0, 2], [[1, 0, 0], [0, 0.5, 0.5]])
    0.25
    """
    truth, probabilities = _multiclass_input(y_true, prob)
    errors = probabilities.copy()
    errors[np.arange(truth.size), truth] -= 1
    return float(np.sum(errors**2) / truth.size)


def top_label_ece(y_true: ArrayLike, prob: ArrayLike, n_bins: int = 10, strategy: str = "uniform") -> float:
    """The calibration error of each row's largest probability, as the chance that its class is right.

    >>> top_label_ece([0, 1], [[0.75, 0.25, 0], [0.75, 0.25, 0]])
    0.25
    """
    truth, probabilities = _multiclass_input(y_true, prob)
    right = probabilities.argmax(axis=1) == truth
    return expected_calibration_error(right, probabilities.max(axis=1), n_bins, strategy)


def classwise_ece(y_true: ArrayLike, prob: ArrayLike, n_bins: int = 10, strategy: str = "uniform") -> float:
    """The mean over classes of the calibration error of that class against the rest.

    >>> round(classwise_ece([0, 1], [[0.75, 0.25, 0], [0.75, 0.25, 0]]), 4)
    0.1667
    """
    truth, probabilities = _multiclass_input(y_true, prob)
    columns = enumerate(probabilities.T)
    return float(np.mean([expected_calibration_error(truth == k, p, n_bins, strategy) for k, p in columns]))


def _binary_input(y_true: ArrayLike, prob: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth, probabilities = as_binary("y_true", y_true), as_probabilities("prob", prob)
    check_same_length(y_true=truth, prob=probabilities)
    return truth, probabilities


def _multiclass_input(y_true: ArrayLike, prob: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    probabilities = as_probabilities("prob", prob, ndim=2)
    truth = as_class_indices("y_true", y_true, probabilities.shape[1])
    check_same_length(y_true=truth, prob=probabilities)
    return truth, probabilities


@dataclass(frozen=True)
class TemperatureScaler:
    """sigmoid(logit / temperature). It keeps the rows' order and the side of 0.5 that each is on.

    >>> scaler = TemperatureScaler.fit([4.0, 4.0, 4.0, 4.0], [1, 1, 1, 0])
    >>> round(scaler.temperature, 3), scaler([4.0, -4.0]).round(3).tolist()
    (3.641, [0.75, 0.25])
    """

    temperature: float

    def __post_init__(self) -> None:
        check_between("temperature", self.temperature, 0, np.inf, example=1.5)

    @classmethod
    def fit(cls, logits: ArrayLike, y_true: ArrayLike) -> Self:
        """Raises if the signed margins sum to zero or less, or none is negative: no optimum exists then."""
        values, truth = _logits_and_labels(logits, y_true)
        return cls(_best_temperature(np.column_stack([np.zeros_like(values), values]), truth.astype(int)))

    def __call__(self, logits: ArrayLike) -> np.ndarray:
        return special.expit(as_numbers("logits", logits) / self.temperature)


@dataclass(frozen=True)
class MulticlassTemperatureScaler:
    """softmax(logits / temperature) of (rows, classes) logits. It never changes the predicted class.

    >>> scaler = MulticlassTemperatureScaler.fit([[5.0, 0.0, 0.0]] * 4, [0, 0, 1, 2])
    >>> scaler([[5.0, 0.0, 0.0]]).round(3).tolist()
    [[0.5, 0.25, 0.25]]
    """

    temperature: float

    def __post_init__(self) -> None:
        check_between("temperature", self.temperature, 0, np.inf, example=1.5)

    @classmethod
    def fit(cls, logits: ArrayLike, y_true: ArrayLike) -> Self:
        """Raises if the true class's logit is always the largest, or does not beat the row mean in total."""
        values = as_numbers("logits", logits, ndim=2)
        truth = as_class_indices("y_true", y_true, values.shape[1])
        check_same_length(logits=values, y_true=truth)
        return cls(_best_temperature(values, truth))

    def __call__(self, logits: ArrayLike) -> np.ndarray:
        return special.softmax(as_numbers("logits", logits, ndim=2) / self.temperature, axis=1)


@dataclass(frozen=True)
class PlattScaler:
    """sigmoid(a·logit + b). Unlike a temperature, `b` can undo the shift that oversampling causes.

    >>> scaler = PlattScaler.fit([0, 0, 0, 0, 2, 2], [0, 0, 0, 1, 0, 1])
    >>> scaler([0, 2]).round(3).tolist()
    [0.25, 0.5]
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        as_number("a", self.a)
        as_number("b", self.b)

    @classmethod
    def fit(cls, logits: ArrayLike, y_true: ArrayLike) -> Self:
        """Raises if some threshold separates the classes, ties allowed: no optimum exists then."""
        values, truth = _logits_and_labels(logits, y_true)
        positives, negatives = values[truth], values[~truth]
        if not (positives.size and negatives.size):
            raise InputError("y_true has one class, so no finite fit exists; use rows of both classes.")
        if negatives.max() <= positives.min() or positives.max() <= negatives.min():
            raise InputError(
                "A threshold on these logits separates the classes (ties allowed), so no finite slope is "
                "best; use more validation rows, or leave the model uncalibrated."
            )
        centre = float(np.median(values))
        a, b = _logistic_regression(values - centre, truth, np.ones(len(truth)))
        return cls(a, b - a * centre)

    def __call__(self, logits: ArrayLike) -> np.ndarray:
        return special.expit(self.a * as_numbers("logits", logits) + self.b)


@dataclass(frozen=True)
class BaseRateScaler:
    """slope·logits + offsets, with a positive slope. It undoes the shift of SMOTE, weights or the focal loss.

    It takes one logit a row or (rows, classes), and its fit always exists. Logits grow gently past `limit`.

    >>> scaler = BaseRateScaler.fit([-1, -1, -1, -1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0, 1, 1])
    >>> round(float(scaler([-1, 1]).mean()), 2)
    0.25
    """

    slope: float
    offsets: tuple[float, ...]
    limit: float = math.inf

    def __post_init__(self) -> None:
        check_between("slope", self.slope, 0, np.inf, example=1.5)

    @classmethod
    def fit(cls, logits: ArrayLike, y_true: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The mean probability of each class on these rows becomes its share of them, by their weights."""
        values = as_numbers("logits", logits, ndim=2 if np.ndim(logits) == 2 else 1)
        truth = as_class_indices("y_true", y_true, 2 if values.ndim == 1 else values.shape[1])
        weights = np.ones(len(truth)) if sample_weight is None else as_numbers("sample_weight", sample_weight)
        check_same_length(logits=values, y_true=truth, sample_weight=weights)
        if not (weights > 0).all():
            raise InputError("sample_weight must be above 0; leave out the other rows.")
        weights = weights / weights.mean()
        fits = {limit: _slope_and_offsets(_tamed(values, limit), truth, weights) for limit in _limits(values)}
        limit = min(fits, key=lambda limit: fits[limit][0])
        return cls(*fits[limit][1:], limit)

    def logits(self, logits: ArrayLike) -> np.ndarray:
        """The calibrated logits. Of several classes, these less `offsets` keep each row's largest."""
        values = self.slope * _tamed(np.asarray(logits, np.float64), self.limit)
        if values.ndim < 2:
            return values + (self.offsets[1] - self.offsets[0])
        return _grained(values) + self.offsets

    def __call__(self, logits: ArrayLike) -> np.ndarray:
        values = self.logits(logits)
        return special.expit(values) if values.ndim < 2 else special.softmax(values, axis=1)


def smoothed_labels(logits: np.ndarray, truth: np.ndarray, *, tame: bool = True) -> tuple[np.ndarray, bool]:
    """Each row's probability by Platt's (1999) fit to soft labels, and whether some logit was huge."""
    positives, negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def curve(limit: float) -> np.ndarray:
        values = _tamed(logits, limit)
        centred = values - np.median(values)
        # Each row enters once as a positive and once as a negative, weighted by its target.
        both = np.tile(centred, 2), np.repeat([True, False], len(truth)), np.append(targets, 1 - targets)
        a, b = _logistic_regression(*both)
        return a * centred + b

    curves = [curve(limit) for limit in (_limits(logits) if tame else [math.inf])]
    best = max(curves, key=lambda z: targets @ special.log_expit(z) + (1 - targets) @ special.log_expit(-z))
    return special.expit(best), len(curves) > 1


def _limits(logits: np.ndarray) -> tuple[float, ...]:
    return (math.inf, *_LIMITS) if np.abs(_tamed(logits, math.inf)).max() > _HUGE else (math.inf,)


def _tamed(logits: np.ndarray, limit: float) -> np.ndarray:
    """In the same order, but growing gently past ±`limit`. Several classes count from the largest."""
    values = logits if logits.ndim < 2 else logits - logits.max(axis=1, keepdims=True)
    if limit == math.inf:
        return values
    within = np.clip(values, -limit, limit)
    return within + _GENTLE_SLOPE * (values - within)


def _grained(values: np.ndarray) -> np.ndarray:
    return np.floor(values / _GRAIN) * _GRAIN


def _slope_and_offsets(
    logits: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[float, float, tuple[float, ...]]:
    """The least log loss with the priors, and the slope and offsets that reach it."""
    from scipy.optimize import minimize

    values = np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits
    # Centred, the slope and the offsets hardly depend on each other.
    centre = values.mean(axis=0)
    values, is_true = values - centre, truth[:, None] == np.arange(len(centre))
    precisions = np.append(_SLOPE_SPREAD, np.full(len(centre), _OFFSET_SPREAD)) ** -2

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = math.exp(point[0]) * values
        log_p = special.log_softmax(scaled + point[1:], axis=1)
        errors = weights[:, None] * (np.exp(log_p) - is_true)
        gradient = np.append(np.sum(errors * scaled), errors.sum(axis=0)) + precisions * point
        return precisions @ point**2 / 2 - (weights * log_p[is_true]).sum(), gradient

    start = np.append(-math.log(max(values.std(), 1)), np.log((is_true.sum(axis=0) + 0.5) / len(truth)))
    bounds = [(-20, 20), *[(None, None)] * len(centre)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    slope = math.exp(best.x[0])
    return float(best.fun), slope, tuple(_grained(best.x[1:] - slope * centre).tolist())


def _logits_and_labels(logits: ArrayLike, y_true: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values, truth = as_numbers("logits", logits), as_binary("y_true", y_true)
    check_same_length(logits=values, y_true=truth)
    return values, truth


def _best_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The log loss is convex in 1/temperature, so its slope has one root, if any."""
    # Deferred, since only this function needs scipy.optimize and it is slow to import.
    from scipy.optimize import brentq

    leads = logits - logits[np.arange(truth.size), truth, None]
    if leads.sum() >= -ROUND_OFF * np.abs(leads).sum():
        raise InputError(
            "On average these logits do not favour the true class, so no finite temperature is best; "
            "check that logits and labels agree on the order of the classes, and that the model learned."
        )
    if leads.max() <= 0:
        raise InputError(
            "These logits get no row wrong, so the log loss keeps falling as the temperature goes to 0; "
            "use more validation rows, or leave the model uncalibrated."
        )

    def slope(log_temperature: float) -> float:
        return float(np.sum(special.softmax(leads / math.exp(log_temperature), axis=1) * leads))

    cold = hot = math.log(np.abs(leads).max())
    while slope(cold) <= 0:
        cold -= 2
    while slope(hot) >= 0:
        hot += 2
    return math.exp(brentq(slope, cold, hot))


def _logistic_regression(x: np.ndarray, truth: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Newton's method with step halving, which is indifferent to the scale of `x`."""
    sign = np.where(truth, 1.0, -1.0)

    def loss(logits: np.ndarray) -> float:
        return -float((counts * special.log_expit(sign * logits)).sum())

    a, b = 0.0, float(special.logit(np.average(truth, weights=counts)))
    for _ in range(_MAX_NEWTON_STEPS):
        logits = a * x + b
        residuals = counts * sign * special.expit(-sign * logits)
        weights = counts * special.expit(logits) * special.expit(-logits)
        # About the weighted mean the Hessian is diagonal, so nothing ill-conditioned is inverted.
        pivot = weights @ x / weights.sum()
        step_a = residuals @ (x - pivot) / (weights @ (x - pivot) ** 2)
        step_b = residuals.sum() / weights.sum() - step_a * pivot
        change, ceiling, length = step_a * x + step_b, loss(logits) * (1 + ROUND_OFF), 1.0
        while loss(logits + length * change) > ceiling:
            length /= 2
        a, b = a + length * step_a, b + length * step_b
        if np.all(np.abs(change) <= 1e-8 * (1 + np.abs(logits))):
            return float(a), float(b)
    raise InputError(
        "The classes are so nearly separated that the fit does not converge; use more validation rows."
    )
