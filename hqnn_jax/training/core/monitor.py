"""The validation score and its threshold, inside jit, and the same threshold on the host in float64."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from hqnn_jax.evaluation.decisions import ErrorCost, RecallAt
from hqnn_jax.records.choosing import choose_threshold, smooth_threshold
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.scores import METRICS, get_metric, probabilities, score
from hqnn_jax.training.core.losses import row_losses, weighted_cross_entropy
from hqnn_jax.training.core.rows import Rows
from hqnn_jax.training.core.traced_scores import best_logit, best_score, multiclass_score, ranking_score
from hqnn_jax.training.recipe import Recipe

_OF_COUNTS = ("mcc", "f1", "balanced_accuracy", "accuracy")
_THRESHOLDS_PER_EPOCH = 32


def validation_score(recipe: Recipe, logits: jax.Array, rows: Rows, class_weights: Any) -> jax.Array:
    """What the recipe watches, of these rows' logits; of two classes, at its best threshold."""
    labels, mask = rows.all_labels()
    name, grid = recipe.watched, recipe.threshold_grid
    if recipe.watches_loss:
        return jnp.sum(row_losses(recipe, logits, labels, class_weights), where=mask) / rows.count
    if isinstance(name, str) and name in _OF_COUNTS:
        if logits.ndim == 2:
            return multiclass_score(name, logits, labels, mask)
        return best_score(name, grid, logits, labels, mask, rows.count)
    if name == "mae":
        return jnp.mean(abs(logits - labels).reshape(len(mask), -1).mean(axis=1), where=mask)
    if name in tuple(METRICS["regression"]):
        return _on_host(functools.partial(_score, "regression", name, None), logits, labels, mask)
    if logits.shape[1:] == (2,):
        logits = logits[:, 1] - logits[:, 0]
    task = "binary" if logits.ndim == 1 else "multiclass"
    metric = get_metric(task, name)
    if isinstance(rule := metric.function, ErrorCost | RecallAt):
        signed = best_score(
            lambda *n: metric.sign * rule.of_counts(*n), grid, logits, labels, mask, rows.count
        )
        return metric.sign * signed
    if name in ("pr_auc", "roc_auc"):
        return ranking_score(str(name), logits, labels, mask)
    if name == "log_loss":
        return jnp.mean(weighted_cross_entropy(logits, labels, reduction="none"), where=mask)
    if name == "brier" and task == "binary":
        return jnp.mean(jnp.square(jax.nn.sigmoid(logits) - labels), where=mask)
    return _on_host(functools.partial(_score, task, name, grid), logits, labels, mask)


def logit_threshold(recipe: Recipe, logits: jax.Array, rows: Rows) -> jax.Array:
    """The logit from which a row counts as positive: the labelling of `best_threshold`, but traceable."""
    labels, mask = rows.all_labels()
    name = recipe.threshold_metric
    rule = get_metric(None, name).function
    if recipe.smooth_threshold:
        return _on_host(functools.partial(_threshold_logit, name, None, True), logits, labels, mask)
    if isinstance(rule, ErrorCost | RecallAt):
        return best_logit(rule.merit, recipe.threshold_grid, logits, labels, mask, rows.count)
    if name in _OF_COUNTS:
        return best_logit(str(name), recipe.threshold_grid, logits, labels, mask, rows.count)
    return _on_host(
        functools.partial(_threshold_logit, name, recipe.threshold_grid, False), logits, labels, mask
    )


def best_threshold(recipe: Recipe, y: Any, logits: Any) -> float:
    """The probability from which a row counts as positive, chosen on these rows in float64.

    It is the best of all labellings of the logits' sigmoid, or the first best on the recipe's
    `threshold_grid`. The score is the recipe's metric or else its monitor, or MCC where neither has labels.
    With `smooth_threshold`, each row counts as positive by its calibrated probability, and not by its label.
    """
    return _threshold(recipe.threshold_metric, recipe.threshold_grid, recipe.smooth_threshold, y, logits)


def _threshold(metric: MetricLike, grid: Sequence[float] | None, smooth: bool, y: Any, logits: Any) -> float:
    y, logits = np.asarray(y), np.asarray(logits, np.float64)
    if smooth:
        return smooth_threshold(metric, y, logits)
    return choose_threshold(metric, y, special.expit(logits), grid)


def _score(task: str, metric: MetricLike, grid: Sequence[float] | None, y: Any, logits: Any) -> float:
    y, threshold = y if task == "regression" else y.astype(int), np.nan
    if task == "binary" and get_metric(task, metric).takes == "labels":
        threshold = choose_threshold(metric, y, probabilities(logits), grid, most=_THRESHOLDS_PER_EPOCH)
    return score(task, metric, y, logits, threshold, probabilistic=True)


def _threshold_logit(
    metric: MetricLike, grid: Sequence[float] | None, smooth: bool, y: Any, logits: Any
) -> float:
    """The threshold as a logit, kept between the same two rows when it is rounded."""
    if get_metric(None, metric) in METRICS["regression"].values():
        return np.nan
    threshold = _threshold(metric, grid, smooth, y.astype(int), logits)
    flagged = probabilities(logits) >= threshold
    above_the_rest = np.nextafter(logits[~flagged].max(initial=-np.inf), np.inf)
    return float(
        np.clip(special.logit(min(threshold, 1)), above_the_rest, logits[flagged].min(initial=np.inf))
    )


def _on_host(function: Callable[[Any, Any], float], logits: jax.Array, labels: Any, mask: Any) -> jax.Array:
    """`function(labels, logits)` of the real rows as NumPy arrays, called from compiled code."""

    def call(*arrays: Any) -> np.ndarray:
        logits, labels, real = map(np.asarray, arrays)
        finite = np.isfinite(logits[real]).all()
        return np.asarray(function(labels[real], logits[real]) if finite else np.nan, logits.dtype)

    like = jax.ShapeDtypeStruct((), logits.dtype)
    return jax.pure_callback(call, like, logits, labels, mask, vmap_method="sequential")
