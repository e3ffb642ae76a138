"""The scores that can be read from a fit's stored outputs: by task and name, or the user's own."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, log_softmax, softmax

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError, check_choice, unknown_name
from hqnn_jax.evaluation.metrics import ErrorCost, RecallAt, false_alarm_rate

_INPUTS = ("labels", "logits", "log_odds", "probabilities")
_LABELS = {"pr_auc": "PR-AUC", "roc_auc": "ROC AUC", "brier": "Brier score"} | {
    name: name.upper() for name in ("mcc", "f1", "ece", "mse", "rmse", "mae")
}
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_WITH_NUMBERS = ("recall@0.01", "cost:fp=1,fn=10")


@dataclass(frozen=True)
class Metric:
    """A score of your own. A bare function stands for `Metric(function)`.

    Args:
        function: Of the true class codes and a model's outputs, both NumPy arrays. It returns one number.
        takes: Which outputs: "labels" (in regression, the predicted values), "probabilities", "log_odds",
            or "logits", of which only the order may count.
        higher_is_better: False for an error or a cost.
        name: Its name in the keys of a result; by default the function's.
        label: Its name in sentences, tables and plots; by default `name`.

    >>> from sklearn.metrics import hinge_loss
    >>> Metric(hinge_loss, takes="log_odds", higher_is_better=False).label
    'hinge loss'
    """

    function: Callable[[Any, Any], float]
    _: KW_ONLY
    takes: str = "labels"
    higher_is_better: bool = True
    name: str = ""
    label: str = ""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A metric is a name such as 'pr_auc', or a function, not {self.function!r}.")
        check_choice("input of a metric", self.takes, _INPUTS)
        own = getattr(getattr(self.function, "func", self.function), "__name__", "")
        object.__setattr__(self, "name", self.name or (own if own.isidentifier() else "score"))
        object.__setattr__(self, "label", self.label or self.name.replace("_", " ").strip())

    def __str__(self) -> str:
        return self.label

    @property
    def sign(self) -> int:
        """What to multiply a score by, so that higher is better."""
        return 1 if self.higher_is_better else -1

    @property
    def needs_probabilities(self) -> bool:
        """Whether a learner that only ranks rows has no such score."""
        return self.takes in ("probabilities", "log_odds")


MetricLike: TypeAlias = str | Metric | Callable[[Any, Any], float]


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
