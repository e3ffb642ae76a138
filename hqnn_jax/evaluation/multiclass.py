"""Labels of any type, for any number of classes: their codes, confusion matrix and scores."""

from collections.abc import Mapping
from numbers import Real
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import as_array, check_same_length, is_missing, refuse_where
from hqnn_jax.evaluation.metrics import Metric, divide

# A dense matrix of this many classes takes 200 MB; more than that are IDs or measurements.
_MAX_MATRIX_CLASSES = 5000


def raw_labels(name: str, values: Any) -> np.ndarray:
    """A vector of labels as given, missing ones included."""
    array = as_array(name, values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        # NumPy would spell the NaN or the 1 in a list of strings as text.
        return np.asarray(values, dtype=object).reshape(array.shape)
    return array


def as_labels(name: str, values: Any) -> np.ndarray:
    """A vector of text or of whole numbers, with none missing."""
    labels = raw_labels(name, values)
    refuse_where(is_missing(labels), name, "missing (NaN or None)")
    if labels.dtype == object:
        types = set(map(type, labels))
        if not any(all(issubclass(t, kind) for t in types) for kind in (str, bytes, (Real, np.bool_))):
            names = " and ".join(sorted(t.__name__ for t in types))
            raise InputError(f"{name} holds {names} values; make the labels all text or all whole numbers.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        fractional = np.isinf(labels) | (labels != np.floor(labels))
        if fractional.any():
            raise InputError(
                f"{name} has {labels[fractional][0]:g}, which is a score and not a class label; "
                "take the argmax or apply a threshold first, or use regression() for a continuous target."
            )
    return labels.astype(str) if labels.dtype.kind == "S" else labels


def encode(vectors: dict[str, np.ndarray], labels: ArrayLike | None = None) -> tuple[list[np.ndarray], list]:
    """Each vector as positions in one list of labels: those given, or else all those seen, sorted."""
    listed = {} if labels is None else {"labels": as_labels("labels", labels)}
    is_text = {name: v.dtype.kind in "UT" for name, v in (vectors | listed).items() if v.size}
    if len(set(is_text.values())) > 1:
        kinds = ", ".join(f"{name} holds {'text' if text else 'numbers'}" for name, text in is_text.items())
        raise InputError(f"The labels can never match: {kinds}; convert them to one type.")
    seen = np.unique(np.concatenate([vector for vector in vectors.values() if vector.size]))
    codes = [np.searchsorted(seen, v) if v.size else np.zeros(0, np.intp) for v in vectors.values()]
    if labels is None:
        return codes, seen.tolist()
    order = listed["labels"].tolist()
    position = {label: index for index, label in enumerate(order)}
    if len(position) < len(order):
        raise InputError("labels names a class twice; list each once.")
    for label in seen.tolist():
        if label not in position:
            raise InputError(f"The label {label!r} occurs in the data but not in labels; add it there.")
    recode = np.array([position[label] for label in seen.tolist()])
    return [recode[code] for code in codes], order


def encode_pair(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, list]:
    """The codes of the true and the predicted labels, and the label that each code stands for."""
    vectors = {"y_true": as_labels("y_true", y_true), "y_pred": as_labels("y_pred", y_pred)}
    check_same_length(**vectors)
    (truth, predicted), order = encode(vectors, labels)
    return truth, predicted, order


def count_pairs(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """The confusion matrix of two vectors of codes."""
    if n_classes > _MAX_MATRIX_CLASSES:
        raise InputError(
            f"There are {n_classes} distinct labels, and a confusion matrix takes at most "
            f"{_MAX_MATRIX_CLASSES}; merge the rare classes, or use regression() for a continuous target."
        )
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def confusion_matrix(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike | None = None
) -> tuple[np.ndarray, list]:
    """Counts with the truth in rows and the prediction in columns, and the labels in that order.

    `labels` sets the order and may add unseen classes. It must name every class that occurs.

    >>> matrix, labels = confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    >>> matrix.tolist(), labels
    ([[1, 0], [1, 1]], ['cat', 'dog'])
    """
    truth, predicted, order = encode_pair(y_true, y_pred, labels)
    return count_pairs(truth, predicted, len(order)), order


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
