"""The rows of a batch of fits as one array, and each fit's windows into it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.experiments.running.split_rows import FitSetup, Prepared
from hqnn_jax.training import Recipe, Rows
from hqnn_jax.training.core.rows import BLOCK_ROWS, float_type


class PoolShape(NamedTuple):
    """What a pool's rows are padded to.

    An `exact` pool holds one split, whose sizes are the capacity. A `widened` one has added columns of zeros.
    """

    capacity: Capacity
    n_features: int
    exact: bool = False
    widened: bool = False
    block_rows: int = BLOCK_ROWS


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pool:
    """Each split's fit, validation and test rows, held once however many fits read them."""

    x: Any
    y: Any
    shape: PoolShape = field(metadata={"static": True})


class Place(NamedTuple):
    """A fit on the device: its settings, and where its rows lie in the pool."""

    recipe: Recipe
    seed: Any
    start: Any
    n_fit: Any
    n_validation: Any
    n_test: Any


def pooled(fits: Sequence[FitSetup], shape: PoolShape) -> tuple[Pool, list[Place]]:
    splits = list({id(fit.rows): fit.rows for fit in fits}.values())
    span, n_features = sum(shape.capacity), splits[0].n_features
    # A power of two of slots keeps a short last batch from compiling many more shapes.
    n_slots = 1 << (len(splits) - 1).bit_length()
    label_type = float_type() if splits[0].fit[1].dtype.kind == "f" else np.dtype(np.int32)
    x = np.zeros((n_slots * span, shape.n_features), float_type())
    y = np.zeros(len(x), label_type)
    starts = {id(rows): slot * span for slot, rows in enumerate(splits)}
    for rows in splits:
        at_fit = starts[id(rows)]
        at_validation = at_fit + shape.capacity.fit
        for at, (features, labels) in [(at_fit, rows.fit), (at_validation, rows.validation)]:
            x[at : at + len(labels), :n_features], y[at : at + len(labels)] = features, labels
        at_test = at_validation + len(rows.validation[1])
        x[at_test : at_test + len(rows.test_x), :n_features] = rows.test_x
    places = [
        Place(
            jax.tree.map(float_type().type, recipe),
            np.uint32(seed),
            *map(np.int32, [starts[id(rows)], *sizes(rows)]),
        )
        for recipe, seed, rows in fits
    ]
    return Pool(x, y, shape), places


def sizes(rows: Prepared) -> Capacity:
    return Capacity(len(rows.fit[1]), len(rows.validation[1]), len(rows.test_x))


def windows(pool: Pool, place: Place) -> tuple[Rows, Rows, Rows]:
    """A fit's fit rows, validation rows, and the rows to score after training.

    Those are the validation and test rows together. An exact fit keeps its best epoch's validation
    logits, so there they are the test rows alone.
    """
    capacity, exact = pool.shape.capacity, pool.shape.exact

    def window(y: Any, start: Any, count: Any, most: int) -> Rows:
        return Rows(pool.x, y, start, count, most, exact, pool.shape.block_rows)

    at = place.start + capacity.fit
    scored = window(None, at, place.n_validation + place.n_test, capacity.held_out)
    if exact:
        scored = window(None, at + place.n_validation, place.n_test, capacity.test)
    return (
        window(pool.y, place.start, place.n_fit, capacity.fit),
        window(pool.y, at, place.n_validation, capacity.validation),
        scored,
    )
