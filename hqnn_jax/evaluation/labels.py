"""Labels of any type as integer codes, and their confusion matrix."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import as_array, check_same_length, is_missing, refuse_where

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
