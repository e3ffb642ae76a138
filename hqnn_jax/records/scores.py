"""The scores that can be read from a fit's stored outputs, by task and name."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.evaluation.metrics import ErrorCost, RecallAt, false_alarm_rate
from hqnn_jax.records.metric import Metric, MetricLike

_LABELS = {"pr_auc": "PR-AUC", "roc_auc": "ROC AUC", "brier": "Brier score"} | {
    name: name.upper() for name in ("mcc", "f1", "ece", "mse", "rmse", "mae")
}
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_WITH_NUMBERS = ("recall@0.01", "cost:fp=1,fn=10")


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


def _binary_log_loss(y: np.ndarray, log_odds: np.ndarray) -> float:
    return float(np.logaddexp(0, np.where(y, -log_odds, log_odds)).mean())


def _multiclass_log_loss(y: np.ndarray, log_odds: np.ndarray) -> float:
    return float(-log_softmax(log_odds, axis=1)[np.arange(len(y)), y].mean())


def _of_regression(*names: str) -> dict[str, Callable[..., float]]:
    return {name: lambda y, values, name=name: ev.regression(y, values)[name] for name in names}


def _named(takes: str, higher_is_better: bool, /, **functions: Callable[..., float]) -> dict[str, Metric]:
    shared: dict[str, Any] = {"takes": takes, "higher_is_better": higher_is_better}
    return {
        name: Metric(function, name=name, label=_LABELS.get(name, ""), **shared)
        for name, function in functions.items()
    }


METRICS: dict[str, dict[str, Metric]] = {
    "binary": {
        **_named("labels", True, **ev.METRICS, accuracy=_accuracy, precision=_precision, recall=_recall),
        **_named("logits", True, pr_auc=ev.pr_auc, roc_auc=ev.roc_auc),
        **_named("probabilities", False, brier=ev.brier_score, ece=_binary_ece),
        **_named("log_odds", False, log_loss=_binary_log_loss),
    },
    "multiclass": {
        **_named("labels", True, **ev.MULTICLASS_METRICS, accuracy=_accuracy),
        **_named("probabilities", False, brier=ev.multiclass_brier_score, ece=_top_label_ece),
        **_named("log_odds", False, log_loss=_multiclass_log_loss),
    },
    "regression": {
        **_named("labels", True, **_of_regression("r2", "explained_variance")),
        **_named(
            "labels", False, **_of_regression("mse", "rmse", "mae", "median_absolute_error", "max_error")
        ),
    },
}
FALSE_ALARM_RATE = Metric(false_alarm_rate, higher_is_better=False, label="false alarms")


def get_metric(task: str | None, metric: MetricLike) -> Metric:
    """The metric that a name or a function stands for in that task, or with None in any task."""
    if not isinstance(metric, str):
        own = metric if isinstance(metric, Metric) else Metric(metric)
        if task == "regression" and own.takes != "labels":
            raise InputError(f"Regression has no {own.takes}; leave `takes` out to get the predicted values.")
        return own
    offered = METRICS[task] if task else METRICS["binary"] | METRICS["regression"]
    if metric in offered:
        return offered[metric]
    if task in ("binary", None) and (found := _with_numbers(metric)):
        return found
    choices = [*offered, *_WITH_NUMBERS] if task in ("binary", None) else offered
    raise unknown_name(f"{task} metric" if task else "metric", metric, choices)


def _with_numbers(text: str) -> Metric | None:
    text = text.replace(" ", "")
    if found := re.fullmatch(f"recall@{_NUMBER}(%?)", text):
        rate = float(found[1]) / (100 if found[2] else 1)
        return Metric(RecallAt(rate), name="recall", label=f"recall at {100 * rate:g}% false alarms")
    if (found := re.fullmatch(f"cost:(fp|fn)={_NUMBER},(fp|fn)={_NUMBER}", text)) and found[1] != found[3]:
        costs = ErrorCost(**{found[1]: float(found[2]), found[3]: float(found[4])})
        return Metric(costs, higher_is_better=False, name="cost", label="cost per row")
    return None


def primary_metric(task: str) -> str:
    """The score that comparisons and tuning go by, unless the user names one. Chance scores 0 on both."""
    return "r2" if task == "regression" else "mcc"


def probabilities(logits: np.ndarray) -> np.ndarray:
    """In float64, since float32 probabilities saturate."""
    logits = np.asarray(logits, np.float64)
    return expit(logits) if logits.ndim == 1 else softmax(logits, axis=1)


def predictions(task: str, logits: np.ndarray, threshold: Any) -> np.ndarray:
    """Class codes, or the values themselves for regression. `threshold` is a fit's `label_rule`."""
    if task == "binary":
        return (probabilities(logits) >= threshold).astype(int)
    if task == "multiclass":
        return (logits - threshold if np.ndim(threshold) else logits).argmax(axis=1)
    return logits


def score(
    task: str, name: MetricLike, y: np.ndarray, logits: np.ndarray, threshold: Any, probabilistic: bool
) -> float:
    """One score. A learner that only ranks rows has no score that needs probabilities."""
    metric = get_metric(task, name)
    if metric.takes == "labels":
        return float(metric.function(y, predictions(task, logits, threshold)))
    if metric.needs_probabilities and not probabilistic:
        return np.nan
    values = probabilities(logits) if metric.takes == "probabilities" else np.asarray(logits, np.float64)
    return float(metric.function(y, values))
