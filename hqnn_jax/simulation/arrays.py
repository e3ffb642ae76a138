"""The array operations whose exact form decides how fast XLA runs the engines, and how precisely."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

HIGHEST = jax.lax.Precision.HIGHEST
"""GPUs and TPUs otherwise round the factors of a float32 product, and err by about 2e-4."""

_LONGEST_SUM = 16
# XLA leaves a loop over fewer numbers on one thread.
_FEWEST_SHARED = 2**12

Result = TypeVar("Result")
# `materialised` or `on_one_thread`.
Writer = Callable[[Array], Array]


def select(table: Array, index: np.ndarray | Array) -> Array:
    """`table[index]` for indices known to be in range, as a slice where they are evenly spaced."""
    if isinstance(index, np.ndarray) and index.ndim == 1 and index.size:
        stride = int(index[1] - index[0]) if index.size > 1 else 1
        if stride and (np.diff(index) == stride).all():
            part = jax.lax.slice_in_dim(table, int(index.min()), int(index.max()) + 1, abs(stride))
            return part if stride > 0 else jax.lax.rev(part, [0])
    numbers = jax.lax.GatherDimensionNumbers(
        offset_dims=tuple(range(index.ndim, index.ndim + table.ndim - 1)),
        collapsed_slice_dims=(0,),
        start_index_map=(0,),
    )
    return jax.lax.gather(table, index[..., None], numbers, (1, *table.shape[1:]), mode="promise_in_bounds")


def add_up(terms: Array, target: np.ndarray | Array, size: int) -> Array:
    """The sum of the rows of `terms` that have each target.

    A GPU's scatter adds in an order that changes from run to run, so there known targets gather their terms.
    """
    if jax.default_backend() != "cpu" and isinstance(target, np.ndarray):
        return _gathered_sums(terms, target, size)
    numbers = jax.lax.ScatterDimensionNumbers((1,), (0,), (0,))
    zeros = jnp.zeros((size, terms.shape[1]), terms.dtype)
    return jax.lax.scatter_add(
        zeros, target.astype(np.int32)[:, None], terms, numbers, mode="promise_in_bounds"
    )


def _gathered_sums(terms: Array, target: np.ndarray, size: int) -> Array:
    """Long sums are cut into pieces, so that they do not make the short ones pad."""
    piece = _ranks(target) // _LONGEST_SUM
    if piece.any():
        pieces, index = np.unique(piece * size + target, return_inverse=True)
        return _gathered_sums(_gathered_sums(terms, index, len(pieces)), pieces % size, size)
    slots = slots_by_target(target, size) % (len(terms) + 1)
    return select(jnp.pad(terms, [(0, 1), (0, 0)]), slots.astype(np.int32)).sum(axis=0)


def slots_by_target(target: np.ndarray, size: int) -> np.ndarray:
    """The terms of each target as a column of (most terms, size), padded with −1."""
    rank = _ranks(target)
    slots = np.full((rank.max(initial=0) + 1, size), -1)
    slots[rank, target] = np.arange(len(target))
    return slots


def _ranks(target: np.ndarray) -> np.ndarray:
    """How many earlier terms have the same target."""
    order = np.argsort(target, kind="stable")
    return np.argsort(order) - np.searchsorted(target[order], target)


def row_sums(table: Array) -> Array:
    """The sums over the batch of (entries, rows). A product is several times faster than a reduction."""
    return jnp.matmul(
        materialised(table), materialised(jnp.ones(table.shape[1], table.dtype)), precision=HIGHEST
    )


_identity = jax.jit(lambda array: array)


@jax.custom_jvp
def materialised(array: Array) -> Array:
    """The same array, which XLA must write to memory instead of fusing it into its readers.

    The CPU backend otherwise recomputes a whole level inside each gather of the next, or runs a loop across
    a transposition without vectors, at ten times the cost. It drops `optimization_barrier` before it fuses,
    but keeps a call that is marked not to be inlined. The values never depend on the hint.
    """
    if jax.default_backend() != "cpu":
        return array
    return set_xla_metadata(_identity(array), inlineable="false")


materialised.defjvp(lambda primals, tangents: (materialised(*primals), tangents[0]))


def on_one_thread(array: Array, most: int = 2**14) -> Array:
    """`materialised`, for the result of a loop that gains from a second thread only past `most` numbers.

    XLA would share even a short one between threads. Where nothing else keeps those busy, waking them takes
    longer than the loop. It never shares a loop that writes into a part of another array.
    """
    return _one_thread.bind(array, most=most) if jax.default_backend() == "cpu" else array


def _written_into_larger(array: Array, most: int) -> Array:
    if not _FEWEST_SHARED <= array.size < most:
        return materialised(array)
    room = materialised(jnp.zeros((len(array) + 1, *array.shape[1:]), array.dtype))
    return materialised(jax.lax.dynamic_update_slice(room, array, (0,) * array.ndim))[:-1]


# A primitive, so that the size that counts is the one after any `vmap`.
_one_thread = Primitive("hqnn_one_thread")
_one_thread.def_impl(lambda array, most: array)
_one_thread.def_abstract_eval(lambda array, most: array)
mlir.register_lowering(_one_thread, mlir.lower_fun(_written_into_larger, multiple_results=False))
ad.defjvp(_one_thread, lambda tangent, _, most: tangent)
batching.defvectorized(_one_thread)


def full_precision() -> AbstractContextManager[None]:
    """Within it, products that other libraries trace keep all bits. A GPU or TPU would round them."""
    return jax.default_matmul_precision("highest")


@contextmanager
def float64_on_cpu() -> Iterator[None]:
    """Within it, JAX computes in 64 bits, and on the CPU, since a TPU has no such numbers."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        device = None  # JAX_PLATFORMS leaves the CPU out.
    with jax.enable_x64(True), jax.default_device(device):
        yield


def in_float64(compute: Callable[[], Result]) -> Result:
    """`compute()` under `float64_on_cpu`, for code of the user's or PennyLane's that holds NumPy arrays.

    JAX keeps its 32-bit copy of such an array as long as compiled code holds it, and then fails on that copy.
    """
    with float64_on_cpu():
        try:
            return compute()
        except Exception as error:
            if not any(isinstance(each, jax.errors.JaxRuntimeError) for each in (error, error.__cause__)):
                raise
        jax.clear_caches()
        gc.collect()
        return compute()
