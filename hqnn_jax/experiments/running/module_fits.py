"""Training and scoring one batch of fits of a Linen module."""

import functools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from hqnn_jax.experiments.running.batching import PENNYLANE_LOCK, Batcher, Program
from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.experiments.running.split_rows import FitSetup, Prepared
from hqnn_jax.experiments.spec.sweeps import Variant
from hqnn_jax.records.record import FitRecord
from hqnn_jax.training import Recipe, Rows
from hqnn_jax.training.core import loop
from hqnn_jax.training.core.forward import needs_exact_rows
from hqnn_jax.training.core.rows import float_type
from hqnn_jax.training.epochs import run_epochs

_SECONDS_BETWEEN_PAUSES = 0.5
# Training folds step numbers and the last number into a fit's key, and never this one.
_SCORING_STREAM = np.uint32(2**32 - 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Pool:
    """Each split's fit, validation and test rows, held once however many fits read them.

    An `exact` pool holds one split, whose sizes are the capacity.
    """

    x: Any
    y: Any
    capacity: Capacity = field(metadata={"static": True})
    exact: bool = field(metadata={"static": True})


class _Place(NamedTuple):
    """A fit on the device: its settings, and where its rows lie in the pool."""

    recipe: Recipe
    seed: Any
    start: Any
    n_fit: Any
    n_validation: Any
    n_test: Any


def fit_modules(
    model: Any,
    fits: Sequence[FitSetup],
    variants: Mapping[str, Variant],
    *,
    batcher: Batcher,
    capacity: Capacity,
    stopping: threading.Event,
) -> list[FitRecord]:
    """Train fits whose shapes and static settings agree, and score their held-out rows."""
    models, row_shape = [model, *(variant for variant, _ in variants.values())], (fits[0].rows.n_features,)
    if not _any_needs_exact_rows(tuple(models), row_shape):
        return _fit_together(model, fits, variants, batcher, capacity, stopping)
    # One at a time: in a batch, spare places and fits that have stopped would go on sending jobs.
    return [_fit_together(model, [fit], variants, batcher.single(), None, stopping)[0] for fit in fits]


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
    capacity: Capacity | None,
    stopping: threading.Event,
) -> list[FitRecord]:
    """One batch of fits. Without a `capacity` it is one fit, whose rows are not padded."""
    pool, places = _pool(fits, capacity)
    pool, places = batcher.share(pool), batcher.stack(places)
    [start] = batcher.compile(model, (_start, pool, places), brief=True)
    progress = start(pool, places)
    advance, score = batcher.compile(
        model,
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
        swept[label] = np.asarray(batcher.compile(variant, (_score, shared, trained))[0](shared, trained))
    history = jax.device_get(progress._replace(state=None, best_params=None))
    return [
        _read_fit(fit, _fit_at((history, logits, swept), index), seconds) for index, fit in enumerate(fits)
    ]


def _fit_at(batch: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], batch)


def _train(
    advance: Program, batcher: Batcher, pool: _Pool, places: _Place, progress: Any, stopping: threading.Event
) -> Any:
    def unless_stopped(progress: loop.Progress, until: int) -> loop.Progress:
        if stopping.is_set():
            raise CancelledError
        return advance((pool, batcher.share(np.int32(until))), (places, progress))

    return run_epochs(unless_stopped, progress, seconds_between_pauses=_SECONDS_BETWEEN_PAUSES)


def _pool(fits: Sequence[FitSetup], capacity: Capacity | None) -> tuple[_Pool, list[_Place]]:
    splits = list({id(fit.rows): fit.rows for fit in fits}.values())
    exact, capacity = capacity is None, capacity or _sizes(splits[0])
    span = sum(capacity)
    # A power of two of slots keeps a short last batch from compiling many more shapes.
    n_slots = 1 << (len(splits) - 1).bit_length()
    label_type = float_type() if splits[0].fit[1].dtype.kind == "f" else np.dtype(np.int32)
    x = np.zeros((n_slots * span, splits[0].n_features), float_type())
    y = np.zeros(len(x), label_type)
    starts = {id(rows): slot * span for slot, rows in enumerate(splits)}
    for rows in splits:
        at_fit = starts[id(rows)]
        at_validation = at_fit + capacity.fit
        for at, (features, labels) in [(at_fit, rows.fit), (at_validation, rows.validation)]:
            x[at : at + len(labels)], y[at : at + len(labels)] = features, labels
        at_test = at_validation + len(rows.validation[1])
        x[at_test : at_test + len(rows.test_x)] = rows.test_x
    places = [
        _Place(
            jax.tree.map(float_type().type, recipe),
            np.uint32(seed),
            *map(np.int32, [starts[id(rows)], *_sizes(rows)]),
        )
        for recipe, seed, rows in fits
    ]
    return _Pool(x, y, capacity, exact), places


def _sizes(rows: Prepared) -> Capacity:
    return Capacity(len(rows.fit[1]), len(rows.validation[1]), len(rows.test_x))


def _windows(pool: _Pool, place: _Place) -> tuple[Rows, Rows, Rows]:
    """A fit's fit rows, validation rows, and the rows to score after training.

    Those are the validation and test rows together. An exact fit keeps its best epoch's validation
    logits, so there they are the test rows alone.
    """
    at = place.start + pool.capacity.fit
    scored = Rows(pool.x, None, at, place.n_validation + place.n_test, pool.capacity.held_out)
    if pool.exact:
        scored = Rows(pool.x, None, at + place.n_validation, place.n_test, pool.capacity.test, exact=True)
    return (
        Rows(pool.x, pool.y, place.start, place.n_fit, pool.capacity.fit, pool.exact),
        Rows(pool.x, pool.y, at, place.n_validation, pool.capacity.validation, pool.exact),
        scored,
    )


def _start(model: Any, pool: _Pool, place: _Place) -> loop.Progress:
    fit_rows, validation_rows, _ = _windows(pool, place)
    kept = validation_rows if pool.exact else None
    return loop.start(model, place.recipe, jax.random.key(place.seed), fit_rows, kept)


def _advance(model: Any, shared: Any, fit: Any) -> loop.Progress:
    (pool, until_epoch), (place, progress) = shared, fit
    return loop.advance(model, place.recipe, progress, *_windows(pool, place)[:2], until_epoch)


def _score(model: Any, shared: Any, fit: Any) -> jax.Array:
    (pool, noise_level), (place, params) = shared, fit
    key = jax.random.fold_in(jax.random.key(place.seed), _SCORING_STREAM)
    options = {} if noise_level is None else {"noise_level": noise_level}
    held_out = _windows(pool, place)[2]
    return loop.row_logits(
        model, params, held_out, key=key, chunk_size=loop.chunk_size(place.recipe), **options
    )


def _read_fit(fit: FitSetup, outputs: Any, seconds: float) -> FitRecord:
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
        seconds=seconds,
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
