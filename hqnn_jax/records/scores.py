"""The scores that can be read from a fit's stored outputs, by task and name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import check_choice


class Metric(NamedTuple):
    """`function(y, values)` takes `labels`, ranking `logits`, `log_odds` or `probabilities`."""

    function: Callable[[np.ndarray, np.ndarray], float]
    takes: str = "labels"
    higher_is_better: bool = True


def _accuracy(y: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(y == labels))


def _precision(y: np.ndarray, labels: np.ndarray) -> float:
    return float(np.sum(y * labels) / max(np.sum(labels), 1))


def _recall(y: np.ndarray, labels: np.ndarray) -> float:
    return _precision(labels, y)


def _binary_ece(y: np.ndarray, probabilities: np.ndarray) -> float:
    return ev.expected_calibration_error(y, probabilities, n_bins=10, strategy="quantile")


def _top_label_ece(y: np.ndarray, probabilities: np.ndarray) -> float:
    return ev.top_label_ece(y, probabilities, n_bins=10, strategy="quantile")


def _of_regression(name: str, *, higher_is_better: bool = False) -> Metric:
    return Metric(lambda y, values: ev.regression(y, values)[name], higher_is_better=higher_is_better)


METRICS: dict[str, dict[str, Metric]] = {
    "binary": {
        **{name: Metric(function) for name, function in ev.METRICS.items()},
        "accuracy": Metric(_accuracy),
        "precision": Metric(_precision),
        "recall": Metric(_recall),
        "pr_auc": Metric(ev.pr_auc, "logits"),
        "roc_auc": Metric(ev.roc_auc, "logits"),
        "brier": Metric(ev.brier_score, "probabilities", False),
        "ece": Metric(_binary_ece, "probabilities", False),
        "log_loss": Metric(lambda y, z: float(np.logaddexp(0, np.where(y, -z, z)).mean()), "log_odds", False),
    },
    "multiclass": {
        **{name: Metric(function) for name, function in ev.MULTICLASS_METRICS.items()},
        "accuracy": Metric(_accuracy),
        "brier": Metric(ev.multiclass_brier_score, "probabilities", False),
        "ece": Metric(_top_label_ece, "probabilities", False),
        "log_loss": Metric(
            lambda y, z: float(-log_softmax(z, axis=1)[np.arange(len(y)), y].mean()), "log_odds", False
        ),
    },
    "regression": {
        **{name: _of_regression(name, higher_is_better=True) for name in ("r2", "explained_variance")},
        **{
            name: _of_regression(name)
            for name in ("mse", "rmse", "mae", "median_absolute_error", "max_error")
        },
    },
}


def get_metric(task: str, name: str) -> Metric:
    """The metric of that name, or an error that lists those of the task."""
    check_choice(f"{task} metric", name, METRICS[task])
    return METRICS[task][name]


def primary_metric(task: str) -> str:
    """The score that comparisons and tuning go by. Chance scores 0 on both."""
    return "r2" if task == "regression" else "mcc"


def probabilities(logits: np.ndarray) -> np.ndarray:
    """In float64, since float32 probabilities saturate."""
    logits = np.asarray(logits, np.float64)
    return expit(logits) if logits.ndim == 1 else softmax(logits, axis=1)


def predictions(task: str, logits: np.ndarray, threshold: float) -> np.ndarray:
    """Class codes, or the values themselves for regression."""
    if task == "binary":
        return (probabilities(logits) >= threshold).astype(int)
    return logits.argmax(axis=1) if task == "multiclass" else logits


def score(
    task: str, name: str, y: np.ndarray, logits: np.ndarray, threshold: float, probabilistic: bool
) -> float:
    """One score. A learner that only ranks rows has no score that needs probabilities."""
    metric = get_metric(task, name)
    if metric.takes == "labels":
        return float(metric.function(y, predictions(task, logits, threshold)))
    if metric.takes != "logits" and not probabilistic:
        return np.nan
    values = probabilities(logits) if metric.takes == "probabilities" else np.asarray(logits, np.float64)
    return float(metric.function(y, values))
