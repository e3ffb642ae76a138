"""Choosing a trial or a threshold by any metric, and refusing a metric that cannot choose."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.calibration import smoothed_labels
from hqnn_jax.evaluation.metrics import CountFormula, ErrorCost, RecallAt, count_formula
from hqnn_jax.evaluation.thresholds import are_best, search_few_thresholds, threshold_for_costs
from hqnn_jax.records.scores import MetricLike, get_metric

# A user's function is called once for each threshold, and one of scikit-learn's takes milliseconds.
MOST_THRESHOLDS = 512


def best_trial(merits: ArrayLike) -> int | None:
    """The place of the first highest merit. A trial that failed has NaN; None if all did."""
    merits = np.asarray(merits, float)
    return None if np.isnan(merits).all() else int(np.nanargmax(merits))


def choose_threshold(
    metric: MetricLike,
    y: np.ndarray,
    probabilities: np.ndarray,
    grid: Sequence[float] | None = None,
    *,
    most: int = MOST_THRESHOLDS,
) -> float:
    """The best threshold by a metric of labels: of all, or the first best on a grid."""
    found = get_metric("binary", metric)

    def merit(y: np.ndarray, labels: np.ndarray) -> float:
        return found.sign * found.function(y, labels)

    if grid is not None:
        scores = np.array([merit(y, (probabilities >= p).astype(int)) for p in grid])
        return grid[int(np.argmax(are_best(scores)))]
    if isinstance(metric, str) and metric in ev.METRICS:
        return float(ev.find_optimal_threshold(y, probabilities, metric).threshold)
    costs = ErrorCost(1, 1) if metric == "accuracy" else found.function
    if isinstance(costs, ErrorCost | RecallAt):
        return threshold_for_costs(y, probabilities, costs)
    return search_few_thresholds(y, probabilities, merit, most).threshold


def merit_of_counts(metric: MetricLike) -> CountFormula | None:
    """What the best threshold maximises, if that is a formula that also takes fractions of rows."""
    if isinstance(metric, str) and metric in ev.METRICS:
        return count_formula(metric)
    costs = ErrorCost(1, 1) if metric == "accuracy" else get_metric(None, metric).function
    return costs.merit if isinstance(costs, ErrorCost) else None


def smooth_threshold(metric: MetricLike, y: np.ndarray, logits: np.ndarray, *, tame: bool = True) -> float:
    """The best threshold when each row counts as positive by its calibrated probability.

    Without `tame`, huge logits count in full, as they did in the records of format 1.
    """
    logits = np.asarray(logits, np.float64)
    merit, order = merit_of_counts(metric), np.argsort(-logits)
    falling = logits[order]
    gaps = np.flatnonzero(falling[1:] < falling[:-1])
    if merit is None or not gaps.size or np.ptp(y) == 0:
        return choose_threshold(metric, y, expit(logits))
    # Each cut flags the rows above one gap; the last two flag all rows and none.
    flagged = np.append(gaps + 1, [len(y), 0])
    labels, has_huge = smoothed_labels(falling, y[order] == 1, tame=tame)
    found = np.append(0, np.cumsum(labels))
    best = np.argmax(merit(found[flagged], flagged - found[flagged], found[-1], len(y) - found[-1]))
    if best >= len(gaps):
        return float(best > len(gaps))
    sides = falling[gaps[best] :][:2]
    # Halfway to a huge logit is a probability next to 0 or 1, far from the middle of the gap.
    return float(expit(sides).mean() if has_huge else expit(sides.mean()))


def mapped_threshold(
    scaler: Callable[[np.ndarray], np.ndarray], threshold: float, logits: np.ndarray
) -> float:
    """The threshold after a rising `scaler`. Rounding changes the label of none of these logits."""
    after, flagged = scaler(logits), expit(np.asarray(logits, np.float64)) >= threshold
    mapped = float(scaler(np.array([logit(threshold)]))[0]) if 0 < threshold < 1 else threshold
    lowest = np.nextafter(after[~flagged].max(initial=-np.inf), np.inf)
    return float(np.clip(mapped, lowest, after[flagged].min(initial=np.inf)))


def check_metric(metric: MetricLike, task: str, validation_y: np.ndarray, n_classes: int) -> None:
    """Raise unless the metric can score these validation rows."""
    found = get_metric(task, metric)
    if isinstance(rule := found.function, RecallAt):
        if not rule.allowed(negatives := int(np.sum(validation_y == 0))):
            raise InputError(
                f"A false-alarm rate of {rule.rate:g} needs {np.ceil(1 / rule.rate):,.0f} negatives among "
                f"the validation rows, and there are {negatives:,}; use a higher rate, or more rows."
            )
    elif not isinstance(metric, str):
        y = validation_y.astype(int) if n_classes else validation_y
        try:
            float(found.function(y, guesses(found.takes, y, n_classes)[-1]))
        except Exception as error:
            raise InputError(
                f"The metric {found.name!r} must take the true values and the model's {found.takes}, "
                f"and return one number; a trial call gave {type(error).__name__}: {error}"
            ) from error


def guesses(takes: str, y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The outputs of models that ignore the features, in the form that a metric `takes`."""
    if not n_classes:
        return [np.full(len(y), value) for value in (y.mean(), np.median(y), (y.min() + y.max()) / 2)]
    if takes == "labels":
        return [np.full(len(y), code) for code in range(n_classes)]
    shares = np.tile(np.bincount(y, minlength=n_classes) / len(y), (len(y), 1))
    if takes == "probabilities":
        return [shares[:, 1] if n_classes == 2 else shares]
    return [np.log(shares[:, 1] / shares[:, 0]) if n_classes == 2 else np.log(shares)]
