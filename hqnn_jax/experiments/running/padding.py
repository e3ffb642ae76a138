"""The rows of a batch of fits as one padded array, so that fits and small tables share compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.experiments.running.setup import FitSetup, Prepared
from hqnn_jax.models import MLP, ParallelHybrid, SerialHybrid
from hqnn_jax.training import Recipe, Rows
from hqnn_jax.training.rows import BLOCK_ROWS, bucket, float_type

# Rows are gathered so many at a time, so that an epoch's cost follows the real rows and not the padding.
_BLOCK_ROWS = 512
# A larger table trains for longer than it compiles, and keeps its own shapes.
_MOST_FIT_ROWS = 8192
_LEAST_VALIDATION_ROWS = 2048
_LEAST_TEST_ROWS = 8192
# Columns and hidden units go up to a multiple of this. With more, the zeros would cost most of a step.
_WIDTH_STEP = 16
# Records of format 1 went up to a power of two from these, and their reruns must round as they did.
_OLD_LEAST_FEATURES, _OLD_LEAST_UNITS = 64, 32


class PoolShape(NamedTuple):
    """What a pool's rows are padded to.

    An `exact` pool holds one split, whose sizes are the capacity. A `widened` one has added columns of zeros.
    """

    capacity: Capacity
    n_features: int
    exact: bool = False
    widened: bool = False
    block_rows: int = BLOCK_ROWS
    old_widths: bool = False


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
    n_made: Any


def _starts(fits: Sequence[FitSetup], shape: PoolShape) -> dict[int, tuple[int, Prepared]]:
    """Where each of the fits' different sets of rows begins, by its `id`."""
    distinct = {id(fit.rows): fit.rows for fit in fits}
    return {key: (slot * sum(shape.capacity), rows) for slot, (key, rows) in enumerate(distinct.items())}


def pooled(fits: Sequence[FitSetup], shape: PoolShape) -> Pool:
    starts, first = _starts(fits, shape), fits[0].rows
    # A power of two of slots keeps a short last batch from compiling many more shapes.
    n_slots, n_features = 1 << (len(starts) - 1).bit_length(), first.n_features
    x = np.zeros((n_slots * sum(shape.capacity), shape.n_features), float_type())
    y = np.zeros(len(x), float_type() if first.fit[1].dtype.kind == "f" else np.int32)
    for at_fit, rows in starts.values():
        at_validation = at_fit + shape.capacity.fit
        for at, (features, labels) in [(at_fit, rows.fit), (at_validation, rows.validation)]:
            x[at : at + len(labels), :n_features], y[at : at + len(labels)] = features, labels
        at_test = at_validation + len(rows.validation[1])
        x[at_test : at_test + len(rows.test_x), :n_features] = rows.test_x
    return Pool(x, y, shape)


def places_in_pool(fits: Sequence[FitSetup], shape: PoolShape) -> list[Place]:
    starts = _starts(fits, shape)
    return [
        Place(
            jax.tree.map(float_type().type, recipe),
            np.uint32(seed),
            *map(np.int32, [starts[id(rows)][0], *sizes(rows), rows.n_made]),
        )
        for recipe, seed, rows in fits
    ]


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
        replace(window(pool.y, place.start, place.n_fit, capacity.fit), n_made=place.n_made),
        window(pool.y, at, place.n_validation, capacity.validation),
        scored,
    )


def shared_shape(own: PoolShape, models: Sequence[Any], recipe: Recipe) -> PoolShape:
    """The common shape that a table of this shape is padded to. It never depends on other tables.

    Added columns hold zeros, and so do the weights of added columns and hidden units. Those get a gradient
    of zero, and Adam leaves them at zero. Longer sums round differently.
    """
    fit, validation, test = own.capacity
    if fit > _MOST_FIT_ROWS:
        return own
    # A batch that takes all rows at once is as long as the capacity, so there padding would cost time.
    fit = _MOST_FIT_ROWS if recipe.batch_width(fit) <= bucket(fit) else bucket(fit)
    capacity = Capacity(fit, _round_up(validation, _LEAST_VALIDATION_ROWS), _round_up(test, _LEAST_TEST_ROWS))
    shape = own._replace(capacity=capacity, block_rows=_BLOCK_ROWS)
    if not _ignores_zeros(models, recipe):
        return shape
    return shape._replace(n_features=_widened(own.n_features, own, _OLD_LEAST_FEATURES), widened=True)


def as_trained(model: Any, shape: PoolShape) -> Any:
    """The module that trains in this one's place. More units would change the draws of dropout."""
    if not shape.widened or type(model) is not MLP or model.dropout:
        return model
    return model.clone(hidden=tuple(_widened(width, shape, _OLD_LEAST_UNITS) for width in model.hidden))


def padded_like(tree: Any, shapes: Any) -> Any:
    """Each leaf with zeros added up to its shape. NumPy does it, which compiles nothing."""

    def padded(leaf: Any, like: Any) -> Any:
        if leaf.shape == like.shape:
            return leaf
        wide = np.zeros(like.shape, like.dtype)
        wide[tuple(map(slice, leaf.shape))] = leaf
        return wide

    return jax.tree.map(padded, tree, shapes)


def _ignores_zeros(models: Sequence[Any], recipe: Recipe) -> bool:
    """A user's module or optimiser may depend on shapes, and SPSA draws a number for every weight."""
    starts_dense = all(type(model) in (SerialHybrid, ParallelHybrid, MLP) for model in models)
    return starts_dense and recipe.optimizer in (None, "adam")


def _widened(width: int, shape: PoolShape, old_least: int) -> int:
    return _round_up(width, old_least) if shape.old_widths else -(-width // _WIDTH_STEP) * _WIDTH_STEP


def _round_up(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())
