"""Calling any Linen module, and predicting in chunks so that memory does not grow with the rows."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from hqnn_jax.circuits.backend import OWN_DEVICE, device_name, qnode_method
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models import QuantumLayer, execution_plan, skipping_circuits
from hqnn_jax.models.layers import replacing_circuits
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.training.rows import Block, Rows, as_numbers, float_type, over_blocks, pad, pick

CHUNK_SIZE = 256
_CHUNKS_PER_BLOCK = 16

# A prime, so that the axis of the rows is known by its length, also after a reshape.
_MARKED_ROWS = 10_007
# These can move values between rows and yet keep the shape. To suspect one wrongly costs only compile time.
_MOVING = (
    *("cum", "sort", "rev", "gather", "scatter", "dynamic_", "conv_general", "reduce_window", "fft"),
    *("scan", "while", "top_k", "qr", "svd", "triangular_solve"),
)

# Effects would not show them all: `pure_callback`, which PennyLane's devices use, has none.
_PYTHON_PRIMITIVES = frozenset({"pure_callback", "io_callback", "debug_callback", "buffer_callback"})

# Below both limits a job runs for about a second at most, unoptimised.
_FEW_ROWS = 100_000
_FEW_CIRCUIT_BYTES = 2**30


def mode(model: nn.Module, *, train: bool) -> dict[str, Any]:
    """The `train` argument, for a module that takes one."""
    return {"train": train} if "train" in inspect.signature(model.__call__).parameters else {}


def random_streams(key: jax.Array | None) -> dict[str, jax.Array]:
    """Linen's `rngs`. XLA drops them from a model that draws nothing."""
    return {} if key is None else dict(zip(("dropout", "shots"), jax.random.split(key), strict=True))


def as_logits(outputs: jax.Array) -> jax.Array:
    """A module's outputs as (rows,) or (rows, K)."""
    return outputs[:, 0] if outputs.ndim == 2 and outputs.shape[1] == 1 else outputs


def initial_variables(model: nn.Module, key: jax.Array, x: jax.Array) -> dict[str, Any]:
    """`model.init(key, x)`, without running any circuit."""
    options = mode(model, train=False)
    with skipping_circuits():
        variables = dict(model.init(key, x, **options))
    # Linen's layers make float32 parameters even where the user has switched float64 on.
    return jax.tree.map(_in_working_precision, variables)


def _in_working_precision(leaf: jax.Array) -> jax.Array:
    return jnp.asarray(leaf, float_type()) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating) else leaf


@functools.lru_cache(maxsize=256)
def needs_exact_rows(model: nn.Module, row_shape: tuple[int, ...], *, train: bool) -> bool:
    """Whether the model must get no padding when it predicts or, with `train`, anywhere in a fit."""

    def apply(variables: Any, x: jax.Array) -> Any:
        options: dict[str, Any] = mode(model, train=train) | {"mutable": ["batch_stats"]}
        return model.apply(variables, x, rngs=random_streams(jax.random.key(0)), **options)

    row = jax.ShapeDtypeStruct((1, *row_shape), float)
    variables = jax.eval_shape(lambda x: initial_variables(model, jax.random.key(0), x), row)
    if sees_padding(apply, variables, row_shape):
        return True
    return train and needs_exact_rows(model, row_shape, train=False)


def _apply(model: nn.Module, params: Any, x: jax.Array, key: jax.Array | None, **options: Any) -> jax.Array:
    outputs: Any = model.apply(params, x, rngs=random_streams(key), **mode(model, train=False), **options)
    return as_logits(outputs)


# Jitted so that validation, testing and shape queries share one trace of the circuit.
_shared_apply = BoundedJit(_apply, static_argnums=0)


def _predictor(model: nn.Module, options: dict[str, Any]) -> Callable[..., jax.Array]:
    if options:
        return jax.jit(functools.partial(_apply, model, **options))
    return functools.partial(_shared_apply, model)


