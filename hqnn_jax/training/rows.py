"""Rows of a table with a traced count, so that folds of unequal size share one compilation."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.arrays import on_one_thread

BLOCK_ROWS = 8192

_SMALLEST_BUCKET = 512
# Copying so many numbers takes about as long as waking a thread.
_QUICK_GATHER = 2**17

Carry = TypeVar("Carry")

# A cell stays in its line with probability 1/√count each round, so few rows need more rounds.
_ROUNDS, _ROUNDS_FOR_FEW, _FEW = 4, 16, 4096
_GOLDEN = np.uint32(0x9E3779B9)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """A window of `count` rows from `start` in `x` and `y`. The static `capacity` bounds `count`.

    Nothing outside the window is read, so results depend on neither `start` nor `capacity`, and
    vmapped fits can share one pooled `x` and `y`, each with a window of its own. `exact` promises
    that `count` equals `capacity`; a short last batch is then compiled at its own size, and not padded.
    `block_rows` are gathered at a time, which changes no result. `weights`, as long as `y`, weigh the rows'
    losses. `n_made` of the rows are SMOTE's. `task` is that of the labels, where it is known.

    >>> rows = Rows.of(np.ones((3, 2)), [0, 1, 0], length=8)
    >>> int(rows.count), rows.capacity, rows.x.shape
    (3, 8, (8, 2))
    """

    x: Any
    y: Any
    start: Any
    count: Any
    capacity: int = dataclasses.field(metadata={"static": True})
    exact: bool = dataclasses.field(default=False, metadata={"static": True})
    block_rows: int = dataclasses.field(default=BLOCK_ROWS, metadata={"static": True})
    weights: Any = None
    n_made: Any = None
    task: str | None = dataclasses.field(default=None, metadata={"static": True})

    @classmethod
    def of(cls, x: Any, y: Any, *, length: int | None = None) -> "Rows":
        """All the rows of `x` and `y`, padded with zeros to `length`."""
        x, y = as_numbers("x", x), as_numbers("y", y)
        if x.ndim < 2 or y.ndim < 1 or len(x) != len(y) or len(x) == 0:
            raise InputError(
                f"x has shape {x.shape} and y has shape {y.shape}; "
                "pass a table of at least one row, and one label per row."
            )
        count = len(x)
        length = count if length is None else length
        if length < count:
            raise InputError(f"{count} rows do not fit in length={length}; raise it to at least {count}.")
        y = y.astype(float_type() if jnp.issubdtype(y.dtype, jnp.floating) else np.int32)
        return cls(pad(x.astype(float_type()), length), pad(y, length), np.int32(0), np.int32(count), length)

    def features(self, positions: jax.Array) -> jax.Array:
        """The features at these positions of the window."""
        return on_one_thread(self._take(self.x, positions).astype(float_type()), most=_QUICK_GATHER)

    def labels(self, positions: jax.Array) -> jax.Array:
        """The labels at these positions of the window."""
        return self._take(self.y, positions)

    def row_weights(self, positions: jax.Array) -> jax.Array | None:
        """The weights at these positions of the window, if it has any."""
        return None if self.weights is None else self._take(self.weights, positions)

    def all_labels(self) -> tuple[jax.Array, jax.Array]:
        """`capacity` labels, and which of them are real."""
        positions = jnp.arange(self.capacity, dtype=jnp.int32)
        return self.labels(positions), positions < self.count

    def _take(self, array: Any, positions: jax.Array) -> jax.Array:
        # Past the end the last real row repeats: padding may hold NaN, which no mask removes from a gradient.
        indices = self.start + jnp.minimum(positions, self.count - 1)
        return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def as_rows(data: Any, *, exact: bool = False) -> Rows:
    """`Rows` as they are, or (x, y) padded to a bucket so that tables of similar size compile once.

    With `exact`, the rows have no padding, unless their count is traced.
    """
    if isinstance(data, Rows):
        if exact and not isinstance(data.count, jax.core.Tracer):
            return dataclasses.replace(data, capacity=int(data.count), exact=True)
        return data
    x, y = as_pair(data)
    if exact:
        return as_rows(Rows.of(x, y), exact=True)
    x = as_numbers("x", x)
    return Rows.of(x, y, length=bucket(len(x) if x.ndim else 0))


def as_pair(data: Any) -> tuple[Any, Any]:
    """The features and the labels of a pair."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"Pass the rows as a pair (x, y), not as a {type(data).__name__}.")
    return data[0], data[1]


