"""Padding small tables to common shapes, so that they share compiled code.

A shape depends on its own table alone, never on the others of a run. Added columns hold zeros, and so do
the weights of added columns and hidden units. Those get a gradient of zero, and Adam leaves them at zero.
Longer sums round differently, which is why a condition has to ask for this.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from hqnn_jax.experiments.running.padding.pool import PoolShape
from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.models import MLP, ParallelHybrid, SerialHybrid
from hqnn_jax.training import Recipe
from hqnn_jax.training.core.rows import bucket

# Rows are gathered so many at a time, so that an epoch's cost follows the real rows and not the padding.
_BLOCK_ROWS = 512
# A larger table trains for longer than it compiles, and keeps its own shapes.
_MOST_FIT_ROWS = 8192
_LEAST_VALIDATION_ROWS = 2048
_LEAST_TEST_ROWS = 8192
_LEAST_FEATURES = 64
_LEAST_HIDDEN_UNITS = 32


def shared_shape(own: PoolShape, models: Sequence[Any], recipe: Recipe) -> PoolShape:
    """The common shape that a table of this shape is padded to."""
    fit, validation, test = own.capacity
    if fit > _MOST_FIT_ROWS:
        return own
    # A batch that takes all rows at once is as long as the capacity, so there padding would cost time.
    fit = _MOST_FIT_ROWS if recipe.batch_size <= bucket(fit) else bucket(fit)
    capacity = Capacity(fit, _round_up(validation, _LEAST_VALIDATION_ROWS), _round_up(test, _LEAST_TEST_ROWS))
    shape = own._replace(capacity=capacity, block_rows=_BLOCK_ROWS)
    if not _ignores_zeros(models, recipe):
        return shape
    return shape._replace(n_features=_round_up(own.n_features, _LEAST_FEATURES), widened=True)


def as_trained(model: Any, shape: PoolShape) -> Any:
    """The module that trains in this one's place. More units would change the draws of dropout."""
    if not shape.widened or type(model) is not MLP or model.dropout:
        return model
    return model.clone(hidden=tuple(_round_up(width, _LEAST_HIDDEN_UNITS) for width in model.hidden))


def padded_like(tree: Any, shapes: Any) -> Any:
    """Each leaf with zeros added up to its shape. NumPy does it, which compiles nothing."""

    def padded(leaf: Any, like: Any) -> Any:
        widths = [(0, wanted - given) for wanted, given in zip(like.shape, leaf.shape, strict=True)]
        return leaf if leaf.shape == like.shape else np.pad(np.asarray(leaf), widths)

    return jax.tree.map(padded, tree, shapes)


def _ignores_zeros(models: Sequence[Any], recipe: Recipe) -> bool:
    """A user's module or optimiser may depend on shapes, and SPSA draws a number for every weight."""
    starts_dense = all(type(model) in (SerialHybrid, ParallelHybrid, MLP) for model in models)
    return starts_dense and recipe.optimizer in (None, "adam")


def _round_up(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())
