"""Rows through a circuit, by way of a QNode."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.backend import (
    OWN_DEVICE,
    Backend,
    device_name,
    draws_from_key,
    is_simulator,
    qnode_method,
)
from hqnn_jax.circuits.circuit import Circuit, operations
from hqnn_jax.circuits.encodings import takes_batches
from hqnn_jax.circuits.noise import Noise, misreading, with_gate_noise
from hqnn_jax.circuits.qnodes import measure
from hqnn_jax.circuits.shift import shiftable, with_parameter_shift
from hqnn_jax.circuits.shots import sampled_z
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.bounded_jit import BoundedJit

_NOISY_DEVICES = (OWN_DEVICE, "default.mixed")


def noisy_operations(
    circuit: Circuit, noise: Noise | None, x: Any, weights: Any, scales: Any = None, level: Any = None
) -> list[Operator]:
    """The operations that a device gets for `x`. `level` replaces the strength of the noise."""
    uploads = [x] * circuit.n_uploads if scales is None else [x * scale for scale in scales]
    ops = operations(circuit, uploads, weights)
    noise = noise or Noise()
    if noise.position == "all" and (level is not None or noise.p > 0):
        return with_gate_noise(ops, noise, noise.p if level is None else level)
    return ops


@functools.partial(BoundedJit, static_argnums=(0, 1), inline=True)
def readouts(
    circuit: Circuit,
    backend: Backend,
    x: jax.Array,
    weights: jax.Array,
    scales: jax.Array | None = None,
    level: Any = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """⟨Z⟩ of each row of `x` on each wire that is read: (batch, n_readouts)."""
    if not len(x):
        return jnp.zeros((0, circuit.n_readouts))
    if not draws_from_key(backend):
        key = None
    elif key is None:
        raise InputError('Shots are drawn from a key; pass rngs={"shots": jax.random.key(0)} to apply.')
    own, method = device_name(backend) == OWN_DEVICE, qnode_method(backend, circuit.n_qubits)
    # PennyLane's rule submits all shifts as one job, as hardware wants, but it cannot take a key.
    own_rule = method == "parameter-shift" and (key is not None or device_name(backend) in _NOISY_DEVICES)
    if own_rule:
        method = qnode_method(dataclasses.replace(backend, diff_method="best"), circuit.n_qubits)
    estimate = functools.partial(_estimate, circuit, backend, method)

    def run(x: jax.Array, key: Any) -> jax.Array:
        ops = noisy_operations(circuit, backend.noise, x, weights, scales, level)
        check_channels(backend, ops)
        if own_rule:
            return with_parameter_shift(estimate, shiftable(ops, keep_layers=own), key, level)
        return estimate(ops if method == "backprop" else shiftable(ops), key, level)

    if own and method == "backprop" and not own_rule and takes_batches(circuit.encoding, circuit.n_qubits):
        return run(x, key)
    # Row by row, as not every device and not every gate takes a batch correctly.
    keys = None if key is None else jax.random.split(key, len(x))
    if method == "backprop":
        return jax.vmap(run)(x, keys)
    return jax.lax.map(lambda row: run(*row), (x, keys))


def check_channels(backend: Backend, ops: list[Operator]) -> None:
    """Some simulators would refuse a channel only in mid-run, from inside a callback."""
    name = device_name(backend)
    pure = is_simulator(backend) and name not in _NOISY_DEVICES
    if pure and any(isinstance(op, Channel) for op in ops):
        raise InputError(f"{name} cannot apply noise between gates; use {OWN_DEVICE!r} or 'default.mixed'.")
    if backend.diff_method == "hadamard" and any(isinstance(op, Channel) for op in ops):
        raise InputError("The Hadamard test is not offered under gate noise; use 'parameter-shift'.")


def _estimate(
    circuit: Circuit, backend: Backend, method: str, ops: list[Operator], key: Any, level: Any
) -> jax.Array:
    """The readouts after `ops`. Sampled ones carry the gradient of their mean."""
    wires, noise = range(circuit.n_readouts), backend.noise or Noise()
    z = measure(backend, circuit.n_qubits, method, ops, [qml.expval(qml.Z(wire)) for wire in wires])
    p01, p10 = misreading(noise, noise.p if level is None else level)
    mean = z if backend.noise is None else (1 - p01 - p10) * z + p10 - p01
    if key is None or backend.shots is None:
        return mean
    with qml.QueuingManager.stop_recording():
        ops, z, p01, p10 = jax.lax.stop_gradient((ops, z, p01, p10))
    if len(wires) == 1:
        probabilities = jnp.concatenate([1 + z, 1 - z], axis=-1) / 2
    else:
        # Nothing is differentiated here, but a QNode refuses probabilities under the adjoint method.
        method = method if method == "backprop" else "parameter-shift"
        probabilities = measure(backend, circuit.n_qubits, method, ops, [qml.probs(wires)])[..., 0]
    return _with_gradient_of(mean, sampled_z(key, probabilities, backend.shots, p01, p10))


@jax.custom_jvp
def _with_gradient_of(mean: jax.Array, sampled: jax.Array) -> jax.Array:
    return sampled


_with_gradient_of.defjvp(lambda primals, tangents: (primals[1], tangents[0]))
