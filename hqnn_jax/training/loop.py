"""Epochs with early stopping, for one seed and one fold. Traceable; the caller jits and batches them."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from hqnn_jax.training.forward import CHUNK_SIZE, logits_like, row_logits
from hqnn_jax.training.losses import count_classes, resolve_class_weights
from hqnn_jax.training.monitor import validation_score
from hqnn_jax.training.recipe import Length, Recipe
from hqnn_jax.training.rows import Block, Rows, bucket, float_type, over_blocks, pick, shuffled
from hqnn_jax.training.update import State, all_finite, first_state, update

# Steps fold 0, 1, 2, … into the fit's key, and never come this far.
_VALIDATION_STREAM = np.uint32(2**32 - 1)

# The state, the running mean of the weights, and the summed loss.
_Carry = tuple[State, Any, jax.Array]

_MOST_EPOCHS_AT_ONCE = 1000


class Progress(NamedTuple):
    """A fit after `epoch` epochs. `losses` and `scores` are NaN from there on.

    `best_epoch` indexes them, and is −1 while no epoch has a score. `best_logits` are the validation
    rows' logits at that epoch, or None if `start` was not given those rows. `average` is the running mean
    of the trainable weights, if the recipe asks for one.
    """

    state: State
    epoch: jax.Array
    done: jax.Array
    diverged: jax.Array
    best_params: Any
    best_epoch: jax.Array
    best_logits: jax.Array | None
    losses: jax.Array
    scores: jax.Array
    average: Any = None

    @property
    def params(self) -> Any:
        """The variables that are validated, and kept if they are the best so far."""
        return self.state.params if self.average is None else {**self.state.params, "params": self.average}


def start(
    model: nn.Module, recipe: Recipe, key: jax.Array, fit_rows: Rows, validation_rows: Rows | None = None
) -> Progress:
    """A fit before its first epoch."""
    state = first_state(model, recipe, key, fit_rows.features(jnp.zeros(1, jnp.int32)))
    best_logits = None
    if validation_rows is not None:
        like = logits_like(model, state.params, validation_rows, key, chunk_size(recipe, fit_rows))
        best_logits = jnp.full((validation_rows.capacity, *like.shape[1:]), jnp.nan, like.dtype)
    no, history = jnp.zeros((), bool), jnp.full(recipe.epoch_limit, jnp.nan, float_type())
    best = (state.params, jnp.int32(-1), best_logits)
    average = state.params["params"] if recipe.averaging else None
    return Progress(state, jnp.int32(0), no, no, *best, history, history, average)


def advance(
    model: nn.Module,
    recipe: Recipe,
    progress: Progress,
    fit_rows: Rows,
    validation_rows: Rows,
    until_epoch: ArrayLike,
) -> Progress:
    """Train until the fit is done or has run `until_epoch` epochs. Where it pauses changes nothing."""
    size, length = chunk_size(recipe, fit_rows), recipe.length(jnp.asarray(fit_rows.count))
    recipe = recipe.with_decay(fit_rows.count - (0 if fit_rows.n_made is None else fit_rows.n_made))
    class_weights = None
    if recipe.class_weight is not None:
        like = logits_like(model, progress.best_params, validation_rows, progress.state.key, size)
        class_weights = resolve_class_weights(recipe, *fit_rows.all_labels(), count_classes(like))

    def run_epoch(progress: Progress) -> Progress:
        progress, loss = _train_epoch(model, recipe, progress, fit_rows, class_weights)
        key = jax.random.fold_in(jax.random.fold_in(progress.state.key, _VALIDATION_STREAM), progress.epoch)
        logits = row_logits(model, progress.params, validation_rows, key=key, chunk_size=size)
        score = validation_score(recipe, logits, validation_rows, class_weights)
        return _after_epoch(recipe, length, progress, loss, logits, score)

    return jax.lax.while_loop(lambda now: ~now.done & (now.epoch < until_epoch), run_epoch, progress)


def rows_per_step(recipe: Recipe, capacity: int) -> int:
    """The room in a batch, unless it was made huge to take all the rows at once."""
    return min(recipe.batch_width(capacity), bucket(capacity))


def chunk_size(recipe: Recipe, fit_rows: Rows) -> int:
    """Rows per forward pass outside training: never more than a batch, which is known to fit in memory."""
    return min(recipe.batch_width(fit_rows.capacity), CHUNK_SIZE)


def _train_epoch(
    model: nn.Module, recipe: Recipe, progress: Progress, rows: Rows, class_weights: Any
) -> tuple[Progress, jax.Array]:
    """One pass over the rows, and their mean loss. A batch's spare places are masked."""
    # A short last batch is a noisy step, so the rows are spread evenly unless the size was chosen.
    n_batches = None if recipe.sets("batch_size") else lambda count: recipe.length(count).n_steps

    def train_block(block: Block, carry: _Carry) -> _Carry:
        positions = shuffled(progress.state.key, progress.epoch, rows.count, block.positions)
        batches = rows.features(positions), rows.labels(positions), rows.row_weights(positions)

        def train_batch(index: jax.Array, carry: _Carry) -> _Carry:
            n_real = pick(block.counts, index)
            x, y, weights = jax.tree.map(lambda b: pick(b, index), batches)
            state, loss = update(model, recipe, carry[0], x, y, n_real, class_weights, weights)
            return state, _averaged(recipe, carry[1], state), carry[2] + loss * n_real

        return jax.lax.fori_loop(np.int32(0), block.n_batches, train_batch, carry)

    before = progress.state, progress.average, jnp.zeros((), float_type())
    state, average, total = over_blocks(
        rows, rows_per_step(recipe, rows.capacity), train_block, before, n_batches
    )
    return progress._replace(state=state, average=average), total / rows.count


