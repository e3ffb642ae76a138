"""Rows of a table with a traced count, so that folds of unequal size share one compilation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError

BLOCK_ROWS = 8192

_SMALLEST_BUCKET = 512


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """A window of `count` rows from `start` in `x` and `y`. The static `capacity` bounds `count`.

    Nothing outside the window is read, so results depend on neither `start` nor `capacity`, and
    vmapped fits can share one pooled `x` and `y`, each with a window of its own. `exact` promises
    that `count` equals `capacity`; a short last batch is then compiled at its own size, and not padded.
    `block_rows` are gathered at a time, which changes no result.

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
        return self._take(self.x, positions).astype(float_type())

    def labels(self, positions: jax.Array) -> jax.Array:
        """The labels at these positions of the window."""
        return self._take(self.y, positions)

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
