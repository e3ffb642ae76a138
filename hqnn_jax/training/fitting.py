"""A whole fit as one pure function."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.training import loop
from hqnn_jax.training.forward import needs_exact_rows
from hqnn_jax.training.losses import check_labels, count_classes
from hqnn_jax.training.monitor import logit_threshold
from hqnn_jax.training.recipe import Recipe, as_recipe
from hqnn_jax.training.rows import Rows, as_rows
from hqnn_jax.training.unused_settings import refuse_unused


class Fit(NamedTuple):
    """The outcome of `fit`. It is a PyTree, so under `jax.vmap` every field gains a leading axis.

    Attributes:
        params: The variables of the best epoch, ready for `model.apply`.
        threshold: That epoch's best probability threshold; NaN unless the task is binary.
        logit_threshold: The same as a logit. Compare with this one: float32 probabilities saturate.
        best_epoch: An index into `losses` and `scores`; −1 if no epoch had a score.
        best_score: The validation score of that epoch.
        n_epochs: How many epochs ran.
        diverged: Whether the loss, the parameters or the validation logits stopped being finite.
        losses: Each epoch's mean training loss, NaN past `n_epochs`.
        scores: Each epoch's validation score, NaN past `n_epochs`.
        validation_logits: The best epoch's logits of the validation rows, with zeros for padding.
        is_shifted: Whether SMOTE, class weights or the loss may have moved the logits off the real shares
            of the classes. Then a `BaseRateScaler`, fitted on `validation_logits`, gives the probabilities.
    """

    params: Any
    threshold: jax.Array
    logit_threshold: jax.Array
    best_epoch: jax.Array
    best_score: jax.Array
    n_epochs: jax.Array
    diverged: jax.Array
    losses: jax.Array
    scores: jax.Array
    validation_logits: jax.Array
    is_shifted: jax.Array


def fit(
    model: nn.Module,
    recipe: Recipe | Mapping[str, Any] | None,
    key: jax.Array,
    fit_data: Any,
    validation_data: Any,
) -> Fit:
    """Train with early stopping. Each set of rows is a pair (x, y) or `Rows`.

    The function is pure, so it can be jitted, and vmapped over keys, recipes and rows.
    """
    given = recipe = as_recipe(recipe)
    rows = rows_for(model, recipe, fit_data, validation_data)
    task = rows[0].task
    if task is None and _is_concrete(rows[0]) and is_regression(recipe, _real_labels(rows[0])):
        task = "regression"
    recipe = recipe if task is None else recipe.for_task(task)
    # This trace is the one that the call below reuses.
    logits = _fit.eval_shape(model, recipe, key, *rows).validation_logits
    check_targets(recipe, logits, *rows)
    if task is None and not recipe.takes_any_target:
        task = (
            "regression" if recipe.is_regression else "binary" if count_classes(logits) == 2 else "multiclass"
        )
    if task is not None:
        refuse_unused(given, task, oversample=rows[0].n_made is not None)
    return _fit(model, recipe, key, *rows)


def is_regression(recipe: Recipe, labels: np.ndarray) -> bool:
    """Whether the loss says so or, where none is set, some label is not a whole number."""
    return recipe.is_regression or (not recipe.sets("loss") and bool(np.any(labels % 1 > 0)))


def rows_for(model: nn.Module, recipe: Recipe, fit_data: Any, validation_data: Any) -> tuple[Rows, Rows]:
    """The checked fit and validation rows, padded only if the model cannot tell."""
    rows = as_rows(fit_data), as_rows(validation_data)
    _check_rows(recipe, *rows)
    if not needs_exact_rows(model, rows[0].x.shape[1:], train=True):
        return rows
    rows = as_rows(fit_data, exact=True), as_rows(validation_data, exact=True)
    if not all(part.exact for part in rows):
        raise InputError(
            f"{type(model).__name__} mixes the rows of a batch or sends them to a device, so it must get no "
            "padding, which Rows with a traced count need; pass pairs (x, y), or loop over the folds."
        )
    return rows


def _check_rows(recipe: Recipe, fit_rows: Rows, validation_rows: Rows) -> None:
    """Raise unless the two sets of rows can belong to one fit."""
    if any(np.ndim(leaf) for leaf in jax.tree.leaves(recipe)):
        raise InputError("One fit takes one value of each setting; use jax.vmap to try several.")
    if np.ndim(fit_rows.count) or np.ndim(validation_rows.count):
        raise InputError("One fit takes one fold; use jax.vmap over the folds, or pass those of folds[0].")
    shapes = fit_rows.x.shape[1:], validation_rows.x.shape[1:]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"A fit row has shape {shapes[0]} and a validation row {shapes[1]}; give both the same columns."
        )
    for rows in filter(_is_concrete, (fit_rows, validation_rows)):
        room = min(rows.capacity, len(rows.x) - int(rows.start))
        if not 0 < rows.count <= room or rows.start < 0:
            raise InputError(f"These Rows have room for 1 to {room} rows, but their count is {rows.count}.")


def check_targets(recipe: Recipe, logits: Any, *windows: Rows) -> None:
    """Raise if a concrete label is not a class that logits of this shape can express."""
    if recipe.is_regression or recipe.takes_any_target:
        return
    for rows in filter(_is_concrete, windows):
        check_labels(_real_labels(rows), count_classes(logits))


def _real_labels(rows: Rows) -> np.ndarray:
    return np.asarray(rows.y)[int(rows.start) :][: int(rows.count)]


def _is_concrete(rows: Rows) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in (rows.y, rows.start, rows.count))


@functools.partial(BoundedJit, static_argnums=0)
def _fit(model: nn.Module, recipe: Recipe, key: jax.Array, fit_rows: Rows, validation_rows: Rows) -> Fit:
    progress = loop.start(model, recipe, key, fit_rows, validation_rows)
    progress = loop.advance(model, recipe, progress, fit_rows, validation_rows, recipe.epoch_limit)
    logits = jnp.asarray(progress.best_logits)
    labels, _ = validation_rows.all_labels()
    threshold = jnp.full((), jnp.nan, logits.dtype)
    if logits.ndim == 1 and not recipe.is_regression:
        exists = (progress.best_epoch >= 0) & ((labels == 0) | (labels == 1)).all()
        threshold = jnp.where(exists, logit_threshold(recipe, logits, validation_rows), threshold)
    return Fit(
        params=progress.best_params,
        threshold=jax.nn.sigmoid(threshold),
        logit_threshold=threshold,
        best_epoch=progress.best_epoch,
        best_score=progress.scores[progress.best_epoch],
        n_epochs=progress.epoch,
        diverged=progress.diverged,
        losses=progress.losses,
        scores=progress.scores,
        validation_logits=logits,
        is_shifted=jnp.asarray(recipe.shifts_probabilities or fit_rows.n_made is not None),
    )
