"""Training and scoring one batch of fits of a Linen module."""

import functools
import math
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from hqnn_jax.experiments.running.batching import Batcher
from hqnn_jax.experiments.running.padding import (
    Place,
    Pool,
    PoolShape,
    as_trained,
    padded_like,
    places_in_pool,
    pooled,
    shared_shape,
    sizes,
    windows,
)
from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.experiments.running.setup import FitSetup
from hqnn_jax.experiments.spec.experiment import Condition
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
# Training folds step numbers and the last number into a fit's key, and never this one or the one below.
_SCORING_STREAM = np.uint32(2**32 - 2)


class Entrant(NamedTuple):
    """One trial of a batch of fits: its module, the variants of its sweeps, and what sets each fit apart."""

    model: Any
    variants: Mapping[str, Variant]
    fits: Sequence[FitSetup]


def pool_shape(entrant: Entrant, capacity: Capacity, condition: Condition) -> PoolShape:
    """What the rows are padded to. An exact shape is that of the first fit, which must then run alone."""
    models = [entrant.model, *(variant for variant, _ in entrant.variants.values())]
    recipe, _, rows = entrant.fits[0]
    if recipe.batch_width(len(rows.fit[1])) < recipe.batch_width(capacity.fit):
        # A small fit of a large table would fill only an eighth of each wide batch.
        capacity = capacity._replace(fit=LARGE_TABLE_ROWS)
    shape = PoolShape(capacity, rows.n_features, old_widths=condition.old_rules is not None)
    if condition.shares_shapes:
        shape = shared_shape(shape, models, recipe)
    if _any_needs_exact_rows(tuple(as_trained(each, shape) for each in models), (shape.n_features,)):
        return PoolShape(sizes(rows), rows.n_features, exact=True)
    return shape


# Cached here too, so that a thread waits for the lock only once for each model.
@functools.lru_cache(maxsize=256)
def _any_needs_exact_rows(models: tuple[Any, ...], row_shape: tuple[int, ...]) -> bool:
    with PENNYLANE_LOCK:
        return any(needs_exact_rows(model, row_shape, train=True) for model in models)


class Training:
    """Fits of one module whose shapes and static settings agree, from their first weights to their logits."""

    def __init__(
        self, entrant: Entrant, pool: Pool, places: Place, batcher: Batcher, stopping: threading.Event
    ) -> None:
        self._entrant, self._pool, self._places = entrant, pool, places
        self._batcher, self._stopping, self._seconds, self.width = batcher, stopping, 0.0, batcher.width
        self._progress = _first_progress(
            entrant.model, entrant.fits[0].rows.n_features, batcher, pool, places
        )
        self._model = as_trained(entrant.model, pool.shape)
        until = batcher.share(np.int32(0))
        self._advance = batcher.compile(self._model, _advance, (pool, until), (places, self._progress))

    def train(self, last_epoch: float = math.inf) -> None:
        def unless_stopped(progress: loop.Progress, until: int) -> loop.Progress:
            if self._stopping.is_set():
                raise CancelledError
            return self._advance((self._pool, self._batcher.share(np.int32(until))), (self._places, progress))

        started, pause = time.perf_counter(), _SECONDS_BETWEEN_PAUSES
        self._progress = run_epochs(
            unless_stopped, self._progress, last_epoch=last_epoch, seconds_between_pauses=pause
        )
        self._seconds += time.perf_counter() - started

    def best_scores(self) -> np.ndarray:
        """Each fit's best validation score so far; NaN if it diverged."""
        scores, best, diverged = jax.device_get(
            (self._progress.scores, self._progress.best_epoch, self._progress.diverged)
        )
        return np.where(diverged, np.nan, scores[np.arange(len(best)), best])

    def stop(self, which: np.ndarray) -> np.ndarray:
        """End these fits where they are. Returns those of them that would have gone on."""
        done = np.asarray(self._progress.done)
        self._progress = self._progress._replace(done=self._batcher.spread(done | which))
        return which & ~done

    def records(self) -> list[FitRecord]:
        fits, shape = self._entrant.fits, self._pool.shape
        # A small table's held-out rows are scored in less time than optimising that would take.
        logits = self._logits(self._model, None, unoptimised() if shape.widened else None)
        history = jax.device_get(self._progress._replace(state=None, best_params=None, average=None))
        records = [_read_fit(fit, *_fit_at((history, logits), index)) for index, fit in enumerate(fits)]
        return [replace(record, seconds=self._seconds / len(fits)) for record in records]

    def swept_logits(self) -> list[dict[str, Any]]:
        """For each fit, the fields of its record that hold its logits at every level of the sweeps."""
        shape, fits = self._pool.shape, self._entrant.fits
        fields: list[dict[str, Any]] = [{"swept_logits": {}, "swept_validation_logits": {}} for _ in fits]
        for label, (variant, level) in self._entrant.variants.items():
            model = as_trained(variant, shape)
            held_out = self._logits(model, level, None)
            validation = self._logits(model, level, None, _score_validation) if shape.exact else held_out
            for index, (fit, own) in enumerate(zip(fits, fields, strict=True)):
                own["swept_logits"][label] = _test_part(fit, held_out[index], shape.exact)
                n_validation = len(fit.rows.validation[1])
                own["swept_validation_logits"][label] = validation[index, :n_validation].copy()
        return fields

    def _logits(self, model: Any, level: float | None, options: Any, of: Any = None) -> np.ndarray:
        shared = self._pool, None if level is None else self._batcher.share(float_type().type(level))
        trained = self._places, self._progress.best_params
        score = self._batcher.compile(model, of or _score, shared, trained, cpu_options=options)
        return np.asarray(score(shared, trained))


