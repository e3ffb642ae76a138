"""How well probabilities match frequencies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.checks import as_binary, as_class_indices, as_probabilities, check_same_length

_MAX_BINS = 1_000_000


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
