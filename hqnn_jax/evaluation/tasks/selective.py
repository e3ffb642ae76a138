"""Scores of a classifier that may decline to answer."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.evaluation.checks import as_binary, as_numbers, check_same_length, is_missing
from hqnn_jax.evaluation.labels import as_labels, encode, encode_pair, raw_labels
from hqnn_jax.evaluation.multiclass import Tally
from hqnn_jax.evaluation.tasks.scores import Scores

_LOW_COVERAGE = 0.5


class RiskCoverage(NamedTuple):
    """The share answered and the error rate at each confidence threshold, and the area under the curve."""

    coverage: np.ndarray
    risk: np.ndarray
    threshold: np.ndarray
    aurc: float


def selective(
    y_true: ArrayLike, y_pred: ArrayLike, abstain: Any = None, labels: ArrayLike | None = None
) -> Scores:
    """Scores on the answered rows, beside `accuracy`, which counts an abstention as wrong.

    A prediction of None or NaN abstains. So does one equal to `abstain`, which may also be a mask of rows.

    >>> scores = selective([0, 1, 1, 0], [0, 1, None, None])
    >>> scores["coverage"], scores["selective_accuracy"], scores.score
    (0.5, 1.0, 0.5)
    """
    truth, given = as_labels("y_true", y_true), raw_labels("y_pred", y_pred)
    check_same_length(y_true=truth, y_pred=given)
    answered = _answered(truth, given, abstain)
    n_rows, n_answered = truth.size, int(answered.sum())
    answers = as_labels("y_pred", given[answered]) if n_answered else truth[:0]
    (codes, predicted), order = encode({"y_true": truth, "y_pred": answers}, labels)
    tally = Tally.of(codes[answered], predicted, order)
    n_right = float(tally.hits.sum())
    values = {
        "coverage": n_answered / n_rows,
        "selective_accuracy": n_right / n_answered if n_answered else math.nan,
        "selective_risk": 1 - n_right / n_answered if n_answered else math.nan,
        "selective_balanced_accuracy": tally.balanced_accuracy() if n_answered else math.nan,
        "accuracy": n_right / n_rows,
        "full_coverage_equivalent": n_right / n_rows,
        "n_answered": n_answered,
        "n_declined": n_rows - n_answered,
    }
    unanswered = [order[k] for k in np.setdiff1d(codes, codes[answered])]
    return Scores("selective", values, "accuracy", n_rows, tuple(_notes(values["coverage"], unanswered)))


def _answered(truth: np.ndarray, given: np.ndarray, abstain: Any) -> np.ndarray:
    answered = ~is_missing(given)
    if np.ndim(abstain):
        mask = as_binary("abstain", abstain)
        check_same_length(y_pred=given, abstain=mask)
        return answered & ~mask
    if not is_missing(np.array([abstain], dtype=object))[0]:
        if np.any(truth == abstain):
            raise InputError(f"abstain={abstain!r} is also a class in y_true; mark abstentions with None.")
        answered[answered] = given[answered] != abstain
    return answered


def _notes(coverage: float, unanswered: list) -> Iterator[str]:
    if coverage == 0:
        yield "The model declined every row, so coverage is zero and the selective scores are undefined."
        return
    if coverage < 1:
        yield (
            f"The model answered {coverage:.1%} of the rows, so selective_accuracy cannot be set against "
            "a model with another coverage; compare accuracy."
        )
    if coverage < _LOW_COVERAGE:
        yield "Coverage is low: the selective scores describe a minority of rows that the model chose itself."
    if unanswered:
        others = f" and {len(unanswered) - 1} more" if len(unanswered) > 1 else ""
        yield f"selective_balanced_accuracy leaves out {unanswered[0]!r}{others}: no row was answered."


def risk_coverage(
    y_true: ArrayLike, y_pred: ArrayLike, confidence: ArrayLike, n_points: int = 20
) -> RiskCoverage:
    """The error rate of the rows with `confidence >= threshold`, at up to `n_points` coverages.

    `aurc` is the mean risk over answering the 1, 2, …, n most confident rows, whatever `n_points` is.
    Tied rows count as the mean over all their orders. Lower is better.

    >>> curve = risk_coverage([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6], n_points=2)
    >>> curve.coverage.tolist(), curve.risk.tolist(), curve.threshold.tolist(), curve.aurc
    ([0.5, 1.0], [0.0, 0.25], [0.8, 0.6], 0.0625)
    """
    check_count("n_points", n_points)
    truth, predicted, _ = encode_pair(y_true, y_pred)
    sureness = as_numbers("confidence", confidence)
    check_same_length(y_true=truth, confidence=sureness)
    negated, level = np.unique(-sureness, return_inverse=True)
    answered = np.cumsum(np.bincount(level))
    errors = np.cumsum(np.bincount(level, weights=truth != predicted))
    n_rows, n_points = truth.size, min(n_points, truth.size)
    each = np.arange(1, n_rows + 1)
    aurc = float(np.mean(np.interp(each, np.append(0, answered), np.append(0, errors)) / each))
    points = np.unique(np.searchsorted(answered, np.arange(1, n_points + 1) * n_rows / n_points))
    return RiskCoverage(answered[points] / n_rows, errors[points] / answered[points], -negated[points], aurc)
