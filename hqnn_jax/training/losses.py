"""Losses of logits and labels. Logits are (rows,) for two classes and (rows, K) for several."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.training.recipe import Recipe

_REDUCTIONS = {"mean": jnp.mean, "sum": jnp.sum, "none": jnp.asarray}


def weighted_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    class_weights: Any = None,
    pos_weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> jax.Array:
    """Cross-entropy with a weight per class, or with `pos_weight` on the positives of two classes.

    `class_weights` is a sequence by class code, a mapping from class code (a class left out weighs 1),
    or "balanced" or "inverse", counted from `labels`. The mean is over rows, not over weights.

    >>> round(float(weighted_cross_entropy(jnp.zeros(2), jnp.array([0, 1]), pos_weight=3.0)), 4)
    1.3863
    """
    logits, labels = _class_inputs(logits, labels)
    if pos_weight is not None:
        if class_weights is not None or logits.ndim > 1:
            raise InputError("pos_weight is for one logit per row and no class_weights; pass only those.")
        class_weights = [1.0, pos_weight]
    losses = -jax.nn.log_sigmoid(_margins(logits, labels))
    return _reduce(_row_weights(class_weights, logits, labels) * losses, reduction)


def focal_loss(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    gamma: ArrayLike = 2.0,
    alpha: ArrayLike | None = 0.25,
    class_weights: Any = None,
    reduction: str = "mean",
) -> jax.Array:
    """Cross-entropy times (1 − p)^gamma, where p is the true class's probability.

    With one logit per row, positives weigh `alpha` and negatives 1 − `alpha`; None weighs both 1.
    `class_weights`, as in `weighted_cross_entropy` or as a sequence in `alpha`, replaces that.
    """
    logits, labels = _class_inputs(logits, labels)
    if class_weights is None and alpha is not None:
        alpha = jnp.asarray(alpha)
        if alpha.ndim:
            class_weights = alpha
        elif logits.ndim == 1:
            class_weights = [1 - alpha, alpha]
    margins = _margins(logits, labels)
    losses = -jax.nn.log_sigmoid(margins)
    # log(1 − p) = log p − margin. The power itself has an infinite slope at p = 1 when gamma < 1.
    focus = jnp.exp(-gamma * (losses + margins))  # type: ignore[operator]
    return _reduce(_row_weights(class_weights, logits, labels) * losses * focus, reduction)


def squared_error(predictions: ArrayLike, targets: ArrayLike, *, reduction: str = "mean") -> jax.Array:
    """The squared difference, averaged within a row that has several outputs."""
    predictions, targets = jnp.asarray(predictions), jnp.asarray(targets)
    if predictions.shape != targets.shape:
        raise InputError(
            f"The predictions have shape {predictions.shape} and the targets {targets.shape}; "
            "give the model one output per target."
        )
    return _reduce(jnp.square(predictions - targets).mean(axis=range(1, targets.ndim)), reduction)


def row_losses(recipe: Recipe, logits: jax.Array, labels: jax.Array, class_weights: Any) -> jax.Array:
    """The recipe's loss of each row."""
    if callable(loss := recipe.loss):
        # Row by row, so that padding can be masked even if the function takes its own mean.
        losses = jax.vmap(lambda logit, label: jnp.mean(loss(logit[None], label[None])))(logits, labels)
        return losses * _row_weights(class_weights, logits, labels)
    if loss == "squared_error":
        return squared_error(logits, labels, reduction="none")
    if loss != "focal":
        return weighted_cross_entropy(logits, labels, class_weights=class_weights, reduction="none")
    gamma, alpha = recipe.focal_gamma, recipe.focal_alpha
    return focal_loss(logits, labels, gamma=gamma, alpha=alpha, class_weights=class_weights, reduction="none")


def count_classes(logits: Any) -> int:
    """How many classes these logits tell apart."""
    return 2 if logits.ndim == 1 else int(logits.shape[-1])


def resolve_class_weights(recipe: Recipe, labels: jax.Array, mask: jax.Array, n_classes: int) -> Any:
    """The recipe's weight for each class, counted from the unmasked labels; None if it has none."""
    if recipe.class_weight is None or recipe.is_regression:
        return None
    if isinstance(recipe.class_weight, str):
        return _counted_weights(recipe.class_weight, labels, mask, n_classes)
    return dict(enumerate(recipe.class_weight))


def _counted_weights(scheme: str, labels: jax.Array, mask: Any, n_classes: int) -> jax.Array:
    check_choice("class weighting", scheme, ("balanced", "inverse"))
    counts = jnp.zeros(n_classes, jnp.int32).at[labels.astype(jnp.int32)].add(jnp.int32(mask))
    present = counts > 0
    inverse = jnp.where(present, 1 / jnp.maximum(counts, 1).astype(float), 0)
    scale = counts.sum() / present.sum() if scheme == "balanced" else present.sum() / inverse.sum()
    return jnp.where(present, scale * inverse, 1)


def _row_weights(class_weights: Any, logits: jax.Array, labels: jax.Array) -> jax.Array | float:
    if class_weights is None:
        return 1.0
    n_classes = count_classes(logits)
    if isinstance(class_weights, str):
        class_weights = _counted_weights(class_weights, labels, True, n_classes)
    elif isinstance(class_weights, Mapping):
        if strangers := [code for code in class_weights if code not in range(n_classes)]:
            raise InputError(f"There is a weight for class {strangers[0]!r}, but only {n_classes} classes.")
        class_weights = [class_weights.get(code, 1.0) for code in range(n_classes)]
    weights = jnp.asarray(class_weights, logits.dtype)
    if weights.shape != (n_classes,):
        raise InputError(f"There are {weights.size} class weights for {n_classes} classes; give one each.")
    if logits.ndim == 1:
        return jnp.where(labels == 1, weights[1], weights[0])
    return weights[labels.astype(jnp.int32)]


def _margins(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The log-odds of the true class against all the others, so that p = sigmoid(margin)."""
    if logits.ndim == 1:
        return jnp.where(labels == 1, logits, -logits)
    is_true = labels[:, None] == jnp.arange(logits.shape[1])
    others = jax.nn.logsumexp(jnp.where(is_true, -jnp.inf, logits), axis=1)
    return jnp.where(is_true, logits, 0).sum(axis=1) - others


def _class_inputs(logits: ArrayLike, labels: ArrayLike) -> tuple[jax.Array, jax.Array]:
    z, y = jnp.asarray(logits), jnp.asarray(labels)
    if z.ndim == 2 and z.shape[1] == 1:
        z = z[:, 0]
    if z.ndim not in (1, 2) or y.shape != z.shape[:1]:
        raise InputError(f"Logits of shape {z.shape} need one label per row, not labels of shape {y.shape}.")
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(labels)):
        check_labels(labels, count_classes(z))
    return z.astype(jnp.result_type(z, float)), y


def check_labels(labels: Any, n_classes: int) -> None:
    """Raise unless the concrete `labels` are class codes that the logits can express."""
    labels = np.asarray(labels)
    strangers = labels[~np.isin(labels, np.arange(n_classes))]
    if strangers.size:
        raise InputError(
            f"The label {strangers[0].item()!r} is not a class code from 0 to {n_classes - 1}. Recode the "
            "labels, give the model one output per class (n_outputs), or use squared error for regression."
        )


def _reduce(losses: jax.Array, reduction: str) -> jax.Array:
    check_choice("reduction", reduction, _REDUCTIONS)
    return _REDUCTIONS[reduction](losses)  # type: ignore[operator]
