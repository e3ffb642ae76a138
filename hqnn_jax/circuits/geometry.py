"""How far a circuit's state moves when its weights change."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from pennylane.operation import Channel

from hqnn_jax.circuits.circuit import AnyCircuit, check_width, operations
from hqnn_jax.circuits.gates import simulated
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import JaxDevice
from hqnn_jax.simulation.planner import MEMORY_LIMIT

# A gate reads one copy of the derivatives and writes another, and the products need their conjugate.
_COPIES = 4
_BYTES_AT_ONCE = 2**25


def metric_tensor(circuit: AnyCircuit, x: Any, weights: Any, scales: Any = None) -> jax.Array:
    """The Fubini–Study metric of the circuit's state, for each row of `x`: (rows, P, P). Traceable.

    The P numbers are the flattened weights, and then the input scales if they are given.

    >>> from hqnn_jax.circuits import Circuit
    >>> one_rotation = Circuit(1, 1, rotation="Y", entangler="hardware_efficient")
    >>> round(metric_tensor(one_rotation, [[0.3]], [[0.5]]).item(), 6)
    0.25
    """
    x, weights = jnp.asarray(x, float), jnp.asarray(weights, float)
    if x.ndim != 2 or weights.shape != circuit.weight_shape:
        raise InputError(
            f"Pass a table of rows and weights of shape {circuit.weight_shape}, "
            f"not the shapes {x.shape} and {weights.shape}."
        )
    check_width(circuit, x.shape[1])
    flat, unflatten = ravel_pytree((weights, scales))

    def of_row(row: jax.Array) -> jax.Array:
        slopes, state = jax.jacfwd(lambda at: (_state(circuit, row, *unflatten(at)),) * 2, has_aux=True)(flat)
        overlaps = jnp.matmul(slopes.conj().T, slopes, precision="highest")
        phases = jnp.matmul(state.conj(), slopes, precision="highest")
        return (overlaps - jnp.outer(phases.conj(), phases)).real

    return jax.lax.map(of_row, x, batch_size=max(1, _BYTES_AT_ONCE // bytes_per_row(circuit)))


def bytes_per_row(circuit: AnyCircuit) -> int:
    """The memory that the metric of one row takes. Raises `InputError` if that is too much."""
    n_weights = math.prod(circuit.weight_shape) + circuit.input_scales * circuit.n_uploads * circuit.n_inputs
    size = _COPIES * (n_weights + 1) * 2**circuit.n_qubits * jnp.result_type(complex).itemsize
    if size > MEMORY_LIMIT:
        raise InputError(
            f"The metric tensor needs the whole state of {circuit.n_qubits} qubits for each of {n_weights:,} "
            f"weights, which is more than {MEMORY_LIMIT >> 30} GiB; use fewer qubits, or another optimizer."
        )
    return size


def _state(circuit: AnyCircuit, row: jax.Array, weights: jax.Array, scales: Any) -> jax.Array:
    ops = operations(circuit, [row] * circuit.n_uploads if scales is None else list(row * scales), weights)
    if any(isinstance(op, Channel) for op in ops):
        raise InputError("The metric tensor is that of a pure state; put the channels in Backend(noise=...).")
    return jnp.asarray(simulated(JaxDevice(circuit.n_qubits, gradient="backprop"), ops))
