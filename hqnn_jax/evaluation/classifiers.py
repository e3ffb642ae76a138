"""Every score of a classifier, and of one that may decline to answer."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.evaluation.calibration import brier_score, multiclass_brier_score
from hqnn_jax.evaluation.checks import as_binary, as_numbers, as_probabilities, check_same_length, is_missing
from hqnn_jax.evaluation.metrics import pr_auc, roc_auc
from hqnn_jax.evaluation.multiclass import Tally, as_labels, count_pairs, encode, encode_pair, raw_labels
from hqnn_jax.evaluation.scores import Scores

_SKEWED = 0.65
_ROC_MISLEADS = 0.8
_FEW_ROWS = 10
_CLASSES_NAMED_IN_A_NOTE = 5
_LOW_COVERAGE = 0.5


def classification(
    y_true: ArrayLike, y_pred: ArrayLike, y_score: ArrayLike | None = None, labels: ArrayLike | None = None
) -> Scores:
    """Accuracy, balanced accuracy, precision, recall, F1, MCC and kappa, for labels of any type.

    `y_score` adds ROC AUC and average precision, and log loss and Brier score if it holds probabilities.
    It has a column per label, in the order of `labels` (sorted by default). Of two labels the second is the
    positive one, and its column alone will do. The extras are `labels`, `confusion_matrix` and `per_class`.

    >>> scores = classification(["ok"] * 18 + ["fraud"] * 2, ["ok"] * 20)
    >>> scores["accuracy"], scores.primary, scores.score
    (0.9, 'balanced_accuracy', 0.5)
    >>> scores.notes[0]
    "Accuracy (90.0%) does not beat always predicting 'ok' (90.0%)."
    """
    truth, predicted, order = encode_pair(y_true, y_pred, labels)
    if y_score is not None and labels is None and order in ([0], [1]):
        truth, predicted, order = encode_pair(y_true, y_pred, [0, 1])
    extras = {"labels": order, "confusion_matrix": count_pairs(truth, predicted, len(order))}
    tally = Tally.of(truth, predicted, order)
    values, notes = _label_scores(tally), list(_label_notes(tally, order))
    majority = tally.support.max() / truth.size
    if y_score is not None:
        scores = _as_scores(y_score, truth, order)
        values |= _ranking_scores(truth, scores) | _probability_scores(truth, scores)
        notes += _score_notes(values, majority, order)
    primary = "balanced_accuracy" if majority >= _SKEWED else "accuracy"
    extras["per_class"] = _per_class(tally, order)
    return Scores("classification", values, primary, truth.size, tuple(notes), extras)


def _per_class_scores(tally: Tally) -> dict[str, np.ndarray]:
    return {"precision": tally.precision(), "recall": tally.recall(), "f1": tally.f1()}


def _label_scores(tally: Tally) -> dict[str, float]:
    n_rows = tally.support.sum()
    values = {"accuracy": float(tally.hits.sum() / n_rows), "balanced_accuracy": tally.balanced_accuracy()}
    for name, per_class in _per_class_scores(tally).items():
        values[f"{name}_macro"] = tally.macro(per_class)
        values[f"{name}_weighted"] = float(per_class @ tally.support / n_rows)
    return values | {"mcc": tally.mcc(), "cohen_kappa": tally.cohen_kappa()}


def _per_class(tally: Tally, labels: list) -> list[dict[str, Any]]:
    columns = _per_class_scores(tally) | {"support": tally.support.astype(int)}
    return [
        {"label": label} | {name: column[k].item() for name, column in columns.items()}
        for k, label in enumerate(labels)
    ]


def _as_scores(y_score: ArrayLike, truth: np.ndarray, labels: list) -> np.ndarray:
    scores = as_numbers("y_score", y_score, ndim=(1, 2), allow_infinite=True)
    check_same_length(y_true=truth, y_score=scores)
    n_scored = 2 if scores.ndim == 1 else scores.shape[1]
    if n_scored != len(labels):
        raise InputError(
            f"y_score describes {n_scored} classes, but the labels name {len(labels)}; "
            "pass one column per class, and list the columns' classes in labels=."
        )
    return scores


def _ranking_scores(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    if scores.ndim == 1 or scores.shape[1] == 2:
        # Two softmax logits rank the rows by their difference, not by the second alone.
        if scores.ndim == 2:
            scores = scores[:, 1] if _are_probabilities(scores) else scores[:, 1] - scores[:, 0]
        return {"roc_auc": roc_auc(truth, scores), "average_precision": pr_auc(truth, scores)}
    against_rest = [(truth == k, scores[:, k]) for k in np.unique(truth)]
    return {
        "roc_auc_ovr": float(np.mean([roc_auc(*pair) for pair in against_rest])),
        "average_precision": float(np.mean([pr_auc(*pair) for pair in against_rest])),
    }


def _are_probabilities(scores: np.ndarray) -> bool:
    try:
        as_probabilities("y_score", scores, ndim=(1, 2))
    except InputError:
        return False
    return True


def _probability_scores(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    if not _are_probabilities(scores):
        return {}
    table = scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
    # Clipped as in scikit-learn: a certain, wrong row costs 36 nats and does not make the mean infinite.
    likelihood = np.maximum(table[np.arange(truth.size), truth], np.finfo(np.float64).eps)
    brier = brier_score(truth, table[:, 1]) if table.shape[1] == 2 else multiclass_brier_score(truth, table)
    return {"log_loss": float(np.mean(-np.log(likelihood))), "brier": brier}


def _label_notes(tally: Tally, labels: list) -> Iterator[str]:
    n_rows, largest = tally.support.sum(), labels[tally.support.argmax()]
    accuracy, majority = tally.hits.sum() / n_rows, tally.support.max() / n_rows
    if accuracy <= majority:
        yield f"Accuracy ({accuracy:.1%}) does not beat always predicting {largest!r} ({majority:.1%})."
    if majority == 1:
        yield "y_true has one class, so no score here shows whether the model can tell classes apart."
    elif majority >= _SKEWED:
        yield (
            f"The classes are skewed: {largest!r} holds {majority:.1%} of the rows, "
            "so read balanced_accuracy or mcc, not accuracy."
        )
    few = [
        f"{label!r} has {n:.0f}" for label, n in zip(labels, tally.support, strict=True) if 0 < n < _FEW_ROWS
    ]
    if few:
        unnamed = len(few) - _CLASSES_NAMED_IN_A_NOTE
        listed = ", ".join(few[:_CLASSES_NAMED_IN_A_NOTE]) + (f" and {unnamed} more" if unnamed > 0 else "")
        yield f"The scores of a class with under {_FEW_ROWS} rows are very noisy: {listed}."


def _score_notes(values: dict[str, float], majority: float, labels: list) -> Iterator[str]:
    if _ROC_MISLEADS <= majority < 1:
        yield (
            f"With {majority:.1%} of the rows in one class ROC AUC looks too good; "
            "read the average_precision of the rare class."
        )
    if values.get("roc_auc", 1) < 0.5:
        yield (
            f"ROC AUC is below 0.5 with y_score read as the score of {labels[1]!r}; "
            f"if it scores {labels[0]!r}, pass labels={labels[::-1]!r}."
        )
    if "log_loss" not in values:
        yield "y_score does not hold probabilities, so log_loss and brier are left out."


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
    return Scores(
        "selective", values, "accuracy", n_rows, tuple(_selective_notes(values["coverage"], unanswered))
    )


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


def _selective_notes(coverage: float, unanswered: list) -> Iterator[str]:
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