def bucket(count: int) -> int:
    """The padded length for `count` rows: a power of two, or from 4,096 on at most a quarter more.

    >>> [bucket(count) for count in (10, 513, 4097, 364_000)]
    [512, 1024, 5120, 393216]
    """
    power = max(_SMALLEST_BUCKET, 1 << (count - 1).bit_length())
    stride = power if power <= 4096 else power // 8
    return max(1, -(-count // stride)) * stride


def float_type() -> np.dtype:
    """float32, or float64 where the user has switched it on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def as_numbers(name: str, values: Any) -> Any:
    """A numeric NumPy array, which costs no compilation to pad; a tracer stays what it is."""
    if isinstance(values, jax.core.Tracer):
        return values
    array = np.asarray(values)
    try:
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}); encode text columns first.") from error


def pad(array: Any, length: int) -> Any:
    """`array` with rows of zeros added up to `length`."""
    widths = [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths) if isinstance(array, np.ndarray) else jnp.pad(array, widths)


def check_finite(name: str, values: np.ndarray) -> None:
    """Raise if a value is missing, infinite, or too large for the working precision."""
    most = np.finfo(float_type()).max
    if not -most <= values.min() <= values.max() <= most:
        place = np.argwhere(~(np.abs(values) <= most))[0]
        raise InputError(
            f"{name} holds {values[tuple(place)]} in row {place[0]}, which is not a finite {float_type()}; "
            "fix it, or preprocess with TableEncoder, which fills gaps and scales."
        )


class Block(NamedTuple):
    """`positions` is shaped (batches, batch size). Of each batch, the first `counts` are its real rows."""

    first_batch: Any
    positions: jax.Array
    counts: jax.Array
    n_batches: Any


class _Stretch(NamedTuple):
    """Batches of `n_rows` each. The first `n_longer` have one more, and the last may end at `end`."""

    width: int
    most_batches: int
    n_batches: Any
    n_rows: Any
    n_longer: Any
    end: Any
    first_batch: int = 0
    first_row: int = 0


def over_blocks(
    rows: Rows,
    size: int,
    visit: Callable[[Block, Carry], Carry],
    carry: Carry,
    n_batches: Callable[[Any], Any] | None = None,
) -> Carry:
    """Fold `visit` over the rows, in batches with room for `size` rows.

    All batches but the last are full, unless `n_batches` says over how many to spread a count of rows evenly.
    """
    for stretch in (_exact_stretches if rows.exact else _padded_stretch)(rows, size, n_batches):
        carry = _walk(stretch, rows.block_rows, visit, carry)
    return carry


def _padded_stretch(rows: Rows, size: int, n_batches: Callable[[Any], Any] | None) -> Iterator[_Stretch]:
    count = jnp.asarray(rows.count, jnp.int32)
    if n_batches is None:
        yield _Stretch(size, -(-rows.capacity // size), _divide_up(count, size), size, 0, count)
    else:
        most = int(n_batches(np.arange(1, rows.capacity + 1)).max())
        steps = n_batches(count).astype(jnp.int32)
        yield _Stretch(size, most, steps, jax.lax.div(count, steps), jax.lax.rem(count, steps), count)


def _exact_stretches(rows: Rows, size: int, n_batches: Callable[[Any], Any] | None) -> Iterator[_Stretch]:
    """Batches of two widths at most, none of them padded."""
    n_wide, narrow = divmod(rows.capacity, size)
    n_narrow = int(narrow > 0)
    if n_batches is not None:
        steps = int(n_batches(rows.capacity))
        narrow, n_wide = divmod(rows.capacity, steps)
        size, n_narrow = narrow + 1, steps - n_wide
    if n_wide:
        yield _Stretch(size, n_wide, n_wide, size, 0, rows.capacity)
    if n_narrow:
        yield _Stretch(narrow, n_narrow, n_narrow, narrow, 0, rows.capacity, n_wide, n_wide * size)


def _walk(stretch: _Stretch, block_rows: int, visit: Callable[[Block, Carry], Carry], carry: Carry) -> Carry:
    """Shuffling and gathering cost as much to start as a small model's whole step. Doing both for a block of
    batches at once pays that rarely, and copies no table.
    """
    per_block = min(stretch.most_batches, max(1, block_rows // stretch.width))

    def visit_block(index: Any, carry: Carry) -> Carry:
        batches = index * per_block + jax.lax.iota(np.int32, per_block)
        firsts = stretch.first_row + batches * stretch.n_rows + jnp.minimum(batches, stretch.n_longer)
        counts = jnp.minimum(stretch.n_rows + (batches < stretch.n_longer), stretch.end - firsts)
        positions = firsts[:, None] + jax.lax.iota(np.int32, stretch.width)
        n_batches = jnp.minimum(stretch.n_batches - index * per_block, per_block).astype(jnp.int32)
        first_batch = stretch.first_batch + index * per_block
        return visit(Block(first_batch, positions, counts.astype(jnp.int32), n_batches), carry)

    if stretch.most_batches <= per_block:
        return visit_block(np.int32(0), carry)
    return jax.lax.fori_loop(np.int32(0), _divide_up(stretch.n_batches, per_block), visit_block, carry)


def pick(block: jax.Array, index: jax.Array) -> jax.Array:
    """One batch of a gathered block."""
    return jax.lax.dynamic_index_in_dim(block, index, keepdims=False, allow_negative_indices=False)


def _divide_up(count: Any, size: int) -> jax.Array:
    return jax.lax.div(jnp.asarray(count + (size - 1), jnp.int32), np.int32(size))


def shuffled(key: jax.Array, epoch: ArrayLike, count: ArrayLike, positions: jax.Array) -> jax.Array:
    """Where this epoch's permutation of 0 … `count` − 1 sends `positions`. Later ones start it again.

    The positions fill a grid about √count wide, whose last line may be short. Each round rotates every line
    by a hash of its number, then every column by a hash of its own: a Feistel network, in linear time.
    `jax.random.permutation` would sort, which is slow on CPU, and would depend on the padding.
    """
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