def row_logits(
    model: nn.Module,
    params: Any,
    rows: Rows,
    *,
    key: jax.Array | None = None,
    chunk_size: int = CHUNK_SIZE,
    **call_kwargs: Any,
) -> jax.Array:
    """The logits of the window, (capacity,) or (capacity, K), with zeros past `count`. Traceable."""
    predict = _predictor(model, call_kwargs)

    def write_block(block: Block, logits: jax.Array) -> jax.Array:
        x = rows.features(block.positions)

        def write_chunk(index: jax.Array, logits: jax.Array) -> jax.Array:
            number = block.first_batch + index
            chunk = predict(params, pick(x, index), None if key is None else jax.random.fold_in(key, number))
            chunk = jnp.where(pick(block.positions, index) < rows.count, chunk.T, 0).T
            return jax.lax.dynamic_update_index_in_dim(logits, chunk, number, 0, allow_negative_indices=False)

        return jax.lax.fori_loop(np.int32(0), block.n_batches, write_chunk, logits)

    like = _chunk_like(predict, params, rows, key, chunk_size)
    logits = jnp.zeros((-(-rows.capacity // chunk_size), *like.shape), like.dtype)
    logits = over_blocks(rows, chunk_size, write_block, logits)
    return logits.reshape(-1, *like.shape[1:])[: rows.capacity]


def logits_like(model: nn.Module, params: Any, rows: Rows, key: jax.Array, chunk_size: int) -> Any:
    """The shape and type of one chunk's logits, without computing them."""
    return _chunk_like(_predictor(model, {}), params, rows, key, chunk_size)


def _chunk_like(predict: Callable[..., jax.Array], params: Any, rows: Rows, key: Any, size: int) -> Any:
    return jax.eval_shape(predict, params, jnp.zeros((size, *rows.x.shape[1:]), float_type()), key)


def _block_logits(model: nn.Module, size: int, params: Any, rows: Rows, key: Any, options: Any) -> jax.Array:
    return row_logits(model, params, rows, key=key, chunk_size=size, **options)


def _traced_logits(
    model: nn.Module, params: Any, x: jax.Array, key: Any, size: int, options: Any
) -> jax.Array:
    """The chunks in a loop of a fixed length, which JAX can differentiate."""
    predict = _predictor(model, options)

    def chunk_logits(number: Any, chunk: jax.Array) -> jax.Array:
        block, place = divmod(number, _CHUNKS_PER_BLOCK)
        own_key = None if key is None else jax.random.fold_in(jax.random.fold_in(key, block), place)
        return predict(params, chunk, own_key)

    n_full, n_left = divmod(len(x), size)
    chunks, parts = x[: n_full * size].reshape(n_full, size, *x.shape[1:]), []
    if n_full:
        parts.append(
            jax.lax.collapse(jax.lax.map(lambda a: chunk_logits(*a), (jnp.arange(n_full), chunks)), 0, 2)
        )
    if n_left:
        parts.append(chunk_logits(n_full, x[n_full * size :]))
    return jnp.concatenate(parts)


def predict_logits(
    model: nn.Module,
    params: Any,
    x: Any,
    *,
    key: jax.Array | None = None,
    chunk_size: int = CHUNK_SIZE,
    noise_level: Any = None,
) -> Any:
    """The logits of any number of rows, `chunk_size` at a time.

    Dropout is off. `key` draws the shots of a model that takes them, fresh for every row. It can be jitted,
    vmapped and differentiated; called outside those, it returns a NumPy array.
    """
    check_count("chunk_size", chunk_size)
    x = as_numbers("x", x)
    if x.ndim < 2 or len(x) == 0:
        raise InputError(f"x has shape {x.shape}; pass a table of at least one row.")
    options = {} if noise_level is None else {"noise_level": noise_level}
    # Under `jit` even a new array is traced, though all the arguments may be constants.
    traced = jax.tree.leaves((params, x, key, options, jax.device_put(np.zeros(()))))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in traced):
        return _traced_logits(model, params, jnp.asarray(x, float_type()), key, chunk_size, options)
    options = {name: float(value) for name, value in options.items()}
    params, block_size = jax.device_put(params), _CHUNKS_PER_BLOCK * chunk_size
    small = x.ndim == 2 and is_small(model, x.shape[1], len(x), chunk_size)
    block_logits, blocks = jitted(_block_logits, small=small, n_static=2), []
    exact = needs_exact_rows(model, x.shape[1:], train=False)
    for index, first in enumerate(range(0, len(x), block_size)):
        block = x[first : first + block_size].astype(float_type())
        length = len(block) if exact else block_size
        rows = Rows(pad(block, length), None, np.int32(0), np.int32(len(block)), length, exact)
        block_key = None if key is None else jax.random.fold_in(key, index)
        logits = block_logits(model, chunk_size, params, rows, block_key, options)
        blocks.append(np.asarray(logits)[: len(block)])
    return np.concatenate(blocks)


def sees_padding(apply: Callable[[Any, jax.Array], Any], variables: Any, row_shape: tuple[int, ...]) -> bool:
    """Whether more rows in `apply(variables, x)` could change the others' results, or cost device jobs.

    A mask keeps padding out of the loss. That is not enough for a module that mixes the rows of a batch, as
    BatchNorm does, nor for a device outside JAX, which runs a job for every row. Both show in the trace.
    """
    x = jax.ShapeDtypeStruct((_MARKED_ROWS, *row_shape), float)
    try:
        with replacing_circuits(_only_outside_jax):
            trace = jax.make_jaxpr(apply)(variables, x)
    except TypeError:
        return True  # JAX's error for shapes that do not match: the module depends on the batch's size.
    return any(map(_crosses_rows, equations(trace.jaxpr)))


def _only_outside_jax(layer: QuantumLayer, x: jax.Array, run: Callable[[], jax.Array]) -> jax.Array:
    """A circuit that JAX simulates keeps rows apart, so its slow trace is left out."""
    backend = layer.backend
    if device_name(backend) == OWN_DEVICE or qnode_method(backend, layer.circuit.n_qubits) == "backprop":
        return jnp.zeros((len(x), layer.circuit.n_readouts), x.dtype)
    return run()


def _crosses_rows(equation: JaxprEqn) -> bool:
    name, taken = equation.primitive.name, [_row_axes(variable) for variable in equation.invars]
    if calls_python(equation):
        return True
    if not any(taken):
        return False
    if name == "gather" and not taken[0]:
        return False  # A look-up in a table of weights, as in an embedding.
    if name.startswith(_MOVING):
        return True
    is_call = any(jaxprs_in_params(equation.params))
    return not is_call and any(_row_axes(variable) != 1 for variable in equation.outvars)


def _row_axes(variable: Any) -> int:
    return sum(size > 0 and size % _MARKED_ROWS == 0 for size in getattr(variable.aval, "shape", ()))


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every operation, also those inside loops, branches and nested calls."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def calls_python(equation: JaxprEqn) -> bool:
    """Whether the compiled program goes back to a Python function here."""
    return equation.primitive.name in _PYTHON_PRIMITIVES


def is_small(model: nn.Module, n_features: int, n_rows: int, batch_size: int) -> bool:
    """Whether passing `n_rows` through the model is little work. It raises if a circuit cannot fit.

    The answer depends on sizes alone, never on a clock, so that results repeat bit for bit.
    """
    plans = execution_plan(model, n_features=n_features, batch_size=batch_size)
    circuit_bytes = sum(plan["memory_bytes"] for plan in plans) * n_rows / batch_size
    return n_rows <= _FEW_ROWS and circuit_bytes <= _FEW_CIRCUIT_BYTES


@functools.cache
def jitted(function: Callable[..., Any], *, small: bool, n_static: int = 1) -> Callable[..., Any]:
    """`function` under `jax.jit`, with its first `n_static` arguments static. Call it from the host only."""
    options = unoptimised() if small and jax.default_backend() == "cpu" else None
    return BoundedJit(function, static_argnums=range(n_static), compiler_options=options)


def unoptimised() -> dict[str, Any]:
    """The CPU compiler's options that compile about four times faster, to code about four times slower."""
    # From JAX 0.11 on XLA has no switch for its fusion emitters, and it refuses an unknown option.
    emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    return {"xla_backend_optimization_level": 0, **emitters}
