"""Scores of 0/1 labels that say what a user's errors cost.

Their formulas over counts use arithmetic alone, so that NumPy and JAX can both run them.
"""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.metrics import count_labels, divide

# 0.29 × 100 is just below 29 in floating point, and must still allow 29 false alarms.
_SLACK = 1 + 1e-6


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
