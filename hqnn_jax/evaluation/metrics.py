"""Scores of binary predictions, with labels 0 and 1, and those that say what a user's errors cost.

The `of_counts` and `merit` formulas use arithmetic alone, so that NumPy and JAX can both run them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.evaluation.checks import as_binary, as_number, as_numbers, check_same_length

Metric = Callable[[Any, Any], float]
# A metric of (true positives, false positives, positives, negatives), elementwise.
CountFormula = Callable[[Any, Any, Any, Any], np.ndarray]
# 0.29 × 100 is just below 29 in floating point, and must still allow 29 false alarms.
_SLACK = 1 + 1e-6


def divide(numerator: Any, denominator: Any) -> np.ndarray:
    """The elementwise ratio, and 0 where the denominator is 0."""
    zeros = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=zeros, where=denominator != 0)


def _mcc(tp: Any, fp: Any, positives: float, negatives: float) -> np.ndarray:
    flagged = tp + fp
    spread = np.sqrt(flagged * (positives + negatives - flagged) * (positives * negatives))
    return divide(tp * negatives - fp * positives, spread)


def _f1(tp: Any, fp: Any, positives: float, negatives: float) -> np.ndarray:
    return divide(2 * tp, tp + fp + positives)


def _balanced_accuracy(tp: Any, fp: Any, positives: float, negatives: float) -> np.ndarray:
    return divide(tp * negatives + (negatives - fp) * positives, 2 * positives * negatives)


def count_labels(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[float, float, float, float]:
    """The arguments of a `CountFormula`."""
    truth, predicted = as_binary("y_true", y_true), as_binary("y_pred", y_pred)
    check_same_length(y_true=truth, y_pred=predicted)
    # Floats, since MCC's product of four counts overflows int64 from about 110,000 rows.
    tp, flagged, positives = (float(np.count_nonzero(x)) for x in (truth & predicted, predicted, truth))
    return tp, flagged - tp, positives, truth.size - positives


def matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The correlation of true and predicted labels, in [−1, 1]; 0 when either side has one class.

    >>> matthews_corrcoef([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1])
    0.3333...
    """
    return float(_mcc(*count_labels(y_true, y_pred)))


