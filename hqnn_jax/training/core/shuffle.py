"""A keyed permutation of a traced number of rows, in linear time.

The positions fill a grid about √count wide, whose last line may be short. Each round rotates every line
by a hash of its number, then every column by a hash of its own. This is a Feistel network; a rotation
within the cells that exist is a permutation, so no value overflows and none needs a second pass.
`jax.random.permutation` would sort, which is slow on CPU, and would depend on the padding.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

# A cell stays in its line with probability 1/√count each round, so few rows need more rounds.
_ROUNDS, _ROUNDS_FOR_FEW, _FEW = 4, 16, 4096
_GOLDEN = np.uint32(0x9E3779B9)


def shuffled(key: jax.Array, epoch: ArrayLike, count: ArrayLike, positions: jax.Array) -> jax.Array:
    """Where this epoch's permutation of 0 … `count` − 1 sends `positions`. Later ones start it again."""
    seed = _hash(jnp.asarray(epoch, jnp.uint32) + _GOLDEN)
    for word in jax.random.key_data(key):
        seed = _hash(seed ^ word)

    total = jnp.asarray(count, jnp.uint32)
    width_bits = (33 - lax.clz(total - 1)) >> 1
    width = np.uint32(1) << width_bits
    n_full_lines, n_left_over = total >> width_bits, total & (width - 1)

    def rotate_lines_and_columns(turn: jax.Array, cells: jax.Array) -> jax.Array:
        turn_seed = _hash(seed + _GOLDEN * turn)
        line, column = cells >> width_bits, cells & (width - 1)
        column = _rotate(column, line + turn_seed, lax.min(width, total - (line << width_bits)))
        line = _rotate(line, column + (turn_seed ^ _GOLDEN), n_full_lines + (column < n_left_over))
        return (line << width_bits) | column

    cells = positions.astype(np.uint32)
    cells = jnp.where(cells < total, cells, lax.min(cells - total, total - 1))
    n_rounds = jnp.where(total < _FEW, np.uint32(_ROUNDS_FOR_FEW), np.uint32(_ROUNDS))
    return lax.fori_loop(np.uint32(0), n_rounds, rotate_lines_and_columns, cells).astype(jnp.int32)


def _rotate(place: jax.Array, seed: jax.Array, size: jax.Array) -> jax.Array:
    # Sizes stay within 2¹⁶, so a product scales the hash to 0 … size − 1 without a division.
    moved = place + (((_hash(seed) >> 16) * size) >> 16)
    return lax.min(moved, moved - size)  # Unsigned: the difference wraps round unless moved ≥ size.


def _hash(word: jax.Array) -> jax.Array:
    """MurmurHash3's 32-bit finaliser."""
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
