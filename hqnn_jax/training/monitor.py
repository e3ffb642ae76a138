"""The validation score and its threshold, inside jit, and the same threshold on the host in float64."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import special

from hqnn_jax.evaluation import BaseRateScaler
from hqnn_jax.evaluation.metrics import CountFormula, ErrorCost, RecallAt
from hqnn_jax.evaluation.significance.ties import ROUND_OFF
from hqnn_jax.records.choosing import choose_threshold, smooth_threshold
from hqnn_jax.records.scores import METRICS, Metric, MetricLike, get_metric, probabilities, score
from hqnn_jax.training.losses import row_losses, weighted_cross_entropy
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.rows import Rows

_OF_COUNTS = ("mcc", "f1", "balanced_accuracy", "accuracy")
_THRESHOLDS_PER_EPOCH = 32

# Beyond these logits the float64 sigmoid is exactly 0 or 1, so no threshold can tell rows apart.
_SATURATED = (-709.79, 36.74)
# Logits nearer to zero have a float64 sigmoid of exactly one half.
_NEGLIGIBLE = 2.0**-60
# Stands for infinity: the logit of padding, and the outer side of the first and last gaps.
_FAR = 2.0**20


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
    if recipe.smooths:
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
    return _threshold(recipe.threshold_metric, recipe.threshold_grid, recipe.smooths, y, logits)


def choosing_metric(recipe: Recipe, task: str) -> Metric:
    """What ranks finished fits of this recipe. The loss is the plain one, whatever they trained on."""
    plain = "mse" if task == "regression" else "log_loss"
    return get_metric(task, plain if recipe.watches_loss else recipe.watched)


def validation_merit(recipe: Recipe, task: str, y: Any, logits: Any, *, calibrate: bool) -> float:
    """A fit's `choosing_metric` on its validation rows, turned so that higher is better.

    `calibrate` is for outputs that are no true log-odds: an SVM's, or those after SMOTE or class weights.
    """
    metric, y, logits = choosing_metric(recipe, task), np.asarray(y), np.asarray(logits, np.float64)
    if calibrate and metric.needs_probabilities:
        logits = BaseRateScaler.fit(logits, y).logits(logits)
    return metric.sign * _score(
        task, metric if recipe.watches_loss else recipe.watched, recipe.threshold_grid, y, logits
    )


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


def best_score(
    metric: str | CountFormula,
    grid: Sequence[float] | None,
    logits: jax.Array,
    labels: Any,
    mask: Any,
    count: Any,
) -> jax.Array:
    """The highest score of any threshold, or of those on the grid."""
    if grid is not None:
        return _grid_scores(metric, grid, logits, labels, mask).max()
    return _gap_scores(metric, _sorted_codes(logits, labels, mask), count).max()


def best_logit(
    metric: str | CountFormula,
    grid: Sequence[float] | None,
    logits: jax.Array,
    labels: Any,
    mask: Any,
    count: Any,
) -> jax.Array:
    """The threshold with the highest score, as a logit."""
    if grid is not None:
        scores = _grid_scores(metric, grid, logits, labels, mask)
        return jnp.asarray(_grid_logits(grid, logits.dtype))[jnp.argmax(_is_best(scores))]
    codes = _sorted_codes(logits, labels, mask)
    above = _decode(codes, logits.dtype)
    below = jnp.concatenate([jnp.full(1, -_FAR, above.dtype), above[:-1]])
    sides = jnp.stack([below, above])
    # The logit of the midpoint of the two probabilities, which float32 itself would round to 1.
    middle = jnp.logaddexp(*jax.nn.log_sigmoid(sides)) - jnp.logaddexp(*jax.nn.log_sigmoid(-sides))
    # Of the best gaps, the one nearest 0.5, which has the largest tail; of two as near, the lower.
    tails = jnp.where(_is_best(_gap_scores(metric, codes, count)), jax.nn.sigmoid(-abs(middle)), -1)
    gap = jnp.argmax(tails >= tails.max() * (1 - 8 * jnp.finfo(tails.dtype).eps) - ROUND_OFF)
    threshold = jnp.where(middle[gap] > below[gap], jnp.minimum(middle[gap], above[gap]), above[gap])
    threshold = jnp.where(above[gap] <= _SATURATED[0], -jnp.inf, threshold)
    return jnp.where(below[gap] >= _SATURATED[1], jnp.inf, threshold)


def ranking_score(metric: str, logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """PR-AUC or ROC AUC, from how many rows of each class lie below each positive."""
    is_positive = mask & (labels == 1)
    positives, negatives = (
        jnp.sort(jnp.where(of, logits, jnp.inf)) for of in (is_positive, mask & ~is_positive)
    )
    n_positives, n_negatives = is_positive.sum(), (mask & ~is_positive).sum()
    below = jnp.searchsorted(negatives, logits)
    if metric == "roc_auc":
        terms = (below + jnp.searchsorted(negatives, logits, side="right")) / (2 * n_negatives)
    else:
        tp = n_positives - jnp.searchsorted(positives, logits)
        terms = tp / (tp + n_negatives - below)
    return jnp.mean(terms, where=is_positive)


def _is_best(scores: jax.Array) -> jax.Array:
    return scores >= scores.max() - 2 * jnp.finfo(scores.dtype).eps


def _sorted_codes(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """Each row as one integer, in order of logit, with its label in the last bit; padding comes last.

    XLA sorts one integer array several times faster than logits with their labels. Flushing negligible
    logits to zero frees an exponent bit for the label, so that no two logits merge to make room.
    """
    logits = jnp.append(jnp.where(mask, jnp.clip(logits, *_SATURATED), _FAR), _FAR)
    floor = _bits_of_negligible(logits.dtype)
    size = lax.max(lax.bitcast_convert_type(abs(logits), floor.dtype), floor) - floor
    codes = 2 * jnp.where(logits < 0, -size, size) + jnp.append(mask & (labels == 1), False)
    return lax.sort(codes, is_stable=False)


def _decode(codes: jax.Array, dtype: Any) -> jax.Array:
    size = codes >> 1
    return jnp.sign(size) * lax.bitcast_convert_type(abs(size) + _bits_of_negligible(dtype), dtype)


def _bits_of_negligible(dtype: Any) -> np.ndarray:
    return np.array(_NEGLIGIBLE, dtype).view(f"int{8 * np.dtype(dtype).itemsize}")


def _gap_scores(metric: str | CountFormula, codes: jax.Array, count: jax.Array) -> jax.Array:
    """The score when the k lowest rows are called negative, for each k; −∞ where that would split a tie."""
    is_positive, rank = codes & 1, codes >> 1
    positives_so_far = lax.cumsum(is_positive)
    false_negatives = positives_so_far - is_positive
    true_negatives = lax.iota(codes.dtype, len(codes)) - false_negatives
    positives = positives_so_far[-1]
    scores = _binary_score(metric, false_negatives, true_negatives, positives, count - positives)
    return jnp.where(jnp.append(True, rank[1:] != rank[:-1]), scores, -jnp.inf)


def _grid_logits(grid: Sequence[float], dtype: Any) -> np.ndarray:
    """The grid as logits, rounded up so that comparing in `dtype` agrees with comparing in float64."""
    exact = np.minimum(special.logit(grid), _SATURATED[1])
    rounded = exact.astype(dtype)
    return np.where(rounded < exact, np.nextafter(rounded, np.inf), rounded)


def _grid_scores(
    metric: str | CountFormula, grid: Sequence[float], logits: jax.Array, labels: jax.Array, mask: jax.Array
) -> jax.Array:
    bins = jnp.searchsorted(_grid_logits(grid, logits.dtype), logits, side="right")
    counts = jnp.zeros((2, len(grid) + 1), jnp.int32).at[jnp.int32(labels == 1), bins].add(jnp.int32(mask))
    negatives, positives = lax.cumsum(counts, axis=1)
    return _binary_score(metric, positives[:-1], negatives[:-1], positives[-1], negatives[-1])


def _binary_score(metric: str | CountFormula, fn: Any, tn: Any, positives: Any, negatives: Any) -> jax.Array:
    # Differences are taken in integers and products in floats: int32 overflows from 46,341 rows.
    tp, fp, fn, tn = (count.astype(float) for count in (positives - fn, negatives - tn, fn, tn))
    if callable(metric):
        return jnp.asarray(metric(tp, fp, tp + fn, tn + fp))
    if metric == "accuracy":
        return (tp + tn) / (tp + fp + fn + tn)
    if metric == "f1":
        return _ratio(2 * tp, 2 * tp + fp + fn)
    if metric == "balanced_accuracy":
        return _ratio(tp * (tn + fp) + tn * (tp + fn), 2 * (tp + fn) * (tn + fp))
    # Neither product exceeds the denominator, so their difference loses nothing to cancellation.
    return _ratio(tp * tn - fp * fn, jnp.sqrt((tp + fp) * (tn + fn) * ((tp + fn) * (tn + fp))))


def multiclass_score(metric: str, logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    classes = jnp.arange(logits.shape[1])[:, None]
    called, true = mask & (logits.argmax(axis=1) == classes), mask & (labels == classes)
    cells = jnp.stack([called & true, called & ~true, ~called & true, mask & ~called & ~true])
    tp, fp, fn, tn = cells.sum(axis=-1).astype(float)
    if metric == "accuracy":
        return tp.sum() / (tp + fn).sum()
    if metric == "f1":
        return jnp.mean(_ratio(2 * tp, 2 * tp + fp + fn), where=tp + fp + fn > 0)
    if metric == "balanced_accuracy":
        return jnp.mean(_ratio(tp, tp + fn), where=tp + fn > 0)
    # Gorodkin's coefficient as sums of one-against-the-rest terms, which avoids subtracting squares.
    spread = ((tp + fp) * (tn + fn)).sum() * ((tp + fn) * (tn + fp)).sum()
    return _ratio((tp * tn - fp * fn).sum(), jnp.sqrt(spread))


def _ratio(numerator: jax.Array, denominator: jax.Array) -> jax.Array:
    return jnp.where(denominator > 0, numerator / jnp.maximum(denominator, 1), 0)
