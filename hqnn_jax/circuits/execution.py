"""Rows through a circuit, by way of a QNode."""

from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.backend import OWN_DEVICE, Backend, device_name, open_device
from hqnn_jax.circuits.circuit import Circuit, operations
from hqnn_jax.circuits.noise import Noise, misreading, with_gate_noise


def noisy_operations(
    circuit: Circuit, noise: Noise | None, uploads: Any, weights: Any, level: Any
) -> list[Operator]:
    """The operations that the device gets."""
    ops = operations(circuit, uploads, weights)
    noise = noise or Noise()
    if noise.position == "all" and (level is not None or noise.p > 0):
        return with_gate_noise(ops, noise, noise.p if level is None else level)
    return ops


def readouts(
    circuit: Circuit,
    backend: Backend,
    x: jax.Array,
    weights: jax.Array,
    *,
    scales: jax.Array | None = None,
    noise_level: Any = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """⟨Z⟩ of each row of `x` on each wire that is read: (batch, n_readouts)."""
    own = device_name(backend) == OWN_DEVICE
    device = open_device(backend, circuit.n_qubits)

    @qml.qnode(device, interface="jax", diff_method="backprop" if own else backend.diff_method)
    def node(x: jax.Array, weights: jax.Array) -> Any:
        uploads = [x] * circuit.n_uploads if scales is None else [x * scale for scale in scales]
        for op in noisy_operations(circuit, backend.noise, uploads, weights, noise_level):
            qml.apply(op)
        return [qml.expval(qml.Z(wire)) for wire in range(circuit.n_readouts)]

    def run(x: jax.Array) -> jax.Array:
        return jnp.stack(node(x, weights), axis=-1).astype(x.dtype)

    z = run(x) if isinstance(circuit.encoding, str) else jax.vmap(run)(x)
    if backend.noise is None:
        return z
    p01, p10 = misreading(backend.noise, backend.noise.p if noise_level is None else noise_level)
    return (1 - p01 - p10) * z + p10 - p01
