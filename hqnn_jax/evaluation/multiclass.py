"""Scores of predicted labels of any type, for any number of classes."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.evaluation.labels import encode_pair
from hqnn_jax.evaluation.metrics import Metric, divide


class Tally(NamedTuple):
    """Per class: the rows predicted rightly, the rows that belong to it, and the rows predicted as it."""

    hits: np.ndarray
    support: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, labels: list) -> "Tally":
        vectors = truth[truth == predicted], truth, predicted
        return cls(*(np.bincount(codes, minlength=len(labels)).astype(np.float64) for codes in vectors))

    def precision(self) -> np.ndarray:
        return divide(self.hits, self.predicted)

    def recall(self) -> np.ndarray:
        return divide(self.hits, self.support)

    def f1(self) -> np.ndarray:
        return divide(2 * self.hits, self.support + self.predicted)

    def macro(self, per_class: np.ndarray) -> float:
        """The mean over the classes seen on either side."""
        return float(per_class[self.support + self.predicted > 0].mean())

    def balanced_accuracy(self) -> float:
        return float(self.recall()[self.support > 0].mean())

    def mcc(self) -> float:
        squared = self.support.sum() ** 2
        spread = (squared - self.support @ self.support) * (squared - self.predicted @ self.predicted)
        return float(divide(self._excess_agreement(), np.sqrt(spread)))

    def cohen_kappa(self) -> float:
        room = self.support.sum() ** 2 - self.support @ self.predicted
        return float(divide(self._excess_agreement(), room))

    def _excess_agreement(self) -> float:
        return self.hits.sum() * self.support.sum() - self.support @ self.predicted


def multiclass_matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Gorodkin's MCC for several classes; 0 when either side has one class.

    >>> round(multiclass_matthews_corrcoef([0, 1, 2, 2], [0, 1, 2, 1]), 4)
    0.7
    """
    return Tally.of(*encode_pair(y_true, y_pred)).mcc()


def macro_f1_score(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean F1 of the classes seen on either side.

    >>> round(macro_f1_score([0, 1, 2, 2], [0, 1, 2, 1]), 4)
    0.7778
    """
    tally = Tally.of(*encode_pair(y_true, y_pred))
    return tally.macro(tally.f1())


def multiclass_balanced_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The mean recall of the classes in `y_true`.

    >>> multiclass_balanced_accuracy(["a", "a", "b", "b"], ["a", "a", "b", "c"])
    0.75
    """
    return Tally.of(*encode_pair(y_true, y_pred)).balanced_accuracy()


MULTICLASS_METRICS: Mapping[str, Metric] = MappingProxyType(
    {
        "mcc": multiclass_matthews_corrcoef,
        "f1": macro_f1_score,
        "balanced_accuracy": multiclass_balanced_accuracy,
    }
)