def start_all(
    entrants: Sequence[Entrant], shapes: Sequence[PoolShape], batcher: Batcher, stopping: threading.Event
) -> list[Training]:
    """Entrants of one shape share their rows on the device."""
    pools = {shape: batcher.share(pooled(entrants[0].fits, shape)) for shape in dict.fromkeys(shapes)}
    started = {}
    for index in batcher.unclaimed_first([entrant.model for entrant in entrants]):
        entrant, shape = entrants[index], shapes[index]
        places = batcher.stack(places_in_pool(entrant.fits, shape))
        started[index] = Training(entrant, pools[shape], places, batcher, stopping)
    return [started[index] for index in range(len(entrants))]


def _first_progress(model: Any, n_features: int, batcher: Batcher, pool: Pool, places: Place) -> Any:
    if not pool.shape.widened:
        start = batcher.compile(model, _start, pool, places, cpu_options=_BRIEF)
        return start(pool, places)
    # The weights are drawn at the table's own width, which sets their scale and their random numbers.
    row = batcher.share(np.zeros((1, n_features), float_type()))
    start = batcher.compile(model, _start_on_row, row, places, cpu_options=unoptimised())
    wide = batcher.result_shapes(as_trained(model, pool.shape), _start, pool, places)
    return batcher.spread(padded_like(start(row, places), wide))


def _fit_at(batch: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], batch)


def _start(model: Any, pool: Pool, place: Place) -> loop.Progress:
    fit_rows, validation_rows, _ = windows(pool, place)
    kept = validation_rows if pool.shape.exact else None
    return loop.start(model, place.recipe, jax.random.key(place.seed), fit_rows, kept)


def _start_on_row(model: Any, row: jax.Array, place: Place) -> loop.Progress:
    return loop.start(model, place.recipe, jax.random.key(place.seed), Rows(row, None, 0, 1, 1))


def _advance(model: Any, shared: Any, fit: Any) -> loop.Progress:
    (pool, until_epoch), (place, progress) = shared, fit
    return loop.advance(model, place.recipe, progress, *windows(pool, place)[:2], until_epoch)


def _score(model: Any, shared: Any, fit: Any, *, validation_alone: bool = False) -> jax.Array:
    (pool, noise_level), (place, params) = shared, fit
    key = jax.random.fold_in(jax.random.key(place.seed), _SCORING_STREAM - validation_alone)
    options = {} if noise_level is None else {"noise_level": noise_level}
    fit_rows, validation, held_out = windows(pool, place)
    rows, chunk_size = validation if validation_alone else held_out, loop.chunk_size(place.recipe, fit_rows)
    return loop.row_logits(model, params, rows, key=key, chunk_size=chunk_size, **options)


_score_validation = functools.partial(_score, validation_alone=True)


def _test_part(fit: FitSetup, logits: np.ndarray, exact: bool) -> np.ndarray:
    first = 0 if exact else len(fit.rows.validation[1])
    return logits[first : first + len(fit.rows.test_x)].copy()


def _read_fit(fit: FitSetup, history: loop.Progress, logits: np.ndarray) -> FitRecord:
    epochs, exact = int(history.epoch), history.best_logits is not None
    validation_logits = np.array(history.best_logits if exact else logits[: len(fit.rows.validation[1])])
    record = FitRecord(
        "ok",
        fit.seed,
        losses=np.array(history.losses[:epochs]),
        validation_scores=np.array(history.scores[:epochs]),
        epochs=epochs,
        sizes=fit.recipe.sizes(len(fit.rows.fit[1]), fit.rows.n_made),
    )
    if history.diverged:
        return replace(record, status="diverged", reason=f"training diverged in epoch {epochs}")
    return replace(
        record,
        best_epoch=int(history.best_epoch),
        validation_logits=validation_logits,
        test_logits=_test_part(fit, logits, exact),
    )
