"""Training and scoring one batch of fits of a Linen module."""

import functools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from hqnn_jax.experiments.running.batching import Batcher, Program
from hqnn_jax.experiments.running.padding import (
    Place,
    Pool,
    PoolShape,
    as_trained,
    padded_like,
    pooled,
    shared_shape,
    sizes,
    windows,
)
from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.experiments.running.setup import FitSetup
from hqnn_jax.experiments.spec.sweeps import Variant
from hqnn_jax.records.record import FitRecord
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.training import Rows, loop
from hqnn_jax.training.forward import needs_exact_rows, unoptimised
from hqnn_jax.training.loop import run_epochs
from hqnn_jax.training.recipe import LARGE_TABLE_ROWS
from hqnn_jax.training.rows import float_type

_SECONDS_BETWEEN_PAUSES = 0.5
# A start is too brief to be worth optimising. Other emitters might round a user's initialiser differently.
_BRIEF = {"xla_backend_optimization_level": 0}
# Training folds step numbers and the last number into a fit's key, and never this one.
_SCORING_STREAM = np.uint32(2**32 - 2)


def fit_modules(
    model: Any,
    fits: Sequence[FitSetup],
    variants: Mapping[str, Variant],
    *,
    batcher: Batcher,
    capacity: Capacity,
    share_code: bool,
    stopping: threading.Event,
) -> list[FitRecord]:
    """Train fits whose shapes and static settings agree, and score their held-out rows."""
    models, n_features = [model, *(variant for variant, _ in variants.values())], fits[0].rows.n_features
    recipe, n_rows = fits[0].recipe, len(fits[0].rows.fit[1])
    if recipe.batch_width(n_rows) < recipe.batch_width(capacity.fit):
        # A small fit of a large table would fill only an eighth of each wide batch.
        capacity = capacity._replace(fit=LARGE_TABLE_ROWS)
    shape = PoolShape(capacity, n_features)
    if share_code:
        shape = shared_shape(shape, models, recipe)
    if not _any_needs_exact_rows(tuple(as_trained(each, shape) for each in models), (shape.n_features,)):
        return _fit_together(model, fits, variants, batcher, shape, stopping)
    # One at a time: in a batch, spare places and fits that have stopped would go on sending jobs.
    exact = [([fit], PoolShape(sizes(fit.rows), n_features, exact=True)) for fit in fits]
    return [_fit_together(model, one, variants, batcher.single(), shape, stopping)[0] for one, shape in exact]


# Cached here too, so that a thread waits for the lock only once for each model.
@functools.lru_cache(maxsize=256)
def _any_needs_exact_rows(models: tuple[Any, ...], row_shape: tuple[int, ...]) -> bool:
    with PENNYLANE_LOCK:
        return any(needs_exact_rows(model, row_shape, train=True) for model in models)


def _fit_together(
    model: Any,
    fits: Sequence[FitSetup],
    variants: Mapping[str, Variant],
    batcher: Batcher,
    shape: PoolShape,
    stopping: threading.Event,
) -> list[FitRecord]:
    pool, places = pooled(fits, shape)
    pool, places = batcher.share(pool), batcher.stack(places)
    progress = _first_progress(model, fits[0].rows.n_features, batcher, pool, places)
    advance, score = batcher.compile(
        as_trained(model, shape),
        (_advance, (pool, batcher.share(np.int32(0))), (places, progress)),
        (_score, (pool, None), (places, progress.best_params)),
    )
    started = time.perf_counter()
    progress = _train(advance, batcher, pool, places, progress, stopping)
    trained = places, progress.best_params
    logits = np.asarray(score((pool, None), trained))
    seconds = (time.perf_counter() - started) / len(fits)

    swept = {}
    for label, (variant, level) in variants.items():
        shared = pool, None if level is None else batcher.share(float_type().type(level))
        [score] = batcher.compile(as_trained(variant, shape), (_score, shared, trained))
        swept[label] = np.asarray(score(shared, trained))
    history = jax.device_get(progress._replace(state=None, best_params=None))
    records = [_read_fit(fit, _fit_at((history, logits, swept), index)) for index, fit in enumerate(fits)]
    compiling = batcher.compile_seconds / len(fits)
    return [replace(record, seconds=seconds, compile_seconds=compiling) for record in records]


def _first_progress(model: Any, n_features: int, batcher: Batcher, pool: Pool, places: Place) -> Any:
    if not pool.shape.widened:
        [start] = batcher.compile(model, (_start, pool, places), cpu_options=_BRIEF)
        return start(pool, places)
    # The weights are drawn at the table's own width, which sets their scale and their random numbers.
    row = batcher.share(np.zeros((1, n_features), float_type()))
    [start] = batcher.compile(model, (_start_on_row, row, places), cpu_options=unoptimised())
    wide = batcher.result_shapes(as_trained(model, pool.shape), _start, pool, places)
    return batcher.spread(padded_like(start(row, places), wide))


def _fit_at(batch: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], batch)


def _train(
    advance: Program, batcher: Batcher, pool: Pool, places: Place, progress: Any, stopping: threading.Event
) -> Any:
    def unless_stopped(progress: loop.Progress, until: int) -> loop.Progress:
        if stopping.is_set():
            raise CancelledError
        return advance((pool, batcher.share(np.int32(until))), (places, progress))

    return run_epochs(unless_stopped, progress, seconds_between_pauses=_SECONDS_BETWEEN_PAUSES)


def _start(model: Any, pool: Pool, place: Place) -> loop.Progress:
    fit_rows, validation_rows, _ = windows(pool, place)
    kept = validation_rows if pool.shape.exact else None
    return loop.start(model, place.recipe, jax.random.key(place.seed), fit_rows, kept)


def _start_on_row(model: Any, row: jax.Array, place: Place) -> loop.Progress:
    return loop.start(model, place.recipe, jax.random.key(place.seed), Rows(row, None, 0, 1, 1))


def _advance(model: Any, shared: Any, fit: Any) -> loop.Progress:
    (pool, until_epoch), (place, progress) = shared, fit
    return loop.advance(model, place.recipe, progress, *windows(pool, place)[:2], until_epoch)


def _score(model: Any, shared: Any, fit: Any) -> jax.Array:
    (pool, noise_level), (place, params) = shared, fit
    key = jax.random.fold_in(jax.random.key(place.seed), _SCORING_STREAM)
    options = {} if noise_level is None else {"noise_level": noise_level}
    fit_rows, _, held_out = windows(pool, place)
    return loop.row_logits(
        model, params, held_out, key=key, chunk_size=loop.chunk_size(place.recipe, fit_rows), **options
    )


def _read_fit(fit: FitSetup, outputs: Any) -> FitRecord:
    history, logits, swept = outputs
    epochs, n_validation = int(history.epoch), len(fit.rows.validation[1])
    validation_logits, first_test = history.best_logits, 0
    if validation_logits is None:
        validation_logits, first_test = logits[:n_validation], n_validation
    test = slice(first_test, first_test + len(fit.rows.test_x))
    record = FitRecord(
        "ok",
        fit.seed,
        losses=history.losses[:epochs].copy(),
        validation_scores=history.scores[:epochs].copy(),
        epochs=epochs,
        sizes=fit.recipe.sizes(len(fit.rows.fit[1]), fit.rows.n_made),
    )
    if history.diverged:
        return replace(record, status="diverged", reason=f"training diverged in epoch {epochs}")
    return replace(
        record,
        best_epoch=int(history.best_epoch),
        validation_logits=validation_logits.copy(),
        test_logits=logits[test].copy(),
        swept_logits={label: values[test].copy() for label, values in swept.items()},
    )
