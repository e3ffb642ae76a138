"""The exhaustive search for a decision threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import as_binary, as_number, as_probabilities, check_same_length
from hqnn_jax.evaluation.metrics import CountFormula, ErrorCost, Metric, RecallAt, count_formula
from hqnn_jax.evaluation.significance.ties import ROUND_OFF

_RANKING_METRICS = ("pr_auc", "average_precision", "average_precision_score", "roc_auc", "roc_auc_score")


class ThresholdSearchResult(NamedTuple):
    """A threshold, and the score of calling a row positive when its probability is at least that.

    >>> threshold, score = find_optimal_threshold([0, 1], [0.25, 0.75])
    >>> threshold, score
    (0.5, 1.0)
    """

    threshold: float
    score: float


def find_optimal_threshold(
    y_true: ArrayLike, y_prob: ArrayLike, metric: str | Metric = "mcc"
) -> ThresholdSearchResult:
    """The best of all distinct labellings `y_prob >= threshold`, all-negative included.

    The threshold is the midpoint of the best gap between probabilities; of equally good gaps, the one
    nearest 0.5. It exceeds 1 if all-negative wins and some probability is 1. A name in `METRICS` costs about
    one sort. Any other function is called with the 0/1 labels of each labelling, and is maximised.

    >>> threshold, score = find_optimal_threshold([0, 0, 0, 1, 1], [0.1, 0.2, 0.4, 0.45, 0.9])
    >>> round(threshold, 3), score
    (0.425, 1.0)
    """
    _refuse_ranking_metric(metric)
    formula = count_formula(metric)
    truth, prob = as_binary("y_true", y_true), as_probabilities("y_prob", y_prob)
    check_same_length(y_true=truth, y_prob=prob)
    ordered = np.sort(prob)
    if formula is not None:
        cuts, scores = _score_from_counts(formula, ordered, np.sort(prob[truth]))
    else:
        assert callable(metric)
        cuts = _distinct_cuts(ordered)
        scores = _score_by_calling(metric, _midpoints(ordered, cuts), truth, prob)
    return _best_cut(ordered, cuts, scores)


def threshold_for_costs(y_true: np.ndarray, y_prob: np.ndarray, costs: ErrorCost | RecallAt) -> float:
    """The threshold with the lowest cost, or the lowest one within a false-alarm rate."""
    ordered, positives = np.sort(y_prob), np.sort(y_prob[y_true == 1])
    cuts = _distinct_cuts(ordered)
    missed = np.searchsorted(positives, np.append(ordered, np.inf)[cuts])
    tp, n_negatives = positives.size - missed, ordered.size - positives.size
    merits = costs.merit(tp, ordered.size - cuts - tp, positives.size, n_negatives)
    return _best_cut(ordered, cuts, merits).threshold


def search_few_thresholds(
    y_true: np.ndarray, y_prob: np.ndarray, metric: Metric, most: int
) -> ThresholdSearchResult:
    """`find_optimal_threshold` for a slow function, by which a further false alarm is never a gain.

    It tries the labellings whose lowest flagged row is a positive, or `most` of them evenly spread.
    """
    ordered, truth = np.sort(y_prob), y_true == 1
    cuts = np.append(np.searchsorted(ordered, np.unique(y_prob[truth])), ordered.size)
    cuts = cuts[np.linspace(0, cuts.size - 1, min(most, cuts.size)).round().astype(int)]
    return _best_cut(ordered, cuts, _score_by_calling(metric, _midpoints(ordered, cuts), truth, y_prob))


def are_best(scores: np.ndarray) -> np.ndarray:
    """Which scores tie for the highest, in whatever unit they are."""
    return scores >= scores.max() - ROUND_OFF * np.abs(scores[np.isfinite(scores)]).max(initial=0)


def _best_cut(ordered: np.ndarray, cuts: np.ndarray, scores: np.ndarray) -> ThresholdSearchResult:
    best = np.flatnonzero(are_best(scores))
    thresholds = _midpoints(ordered, cuts[best])
    distances = np.abs(thresholds - 0.5)
    # Of two that mirror each other about 0.5 the lower wins, whichever way they were rounded.
    chosen = np.argmax(distances <= distances.min() + ROUND_OFF)
    return ThresholdSearchResult(float(thresholds[chosen]), float(scores[best[chosen]]))


def _refuse_ranking_metric(metric: str | Metric) -> None:
    name = getattr(getattr(metric, "func", metric), "__name__", metric)
    if name in _RANKING_METRICS:
        raise InputError(
            f"{name} judges the order of the scores, so no threshold changes it; "
            "search on 'mcc', 'f1' or 'balanced_accuracy', and report it beside them."
        )


def _distinct_cuts(ordered: np.ndarray) -> np.ndarray:
    """Each number of lowest rows that a threshold can call negative."""
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))


def _score_from_counts(
    formula: CountFormula, ordered: np.ndarray, positives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_positives = ordered.size, positives.size
    if n_positives in (0, n_rows):
        cuts = _distinct_cuts(ordered)
        missed = np.minimum(cuts, n_positives)
    else:
        # Flagging more negatives and no more positives never wins, so only a cut just below a positive can.
        missed = _distinct_cuts(positives)
        cuts = np.append(np.searchsorted(ordered, positives[missed[:-1]]), n_rows)
    tp = float(n_positives) - missed
    return cuts, formula(tp, n_rows - cuts - tp, float(n_positives), float(n_rows - n_positives))


def _score_by_calling(
    metric: Metric, thresholds: np.ndarray, truth: np.ndarray, prob: np.ndarray
) -> np.ndarray:
    labels = truth.astype(int)
    scores = [
        as_number(
            f"The metric at the threshold {threshold:g}", metric(labels, (prob >= threshold).astype(int))
        )
        for threshold in thresholds
    ]
    return np.array(scores)


def _midpoints(ordered: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    below = np.where(cuts > 0, ordered[cuts - 1], 0.0)
    above = np.where(cuts < ordered.size, ordered[cuts % ordered.size], 1.0)
    middle = (below + above) / 2
    # Between neighbouring floats, or above a probability of 1, the midpoint would flag the row below it.
    return np.where((cuts > 0) & (middle <= below), np.nextafter(below, np.inf), middle)