def _averaged(recipe: Recipe, average: Any, state: State) -> Any:
    """The running mean after one more step. At first its window is shorter, so that it forgets the start."""
    if recipe.averaging is None:
        return None
    weight = jnp.maximum(4 / (state.n_steps.astype(float_type()) + 3), 1 / recipe.averaging)
    return optax.incremental_update(state.params["params"], average, weight)


def _after_epoch(
    recipe: Recipe, length: Length, progress: Progress, loss: jax.Array, logits: jax.Array, score: jax.Array
) -> Progress:
    diverged = ~all_finite((loss, progress.params, logits))
    score = jnp.where(diverged, jnp.nan, score).astype(progress.scores.dtype)
    best = pick(progress.scores, progress.best_epoch)
    beats_best = score < best if recipe.lower_is_better else score > best
    improved = jnp.where(progress.best_epoch < 0, jnp.isfinite(score), beats_best)
    best_params, best_epoch, best_logits = jax.tree.map(
        lambda new, old: jnp.where(improved, new, old),
        (progress.params, progress.epoch, None if progress.best_logits is None else logits),
        (progress.best_params, progress.best_epoch, progress.best_logits),
    )
    finished = (progress.epoch + 1 >= length.max_epochs) | (progress.epoch - best_epoch >= length.patience)
    is_now = jnp.arange(recipe.epoch_limit) == progress.epoch
    return progress._replace(
        epoch=progress.epoch + 1,
        done=finished | diverged,
        # A fit that ends without one finite score has no parameters worth keeping either.
        diverged=diverged | (finished & (best_epoch < 0)),
        best_params=best_params,
        best_epoch=best_epoch,
        best_logits=best_logits,
        losses=jnp.where(is_now, loss, progress.losses),
        scores=jnp.where(is_now, score, progress.scores),
    )


def run_epochs(
    advance: Callable[[Progress, int], Progress],
    progress: Progress,
    *,
    last_epoch: float = math.inf,
    seconds_between_pauses: float = 0.0,
) -> Progress:
    """Call `advance(progress, until_epoch)` until every fit of a batch is done, or at `last_epoch`.

    By default it pauses after each epoch. Where it pauses changes no number.
    """
    until, stride = int(np.asarray(progress.epoch).max()), 1
    while until < last_epoch and not np.asarray(progress.done).all():
        started, until = time.perf_counter(), int(min(until + stride, last_epoch))
        progress = jax.block_until_ready(advance(progress, until))
        affordable = stride * seconds_between_pauses / (time.perf_counter() - started)
        stride = int(np.clip(affordable, 1, _MOST_EPOCHS_AT_ONCE))
    return progress