def f1_score(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The harmonic mean of the positive class's precision and recall; 0 when neither side has positives.

    >>> f1_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    return float(_f1(*count_labels(y_true, y_pred)))


def balanced_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean recall of the two classes; 0 when `y_true` lacks one, so that no search can favour that.

    >>> balanced_accuracy([0, 0, 0, 0, 1], [0, 0, 0, 0, 0])
    0.5
    """
    return float(_balanced_accuracy(*count_labels(y_true, y_pred)))


def _sorted_by_class(y_true: ArrayLike, y_prob: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth, scores = as_binary("y_true", y_true), as_numbers("y_prob", y_prob, allow_infinite=True)
    check_same_length(y_true=truth, y_prob=scores)
    return np.sort(scores[truth]), np.sort(scores[~truth])


def pr_auc(y_true: ArrayLike, y_prob: ArrayLike) -> float:
    """Average precision: the area under the precision–recall steps; 0 without positives.

    Only the order of the scores counts, so logits will do. Tied scores form one point.

    >>> round(pr_auc([0, 1, 1, 0, 1], [0.1, 0.4, 0.35, 0.8, 0.9]), 4)
    0.8056
    """
    positives, negatives = _sorted_by_class(y_true, y_prob)
    if not positives.size:
        return 0.0
    tp = positives.size - np.searchsorted(positives, positives)
    fp = negatives.size - np.searchsorted(negatives, positives)
    return float(np.mean(tp / (tp + fp)))


average_precision = pr_auc


def roc_auc(y_true: ArrayLike, y_prob: ArrayLike) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half; NaN with one class.

    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    positives, negatives = _sorted_by_class(y_true, y_prob)
    if not (positives.size and negatives.size):
        return float("nan")
    half_wins = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(half_wins.sum() / (2 * positives.size * negatives.size))


def parameter_efficiency(params_or_count: Any, score: float) -> float:
    """The score per 1,000 parameters, given their count or a nest of dicts and lists of arrays.

    >>> parameter_efficiency(125, 0.5)
    4.0
    >>> parameter_efficiency({"dense": {"kernel": np.ones((4, 25)), "bias": np.ones(25)}}, 0.5)
    4.0
    """
    is_tree = isinstance(params_or_count, Mapping | list | tuple) or np.ndim(params_or_count) > 0
    count = _size(params_or_count) if is_tree else as_number("The parameter count", params_or_count)
    if count < 1 or count % 1:
        raise InputError(
            f"The parameter count must be a positive whole number, not {count:g}; "
            "pass the count or the parameters first, then the score."
        )
    return 1000 * as_number("score", score) / count


def _size(tree: Any) -> int:
    if isinstance(tree, Mapping | list | tuple):
        return sum(map(_size, tree.values() if isinstance(tree, Mapping) else tree))
    if not hasattr(tree, "shape"):
        raise InputError(f"The parameters hold {tree!r}, which is not an array; pass their count instead.")
    return int(np.prod(tree.shape))


METRICS: Mapping[str, Metric] = MappingProxyType(
    {"mcc": matthews_corrcoef, "f1": f1_score, "balanced_accuracy": balanced_accuracy}
)
_FORMULAS: dict[str, CountFormula] = {"mcc": _mcc, "f1": _f1, "balanced_accuracy": _balanced_accuracy}


def count_formula(metric: str | Metric) -> CountFormula | None:
    """The formula behind one of `METRICS`, given by name or as the function; None for other functions."""
    if callable(metric):
        return next((_FORMULAS[name] for name, function in METRICS.items() if function is metric), None)
    if not isinstance(metric, str) or metric not in _FORMULAS:
        raise unknown_name("metric", metric, METRICS)
    return _FORMULAS[metric]


@dataclass(frozen=True)
class ErrorCost:
    """The mean cost of a row, where a false alarm costs `fp` and a missed positive costs `fn`.

    >>> ErrorCost(fp=1, fn=10)([0, 0, 1, 1], [1, 0, 0, 1])
    2.75
    """

    fp: float
    fn: float

    def __post_init__(self) -> None:
        if not (0 < self.fp < math.inf and 0 < self.fn < math.inf):
            raise InputError(f"Both costs must be positive numbers, not fp={self.fp:g} and fn={self.fn:g}.")

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        return float(self.of_counts(*count_labels(y_true, y_pred)))

    def of_counts(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> Any:
        return (self.fp * fp + self.fn * (positives - tp)) / (positives + negatives)

    def merit(self, *counts: Any) -> Any:
        """What the best threshold maximises. It has no unit, so a tie is the same in any currency."""
        return -self.of_counts(*counts) / (self.fp + self.fn)


@dataclass(frozen=True)
class RecallAt:
    """Recall, for labels whose threshold flags at most the share `rate` of the validation rows' negatives."""

    rate: float

    def __post_init__(self) -> None:
        if not 0 < self.rate < 1:
            raise InputError(
                f"A false-alarm rate lies between 0 and 1, as in recall@0.01 or recall@1%, not {self.rate:g}."
            )

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        tp, _, positives, _ = count_labels(y_true, y_pred)
        return float(divide(tp, positives))

    def allowed(self, negatives: Any) -> Any:
        """The most false alarms among so many negatives."""
        return self.rate * _SLACK * negatives // 1

    def of_counts(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> Any:
        """The recall, or 0 with too many false alarms."""
        return (fp <= self.allowed(negatives)) * tp / (positives + (positives == 0))

    def merit(self, tp: Any, fp: Any, positives: Any, negatives: Any) -> Any:
        """The lowest threshold wins, so that every model has the same false-alarm rate on new rows."""
        return (fp <= self.allowed(negatives)) * (tp + fp + 1)


def false_alarm_rate(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The share of the negatives that are flagged."""
    _, fp, _, negatives = count_labels(y_true, y_pred)
    return float(divide(fp, negatives))
