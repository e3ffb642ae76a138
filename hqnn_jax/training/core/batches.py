"""Walking through rows a block of batches at a time.

XLA on CPU spreads any gather from a large table over its threads, and that hand-over costs as much as
a small model's whole step. Gathering many batches at once pays it rarely, without copying the table.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.training.core.rows import Rows

Carry = TypeVar("Carry")


class Block(NamedTuple):
    """Consecutive `positions`, shaped (batches, batch size). The first `count` are of real rows."""

    first_batch: Any
    positions: jax.Array
    count: Any
    n_batches: Any


def over_blocks(rows: Rows, size: int, visit: Callable[[Block, Carry], Carry], carry: Carry) -> Carry:
    """Fold `visit` over the blocks that hold real rows, in batches of `size`."""
    if rows.exact:
        return _over_exact_blocks(rows, size, visit, carry)
    most_batches = min(-(-rows.capacity // size), max(1, rows.block_rows // size))
    length = most_batches * size

    def visit_block(index: Any, carry: Carry) -> Carry:
        positions = index * length + jax.lax.iota(np.int32, length).reshape(most_batches, size)
        count = jnp.minimum(rows.count - index * length, length)
        return visit(Block(index * most_batches, positions, count, _divide_up(count, size)), carry)

    if rows.capacity <= length:
        return visit_block(np.int32(0), carry)
    return jax.lax.fori_loop(np.int32(0), _divide_up(rows.count, length), visit_block, carry)


def _over_exact_blocks(rows: Rows, size: int, visit: Callable[[Block, Carry], Carry], carry: Carry) -> Carry:
    """The full batches, and then the rest as one shorter batch."""
    n_full, n_left = divmod(rows.capacity, size)
    end = n_full * size
    if n_full:
        full = dataclasses.replace(rows, count=np.int32(end), capacity=end, exact=False)
        carry = over_blocks(full, size, visit, carry)
    if n_left:
        positions = end + jax.lax.iota(np.int32, n_left)[None]
        carry = visit(Block(np.int32(n_full), positions, np.int32(n_left), np.int32(1)), carry)
    return carry


def pick(block: jax.Array, index: jax.Array) -> jax.Array:
    """One batch of a gathered block."""
    return jax.lax.dynamic_index_in_dim(block, index, keepdims=False, allow_negative_indices=False)


def _divide_up(count: Any, size: int) -> jax.Array:
    return jax.lax.div(jnp.asarray(count + (size - 1), jnp.int32), np.int32(size))
